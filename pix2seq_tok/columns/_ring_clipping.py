"""Polygons cut to what is in view: the rings themselves, or only their boxes, which is much quicker."""

from typing import Any

import numpy as np
import shapely

from .._base import ragged
from .._base.checks import Bools, Floats, Ints
from .._base.jit import kernel
from ._rings import Rings
from ._shapes import ring_shapes
from ._view import EDGE_EPSILON, NO_AREA, SOURCE_EDGES, cut_ring, enclose, follow_points, signed_area

_IDENTITY = np.eye(3)


def clip(rings: Rings, edges: Floats, view: Floats, source: tuple[float, float]) -> tuple[Rings, Floats, Floats]:
    """The parts in view, still in the source; and each object's area in view (-1 for none) and in the source."""
    beyond = follow_points(rings.vertices, edges, _IDENTITY)[1]
    inside, cut, past_source, signed = _survey(rings.vertices, rings.ring_bounds, beyond)
    if inside.all():
        count = len(rings.object_bounds) - 1
        return rings, np.full(count, np.inf), np.zeros(count)

    # Rings wholly inside stay as they are, and rings wholly beyond one edge go, both without shapely.
    shapes = ring_shapes(rings._replace(object_bounds=np.arange(len(inside) + 1)).take(cut))
    areas = np.abs(signed)
    past = past_source[cut]
    if past.any():  # what was never in the picture does not count against an object
        areas[cut[past]] = shapely.area(shapely.intersection(shapes[past], shapely.box(0, 0, *source)))
    corners, bounds, origins = _pieces(shapes, view)
    kept, seen, whole = _assemble(rings, inside, signed, areas, corners, bounds, cut[origins])
    return Rings(*kept), seen, whole


def _pieces(shapes: Any, view: Floats) -> tuple[Floats, Ints, Ints]:
    """The pieces of shapes within a convex view: closed outlines, their bounds, and the shape that each is of."""
    if len(view) < 3 or not len(shapes):
        return np.zeros((0, 2)), np.zeros(1, np.int64), np.zeros(0, np.int64)
    pieces, origins = shapely.get_parts(shapely.intersection(shapes, shapely.polygons(view)), return_index=True)
    solid = shapely.area(pieces) > NO_AREA
    outlines = shapely.get_exterior_ring(pieces[solid])
    return shapely.get_coordinates(outlines), ragged.offsets(shapely.get_num_coordinates(outlines)), origins[solid]


@kernel
def _survey(vertices: Floats, bounds: Ints, beyond: Ints) -> tuple[Bools, Ints, Bools, Floats]:
    """Whether each ring is wholly in view; those to cut; whether each reaches past the source; signed areas."""
    count = len(bounds) - 1
    inside = np.ones(count, np.bool_)
    cut = np.zeros(count, np.bool_)
    past_source = np.zeros(count, np.bool_)
    signed = np.empty(count)
    for r in range(count):
        signed[r] = signed_area(vertices[bounds[r] : bounds[r + 1]])
        for edge in beyond[bounds[r] : bounds[r + 1]]:
            inside[r] &= edge < 0
            cut[r] |= edge != beyond[bounds[r]]
            past_source[r] |= 0 <= edge < SOURCE_EDGES
    return inside, np.flatnonzero(cut), past_source, signed


