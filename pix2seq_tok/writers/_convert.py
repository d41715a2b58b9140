"""From one format to another."""

import dataclasses
import re
from collections import Counter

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
    hold_out: float | None = None,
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
        hold_out: The share of the training images to make a validation split of, which Ultralytics needs.
        overwrite: As for `write`.

    Returns:
        The report of `write`, whose `left_out` also counts what was not read.

    Raises:
        ValueError: If the dataset cannot be read, or the format is unknown.
        FileExistsError: If a file would be replaced.
    """
    format = check(out, format=format, overwrite=overwrite)
    annotations = readers.read(dataset, split=split, images=images, class_property=class_property)
    splits = None if hold_out is None else _with_validation(annotations, hold_out)
    if format == "coco" and not all(isinstance(image_id, int) for image_id in annotations.image_ids):
        annotations.image_ids = list(range(1, len(annotations) + 1))  # many programs take only numbers
    written = write(annotations, out, format=format, overwrite=overwrite, splits=splits)
    unread = {reason: count for reason, count in annotations.left_out.items() if not _PASSED_ON.fullmatch(reason)}
    return dataclasses.replace(written, left_out=dict(Counter(unread) + Counter(written.left_out)))


def _with_validation(annotations: Annotations, share: float) -> list[str | None]:
    """Each image's split, once a share of the training images has become the split val."""
    names = [name or "train" for name in readers.split_of_each(annotations)]
    if "val" in names:
        raise ValueError("The dataset has a validation split already. Leave hold_out=SHARE out.")
    training = annotations[[row for row, name in enumerate(names) if name != "test"]]
    kept = set(readers.hold_out(training, share)[0].image_paths)
    pairs = zip(names, annotations.image_paths, strict=True)
    return [name if name == "test" or path in kept else "val" for name, path in pairs]
