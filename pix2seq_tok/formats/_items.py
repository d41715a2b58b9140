"""What passes between a grammar, which knows the text, and a scale, which knows the pixels."""

import re
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from .._base.errors import Problem

_CONTROL = re.compile(r"</?s>|<(?:pad|eos|bos)>|<\|(?:im_end|endoftext)\|>|```\w*")

# A model would read these as tokens of its own, or a grammar as the start of one.
_TAG_LIKE = re.compile(r"<[/|]?[A-Za-z][^<>\s]*>|<(?:loc|seg|patch_index)|<[/|]?\w*$|```|[\r\n]|^\s|\s$")


class Item(NamedTuple):
    """One object to write. `rings` are its numbers in text order: one list, except for a polygon."""

    label: str
    rings: list[list[int]]
    mask_codes: list[int] | None = None


class Found:
    """The sound objects of one text, and its faults. Numbers stay in text order."""

    def __init__(self, limits: tuple[float, float]) -> None:
        self.limits = limits
        self.reset()

    def reset(self) -> None:
        self.numbers: list[float] = []
        self.labels: list[str] = []
        self.points: list[int] = []  # the objects that are points, held as boxes of no size
        self.ring_lengths: list[int] = []
        self.ring_counts: list[int] = []
        self.mask_codes: dict[int, list[float]] = {}
        self.problems: list[Problem] = []

    def fault(self, position: int, message: str) -> None:
        self.problems.append(Problem(position, f"character {position}: {message}"))

    def box(self, position: int, values: Sequence[float], label: str) -> bool:
        if len(values) != 4:
            self.fault(position, f"expected 4 numbers for a box, got {len(values)}")
        elif 0 <= values[0] <= values[2] <= self.limits[0] and 0 <= values[1] <= values[3] <= self.limits[1]:
            self.numbers += values
            self.labels.append(label)
            return True
        elif self._inside(position, values):
            self.fault(position, f"the box {_shown(values)} is inverted")
        return False

    def point(self, position: int, values: Sequence[float], label: str) -> None:
        if len(values) != 2:
            self.fault(position, f"expected 2 numbers for a point, got {len(values)}")
        elif self._inside(position, values):
            self.points.append(len(self.labels))
            self.box(position, [*values, *values], label)

    def polygon(self, position: int, rings: Sequence[Sequence[float]], label: str) -> None:
        for ring in rings:
            if len(ring) < 6 or len(ring) % 2:
                return self.fault(position, f"expected three or more x, y pairs for a ring, got {len(ring)} numbers")
            if not self._inside(position, ring):
                return None
        for ring in rings:
            self.numbers += ring
            self.ring_lengths.append(len(ring) // 2)
        self.ring_counts.append(len(rings))
        return self.labels.append(label)

    def _inside(self, position: int, values: Sequence[float]) -> bool:
        for i, value in enumerate(values):
            if not 0 <= value <= self.limits[i % 2]:
                found = "something that is not a number" if value != value else f"{value:g}"
                self.fault(position, f"expected a coordinate from 0 to {self.limits[i % 2]:g}, got {found}")
                return False
        return True


class Grammar(Protocol):
    @property
    def empty(self) -> str:
        """The answer for no objects."""

    def read(self, text: str, found: Found) -> None:
        """Add every object and every fault, in time that is linear in the text."""

    def write(self, items: list[Item]) -> str: ...


def number(text: str) -> float:
    """NaN for what is not one, which no range holds."""
    try:
        return float(text)
    except ValueError:
        return float("nan")


def without_control(text: str) -> str:
    """Without the tokens that start and end an answer, and without code fences."""
    return _CONTROL.sub("", text) if "<" in text or "`" in text else text


def check_labels(items: list[Item], separator: str | None = None) -> None:
    """For grammars that have no way to escape a label."""
    for i, (label, _, _) in enumerate(items):
        if _TAG_LIKE.search(label) or (separator and separator in label):
            also = f", {separator!r}" if separator else ""
            raise ValueError(
                f"object {i}: this format cannot hold the label {label!r:.80}. It has no escape for a <tag>{also}, "
                "a line break or a space at either end. Rename it, or use a JSON format."
            )


def _shown(values: Sequence[float]) -> str:
    return f"({', '.join(f'{value:g}' for value in values)})"
