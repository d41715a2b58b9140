"""What distances are measured against: the sizes of true objects, and each joint's tolerance in OKS."""

from typing import Any

import numpy as np

from .._base.checks import Floats, as_array
from ..columns import COCO_PERSON, Boxes, Objects, Skeleton, Tolerance

_LONE_JOINT_SIZE = 0.25  # as a share of the image's diagonal


def tolerance_of(truth: Objects, sigmas: Floats | None = None, distance: float | None = None) -> Tolerance:
    diagonals = np.full(len(truth), np.hypot(truth.width, truth.height))
    return Tolerance(object_areas(truth), diagonals, sigmas, distance)


def object_areas(objects: Objects) -> Floats:
    """The area that the file states, or else that of the most detailed geometry that has one, or of the extent."""
    boxes = objects.extents()
    areas = np.zeros(len(objects)) if boxes is None else Boxes.wrap(boxes).areas()
    for column in reversed(objects.geometry().values()):
        own_areas = column.areas()
        areas = np.where(own_areas > 0, own_areas, areas)
    if objects.visibility is not None:
        # OKS divides by the area, which a lone joint or joints in a row do not have.
        flat_poses = (areas == 0) & objects.visibility.any(axis=1)
        areas = np.where(flat_poses, pose_sizes(objects) ** 2, areas)
    if "file_areas" in objects.column_types:
        areas = np.where(objects.file_areas > 0, objects.file_areas, areas)
    return areas


def pose_sizes(objects: Objects) -> Floats:
    """The longer side of each pose's box. A lone joint has none, and goes by the size of the image."""
    boxes = objects.column("keypoints").extents() if objects.boxes is None else objects.boxes
    sides = (boxes[:, 2:] - boxes[:, :2]).max(axis=1)
    return np.asarray(np.where(sides > 0, sides, _LONE_JOINT_SIZE * np.hypot(objects.width, objects.height)))


def joint_sigmas(count: int, sigmas: Any = None, skeleton: Skeleton | None = None) -> Floats:
    """The caller's, or the dataset's, or COCO's for its own person, or else 1 / count as in Ultralytics."""
    if sigmas is None and skeleton is not None:
        sigmas = skeleton.sigmas
        if sigmas is None and _spelling(skeleton) == _spelling(COCO_PERSON):
            from pycocotools.cocoeval import Params

            sigmas = Params("keypoints").kpt_oks_sigmas
    if sigmas is None:
        return np.full(count, 1 / max(count, 1))
    try:
        values = np.broadcast_to(as_array(sigmas).astype(float), count)
    except (TypeError, ValueError):
        raise ValueError(f"sigmas must be one number, or one for each of the {count} joints; got {sigmas}.") from None
    if not ((values > 0) & np.isfinite(values)).all():
        raise ValueError(f"sigmas must be above 0 and finite, got {sigmas}.")
    return values


def _spelling(skeleton: Skeleton) -> list[str]:
    """Tools write left_eye as "Left Eye", "left-eye" and "l_eye"."""
    names = ("".join(filter(str.isalpha, name.lower())) for name in skeleton.names)
    return [name.replace("left", "l").replace("right", "r") for name in names]
