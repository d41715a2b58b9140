"""Pix2Poly's scheme: polygons as a sequence of vertices, and a permutation matrix that joins them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._base import ragged
from ._base.checks import Floats, Ints, as_array, whole
from ._base.extras import needs
from ._base.seeds import ORDER, as_seeds, draw, shuffle
from .columns._objects import Objects
from .columns._outlines import simplified
from .columns._rings import Rings

__all__ = ["from_polygons", "to_polygons"]

_MOST = 2**13  # the matrix is this squared


def from_polygons(objects: Objects, *, size: int = 192, seed: int | None = None) -> tuple[Objects, NDArray[np.float32]]:
    """All rings' vertices as points, and a (size, size) matrix with a 1 from each vertex to the next.

    Unused slots point at themselves. With `seed`, the vertices are shuffled and the matrix with them, so
    encode the points in their given order. Past `size` vertices, the outlines are simplified and the
    smallest go whole: a ring is never cut.

    >>> roof = Objects(polygons=[[[(0, 0), (4, 0), (4, 3)]]], width=8, height=8)
    >>> from_polygons(roof, size=4)[1].argmax(axis=1).tolist()
    [1, 2, 0, 3]
    """
    size = whole("size", size, 3, _MOST)
    if objects.polygons is None and len(objects):
        raise ValueError("These objects have no polygons. Pass Objects(polygons=...).")
    rings = objects.column("polygons").values if len(objects) else Rings.of([], [])
    rings = simplified(rings._replace(object_bounds=rings.object_bounds[[0, -1]]), size)
    order = np.arange(count := len(rings.vertices))
    if seed is not None:
        shuffle(order, np.uint64(draw(as_seeds([seed], 1)[0], ORDER)))
    targets = np.arange(size)
    targets[:count] = np.argsort(order)[rings.following()[order]]
    matrix = np.zeros((size, size), np.float32)
    matrix[np.arange(size), targets] = 1
    return Objects(points=rings.vertices[order], width=objects.width, height=objects.height), matrix


def to_polygons(vertices: Objects, scores: Any) -> Objects:
    """One polygon for each cycle of the best assignment. `scores[i, j]` is high where j follows i.

    Slots past the number of points are ignored. A vertex assigned to itself, or to a cycle of two, is in
    no polygon. Where the vertices have scores, a polygon has their mean.
    """
    with needs("torch"):
        from scipy.optimize import linear_sum_assignment

    points: Floats = np.zeros((0, 2)) if vertices.points is None else vertices.points
    matrix, count = as_array(scores), len(vertices)
    if len(points) != count:
        raise ValueError("These objects have no points. Pass the decoded vertices.")
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or len(matrix) < count:
        raise ValueError(f"scores must be square, with a row for each of the {count} vertices; got {matrix.shape}.")
    following = linear_sum_assignment(matrix[:count, :count], maximize=True)[1]
    cycles = [cycle for cycle in _cycles(following) if len(cycle) >= 3]
    flat = np.array([vertex for cycle in cycles for vertex in cycle], np.int64)
    rings = Rings(points[flat], ragged.offsets([len(cycle) for cycle in cycles]), np.arange(len(cycles) + 1))
    means = None if vertices.scores is None else [vertices.scores[cycle].mean() for cycle in cycles]
    return Objects(polygons=rings, scores=means, width=vertices.width, height=vertices.height)


def _cycles(following: Ints) -> list[list[int]]:
    unseen, cycles = dict(enumerate(following.tolist())), []
    for vertex in range(len(following)):
        cycle = []
        while vertex in unseen:
            cycle.append(vertex)
            vertex = unseen.pop(vertex)
        cycles.append(cycle)
    return cycles
