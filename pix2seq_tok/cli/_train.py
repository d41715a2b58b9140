"""pix2seq-tok train"""

from pathlib import Path
from typing import Annotated

from typer import Option

from ..tokenizer._tasks import Task
from . import _options as options
from ._terminal import say


def train(
    dataset: options.Dataset,
    out: Annotated[Path, Option(help="The folder of the run.", metavar="RUN")],
    task: Annotated[Task | None, Option(help="The geometry to learn. Default: the most detailed.")] = None,
    split: Annotated[str | None, Option(help="The split to learn from. Default: train.")] = None,
    images: options.Images = None,
    config: Annotated[Path | None, Option(help="A YAML file that overrides any choice.", metavar="FILE")] = None,
    steps: Annotated[int | None, Option(help="Default: about ten minutes on one CPU core.", min=1)] = None,
    seed: Annotated[int | None, Option(help="Default: 0.", min=0, max=2**32 - 1)] = None,
    encoder: Annotated[
        str | None, Option(help="A hub name, a folder, or none. Default: microsoft/resnet-18.", metavar="NAME")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the run that is in the folder.")] = False,
) -> None:
    """Train a model on a dataset. Run it again to resume."""
    from .. import model

    options.refuse_overwriting(out / "config.yaml", config)
    model.train(
        dataset,
        out,
        task=task,
        split=split,
        images=images,
        config=config,
        steps=steps,
        seed=seed,
        encoder=encoder,
        overwrite=overwrite,
        report=say,
    )
