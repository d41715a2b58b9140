"""Where objects are, whatever geometry they have."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._base.checks import Floats, Ints


def joint_boxes(keypoints: Floats, visibility: Ints) -> Floats:
    """The box round each object's present joints; zeros where it has none."""
    present = (visibility > 0)[..., None]
    low = np.where(present, keypoints, np.inf).min(axis=1, initial=np.inf)
    high = np.where(present, keypoints, -np.inf).max(axis=1, initial=-np.inf)
    return np.where(present.any(axis=1), np.hstack([low, high]), 0.0)


def extents(columns: Mapping[str, Any]) -> Floats | None:
    """Each object's box, or else the box round its polygon, its joints or its point."""
    if "boxes" in columns:
        return np.asarray(columns["boxes"])
    if "_rings" in columns:
        return np.asarray(columns["_rings"].boxes())
    if "keypoints" in columns:
        return joint_boxes(columns["keypoints"], columns["visibility"])
    return np.tile(columns["points"], 2) if "points" in columns else None


def box_areas(boxes: Floats) -> Floats:
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])


def box_corners(boxes: Floats) -> Floats:
    """(N, 4, 2), clockwise from the top left."""
    return boxes[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2)
