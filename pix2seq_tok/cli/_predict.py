"""pix2seq-tok predict"""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from . import _options as options
from ._terminal import amount, note, wrote


def predict(
    run: Annotated[Path, Argument(help="The folder that `train` wrote.")],
    inputs: Annotated[list[Path], Argument(help="Images, folders, one dataset or one video.", metavar="IMAGES...")],
    out: Annotated[
        Path, Option(help="COCO results (.json), a map (.geojson), a table (.csv), or labels.", metavar="PATH")
    ],
    format: Annotated[
        Literal["coco", "yolo", "labelme", "csv"] | None, Option(help="Write labels, to correct and train on.")
    ] = None,
    split: options.Split = None,
    images: options.Images = None,
    draw: Annotated[Path | None, Option(help="Draw each image, or the video, here.", metavar="FOLDER")] = None,
    min_score: Annotated[
        float | None, Option(help="Default: the run's best threshold, and 0.05 in COCO results.", min=0, max=1)
    ] = None,
    max_tokens: Annotated[
        int | None, Option(help="The longest record of an object. Default: the run's.", min=2)
    ] = None,
    tile: Annotated[
        int | None, Option(help="Cut images into tiles of this many pixels; 0 for none. Default: the run's.", min=0)
    ] = None,
    overlap: Annotated[int | None, Option(help="Pixels that tiles share. Default: 15% of a tile.", min=0)] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Find objects in images or a video with a trained model."""
    from .. import workflows

    settings = {"max_tokens": max_tokens, "tile": tile, "overlap": overlap}
    given: dict[str, Any] = {name: value for name, value in settings.items() if value is not None}
    report = workflows.predict(
        run,
        inputs,
        out,
        format=format,
        split=split,
        images=images,
        draw=draw,
        min_score=min_score,
        overwrite=overwrite,
        **given,
    )
    for reason in report.unread.values():
        note(f"warning: {reason}")
    counts = f"{amount(report.objects, 'object')} in {amount(report.images, 'image')}"
    wrote(f"{counts}, with scores from {report.min_score:.2f} up,", out)
    for sentence in report.notes:
        note(sentence)
    if report.unread:
        count = len(report.unread)
        raise ValueError(f"{count} images could not be read, and are named above. The others' results are kept.")
