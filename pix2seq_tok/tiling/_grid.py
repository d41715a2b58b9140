"""Where the tiles lie."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.checks import Floats, Ints, whole


class Grid(NamedTuple):
    """Each is (tiles, 4), as corners, row by row. A side that has no tile beyond it is infinite in the last two."""

    windows: Ints
    views: Floats  # what each tile answers for: beyond these sides an object may go on
    cores: Floats  # what it sees best: up to the middle of its overlaps, so that the cores fill the plane once


def grid(*, width: int, height: int, tile: int, overlap: int) -> Grid:
    """The last tile of a row or column is moved back inside the image, so that all are the same size."""
    tile, overlap = whole("tile", tile, 1, 2**31), whole("overlap", overlap, 0, 2**31)
    if overlap >= tile:
        raise ValueError(f"overlap is {overlap} px, and must be less than the tile's {tile} px. Try {tile // 6}.")
    across, down = _spans(width, tile, overlap), _spans(height, tile, overlap)
    rows, columns = np.divmod(np.arange(down.shape[1] * across.shape[1]), across.shape[1])
    windows, views, cores = np.stack([across[:, columns], down[:, rows]], axis=-1).reshape(3, -1, 4)
    return Grid(windows.astype(np.int64), views, cores)


def _spans(size: int, tile: int, overlap: int) -> Floats:
    last = max(size - tile, 0)
    starts = np.append(np.arange(0, last, tile - overlap), last)
    stops = np.minimum(starts + tile, size)
    middles = (starts[1:] + stops[:-1]) / 2
    sides = [
        (starts, stops),
        ([-np.inf, *starts[1:]], [*stops[:-1], np.inf]),
        ([-np.inf, *middles], [*middles, np.inf]),
    ]
    return np.array(sides, np.float64).transpose(0, 2, 1)


def cut_out(image: Any, window: Ints, least: int = 0) -> NDArray[Any]:
    """A copy of that part of the image, with black to the right and below where a side is under `least`."""
    left, top, right, bottom = window.tolist()
    pixels = np.asarray(image[top:bottom, left:right])
    lacking = [(0, max(least - side, 0)) for side in pixels.shape[:2]]
    return np.pad(pixels, lacking + [(0, 0)] * (pixels.ndim - 2))


def shift(x: float, y: float) -> Floats:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], np.float64)
