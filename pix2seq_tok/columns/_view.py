"""The way from a source image to another, and what stays in view along it."""

from functools import cached_property
from typing import Any

import numpy as np
import shapely

from .._base.checks import Bools, Floats, Ints
from .._base.jit import kernel

EDGE_EPSILON = 1e-7  # pixels: a point on an edge stays in view whatever the rounding
NO_AREA = 1e-9
SOURCE_EDGES = 4  # the source image's own come first among a view's edges


def moved_points(xy: Floats, matrix: Floats) -> Floats:
    """An array of (x, y) pairs of any shape, after a 3x3 map."""
    mapped = xy.reshape(-1, 2) @ matrix[:, :2].T + matrix[:, 2]
    return np.asarray(mapped[:, :2] / mapped[:, 2:]).reshape(xy.shape)


class View:
    """The part of a `source` image that is still seen in a picture of `size`, and the `matrix` that takes it there.

    It is one matrix for a whole chain of steps, so that rounding and the growth of rotated boxes do not add up.
    Every frame on the way adds its four edges, as lines in the source. What is outside one of them is gone, even
    if later padding puts its place back inside the picture.
    """

    def __init__(self, size: tuple[float, float]) -> None:
        self.source = self.size = size
        self.matrix = np.eye(3)
        self._edges: list[Floats] = []
        self.narrow(0, 0, *size)

    def extend(self, matrix: Floats, size: tuple[float, float]) -> None:
        """Add a step that maps the picture so far into one of this size."""
        self.matrix = matrix @ self.matrix
        self.size = size
        self.narrow(0, 0, *size)

    def mirror(self) -> None:
        """Add a step that flips the picture from left to right."""
        self.extend(np.array([[-1.0, 0, self.size[0]], [0, 1, 0], [0, 0, 1]]), self.size)

    def narrow(self, left: float, top: float, right: float, bottom: float) -> None:
        """Keep only this part of the picture so far."""
        self._edges.append(_frame_edges(self.matrix, float(left), float(top), float(right), float(bottom)))
        for name in ("edges", "corners", "area", "shape"):
            self.__dict__.pop(name, None)

    @cached_property
    def edges(self) -> Floats:
        """(lines, 3): a source point is in view where `line @ (x, y, 1) >= 0` for all. The source's four are first."""
        return np.concatenate(self._edges)

    @cached_property
    def corners(self) -> Floats:
        """(M, 2): the convex part of the source that is in view."""
        return visible_part(0.0, 0.0, float(self.source[0]), float(self.source[1]), self.edges)

    @cached_property
    def area(self) -> float:
        """That part's area."""
        return abs(signed_area(self.corners))

    @cached_property
    def shape(self) -> Any:
        """That part as a shapely polygon."""
        return shapely.Polygon(self.corners if len(self.corners) >= 3 else None)

    @property
    def mirrored(self) -> bool:
        """Whether the matrix mirrors."""
        return bool(np.linalg.det(self.matrix) < 0)

    def follow(self, xy: Floats) -> tuple[Floats, Bools]:
        """(M, 2) points moved, and which of them are in view."""
        moved, beyond = follow_points(np.ascontiguousarray(xy), self.edges, self.matrix)
        return moved, beyond < 0

    def shares(self, seen: Floats, whole: Floats) -> Floats:
        """What `Clipped` takes, from the areas in view (-1 for nothing) and in the source.

        An object larger than the view is measured against the view. One without area counts while it is inside.
        """
        shares = np.where(seen > NO_AREA, (seen + NO_AREA) / np.maximum(np.minimum(whole, self.area), NO_AREA), -1.0)
        return np.where(whole > NO_AREA, np.minimum(shares, 1), np.where(seen >= 0, 1.0, -1.0))


@kernel
def _frame_edges(matrix: Floats, left: float, top: float, right: float, bottom: float) -> Floats:
    edges = np.empty((4, 3))
    for i in range(3):
        x = matrix[0, i]
        y = matrix[1, i]
        depth = matrix[2, i]
        edges[0, i] = x - left * depth
        edges[1, i] = y - top * depth
        edges[2, i] = right * depth - x
        edges[3, i] = bottom * depth - y
    return edges


@kernel
def follow_points(xy: Floats, edges: Floats, matrix: Floats) -> tuple[Floats, Ints]:
    """Each point moved, and the first edge that it is beyond, or -1."""
    moved = np.empty_like(xy)
    beyond = np.full(len(xy), -1)
    for i in range(len(xy)):
        x = xy[i, 0]
        y = xy[i, 1]
        for k in range(len(edges)):
            if edges[k, 0] * x + edges[k, 1] * y + edges[k, 2] < -EDGE_EPSILON:
                beyond[i] = k
                break
        depth = matrix[2, 0] * x + matrix[2, 1] * y + matrix[2, 2]
        for axis in range(2):
            moved[i, axis] = (matrix[axis, 0] * x + matrix[axis, 1] * y + matrix[axis, 2]) / depth
    return moved, beyond


@kernel
def cut_ring(ring: Floats, edges: Floats) -> Floats:
    """A ring cut by one edge after another (Sutherland and Hodgman). Its pieces stay joined along the edges."""
    for k in range(len(edges)):
        distances = edges[k, 0] * ring[:, 0] + edges[k, 1] * ring[:, 1] + edges[k, 2]
        if not len(ring) or distances.min() >= -EDGE_EPSILON:
            continue
        kept = np.empty((2 * len(ring), 2))
        count = 0
        for i in range(len(ring)):
            j = (i + 1) % len(ring)
            here = distances[i]
            there = distances[j]
            if here >= -EDGE_EPSILON:
                kept[count, 0] = ring[i, 0]
                kept[count, 1] = ring[i, 1]
                count += 1
            if min(here, there) < -EDGE_EPSILON and max(here, there) > EDGE_EPSILON:
                for axis in range(2):
                    kept[count, axis] = ring[i, axis] + here / (here - there) * (ring[j, axis] - ring[i, axis])
                count += 1
        ring = kept[:count]
    return ring


@kernel
def visible_part(left: float, top: float, right: float, bottom: float, edges: Floats) -> Floats:
    """The corners of what is in view of a box."""
    return cut_ring(np.array(((left, top), (right, top), (right, bottom), (left, bottom))), edges)


@kernel
def signed_area(ring: Floats) -> float:
    twice = 0.0
    for i in range(len(ring)):
        twice += ring[i - 1, 0] * ring[i, 1] - ring[i, 0] * ring[i - 1, 1]
    return twice / 2


@kernel
def enclose(box: Floats, points: Floats, fresh: bool) -> None:
    """Grow a box in place to hold the points. A `fresh` box holds nothing yet."""
    for k in range(len(points)):
        first = fresh and k == 0
        for axis in range(2):
            box[axis] = points[k, axis] if first else min(box[axis], points[k, axis])
            box[axis + 2] = points[k, axis] if first else max(box[axis + 2], points[k, axis])


@kernel
def follow_boxes(boxes: Floats, edges: Floats, matrix: Floats) -> tuple[Floats, Floats]:
    """The box round what is in view of each, and that part's area in the source: -1 where nothing is."""
    moved = np.zeros((len(boxes), 4))
    areas = np.full(len(boxes), -1.0)
    for i in range(len(boxes)):
        part = visible_part(boxes[i, 0], boxes[i, 1], boxes[i, 2], boxes[i, 3], edges)
        if len(part):
            enclose(moved[i], follow_points(part, edges[:0], matrix)[0], True)
            areas[i] = abs(signed_area(part))
    return moved, areas