@kernel
def _assemble(
    rings: Rings, inside: Bools, signed: Floats, areas: Floats, corners: Floats, bounds: Ints, origins: Ints
) -> tuple[tuple[Floats, Ints, Ints], Floats, Floats]:
    """Uncut rings and pieces in their old order, each piece wound as its ring was; and the objects' areas."""
    count = len(rings.object_bounds) - 1
    vertices = np.empty((len(rings.vertices) + len(corners), 2))
    ring_bounds = np.zeros(len(inside) + len(origins) + 1, np.int64)
    object_bounds = np.zeros(count + 1, np.int64)
    seen = np.full(count, -1.0)
    whole = np.zeros(count)
    written = piece = 0
    for i in range(count):
        for r in range(rings.object_bounds[i], rings.object_bounds[i + 1]):
            whole[i] += areas[r]
            parts = [rings.vertices[rings.ring_bounds[r] : rings.ring_bounds[r + 1]] for _ in range(int(inside[r]))]
            while piece < len(origins) and origins[piece] == r:
                parts.append(corners[bounds[piece] : bounds[piece + 1] - 1])
                piece += 1
            for part in parts:
                area = signed_area(part)
                start = ring_bounds[written]
                for k in range(len(part)):
                    step = -k if area * signed[r] < 0 else k
                    vertices[start + k, 0] = part[step, 0]
                    vertices[start + k, 1] = part[step, 1]
                seen[i] = max(seen[i], 0.0) + abs(area)
                written += 1
                ring_bounds[written] = start + len(part)
        object_bounds[i + 1] = written
    return (vertices[: ring_bounds[written]], ring_bounds[: written + 1], object_bounds), seen, whole


@kernel
def outline_boxes(rings: Rings, edges: Floats, view: Floats, matrix: Floats) -> tuple[Floats, Floats, Floats]:
    """Each object's moved box, its area in view (-1 for none) and its area in the source."""
    count = len(rings.object_bounds) - 1
    boxes = np.zeros((count, 4))
    seen = np.full(count, -1.0)
    whole = np.zeros(count)
    for i in range(count):
        for r in range(rings.object_bounds[i], rings.object_bounds[i + 1]):
            ring = rings.vertices[rings.ring_bounds[r] : rings.ring_bounds[r + 1]]
            in_source = cut_ring(ring, edges[:SOURCE_EDGES])
            whole[i] += abs(signed_area(in_source))
            area = abs(signed_area(cut_ring(in_source, edges[SOURCE_EDGES:])))
            moved, beyond = follow_points(ring, edges, matrix)
            if beyond.max() >= 0:
                if area <= NO_AREA:
                    continue
                moved = follow_points(_corners_in_view(ring, edges, view), edges[:0], matrix)[0]
            enclose(boxes[i], moved, seen[i] < 0)
            seen[i] = max(seen[i], 0.0) + area
    return boxes, seen, whole


@kernel
def _corners_in_view(ring: Floats, edges: Floats, view: Floats) -> Floats:
    """The ends of each side's part in view, and the view's corners that the ring encloses."""
    corners = np.empty((2 * len(ring) + len(view), 2))
    count = 0
    # A ring may run along the view's edge, on either side of it. So what is on the edge is judged from just inside.
    probes = view + (view.sum(axis=0) / len(view) - view) * EDGE_EPSILON
    enclosed = np.zeros(len(view), np.bool_)
    for i in range(len(ring)):
        x = ring[i - 1, 0]
        y = ring[i - 1, 1]
        dx = ring[i, 0] - ring[i - 1, 0]
        dy = ring[i, 1] - ring[i - 1, 1]
        start = 0.0
        stop = 1.0
        for k in range(len(edges)):
            distance = edges[k, 0] * x + edges[k, 1] * y + edges[k, 2]
            slope = edges[k, 0] * dx + edges[k, 1] * dy
            if max(distance, distance + slope) <= EDGE_EPSILON:
                stop = -1.0
            elif slope > 0:
                start = max(start, -distance / slope)
            elif slope < 0:
                stop = min(stop, -distance / slope)
        if stop - start > EDGE_EPSILON:
            for share in (start, stop):
                corners[count, 0] = x + share * dx
                corners[count, 1] = y + share * dy
                count += 1
        for k in range(len(view)):
            if (y > probes[k, 1]) != (ring[i, 1] > probes[k, 1]) and probes[k, 0] < x + (probes[k, 1] - y) * dx / dy:
                enclosed[k] = not enclosed[k]
    return np.concatenate((corners[:count], view[enclosed]))
