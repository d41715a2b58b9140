"""Polygons cut to what is in view."""

from typing import Any

import numpy as np
import shapely

from .._base import ragged
from .._base.checks import Bools, Floats, Ints
from .._base.jit import kernel
from ._rings import Rings
from ._shapes import ring_shapes
from ._view import NO_AREA, follow_points, signed_area

SOURCE_EDGES = 4  # they come first in a view
_STILL = np.eye(3)


def clip(rings: Rings, edges: Floats, view: Floats, source: tuple[float, float]) -> tuple[Rings, Floats, Floats]:
    """The parts in view, still in the source; and each object's area in view (-1 for none) and in the source."""
    beyond = follow_points(rings.vertices, edges, _STILL)[1]
    inside, cut, past_source, signed = _survey(rings.vertices, rings.ring_bounds, beyond)
    if inside.all():
        count = len(rings.object_bounds) - 1
        return rings, np.full(count, np.inf), np.zeros(count)

    # Rings wholly inside stay as they are, and rings wholly beyond one edge go, both without shapely.
    shapes, areas = ring_shapes(rings._replace(object_bounds=np.arange(len(inside) + 1)).take(cut)), np.abs(signed)
    if (past := past_source[cut]).any():  # what was never in the picture does not count against an object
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
    inside, cut, past_source = np.ones(count, np.bool_), np.zeros(count, np.bool_), np.zeros(count, np.bool_)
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
    ring_bounds, object_bounds = np.zeros(len(inside) + len(origins) + 1, np.int64), np.zeros(count + 1, np.int64)
    seen, whole = np.full(count, -1.0), np.zeros(count)
    written = piece = 0
    for i in range(count):
        for r in range(rings.object_bounds[i], rings.object_bounds[i + 1]):
            whole[i] += areas[r]
            parts = [rings.vertices[rings.ring_bounds[r] : rings.ring_bounds[r + 1]] for _ in range(int(inside[r]))]
            while piece < len(origins) and origins[piece] == r:
                parts.append(corners[bounds[piece] : bounds[piece + 1] - 1])
                piece += 1
            for part in parts:
                area, start = signed_area(part), ring_bounds[written]
                for k in range(len(part)):
                    step = -k if area * signed[r] < 0 else k
                    vertices[start + k, 0], vertices[start + k, 1] = part[step, 0], part[step, 1]
                seen[i] = max(seen[i], 0.0) + abs(area)
                written += 1
                ring_bounds[written] = start + len(part)
        object_bounds[i + 1] = written
    return (vertices[: ring_bounds[written]], ring_bounds[: written + 1], object_bounds), seen, whole
