"""The field of an upright box."""

from typing import ClassVar, Literal

import numpy as np

from .._base.checks import Floats, one_of
from ..columns import Boxes
from ..grammar import Slot
from ._field import Field
from ._frames import Frames
from ._pairs import in_order

_PARTS = {
    "xyxy": ("x1", "y1", "x2", "y2"),
    "yxyx": ("y1", "x1", "y2", "x2"),
    "xywh": ("x", "y", "w", "h"),
    "cxcywh": ("cx", "cy", "w", "h"),
}


class Box(Field, frozen=True):
    """Four tokens, from `Objects.boxes`.

    Args:
        order: What the tokens are: two corners, a corner and the size, or the centre and the size. The boxes in
            `Objects` are always corners.
    """

    column: ClassVar[str] = "boxes"
    order: Literal["xyxy", "yxyx", "xywh", "cxcywh"] = "xyxy"

    def __post_init__(self) -> None:
        one_of("Box's order", self.order, _PARTS)

    def slots(self) -> list[Slot]:
        return [_slot(part) for part in _PARTS[self.order]]

    def write(self, column: Boxes, frames: Frames) -> Floats:
        if not self.order.endswith("wh"):
            return in_order(column.values, self.order)
        low, high = frames.clip(column.values.reshape(-1, 2, 2)).transpose(1, 0, 2)
        return np.hstack([low if self.order == "xywh" else (low + high) / 2, high - low])

    def read(self, values: Floats, frames: Frames) -> Boxes:
        if not self.order.endswith("wh"):
            return Boxes.wrap(in_order(values, self.order))
        low = values[:, :2] if self.order == "xywh" else values[:, :2] - values[:, 2:] / 2
        return Boxes.wrap(np.clip(np.hstack([low, low + values[:, 2:]]), 0, np.tile(frames.sizes, 2)))


def _slot(part: str) -> Slot:
    if part in "wh":
        return (Slot.width if part == "w" else Slot.height)(f"box {part}", role="box")
    return (Slot.x if "x" in part else Slot.y)(f"box {part}", role="box", far=part.endswith("2"))
