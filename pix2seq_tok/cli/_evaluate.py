"""pix2seq-tok evaluate"""

import math
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..metrics._evaluation import evaluation
from ..metrics._figures import named
from ..metrics._polygons import Variant
from ..readers._files import naming
from . import _options as options
from ._results import MaxObjects, Sigmas, read_results, read_sigmas
from ._terminal import note, print_json, print_table, progress, say

_TITLES = {"boxes": "Box AP", "keypoints": "Keypoint AP", "polygons": "Mask AP"}


def evaluate(
    truth: Annotated[Path, Argument(help="The dataset, in any format that can be read.")],
    predictions: Annotated[Path, Argument(help="A JSON file of COCO results.")],
    task: Annotated[str | None, Option(help="The geometry to score. Default: what the predictions hold.")] = None,
    split: options.Split = None,
    images: options.Images = None,
    as_json: options.AsJson = False,
    max_objects: MaxObjects = None,
    sigmas: Sigmas = None,
    min_score: Annotated[float | None, Option(help="Leave lower scores out of every figure but AP.")] = None,
    variant: Annotated[Variant, Option(help="Whose outline metrics to give.")] = "papers",
) -> None:
    """Print the AP and F1 of predictions, with errors for keypoints and outline metrics for polygons."""
    tolerances = read_sigmas(sigmas)
    annotations = options.load_dataset(truth, split, images)
    results = read_results(predictions, annotations)
    with progress("Scoring"), naming(predictions):
        scores = evaluation(
            annotations,
            results,
            task=task,
            max_objects=max_objects,
            sigmas=tolerances,
            min_score=-math.inf if min_score is None else min_score,
            variant=variant,
        )
    if as_json:
        print_json(scores.as_dict())
    else:
        title = _TITLES.get(scores.task, f"Scores ({scores.task})")
        predicted = len({str(result["image_id"]) for result in results})
        say(f"{title} of {len(results)} predictions, in {predicted} of the truth's {len(annotations)} images")
        for figures in (scores.ap, scores.f1, scores.geometry):
            if any(value is not None for value in figures.values()):
                row = named(figures)
                print_table(list(row), [list(row.values())])
    if scores.remark:
        (note if as_json else say)(scores.remark.format(option="--max-objects "))
