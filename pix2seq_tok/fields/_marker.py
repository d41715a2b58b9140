"""The field that holds no data."""

from typing import ClassVar

import numpy as np

from .._base.checks import Floats
from ..grammar import Slot
from ._field import Field
from ._frames import Frames


class Marker(Field, frozen=True):
    """One token of its own that every record repeats, or that names a task in a prompt.

    Args:
        name: What tells this marker from others. Markers of one name share their id.
    """

    column: ClassVar[None] = None
    name: str

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name:
            raise ValueError(f"A Marker's name must be a non-empty string, got {self.name!r}.")

    def slots(self) -> list[Slot]:
        return [Slot.marker(self.name)]

    def write(self, column: None, frames: Frames) -> Floats:
        return np.zeros((len(frames), 1))

    def read(self, values: Floats, frames: Frames) -> None:
        return None
