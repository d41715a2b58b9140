"""The field of an open line."""

from typing import ClassVar

import numpy as np

from .._base.checks import one_of
from ..columns import Polylines
from ..grammar import Repeat, Slot
from ._field import Field, Run
from ._frames import Frames
from ._pairs import PairOrder, pair, ring_run, run_rings


class Polyline(Field, frozen=True):
    """Two tokens for each of two or more vertices, from `Objects.polylines`, and then END.

    Args:
        order: Which of a vertex's two coordinates is written first.
    """

    column: ClassVar[str] = "polylines"
    order: PairOrder = "xy"

    def __post_init__(self) -> None:
        one_of("Polyline's order", self.order, ("xy", "yx"))

    def slots(self) -> list[Slot | Repeat]:
        return [Repeat(pair("line vertex", self.order, "polyline"), least=2), Slot.token("line end", "end", role="end")]

    def write(self, column: Polylines, frames: Frames) -> Run:
        present = column.present()
        if not present.all():
            remedy = "Leave it out: objects[[len(line) > 0 for line in objects.polylines]]."
            raise frames.error(present.argmin(), f"it has no polyline. {remedy}")
        ones = np.ones(len(column), np.int64)
        return ring_run(column.values, self.order, 0 * ones, 2 * ones, ones)

    def read(self, values: Run, frames: Frames) -> Polylines:
        return Polylines.wrap(run_rings(values, self.order, values.slots < 2)[0])
