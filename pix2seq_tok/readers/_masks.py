"""Masks of pixels as polygons that run along the pixels' edges, and so have the same area."""

from typing import Any

import msgspec
import numpy as np
import shapely

from .._base.run_lengths import unpacked

_MOST_PIXELS = 2**31


class _RunLengths(msgspec.Struct):
    size: tuple[int, int]
    counts: str | list[int]


def traced(pixels: Any, x: float = 0, y: float = 0) -> Any:
    """A shapely MultiPolygon of the pixels that are set. The array's top left corner is at x, y."""
    mask = np.pad(np.asarray(pixels, bool), 1)
    a, b, c, d = mask[:-1, :-1], mask[:-1, 1:], mask[1:, :-1], mask[1:, 1:]
    # An outline turns where an odd number of four pixels is set. Two outlines turn where pixels meet diagonally.
    turns = np.vstack([np.argwhere(a ^ b ^ c ^ d), *[np.argwhere((a == d) & (b == c) & (a != b))] * 2])[:, ::-1]
    # Along a row or a column, successive turns are the two ends of an edge.
    ends = [turns[np.lexsort(keys)] for keys in (turns.T, turns.T[::-1])]
    faces = shapely.get_parts(shapely.polygonize(shapely.linestrings(np.vstack(ends).reshape(-1, 2, 2))))
    columns, rows = shapely.get_coordinates(shapely.point_on_surface(faces)).astype(np.int64).T
    return shapely.transform(shapely.MultiPolygon(list(faces[d[rows, columns]])), lambda xy: xy + np.array([x, y]))


def decoded(run_lengths: bytes | dict[str, Any], size: tuple[float, float] | None = None) -> Any:
    """A shapely MultiPolygon of a COCO run-length mask, as JSON or a dict. `size` is its image's width and height."""
    return traced(*_pixels(run_lengths, size))


def box_of(run_lengths: bytes) -> tuple[int, int, int, int]:
    """x, y, width and height."""
    pixels, x, y = _pixels(run_lengths, None)
    return x, y, pixels.shape[1], pixels.shape[0]


def encoded(pixels: Any, x: int, y: int, size: tuple[float, float]) -> bytes:
    """COCO's run-length JSON, for pixels whose top left corner is at x, y in an image of this width and height."""
    from pycocotools import mask

    whole = np.zeros((round(size[1]), round(size[0])), np.uint8, order="F")
    rows, columns = np.argwhere(pixels).T + np.array([[y], [x]])
    inside = (rows >= 0) & (rows < whole.shape[0]) & (columns >= 0) & (columns < whole.shape[1])
    whole[rows[inside], columns[inside]] = 1
    return msgspec.json.encode({"size": whole.shape, "counts": mask.encode(whole)["counts"].decode()})


def flat_rings(shape: Any) -> tuple[list[list[float]], list[list[float]]]:
    """The outlines and the holes of a MultiPolygon, each as flat x, y values."""
    outlines = [part.exterior for part in shape.geoms]
    holes = [hole for part in shape.geoms for hole in part.interiors]
    return _flat(outlines), _flat(holes)


def _flat(rings: list[Any]) -> list[list[float]]:
    return [shapely.get_coordinates(ring).ravel().tolist() for ring in rings]


def _pixels(run_lengths: bytes | dict[str, Any], size: tuple[float, float] | None) -> tuple[Any, int, int]:
    """Those in the mask's box, and its corner. pycocotools would fill a whole image, and not check the runs."""
    written = msgspec.json.decode(run_lengths) if isinstance(run_lengths, bytes) else dict(run_lengths)
    if isinstance(written.get("counts"), bytes):
        written["counts"] = written["counts"].decode()
    runs = msgspec.convert(written, _RunLengths, strict=False)
    height, width = runs.size
    if min(height, width) < 1 or height * width > _MOST_PIXELS:
        raise ValueError(f"its mask's size {list(runs.size)} must be a height and a width, of up to 2**31 pixels.")
    if size and (width, height) != (round(size[0]), round(size[1])):
        raise ValueError(f"its mask is {width}x{height} and its image {size[0]:g}x{size[1]:g}. Correct the size.")
    counts = unpacked(runs.counts) if isinstance(runs.counts, str) else runs.counts
    if sum(counts) != height * width or min(counts) < 0:
        raise ValueError("its run lengths do not add up to its size. Export it again.")
    # Runs go down the columns, and start with the background.
    spans = np.cumsum(counts)[: len(counts) // 2 * 2].reshape(-1, 2)
    if not len(spans := spans[spans[:, 1] > spans[:, 0]]):
        return np.zeros((0, 0), bool), 0, 0
    left, right = int(spans[0, 0] // height), int(-(-spans[-1, 1] // height))
    lengths = np.diff(spans.ravel(), prepend=left * height, append=right * height)
    columns = np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(-1, height)
    top, bottom = np.flatnonzero(columns.any(axis=0))[[0, -1]].tolist()
    return columns[:, top : bottom + 1].T, left, top
