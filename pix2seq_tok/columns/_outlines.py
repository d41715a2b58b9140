"""Putting polygons in a chosen form: winding, first vertex, number of vertices."""

import heapq

import numpy as np

from .._base import ragged
from .._base.checks import Bools, Floats, Ints
from .._base.jit import kernel
from .._base.seeds import FIRST_VERTEX, Seeds, uniforms
from ._rings import Rings


def reformed(rings: Rings, winding: str, first_vertex: str, rows: Ints, seeds: Seeds) -> Rings:
    """Rewind each ring. `rows` are the offsets of each image's objects, and `seeds` one an image."""
    direction: Ints | int = 1
    first: Ints | int = 0
    if winding != "given":
        wanted = 1 if winding == "clockwise" else -1
        direction = np.where(rings.signed_areas() * wanted < 0, -1, 1)
    if first_vertex == "top_left":
        x, y = rings.vertices.T
        starts = rings.ring_bounds[:-1]
        first = np.lexsort((x, y, ragged.owners(rings.ring_bounds)))[starts] - starts
    elif first_vertex == "random":
        draws = uniforms(seeds, FIRST_VERTEX, np.diff(rings.object_bounds[rows]))
        first = (draws * np.diff(rings.ring_bounds)).astype(np.int64)
    return rings.rewound(first, direction)


def simplified(rings: Rings, limit: int) -> Rings:
    """Leave each object at most `limit` of its vertices, by Visvalingam's method.

    The vertex whose removal changes the area least goes first, and a ring that is down to a triangle
    goes whole. Unlike a tolerance, this meets a vertex count directly.
    """
    ring_of = ragged.owners(rings.ring_bounds)
    kept = _survivors(rings.vertices, rings.following(), rings.vertex_bounds, limit)
    lengths = np.bincount(ring_of[kept], minlength=len(rings.ring_bounds) - 1)
    object_bounds = ragged.offsets((lengths > 0).astype(np.int64))[rings.object_bounds]
    return Rings(rings.vertices[kept], ragged.offsets(lengths[lengths > 0]), object_bounds)


@kernel
def _triangle(vertices: Floats, a: int, b: int, c: int) -> float:
    ax, ay = vertices[a, 0] - vertices[b, 0], vertices[a, 1] - vertices[b, 1]
    cx, cy = vertices[c, 0] - vertices[b, 0], vertices[c, 1] - vertices[b, 1]
    area: float = abs(ax * cy - ay * cx)
    return area if area < np.inf else np.inf  # NaN would never leave the heap


@kernel
def _survivors(vertices: Floats, after: Ints, bounds: Ints, limit: int) -> Bools:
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
            a, b = before[v], after[v]
            if not kept[v] or area != _triangle(vertices, a, v, b):
                continue  # a neighbour has gone since this entry was made
            kept[v] = False
            left -= 1
            if after[b] == a:
                kept[a] = kept[b] = False
                left -= 2
            else:
                after[a], before[b] = b, a
                heapq.heappush(heap, (_triangle(vertices, before[a], a, b), a))
                heapq.heappush(heap, (_triangle(vertices, a, b, after[b]), b))
    return kept
