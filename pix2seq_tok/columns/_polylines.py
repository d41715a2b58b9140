"""Open lines, such as lanes."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import shapely

from .._base import ragged
from .._base.checks import Bools, Floats, Ints
from ._column import numbers
from ._geometry import Clipped, Colour, Draws, Geometry, Pen, clamp
from ._outlines import simplified
from ._rings import Rings
from ._seams import Seams, joined_line
from ._view import SLACK, View, moved_points


class Polylines(Geometry):
    """One (V, 2) line an object, of two vertices or more, or of none for an object without a line.

    They are stored as `Rings` that are not closed, with at most one an object.
    """

    task_rank = 4
    values: Rings

    @classmethod
    def parse(cls, name: str, values: Any) -> Rings:
        if isinstance(values, Rings):
            return values
        lines = [numbers(f"object {i}: its polyline", line, (2,)) for i, line in enumerate(values)]
        if 1 in (lengths := [len(line) for line in lines]):
            raise ValueError(f"object {lengths.index(1)}: a polyline needs two vertices or more. One is a point.")
        return Rings.of([line for line in lines if len(line)], [int(length > 0) for length in lengths])

    def check(self, name: str) -> None:
        self.values.check(name)

    @staticmethod
    def shown(values: Rings) -> tuple[Floats, ...]:
        return tuple(values.vertices[a:b] for a, b in pairwise(values.vertex_bounds.tolist()))

    def moved(self, matrix: Floats) -> "Polylines":
        return self.wrap(self.values._replace(vertices=moved_points(self.values.vertices, matrix)))

    def shapes(self) -> Any:
        xy, offsets = self.vertices()
        shapes = np.full(len(self), shapely.LineString())
        return shapely.linestrings(xy, indices=ragged.owners(offsets), out=shapes) if len(xy) else shapes

    def present(self) -> Bools:
        return ragged.lengths(self.values.object_bounds) > 0

    def extents(self) -> Floats:
        return self.values.boxes()

    def magnitudes(self) -> Floats:
        """Their lengths."""
        return np.asarray(shapely.length(self.shapes()))

    def vertices(self) -> tuple[Floats, Ints]:
        return self.values.vertices, self.values.vertex_bounds

    def clipped(self, view: View) -> Clipped:
        """A line that leaves the view and comes back falls into pieces, which keep its direction."""
        xy, offsets = self.vertices()
        owners = ragged.owners(offsets)
        starts = np.flatnonzero(owners[:-1] == owners[1:])  # of segments
        a, b, owners = xy[starts], xy[starts + 1], owners[starts]
        lengths = np.hypot(*(b - a).T)
        whole = np.bincount(owners, lengths * np.subtract(*_part_in(a, b, view.edges[:4])[::-1]).clip(0), len(self))
        enter, leave = _part_in(a, b, view.edges)
        seen = np.bincount(owners, lengths * (leave - enter).clip(0), len(self))
        shares = np.minimum((seen + SLACK) / np.maximum(np.minimum(whole, view.area**0.5), SLACK), 1)

        kept = np.flatnonzero(leave - enter > SLACK)
        a, b, enter, leave, starts = a[kept], b[kept], enter[kept, None], leave[kept, None], starts[kept]
        begins = np.ones(len(kept), bool)  # a segment begins a piece unless it goes on from the one before
        begins[1:] = (starts[1:] != starts[:-1] + 1) | (leave[:-1, 0] < 1) | (enter[1:, 0] > 0)
        firsts = np.flatnonzero(begins)
        vertices = np.insert(np.where(leave < 1, a + leave * (b - a), b), firsts, (a + enter * (b - a))[firsts], axis=0)
        pieces = np.bincount(owners[kept][firsts], minlength=len(self))
        origins = np.repeat(np.arange(len(self)), np.maximum(pieces, 1))
        bounds = np.append(firsts + np.arange(len(firsts)), len(vertices))
        lines = self.wrap(Rings(vertices, bounds, ragged.offsets(np.minimum(pieces, 1)[origins])))
        return Clipped(lines.moved(view.matrix).clamped(*view.size), np.where(pieces, shares, -1.0)[origins], origins)

    def merged(self, seams: Seams) -> "Polylines":
        """The pieces end to end, in the direction of the best."""
        lines = list(self.shown(self.values))
        return self.wrap(self.parse("polylines", [joined_line(lines[rows], own) for rows, own in seams.each()]))

    def clamped(self, width: float, height: float) -> "Polylines":
        return self.wrap(self.values._replace(vertices=clamp(self.values.vertices, width, height)))

    def reformed(self, winding: str, first_vertex: str, max_vertices: int | None, draws: Draws) -> "Polylines":
        """A line keeps its direction and its ends."""
        return self if max_vertices is None else self.wrap(simplified(self.values, max_vertices, closed=False))

    def draw(self, pen: Pen, colours: Sequence[Colour]) -> None:
        for line, colour in zip(self.shown(self.values), colours, strict=True):
            if len(line):
                pen.line(line, colour)
                pen.dot(line[0], colour, scale=1.3 if pen.ordered else 0.7)

    def tag_places(self, gap: float) -> Floats:
        return np.asarray(self.values.top_vertices() + np.array((gap, -gap)))


def _part_in(a: Floats, b: Floats, edges: Floats) -> tuple[Floats, Floats]:
    """From where to where, as shares of each segment from a to b, it is inside all the edges."""
    here, there = (ends @ edges[:, :2].T + edges[:, 2] for ends in (a, b))
    crossing = here / np.where(here == there, 1, here - there)
    enter = np.where(here < -SLACK, np.where(there < -SLACK, 1, crossing), 0).max(axis=1)
    return enter, np.where(there < -SLACK, crossing.clip(0, 1), 1).min(axis=1)
