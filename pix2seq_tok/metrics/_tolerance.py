"""What distances are measured against: the sizes of true objects, and each joint's tolerance in OKS."""

from typing import Any

import numpy as np

from .._base.checks import Floats, as_array
from ..columns import COCO_PERSON, Objects, Skeleton, Tolerance, object_areas


def tolerance_of(truth: Objects, sigmas: Floats | None = None, distance: float | None = None) -> Tolerance:
    diagonals = np.full(len(truth), np.hypot(truth.width, truth.height))
    return Tolerance(object_areas(truth), diagonals, sigmas, distance)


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
