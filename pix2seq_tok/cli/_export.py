"""pix2seq-tok export"""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from typer import Option

from .. import formats
from ..formats._table import FORMATS
from ..readers._files import naming
from . import _options as options
from ._format_data import count_outside, reduced, task_for
from ._lines import Line, categories_of, write_lines
from ._terminal import counted, note, progress


def export(
    path: options.Dataset,
    format_name: Annotated[str, Option("--format", help=f"One of {', '.join(formats.NAMES)}.", metavar="NAME")],
    out: Annotated[Path, Option(help="The file of JSON lines. Image paths in it start from its folder.")],
    prefix: Annotated[
        str | None, Option(help="The prompt, with {} for the class names. Default: the format's.")
    ] = None,
    task: options.Task = None,
    min_pixels: options.MinPixels = None,
    max_pixels: options.MaxPixels = None,
    split: options.Split = None,
    images: options.Images = None,
) -> None:
    """Write a dataset as image, prefix and suffix lines, to fine-tune a vision-language model."""
    options.refuse_overwriting(out, path)
    annotations = options.load_dataset(path, split, images)
    chosen, names = task_for(format_name, annotations, task), annotations.class_names
    # Every class is named in every prompt: naming those that are present would give the answer away.
    listed = (" ; " if format_name == "paligemma" else ", ").join(names)
    prompt = (FORMATS[format_name].prefix if prefix is None else prefix).replace("{}", listed)
    left_out: Counter[str] = Counter(annotations.left_out)
    counts: Counter[str] = Counter()

    def lines() -> Iterator[Line]:
        with progress("Exporting", len(annotations)) as step:
            for image_id, image, original in zip(
                annotations.image_ids, annotations.image_paths, annotations, strict=True
            ):
                objects, kept = reduced(original, chosen, names)
                with naming(f"image {image_id}"):
                    suffix = formats.to_text(objects, format_name, min_pixels=min_pixels, max_pixels=max_pixels)
                left_out["objects without this geometry"] += int((~kept).sum())
                counts.update(objects=len(objects), clipped=count_outside(objects), absent=int(not image.is_file()))
                place = Path(os.path.relpath(image.resolve(), out.parent.resolve())).as_posix()
                yield Line(
                    image_id, image=place, width=objects.width, height=objects.height, prefix=prompt, suffix=suffix
                )
                step()

    write_lines(out, lines(), categories_of(annotations))
    print(f"Wrote {counts['objects']} objects in {len(annotations)} lines to {out}")
    if counts["clipped"]:
        note(f"{counts['clipped']} objects reached outside their image and were clipped")
    if counts["absent"]:
        note(f"{counts['absent']} images were not found. Say where they are with --images FOLDER.")
    if left_out.total():
        note(f"Left out: {counted(left_out)}")
