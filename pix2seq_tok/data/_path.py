"""The way from a source image to an augmented one, and what stays in view along it."""

import numpy as np

from .._base.checks import Floats, Ints
from .._base.jit import kernel

SLACK = 1e-7  # pixels: a point on an edge stays in view whatever the rounding


class Path:
    """One matrix for the whole chain, so that rounding and the growth of rotated boxes do not add up.

    Every frame on the way adds its four edges, as lines in the source image. What is outside one of them
    is gone, even if later padding puts its place back inside the picture.
    """

    def __init__(self, size: tuple[float, float], boxes: Floats | None) -> None:
        self.source = self.size = size
        self.matrix = np.eye(3)
        self._boxes = boxes
        self._edges: list[Floats] = []
        self.narrow(0, 0, *size)

    def extend(self, matrix: Floats, size: tuple[float, float]) -> None:
        self.matrix, self.size = matrix @ self.matrix, size
        self.narrow(0, 0, *size)

    def narrow(self, left: float, top: float, right: float, bottom: float) -> None:
        self._edges.append(_frame_edges(self.matrix, float(left), float(top), float(right), float(bottom)))

    @property
    def edges(self) -> Floats:
        """(lines, 3): a source point is in view where `line @ (x, y, 1) >= 0` for all."""
        return np.concatenate(self._edges)

    @property
    def mirrored(self) -> bool:
        (a, b, c), (d, e, f), (g, h, i) = self.matrix.tolist()  # the determinant, without LAPACK's start-up
        return bool(a * (e * i - f * h) - b * (d * i - f * g) + c * (d * h - e * g) < 0)

    def unit_boxes(self) -> Floats:
        """The boxes still in view, as fractions of the present frame: what box-aware crops ask for."""
        boxes = np.zeros((0, 4)) if self._boxes is None else self._boxes
        moved, areas = follow_boxes(boxes, self.edges, self.matrix)
        return np.asarray(np.clip(moved[areas > 0] / np.tile(self.size, 2), 0, 1))


@kernel
def _frame_edges(matrix: Floats, left: float, top: float, right: float, bottom: float) -> Floats:
    edges = np.empty((4, 3))
    for i in range(3):
        x, y, depth = matrix[0, i], matrix[1, i], matrix[2, i]
        edges[0, i], edges[1, i] = x - left * depth, y - top * depth
        edges[2, i], edges[3, i] = right * depth - x, bottom * depth - y
    return edges


@kernel
def follow_points(xy: Floats, edges: Floats, matrix: Floats) -> tuple[Floats, Ints]:
    """Each point moved, and the first edge that it is beyond, or -1."""
    moved, beyond = np.empty_like(xy), np.full(len(xy), -1)
    for i in range(len(xy)):
        x, y = xy[i, 0], xy[i, 1]
        for k in range(len(edges)):
            if edges[k, 0] * x + edges[k, 1] * y + edges[k, 2] < -SLACK:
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
        if not len(ring) or distances.min() >= -SLACK:
            continue
        kept, count = np.empty((2 * len(ring), 2)), 0
        for i in range(len(ring)):
            j = (i + 1) % len(ring)
            here, there = distances[i], distances[j]
            if here >= -SLACK:
                kept[count, 0], kept[count, 1] = ring[i, 0], ring[i, 1]
                count += 1
            if min(here, there) < -SLACK and max(here, there) > SLACK:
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
    moved, areas = np.zeros((len(boxes), 4)), np.full(len(boxes), -1.0)
    for i in range(len(boxes)):
        part = visible_part(boxes[i, 0], boxes[i, 1], boxes[i, 2], boxes[i, 3], edges)
        if len(part):
            enclose(moved[i], follow_points(part, edges[:0], matrix)[0], True)
            areas[i] = abs(signed_area(part))
    return moved, areas
