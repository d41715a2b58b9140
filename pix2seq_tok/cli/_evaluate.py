"""pix2seq-tok evaluate"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from .. import coco
from ..readers._files import naming
from ..tokenizer._tasks import Task
from . import _options as options
from ._results import read_results
from ._terminal import print_json, print_table, progress


def evaluate(
    truth: Annotated[Path, Argument(help="The dataset, in any format that can be read.")],
    predictions: Annotated[Path, Argument(help="A JSON file of COCO results.")],
    task: Annotated[Task | None, Option(help="Default: what the predictions hold.")] = None,
    split: options.Split = None,
    images: options.Images = None,
    as_json: options.AsJson = False,
) -> None:
    """Print the box, keypoint or mask AP of predictions."""
    annotations, results = options.load_dataset(truth, split, images), read_results(predictions)
    with progress("Scoring"), naming(predictions):
        metrics = coco.evaluate(annotations, results, task=task)
    if as_json:
        return print_json(metrics)
    kind = {"boxes": "Box", "keypoints": "Keypoint", "polygons": "Mask"}[metrics.pop("task")]
    predicted = len({str(result["image_id"]) for result in results})
    print(f"{kind} AP of {len(results)} predictions, in {predicted} of the truth's {len(annotations)} images")
    names = sorted(metrics, key=lambda name: "_" in name)
    header = [name.replace("ap", "AP", 1).replace("_", " ") for name in names]
    return print_table(header, [["-" if metrics[name] is None else f"{metrics[name]:.4f}" for name in names]])
