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
from ..columns._rings import Rings
from ..columns._rotated_boxes import RotatedBoxes

Flat = Sequence[float]  # x, y, x, y, ...


def number(text: Any, name: str) -> float:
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
    xs, ys = points[0::2], points[1::2]
    return [min(xs), min(ys), max(xs), max(ys)]


def corners_of(box: Flat, radians: float = 0) -> list[float]:
    """Of a box that is turned clockwise about its centre."""
    left, top, right, bottom = box
    if not radians:
        return [left, top, right, top, right, bottom, left, bottom]
    turned = RotatedBoxes.wrap(np.array([upright(box, radians)]))
    return list(turned.corners().round(9).ravel().tolist())  # a quarter turn leaves whole pixels whole


def upright(box: Flat, radians: float = 0) -> list[float]:
    """A box as a rotated box, with the angle that it is then turned by."""
    left, top, right, bottom = box
    return [(left + right) / 2, (top + bottom) / 2, right - left, bottom - top, radians]


def fitted(corners: Rings) -> dict[int, Flat]:
    """By row, the rotated box of least area round an object's corners. Files round them, or hold any quadrilateral."""
    shapes = shapely.multipoints(corners.vertices, indices=ragged.owners(corners.ring_bounds))
    boxes = RotatedBoxes.from_shapes(shapes).values.tolist()
    return dict(zip(ragged.owners(corners.object_bounds).tolist(), boxes, strict=True))


def rotated_boxes(boxes: Floats, turned: Mapping[int, Flat]) -> Floats:
    """Those of the rows in `turned`, and for every other object its box at the angle 0."""
    result = np.column_stack([(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2], np.zeros(len(boxes))])
    result[list(turned)] = np.reshape(list(turned.values()), (-1, 5))
    return result


def open_rings(values: Any, lengths: Any, counts: Any, left_out: Counter[str]) -> Rings:
    """Rings from flat x, y values, the number of vertices in each and of rings in each object.

    Closing vertices are dropped. So are rings of one vertex or two, which are counted.
    """
    vertices = np.asarray(values, np.float64).reshape(-1, 2)
    lengths = np.asarray(lengths, np.int64)
    bounds = ragged.offsets(lengths)
    closed = np.flatnonzero(lengths > 3)
    closed = closed[(vertices[bounds[closed]] == vertices[bounds[closed + 1] - 1]).all(axis=1)]
    sound = lengths >= 3
    kept = np.repeat(sound, lengths)
    kept[bounds[closed + 1] - 1] = False
    left_out["rings of under three vertices"] += int((lengths[~sound] > 0).sum())
    lengths = lengths - np.bincount(closed, minlength=len(lengths))
    object_bounds = ragged.offsets(sound.astype(np.int64))[ragged.offsets(counts)]
    return Rings(vertices.compress(kept, axis=0), ragged.offsets(lengths[sound]), object_bounds)


class Chains:
    """Rings or lines, gathered in the order of their objects. An object may have none."""

    def __init__(self) -> None:
        self._values, self._lengths, self._owners = array("d"), array("q"), array("q")

    def __bool__(self) -> bool:
        return bool(self._lengths)

    def add(self, row: int, chains: Sequence[Flat]) -> None:
        for chain in chains:
            self._values.extend(chain)
            self._lengths.append(len(chain) // 2)
            self._owners.append(row)

    def rings(self, count: int, left_out: Counter[str]) -> Rings:
        return open_rings(self._values, self._lengths, self._counts(count), left_out)

    def lines(self, count: int) -> Rings:
        vertices = np.array(self._values).reshape(-1, 2)
        return Rings(vertices, ragged.offsets(self._lengths.tolist()), ragged.offsets(self._counts(count)))

    def _counts(self, count: int) -> Any:
        return np.bincount(np.array(self._owners, np.int64), minlength=count)
