"""Which true objects lie near a prediction, in memory that grows with the number of objects and not of pairs."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import shapely

from .._base.checks import Floats, Ints

_FEW_PAIRS = 10_000  # up to here, trying every pair is quicker than building an index
_CHUNK = 64  # predictions whose pairs are in memory at one time


class Budget(NamedTuple):
    """A prediction is compared with at most its share of an image's `pairs`, or with `nearest` if that is more."""

    pairs: int
    nearest: int


USUAL = Budget(pairs=250_000, nearest=100)
# Lines are compared by widening and intersecting them, which costs a hundred times as much as boxes do.
FOR_LINES = Budget(pairs=20_000, nearest=8)


def neighbours(
    true_boxes: Floats, predicted_boxes: Floats, margins: Floats | float = 0.0, budget: Budget = USUAL
) -> Iterator[tuple[Ints, Ints]]:
    """Yield, in chunks, the indices of true boxes and of predicted boxes that come within `margins` of them.

    A prediction that is near more true boxes than the budget allows gets those whose corners are nearest to its own.
    """
    reach = true_boxes + np.multiply.outer(margins, [-1, -1, 1, 1])  # (N, 4)
    if len(true_boxes) * len(predicted_boxes) <= _FEW_PAIRS:
        starts_before = reach[:, None, :2] <= predicted_boxes[:, 2:]  # (N, M, 2)
        ends_after = reach[:, None, 2:] >= predicted_boxes[:, :2]
        true, predicted = np.nonzero((starts_before & ends_after).all(axis=2))
        yield true, predicted
        return

    limit = max(budget.nearest, budget.pairs // len(predicted_boxes))
    box_tree = shapely.STRtree(shapely.box(*reach.T))
    corner_tree = _lazy_tree(true_boxes)
    for start in range(0, len(predicted_boxes), _CHUNK):
        chunk = predicted_boxes[start : start + _CHUNK]
        predicted, true = box_tree.query(shapely.box(*chunk.T))
        crowded = np.bincount(predicted, minlength=len(chunk)) > limit
        if crowded.any():
            _, nearest = corner_tree().query(chunk[crowded], k=limit)  # (crowded predictions, limit)
            kept = ~crowded[predicted]
            true = np.concatenate([true[kept], nearest.ravel()])
            predicted = np.concatenate([predicted[kept], np.flatnonzero(crowded).repeat(limit)])
        yield true, predicted + start


def _lazy_tree(boxes: Floats) -> Callable[[], Any]:
    """SciPy takes longer to import than most images take to score, so the tree is built only if it is needed."""

    @cache
    def tree() -> Any:
        from scipy.spatial import KDTree

        return KDTree(boxes)

    return tree
