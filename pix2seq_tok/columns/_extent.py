"""SHIM"""

from typing import Any

from ._boxes import Boxes
from ._keypoints import Keypoints
from ._objects import unchecked


def joint_boxes(keypoints: Any, visibility: Any) -> Any:
    return Keypoints.wrap(keypoints, visibility).extents()


def extents(columns: Any) -> Any:
    return unchecked(1, 1, 0, columns).extents()


def box_areas(boxes: Any) -> Any:
    return Boxes.wrap(boxes).areas()


def box_corners(boxes: Any) -> Any:
    return Boxes.wrap(boxes).corners()
