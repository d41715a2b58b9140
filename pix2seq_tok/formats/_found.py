"""What a syntax finds in an answer. Every group of coordinates ends here, as an object or as a problem."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

from .._base.errors import Problem
from ._answer import DIGIT, GROUP
from ._numbers import Scale

Span = tuple[int, int]  # the first character, and the one after the last

_MAX_OVERSHOOT = 0.1  # of a side: a box further out than this is on another scale, and clipping would hide that
_MIN_RING_NUMBERS = 6
_NO_BOX = [math.nan] * 4


class Found:
    """The valid objects of one text, in bins and in the text's order of axes, and its faults.

    The methods that add an object take its numbers as they were written, and return whether it was valid.
    """

    def __init__(self, scale: Scale) -> None:
        self.scale = scale
        self.labels: list[str] = []
        self.spans: Any = []  # flat: a start and a stop for each object
        self.boxes: Any = []  # flat: four for each object, which are NaN for another shape
        # What only some objects have, by their index:
        self.points: dict[int, list[float]] = {}
        self.rings: dict[int, list[list[float]]] = {}
        self.mask_codes: dict[int, list[float]] = {}
        self.scores: dict[int, float] = {}
        self.problems: list[Problem] = []
        self.says_none = False
        self.read_spans: list[Span] = []  # text that was read as coordinates or as a label
        self._reported_spans: list[Span] = []

    def fault(self, position: int, message: str, stop: int | None = None) -> None:
        """With `stop`, this also stands for the first group of coordinates that is left unread up to there."""
        self.problems.append(Problem(position, f"character {position}: {message}"))
        if stop is not None:
            self._reported_spans.append((position, stop))

    def add_box(self, span: Span, words: Sequence[str], label: str, *, clip: bool = False) -> bool:
        """With `clip`, a box that reaches a little outside the image is kept, and reported too."""
        if len(words) != 4:
            self.fault(span[0], f"expected 4 numbers for a box, got {len(words)}")
            return False
        box = self._bins(span[0], words, clip)
        if not box:
            return False
        if box[0] > box[2] or box[1] > box[3]:
            self.fault(span[0], f"the box ({', '.join(words):.80}) is inverted")
            return False
        self._append(span, label, box)
        return True

    def add_point(self, span: Span, words: Sequence[str], label: str, *, to_last_object: bool = False) -> bool:
        if len(words) != 2:
            self.fault(span[0], f"expected 2 numbers for a point, got {len(words)}")
            return False
        point = self._bins(span[0], words)
        if not point:
            return False
        if not to_last_object:
            self._append(span, label, _NO_BOX)
        self.points[len(self.labels) - 1] = point
        return True

    def add_polygon(self, span: Span, rings: Sequence[Sequence[str]], label: str) -> bool:
        ring_bins = []
        for words in rings:
            if len(words) < _MIN_RING_NUMBERS or len(words) % 2:
                self.fault(span[0], f"expected three or more x, y pairs for a ring, got {len(words)} numbers")
                return False
            bins = self._bins(span[0], words)
            if not bins:
                return False
            ring_bins.append(bins)
        self.rings[len(self.labels)] = ring_bins
        self._append(span, label, _NO_BOX)
        return True

    def report_unread(self, text: str) -> None:
        """Report each group of coordinates, in any spelling, that the syntax has neither read nor reported."""
        reported = sorted(self._reported_spans, reverse=True)  # the next is last
        for group in self._unread_groups(text):
            while reported and reported[-1][1] <= group.start():
                reported.pop()
            if reported and reported[-1][0] <= group.start():
                reported.pop()
            elif not self._states_the_scale(group):
                self.fault(group.start(), f"{group[0]!r:.60} looks like coordinates, but is no object of this format")

    def _unread_groups(self, text: str) -> Iterator[re.Match[str]]:
        position = 0
        for start, stop in [*sorted(self.read_spans), (len(text), len(text))]:
            if start > position and DIGIT.search(text, position, start):
                yield from GROUP.finditer(text, position, start)
            position = max(position, stop)

    def _states_the_scale(self, group: re.Match[str]) -> bool:
        """Whether this is a range, as in "from [0, 1000]", or the image's size."""
        if not is_one_pair(group):
            return False
        scale = self.scale
        pair = (number(group[1]), number(group[2]))
        if pair in (scale.size, scale.size[::-1], scale.bins, (0, 1)):
            return True
        highest = [top / 10**scale.rule.decimals for bins in scale.bins for top in (bins - 2, bins - 1, bins)]
        return pair[0] == 0 and pair[1] in highest

    def _append(self, span: Span, label: str, box: list[float]) -> None:
        self.spans += span
        self.labels.append(label)
        self.boxes += box

    def _bins(self, position: int, words: Sequence[str], clip: bool = False) -> list[float]:
        """The bins that the words stand for, or none after a fault."""
        low = self.scale.low
        high = self.scale.high
        decimals = self.scale.rule.decimals
        values = list(map(number, words))
        if not decimals and len(values) == 4 and values[2] > 1:  # the usual case, in a third of the time
            x1, y1, x2, y2 = values
            if low[0] <= x1 <= x2 <= high[0] and low[1] <= y1 <= y2 <= high[1]:
                return values

        unit = 10**decimals  # bins in 1 of the text
        if 0 < max(values) <= 1 < min(high) / unit and any(len(word.partition(".")[2]) > decimals for word in words):
            self.fault(position, f"expected coordinates up to {max(high) / unit:g}, got fractions of 1")
            return []
        if decimals:
            values = [round(value * unit, 9) for value in values]
        for index, value in enumerate(values):
            axis = index % 2
            if not low[axis] <= value <= high[axis]:
                clipped = self._clipped(values) if clip else []
                got = "something that is not a number" if math.isnan(value) else f"{value / unit:g}"
                if clipped:
                    got += ", a little outside the image"
                self.fault(
                    position, f"expected a coordinate from {low[axis] / unit:g} to {high[axis] / unit:g}, got {got}"
                )
                return clipped
        return values

    def _clipped(self, box: list[float]) -> list[float]:
        """The box within the image, or nothing if it lies far outside or would have no area."""
        clipped: list[float] = []
        for value, low, high in zip(box, self.scale.low * 2, self.scale.high * 2, strict=True):
            inside = min(max(value, low), high)
            is_near = abs(value - inside) <= _MAX_OVERSHOOT * (high - low)  # NaN is not
            if not is_near:
                return []
            clipped.append(inside)
        return clipped if clipped[0] < clipped[2] and clipped[1] < clipped[3] else []


def is_one_pair(group: re.Match[str]) -> bool:
    """Whether a match of `GROUP` is a single pair in brackets."""
    return group[1] is not None and group[3] is None


def number(text: str) -> float:
    """NaN for what is not one, which no range holds."""
    try:
        return float(text)
    except ValueError:
        return math.nan
