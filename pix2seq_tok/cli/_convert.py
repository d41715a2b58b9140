"""pix2seq-tok convert"""

from pathlib import Path
from typing import Annotated

from typer import Option

from .. import writers
from . import _options as options
from ._terminal import amount, counted, note, wrote


def convert(
    dataset: options.Dataset,
    out: Annotated[Path, Option(help="A .json or .csv file, or for YOLO and LabelMe a folder.", metavar="PATH")],
    format: Annotated[
        str | None, Option(help="Default: by the suffix of --out.", metavar="|".join(writers.FORMATS))
    ] = None,
    split: options.Split = None,
    images: options.Images = None,
    class_property: Annotated[
        str | None, Option(help="For GeoJSON: the property that holds a feature's class.", metavar="NAME")
    ] = None,
    hold_out: Annotated[
        float | None, Option(help="Make a validation split of this share of the images.", metavar="SHARE")
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write a dataset as COCO, YOLO, LabelMe or CSV."""
    written = writers.convert(
        dataset,
        out,
        format=format,
        split=split,
        images=images,
        class_property=class_property,
        hold_out=hold_out,
        overwrite=overwrite,
    )
    wrote(f"{amount(written.objects, 'object')} in {amount(written.images, 'image')}", out)
    if written.left_out:
        note(f"Left out: {counted(written.left_out)}.")
    for sentence in written.notes:
        note(sentence)
