"""How far predicted joints are from the true ones."""

import numpy as np

from .._base.checks import Bools, Floats, Ints
from ..columns import Keypoints
from ..columns._objects import Objects
from ._overlaps import pose_sizes
from ._pairing import Images, classes, grown, images_of, touching

_NEAR = 0.5  # of an animal's size: a prediction with a larger mean error is taken only if no better one is left


def keypoints(truths: Images, founds: Images, *, threshold: float = 0.1) -> dict[str, float | None]:
    """Pixel error and PCK of poses, pooled over every labelled joint. Each sequence has one `Objects` an image.

    `pck` is the share of the labelled joints that were predicted within `threshold` times the longer side of the true
    box, so a missed joint or animal is wrong. `mean_error_px` is the mean distance, which DeepLabCut calls RMSE, of
    the joints that were predicted at all, and `matched` is their share. However far off a prediction is, it counts
    if its animal has no other. A figure is None where it has no joints to go by.

    >>> truth = Objects(keypoints=[[(10, 10), (50, 10)]], width=99, height=99)
    >>> keypoints([truth], [truth.replace(keypoints=[[(13, 14), (50, 11)]])])
    {'mean_error_px': 3.0, 'pck': 0.5, 'matched': 1.0}
    """
    if not 0 < threshold < np.inf:
        raise ValueError(f"threshold must be a share of the box's longer side above 0, got {threshold}.")
    labelled = predicted = correct = 0
    total = 0.0
    for number, (truth, found) in enumerate(images_of(truths, founds)):
        ours, theirs = _poses(truth, f"image {number}: the truth has"), _poses(found, f"image {number}: a model gave")
        labelled += int(np.count_nonzero(ours.second))
        if not ours.second.any() or not theirs.second.any():
            continue
        if (count := ours.values.shape[1]) != theirs.values.shape[1]:
            raise ValueError(f"image {number}: the truth has {count} joints, a prediction {theirs.values.shape[1]}.")
        sizes = pose_sizes(truth)
        true, chosen = _pairs(ours, theirs, sizes, classes(truth, found), found.scores)
        errors, both = _errors(ours, theirs, true, chosen)
        total += float(errors[both].sum())
        predicted += int(both.sum())
        correct += int((both & (errors <= threshold * sizes[true, None])).sum())
    return {
        "mean_error_px": total / predicted if predicted else None,
        "pck": correct / labelled if labelled else None,
        "matched": predicted / labelled if labelled else None,
    }


def _poses(objects: Objects, whose: str) -> Keypoints:
    if len(objects) and objects.keypoints is None:
        raise ValueError(f"{whose} objects without keypoints. Score other geometry with metrics.match.")
    return Keypoints.wrap(objects.keypoints, objects.visibility) if len(objects) else Keypoints([])


def _errors(ours: Keypoints, theirs: Keypoints, true: Ints, found: Ints) -> tuple[Floats, Bools]:
    """For each pair and joint: the distance, and whether both sides have the joint."""
    both = (ours.second[true] > 0) & (theirs.second[found] > 0)
    return np.linalg.norm(ours.values[true] - theirs.values[found], axis=2), both


def _mean_errors(ours: Keypoints, theirs: Keypoints, true: Ints, found: Ints) -> Floats:
    errors, both = _errors(ours, theirs, true, found)
    return np.where(both.any(axis=1), (errors * both).sum(axis=1) / both.sum(axis=1).clip(1), np.inf)


def _pairs(
    ours: Keypoints, theirs: Keypoints, sizes: Floats, kinds: tuple[Ints, Ints], scores: Floats | None
) -> tuple[Ints, Ints]:
    """Higher scores choose first, so that many guesses at one animal gain nothing. The search widens for the rest."""
    boxes, others = ours.extents(), theirs.extents()
    span = 2 * np.ptp(np.concatenate([boxes, others]))
    partners = np.full(len(boxes), -1)
    free = theirs.present()
    reach = _NEAR * sizes
    while len(left := np.flatnonzero(ours.present() & (partners < 0))) and len(spare := np.flatnonzero(free)):
        true, found = touching(grown(boxes[left], reach[left]), others[spare], (kinds[0][left], kinds[1][spare]))
        true, found = left[true], spare[found]
        errors = _mean_errors(ours, theirs, true, found)
        order = np.lexsort([errors, *([] if scores is None else [-scores[found]])])
        order = order[errors[order] <= reach[true[order]]]
        for one, other in zip(true[order].tolist(), found[order].tolist(), strict=True):
            if partners[one] < 0 and free[other]:
                partners[one], free[other] = other, False
        if reach[left].min() >= span:
            break
        reach = reach * 2
    paired = np.flatnonzero(partners >= 0)
    return paired, partners[paired]
