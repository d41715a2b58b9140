"""pix2seq-tok show"""

from pathlib import Path
from typing import Annotated

from typer import Option

from . import _options as options
from ._terminal import amount, note, wrote


def show(
    out: Annotated[Path, Option(help="The folder for the pictures.")],
    path: options.DatasetOrScenes = None,
    task: options.Task = None,
    bins: options.BinList = None,
    tokenizer: options.TokenizerFile = None,
    tokens: Annotated[Path | None, Option(help="Draw these JSON lines of ids.", metavar="FILE")] = None,
    predictions: Annotated[Path | None, Option(help="Draw these COCO results, worst first.", metavar="FILE")] = None,
    config: Annotated[Path | None, Option(help="Draw the samples that this YAML makes.", metavar="FILE")] = None,
    count: Annotated[int, Option(help="How many images to draw.", min=1)] = 12,
    min_score: Annotated[float | None, Option(help="Hide predictions below this. Default: the best F1's.")] = None,
    first_class: options.FirstClass = None,
    order: Annotated[bool, Option("--order", help="Number and join the objects in sequence.")] = False,
    labels: Annotated[bool, Option(help="Write each object's class and score.")] = True,
    font: Annotated[Path | None, Option(help="A font file for the class names.")] = None,
    split: options.Split = None,
    images: options.Images = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Draw a dataset against its round trip, a model's output, or augmented samples."""
    from .. import workflows

    report = workflows.show(
        path,
        out,
        predictions=predictions,
        tokens=tokens,
        config=config,
        tokenizer=tokenizer,
        bins=None if bins is None else options.parse_bins(bins),
        task=task,
        count=count,
        min_score=min_score,
        first_class=first_class,
        order=order,
        labels=labels,
        font=font,
        split=split,
        images=images,
        overwrite=overwrite,
    )
    wrote(f"{amount(len(report.pictures), 'picture')}", out)
    for sentence in report.notes:
        note(sentence)
