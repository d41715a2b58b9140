"""The one pairing of true and predicted objects, which every score uses."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from .._base.checks import Bools, Floats, Ints

_SLACK = 1e-9  # so that rounding does not decide an overlap that is exactly at a threshold


class Overlaps(NamedTuple):
    """A sparse table: the index of a true object, that of a prediction, and how well the two agree."""

    true: Ints
    predicted: Ints
    values: Floats

    def only(self, kept: Bools | Ints) -> "Overlaps":
        return Overlaps(self.true[kept], self.predicted[kept], self.values[kept])

    def reaching(self, threshold: float) -> "Overlaps":
        return self.only(self.values >= threshold * (1 - _SLACK))

    def without(self, paired: "Overlaps") -> "Overlaps":
        """The rows whose two objects are both still free."""
        return self.only(~np.isin(self.true, paired.true) & ~np.isin(self.predicted, paired.predicted))

    @staticmethod
    def join(parts: Iterable["Overlaps"]) -> "Overlaps":
        empty = Overlaps(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))
        return Overlaps(*(np.concatenate(arrays) for arrays in zip(empty, *parts, strict=True)))


def pair(overlaps: Overlaps, scores: Floats | None = None, *, greedy: bool = False) -> Overlaps:
    """Choose rows of the table so that no object is in two.

    Higher scores choose first, and among equal scores better overlaps. That alone is COCO's rule, `greedy`. Otherwise
    a prediction that finds its choices taken moves others on to their next choices (Kuhn's augmenting paths). The
    predictions above any score are then in as many pairs as they can be, so one pairing serves every score threshold.
    """
    true, predicted, values = overlaps
    if len(set(true.tolist())) == len(set(predicted.tolist())) == len(true):  # nothing is contested
        return overlaps
    row_scores = np.zeros(len(true)) if scores is None else scores[predicted]
    tie_breaker = -true if greedy else true  # of equal overlaps, pycocotools takes the last
    order = np.lexsort([predicted, tie_breaker, -values, -row_scores])
    rows = zip(row_scores[order].tolist(), true[order].tolist(), predicted[order].tolist(), strict=True)

    pairing = _Pairing()
    for _, tied_rows in groupby(rows, key=itemgetter(0)):
        turned_away = []
        for _, true_index, prediction in tied_rows:
            if not pairing.offer(prediction, true_index):
                turned_away.append(prediction)
        if not greedy:
            for prediction in dict.fromkeys(turned_away):
                pairing.make_room(prediction)

    partners = np.full(predicted.max() + 1, -1)
    partners[list(pairing.truth_of)] = list(pairing.truth_of.values())
    return overlaps.only(partners[predicted] == true)


class _Pairing:
    def __init__(self) -> None:
        self.truth_of: dict[int, int] = {}
        self.prediction_of: dict[int, int] = {}
        self.choices: dict[int, list[int]] = defaultdict(list)  # each prediction's true objects, the best first
        self.dead_ends: set[int] = set()  # true objects from which no chain leads to a free one

    def offer(self, prediction: int, true: int) -> bool:
        """Pair the two if both are free, and say whether the prediction has a partner now."""
        self.choices[prediction].append(true)
        if prediction not in self.truth_of and true not in self.prediction_of:
            self.truth_of[prediction] = true
            self.prediction_of[true] = prediction
        return prediction in self.truth_of

    def make_room(self, start: int) -> None:
        """Pair the prediction `start`, along the shortest chain of moves that ends at a free true object."""
        if start in self.truth_of:
            return
        wanted_by: dict[int, int] = {}
        queue = [start]
        for prediction in queue:
            for true in self.choices[prediction]:
                if true in wanted_by or true in self.dead_ends:
                    continue
                wanted_by[true] = prediction
                if true not in self.prediction_of:
                    self._move_along(true, wanted_by)
                    return
                queue.append(self.prediction_of[true])
        self.dead_ends.update(wanted_by)

    def _move_along(self, free: int | None, wanted_by: dict[int, int]) -> None:
        while free is not None:
            prediction = wanted_by[free]
            released = self.truth_of.get(prediction)
            self.truth_of[prediction] = free
            self.prediction_of[free] = prediction
            free = released
