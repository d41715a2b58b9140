"""What a syntax finds in an answer. Every group of coordinates ends here, as an object or as a problem."""

import math
import re
from collections.abc import Sequence
from typing import Any

from .._base.errors import Problem
from ._answer import DIGIT, GROUP
from ._numbers import Scale

Span = tuple[int, int]

_OVERSHOOT = 0.1  # of a side: a box further out than this is on another scale, and clipping would hide that
_NO_BOX = [math.nan] * 4


class Found:
    """The sound objects of one text, in bins and in the text's order of axes, and its faults."""

    def __init__(self, scale: Scale) -> None:
        self.scale = scale
        self.labels: list[str] = []
        self.spans: Any = []  # a start and a stop for each object
        self.boxes: Any = []  # four for each object
        # What only some objects have, by their number:
        self.points: dict[int, list[float]] = {}
        self.rings: dict[int, list[list[float]]] = {}
        self.mask_codes: dict[int, list[float]] = {}
        self.scores: dict[int, float] = {}
        self.problems: list[Problem] = []
        self.says_none = False
        self.accounted: list[Span] = []  # text that was read as coordinates or as a label
        self._broken: list[Span] = []

    def fault(self, position: int, message: str, stop: int | None = None) -> None:
        """With `stop`, this also stands for the first group of coordinates that is left unread up to there."""
        self.problems.append(Problem(position, f"character {position}: {message}"))
        if stop is not None:
            self._broken.append((position, stop))

    def box(self, span: Span, words: Sequence[str], label: str, *, clip: bool = False) -> bool:
        """With `clip`, a box that reaches a little outside the image is kept, and reported too."""
        if len(words) != 4:
            self.fault(span[0], f"expected 4 numbers for a box, got {len(words)}")
        elif values := self._values(span[0], words, clip):
            if values[0] <= values[2] and values[1] <= values[3]:
                return self._add(span, label, values)
            self.fault(span[0], f"the box ({', '.join(words):.80}) is inverted")
        return False

    def point(self, span: Span, words: Sequence[str], label: str, *, of_last: bool = False) -> bool:
        if len(words) != 2:
            self.fault(span[0], f"expected 2 numbers for a point, got {len(words)}")
        elif values := self._values(span[0], words):
            self.points[len(self.labels) - of_last] = values
            return of_last or self._add(span, label, _NO_BOX)
        return False

    def polygon(self, span: Span, rings: Sequence[Sequence[str]], label: str) -> bool:
        read = []
        for ring in rings:
            if len(ring) < 6 or len(ring) % 2:
                self.fault(span[0], f"expected three or more x, y pairs for a ring, got {len(ring)} numbers")
                return False
            read.append(self._values(span[0], ring))
            if not read[-1]:
                return False
        self.rings[len(self.labels)] = read
        return self._add(span, label, _NO_BOX)

    def report_unread(self, text: str) -> None:
        """Report each group of coordinates, in any spelling, that the syntax has not accounted for."""
        broken, end = sorted(self._broken, reverse=True), 0
        for start, stop in [*sorted(self.accounted), (len(text), len(text))]:
            for group in GROUP.finditer(text, end, start) if start > end and DIGIT.search(text, end, start) else ():
                while broken and broken[-1][1] <= group.start():
                    broken.pop()
                if broken and broken[-1][0] <= group.start():
                    broken.pop()
                elif not self._states_the_scale(group):
                    self.fault(
                        group.start(), f"{group[0]!r:.60} looks like coordinates, but is no object of this format"
                    )
            end = max(end, stop)

    def _states_the_scale(self, group: re.Match[str]) -> bool:
        """Such as "from [0, 1000]", or the image's size."""
        if group[1] is None or group[3] is not None:
            return False
        scale, pair = self.scale, (number(group[1]), number(group[2]))
        tops = (top / 10**scale.rule.decimals for bins in scale.bins for top in (bins - 2, bins - 1, bins))
        return pair in (scale.size, scale.size[::-1], scale.bins, (0, 1)) or (pair[0] == 0 and pair[1] in tops)

    def _add(self, span: Span, label: str, box: list[float]) -> bool:
        self.spans += span
        self.labels.append(label)
        self.boxes += box
        return True

    def _values(self, position: int, words: Sequence[str], clip: bool = False) -> list[float]:
        """The bins that the words stand for, or none after a fault."""
        low, high, decimals = self.scale.low, self.scale.high, self.scale.rule.decimals
        values, unit = list(map(number, words)), 10**decimals
        if not decimals and len(values) == 4 and values[2] > 1:  # the usual case, in a third of the time
            x1, y1, x2, y2 = values
            if low[0] <= x1 <= x2 <= high[0] and low[1] <= y1 <= y2 <= high[1]:
                return values
        if 0 < max(values) <= 1 < min(high) / unit and any(len(word.partition(".")[2]) > decimals for word in words):
            self.fault(position, f"expected coordinates up to {max(high) / unit:g}, got fractions of 1")
            return []
        if decimals:
            values = [round(value * unit, 9) for value in values]
        for i, value in enumerate(values):
            if not low[i & 1] <= value <= high[i & 1]:
                got = "something that is not a number" if value != value else f"{value / unit:g}"
                kept = self._clipped(values) if clip else []
                wanted = f"a coordinate from {low[i & 1] / unit:g} to {high[i & 1] / unit:g}"
                self.fault(position, f"expected {wanted}, got {got}" + ", a little outside the image" * bool(kept))
                return kept
        return values

    def _clipped(self, box: list[float]) -> list[float]:
        sides = list(zip(box, self.scale.low * 2, self.scale.high * 2, strict=True))
        kept: list[float] = [min(max(value, low), high) for value, low, high in sides]
        near = all(
            abs(value - new) <= _OVERSHOOT * (high - low) for (value, low, high), new in zip(sides, kept, strict=True)
        )
        return kept if near and kept[0] < kept[2] and kept[1] < kept[3] else []


def number(text: str) -> float:
    """NaN for what is not one, which no range holds."""
    try:
        return float(text)
    except ValueError:
        return math.nan
