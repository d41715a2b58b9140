"""pix2seq-tok decode"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from .. import formats
from .._base.errors import Errors
from . import _options as options
from ._terminal import amount, note, wrote


def decode(
    file: Annotated[Path, Argument(help="JSON lines with ids, or with --format a model's answers.")],
    out: Annotated[Path, Option(help="The COCO file to write.")],
    tokenizer: options.TokenizerFile = None,
    format_name: options.Format = None,
    dataset: Annotated[Path | None, Option(help="Gives the sizes and categories that FILE does not.")] = None,
    results: Annotated[bool, Option("--results", help="Write a list of results, as --format always does.")] = False,
    errors: Annotated[Errors | None, Option(help="Default: raise for ids, and skip for answers.")] = None,
    key: Annotated[str | None, Option(help="The key of a line that holds the answer or the ids.")] = None,
    exported: Annotated[
        Path | None, Option(help="The lines that were answered, in order, where FILE names no images.", metavar="FILE")
    ] = None,
    min_pixels: options.MinPixels = None,
    max_pixels: options.MaxPixels = None,
    split: options.Split = None,
    images: options.Images = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Turn token ids into a COCO dataset, or a model's answers into COCO results."""
    if format_name:
        options.refuse_with("with --format", tokenizer=tokenizer)
    else:
        options.refuse_with("without --format", min_pixels=min_pixels, max_pixels=max_pixels)
    needs_outlines = format_name and formats.writes_polygons(formats.opened(format_name), None)
    annotations = (
        options.load_dataset(dataset, split, images, "polygons" if needs_outlines else None) if dataset else None
    )
    decoded = formats.read_lines(
        file,
        format_name or tokenizer,
        annotations,
        key=key,
        exported=exported,
        errors=errors,
        min_pixels=min_pixels,
        max_pixels=max_pixels,
    )
    decoded.to_coco(out, results=results or bool(format_name), overwrite=overwrite)
    wrote(f"{amount(sum(map(len, decoded.objects)), 'object')} of {amount(len(decoded.objects), 'image')}", out)
    for sentence in decoded.notes:
        note(sentence)
