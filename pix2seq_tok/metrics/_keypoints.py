"""How far predicted joints are from the true ones."""

from collections.abc import Iterator, Sequence

import numpy as np

from .._base.checks import Bools, Floats, Ints
from .._base.errors import naming
from ..columns import Keypoints, Objects, pose_sizes
from ._inputs import each_image
from ._neighbours import neighbours
from ._overlaps import joint_count, same_class
from ._pairing import Overlaps, pair

_NEAR = 0.5  # of an animal's size: a prediction with a larger mean error is taken only if no nearer one is left
_BLOCK_PAIRS = 10_000  # poses that are left over are compared all against all in blocks of so many pairs


def keypoints(
    truths: Sequence[Objects], founds: Sequence[Objects], *, threshold: float = 0.1
) -> dict[str, float | None]:
    """Pixel error and PCK of poses, pooled over every labelled joint.

    However far off a prediction is, it counts if its animal has no other.

    Args:
        truths: The ground truth, one `Objects` an image.
        founds: The predictions, one `Objects` an image.
        threshold: The error that PCK allows, as a share of the longer side of the true box.

    Returns:
        `pck` is the share of the labelled joints that were predicted within the threshold, so a missed joint or animal
        is wrong. `mean_error_px` is the mean distance, which DeepLabCut calls RMSE, of the joints that were predicted
        at all, and `matched` is their share. A figure is None where it has no joints to go by.

    Raises:
        ValueError: Objects have no keypoints, or the two sides differ in their joints, images or sizes.

    >>> truth = Objects(keypoints=[[(10, 10), (50, 10)]], width=99, height=99)
    >>> keypoints([truth], [truth.replace(keypoints=[[(13, 14), (50, 11)]])])
    {'mean_error_px': 3.0, 'pck': 0.5, 'matched': 1.0}
    """
    if not 0 < threshold < np.inf:
        raise ValueError(f"threshold must be a share of the box's longer side above 0, got {threshold}.")
    labelled = 0
    matched = 0
    correct = 0
    total_error = 0.0
    for index, truth, predicted in each_image(truths, founds):
        with naming(f"image {index}"):
            true_poses = _poses(truth, "The truth has")
            predicted_poses = _poses(predicted, "The predictions have")
            labelled += int(np.count_nonzero(true_poses.second))
            if not true_poses.second.any() or not predicted_poses.second.any():
                continue
            joint_count(true_poses, predicted_poses)
            pairs = _pair_poses(truth, predicted)
        errors, in_both = _joint_errors(truth, predicted, pairs.true, pairs.predicted)
        allowed = threshold * pose_sizes(truth)[pairs.true, None]
        total_error += float(errors[in_both].sum())
        matched += int(in_both.sum())
        correct += int((in_both & (errors <= allowed)).sum())
    return {
        "mean_error_px": total_error / matched if matched else None,
        "pck": correct / labelled if labelled else None,
        "matched": matched / labelled if labelled else None,
    }


def _poses(objects: Objects, whose: str) -> Keypoints:
    if not len(objects):
        return Keypoints([])
    if objects.keypoints is None:
        raise ValueError(f"{whose} objects without keypoints. Score other geometry with metrics.match.")
    poses: Keypoints = objects.column("keypoints")
    return poses


def _joint_errors(truth: Objects, predicted: Objects, true: Ints, prediction: Ints) -> tuple[Floats, Bools]:
    """(pairs, joints): the distance, and whether both sides have the joint."""
    true_poses = truth.column("keypoints").take(true)
    predicted_poses = predicted.column("keypoints").take(prediction)
    in_both = (true_poses.second > 0) & (predicted_poses.second > 0)
    return np.linalg.norm(true_poses.values - predicted_poses.values, axis=2), in_both


def _closeness(truth: Objects, predicted: Objects, true: Ints, prediction: Ints) -> Overlaps:
    """Those of the pairs that share their class and a joint. Their value is minus their mean error."""
    errors, in_both = _joint_errors(truth, predicted, true, prediction)
    mean_errors = (errors * in_both).sum(axis=1) / in_both.sum(axis=1).clip(1)
    table = Overlaps(true, prediction, -mean_errors)
    return table.only(in_both.any(axis=1) & same_class(truth, predicted, table))


def _pair_poses(truth: Objects, predicted: Objects) -> Overlaps:
    """Near an animal, higher scores choose first, so that many guesses gain nothing. The rest go by distance."""
    true_poses = truth.column("keypoints")
    predicted_poses = predicted.column("keypoints")
    true_boxes = true_poses.extents()
    predicted_boxes = predicted_poses.extents()
    reach = _NEAR * pose_sizes(truth)
    near = []
    for true, prediction in neighbours(true_boxes, predicted_boxes, reach):
        table = _closeness(truth, predicted, true, prediction)
        near.append(table.only(-table.values <= reach[table.true]))
    near_pairs = pair(Overlaps.join(near), predicted.scores, greedy=True)

    true_left = np.setdiff1d(np.flatnonzero(true_poses.present()), near_pairs.true)
    predicted_left = np.setdiff1d(np.flatnonzero(predicted_poses.present()), near_pairs.predicted)
    pairs = [near_pairs]
    for true_group, predicted_group in _by_label(truth, predicted, true_left, predicted_left):
        for true, prediction in _blocks(true_boxes, predicted_boxes, true_group, predicted_group):
            table = _closeness(truth, predicted, true.repeat(len(prediction)), np.tile(prediction, len(true)))
            pairs.append(pair(table, greedy=True))
    return Overlaps.join(pairs)


def _by_label(truth: Objects, predicted: Objects, true: Ints, prediction: Ints) -> Iterator[tuple[Ints, Ints]]:
    if truth.labels is None or predicted.labels is None:
        yield true, prediction
        return
    for label in np.unique(truth.labels[true]):
        yield true[truth.labels[true] == label], prediction[predicted.labels[prediction] == label]


def _blocks(true_boxes: Floats, predicted_boxes: Floats, true: Ints, prediction: Ints) -> Iterator[tuple[Ints, Ints]]:
    """Halve both sets along the truth's longer side until they are small, so that time stays close to linear."""
    if len(true) * len(prediction) <= _BLOCK_PAIRS or min(len(true), len(prediction)) < 2:
        yield true, prediction
        return
    axis = np.ptp(true_boxes[true, :2], axis=0).argmax()
    true = true[true_boxes[true, axis].argsort(kind="stable")]
    prediction = prediction[predicted_boxes[prediction, axis].argsort(kind="stable")]
    for true_half, predicted_half in zip(np.array_split(true, 2), np.array_split(prediction, 2), strict=True):
        yield from _blocks(true_boxes, predicted_boxes, true_half, predicted_half)
