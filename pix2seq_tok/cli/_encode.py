"""pix2seq-tok encode"""

from pathlib import Path
from typing import Annotated

from typer import Option

from .. import formats
from . import _options as options
from ._export import TrainingSplit, print_written


def encode(
    path: options.Dataset,
    out: Annotated[Path, Option(help="The file of JSON lines. The tokenizer is saved beside it.")],
    task: options.Task = None,
    bins: Annotated[int | None, Option(help="Default: 1000.")] = None,
    tokenizer: options.TokenizerFile = None,
    columns: Annotated[
        str | None, Option(help="Further categories to write after the class, such as colour.", metavar="A,B")
    ] = None,
    order: options.Order = "given",
    seed: options.Seed = 0,
    max_tokens: options.MaxTokens = None,
    raw_ids: Annotated[
        bool, Option("--raw-ids", help="Category ids are the labels, as Google's models take them.")
    ] = False,
    split: TrainingSplit = None,
    images: options.Images = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write a dataset as token ids, one line an image."""
    written = formats.write_tokens(
        path,
        tokenizer,
        out,
        task=task,
        bins=bins,
        columns=[name.strip() for name in columns.split(",")] if columns else None,
        order=order,
        seed=seed,
        max_tokens=max_tokens,
        raw_ids=raw_ids,
        split=split,
        images=images,
        overwrite=overwrite,
    )
    print_written(written, out)
