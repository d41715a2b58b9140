"""Polygons as shapely's shapes, for overlaps and clipping."""

from typing import Any

import numpy as np
import shapely

from .._base import ragged
from ._rings import Rings


def ring_shapes(rings: Rings) -> Any:
    """One valid shape a ring. Real outlines cross themselves, and shapely refuses those as they are."""
    if not len(rings.vertices):
        return np.zeros(0, object)
    shapes = shapely.polygons(shapely.linearrings(rings.vertices, indices=ragged.owners(rings.ring_bounds)))
    if (broken := ~shapely.is_valid(shapes)).any():
        shapes[broken] = shapely.make_valid(shapes[broken])
    return shapes


def object_shapes(rings: Rings) -> Any:
    """One shape an object: the union of its rings."""
    parts, bounds = ring_shapes(rings), rings.object_bounds
    shapes = np.empty(len(bounds) - 1, object)
    for i in range(len(shapes)):
        own = parts[bounds[i] : bounds[i + 1]]
        shapes[i] = own[0] if len(own) == 1 else shapely.union_all(own)
    return shapes
