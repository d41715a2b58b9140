"""Points."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely

from .._base.checks import Floats, Ints
from ._geometry import Clipped, Colour, Geometry, Pen, Tolerance, clamp
from ._view import View, moved_points

_REACH = 0.025  # two points this share of the image's diagonal apart have a similarity of one half


class Points(Geometry):
    """(N, 2)."""

    shape = (2,)
    detail = 0
    task_rank = 0
    similarity_name = None

    def moved(self, matrix: Floats) -> "Points":
        return self.wrap(moved_points(self.values, matrix))

    def shapes(self) -> Any:
        return shapely.points(self.values)

    def extents(self) -> Floats:
        return np.tile(self.values, 2)

    def similarity(self, other: "Points", tolerance: Tolerance) -> Floats:
        """It falls in a straight line with the distance, and is one half at the tolerance's `distance`."""
        distances = np.hypot(*(self.values - other.values).T)
        return np.asarray(1 - distances / (2 * tolerance.reach(_REACH))).clip(0)

    def search_margins(self, tolerance: Tolerance, min_similarity: float) -> Floats:
        return 2 * tolerance.reach(_REACH)

    def vertices(self) -> tuple[Floats, Ints]:
        return self.values, np.arange(len(self) + 1)

    def clipped(self, view: View) -> Clipped:
        moved, inside = view.follow(self.values)
        return Clipped(self.wrap(moved).clamped(*view.size), np.where(inside, 1.0, -1.0))

    def clamped(self, width: float, height: float) -> "Points":
        return self.wrap(clamp(self.values, width, height))

    def draw(self, pen: Pen, colours: Sequence[Colour]) -> None:
        for xy, colour in zip(self.values, colours, strict=True):
            pen.dot(xy, colour, scale=1.2)

    def tag_places(self, gap: float) -> Floats:
        return np.asarray(self.values + np.array((gap, -gap)))
