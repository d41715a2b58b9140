"""What goes wrong in a model's output, and saying where an error arose."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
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
    prefix = "" if row is None else f"row {row}, "
    return DecodeError(f'{prefix}{problem}. Pass errors="skip" to keep the complete objects.')


@contextmanager
def naming(source: "str | PathLike[str]") -> Iterator[None]:
    """Put a file, a line or an image's name in front of any ValueError that the block raises."""
    try:
        yield
    except UnicodeDecodeError as error:
        raise ValueError(f"{source}: it is not UTF-8 text (byte {error.start}). Save it as UTF-8.") from None
    except RecursionError:
        raise ValueError(f"{source}: its brackets are nested too deeply. Remove that part.") from None
    except ValueError as error:
        raise ValueError(f"{source}: {error}") from None
