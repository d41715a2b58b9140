"""The field of a class, or of a further category."""

from typing import Any

import numpy as np

from .._base.checks import MAX_VOCAB, Floats, check_int
from ..columns import Categories, Column
from ..grammar import Slot
from ._field import Field
from ._frames import Frames


class Label(Field, frozen=True):
    """One class token, from `Objects.labels` or from a further column of categories.

    Args:
        column: The column that is written.
        classes: The number of categories of a further column. For labels, the tokenizer's `num_classes` counts.
    """

    column: str = "labels"
    classes: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.column, str) or not self.column.isidentifier():
            raise ValueError(f"Label's column must be the name of one, got {self.column!r}.")
        if (self.column == "labels") != (self.classes is None):
            raise ValueError(
                "Pass Label(column=..., classes=...) together. For labels, pass the Tokenizer num_classes."
            )
        if self.classes is not None:
            check_int("Label's classes", self.classes, 1, MAX_VOCAB)

    def slots(self) -> list[Slot]:
        if self.classes is None:
            return [Slot.token("label", "classes", role="label")]
        return [Slot.category(self.column, self.classes)]

    def write(self, column: Column, frames: Frames) -> Any:
        return np.asarray(column.values)[:, None]

    def read(self, values: Floats, frames: Frames) -> Categories:
        return Categories.wrap(values.ravel().astype(np.int64))
