"""What goes wrong in a model's output."""

from dataclasses import dataclass
from typing import Literal

Errors = Literal["raise", "skip"]


@dataclass(frozen=True)
class Problem:
    """One fault in a model's output. `position` counts tokens, or characters in a text."""

    position: int
    message: str

    def __str__(self) -> str:
        return self.message


class DecodeError(ValueError):
    """A model's output breaks the grammar."""


def strict_error(problem: Problem, row: int | None = None) -> DecodeError:
    place = "" if row is None else f"row {row}, "
    return DecodeError(f'{place}{problem}. Pass errors="skip" to keep the complete objects.')
