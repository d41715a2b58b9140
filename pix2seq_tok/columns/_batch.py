"""The objects of many images, end to end."""

import copy
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from .._base import ragged
from .._base.checks import Floats, Ints, as_array, image_side, image_sides
from . import _bare as bare
from ._column import Column
from ._objects import Objects
from ._store import Store, joined, schema_for, taken

if TYPE_CHECKING:
    from typing_extensions import Self


class Batch(Store, Sequence[Objects]):
    """A sequence of `Objects` whose columns are stored flat, as `Objects.batch` makes it.

    An integer gives a copy of one image's objects. A slice, indices or a mask give a smaller batch.
    """

    def __init__(self, columns: Mapping[str, Any], rows: Ints, sizes: Floats) -> None:
        """Image r has the objects `rows[r]:rows[r + 1]` of the valid columns, and the size `sizes[r]`."""
        self._schema, self._columns = schema_for(columns)
        self._rows = rows
        self._sizes = sizes

    @property
    def sizes(self) -> Floats:
        """(images, 2): each image's width and height."""
        return self._sizes

    @property
    def offsets(self) -> Ints:
        """Where each image's objects start in the columns, and at the end their total."""
        return self._rows

    def __len__(self) -> int:
        return len(self._sizes)

    @overload
    def __getitem__(self, index: int | np.integer[Any]) -> Objects: ...

    @overload
    def __getitem__(self, index: slice | Sequence[int] | Ints) -> "Self": ...

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return self._select(np.arange(len(self))[index])
        if not isinstance(index, int):
            index = as_array(index)
            if index.ndim:
                chosen = index if index.size else index.astype(int)  # an empty list is an array of floats
                return self._select(np.arange(len(self))[chosen].reshape(-1))

        row = self._row(index)
        start, stop = self._rows[row : row + 2].tolist()
        width, height = self._sizes[row].tolist()
        columns = {name: bare.span(values, start, stop) for name, values in self._columns.items()}
        objects = object.__new__(Objects)
        objects._set(image_side("width", width), image_side("height", height), stop - start, self._schema, columns)
        return objects

    def __iter__(self) -> Iterator[Objects]:
        return (self[i] for i in range(len(self)))

    def __repr__(self) -> str:
        return f"Batch({len(self)} images, {self._rows[-1]} objects with {', '.join(self._schema)})"

    def _row(self, index: Any) -> int:
        row = operator.index(index)
        if not -len(self) <= row < len(self):
            raise IndexError(f"There is no image {row}: the dataset has {len(self)}.")
        return row % len(self)

    def _select(self, rows: Ints) -> "Self":
        result = copy.copy(self)
        chosen, bounds = ragged.take(self._rows, rows)
        result._columns = taken(self._columns, chosen)
        result._rows = bounds
        result._sizes = self._sizes[rows]
        return result


def image_list(images: Iterable[Objects]) -> tuple[list[Objects], list[int]]:
    """The images as a list, and the number of objects in each."""
    if isinstance(images, Objects):
        raise ValueError("Expected a list with one Objects an image, got one Objects. Pass [objects].")
    listed = list(images)
    try:
        return listed, [image._count for image in listed]
    except AttributeError:
        found = next(type(image).__name__ for image in listed if not isinstance(image, Objects))
        raise ValueError(f"Expected one Objects an image, got {found}. Wrap it: Objects(boxes=..., ...).") from None


def sizes_of(images: Sequence[Objects]) -> Floats:
    sizes = np.empty((len(images), 2))
    sizes[:, 0] = [image.width for image in images]
    sizes[:, 1] = [image.height for image in images]
    return sizes


def from_images(images: Iterable[Objects]) -> Batch:
    if isinstance(images, Batch):
        return images
    listed, counts = image_list(images)
    typed = {name: column.take(np.arange(len(column))) for name, column in joined(listed, counts, "image").items()}
    return Batch(typed, ragged.offsets(counts), sizes_of(listed))


def from_columns(width: Any, height: Any, given: Mapping[str, Any]) -> Batch:
    given = {name: parts for name, parts in given.items() if parts is not None}
    if not all(hasattr(parts, "__len__") and not isinstance(parts, Column | str) for parts in given.values()):
        raise ValueError("Each column needs one entry an image: a list of arrays, or of typed values.")
    lengths = {len(parts) for parts in given.values()}
    if len(lengths) != 1:
        listed = ", ".join(f"{len(parts)} for {name}" for name, parts in given.items()) or "no column"
        raise ValueError(f"Each column needs one entry an image; got {listed}.")
    sizes = np.empty((lengths.pop(), 2))
    widths = image_sides("width", width, sizes[:, 0])
    heights = image_sides("height", height, sizes[:, 1])
    try:
        counts, *others = (list(map(len, parts)) for parts in given.values())
        flat = Objects(width=1, height=1, **{name: _end_to_end(parts) for name, parts in given.items()})
        if all(other == counts for other in others) and len(flat) == sum(counts):
            return Batch(flat.typed_columns(), ragged.offsets(counts), sizes)
    except (TypeError, ValueError):
        pass  # an image at a time, which takes any spelling and names the image with the fault
    images = []
    for row, size in enumerate(zip(widths, heights, strict=True)):
        try:
            images.append(Objects(width=size[0], height=size[1], **{name: parts[row] for name, parts in given.items()}))
        except ValueError as error:
            raise type(error)(f"image {row}, {error}") from None
    return from_images(images)


def _end_to_end(parts: Any) -> Any:
    kinds = set(map(type, parts))
    if kinds <= {list, tuple}:
        return list(chain.from_iterable(parts))
    return np.concatenate(parts if kinds == {np.ndarray} else [as_array(part) for part in parts])
