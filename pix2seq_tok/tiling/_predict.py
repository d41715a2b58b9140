"""Running a model over tiles."""

import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.checks import Ints, whole
from .._base.images import as_rgb, open_image
from ..columns._objects import Objects
from ._grid import cut_out, grid, shift
from ._merge import merged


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
    """The objects of a large image, each whole and once, from a function that takes a list of tiles.

    `predict` gives one `Objects` a tile, in the tile's pixels or at any other size. `image` is a path, an (H, W, ...)
    array or anything that slices like one, a PIL image or a tensor; a GeoTIFF is read window by window. Tiles are
    `tile` pixels square and share `overlap` pixels or more. An image with a shorter side gives shorter tiles, which
    `pad` fills up with black. A progress bar goes to standard error: by default, only if that is a terminal.

    Pieces are joined if they have the same label (without labels, the same text) and agree where both tiles saw
    them. An object gets its pieces' highest score, and its other columns from its best piece.

    >>> def bright(tiles):
    ...     found = [np.argwhere(tile)[:, ::-1] for tile in tiles]
    ...     return [Objects(boxes=[[*xy.min(0), *xy.max(0) + 1]], width=50, height=50) for xy in found]
    >>> image = np.zeros((50, 130))
    >>> image[10:20, 5:120] = 1
    >>> predict(bright, image, tile=50, overlap=10).boxes.tolist()
    [[5.0, 10.0, 120.0, 20.0]]
    """
    from rich.console import Console
    from rich.progress import track

    image, batch_size = _sliceable(image), whole("batch_size", batch_size, 1)
    height, width = image.shape[:2]
    tiles = grid(width=width, height=height, tile=tile, overlap=overlap)
    console = Console(stderr=True)
    starts = range(0, len(tiles.windows), batch_size)
    shown = console.is_terminal and len(starts) > 1 if progress is None else progress
    parts = []
    for start in (
        track(starts, f"{len(tiles.windows):,} tiles", console=console, transient=not progress) if shown else starts
    ):
        windows = tiles.windows[start : start + batch_size]
        images = [cut_out(image, window, tile if pad else 0) for window in windows]
        shapes = [pixels.shape for pixels in images]
        for found, window, shape in zip(_checked(predict(images), len(windows)), windows, shapes, strict=True):
            parts.append(_moved_back(found, window, shape, width, height))
    return merged(parts, tiles, margin=max(tile / 50, 2))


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
    found = list(result) if hasattr(result, "__iter__") and not isinstance(result, Objects) else None
    if found is None or len(found) != count or not all(isinstance(objects, Objects) for objects in found):
        kinds = sorted({type(entry).__name__ for entry in found or ()})
        got = f"one {type(result).__name__}" if found is None else f"a list of {len(found)} {', '.join(kinds)}".strip()
        raise ValueError(f"predict was given {count} tiles, and must return a list of as many Objects; got {got}.")
    return found


def _moved_back(found: Objects, window: Ints, shape: tuple[int, ...], width: int, height: int) -> Objects:
    scale = np.diag([shape[1] / found.width, shape[0] / found.height, 1])
    moved = found.moved(shift(*window[:2]) @ scale, width=width, height=height)
    return moved.clipped() if shape[0] > height or shape[1] > width else moved
