"""Running a model over tiles."""

import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.checks import Ints, check_int
from .._base.images import as_rgb, open_image
from .._base.progress import progress as progress_bar
from ..columns import Objects
from ._grid import cut_out, grid, shift
from ._merge import merged

_TILE_PER_MARGIN = 50  # a model may be off by 2% of a tile
_MIN_MARGIN = 2  # pixels


def predict(
    predict: Callable[[list[NDArray[Any]]], Sequence[Objects]],
    image: Any,
    *,
    tile: int,
    overlap: int,
    batch_size: int = 16,
    pad: bool = False,
    progress: bool | None = None,
) -> Objects:
    """Find the objects of a large image, each whole and once, with a function that takes a list of tiles.

    Pieces are joined if they have the same label (without labels, the same text) and agree where both tiles saw
    them. An object gets its pieces' highest score, and its other columns from its best piece.

    Args:
        predict: Gives one `Objects` a tile, in the tile's pixels or at any other size.
        image: A path, an (H, W, ...) array or anything that slices like one, a PIL image or a tensor. A GeoTIFF is
            read window by window.
        tile: The side of a tile in pixels.
        overlap: The least number of pixels that neighbouring tiles share.
        batch_size: How many tiles `predict` gets at once.
        pad: Whether to fill tiles up with black where the image is smaller than a tile.
        progress: Whether a progress bar goes to standard error. By default it does in a terminal.

    Returns:
        The objects, in the image's pixels.

    Raises:
        ValueError: If the overlap is not less than the tile, or `predict` does not give one `Objects` a tile.

    >>> def bright(tiles):
    ...     found = [np.argwhere(tile)[:, ::-1] for tile in tiles]
    ...     return [Objects(boxes=[[*xy.min(0), *xy.max(0) + 1]], width=50, height=50) for xy in found]
    >>> image = np.zeros((50, 130))
    >>> image[10:20, 5:120] = 1
    >>> predict(bright, image, tile=50, overlap=10).boxes.tolist()
    [[5.0, 10.0, 120.0, 20.0]]
    """
    image = _sliceable(image)
    batch_size = check_int("batch_size", batch_size, 1)
    height, width = image.shape[:2]
    tiles = grid(width=width, height=height, tile=tile, overlap=overlap)
    count = len(tiles.windows)
    if progress is None and count <= batch_size:
        progress = False
    parts = []
    with progress_bar(f"{count:,} tiles", count, shown=progress) as advance:
        for start in range(0, count, batch_size):
            windows = tiles.windows[start : start + batch_size]
            images = [cut_out(image, window, tile if pad else 0) for window in windows]
            shapes = [pixels.shape for pixels in images]
            for objects, window, shape in zip(_checked(predict(images), len(windows)), windows, shapes, strict=True):
                parts.append(_moved_back(objects, window, shape, width, height))
            advance(len(windows))
    return merged(parts, tiles, margin=max(tile / _TILE_PER_MARGIN, _MIN_MARGIN))


def _sliceable(image: Any) -> Any:
    if isinstance(image, str | os.PathLike):
        return open_image(image)
    if hasattr(image, "getbands") or hasattr(image, "detach"):
        return as_rgb(image)
    shape: Any = getattr(image, "shape", ())
    if len(shape) not in (2, 3) or 0 in shape:
        got = f"shape {shape}" if shape else type(image).__name__
        raise ValueError(f"image must be one (H, W) or (H, W, C) array, or a path; got {got}.")
    if len(shape) == 3 and shape[0] <= 4 and shape[2] > 16:
        raise ValueError(f"The image's shape is {shape}. Put its channels last: image.transpose(1, 2, 0).")
    return image


def _checked(result: Any, count: int) -> list[Objects]:
    expected = f"predict was given {count} tiles, and must return a list of as many Objects"
    if isinstance(result, Objects) or not hasattr(result, "__iter__"):
        raise ValueError(f"{expected}; got one {type(result).__name__}.")
    entries = list(result)
    if len(entries) != count or not all(isinstance(entry, Objects) for entry in entries):
        kinds = ", ".join(sorted({type(entry).__name__ for entry in entries}))
        raise ValueError(f"{expected}; got a list of {len(entries)} {kinds}".rstrip() + ".")
    return entries


def _moved_back(objects: Objects, window: Ints, shape: tuple[int, ...], width: int, height: int) -> Objects:
    """From a tile of this shape into the whole image."""
    scale = np.diag([shape[1] / objects.width, shape[0] / objects.height, 1])
    moved = objects.moved(shift(*window[:2]) @ scale, width=width, height=height)
    was_padded = shape[0] > height or shape[1] > width
    return moved.clipped() if was_padded else moved
