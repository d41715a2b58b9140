"""The area that an object covers: its shape, and its size, by which COCO's AP sorts it and OKS scales distances."""

from typing import Any

import numpy as np
import shapely

from .._base.checks import Floats
from ._boxes import Boxes
from ._objects import Objects

_LONE_JOINT_SIZE = 0.25  # as a share of the image's diagonal


def solid_shapes(objects: Objects) -> Any:
    """Each object's most detailed shape that has an area, or else its extent."""
    shapes = Boxes.wrap(objects.extents()).shapes()
    for column in reversed(objects.geometry().values()):
        own_shapes = column.shapes()
        shapes = np.where(shapely.area(own_shapes) > 0, own_shapes, shapes)
    return shapes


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
