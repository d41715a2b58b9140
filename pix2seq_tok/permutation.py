"""Pix2Poly's scheme: polygons as a sequence of vertices, and a permutation matrix that joins them."""

from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from ._base import ragged
from ._base.checks import Floats, Ints, as_array, check_int
from ._base.seeds import ORDER, as_seeds, draw, shuffle
from .columns import Objects, Polygons, Rings, simplified

__all__ = ["from_polygons", "to_polygons"]

MAX_SIZE = 2**13  # the matrix is this squared
_MIN_INSIDE = 0.9  # the share of a hole that lies in its outline: after rounding, it may reach a little outside


def from_polygons(objects: Objects, *, size: int = 192, seed: int | None = None) -> tuple[Objects, NDArray[np.float32]]:
    """The vertices of all outlines and holes as points, and a matrix with a 1 from each vertex to the next.

    A hole runs against its outline, by which `to_polygons` knows it. Unused slots point at themselves.

    Args:
        objects: One image's objects, after augmentation.
        size: The matrix's side. Past this many vertices, rings are simplified and the smallest go whole: none is cut.
        seed: Shuffles the vertices and the matrix with them, so encode the points in their given order.

    Raises:
        ValueError: If the objects have no polygons.

    >>> roof = Objects(polygons=[[[(0, 0), (4, 0), (4, 3)]]], width=8, height=8)
    >>> from_polygons(roof, size=4)[1].argmax(axis=1).tolist()
    [1, 2, 0, 3]
    """
    size = check_int("size", size, 3, MAX_SIZE)
    if objects.polygons is None and len(objects):
        raise ValueError("These objects have no polygons. Pass Objects(polygons=...).")
    rings = _wound_rings(objects.column("polygons")) if len(objects) else Rings.of([], [])
    rings = simplified(rings._replace(object_bounds=rings.object_bounds[[0, -1]]), size)
    count = len(rings.vertices)
    order = np.arange(count)
    if seed is not None:
        shuffle(order, np.uint64(draw(as_seeds([seed], 1)[0], ORDER)))
    targets = np.arange(size)
    targets[:count] = np.argsort(order)[rings.following()[order]]
    matrix = np.zeros((size, size), np.float32)
    matrix[np.arange(size), targets] = 1
    return Objects(points=rings.vertices[order], width=objects.width, height=objects.height), matrix


def to_polygons(vertices: Objects, scores: Any) -> Objects:
    """One polygon for each cycle of the best assignment. A cycle that runs against the one round it is a hole.

    A vertex that is assigned to itself, or to a cycle of two, is in no polygon.

    Args:
        vertices: The points. Where they have scores, a polygon has the mean of its outline's.
        scores: A square matrix in which `scores[i, j]` is high where j follows i. Slots past the points are ignored.

    Raises:
        ValueError: If there are no points, or the matrix is too small for them.
    """
    from scipy.optimize import linear_sum_assignment

    points: Floats = np.zeros((0, 2)) if vertices.points is None else vertices.points
    matrix = as_array(scores)
    count = len(vertices)
    if len(points) != count:
        raise ValueError("These objects have no points. Pass the decoded vertices.")
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or len(matrix) < count:
        raise ValueError(f"scores must be square, with a row for each of the {count} vertices; got {matrix.shape}.")
    following = linear_sum_assignment(matrix[:count, :count], maximize=True)[1]
    cycles = [cycle for cycle in _cycles(following) if len(cycle) >= 3]
    rings = Rings.of([points[cycle] for cycle in cycles], [1] * len(cycles))

    containers = _containers(rings)
    outlines = np.flatnonzero(containers < 0)
    holes = np.flatnonzero(containers >= 0)
    holes = holes[np.argsort(containers[holes], kind="stable")]
    owners = np.searchsorted(outlines, containers[holes])
    return Objects(
        polygons=rings.take(outlines),
        holes=rings.regrouped(holes, owners, len(outlines)) if len(holes) else None,
        scores=None if vertices.scores is None else [vertices.scores[cycles[i]].mean() for i in outlines],
        width=vertices.width,
        height=vertices.height,
    )


def _wound_rings(polygons: Polygons) -> Rings:
    """Each object's outlines and then its holes. Where it has holes, all run with or against its first outline."""
    rings, is_hole = polygons.values.beside(polygons.holes())
    if not is_hole.any():
        return rings
    owners = ragged.owners(rings.object_bounds)
    clockwise = rings.signed_areas() > 0
    wanted = clockwise[rings.object_bounds[owners]] != is_hole
    has_holes = np.isin(owners, owners[is_hole])
    return rings.rewound(0, np.where(has_holes & (clockwise != wanted), -1, 1))


def _containers(rings: Rings) -> Ints:
    """For each ring, the outline of which it is a hole, or -1."""
    containers = np.full(len(rings.ring_bounds) - 1, -1)
    if len(containers) < 2:
        return containers
    shapes = Polygons.wrap(rings).shapes()
    areas = shapely.area(shapes)
    clockwise = rings.signed_areas() > 0
    tree = shapely.STRtree(shapes)
    for ring in np.argsort(-areas, kind="stable"):  # from the outside in, so that an island in a hole is an outline
        near = tree.query(shapes[ring])
        near = near[areas[near] > areas[ring]]
        inside = shapely.area(shapely.intersection(shapes[near], shapes[ring]))
        around = near[inside > _MIN_INSIDE * areas[ring]]
        if len(around):
            smallest = around[areas[around].argmin()]
            if containers[smallest] < 0 and clockwise[smallest] != clockwise[ring]:
                containers[ring] = smallest
    return containers


def _cycles(following: Ints) -> list[list[int]]:
    unseen = dict(enumerate(following.tolist()))
    cycles = []
    for start in range(len(following)):
        cycle = []
        vertex = start
        while vertex in unseen:
            cycle.append(vertex)
            vertex = unseen.pop(vertex)
        cycles.append(cycle)
    return cycles
