"""pix2seq-tok train"""

import re
from pathlib import Path
from typing import Annotated

from typer import Option

from . import _options as options
from ._terminal import say


def train(
    dataset: options.Dataset,
    out: Annotated[Path, Option(help="The folder of the run.", metavar="RUN")],
    task: Annotated[str | None, Option(help="The geometry to learn. Default: the richest.", metavar="NAME")] = None,
    split: Annotated[str | None, Option(help="The split to learn from, or all. Default: train.")] = None,
    images: options.Images = None,
    config: Annotated[Path | None, Option(help="A YAML file that overrides any choice.", metavar="FILE")] = None,
    minutes: Annotated[
        float | None, Option(help="Train for this long. Default: it follows the dataset's size.")
    ] = None,
    epochs: Annotated[float | None, Option(help="Train for this many passes over the images.")] = None,
    steps: Annotated[int | None, Option(help="Train for this many steps.", min=1)] = None,
    init: Annotated[Path | None, Option(help="An earlier run to start from, with any classes.", metavar="RUN")] = None,
    device: Annotated[
        str | None, Option(help="Such as cpu, cuda or mps. Default: a GPU if there is one.", metavar="NAME")
    ] = None,
    seed: Annotated[int | None, Option(help="Default: 0.", min=0, max=2**32 - 1)] = None,
    encoder: Annotated[
        str | None, Option(help="A hub name, a folder, or none. Default: facebook/dinov2-small.", metavar="NAME")
    ] = None,
    tile: Annotated[
        int | None, Option(help="Learn from crops of this many pixels, at the images' own scale.", min=32, max=4096)
    ] = None,
    bands: Annotated[
        str | None, Option(help="A raster's red, green and blue bands, from 1, or its one grey band.", metavar="5,3,2")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the run that is in the folder.")] = False,
) -> None:
    """Train a model on a dataset. Run it again to resume."""
    from .. import model

    if bands is not None and not re.fullmatch(r"[1-9]\d*(, ?[1-9]\d*, ?[1-9]\d*)?", bands):
        raise ValueError(f"--bands takes one band or three, counted from 1, as in 5,3,2; got {bands!r}.")
    model.train(
        dataset,
        out,
        task=task,
        split=split,
        images=images,
        config=config,
        steps=steps,
        epochs=epochs,
        minutes=minutes,
        init=init,
        device=device,
        seed=seed,
        encoder=encoder,
        tile=tile,
        bands=None if bands is None else [int(band) for band in bands.split(",")],
        overwrite=overwrite,
        report=say,
    )
