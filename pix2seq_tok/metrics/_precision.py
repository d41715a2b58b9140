"""Average precision, and precision and recall against the score threshold, from a dataset's table of overlaps."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._base import ragged
from .._base.checks import Bools, Floats, Ints
from ._pairing import Overlaps, pair
from ._table import Table

OVERLAP_THRESHOLDS = np.linspace(0.5, 0.95, 10)
RECALL_STEPS = np.linspace(0, 1, 101)
# COCO's ranges of area, in square pixels. Both ends belong to a range.
AREAS = {"all": (0, 1e10), "small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, 1e10)}


class AveragePrecision:
    """COCO's AP, to the digit of pycocotools' COCOeval, which tries every pair of an image in Python."""

    def __init__(self, table: Table, image_ids: Sequence[int | str], limit: int | None) -> None:
        """`limit` is how many predictions of a class in an image are looked at."""
        self._table = table
        # pycocotools breaks ties of score by image id, and then by the order given.
        by_id = sorted(range(len(image_ids)), key=lambda i: (isinstance(image_ids[i], str), image_ids[i]))
        images = ragged.owners(table.predicted_offsets)
        labels = table.predictions.labels
        order = np.lexsort([np.argsort(by_id)[images], -table.predictions.scores])
        self._priorities = -np.argsort(order).astype(float)
        if limit is not None:
            order = order[_ranks_in_groups(images[order] * table.class_count + labels[order]) < limit]
        can_match = order[~table.predictions.is_flat[order]]
        self._overlaps = table.overlaps.only(np.isin(table.overlaps.predicted, can_match))
        self._order = order[labels[order].argsort(kind="stable")]  # class by class, the best first

    def precision(self, size: str = "all") -> Floats:
        """(overlap thresholds, classes, recall steps). It is NaN for a class without true objects of this size."""
        truth = self._table.truth
        predictions = self._table.predictions
        low, high = AREAS[size]
        ignored = truth.optional | (truth.areas < low) | (truth.areas > high)
        of_this_size = (predictions.areas >= low) & (predictions.areas <= high)
        true_counts = np.bincount(truth.labels[~ignored], minlength=self._table.class_count)

        result = np.full((len(OVERLAP_THRESHOLDS), len(true_counts), len(RECALL_STEPS)), np.nan)
        for row, threshold in enumerate(OVERLAP_THRESHOLDS if true_counts.any() else ()):
            is_hit, is_excused = self._judge(threshold, ignored)
            counted = self._order[(is_hit | (of_this_size & ~is_excused))[self._order]]
            bounds = predictions.labels[counted].searchsorted(np.arange(len(true_counts) + 1))
            for label in np.flatnonzero(true_counts):
                hits = is_hit[counted[bounds[label] : bounds[label + 1]]]
                result[row, label] = _interpolated_precision(hits, true_counts[label])
        return result

    def _judge(self, threshold: float, ignored: Bools) -> tuple[Bools, Bools]:
        """Which predictions are hits, and which of the rest match an ignored object and so are no false alarms."""
        overlaps = self._overlaps.only(self._overlaps.values >= threshold)
        is_hit = np.zeros(len(self._priorities), bool)
        is_hit[pair(overlaps.only(~ignored[overlaps.true]), self._priorities, greedy=True).predicted] = True

        rest = overlaps.only(ignored[overlaps.true] & ~is_hit[overlaps.predicted])
        # An object that may be matched many times is a new one to each prediction.
        copies = len(ignored) + np.arange(len(rest.true))
        rest = rest._replace(true=np.where(self._table.truth.reusable[rest.true], copies, rest.true))
        is_excused = np.zeros(len(is_hit), bool)
        is_excused[pair(rest, self._priorities, greedy=True).predicted] = True
        return is_hit, is_excused


def _ranks_in_groups(groups: Ints) -> Ints:
    """For each entry, how many of its group come before it."""
    order = groups.argsort(kind="stable")
    ranks = np.empty(len(groups), np.int64)
    ranks[order] = np.arange(len(groups)) - groups[order].searchsorted(groups[order])
    return ranks


def _interpolated_precision(hits: Bools, true_count: int) -> Floats:
    """At each step of recall, the best precision at that recall or more. `hits` are in the order of their scores."""
    found = np.cumsum(hits)
    precision = found / np.arange(1, len(hits) + 1)
    best_from_here = np.maximum.accumulate(precision[::-1])[::-1]
    return np.append(best_from_here, 0.0)[np.searchsorted(found / true_count, RECALL_STEPS)]


def mean_precision(precision: Floats) -> float | None:
    """The mean over the classes that have true objects, or None if none has."""
    known = precision[~np.isnan(precision)]
    return float(known.mean()) if known.size else None


class Outcomes(NamedTuple):
    """What became of the predictions at one overlap threshold, with no limit on their number."""

    hits: Overlaps
    is_hit: Bools
    is_counted: Bools  # a hit or a false alarm: not blank, and not merely a match of an optional object


def outcomes(table: Table, threshold: float, min_score: float = -np.inf) -> Outcomes:
    predictions = table.predictions
    claims = ~predictions.is_blank & (predictions.scores >= min_score)
    overlaps = table.overlaps.only(claims[table.overlaps.predicted]).reaching(threshold)
    optional = table.truth.optional[overlaps.true]
    hits = pair(overlaps.only(~optional), predictions.scores)
    is_hit = np.zeros(len(claims), bool)
    is_hit[hits.predicted] = True
    is_excused = np.zeros(len(claims), bool)
    is_excused[overlaps.predicted[optional]] = True
    return Outcomes(hits, is_hit, is_hit | (claims & ~is_excused))


class Sweep(NamedTuple):
    """The figures of the predictions that score `thresholds[i]` or more. Thresholds fall."""

    thresholds: Floats
    precision: Floats
    recall: Floats
    f1: Floats

    def best_threshold(self) -> float:
        """That of the best F1, and of several the lowest. It is 0 if nothing was predicted."""
        return float(self.thresholds[::-1][self.f1[::-1].argmax()]) if len(self.f1) else 0.0


def sweep_scores(table: Table) -> Sweep:
    """At an overlap of 0.5, with each score that a prediction has for a threshold."""
    _, is_hit, is_counted = outcomes(table, OVERLAP_THRESHOLDS[0])
    order = np.argsort(-table.predictions.scores, kind="stable")
    scores = table.predictions.scores[order]
    last_of_score = np.flatnonzero(np.diff(scores, append=-np.inf))
    hits = np.cumsum(is_hit[order])[last_of_score]
    predicted_counts = np.cumsum(is_counted[order])[last_of_score]
    true_count = int(np.count_nonzero(~table.truth.optional))
    return Sweep(
        thresholds=scores[last_of_score],
        precision=hits / predicted_counts.clip(1),
        recall=hits / max(true_count, 1),
        f1=2 * hits / (true_count + predicted_counts).clip(1),
    )
