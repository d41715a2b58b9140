"""Putting polygons in a chosen form: winding, first vertex, number of vertices."""

import heapq
from collections.abc import Callable

import numpy as np

from .._base import ragged
from .._base.checks import Bools, Floats, Ints
from .._base.jit import kernel
from ._rings import Rings


def rewound(rings: Rings, sign: int, first_vertex: str, draws: Callable[[Ints], Floats]) -> Rings:
    """Each ring clockwise (1), counterclockwise (-1) or as it is (0), from the chosen vertex."""
    if not sign and first_vertex == "given":
        return rings
    first: Ints | int = 0
    if first_vertex == "top_left":
        x, y = rings.vertices.T
        starts = rings.ring_bounds[:-1]
        first = np.lexsort((x, y, ragged.owners(rings.ring_bounds)))[starts] - starts
    elif first_vertex == "random":
        first = (draws(rings.object_bounds) * np.diff(rings.ring_bounds)).astype(np.int64)
    return rings.rewound(first, np.where(rings.signed_areas() * sign < 0, -1, 1) if sign else 1)


def simplified(rings: Rings, limit: int, *, closed: bool = True) -> Rings:
    """Leave each object at most `limit` of its vertices, by Visvalingam's method.

    The vertex whose removal changes the area least goes first, and a ring that is down to a triangle
    goes whole. Unlike a tolerance, this meets a vertex count directly. Open lines keep their ends.
    """
    return _thinned(rings, limit, closed)[0]


def simplified_with_holes(rings: Rings, holes: Rings | None, limit: int) -> tuple[Rings, Rings | None]:
    if holes is None:
        return simplified(rings, limit), None
    both, is_hole = rings.beside(holes)
    both, left = _thinned(both, limit, True)
    rings = both.only(~is_hole[left])
    holes = both.only(is_hole[left])
    lost = np.diff(rings.object_bounds) == 0
    if lost.any():  # a thin frame's hole has outlasted it, and is its shape
        is_hole = is_hole[left] & ~lost[ragged.owners(both.object_bounds)]
        return both.only(~is_hole), both.only(is_hole)
    return rings, holes


def _thinned(rings: Rings, limit: int, closed: bool) -> tuple[Rings, Bools]:
    """The simplified rings, and which rings are left."""
    ring_of = ragged.owners(rings.ring_bounds)
    pinned = np.zeros(len(rings.vertices), bool)
    pinned[rings.ring_bounds[:-1]] = pinned[rings.ring_bounds[1:] - 1] = not closed
    kept = _survivors(rings.vertices, rings.following(), rings.vertex_bounds, pinned, limit)
    lengths = np.bincount(ring_of[kept], minlength=len(rings.ring_bounds) - 1)
    object_bounds = ragged.offsets((lengths > 0).astype(np.int64))[rings.object_bounds]
    return Rings(rings.vertices[kept], ragged.offsets(lengths[lengths > 0]), object_bounds), lengths > 0


@kernel
def _triangle(vertices: Floats, a: int, b: int, c: int) -> float:
    ax = vertices[a, 0] - vertices[b, 0]
    ay = vertices[a, 1] - vertices[b, 1]
    cx = vertices[c, 0] - vertices[b, 0]
    cy = vertices[c, 1] - vertices[b, 1]
    area: float = abs(ax * cy - ay * cx)
    return area if area < np.inf else np.inf  # NaN would never leave the heap


@kernel
def _survivors(vertices: Floats, after: Ints, bounds: Ints, pinned: Bools, limit: int) -> Bools:
    before = np.empty_like(after)
    for v in range(len(after)):
        before[after[v]] = v
    kept = np.ones(len(vertices), np.bool_)
    for i in range(len(bounds) - 1):
        left = bounds[i + 1] - bounds[i]
        if left <= limit:
            continue
        heap = [(_triangle(vertices, before[v], v, after[v]), v) for v in range(bounds[i], bounds[i + 1])]
        heapq.heapify(heap)
        while left > limit:
            area, v = heapq.heappop(heap)
            a = before[v]
            b = after[v]
            if pinned[v] or not kept[v] or area != _triangle(vertices, a, v, b):
                continue  # an end, or a neighbour has gone since this entry was made
            kept[v] = False
            left -= 1
            if after[b] == a:
                kept[a] = kept[b] = False
                left -= 2
            else:
                after[a] = b
                before[b] = a
                heapq.heappush(heap, (_triangle(vertices, before[a], a, b), a))
                heapq.heappush(heap, (_triangle(vertices, a, b, after[b]), b))
    return kept
