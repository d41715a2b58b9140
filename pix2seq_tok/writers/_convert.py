"""From one format to another."""

import dataclasses
import re
from collections import Counter
from pathlib import Path

from .. import readers
from .._base.files import PathLike
from ..columns import Annotations
from ._write import Written, check, write

# What a reader keeps only for scores. A writer holds it, or counts it again.
_PASSED_ON = re.compile(r"crowd regions|.*whose boxes are kept")


def convert(
    dataset: PathLike,
    out: PathLike,
    *,
    format: str | None = None,
    split: str | None = None,
    images: PathLike | None = None,
    class_property: str | None = None,
    overwrite: bool = False,
) -> Written:
    """Read a dataset and write it in another format, with its splits kept apart.

    Args:
        dataset: A file or a folder, as for `readers.read`.
        out: A file or a folder, as for `write`.
        format: As for `write`.
        split: Convert only this split.
        images: As for `readers.read`.
        class_property: As for `readers.read`.
        overwrite: As for `write`.

    Returns:
        The report of `write`, whose `left_out` also counts what was not read.

    Raises:
        ValueError: If the dataset cannot be read, or the format is unknown.
        FileExistsError: If a file would be replaced.
    """
    format = check(out, format=format, overwrite=overwrite)

    def read(name: str | None) -> Annotations:
        return readers.read(dataset, split=name, images=images, class_property=class_property)

    annotations = read(split)
    known = [] if split else readers.splits(dataset)
    parts = {name: set(read(name).image_paths) for name in known} if len(known) > 1 else {}
    splits = _split_of_each(annotations.image_paths, parts)
    if format == "coco" and not all(isinstance(image_id, int) for image_id in annotations.image_ids):
        annotations.image_ids = list(range(1, len(annotations) + 1))  # many programs take only numbers
    written = write(annotations, out, format=format, overwrite=overwrite, splits=splits)
    unread = {reason: count for reason, count in annotations.left_out.items() if not _PASSED_ON.fullmatch(reason)}
    return dataclasses.replace(written, left_out=dict(Counter(unread) + Counter(written.left_out)))


def _split_of_each(paths: list[Path], parts: dict[str, set[Path]]) -> list[str | None]:
    """An image in several splits goes to the held-out one, unless that is all of train, as where val is train."""
    training = parts.get("train")
    held_out = [name for name in ("test", "val") if name in parts and not (training and training <= parts[name])]
    names = [*held_out, *sorted(parts, key=lambda name: name != "train")]
    return [next((name for name in names if path in parts[name]), None) for path in paths]
