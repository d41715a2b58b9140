"""The field of an outline."""

from typing import Any, ClassVar

import numpy as np

from .._base import ragged
from .._base.checks import check_int, one_of
from ..columns import Polygons, Rings
from ..grammar import Repeat, Slot
from ._field import Field
from ._frames import Frames
from ._pairs import MAX_PAIRS, PairOrder, in_order, pair, ring_run, run_rings


class Polygon(Field, frozen=True):
    """Two tokens a vertex, from `Objects.polygons`, with SEP between rings, and then END.

    Args:
        vertices: If given, the polygon is one ring of exactly this many, such as a quad, with neither SEP nor END.
        order: Which of a vertex's two coordinates is written first.
        separators: The number of SEP tokens between two rings, 1 or 2.
        end: False leaves out END, for a layout in which what follows shows the end as well.
        holes: Writes each of `Objects.holes` after the outlines and the marker "hole". Otherwise holes are filled.
    """

    column: ClassVar[str] = "polygons"
    vertices: int | None = None
    order: PairOrder = "xy"
    separators: int = 1
    end: bool = True
    holes: bool = False

    def __post_init__(self) -> None:
        if self.vertices is not None:
            check_int("Polygon's vertices", self.vertices, 3, MAX_PAIRS)
            if self.holes:
                raise ValueError("A Polygon of a fixed number of vertices has no holes. Leave one of the two out.")
        one_of("Polygon's order", self.order, ("xy", "yx"))
        check_int("Polygon's separators", self.separators, 1, 2)

    def slots(self) -> list[Slot | Repeat]:
        if self.vertices:
            return [slot for i in range(self.vertices) for slot in pair(f"vertex {i}", self.order, "polygon")]
        gap = [Slot.token("ring separator", "sep", role="separator")] * self.separators
        outlines = Repeat([Repeat(pair("vertex", self.order, "polygon"), least=3)], between=gap)
        pattern: list[Slot | Repeat] = [outlines]
        if self.holes:
            hole: list[Slot | Repeat] = [
                Slot.marker("hole"),
                Repeat(pair("hole vertex", self.order, "polygon"), least=3),
            ]
            pattern.append(Repeat(hole, least=0))
        if self.end:
            pattern.append(Slot.token("polygon end", "end", role="end"))
        return pattern

    def kept(self, column: Polygons) -> Polygons:
        return column if self.holes else Polygons.wrap(column.values)

    def write(self, column: Polygons, frames: Frames) -> Any:
        rings = column.values
        is_hole = np.zeros(len(column.values.ring_bounds) - 1, bool)
        per_object = ragged.lengths(rings.object_bounds)
        if not per_object.all():
            remedy = "Leave it out: objects[[len(rings) > 0 for rings in objects.polygons]]."
            raise frames.error(per_object.argmin(), f"its polygon has no ring. {remedy}")
        if self.vertices:
            counts = np.diff(rings.vertex_bounds)
            wrong = (per_object != 1) | (counts != self.vertices)
            if wrong.any():
                i = wrong.argmax()
                raise frames.error(
                    i,
                    f"its polygon has {counts[i]} vertices in {per_object[i]} ring(s), but the layout takes one "
                    f"ring of {self.vertices}. Use Polygon() for any length, or max_vertices to simplify it.",
                )
            return in_order(rings.vertices, self.order).reshape(-1, 2 * self.vertices)

        if self.holes:
            rings, is_hole = rings.beside(column.holes())
        # Slots are numbered: a vertex (0, 1), the separators, the marker `hole` and a hole's vertex, and END.
        hole = 2 + self.separators
        before_hole = np.roll(is_hole, -1)
        last = rings.object_bounds[1:] - 1
        tails = np.where(before_hole, hole, 2)
        lengths = np.where(before_hole, 1, self.separators)
        tails[last] = hole + 3 * bool(self.holes)
        lengths[last] = bool(self.end)
        return ring_run(rings, self.order, is_hole * (hole + 1), tails, lengths)

    def read(self, values: Any, frames: Frames) -> Polygons:
        if self.vertices:
            bounds = np.arange(len(values) + 1)
            return Polygons.wrap(Rings(in_order(values, self.order).reshape(-1, 2), bounds * self.vertices, bounds))
        is_pair = values.slots < 2
        hole = 2 + self.separators
        if not self.holes:
            return Polygons.wrap(run_rings(values, self.order, is_pair)[0])
        rings, slots = run_rings(values, self.order, is_pair | np.isin(values.slots, (hole + 1, hole + 2)))
        return Polygons.wrap(rings.only(slots < hole), rings.only(slots > hole))
