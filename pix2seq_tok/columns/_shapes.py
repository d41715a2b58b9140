"""Polygons as shapely's shapes, for overlaps and clipping."""

from typing import Any

import numpy as np
import shapely

from .._base import ragged
from ._rings import Rings
from ._view import NO_AREA

_MIN_HELD = 0.9  # a ring contains a hole if it holds this share of what the best ring holds


def ring_shapes(rings: Rings) -> Any:
    """One valid shape a ring. Real outlines cross themselves, and shapely refuses those as they are."""
    if not len(rings.vertices):
        return np.zeros(0, object)
    shapes = shapely.polygons(shapely.linearrings(rings.vertices, indices=ragged.owners(rings.ring_bounds)))
    broken = ~shapely.is_valid(shapes)
    if broken.any():
        shapes[broken] = shapely.make_valid(shapes[broken])
    return shapes


def object_shapes(rings: Rings, holes: Rings | None = None) -> Any:
    """One shape an object: the union of its rings, each without the holes of which it is the smallest container."""
    parts = ring_shapes(rings)
    bounds = rings.object_bounds
    if holes is not None:
        whole = parts.copy()
        areas = shapely.area(parts)
        for hole, i in zip(ring_shapes(holes), ragged.owners(holes.object_bounds), strict=True):
            own = np.arange(bounds[i], bounds[i + 1])
            if len(own) > 1:  # after rounding, a hole may reach a little outside its ring
                held = shapely.area(shapely.intersection(whole[own], hole))
                own = own[(held >= _MIN_HELD * held.max()) & (areas[own] >= min(hole.area, areas[own].max()))]
            for ring in own[np.argsort(areas[own])[:1]]:
                parts[ring] = shapely.difference(parts[ring], hole)
    shapes = np.full(len(bounds) - 1, shapely.Polygon())
    counts = np.diff(bounds)
    shapes[counts == 1] = parts[bounds[:-1][counts == 1]]
    for i in np.flatnonzero(counts > 1):
        shapes[i] = shapely.union_all(parts[bounds[i] : bounds[i + 1]])
    return shapes


def rings_of(shapes: Any) -> tuple[Rings, Rings]:
    """The outlines and the holes of any shapes."""
    parts, owners = shapely.get_parts(shapes, return_index=True)
    parts, inner = shapely.get_parts(parts, return_index=True)  # a collection may hold multipolygons
    solid = shapely.area(parts) > NO_AREA
    loops, part_of = shapely.get_rings(parts[solid], return_index=True)
    bounds = ragged.offsets(shapely.get_num_coordinates(loops))
    owners = owners[inner][solid][part_of]
    vertices = np.delete(shapely.get_coordinates(loops), bounds[1:] - 1, axis=0)
    both = Rings(vertices, bounds - np.arange(len(bounds)), np.searchsorted(owners, np.arange(len(shapes) + 1)))
    is_outline = np.diff(part_of, prepend=-1) > 0
    return both.only(is_outline), both.only(~is_outline)
