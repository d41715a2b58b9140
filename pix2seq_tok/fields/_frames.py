"""The images that a field's objects are in."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from .._base import ragged
from .._base.checks import Bools, Floats, Ints
from ..columns import BUILT_IN, Batch, Column, Objects, check_values, image_list, join_values, sizes_of, value_count
from ..grammar import Quantizer


class Frames:
    """What a field may ask about the images of a batch. Most fields need none of it."""

    _first: int | None = 0  # errors count images from here, or do not say which
    _outside: Bools  # the objects with a value beyond their image
    _rule: tuple[Quantizer, int]  # with the number of bins

    def __init__(self, rows: Ints, sizes: Floats, count: int) -> None:
        self._offsets = rows  # image i has the objects from _offsets[i] up to _offsets[i + 1]
        self._sizes = sizes  # (images, 2)
        self._count = count

    def __len__(self) -> int:
        """The number of objects."""
        return self._count

    @property
    def sizes(self) -> Floats:
        """(objects, 2): the width and height of each object's image."""
        return np.repeat(self._sizes, ragged.lengths(self._offsets), axis=0)

    def clip(self, xy: Floats) -> Floats:
        """(objects, M, 2) points moved into their image. Their objects then count as reaching outside it."""
        clipped = np.where(np.isfinite(xy), np.clip(xy, 0, self.sizes[:, None]), xy)
        self._outside |= (clipped != xy).any(axis=(1, 2))
        return clipped

    def bins(self, lengths: Floats) -> Ints:
        """The bin that each object's value gets in a `Slot.length`."""
        quantizer, bins = self._rule
        return quantizer.quantize(np.nan_to_num(lengths), bins, size=np.sqrt((self.sizes**2).sum(axis=1)))

    def error(self, number: Any, message: str) -> ValueError:
        """An error to raise, which names the object with this number by its image and its index there."""
        row = int(np.searchsorted(self._offsets, number, "right")) - 1
        return ValueError(f"{self._image(row)}object {number - self._offsets[row]}: {message}")

    def _image(self, row: int) -> str:
        return "" if self._first is None else f"image {self._first + row}, "


@lru_cache(maxsize=1024)
def _one_frame(count: int, width: float, height: float) -> tuple[Ints, Floats]:
    return np.array((0, count)), np.array(((width, height),), np.float64)


class ObjectSource(Frames):
    """The objects to be written: a flat batch, or a list whose columns are joined as they are asked for.

    `first` is the index of the first image, for errors. With None, `images` is one image. `user` names what needs the
    columns, also for errors.
    """

    def __init__(self, images: Iterable[Objects], first: int | None = 0, user: str = "the layout") -> None:
        self._first = first
        self._user = user
        self.changed: dict[str, Column] = {}
        self.images: Batch | list[Objects]
        self._stores: list[Any]  # those that hold objects
        if type(images) is Objects and first is None:  # the one image of `encode`, spelt out for speed
            self.images = self._stores = [images]
            self._offsets, self._sizes = _one_frame(images._count, images.width, images.height)
        elif isinstance(images, Batch):
            self.images = images
            self._stores = [images]
            self._offsets = images.offsets
            self._sizes = images.sizes
        else:
            self.images, counts = image_list([images] if first is None else images)  # type: ignore[list-item]
            self._stores = self.images if all(counts) else [image for image in self.images if image._count]
            self._offsets = ragged.offsets(np.fromiter(counts, np.int64, len(counts)))
            self._sizes = sizes_of(self.images)
        self._count = self._offsets.item(-1)

    def groups(self, columns: list[str], limit: int) -> Iterator["ObjectSource"]:
        """Consecutive images of a list, with about `limit` values of these columns a group."""
        start = size = 0
        for i, image in enumerate(self.images if isinstance(self.images, list) else ()):
            cost = sum(value_count(image._columns.get(name, [])) for name in columns)
            if size and size + cost > limit:
                yield ObjectSource(self.images[start:i], start)
                start = i
                size = 0
            size += cost
        yield ObjectSource(self.images[start:], start) if start else self

    def column(self, name: str) -> Any:
        """The typed column of all the objects, of which there must be one or more. It may be the caller's own."""
        if name in self.changed:
            return self.changed[name]
        stores = self._stores
        try:
            if len(stores) == 1:
                return stores[0].column(name)
            kind = stores[0]._schema[name]
            seconds = [store._columns.get(kind.second_name) for store in stores] if kind.second_name else [None]
            if name not in BUILT_IN or len(set(map(type, seconds))) > 1:
                return kind.join([store.column(name) for store in stores])
            values = join_values([store._columns[name] for store in stores])  # the same, with no wrapper an image
            return kind.wrap(values, None if seconds[0] is None else join_values(seconds))
        except (KeyError, ValueError):
            raise self._mismatch(name) from None

    def extents(self) -> Floats | None:
        parts = [store.extents() for store in self._stores]
        return None if any(part is None for part in parts) else np.concatenate([np.zeros((0, 4)), *parts])

    def recheck(self) -> None:
        """Name the fault in a column that was changed in place after it had been checked."""
        for row, image in enumerate(self.images):
            try:
                check_values(image)
            except ValueError as error:
                raise ValueError(f"{self._image(row)}{error}") from None

    def _mismatch(self, name: str) -> ValueError:
        filled = [(row, image) for row, image in enumerate(self.images) if len(image)]
        for row, image in filled:
            if name not in image._schema:
                remedy = f"Pass Objects({name}=...)" + (" in prompts=" if self._user == "the prompt" else "")
                return ValueError(
                    f"{self._image(row)}{self._user} needs {name}, and these objects have none. "
                    f"{remedy}, or leave that field out of {self._user}."
                )
        shapes = [np.shape(image._columns[name])[1:] for _, image in filled]
        odd = next(i for i, shape in enumerate(shapes) if shape != shapes[0])
        return ValueError(
            f"{self._image(filled[odd][0])}each of its {name} has the shape {shapes[odd]}, but earlier ones "
            f"{shapes[0]}. Give all the number of joints or values that the layout has."
        )
