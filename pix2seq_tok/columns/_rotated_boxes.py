"""Rectangles at any angle."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely

from .._base.checks import Floats, Ints
from ._column import first
from ._geometry import Clipped, Colour, Geometry, Pen
from ._seams import Seams
from ._view import NO_AREA, View, moved_points

_SIGNS = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) / 2
_SAME_SIDE = 1e-9  # the relative difference below which a rectangle is a square
_TALL_PENALTY = 1e-6  # of two rectangles of one area, the wide one is chosen
_SAME_ANGLE = np.sin(2 * np.radians(5))


class RotatedBoxes(Geometry):
    """(N, 5): the centre's x and y, width, height, and the angle in radians, clockwise on screen."""

    shape = (5,)
    task_rank = 5

    def check(self, name: str) -> None:
        super().check(name)
        negative = self.values[:, 2:4] < 0
        if negative.any():
            i = first(negative)
            raise ValueError(f"object {i}: {self.values[i].tolist()} has a negative side. Give cx, cy, w, h, radians.")

    @classmethod
    def from_shapes(cls, shapes: Any) -> "RotatedBoxes":
        """The rectangle of least area round each shapely geometry.

        Quads with whole-pixel corners often have two such rectangles, and their tokens depend on the choice. That is
        why `shapely.oriented_envelope`, which leaves it open, is not used.
        """
        hulls = shapely.convex_hull(shapes)
        counts = shapely.get_num_coordinates(hulls)
        values = np.zeros((len(shapes), 5))
        for count in np.unique(counts[counts > 0]):
            points = shapely.get_coordinates(hulls[counts == count]).reshape(-1, count, 2)
            sides = np.roll(points, -1, axis=1) - points
            best = np.zeros((len(points), 5))
            least_areas = np.full(len(points), np.inf)
            for dx, dy in sides.transpose(1, 2, 0):  # one side of the rectangle lies along a side of the hull
                fits = _fitted(points, np.arctan2(dy, dx))
                areas = fits[:, 2] * fits[:, 3] + _TALL_PENALTY * (fits[:, 3] > fits[:, 2])
                better = areas < least_areas
                best[better] = fits[better]
                least_areas[better] = areas[better]
            values[counts == count] = best
        values[:, 4] = (values[:, 4] + np.pi / 2) % np.pi - np.pi / 2
        return cls.wrap(values)

    def corners(self) -> Floats:
        """(N, 4, 2), clockwise from the corner that is at the top left when the angle is 0."""
        return np.asarray(self.values[:, None, :2] + (_SIGNS * self.values[:, None, 2:4]) @ _axes(self.values[:, 4]))

    def moved(self, matrix: Floats) -> "RotatedBoxes":
        """Exact under shifts, turns, mirrors and even scaling. Where the map makes a parallelogram of a box, the
        result has its centre, its area, and the direction and length of its longer side.
        """
        if (matrix[:, :2] == np.eye(3, 2)).all() and matrix[2, 2] == 1:  # a shift changes no side or angle at all
            return self.wrap(self.values + np.array((*matrix[:2, 2], 0, 0, 0)))
        a, b, c, d = moved_points(self.corners(), matrix).transpose(1, 0, 2)  # each (N, 2)
        width_x, width_y = (b + c - a - d).T / 2  # the mean of two opposite sides, as a vector
        height_x, height_y = (c + d - a - b).T / 2
        width = np.hypot(width_x, width_y)
        height = np.hypot(height_x, height_y)
        area = np.abs(width_x * height_y - width_y * height_x)
        short_side = area / np.maximum(np.maximum(width, height), NO_AREA)
        is_wide = width >= height * (1 - _SAME_SIDE)
        sides = np.where(is_wide, (width, short_side), (short_side, height))
        angle = np.where(is_wide, np.arctan2(width_y, width_x), np.arctan2(-height_x, height_y))
        return self.wrap(np.column_stack([(a + b + c + d) / 4, *sides, angle]))

    def shapes(self) -> Any:
        return shapely.convex_hull(shapely.linestrings(self.corners()))

    def extents(self) -> Floats:
        corners = self.corners()
        return np.hstack([corners.min(axis=1), corners.max(axis=1)])

    def areas(self) -> Floats:
        return np.asarray(self.values[:, 2] * self.values[:, 3])

    def vertices(self) -> tuple[Floats, Ints]:
        return self.corners().reshape(-1, 2), np.arange(len(self) + 1) * 4

    def errors(self, other: "RotatedBoxes") -> tuple[Floats, Ints]:
        """Between the nearest corners, since one rectangle has several spellings."""
        corners = self.corners()
        other_corners = other.corners()
        errors = np.stack([np.abs(np.roll(other_corners, turn, axis=1) - corners) for turn in range(4)])
        nearest = errors[errors.sum(axis=(2, 3)).argmin(axis=0), np.arange(len(self))]
        return nearest.reshape(-1, 2), np.arange(len(self) + 1) * 4

    def clipped(self, view: View) -> Clipped:
        """A box that is cut keeps its angle, and shrinks to the part in view. Its centre is then in view too."""
        values = self.values.copy()
        inside = view.follow(self.corners().reshape(-1, 2))[1]
        cut = np.flatnonzero(~inside.reshape(-1, 4).all(axis=1))
        for i, part in zip(cut, shapely.intersection(self.take(cut).shapes(), view.shape), strict=True):
            if not part.is_empty:
                values[i] = _fitted(shapely.get_coordinates(part)[None], values[i, 4:])[0]
        return Clipped(self.wrap(values).moved(view.matrix), super().clipped(view).shares)

    def merged(self, seams: Seams) -> "RotatedBoxes":
        """The rectangle round those pieces that share an angle; of several, the one that explains the tiles best.

        The box round a corner that a tile has cut off may lie at another angle, and reach out of the object.
        """
        return self.wrap(np.array([self.wrap(self.values[rows])._whole(own.views) for rows, own in seams.each()]))

    def _whole(self, views: Floats) -> Floats:
        shapes = self.shapes()
        angles = self.values[:, 4]
        around = shapely.total_bounds(shapes)
        windows = shapely.box(*views.clip(np.tile(around[:2], 2), np.tile(around[2:], 2)).T)
        seen = shapely.intersection(shapes, windows)
        alike = np.abs(np.sin(2 * (angles[:, None] - angles))) < _SAME_ANGLE
        unions = [shapely.GeometryCollection(list(shapes[chosen])) for chosen in np.unique(alike, axis=0)]
        fits = self.from_shapes(np.array([*unions, shapely.GeometryCollection(list(seen))]))
        # What each tile would have said: the box round the part that it saw, at the angle of its own piece.
        misses = []
        for parts in shapely.intersection(fits.shapes()[:, None], windows):
            said = np.zeros_like(self.values)
            for i in np.flatnonzero(~shapely.is_empty(parts)):
                said[i] = _fitted(shapely.get_coordinates(parts[i])[None], angles[i : i + 1])[0]
            expected = shapely.intersection(self.wrap(said).shapes(), windows)
            misses.append(shapely.area(shapely.symmetric_difference(expected, seen)).sum())
        best = fits.take(np.argmin(misses, keepdims=True))
        turns = np.rint((angles[0] - best.values[0, 4]) / (np.pi / 2))  # spelt as the best piece is
        return np.asarray(_fitted(best.corners(), best.values[:, 4] + turns * np.pi / 2)[0])

    def draw(self, pen: Pen, colours: Sequence[Colour]) -> None:
        for corners, colour in zip(self.corners(), colours, strict=True):
            pen.line(corners, colour, closed=True)

    def tag_places(self, gap: float) -> Floats:
        corners = self.corners()
        return np.asarray(corners[np.arange(len(self)), corners[..., 1].argmin(axis=1)])


def _axes(angles: Floats) -> Floats:
    """(N, 2, 2): the directions of the width and of the height."""
    cos = np.cos(angles)
    sin = np.sin(angles)
    return np.stack([cos, sin, -sin, cos], axis=1).reshape(-1, 2, 2)


def _fitted(points: Floats, angles: Floats) -> Floats:
    """For each of (N, M, 2) sets of points, the rectangle round it at its angle."""
    axes = _axes(angles)
    along = points @ axes.transpose(0, 2, 1)
    low = along.min(axis=1)
    high = along.max(axis=1)
    return np.column_stack([((low + high)[:, None] / 2 @ axes)[:, 0], high - low, angles])
