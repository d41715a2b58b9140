"""The field of a pose."""

from typing import ClassVar

import numpy as np

from .. import columns
from .._base.checks import Ints, check_int, one_of
from .._base.jit import light_kernel
from ..grammar import Either
from ._field import Field, Run
from ._frames import Frames
from ._pairs import MAX_PAIRS, PairOrder, in_order, pair


class Keypoints(Field, frozen=True):
    """Two tokens a joint, from `Objects.keypoints`. A joint of visibility 0 is two MISSING tokens.

    Args:
        count: The number of joints.
        order: Which of a joint's two coordinates is written first.
    """

    column: ClassVar[str] = "keypoints"
    count: int
    order: PairOrder = "xy"

    def __post_init__(self) -> None:
        check_int("Keypoints' count", self.count, 1, MAX_PAIRS)
        one_of("Keypoints' order", self.order, ("xy", "yx"))

    def slots(self) -> list[Either]:
        joints = [pair(f"joint {joint}", self.order, "keypoint") for joint in range(self.count)]
        return [Either([joint, [slot.missing() for slot in joint]]) for joint in joints]

    def write(self, column: columns.Keypoints, frames: Frames) -> Run:
        found = column.values.shape[1]
        if found != self.count:
            raise frames.error(0, f"{found} joints, but the layout has {self.count}. Use Keypoints({found}).")
        values = in_order(column.values, self.order).ravel()
        slots = _slots(np.ascontiguousarray(column.second))
        return Run(values, slots.ravel(), np.arange(len(column) + 1) * 2 * found)

    def read(self, values: Run, frames: Frames) -> columns.Keypoints:
        visibility = np.where(values.slots[::2] & 2, 0, 2).reshape(-1, self.count)
        return columns.Keypoints.wrap(in_order(values.values, self.order).reshape(-1, self.count, 2), visibility)


@light_kernel
def _slots(visibility: Ints) -> Ints:
    """A joint has four slots, of which the last two are for when it is missing."""
    slots = np.empty((*visibility.shape, 2), np.int64)
    for i in range(len(visibility)):
        for joint in range(visibility.shape[1]):
            first = 4 * joint + 2 * int(visibility[i, joint] == 0)
            slots[i, joint, 0] = first
            slots[i, joint, 1] = first + 1
    return slots
