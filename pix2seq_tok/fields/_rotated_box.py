"""The field of a rotated box."""

from typing import ClassVar

import numpy as np

from .._base.checks import MAX_VOCAB, Floats, check_int
from ..columns import RotatedBoxes
from ..grammar import Slot
from ._field import Field
from ._frames import Frames


class RotatedBox(Field, frozen=True):
    """Five tokens, from `Objects.rotated_boxes`: the centre, the longer side, the shorter side and the angle.

    Each rectangle has one spelling. The angle is the longer side's, from -90 up to 90 degrees in `angle_bins` ids
    of its own; where both sides get the same token, from -45 up to 45. Sides are shares of the image's diagonal.

    Args:
        angle_bins: The number of steps into which half a turn is divided.
    """

    column: ClassVar[str] = "rotated_boxes"
    angle_bins: int = 180

    def __post_init__(self) -> None:
        check_int("RotatedBox's angle_bins", self.angle_bins, 2, MAX_VOCAB)

    def slots(self) -> list[Slot]:
        role = "rotated_box"
        centre = [Slot.x("box cx", role=role), Slot.y("box cy", role=role)]
        sides = [Slot.length("box w", role=role), Slot.length("box h", role=role)]
        return [*centre, *sides, Slot.angle("angle", self.angle_bins, period=np.pi, role=role)]

    def write(self, column: RotatedBoxes, frames: Frames) -> Floats:
        x, y, width, height, angle = column.values.T
        long = np.maximum(width, height)
        short = np.minimum(width, height)
        # In bins, and rounded, so that the rounding of a quarter or a half turn cannot tip an angle into the next.
        bins = self.angle_bins
        turn = np.floor(np.round((angle / np.pi + (height > width) / 2) * bins, 6) + 0.5)
        square = frames.bins(long) == frames.bins(short)
        if bins % 2 == 0:
            turn = np.where(square, (turn + bins // 4) % (bins // 2) - bins // 4, turn)
        else:  # a quarter turn is not a whole number of bins
            turn = np.where(square, np.floor(np.round(((angle / np.pi + 0.25) % 0.5 - 0.25) * bins, 6) + 0.5), turn)
        return np.column_stack([x, y, long, short, turn * np.pi / bins])

    def read(self, values: Floats, frames: Frames) -> RotatedBoxes:
        return RotatedBoxes.wrap(values)
