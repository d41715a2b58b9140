"""A dataset's annotations, as columns."""

import operator
import os
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from .._base import ragged
from .._base.checks import Bools, Floats, Ints, image_side
from .._base.images import Image, read_image
from ._objects import Objects, unchecked
from ._skeleton import Skeleton

Id = int | str


def plain_id(written: int | float | str) -> Id:
    """7, 7.0 and "7" are one id."""
    if isinstance(written, float):
        return int(written) if written.is_integer() else str(written)
    return int(written) if isinstance(written, str) and re.fullmatch(r"\s*-?\d+\s*", written) else written


class Annotations:
    """One `Objects` an image: `len(annotations)`, `annotations[i]`, and `annotations.image(i)` for its pixels.

    Labels count from 0 and index `class_names` and `category_ids`, the ids in the file. `left_out`
    counts, by reason, what the files hold and this does not. Everything that a loader worker reads is in
    a few arrays, so forked workers share it.
    """

    # For scores, one entry an object: whether it may be missed, and its run-length mask as JSON, or b"".
    _difficult: Bools | None = None
    _masks: Sequence[bytes] | None = None
    _sources: Sequence[Path] = ()  # the files that were read, which no command may overwrite

    def __init__(
        self,
        *,
        columns: dict[str, Any],
        rows: Ints,
        sizes: Floats,
        paths: Sequence[str],
        image_ids: list[Id],
        class_names: list[str],
        category_ids: list[Id],
        skeleton: Skeleton | None = None,
        left_out: dict[str, int] | None = None,
        areas: Floats | None = None,
        crowds: bytes = b"[]",
        difficult: Bools | None = None,
        masks: Sequence[bytes] | None = None,
        sources: Sequence[Path] = (),
    ) -> None:
        self.image_ids, self.class_names, self.category_ids = image_ids, class_names, category_ids
        self.skeleton = skeleton
        self.left_out = {reason: count for reason, count in (left_out or {}).items() if count}
        self._columns, self._rows, self._sizes = columns, rows, sizes
        encoded = [os.fsencode(path) for path in paths]
        self._paths, self._path_bounds = b"".join(encoded), ragged.offsets([len(path) for path in encoded])
        # COCO's AP needs the file's own areas, and the crowd regions: JSON, with rows and labels for ids.
        self._areas, self._crowds = areas, crowds
        self._difficult, self._masks, self._sources = difficult, masks, sources

    @cached_property
    def image_paths(self) -> list[Path]:
        """Where each image is or, if it was not found, where it was first looked for."""
        return [self._path(i) for i in range(len(self))]

    def image(self, index: int) -> Image:
        """The (H, W, 3) RGB pixels: uint8, or for a 16-bit file float32 in [0, 1]."""
        row = self._row(index)
        pixels = read_image(self._path(row))
        (height, width), stated = pixels.shape[:2], self._sizes[row].tolist()
        if [width, height] != np.rint(stated).tolist():
            turned = " once turned as its EXIF tag says" if [height, width] == stated else ""
            raise ValueError(
                f"The image {self._path(row)} is {width}x{height}{turned}, but its annotation says "
                f"{stated[0]:g}x{stated[1]:g}. Use the image that was annotated, or correct the size."
            )
        return pixels

    def __len__(self) -> int:
        return len(self._sizes)

    def __getitem__(self, index: int) -> Objects:
        row = self._row(index)
        start, stop = self._rows[row : row + 2].tolist()
        columns = {}
        for name, column in self._columns.items():
            if name == "_rings":
                rings = column.span(start, stop)
                columns[name] = rings._replace(vertices=rings.vertices.copy())
            else:
                columns[name] = column[start:stop].copy()
        width, height = self._sizes[row].tolist()
        return unchecked(image_side("width", width), image_side("height", height), stop - start, columns)

    def __iter__(self) -> Iterator[Objects]:
        return (self[i] for i in range(len(self)))

    def __repr__(self) -> str:
        held = [name.replace("_rings", "polygons") for name in self._columns if name not in ("labels", "visibility")]
        left_out = ", ".join(f"{count} {reason}" for reason, count in self.left_out.items())
        return (
            f"Annotations({len(self)} images, {self._rows[-1]} objects with {', '.join(held)}, "
            f"{len(self.class_names)} classes{left_out and '; left out: '}{left_out})"
        )

    def _row(self, index: int) -> int:
        row = operator.index(index)
        if not -len(self) <= row < len(self):
            raise IndexError(f"There is no image {row}: the dataset has {len(self)}.")
        return row % len(self)

    def _path(self, row: int) -> Path:
        return Path(os.fsdecode(self._paths[self._path_bounds[row] : self._path_bounds[row + 1]]))
