"""Upright boxes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely

from .._base.checks import Floats, Ints
from ._column import first
from ._geometry import Clipped, Colour, Geometry, Pen, Tolerance, clamp, iou
from ._seams import Seams
from ._view import NO_AREA, View, follow_boxes, moved_points


class Boxes(Geometry):
    """(N, 4): x1, y1, x2, y2."""

    shape = (4,)
    detail = 1
    task_rank = 1

    def check(self, name: str) -> None:
        super().check(name)
        inverted = self.values[:, 2:] < self.values[:, :2]
        if np.count_nonzero(inverted):
            i = first(inverted)
            raise ValueError(
                f"object {i}: the box {self.values[i].tolist()} is inverted. Boxes are corners [x1, y1, x2, y2] with "
                "x1 <= x2 and y1 <= y2: if yours are [x, y, w, h], add x and y to the last two."
            )

    @classmethod
    def from_shapes(cls, shapes: Any) -> "Boxes":
        """The box round each shapely geometry."""
        return cls.wrap(np.nan_to_num(shapely.bounds(shapes)).reshape(-1, 4))

    def corners(self) -> Floats:
        """(N, 4, 2), clockwise from the top left."""
        return np.asarray(self.values[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2))

    def moved(self, matrix: Floats) -> "Boxes":
        """The upright box round the moved corners, which under a turn or a shear is larger than the object."""
        corners = moved_points(self.corners(), matrix)
        return self.wrap(np.hstack([corners.min(axis=1), corners.max(axis=1)]))

    def shapes(self) -> Any:
        shapes = shapely.box(*self.values.T)
        flat = self.areas() == 0
        if flat.any():
            shapes[flat] = shapely.make_valid(shapes[flat])
        return shapes

    def extents(self) -> Floats:
        return np.asarray(self.values)

    def areas(self) -> Floats:
        x1, y1, x2, y2 = self.values.T
        return np.asarray((x2 - x1) * (y2 - y1))

    def overlaps(self, other: "Boxes") -> Floats:
        intersection = self._shared_sides(other).clip(0).prod(axis=1)
        return iou(intersection, self.areas(), other.areas())

    def similarity(self, other: "Boxes", tolerance: Tolerance) -> Floats:
        """The IoU. Two boxes without area are compared along the sides that they have, so each matches itself."""
        result = self.overlaps(other)
        thin = np.flatnonzero((self.areas() == 0) & (other.areas() == 0))
        if len(thin):
            truth = self.take(thin)
            predicted = other.take(thin)
            true_sides = truth._shared_sides(truth)  # (N, 2)
            predicted_sides = predicted._shared_sides(predicted)
            shared_sides = truth._shared_sides(predicted)
            # An axis along which both are flat counts as a side of 1, and is shared if they lie at the same position.
            flat = (true_sides == 0) & (predicted_sides == 0)
            intersection = np.where(flat, shared_sides == 0, shared_sides.clip(0)).prod(axis=1)
            result[thin] = iou(intersection, (true_sides + flat).prod(axis=1), (predicted_sides + flat).prod(axis=1))
        return result

    def search_margins(self, tolerance: Tolerance, min_similarity: float) -> Floats:
        return np.zeros(len(self))

    def _shared_sides(self, other: "Boxes") -> Floats:
        """(N, 2): the width and height of each intersection, negative where the boxes are apart."""
        top_left = np.maximum(self.values[:, :2], other.values[:, :2])
        bottom_right = np.minimum(self.values[:, 2:], other.values[:, 2:])
        return np.asarray(bottom_right - top_left)

    def vertices(self) -> tuple[Floats, Ints]:
        return self.values.reshape(-1, 2), np.arange(len(self) + 1) * 2

    def clipped(self, view: View) -> Clipped:
        boxes, seen = follow_boxes(self.values, view.edges, view.matrix)
        in_source = self.clamped(*view.source).areas()
        whole = np.where(in_source > NO_AREA, in_source, self.areas())
        return Clipped(self.wrap(boxes).clamped(*view.size), view.shares(seen, whole))

    def merged(self, seams: Seams) -> "Boxes":
        """The box round the pieces."""
        low = self.values[:, :2]
        high = self.values[:, 2:]
        starts = seams.bounds[:-1]
        return self.wrap(np.hstack([np.minimum.reduceat(low, starts), np.maximum.reduceat(high, starts)]))

    def clamped(self, width: float, height: float) -> "Boxes":
        return self.wrap(clamp(self.values, width, height))

    def draw(self, pen: Pen, colours: Sequence[Colour]) -> None:
        for corners, colour in zip(self.corners(), colours, strict=True):
            pen.line(corners, colour, closed=True)
