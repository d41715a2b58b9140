"""Taking objects along a path, forwards and back."""

from typing import Any, Literal

import numpy as np

from .._base import ragged
from .._base.checks import Bools, Floats, Ints
from ..columns._extent import box_areas, box_corners
from ..columns._objects import Objects, columns_of, unchecked
from ..columns._rings import Rings
from ._clip import NO_AREA, clip
from ._outline_boxes import outline_boxes
from ._path import Path, follow_boxes, follow_points, signed_area, visible_part

# What becomes of polygons: cut to the view, moved with all their vertices, or used for the boxes and then dropped.
Polygons = Literal["clipped", "whole", "dropped"]


def forwards(objects: Objects, path: Path, swap: Ints | None, min_visibility: float, polygons: Polygons) -> Objects:
    """The objects that are still in view, in the augmented image. `swap` reorders the joints."""
    columns, edges, matrix = columns_of(objects), path.edges, path.matrix
    columns.pop("mask_codes", None)  # they describe the box's old pixels
    alive = np.ones(len(objects), bool)
    frame = visible_part(0.0, 0.0, float(path.source[0]), float(path.source[1]), edges)
    view = abs(signed_area(frame))

    def enough(seen: Floats, whole: Floats) -> Bools:
        # An object larger than the view is measured against the view. One without area stays while it is inside.
        return np.where(
            whole > NO_AREA,
            seen > np.maximum(min_visibility * np.minimum(whole, view) - NO_AREA, NO_AREA),
            seen >= 0,
        )

    if objects.boxes is not None:
        columns["boxes"], seen = follow_boxes(objects.boxes, edges, matrix)
        alive = enough(seen, box_areas(np.clip(objects.boxes, 0, path.source * 2)))
    if (rings := objects._rings) is not None:
        if polygons == "dropped":
            boxes, seen, whole = outline_boxes(columns.pop("_rings"), edges, frame, matrix)
        else:
            clipped, seen, whole = clip(rings, edges, frame, path.source)
            moved = _move_rings(clipped, matrix, path.size)
            boxes = moved.boxes()
            if polygons == "whole":
                moved = _move_rings(rings, matrix, None)
            columns["_rings"] = moved.rewound(0, -1) if path.mirrored else moved
        outlined = ragged.lengths(rings.object_bounds) > 0
        alive = np.where(outlined, enough(seen, whole), alive)
        if objects.boxes is not None:
            columns["boxes"] = np.where(outlined[:, None], boxes, columns["boxes"])
    if objects.points is not None:
        columns["points"], beyond = follow_points(objects.points, edges, matrix)
        alive &= beyond < 0
    if objects.keypoints is not None and objects.visibility is not None:
        joints, beyond = follow_points(objects.keypoints.reshape(-1, 2), edges, matrix)
        visibility = objects.visibility * (beyond < 0).reshape(objects.visibility.shape)
        if objects.boxes is None and rings is None:
            alive &= visibility.any(axis=1) | ~objects.visibility.any(axis=1)
        _set_joints(columns, joints, visibility, swap)

    result = _inside(columns, path.size, len(objects))
    return result[alive]


def backwards(objects: Objects, path: Path, swap: Ints | None) -> Objects:
    """All the objects in the source image, with what lies beyond its edge moved onto it."""
    columns, no_edges = columns_of(objects), np.zeros((0, 3))
    inverse = np.linalg.inv(path.matrix).astype(np.float64)
    if objects.boxes is not None:
        corners = follow_points(box_corners(objects.boxes).reshape(-1, 2), no_edges, inverse)[0].reshape(-1, 4, 2)
        columns["boxes"] = np.hstack([corners.min(axis=1), corners.max(axis=1)])
    if objects._rings is not None:
        moved = _move_rings(objects._rings, inverse, path.source)
        columns["_rings"] = moved.rewound(0, -1) if path.mirrored else moved
    if objects.points is not None:
        columns["points"] = follow_points(objects.points, no_edges, inverse)[0]
    if objects.keypoints is not None and objects.visibility is not None:
        _set_joints(
            columns, follow_points(objects.keypoints.reshape(-1, 2), no_edges, inverse)[0], objects.visibility, swap
        )
    result = _inside(columns, path.source, len(objects))[:]
    result.problems.extend(objects.problems)
    return result


def _set_joints(columns: dict[str, Any], joints: Floats, visibility: Ints, swap: Ints | None) -> None:
    joints = np.where(visibility[..., None] > 0, joints.reshape(*visibility.shape, 2), 0.0)
    order = slice(None) if swap is None else swap
    columns["keypoints"], columns["visibility"] = joints[:, order].copy(), visibility[:, order].copy()


def _inside(columns: dict[str, Any], size: tuple[float, float], count: int) -> Objects:
    for name in ("boxes", "points", "keypoints"):
        if name in columns:
            columns[name] = np.minimum(np.maximum(columns[name], 0), size * 2 if name == "boxes" else size)
    return unchecked(*size, count, columns)


def _move_rings(rings: Rings, matrix: Floats, within: tuple[float, float] | None) -> Rings:
    moved = follow_points(rings.vertices, np.zeros((0, 3)), matrix)[0]
    if within is not None:
        for column, limit in zip(moved.T, within, strict=True):  # numpy is slow to broadcast along rows of two
            np.minimum(np.maximum(column, 0), limit, out=column)
    return rings._replace(vertices=moved)
