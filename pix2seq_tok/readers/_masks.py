"""Masks of pixels as polygons that run along the pixels' edges, and so have the same area."""

import base64
import io
from typing import Any

import numpy as np
import shapely

from ..columns import Objects, Polygons
from . import _rle


def traced(pixels: Any, x: float = 0, y: float = 0) -> Any:
    """A shapely MultiPolygon of the pixels that are set. The array's top left corner is at x, y."""
    mask = np.pad(np.asarray(pixels, bool), 1)
    # The four pixels round each corner of the grid.
    top_left, top_right = mask[:-1, :-1], mask[:-1, 1:]
    bottom_left, bottom_right = mask[1:, :-1], mask[1:, 1:]
    # An outline turns where an odd number of them is set. Two outlines turn where pixels meet diagonally.
    single = np.argwhere(top_left ^ top_right ^ bottom_left ^ bottom_right)
    double = np.argwhere((top_left == bottom_right) & (top_right == bottom_left) & (top_left != top_right))
    turns = np.vstack([single, double, double])[:, ::-1]  # (T, 2) as x, y
    # Along a row or a column, successive turns are the two ends of an edge.
    ends = [turns[np.lexsort(keys)] for keys in (turns.T, turns.T[::-1])]
    edges = shapely.linestrings(np.vstack(ends).reshape(-1, 2, 2))
    faces = shapely.get_parts(shapely.polygonize(edges))
    columns, rows = shapely.get_coordinates(shapely.point_on_surface(faces)).astype(np.int64).T
    filled = shapely.MultiPolygon(list(faces[bottom_right[rows, columns]]))
    return shapely.transform(filled, lambda xy: xy + np.array([x, y]))


def decoded(mask: bytes | _rle.Rle, size: _rle.Size | None = None) -> Any:
    """A shapely MultiPolygon of a run-length mask, which is given as JSON or a dict."""
    return traced(*_rle.patch_of(mask, size))


def with_traced_masks(objects: Objects) -> Objects:
    """The objects, with the outlines and holes of their `rle_masks` wherever they have a mask and no polygon."""
    columns = objects.typed_columns()
    if "rle_masks" not in columns:
        return objects
    polygons = columns.get("polygons") or Polygons([[]] * len(objects))
    untraced = np.flatnonzero(columns["rle_masks"].present() & ~polygons.present())
    shapes = [decoded(columns["rle_masks"].values[index], (objects.width, objects.height)) for index in untraced]
    if shapes:
        order = np.arange(len(objects))
        order[untraced] = len(objects) + np.arange(len(untraced))
        polygons = Polygons.join([polygons, Polygons.from_shapes(np.array(shapes))]).take(order)
    return objects.with_columns(columns | {"polygons": polygons})


def png_mask(encoded: str, *, by_alpha: bool = False) -> Any:
    """The (H, W) pixels of a PNG in base64 that are not black or, `by_alpha`, not transparent if any can be."""
    from PIL import Image

    try:
        with Image.open(io.BytesIO(base64.b64decode(encoded))) as image:
            has_alpha = by_alpha and "A" in image.getbands()
            return np.asarray(image.getchannel("A") if has_alpha else image.convert("L")) > 0
    except (OSError, ValueError, Image.DecompressionBombError):
        raise ValueError("a mask is not a PNG image. Draw it again.") from None


def tight_patch(mask: Any) -> _rle.Patch:
    """The part of a whole image's mask that holds all its pixels."""
    rows = np.flatnonzero(mask.any(axis=1))
    columns = np.flatnonzero(mask.any(axis=0))
    if not len(rows):
        return _rle.Patch(mask[:0, :0], 0, 0)
    return _rle.Patch(mask[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1].copy(), int(columns[0]), int(rows[0]))


def flat_rings(shape: Any) -> tuple[list[list[float]], list[list[float]]]:
    """The outlines and the holes of a MultiPolygon, each as flat x, y values."""
    outlines = [part.exterior for part in shape.geoms]
    holes = [hole for part in shape.geoms for hole in part.interiors]
    return _flat(outlines), _flat(holes)


def _flat(rings: list[Any]) -> list[list[float]]:
    return [shapely.get_coordinates(ring).ravel().tolist() for ring in rings]
