"""The field of a point."""

from typing import ClassVar

from .._base.checks import Floats, one_of
from ..columns import Points
from ..grammar import Slot
from ._field import Field
from ._frames import Frames
from ._pairs import PairOrder, in_order, pair


class Point(Field, frozen=True):
    """Two tokens, from `Objects.points`.

    Args:
        order: Which of the two coordinates is written first.
    """

    column: ClassVar[str] = "points"
    order: PairOrder = "xy"

    def __post_init__(self) -> None:
        one_of("Point's order", self.order, ("xy", "yx"))

    def slots(self) -> list[Slot]:
        return pair("point", self.order, "point")

    def write(self, column: Points, frames: Frames) -> Floats:
        return in_order(column.values, self.order)

    def read(self, values: Floats, frames: Frames) -> Points:
        return Points.wrap(in_order(values, self.order))
