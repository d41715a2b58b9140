"""pix2seq-tok evaluate"""

from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from .. import formats, metrics, readers
from .._base.errors import naming
from .._base.outputs import Guard
from .._base.progress import progress
from . import _options as options
from ._terminal import note, print_json, print_table, say

MaxObjects = Annotated[
    int | None,
    Option(
        help="AP looks at this many predictions of a class in an image. Default: COCO's 100, or 20 poses, "
        "but all if the truth has more.",
        min=1,
    ),
]
Sigmas = Annotated[
    str | None, Option(help="The joints' tolerances in OKS: one, or one each. Default: the dataset's.", metavar="A,B,C")
]


def evaluate(
    truth: Annotated[Path, Argument(help="The dataset, in any format that can be read.")],
    predictions: Annotated[Path, Argument(help="COCO's or Ultralytics' results or, with --format, a file of answers.")],
    task: Annotated[str | None, Option(help="The geometry to score. Default: what the predictions hold.")] = None,
    split: Annotated[
        str | None, Option(help="The split to score, or all. Default: the one that has the predictions.")
    ] = None,
    images: options.Images = None,
    as_json: options.AsJson = False,
    html: Annotated[Path | None, Option(help="Also write a page with curves and pictures.", metavar="FILE")] = None,
    min_score: Annotated[
        float | None, Option(help="Leave lower scores out of every figure but AP. Default: that of the best F1.")
    ] = None,
    max_objects: MaxObjects = None,
    sigmas: Sigmas = None,
    variant: Annotated[metrics.Variant, Option(help="Whose outline metrics to give.")] = "papers",
    first_class: Annotated[
        int | None, Option(help="The results number the classes in order, from this.", min=0, max=1)
    ] = None,
    format_name: options.Format = None,
    min_pixels: options.MinPixels = None,
    max_pixels: options.MaxPixels = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Print the AP and F1 of predictions, each class's figures, the confusion matrix and the worst images."""
    tolerances = parse_sigmas(sigmas)
    dataset = options.load_dataset(truth, split, images)
    if html:
        check_page(html, dataset, truth, predictions, overwrite=overwrite)
    if format_name:
        options.refuse_with("with --format", first_class=first_class)
        chosen = formats.get(options.load_format(format_name), min_pixels=min_pixels, max_pixels=max_pixels)
        answers = formats.read_lines(predictions, chosen, dataset, errors="skip")
        predicted = answers.for_each_image(dataset)
        for sentence in answers.notes:
            note(sentence)
    else:
        options.refuse_with("without --format", min_pixels=min_pixels, max_pixels=max_pixels)
        predicted = readers.read_predictions(predictions, dataset, first_class=first_class)  # type: ignore[arg-type]
    scored_truth, scored_predictions, notes = readers.predicted_split(dataset, predicted)
    for sentence in notes:
        note(sentence)
    with progress("Scoring"), naming(predictions):
        evaluation = metrics.evaluate(
            scored_truth,
            scored_predictions,
            task=task,
            min_score=min_score,
            max_objects=max_objects,
            sigmas=tolerances,
            variant=variant,
        )
        figures = evaluation.as_dict()

    if as_json:
        print_json(figures)
    else:
        say(evaluation.headline())
        for table in [*evaluation.figure_tables(), evaluation.class_table(), *evaluation.error_tables()]:
            print_table(*table)
    for remark in evaluation.remarks():
        (note if as_json else say)(remark)
    if html:
        evaluation.to_html(html, title=f"{predictions.name} on {truth.absolute().name}", overwrite=overwrite)
        note(f"Wrote {html}")


def parse_sigmas(text: str | None) -> list[float] | None:
    try:
        return None if text is None else [float(word) for word in text.split(",")]
    except ValueError:
        raise ValueError(f"--sigmas takes numbers with commas between them, such as 0.05,0.1; got {text!r}.") from None


def check_page(path: Path, *inputs: Any, overwrite: bool) -> None:
    """Refuse a page that cannot be written, or that needs a missing package, before the long work."""
    Guard(*inputs, overwrite=overwrite).check(path)
    import_module("..metrics._report", __package__)
