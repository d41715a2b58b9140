"""A dataset of large images as one of tiles, to train on."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import shapely

from .._base.checks import Ints
from .._base.images import Image, open_image
from .._base.rasters import Scaling
from ..columns import Annotations, Objects
from ._grid import cut_out, grid, shift

if TYPE_CHECKING:
    from typing_extensions import Self

_MAX_OPEN_IMAGES = 256
_MAX_KEPT_PIXELS = 100_000_000  # of ordinary images, which have to be decoded whole


class Crops(Annotations):
    """A dataset of crops, which knows where each comes from. A selection keeps its own entries.

    Attributes:
        source_indices: (N,), the index of each crop's image in the dataset that was cut.
        windows: (N, 4), its left, top, right and bottom in that image.
    """

    source_indices: Ints
    windows: Ints

    def _select(self, rows: Ints) -> "Self":
        result = super()._select(rows)
        result.source_indices = self.source_indices[rows]
        result.windows = self.windows[rows]
        return result


def crops(annotations: Annotations, *, tile: int | None, overlap: int = 0, scaling: Scaling | None = None) -> Crops:
    """Make a dataset with an image for each tile of each image, at its own scale, and the objects cut to it.

    Pixels are read when they are asked for, a GeoTIFF's window by window. An image that is smaller than a tile is
    filled up with black. A crop's id is its image's, then its left and top: `scene_190_0`.

    Args:
        annotations: The dataset of large images.
        tile: The side of a crop in pixels. With None the images stay whole, and only the scaling is new.
        overlap: The least number of pixels that neighbouring crops share.
        scaling: For all rasters and deep images. By default it is `Scaling.of(annotations.image_paths)`.

    Raises:
        ValueError: If the overlap is not less than the tile.
    """
    sizes = np.rint(annotations.sizes).astype(np.int64)
    if tile is None or not len(annotations):
        source_indices = np.arange(len(annotations))
        windows = np.hstack([np.zeros_like(sizes), sizes])
        pixels = _Windows(annotations, source_indices, windows, scaling, least=0)
        dataset = annotations.with_objects(annotations.ground_truth, images=pixels, crowds=annotations.crowds)
    else:
        grids = [grid(width=width, height=height, tile=tile, overlap=overlap).windows for width, height in sizes]
        source_indices = np.repeat(np.arange(len(grids)), [len(own) for own in grids])
        windows = np.concatenate(grids)
        crowds = annotations.crowds
        # The images are repeated without their objects, which would be copied for every crop.
        repeated = annotations.with_objects(objects[:0] for objects in annotations)[source_indices]
        dataset = repeated.with_objects(
            _cut_all(annotations.ground_truth, grids, tile),
            images=_Windows(annotations, source_indices, windows, scaling, least=tile),
            image_ids=[
                f"{annotations.image_ids[index]}_{left}_{top}"
                for index, (left, top, _, _) in zip(source_indices, windows, strict=True)
            ],
            crowds=_cut_all(crowds, grids, tile) if crowds.offsets[-1] else None,
        )
    result = Crops.__new__(Crops)
    vars(result).update(vars(dataset), source_indices=source_indices, windows=windows, read_from=annotations.read_from)
    return result


def _cut_all(images: Iterable[Objects], grids: list[Ints], tile: int) -> list[Objects]:
    """The objects of each window of each image, on a canvas of a whole tile."""
    parts = []
    for objects, windows in zip(images, grids, strict=True):
        extents = objects.extents()
        tree = shapely.STRtree([] if extents is None else shapely.box(*extents.T))
        for left, top, right, bottom in windows.tolist():
            near = objects[np.sort(tree.query(shapely.box(left, top, right, bottom)))]
            part = near.moved(shift(-left, -top), width=right - left, height=bottom - top).clipped()
            parts.append(part.with_columns(part.typed_columns(), (tile, tile)))
    return parts


class _Windows(Sequence[Image]):
    """The crops' pixels, filled up to `least` a side. It keeps some images open, as their other crops will follow."""

    def __init__(self, source: Annotations, rows: Ints, windows: Ints, scaling: Scaling | None, least: int) -> None:
        self.source = source
        self.rows = rows
        self.windows = windows
        self.least = least
        self.scaling = scaling or (Scaling.of(source.image_paths) if source.on_disk else None)
        self._opened: dict[int, Any] = {}

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Any) -> Any:
        row = int(self.rows[index])
        if not self.least:
            return self._open(row)[:, :]
        if row not in self._opened:
            kept_pixels = sum(image[..., 0].size for image in self._opened.values() if isinstance(image, np.ndarray))
            if len(self._opened) > _MAX_OPEN_IMAGES or kept_pixels > _MAX_KEPT_PIXELS:
                self._opened.clear()
            self._opened[row] = self._open(row)
        return cut_out(self._opened[row], self.windows[index], self.least)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_opened": {}}

    def _open(self, row: int) -> Any:
        if self.scaling is None:
            return self.source.image(row)
        image = open_image(self.source.image_source(row), self.scaling)
        width, height = np.rint(self.source.sizes[row])
        if image.shape[:2] != (height, width) and (width, height) != (1, 1):  # normalized objects fit any image
            raise ValueError(
                f"The image {self.source.image_path(row)} is {image.shape[1]}x{image.shape[0]}, but its annotation "
                f"says {width:g}x{height:g}. Use the image that was annotated, or correct the size."
            )
        return image
