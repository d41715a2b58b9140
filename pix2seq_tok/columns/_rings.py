"""The polygons of many objects, as flat arrays."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from .._base import ragged
from .._base.checks import Bools, Floats, Ints, as_array


class Rings(NamedTuple):
    """How polygons and polylines are stored: all vertices end to end, with offsets."""

    vertices: Floats  # (V, 2)
    ring_bounds: Ints  # ring r is vertices[ring_bounds[r]:ring_bounds[r + 1]]
    object_bounds: Ints  # object i has the rings object_bounds[i]:object_bounds[i + 1]

    @classmethod
    def parse(cls, polygons: Any) -> "Rings":
        """From a caller's nested sequences. A vertex that only closes a ring is dropped."""
        rings = []
        counts = []
        for i, polygon in enumerate(polygons):
            parsed = [_parse_ring(ring, i) for ring in polygon]
            rings += parsed
            counts.append(len(parsed))
        return cls.of(rings, counts)

    @classmethod
    def of(cls, rings: Sequence[Floats], counts: list[int]) -> "Rings":
        """From open rings, and how many of them each object has."""
        vertices = np.concatenate(rings, dtype=np.float64) if rings else np.zeros((0, 2))
        return cls(vertices, ragged.offsets([len(ring) for ring in rings]), ragged.offsets(counts))

    @classmethod
    def join(cls, parts: Sequence["Rings"]) -> "Rings":
        """The objects of all parts, end to end."""
        if len(parts) < 2:
            return parts[0] if parts else cls.of([], [])
        vertices, ring_bounds, object_bounds = zip(*parts, strict=True)
        return cls(np.concatenate(vertices), _join_bounds(ring_bounds), _join_bounds(object_bounds))

    @property
    def vertex_bounds(self) -> Ints:
        """Where each object's vertices start."""
        return self.ring_bounds[self.object_bounds]

    def check(self, name: str) -> None:
        """Refuse NaN and infinity."""
        valid = np.isfinite(self.vertices)
        if not valid.all():
            number = np.searchsorted(self.vertex_bounds, valid.all(axis=1).argmin(), "right") - 1
            raise ValueError(f"object {number}: {name} holds NaN or infinity. Mend or remove the object.")

    def nested(self) -> tuple[tuple[Floats, ...], ...]:
        """Each object's rings, as views."""
        rings = [self.vertices[a:b] for a, b in pairwise(self.ring_bounds.tolist())]
        return tuple(tuple(rings[a:b]) for a, b in pairwise(self.object_bounds.tolist()))

    def span(self, start: int, stop: int) -> "Rings":
        """Consecutive objects. The vertices are a view."""
        objects = self.object_bounds[start : stop + 1]
        rings = self.ring_bounds[objects[0] : objects[-1] + 1]
        return Rings(self.vertices[rings[0] : rings[-1]], rings - rings[0], objects - objects[0])

    def take(self, objects: Ints) -> "Rings":
        """The objects at these indices."""
        rings, object_bounds = ragged.take(self.object_bounds, objects)
        vertices, ring_bounds = ragged.take(self.ring_bounds, rings)
        return Rings(self.vertices.take(vertices, axis=0), ring_bounds, object_bounds)

    def following(self) -> Ints:
        """For each vertex, the next one round its ring."""
        following = np.arange(1, len(self.vertices) + 1)
        following[self.ring_bounds[1:] - 1] = self.ring_bounds[:-1]
        return following

    def signed_areas(self) -> Floats:
        """One a ring; positive is clockwise as seen in an image."""
        x, y = self.vertices.T
        next_x, next_y = self.vertices[self.following()].T
        return np.add.reduceat(x * next_y - next_x * y, self.ring_bounds[:-1]) / 2

    def areas(self) -> Floats:
        """One an object: the sum over its rings."""
        owners = ragged.owners(self.object_bounds)
        return np.bincount(owners, np.abs(self.signed_areas()), len(self.object_bounds) - 1).astype(float)

    def boxes(self) -> Floats:
        """The box round each object; zeros for one without rings."""
        bounds = self.vertex_bounds
        filled = bounds[1:] > bounds[:-1]
        boxes = np.zeros((len(filled), 4))
        boxes[filled, :2] = np.minimum.reduceat(self.vertices, bounds[:-1][filled])
        boxes[filled, 2:] = np.maximum.reduceat(self.vertices, bounds[:-1][filled])
        return boxes

    def top_vertices(self) -> Floats:
        """Each object's highest vertex; zeros for one without rings."""
        bounds = self.vertex_bounds
        tops = np.zeros((len(self.object_bounds) - 1, 2))
        filled = bounds[1:] > bounds[:-1]
        tops[filled] = self.vertices[np.lexsort((self.vertices[:, 1], ragged.owners(bounds)))[bounds[:-1][filled]]]
        return tops

    def regrouped(self, rings: Ints, owners: Ints, count: int) -> "Rings":
        """The chosen rings, as those of `count` objects. `owners` says whose each is, and does not fall."""
        vertices, ring_bounds = ragged.take(self.ring_bounds, rings)
        return Rings(self.vertices.take(vertices, axis=0), ring_bounds, np.searchsorted(owners, np.arange(count + 1)))

    def beside(self, other: "Rings") -> tuple["Rings", Bools]:
        """Each object's rings followed by its rings in `other`, and which of the result's are the other's."""
        owners = np.concatenate([ragged.owners(self.object_bounds), ragged.owners(other.object_bounds)])
        order = np.argsort(owners, kind="stable")
        count = len(self.object_bounds) - 1
        return Rings.join([self, other]).regrouped(order, owners[order], count), order >= self.object_bounds[-1]

    def only(self, kept: Bools) -> "Rings":
        """The same objects, with these of the rings."""
        return self.regrouped(
            np.flatnonzero(kept), ragged.owners(self.object_bounds)[kept], len(self.object_bounds) - 1
        )

    def rewound(self, first: Ints | int, direction: Ints | int) -> "Rings":
        """Start each ring at its vertex `first`, and walk it forwards (1) or backwards (-1)."""
        lengths = ragged.lengths(self.ring_bounds)
        ring = ragged.owners(self.ring_bounds)
        firsts = np.full(len(lengths), first)
        directions = np.full(len(lengths), direction)
        steps = (firsts[ring] + directions[ring] * ragged.ranks(self.ring_bounds)) % lengths[ring]
        return self._replace(vertices=self.vertices.take(self.ring_bounds[ring] + steps, axis=0))


def _join_bounds(parts: Sequence[Ints]) -> Ints:
    lengths = np.diff(np.concatenate(parts))
    seams = np.cumsum([len(part) for part in parts[:-1]]) - 1
    return ragged.offsets(np.delete(lengths, seams))


def _parse_ring(values: Any, number: int) -> Floats:
    remedy = "polygons[i] is a list of rings, and a ring is three or more (x, y) pairs: one ring is [ring]."
    try:
        ring = as_array(values).astype(np.float64)
    except (TypeError, ValueError):
        raise ValueError(f"object {number}: a ring is not an array of numbers. {remedy}") from None
    if ring.ndim != 2 or ring.shape[1] != 2 or len(ring) < 3:
        raise ValueError(f"object {number}: a ring has shape {ring.shape}. {remedy}")
    closed = len(ring) > 3 and ring[0, 0] == ring[-1, 0] and ring[0, 1] == ring[-1, 1]
    return ring[:-1] if closed else ring
