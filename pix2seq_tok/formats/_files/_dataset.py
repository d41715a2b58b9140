"""What the ways out share: the images and geometry that are taken, and the report on what was written."""

import os
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ... import readers
from ..._base.files import PathLike, is_stream
from ..._base.progress import progress
from ..._base.seeds import as_seeds, derive
from ...columns import Annotations, Objects
from ...task import Task
from ...tokenizer import Tokenizer
from .._built_in import FORMATS
from .._format import Format
from .._registry import AnyFormat, get, load

_QUAD_VERTICES = 4
_FILE_SUFFIXES = (".yaml", ".yml", ".json")


@dataclass
class Written:
    """What `export` or `write_tokens` wrote.

    Attributes:
        files: The file of lines, and then its side files.
        split: The split that was taken, if the dataset has splits.
        lines: How many lines there are.
        objects: How many objects they hold.
        clipped: How many of those reached outside their image.
        left_out: How many things of the dataset they do not hold, by reason.
        lengths: Each line's tokens, with its prompt and image, as the model's processor counts them. None without one.
        notes: Sentences for the user on all of that, and on what a trainer's defaults would spoil.
    """

    files: list[Path] = field(default_factory=list)
    split: str | None = None
    lines: int = 0
    objects: int = 0
    clipped: int = 0
    left_out: Counter[str] = field(default_factory=Counter)
    lengths: list[int] | None = None
    notes: list[str] = field(default_factory=list)


def training_images(
    dataset: Annotations | PathLike, split: str | None, images: PathLike | None, *, as_polygons: bool
) -> tuple[Annotations, Written]:
    """The training split, and a report that says which it is. With `as_polygons`, run-length masks are traced."""
    if not isinstance(dataset, Annotations | str | os.PathLike):
        raise ValueError(f"Expected Annotations or a path, got {type(dataset).__name__}. Use Annotations.from_objects.")
    with progress("Reading"):
        splits = readers.read_splits(dataset, split=split, images=images, masks="polygons" if as_polygons else None)
    return splits.training, Written(split=splits.split, left_out=Counter(splits.training.left_out), notes=splits.notes)


def finish_report(report: Written, out: Path) -> Written:
    """Add the notes on what was clipped and left out."""
    report.left_out = +report.left_out  # without the counts of 0
    if is_stream(out):
        report.notes.append(
            f"{out} is not a file, so nothing is saved beside it. To decode it, pass its format and the dataset."
        )
    if report.clipped:
        report.notes.append(f"{report.clipped} objects reached outside their image and were clipped.")
    if report.left_out:
        report.notes.append(f"Left out: {', '.join(f'{count} {what}' for what, count in report.left_out.items())}.")
    return report


def file_of(source: AnyFormat | PathLike | None) -> Path | None:
    """The file of a declaration or a tokenizer, unless this is a known format's name or no path at all."""
    if isinstance(source, str):
        is_file = Path(source).suffix.lower() in _FILE_SUFFIXES or Path(source).is_file()
        return Path(source) if is_file and source not in FORMATS else None
    return Path(source) if isinstance(source, os.PathLike) else None


def opened(source: Any, min_pixels: int | None = None, max_pixels: int | None = None) -> Format | Tokenizer:
    """A format, a tokenizer or the file of either, with its resizing."""
    file = file_of(source)
    return get(load(file) if file else source, min_pixels=min_pixels, max_pixels=max_pixels)


def writes_names(spec: Format | Tokenizer) -> bool:
    """Whether an answer says what its objects are."""
    if isinstance(spec, Format):
        return spec.labelled
    return any(part.column in ("labels", "texts") for part in spec.layout)


def writes_polygons(spec: Format | Tokenizer | None, task: str | None) -> bool:
    if isinstance(spec, Tokenizer):
        return "polygons" in Task.for_tokenizer(spec).columns
    return (task or (spec and spec.shapes[0])) == "polygons"


def task_for(name: AnyFormat, annotations: Annotations, task: str | None = None) -> Task:
    """The geometry of the dataset that a format is to hold: `task`, or else the first of its shapes that there is."""
    spec = get(name)
    if isinstance(spec, Tokenizer):
        return Task.for_tokenizer(spec, annotations, task)
    shapes: list[str] = list(spec.shapes)
    if shapes == ["quads"]:  # a box is a quad too, for a dataset that has no others
        polygons = annotations.geometry().get("polygons")
        has_quads = polygons is not None and (np.diff(polygons.vertices()[1]) == _QUAD_VERTICES).all()
        shapes = ["polygons", "boxes"] if has_quads else ["boxes", "polygons"]
        task = task or shapes[0]
    if task is not None and task not in shapes:
        raise ValueError(f"{spec} holds {' or '.join(shapes)}, not {task}.")
    return Task.infer(annotations, task, columns=shapes, prefer=shapes[0])


def image_seed(seed: int, index: int) -> int:
    return derive(int(as_seeds([seed], 1)[0]), index)


def count_filled_holes(spec: Format | Tokenizer, task: Task, objects: Objects) -> int:
    """No format has a way to write a hole, and a tokenizer has one only if its Polygon says so."""
    keeps_holes = isinstance(spec, Tokenizer) and any(getattr(part, "holes", False) for part in spec.layout)
    if keeps_holes or "polygons" not in task.columns:
        return 0
    return sum(map(len, objects.holes or ()))
