"""What each predicted object earns in the reward: its overlap for a hit, and less for a miss, the further the less."""

from itertools import product

import numpy as np

from .._base.checks import Floats, Ints
from ..columns import Objects
from ._match import image_overlaps, shared_geometry
from ._neighbours import neighbours
from ._overlaps import column_for, same_class
from ._pairing import Overlaps, pair

_ANY_OVERLAP = 1e-6
# The share of the least hit's credit that nearness alone can earn. It is small so that blind guesses earn little.
_NEARNESS_SHARE = 0.1


def credits(truth: Objects, predicted: Objects, iou: float, task: str | None) -> Floats:
    """One credit from 0 to 1 for each prediction. No true object pays twice."""
    overlaps = _class_overlaps(truth, predicted, _ANY_OVERLAP, task)
    possible_hits = overlaps.reaching(iou)
    hits = pair(_best_fits(possible_hits, truth, predicted))
    earned = np.zeros(len(predicted))
    earned[hits.predicted] = hits.values

    # A second hit on one true object is a copy, so it does not try its luck with the others.
    is_miss = ~np.isin(np.arange(len(predicted)), possible_hits.predicted)
    if is_miss.any() and len(hits.true) < len(truth):
        misses = _miss_credits(truth, predicted, overlaps, iou)
        misses = misses.only(is_miss[misses.predicted]).without(hits)
        misses = pair(_without_copies(misses, predicted, iou, task), greedy=True)
        np.maximum.at(earned, misses.predicted, misses.values)
    return earned


def _class_overlaps(truth: Objects, predicted: Objects, min_overlap: float, task: str | None) -> Overlaps:
    """The pairs of one class that overlap, by the rules of `match`."""
    parts = []
    for (true_indices, true_part), (indices, part) in product(_by_shape(truth), _by_shape(predicted)):
        if tasks := _tasks(true_part, part, task):
            table = image_overlaps(true_part, part, tasks, min_overlap)
            parts.append(Overlaps(true_indices[table.true], indices[table.predicted], table.values))
    overlaps = Overlaps.join(parts)
    return overlaps.only(same_class(truth, predicted, overlaps))


def _tasks(truth: Objects, predicted: Objects, task: str | None) -> list[str]:
    """The geometry to compare. There is none where `match` would refuse, as for a box against a true point."""
    if task is None:
        is_point_missed = list(truth.geometry()) == ["points"] and predicted.points is None
        return [] if is_point_missed else shared_geometry(truth, predicted)
    truth_has_it = task == "points" or column_for(truth, task) is not None
    return [task] if truth_has_it and column_for(predicted, task) is not None else []


def _by_shape(objects: Objects) -> list[tuple[Ints, Objects]]:
    """The objects of an answer that mixes shapes, apart, each with only the shape that it was written as.

    `from_text` gives the points of such an answer boxes of no size, and every other shape a box and a centre.
    """
    geometry = objects.geometry()
    if len(geometry) < 2 or objects.spans is None or not geometry.keys() <= {"boxes", "points", "polygons"}:
        return [(np.arange(len(objects)), objects)]
    written_as = np.full(len(objects), "boxes", object)
    if objects.points is not None:
        written_as[(_extents(objects) == np.tile(objects.points, 2)).all(axis=1)] = "points"
    if objects.polygons is not None:
        written_as[geometry["polygons"].present()] = "polygons"

    parts = []
    for name in geometry:
        indices = np.flatnonzero(written_as == name)
        others = dict.fromkeys(geometry.keys() - {name})
        parts.append((indices, objects[indices].replace(**others)))
    return parts


def _best_fits(hits: Overlaps, truth: Objects, predicted: Objects) -> Overlaps:
    """Each prediction may claim only what it fits best, so that a copy cannot take a neighbour."""
    hits = hits.only(hits.values == _highest(hits.predicted, hits.values)[hits.predicted])
    if len(np.unique(hits.predicted)) == len(hits.predicted):
        return hits

    # Some fit several equally, as a click does where two boxes overlap. Exact copies must all choose the same one.
    # They keep several choices only where the truth has copies too.
    true_shapes = np.unique(_extents(truth), axis=0, return_inverse=True)[1].ravel()[hits.true]
    _, shapes, counts = np.unique(_extents(predicted), axis=0, return_inverse=True, return_counts=True)
    is_single = counts[shapes.ravel()] == 1
    return hits.only(is_single[hits.predicted] | (true_shapes == _highest(hits.predicted, true_shapes)[hits.predicted]))


def _miss_credits(truth: Objects, predicted: Objects, overlaps: Overlaps, iou: float) -> Overlaps:
    """The pairs of one class, near or far. The credit rises with nearness and with overlap, and is `iou` at a hit.

    A pair that overlaps is listed twice, and its higher value counts.
    """
    true_boxes = _extents(truth)
    predicted_boxes = _extents(predicted)
    diagonal = float(np.hypot(truth.width, truth.height))
    apart = Overlaps.join(
        Overlaps(true, prediction, np.zeros(len(true)))
        for true, prediction in neighbours(true_boxes, predicted_boxes, diagonal)
    )
    pairs = Overlaps.join([overlaps, apart.only(same_class(truth, predicted, apart))])

    offsets = true_boxes[pairs.true] - predicted_boxes[pairs.predicted]  # (pairs, 4): two corners
    corner_distances = np.sqrt((offsets**2).sum(axis=1) / 2)  # the root mean square of the two
    nearness = (1 - corner_distances / diagonal).clip(0)
    discounted = pairs.values**2 / iou  # a blind guess often overlaps a little
    return pairs._replace(values=discounted + _NEARNESS_SHARE * nearness * (iou - discounted))


def _without_copies(misses: Overlaps, predicted: Objects, iou: float, task: str | None) -> Overlaps:
    """Without the predictions that would be a hit on a better one of these."""
    indices = np.unique(misses.predicted)
    if len(indices) < 2:
        return misses
    best_first = indices[np.argsort(-_highest(misses.predicted, misses.values)[indices], kind="stable")]
    ranked = predicted[best_first]
    alike = _class_overlaps(ranked, ranked, iou, task)
    copies = best_first[alike.predicted[alike.true < alike.predicted]]
    return misses.only(~np.isin(misses.predicted, copies))


def _highest(groups: Ints, values: Floats | Ints) -> Floats:
    """For each group number, the highest of its values."""
    highest = np.full(groups.max(initial=-1) + 1, -np.inf)
    np.maximum.at(highest, groups, values)
    return highest


def _extents(objects: Objects) -> Floats:
    extents = objects.extents()
    assert extents is not None  # the reward refuses a format without geometry
    return extents
