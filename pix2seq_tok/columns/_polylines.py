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
from ._view import EDGE_EPSILON, SOURCE_EDGES, View, moved_points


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
        lengths = [len(line) for line in lines]
        if 1 in lengths:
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
        vertex_owners = ragged.owners(offsets)
        first_vertices = np.flatnonzero(vertex_owners[:-1] == vertex_owners[1:])  # one for each segment
        owners = vertex_owners[first_vertices]
        starts = xy[first_vertices]  # (segments, 2)
        stops = xy[first_vertices + 1]
        lengths = np.hypot(*(stops - starts).T)

        # The share of each line that is in view, out of its length in the source image or across the view.
        enter, leave = _clip_segments(starts, stops, view.edges[:SOURCE_EDGES])
        in_source = np.bincount(owners, lengths * (leave - enter).clip(0), len(self))
        enter, leave = _clip_segments(starts, stops, view.edges)
        in_view = np.bincount(owners, lengths * (leave - enter).clip(0), len(self))
        most = np.minimum(in_source, view.area**0.5).clip(EDGE_EPSILON)
        shares = np.minimum((in_view + EDGE_EPSILON) / most, 1)

        # A visible segment begins a piece unless it goes on, uncut, from the one before.
        visible = np.flatnonzero(leave - enter > EDGE_EPSILON)
        begins = np.ones(len(visible), bool)
        begins[1:] = (np.diff(first_vertices[visible]) != 1) | (leave[visible[:-1]] < 1) | (enter[visible[1:]] > 0)
        firsts = np.flatnonzero(begins)
        entries = starts + enter[:, None] * (stops - starts)
        exits = np.where(leave[:, None] < 1, starts + leave[:, None] * (stops - starts), stops)
        vertices = np.insert(exits[visible], firsts, entries[visible[firsts]], axis=0)
        piece_bounds = np.append(firsts + np.arange(len(firsts)), len(vertices))

        # Each piece becomes an entry, and a line with no piece becomes an empty one.
        piece_counts = np.bincount(owners[visible[firsts]], minlength=len(self))
        origins = np.repeat(np.arange(len(self)), np.maximum(piece_counts, 1))
        entry_bounds = ragged.offsets(np.minimum(piece_counts, 1)[origins])
        lines = self.wrap(Rings(vertices, piece_bounds, entry_bounds)).moved(view.matrix).clamped(*view.size)
        return Clipped(lines, np.where(piece_counts, shares, -1.0)[origins], origins)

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


def _clip_segments(starts: Floats, stops: Floats, edges: Floats) -> tuple[Floats, Floats]:
    """Where each segment enters and leaves the inside of all the edges, as shares of it (Liang and Barsky, 1984)."""
    start_distances = starts @ edges[:, :2].T + edges[:, 2]  # (segments, edges), negative outside
    stop_distances = stops @ edges[:, :2].T + edges[:, 2]
    starts_outside = start_distances < -EDGE_EPSILON
    stops_outside = stop_distances < -EDGE_EPSILON
    crossings = start_distances / np.where(start_distances == stop_distances, 1, start_distances - stop_distances)
    enter = np.where(starts_outside, np.where(stops_outside, 1, crossings), 0).max(axis=1)
    leave = np.where(stops_outside, crossings.clip(0, 1), 1).min(axis=1)
    return enter, leave
