"""Choosing a format, and writing its files."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from .._base.checks import one_of
from .._base.files import PathLike, write_bytes
from .._base.outputs import Guard
from .._base.progress import progress
from ..columns import Annotations
from ..readers import split_of_each
from . import _coco, _csv, _labelme, _yolo
from ._plan import Plan

_WRITERS = {"coco": _coco.fill, "yolo": _yolo.fill, "labelme": _labelme.fill, "csv": _csv.fill}
_FORMAT_OF_SUFFIX = {".json": "coco", ".csv": "csv", ".yaml": "yolo", ".yml": "yolo"}
FORMATS = tuple(_WRITERS)


@dataclass(frozen=True)
class Written:
    """What `write` or `convert` wrote.

    `left_out` counts, by reason, what the files do not hold. `notes` are sentences that the user should read.
    """

    format: str
    images: int
    objects: int
    files: list[Path]
    left_out: dict[str, int]
    notes: list[str] = field(default_factory=list)


def write(
    annotations: Annotations,
    path: PathLike,
    *,
    format: str | None = None,
    overwrite: bool = False,
    splits: Sequence[str | None] | None = None,
) -> Written:
    """Write a dataset as COCO, YOLO, LabelMe or CSV.

    COCO and CSV are one file, which names the images where they are. YOLO and LabelMe are a folder, into which the
    images are copied. Images that are in memory are saved as PNG.

    Args:
        annotations: The dataset. For a model's predictions, pass `annotations.with_objects(predictions)`.
        path: The file or the folder. YOLO also takes the path of its YAML.
        format: "coco", "yolo", "labelme" or "csv". By default the suffix decides: .json, .csv or .yaml.
        overwrite: Whether files that are there may be replaced. Those of the dataset itself never are.
        splits: The name of each image's split, or None. By default a dataset that was read whole keeps its own.

    Returns:
        The numbers of images and objects, the files, and counts of what the format cannot hold.

    Raises:
        ValueError: If the format is unknown, or does not fit the suffix.
        FileExistsError: If a file would be replaced. Nothing has then been written.
    """
    if not isinstance(annotations, Annotations):
        raise ValueError(f"Expected Annotations, got {type(annotations).__name__}. Use Annotations.from_objects.")
    if annotations.offsets[-1] and "labels" not in annotations.column_types and len(annotations.class_names) > 1:
        raise ValueError("The objects have no labels, and the dataset has several classes. Give them labels.")
    splits = split_of_each(annotations) if splits is None else splits
    if len(splits) != len(annotations) or not all(name is None or _is_folder_name(name) for name in splits):
        raise ValueError(f'splits= needs a name such as "train", or None, for each of the {len(annotations)} images.')
    format = check(path, format=format, overwrite=True)
    target = Path(os.path.abspath(path))  # noqa: PTH100 - a link is not followed, as readers do not follow it
    is_yaml = format == "yolo" and _FORMAT_OF_SUFFIX.get(target.suffix.lower()) == "yolo"

    plan = Plan(annotations, target.parent if is_yaml else target, splits)
    _WRITERS[format](plan)
    if is_yaml:
        plan.files[target] = plan.files.pop(plan.path / "data.yaml")
    files = [*plan.images, *plan.files]
    Guard(annotations, overwrite=overwrite).check(*files)
    # Labels come last, so that an interrupted write leaves no dataset that looks whole.
    with progress("Writing", len(files)) as advance:
        for file in files:
            if file in plan.images:
                plan.write_image(file)
            else:
                write_bytes(file, plan.files[file])
            advance()
    left_out = {reason: int(count) for reason, count in plan.left_out.items() if count}
    return Written(format, len(annotations), int(annotations.offsets[-1]), files, left_out, plan.notes)


def check(path: PathLike, *, format: str | None = None, overwrite: bool = False) -> str:
    """The format that `write` would use. Call it before long work, as it raises what can be told from the path."""
    path = Path(path)
    suffix = "" if path.is_dir() else path.suffix.lower()
    format = format or _FORMAT_OF_SUFFIX.get(suffix)
    if format is None:
        raise ValueError(
            f"The name {path} does not tell which format to write. End it in .json for COCO or in .csv, "
            'or name a folder and pass format="yolo" or format="labelme".'
        )
    one_of("format", format, FORMATS)
    is_folder = format in ("yolo", "labelme")
    # A folder's name may have a dot, as in labels.v2.
    if _FORMAT_OF_SUFFIX.get(suffix, format) != format or (
        suffix and not is_folder and suffix not in _FORMAT_OF_SUFFIX
    ):
        expected = "a folder" if is_folder else f"a file that ends in {'.json' if format == 'coco' else '.csv'}"
        raise ValueError(f"The format {format} is written to {expected}, and not to {path}. Change one of them.")
    if is_folder and suffix not in _FORMAT_OF_SUFFIX and path.is_file():
        raise ValueError(f"{path} is a file, and the format {format} is written to a folder. Choose another name.")
    main_file = {"coco": "annotations.json", "csv": "annotations.csv", "yolo": "data.yaml"}.get(format)
    if main_file:
        Guard(overwrite=overwrite).check(path if suffix in _FORMAT_OF_SUFFIX else path / main_file)
    return format


def _is_folder_name(name: str) -> bool:
    return isinstance(name, str) and bool(name) and not name.startswith(".") and not set(name) & set("/\\\0]")
