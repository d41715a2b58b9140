"""One image's predictions, paired with its truth."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._base.checks import Ints
from ..columns._objects import Objects
from ._overlaps import candidates, kinds_of, present
from ._pairing import check_frames, one_to_one


@dataclass(frozen=True, eq=False)
class Match:
    """The result of `match`. `pairs` is (M, 2): the index of a true object and of the found one, in the truth's order.

    All three figures are 1 where there was nothing to find and nothing was found, and otherwise 0 without a pair.
    """

    precision: float
    recall: float
    f1: float
    pairs: Ints


def match(
    truth: Objects,
    found: Objects,
    *,
    iou: float = 0.5,
    task: str | None = None,
    distance: float | None = None,
    sigmas: Any = None,
) -> Match:
    """Pair one image's true and found objects one to one, in as many pairs as possible.

    A pair is of one class, by `labels` or else by `texts`, and overlaps by `iou` or more. `task` names the geometry,
    by default the most detailed that both sides have. Keypoints overlap by OKS, with `sigmas`. A point matches a true
    point within `distance` pixels, by default `1 - iou` times 5% of the image's diagonal; where the truth has no
    points, it matches a shape that it lies in. Objects that lack the geometry are not counted.

    >>> truth = Objects(boxes=[[0, 0, 4, 4], [5, 5, 9, 9]], labels=[0, 1], width=10, height=10)
    >>> result = match(truth, Objects(boxes=[[5, 5, 9, 8]], labels=[1], width=10, height=10))
    >>> result.precision, result.recall, result.pairs.tolist()
    (1.0, 0.5, [[1, 0]])
    """
    check_frames(truth, found)
    if not 0 < iou <= 1:
        raise ValueError(f"iou must be above 0 and at most 1, got {iou}.")
    if distance is not None and not 0 < distance < np.inf:
        raise ValueError(f"distance must be a number of pixels above 0, got {distance}.")
    wanted, given, partners = len(truth), len(found), {}
    if wanted and given:
        task = task or _shared(truth, found)
        partners = one_to_one(candidates(truth, found, task, iou, distance, sigmas), found.scores)
    if task not in (None, "boxes"):
        wanted, given = int(present(truth, task).sum()), int(present(found, task).sum())
    pairs = np.array(sorted(partners.items()), np.int64).reshape(-1, 2)
    return Match(*rates(len(pairs), wanted, given), pairs)


def rates(pairs: int, wanted: int, given: int) -> tuple[float, float, float]:
    """Precision, recall and F1."""
    if not pairs:
        return (0.0, 0.0, 0.0) if wanted or given else (1.0, 1.0, 1.0)
    return pairs / given, pairs / wanted, 2 * pairs / (wanted + given)


def _shared(truth: Objects, found: Objects) -> str:
    ours, theirs = kinds_of(truth), kinds_of(found)
    for name in ours:
        if name in theirs:
            return name
    if not ours or not theirs or ours == ["points"]:
        raise ValueError(f"The truth has {ours or 'no geometry'} and the predictions {theirs or 'no geometry'}.")
    return "points" if theirs == ["points"] else "boxes"
