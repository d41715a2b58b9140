"""COCO's own rules of overlap: polygons are compared as masks, and a region covers whatever lies in it.

A region is a crowd, or a true object without the geometry that is scored. A prediction in one is no false alarm.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._base.checks import Bools, Floats
from ..columns import Keypoints, Tolerance
from ._neighbours import neighbours
from ._overlaps import search_boxes
from ._pairing import Overlaps

_CHUNK = 256  # predictions whose overlaps with all true masks are in memory at one time


def mask_overlaps(
    true_masks: Sequence[Any], predicted_masks: Sequence[Any], are_crowds: Bools, min_overlap: float
) -> Overlaps:
    """The IoU of run-length masks or, for a crowd, the share of the prediction that it covers."""
    from pycocotools import mask

    parts = []
    for start in range(0, len(predicted_masks) if true_masks else 0, _CHUNK):
        table = mask.iou(predicted_masks[start : start + _CHUNK], true_masks, are_crowds.astype(np.uint8))
        predicted, true = np.nonzero(table > 0)
        parts.append(Overlaps(true, predicted + start, table[predicted, true]).reaching(min_overlap))
    return Overlaps.join(parts)


def box_coverage(regions: Floats, boxes: Floats, min_overlap: float) -> Overlaps:
    """The share of each predicted box that lies in a region's box. It is 0 for a box without area."""
    parts = []
    for true, predicted in neighbours(regions, boxes):
        top_left = np.maximum(regions[true, :2], boxes[predicted, :2])
        bottom_right = np.minimum(regions[true, 2:], boxes[predicted, 2:])
        intersection = (bottom_right - top_left).clip(0).prod(axis=1)
        areas = (boxes[predicted, 2:] - boxes[predicted, :2]).prod(axis=1)
        parts.append(Overlaps(true, predicted, intersection / np.where(areas > 0, areas, 1)).reaching(min_overlap))
    return Overlaps.join(parts)


def pose_coverage(regions: Floats, poses: Keypoints, tolerance: Tolerance, min_overlap: float) -> Overlaps:
    """OKS, where a joint may lie anywhere in a box three times as wide and as high as the region's."""
    sizes = regions[:, 2:] - regions[:, :2]
    widened = regions + np.hstack([-sizes, sizes])
    every_joint = np.ones(poses.values.shape[1], np.int64)
    stand_ins = Keypoints(np.zeros((len(regions), len(every_joint), 2)))
    margins = stand_ins.search_margins(tolerance, min_overlap)
    parts = []
    for true, predicted in neighbours(widened, search_boxes(poses, len(regions)), margins):
        predicted_poses = poses.take(predicted)
        nearest = predicted_poses.values.clip(widened[true, None, :2], widened[true, None, 2:])  # (pairs, joints, 2)
        true_poses = Keypoints.wrap(nearest, np.tile(every_joint, (len(true), 1)))
        values = true_poses.similarity(predicted_poses, tolerance.take(true))
        parts.append(Overlaps(true, predicted, values).reaching(min_overlap))
    return Overlaps.join(parts)
