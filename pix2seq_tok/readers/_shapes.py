"""From the numbers that files hold to columns of geometry."""

import math
from array import array
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from .._base import ragged
from .._base.checks import Floats
from .._base.images import read_size
from ..columns import Geometry, Polygons, Rings, RotatedBoxes

Flat = Sequence[float]  # x, y, x, y, ...

_ELLIPSE_SIDES = 32
_DECIMALS = 9  # a quarter turn leaves whole pixels whole


def number(text: Any, name: str) -> float:
    """`name` says in an error which value this is."""
    try:
        value = float(text)
    except (TypeError, ValueError):
        value = math.nan
    if not math.isfinite(value):
        raise ValueError(f"{name} is {text!r}, which is not a finite number.")
    return value


def size_of(image: str, width: float | None, height: float | None) -> tuple[float, float]:
    """The stated size, or the image's own where none is stated."""
    if not width or not height:
        return read_size(Path(image))
    if not (0 < width < math.inf and 0 < height < math.inf):
        raise ValueError(f"the size of {Path(image).name} is {width}x{height}. Correct it, or set it to 0.")
    return width, height


def box_round(points: Flat) -> list[float]:
    xs = points[0::2]
    ys = points[1::2]
    return [min(xs), min(ys), max(xs), max(ys)]


def upright(box: Flat, radians: float = 0) -> list[float]:
    """A box as a rotated box, with the angle that it is then turned by."""
    left, top, right, bottom = box
    return [(left + right) / 2, (top + bottom) / 2, right - left, bottom - top, radians]


def corners_of(box: Flat, radians: float = 0) -> list[float]:
    """The corners of a box that is turned clockwise about its centre."""
    left, top, right, bottom = box
    return rotated_corners(upright(box, radians)) if radians else [left, top, right, top, right, bottom, left, bottom]


def rotated_corners(rotated_box: Flat) -> list[float]:
    corners = RotatedBoxes.wrap(np.array([rotated_box], np.float64)).corners()
    return list(corners.round(_DECIMALS).ravel().tolist())


def ellipse(x: float, y: float, radius_x: float, radius_y: float, radians: float = 0) -> list[float]:
    """The ring of an ellipse that is turned clockwise about its centre."""
    angles = np.arange(_ELLIPSE_SIDES) * (2 * np.pi / _ELLIPSE_SIDES)
    rim = (radius_x * np.cos(angles) + 1j * radius_y * np.sin(angles)) * np.exp(1j * radians)
    return list(np.column_stack([x + rim.real, y + rim.imag]).round(_DECIMALS).ravel().tolist())


def fitted(corners: Rings) -> dict[int, Flat]:
    """By index, the rotated box of least area round an object's corners, which may be any quadrilateral."""
    shapes = shapely.multipoints(corners.vertices, indices=ragged.owners(corners.ring_bounds))
    boxes = RotatedBoxes.from_shapes(shapes).values.tolist()
    return dict(zip(ragged.owners(corners.object_bounds).tolist(), boxes, strict=True))


def rotated_boxes(boxes: Floats, rotated: Mapping[int, Flat]) -> Floats:
    """Those in `rotated` by their index, and for every other object its box at the angle 0."""
    result = np.column_stack([(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2], np.zeros(len(boxes))])
    result[list(rotated)] = np.reshape(list(rotated.values()), (-1, 5))
    return result


def stand_in_outlines(columns: Mapping[str, Any]) -> Polygons | None:
    """The outlines of the most detailed shape that COCO has no key for, with which any tool can show and score it."""
    geometry = [column for name, column in columns.items() if isinstance(column, Geometry) and name != "polygons"]
    for column in sorted(geometry, key=lambda column: -column.detail):
        if column.detail >= Geometry.detail and shapely.area(column.shapes()).any():
            return Polygons.from_shapes(column.shapes())
    return None


def without_stand_ins(columns: dict[str, Any]) -> dict[str, Any]:
    """Typed columns without the polygons that were only written in place of another shape."""
    stand_in = stand_in_outlines(columns) if "polygons" in columns else None
    if stand_in is not None and np.array_equal(stand_in.values.vertices, columns["polygons"].values.vertices):
        return {name: column for name, column in columns.items() if name != "polygons"}
    return columns


def open_rings(values: Any, lengths: Any, counts: Any, left_out: Counter[str]) -> Rings:
    """Rings from flat x, y values, the number of vertices in each and the number of rings in each object.

    Closing vertices are dropped. So are rings of one vertex or two, which are counted.
    """
    vertices = np.asarray(values, np.float64).reshape(-1, 2)
    lengths = np.asarray(lengths, np.int64)
    bounds = ragged.offsets(lengths)
    closed = np.flatnonzero(lengths > 3)
    closed = closed[(vertices[bounds[closed]] == vertices[bounds[closed + 1] - 1]).all(axis=1)]
    valid = lengths >= 3
    left_out["rings of under three vertices"] += int((lengths[~valid] > 0).sum())

    kept_vertices = np.repeat(valid, lengths)
    kept_vertices[bounds[closed + 1] - 1] = False
    lengths = lengths - np.bincount(closed, minlength=len(lengths))
    object_bounds = ragged.offsets(valid.astype(np.int64))[ragged.offsets(counts)]
    return Rings(vertices.compress(kept_vertices, axis=0), ragged.offsets(lengths[valid]), object_bounds)


class Chains:
    """Rings or lines, gathered in the order of their objects. An object may have none."""

    def __init__(self) -> None:
        self._values = array("d")
        self._lengths = array("q")
        self._owners = array("q")

    def __bool__(self) -> bool:
        return bool(self._lengths)

    def add(self, index: int, chains: Sequence[Flat]) -> None:
        for chain in chains:
            self._values.extend(chain)
            self._lengths.append(len(chain) // 2)
            self._owners.append(index)

    def rings(self, count: int, left_out: Counter[str]) -> Rings:
        return open_rings(self._values, self._lengths, self._counts(count), left_out)

    def lines(self, count: int) -> Rings:
        vertices = np.array(self._values).reshape(-1, 2)
        return Rings(vertices, ragged.offsets(self._lengths.tolist()), ragged.offsets(self._counts(count)))

    def _counts(self, count: int) -> Any:
        return np.bincount(np.array(self._owners, np.int64), minlength=count)
