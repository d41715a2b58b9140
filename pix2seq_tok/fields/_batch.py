# SHIM
"""The columns of many images, end to end: what fields write tokens from."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._base import ragged
from .._base.checks import Bools, Floats, Ints
from ..columns._objects import Objects, check_values, unchecked
from ..columns._rings import Rings


class Batch:
    """Image r has the objects `rows[r]:rows[r + 1]`. Errors count images from `first_row`, if there is one."""

    outside: Bools | None = None  # the objects with a coordinate outside the image, once there are any

    def __init__(self, images: Sequence[Objects], counts: list[int], first_row: int | None) -> None:
        self.images, self.first_row = images, first_row
        self.filled = images if all(counts) else [image for image in images if image._count]
        if len(images) == 1:
            self.rows = np.array((0, counts[0]))
            self.sizes = np.array(((images[0].width, images[0].height),), np.float64)
        else:
            self.rows = ragged.offsets(np.fromiter(counts, np.int64, len(counts)))
            self.sizes = np.empty((len(images), 2))
            self.sizes[:, 0] = [image.width for image in images]
            self.sizes[:, 1] = [image.height for image in images]
        self.count = sum(counts)
        self.rings: Rings | None = None

    def with_columns(self, each: int, **columns: Any) -> "Batch":
        """Images of the same sizes with `each` objects, from sound columns that are already end to end."""
        count = each * len(self.sizes)
        batch = Batch([unchecked(1, 1, count, columns)], [count], None)
        batch.rows, batch.sizes = np.arange(0, count + 1, each), self.sizes
        return batch

    def column(self, name: str, shape: tuple[int, ...], dtype: Any = np.float64) -> Any:
        """One array column of all images, where each object's entry has `shape`. It may be the caller's own."""
        parts = [getattr(image, name) for image in self.filled]
        if not parts:
            return np.zeros((0, *shape), dtype)
        try:
            column = parts[0] if len(parts) == 1 else np.concatenate(parts)
        except ValueError:
            column = None
        if column is None or column.shape[1:] != shape:
            self.parts(name)
            row = next(r for r, image in enumerate(self.images) if image and getattr(image, name).shape[1:] != shape)
            found = getattr(self.images[row], name).shape[1]
            raise self.error(self.rows[row], f"{found} joints, but the layout has {shape[0]}. Use Keypoints({found}).")
        return column

    def parts(self, name: str) -> list[Any]:
        """One column of each image that has objects."""
        parts = [getattr(image, name) for image in self.filled]
        for row, image in enumerate(self.images):
            if image._count and getattr(image, name) is None:
                public = "polygons" if name == "_rings" else name
                raise ValueError(
                    f"{self._image(row)}the layout needs {public}, and these objects have none. "
                    f"Pass Objects({public}=...), or leave that field out of the layout."
                )
        return parts

    def polygons(self) -> Rings:
        if self.rings is None:
            self.rings = Rings.join(self.parts("_rings"))
        return self.rings

    def coordinate_ids(self, grid: Any, xy: Floats, per: int | Ints) -> Ints:
        """Flat ids of (x, y) pairs, noting the objects that lie outside.

        `per` is the number of pairs an object, or the offsets of each object's pairs.
        """
        if isinstance(per, int):
            ids, outside = grid.ids(xy, self.rows, per, self.sizes)
        else:
            ids, outside = grid.ids(xy, per[self.rows], 1, self.sizes)
        if outside:
            self.note_outside(xy, per)
        return ids

    def note_outside(self, xy: Floats, per: int | Ints) -> None:
        if not np.isfinite(xy).all():
            self.recheck()
        pairs = xy.reshape(-1, 2)
        bounds = np.arange(self.count + 1) * per if isinstance(per, int) else per
        limits = np.repeat(self.sizes, np.diff(bounds[self.rows]), axis=0)
        beyond = np.flatnonzero((pairs < 0) | (pairs > limits)) // 2
        if len(beyond):
            if self.outside is None:
                self.outside = np.zeros(self.count, bool)
            self.outside[np.searchsorted(bounds, beyond, "right") - 1] = True

    def object_sizes(self) -> Floats:
        """(objects, 2): the size of each object's image."""
        return np.repeat(self.sizes, np.diff(self.rows), axis=0)

    def recheck(self) -> None:
        """Name the fault in a column that was changed in place after it had been checked."""
        for row, image in enumerate(self.images):
            try:
                check_values(image)
            except ValueError as error:
                raise ValueError(f"{self._image(row)}{error}") from None

    def error(self, number: Any, message: str) -> ValueError:
        row = int(np.searchsorted(self.rows, number, "right")) - 1
        return ValueError(f"{self._image(row)}object {number - self.rows[row]}: {message}")

    def _image(self, row: int) -> str:
        return "" if self.first_row is None else f"image {self.first_row + row}, "
