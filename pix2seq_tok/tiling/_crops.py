"""A dataset of large images as one of tiles, to train on."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely

from .._base.checks import Ints
from .._base.images import Image, open_image
from .._base.rasters import Scaling
from ..columns._annotations import Annotations
from ..columns._objects import Objects
from ._grid import cut_out, grid, shift

_KEPT_PIXELS = 100_000_000  # of ordinary images, which have to be decoded whole


def crops(
    annotations: Annotations, *, tile: int | None, overlap: int = 0, scaling: Scaling | None = None
) -> Annotations:
    """A dataset with an image for each tile of each image, at its own scale, and the objects cut to it.

    Pixels are read when they are asked for, a GeoTIFF's window by window. All rasters share one `scaling`, by default
    `Scaling.of(annotations.image_paths)`. An image that is smaller than a tile is filled up with black. A crop's id is
    its image's, then its left and top: `scene_190_0`. Crowd regions are left out. With `tile=None` the images stay
    whole, and only the scaling is new.
    """
    sizes = np.rint(annotations._sizes).astype(np.int64)
    if tile is None or not len(annotations):
        result, whole = copy.copy(annotations), np.hstack([np.zeros_like(sizes), sizes])
        result._pixels, result._origins = _Windows(annotations, [*range(len(sizes))], whole, scaling, 0), None
        return result
    windows = [grid(width=width, height=height, tile=tile, overlap=overlap).windows for width, height in sizes.tolist()]
    rows, flat = [row for row, own in enumerate(windows) for _ in own], np.concatenate(windows)
    objects = [crop for image, own in zip(annotations, windows, strict=True) for crop in _cut(image, own, tile)]
    result = Annotations.from_objects(objects, class_names=annotations.class_names, skeleton=annotations.skeleton)
    result._pixels = _Windows(annotations, rows, flat, scaling, tile)
    result._set_paths([annotations.image_paths[row] for row in rows])
    result.image_ids = [f"{annotations.image_ids[row]}_{x}_{y}" for row, (x, y) in zip(rows, flat[:, :2], strict=True)]
    result.category_ids, result.left_out = annotations.category_ids, annotations.left_out
    result._sources, result.value_names = annotations._sources, annotations.value_names
    return result


def _cut(objects: Objects, windows: Ints, least: int) -> list[Objects]:
    extents = objects.extents()
    tree = shapely.STRtree([] if extents is None else shapely.box(*extents.T))
    parts = []
    for left, top, right, bottom in windows.tolist():
        near = objects[np.sort(tree.query(shapely.box(left, top, right, bottom)))]
        part = near.moved(shift(-left, -top), width=right - left, height=bottom - top).clipped()
        parts.append(part._with(part._typed(), (max(part.width, least), max(part.height, least))))
    return parts


class _Windows(Sequence[Image]):
    def __init__(
        self, source: Annotations, rows: list[int], windows: Ints, scaling: Scaling | None, least: int
    ) -> None:
        self.source, self.rows, self.windows, self.least = source, np.array(rows), windows, least
        on_disk = source._pixels is None
        self.scaling = scaling or (Scaling.of(source.image_paths) if on_disk else None)
        self._opened: dict[int, Any] = {}

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Any) -> Any:
        row = int(self.rows[index])
        if row not in self._opened:
            decoded = [image for image in self._opened.values() if isinstance(image, np.ndarray)]
            if len(self._opened) > 256 or sum(image[..., 0].size for image in decoded) > _KEPT_PIXELS:
                self._opened.clear()
            self._opened[row] = self._open(row)
        return cut_out(self._opened[row], self.windows[index], self.least)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_opened": {}}

    def _open(self, row: int) -> Any:
        path = self.source.image_paths[row]
        if self.source._pixels is not None or self.scaling is None:
            return self.source.image(row)
        raster, (width, height) = open_image(path, self.scaling), np.rint(self.source._sizes[row])
        if raster.shape[:2] != (height, width):
            raise ValueError(
                f"The image {path} is {raster.shape[1]}x{raster.shape[0]}, but its annotation says "
                f"{width:g}x{height:g}. Use the image that was annotated, or correct the size."
            )
        return raster
