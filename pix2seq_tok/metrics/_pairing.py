"""Which true and which found objects may belong together, and choosing among those pairs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import shapely

from .._base.checks import Bools, Floats, Ints
from .._base.names import numbered
from ..columns._objects import Objects

Images = Sequence[Objects]

FEW_PAIRS = 4096  # up to here, trying every pair is quicker than building an index
_SLACK = 1e-9  # so that rounding does not decide an overlap that is exactly at the threshold


class Candidates(NamedTuple):
    """Pairs of a true and a found object, with how well each pair agrees."""

    true: Ints
    found: Ints
    overlaps: Floats

    def only(self, kept: Bools | Ints) -> "Candidates":
        return Candidates(self.true[kept], self.found[kept], self.overlaps[kept])

    def reaching(self, least: float) -> "Candidates":
        return self.only(self.overlaps >= least * (1 - _SLACK))

    @staticmethod
    def join(parts: Sequence["Candidates"]) -> "Candidates":
        return parts[0] if len(parts) == 1 else Candidates(*map(np.concatenate, zip(*parts, strict=True)))


def images_of(truths: Images, founds: Images) -> Iterator[tuple[Objects, Objects]]:
    if isinstance(truths, Objects) or isinstance(founds, Objects):
        raise ValueError("Pass one Objects an image, in two sequences. For one image, pass [truth] and [found].")
    if len(truths) != len(founds):
        raise ValueError(f"Got predictions for {len(founds)} images and truth for {len(truths)}. Pass one each.")
    for number, (truth, found) in enumerate(zip(truths, founds, strict=True)):
        check_frames(truth, found, f"image {number}: ")
        yield truth, found


def check_frames(truth: Objects, found: Objects, place: str = "") -> None:
    if not isinstance(truth, Objects) or not isinstance(found, Objects):
        raise ValueError(f"{place}Expected two Objects, got {type(truth).__name__} and {type(found).__name__}.")
    if (truth.width, truth.height) != (found.width, found.height) and len(truth) and len(found):
        raise ValueError(
            f"{place}The truth is for {truth.width:g}x{truth.height:g}, but the predictions are for "
            f"{found.width:g}x{found.height:g}. Map them back with Augment.restore or Objects.resized."
        )


def classes(truth: Objects, found: Objects) -> tuple[Ints, Ints]:
    """Numbers that are equal for objects of one class. Where either side names no classes, all are equal."""
    if truth.labels is not None and found.labels is not None:
        return truth.labels, found.labels
    if truth.texts is not None and found.texts is not None:
        ours, theirs = numbered(truth.texts, found.texts)
        return np.array(ours, np.int64), np.array(theirs, np.int64)
    if all(len(side) and (side.labels is not None or any(side.texts or ())) for side in (truth, found)):
        raise ValueError(
            "One side has labels and the other texts, so their classes cannot be compared. Give both the same: "
            "formats.from_text(..., class_names=) fills labels, and replace(labels=None, texts=None) ignores classes."
        )
    return np.zeros(len(truth), np.int64), np.zeros(len(found), np.int64)


def touching(ours: Floats, theirs: Floats, kinds: tuple[Ints, Ints]) -> tuple[Ints, Ints]:
    """The pairs of one class whose boxes meet."""
    if len(ours) * len(theirs) <= FEW_PAIRS:
        meet = ((ours[:, None, :2] <= theirs[:, 2:]) & (theirs[:, :2] <= ours[:, None, 2:])).all(axis=2)
        first, second = np.nonzero(meet)
    else:
        first, second = shapely.STRtree(shapely.box(*theirs.T)).query(shapely.box(*ours.T))
    same = kinds[0][first] == kinds[1][second]
    return first[same], second[same]


def grown(boxes: Floats, margins: Any) -> Floats:
    return np.asarray(boxes + np.multiply.outer(margins, [-1, -1, 1, 1]))


def separated(pairs: Candidates, ours: int, theirs: int, size: int) -> Iterator[tuple[Ints, Ints, Candidates]]:
    """So many true and found objects, with their pairs, in parts of about `size` objects that no pair joins."""
    if ours + theirs <= size:
        yield np.arange(ours), np.arange(theirs), pairs
        return
    leaders = list(range(ours + theirs))

    def leader(one: int) -> int:
        while leaders[one] != one:
            leaders[one] = leaders[leaders[one]]
            one = leaders[one]
        return one

    for one, other in zip(pairs.true.tolist(), pairs.found.tolist(), strict=True):
        leaders[leader(ours + other)] = leader(one)
    joined = np.array([leader(one) for one in range(ours + theirs)])
    parts = np.unique(np.sort(joined).searchsorted(joined) // size, return_inverse=True)[1]

    def members(own: Ints) -> list[Ints]:
        return np.split(own.argsort(kind="stable"), np.bincount(own, minlength=parts.max() + 1).cumsum()[:-1])

    for true, found, chosen in zip(*map(members, (parts[:ours], parts[ours:], parts[pairs.true])), strict=True):
        yield true, found, pairs.only(chosen)


def one_to_one(candidates: Candidates, scores: Floats | None = None) -> dict[int, int]:
    """As many pairs as there can be, as {true: found}. Better overlaps choose first, and then higher scores."""
    true, found, overlaps = candidates
    ours, theirs = true.tolist(), found.tolist()
    if len(set(ours)) == len(set(theirs)) == len(ours):
        return dict(zip(ours, theirs, strict=True))
    order = np.lexsort([found, true, *([] if scores is None else [-scores[found]]), -overlaps])
    choices: dict[int, list[int]] = defaultdict(list)
    partners: dict[int, int] = {}
    owners: dict[int, int] = {}
    for one, other in zip(true[order].tolist(), found[order].tolist(), strict=True):
        choices[one].append(other)
        if one not in partners and other not in owners:
            partners[one], owners[other] = other, one
    dead_ends: set[int] = set()
    for one in choices:
        if one not in partners:
            _make_room(one, choices, partners, owners, dead_ends)
    return partners


def _make_room(
    start: int, choices: dict[int, list[int]], partners: dict[int, int], owners: dict[int, int], dead_ends: set[int]
) -> None:
    """Pair `start` by moving others to their next choices, along the shortest chain that ends at a free object."""
    wanted_by: dict[int, int] = {}
    queue = [start]
    for one in queue:
        for other in choices[one]:
            if other in wanted_by or other in dead_ends:
                continue
            wanted_by[other] = one
            if other in owners:
                queue.append(owners[other])
                continue
            free: int | None = other
            while free is not None:
                taker = owners[free] = wanted_by[free]
                released = partners.get(taker)
                partners[taker] = free
                free = released
            return
    dead_ends.update(wanted_by)
