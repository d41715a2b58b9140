"""One image's predictions, paired with its truth."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._base.checks import Bools, Floats, Ints
from ..columns import OUTLINE, Objects
from ._inputs import check_image
from ._overlaps import find_overlaps, geometry_names, same_class
from ._pairing import Overlaps, pair


@dataclass(frozen=True, eq=False)
class Match:
    """What became of each object of an image. No object is in two of `pairs`, `wrong_class`, `missed`, `false_alarms`.

    Attributes:
        precision: The share of the predictions that are hits.
        recall: The share of the true objects that were hit.
        f1: Their harmonic mean. All three are 1 where there was nothing to find and nothing was predicted.
        pairs: (M, 2), the hits: the index of a true object and of its prediction, in the truth's order.
        overlaps: (M,), each hit's IoU, OKS or closeness.
        wrong_class: (K, 2), pairs that would be hits but for the predicted class.
        missed: The indices of the other true objects.
        false_alarms: The indices of the other predictions.
    """

    precision: float
    recall: float
    f1: float
    pairs: Ints
    overlaps: Floats
    wrong_class: Ints
    missed: Ints
    false_alarms: Ints

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A match that version 0.1 saved has its hits alone, and None for the lists of errors."""
        self.__dict__.update(dict.fromkeys(["wrong_class", "missed", "false_alarms"]) | state)


def match(
    truth: Objects,
    found: Objects,
    *,
    iou: float = 0.5,
    task: str | None = None,
    distance: float | None = None,
    sigmas: Any = None,
) -> Match:
    """Pair one image's true and predicted objects one to one, in as many pairs as possible.

    A hit is of the right class, by `labels` or else by `texts`. An object that has neither is of any class.

    Args:
        truth: The ground truth of one image.
        found: The predictions, in the same pixels. Those with higher scores choose first.
        iou: The least overlap of a pair: IoU for shapes and lines, and OKS for keypoints.
        task: The geometry to compare; objects that lack it are not counted. By default each true object goes by its
            most detailed geometry that the predictions have too. Where the truth has no points, a predicted point
            matches a shape that it lies in.
        distance: In pixels, how far a point may be from the true point, or how much lines are widened on each side.
        sigmas: The joints' tolerances in OKS, one or one each. The default is 1 / joints.

    Returns:
        The hits, wrong classes, misses and false alarms, with precision, recall and F1.

    Raises:
        ValueError: The two are for images of different sizes, or their geometry or classes cannot be compared.

    >>> truth = Objects(boxes=[[0, 0, 4, 4], [5, 5, 9, 9]], labels=[0, 1], width=10, height=10)
    >>> result = match(truth, Objects(boxes=[[5, 5, 9, 8]], labels=[1], width=10, height=10))
    >>> result.precision, result.recall, result.pairs.tolist(), result.missed.tolist()
    (1.0, 0.5, [[1, 0]], [0])
    """
    check_image(truth, found)
    if not 0 < iou <= 1:
        raise ValueError(f"iou must be above 0 and at most 1, got {iou}.")
    if distance is not None and not 0 < distance < np.inf:
        raise ValueError(f"distance must be a number of pixels above 0, got {distance}.")
    predicted = found
    tasks = [task] if task else shared_geometry(truth, predicted)
    overlaps = image_overlaps(truth, predicted, tasks, iou, distance=distance, sigmas=sigmas)
    right_class = same_class(truth, predicted, overlaps)
    hits = pair(overlaps.only(right_class), predicted.scores)
    confused = pair(overlaps.only(~right_class).without(hits), predicted.scores)
    true_indices = np.flatnonzero(having(truth, tasks))
    predicted_indices = np.flatnonzero(having(predicted, tasks))
    return match_of(hits, confused, true_indices, predicted_indices)


def image_overlaps(
    truth: Objects, predicted: Objects, tasks: list[str], min_overlap: float, **options: Any
) -> Overlaps:
    """`find_overlaps`, with each true object judged by the first of these geometries that it has."""
    parts = []
    unjudged = np.ones(len(truth), bool)
    for task in tasks:
        overlaps = find_overlaps(truth, predicted, task, min_overlap, **options)
        parts.append(overlaps.only(unjudged[overlaps.true] & having(predicted, [task])[overlaps.predicted]))
        unjudged &= ~having(truth, [task])
        if not unjudged.any():
            break
    return Overlaps.join(parts)


def match_of(hits: Overlaps, confused: Overlaps, true_indices: Ints, predicted_indices: Ints) -> Match:
    """The indices are those of all the objects that count, whether they are in a pair or not."""
    hits = hits.only(hits.true.argsort())
    confused = confused.only(confused.true.argsort())
    paired = Overlaps.join([hits, confused])
    precision, recall, f1 = rates(len(hits.true), len(true_indices), len(predicted_indices))
    return Match(
        precision,
        recall,
        f1,
        pairs=np.column_stack([hits.true, hits.predicted]),
        overlaps=hits.values,
        wrong_class=np.column_stack([confused.true, confused.predicted]),
        missed=true_indices[~np.isin(true_indices, paired.true)],
        false_alarms=predicted_indices[~np.isin(predicted_indices, paired.predicted)],
    )


def rates(hits: int, true_count: int, predicted_count: int) -> tuple[float, float, float]:
    """Precision, recall and F1."""
    if not hits:
        return (0.0, 0.0, 0.0) if true_count or predicted_count else (1.0, 1.0, 1.0)
    return hits / predicted_count, hits / true_count, 2 * hits / (true_count + predicted_count)


def shared_geometry(truth: Objects, predicted: Objects) -> list[str]:
    """The geometry that both have, the most detailed first, or else the one that both can be turned into."""
    if not len(truth) or not len(predicted):
        return []
    true_geometry = truth.geometry()
    predicted_geometry = predicted.geometry()
    shared = [name for name in true_geometry if name in predicted_geometry]
    if shared:
        return shared
    if not true_geometry or not predicted_geometry or list(true_geometry) == ["points"]:
        raise ValueError(
            f"The truth has {geometry_names(truth)} and the predictions have {geometry_names(predicted)}. "
            "Give both one kind of geometry."
        )
    if list(predicted_geometry) == ["points"]:
        return ["points"]
    details = [max(column.detail for column in side.values()) for side in (true_geometry, predicted_geometry)]
    return ["polygons" if min(details) >= OUTLINE else "boxes"]


def having(objects: Objects, tasks: list[str]) -> Bools:
    """Which objects have any of these geometries. One that is derived from others counts as there."""
    geometry = objects.geometry()
    if not tasks or not all(task in geometry for task in tasks):
        return np.ones(len(objects), bool)
    return np.asarray(np.any([geometry[task].present() for task in tasks], axis=0))
