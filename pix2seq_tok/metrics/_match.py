"""One image's predictions, paired with its truth."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._base.checks import Floats, Ints
from ..columns import Geometry
from ..columns._objects import Objects
from ._overlaps import candidates
from ._pairing import Candidates, check_frames, one_to_one


@dataclass(frozen=True, eq=False)
class Match:
    """The result of `match`. `pairs` is (M, 2): the index of a true object and of the found one, in the truth's order.

    `overlaps` has each pair's IoU, OKS or closeness.
    All three figures are 1 where there was nothing to find and nothing was found, and otherwise 0 without a pair.
    """

    precision: float
    recall: float
    f1: float
    pairs: Ints
    overlaps: Floats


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

    A pair is of one class, by `labels` or else by `texts`, and overlaps by `iou` or more. Each true object goes by
    its most detailed geometry that the predictions have too. `task` names one geometry, and objects that lack it are
    then not counted. Keypoints overlap by OKS, with `sigmas`, and lines once they are widened by `distance` pixels on
    each side. A point matches a true point within `distance`, or where the truth has no points, a shape that it lies
    in. docs/scores.md gives the defaults.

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
    if not len(truth) or not len(found):
        counts = (_count(side, [task] if task else []) for side in (truth, found))
        return Match(*rates(0, *counts), np.zeros((0, 2), np.int64), np.zeros(0))
    names = [task] if task else _shared(truth, found)
    parts = [candidates(truth, found, name, iou, distance, sigmas) for name in _in_use(truth, names)]
    for i, name in enumerate(names[: len(parts) - 1], 1):
        judged = truth.column(name).present()
        parts[i:] = [part.only(~judged[part.true]) for part in parts[i:]]
    allowed = Candidates.join(parts)
    partners = one_to_one(allowed, found.scores)
    if len(partners) < len(allowed.true):
        chosen = np.full(len(truth), -1)
        chosen[list(partners)] = list(partners.values())
        allowed = allowed.only(chosen[allowed.true] == allowed.found)
    order = allowed.true.argsort()
    figures = rates(len(partners), _count(truth, names), _count(found, names))
    return Match(*figures, np.array(allowed[:2]).T[order], allowed.overlaps[order])


def rates(pairs: int, wanted: int, given: int) -> tuple[float, float, float]:
    """Precision, recall and F1."""
    if not pairs:
        return (0.0, 0.0, 0.0) if wanted or given else (1.0, 1.0, 1.0)
    return pairs / given, pairs / wanted, 2 * pairs / (wanted + given)


def _shared(truth: Objects, found: Objects) -> list[str]:
    """The geometry that both have, the most detailed first, or else the one that both can be turned into."""
    ours, theirs = _details(truth), _details(found)
    if names := [name for name in ours if name in theirs]:
        return sorted(names, key=lambda name: -ours[name])
    if not ours or not theirs or list(ours) == ["points"]:
        held = (", ".join(side) or "no geometry" for side in (ours, theirs))
        raise ValueError("The truth has {} and the predictions {}. Give both one kind of geometry.".format(*held))
    if list(theirs) == ["points"]:
        return ["points"]
    return ["polygons" if min(max(ours.values()), max(theirs.values())) >= Geometry.detail else "boxes"]


def _details(objects: Objects) -> dict[str, int]:
    return {name: kind.detail for name, kind in objects._schema.items() if issubclass(kind, Geometry)}


def _in_use(truth: Objects, names: list[str]) -> list[str]:
    """Up to the first that every true object has."""
    for i, name in enumerate(names[:-1]):
        if truth.column(name).present().all():
            return names[: i + 1]
    return names


def _count(objects: Objects, names: list[str]) -> int:
    """How many objects have any of these geometries, or can be given one."""
    if not names or "boxes" in names or not all(name in objects._schema for name in names):
        return len(objects)
    return int(np.any([objects.column(name).present() for name in names], axis=0).sum())
