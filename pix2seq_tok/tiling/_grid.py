"""Where the tiles lie."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.checks import Floats, Ints, check_int

_MAX_PADDED_SIDE = 8192  # pixels


class Grid(NamedTuple):
    """Each is (tiles, 4), as corners, row by row. A side that has no tile beyond it is infinite in the last two."""

    windows: Ints
    views: Floats  # what each tile answers for: beyond these sides an object may go on
    cores: Floats  # what it sees best: up to the middle of its overlaps, so that the cores fill the plane once


def grid(*, width: int, height: int, tile: int, overlap: int) -> Grid:
    """The last tile of a row or column is moved back inside the image, so that all are the same size."""
    tile = check_int("tile", tile, 1, 2**31)
    overlap = check_int("overlap", overlap, 0, 2**31)
    if overlap >= tile:
        raise ValueError(f"overlap is {overlap} px, and must be less than the tile's {tile} px. Try {tile // 6}.")
    across = _spans(width, tile, overlap)  # (3, columns, 2)
    down = _spans(height, tile, overlap)  # (3, rows, 2)
    rows, columns = np.divmod(np.arange(down.shape[1] * across.shape[1]), across.shape[1])
    windows, views, cores = np.stack([across[:, columns], down[:, rows]], axis=-1).reshape(3, -1, 4)
    return Grid(windows.astype(np.int64), views, cores)


def _spans(size: int, tile: int, overlap: int) -> Floats:
    """(3, tiles, 2): along one axis, where each window, view and core starts and stops."""
    last = max(size - tile, 0)
    starts = np.append(np.arange(0, last, tile - overlap), last)
    stops = np.minimum(starts + tile, size)
    middles = (starts[1:] + stops[:-1]) / 2
    windows = (starts, stops)
    views = ([-np.inf, *starts[1:]], [*stops[:-1], np.inf])
    cores = ([-np.inf, *middles], [*middles, np.inf])
    return np.array([windows, views, cores], np.float64).transpose(0, 2, 1)


def cut_out(image: Any, window: Ints, min_side: int = 0) -> NDArray[Any]:
    """A copy of that part of the image, with black to the right and below where a side is under `min_side`."""
    left, top, right, bottom = window.tolist()
    if min_side > max(_MAX_PADDED_SIDE, min(right - left, bottom - top)):
        raise ValueError(
            f"A tile of {min_side} px is larger than the image, and too large to fill up with black. "
            f"Choose a tile of at most {_MAX_PADDED_SIDE} px."
        )
    pixels = np.asarray(image[top:bottom, left:right])
    padding = [(0, max(min_side - side, 0)) for side in pixels.shape[:2]]
    return np.pad(pixels, padding + [(0, 0)] * (pixels.ndim - 2))


def shift(x: float, y: float) -> Floats:
    """The 3x3 matrix that moves by (x, y)."""
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], np.float64)
