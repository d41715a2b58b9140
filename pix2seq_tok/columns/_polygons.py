"""Outlines, with or without holes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely

from .._base import ragged
from .._base.checks import Bools, Floats, Ints
from ._geometry import OUTLINE, Clipped, Colour, Draws, Geometry, Pen, clamp
from ._outlines import rewound, simplified_with_holes
from ._ring_clipping import clip, outline_boxes
from ._rings import Rings
from ._seams import Seams
from ._shapes import object_shapes, rings_of
from ._view import View, follow_points, moved_points


class Polygons(Geometry):
    """For each object a sequence of open (V, 2) rings, and as the second array, if any, its `holes` in the same form.

    An object is the union of its outlines. A hole is cut from the smallest of them that contains it.
    """

    second_name = "holes"
    detail = OUTLINE + 1
    task_rank = 2
    values: Rings
    second: Rings | None

    def __init__(self, values: Any, holes: Any = None, *, name: str | None = None) -> None:
        self.second = None if holes is None else self.parse("holes", holes)
        super().__init__(values, name=name)

    @classmethod
    def parse(cls, name: str, values: Any) -> Rings:
        return values if isinstance(values, Rings) else Rings.parse(values)

    def check(self, name: str) -> None:
        self.values.check(name)
        if self.second is not None:
            self.second.check("holes")
            holed = np.diff(self.second.object_bounds) > 0
            if len(holed) != len(self):
                raise ValueError(
                    f"There are {len(self)} {name} and {len(holed)} holes. Give [] for an object with none."
                )
            loose = holed & ~self.present()
            if loose.any():
                raise ValueError(f"object {loose.argmax()}: it has a hole and no outline. Give it one, or no hole.")

    @staticmethod
    def shown(values: Rings) -> tuple[tuple[Floats, ...], ...]:
        return values.nested()

    @classmethod
    def from_shapes(cls, shapes: Any) -> "Polygons":
        """The outlines and holes of shapely geometries. What has no area is left out."""
        return cls.wrap(*rings_of(shapes))

    @classmethod
    def join(cls, parts: Sequence["Polygons"]) -> "Polygons":
        if any(part.second is not None for part in parts):
            parts = [cls.wrap(part.values, part.holes()) for part in parts]
        return super().join(parts)

    def holes(self) -> Rings:
        """The holes, also where there are none."""
        return Rings.of([], [0] * len(self)) if self.second is None else self.second

    def all_rings(self) -> Rings:
        """Each object's outlines, followed by its holes."""
        return self.values if self.second is None else self.values.beside(self.second)[0]

    def field_settings(self) -> dict[str, Any]:
        return {"holes": True} if self.second is not None and len(self.second.vertices) else {}

    def _each(self, change: Any) -> "Polygons":
        return self.wrap(change(self.values), None if self.second is None else change(self.second))

    def moved(self, matrix: Floats) -> "Polygons":
        return self._each(lambda rings: rings._replace(vertices=moved_points(rings.vertices, matrix)))

    def shapes(self) -> Any:
        return object_shapes(self.values, self.second)

    def present(self) -> Bools:
        return ragged.lengths(self.values.object_bounds) > 0

    def extents(self) -> Floats:
        return self.values.boxes()

    def areas(self) -> Floats:
        """The sum over an object's outlines, less its holes."""
        areas = self.values.areas()
        if self.second is not None:  # by their shapes, since a model's hole may reach outside its outline
            holed = np.flatnonzero(np.diff(self.second.object_bounds))
            areas[holed] = shapely.area(self.take(holed).shapes())
        return areas

    def vertices(self) -> tuple[Floats, Ints]:
        """Those of the outlines."""
        return self.values.vertices, self.values.vertex_bounds

    def clipped(self, view: View) -> Clipped:
        """A ring may fall into several, which keep its winding. A hole that is cut becomes part of the outline."""
        rings, seen, whole = clip(self.values, view.edges, view.corners, view.source)
        result = self.wrap(rings, self.second)
        shares = view.shares(seen, whole)
        holed = np.zeros(0, np.int64) if self.second is None else self._cut_with_holes(view)
        if len(holed):  # these are cut again as whole shapes, and replace their first cut
            originals = self.take(holed)
            shares[holed] = Geometry.clipped(originals, view).shares
            cut = self.from_shapes(shapely.intersection(originals.shapes(), view.shape))._wound_like(originals)
            indices = np.arange(len(self))
            indices[holed] = len(self) + np.arange(len(holed))
            result = self.join([result, cut]).take(indices)

        def moved(rings: Rings) -> Rings:
            no_edges = view.edges[:0]
            return rings._replace(vertices=follow_points(rings.vertices, no_edges, view.matrix)[0])

        return Clipped(result._each(moved).clamped(*view.size), shares)

    def merged(self, seams: Seams) -> "Polygons":
        """The union, with no vertices on the seams, wound as the best piece is. Pieces may close round a hole."""
        best = self.take(seams.bounds[:-1])
        unions = super().merged(seams)._wound_like(best)
        indices = np.arange(len(best))
        indices[~unions.present()] += len(best)  # outlines without area have no union, and keep their best piece
        result = self.join([unions, best]).take(indices)
        has_holes = self.second is not None or len(result.holes().vertices)
        return result if has_holes else self.wrap(result.values)

    def _cut_with_holes(self, view: View) -> Ints:
        """The objects that have holes and are not wholly in view."""
        xy, offsets = self.vertices()
        cut = np.unique(ragged.owners(offsets)[~view.follow(xy)[1]])
        return np.asarray(cut[ragged.lengths(self.holes().object_bounds)[cut] > 0])

    def _wound_like(self, other: "Polygons") -> "Polygons":
        def wound(rings: Rings, models: Rings) -> Rings:
            first_rings = models.object_bounds[ragged.owners(rings.object_bounds)]
            wanted = np.append(models.signed_areas(), 0)[first_rings]
            return rings.rewound(0, np.where(rings.signed_areas() * wanted < 0, -1, 1))

        return self.wrap(wound(self.values, other.values), wound(self.holes(), other.holes()))

    def clipped_extents(self, view: View) -> Clipped:
        """Holes are taken as filled."""
        boxes, seen, whole = outline_boxes(self.values, view.edges, view.corners, view.matrix)
        return Clipped(boxes, view.shares(seen, whole))

    def clamped(self, width: float, height: float) -> "Polygons":
        return self._each(lambda rings: rings._replace(vertices=clamp(rings.vertices, width, height)))

    def mirrored(self, flip_pairs: Sequence[Sequence[int]] | None) -> "Polygons":
        """Each ring is wound as it was before the mirror."""
        return self._each(lambda rings: rings.rewound(0, -1))

    def reformed(self, winding: str, first_vertex: str, max_vertices: int | None, draws: Draws) -> "Polygons":
        """Holes are wound against their outlines, and their vertices count towards `max_vertices`."""
        rings = self.values
        holes = self.second
        if max_vertices is not None:
            rings, holes = simplified_with_holes(rings, holes, max_vertices)
        sign = {"given": 0, "clockwise": 1, "counterclockwise": -1}[winding]
        holes = None if holes is None else rewound(holes, -sign, first_vertex, draws)
        return self.wrap(rewound(rings, sign, first_vertex, draws), holes)

    def draw(self, pen: Pen, colours: Sequence[Colour]) -> None:
        objects = list(zip(self.values.nested(), self.holes().nested(), colours, strict=True))
        areas: list[tuple[Sequence[Floats], Colour]] = []
        for rings, holes, colour in objects:
            areas += [(rings + holes, colour)] if holes else [([ring], colour) for ring in rings]
        pen.tint(areas)
        for rings, holes, colour in objects:
            for ring in rings + holes:
                pen.line(ring, colour, closed=True)
                if pen.ordered:  # a large dot and then a small one show where a ring starts, and its direction
                    pen.dot(ring[0], colour, scale=1.3)
                    pen.dot(ring[1], colour, scale=0.7)

    def tag_places(self, gap: float) -> Floats:
        return self.values.top_vertices()  # the corner of its box may be far from it
