"""Taking objects along a path, forwards and back."""

from typing import Any

import numpy as np
import shapely

from .._values import ragged
from .._values.checks import Bools, Floats, Ints
from .._values.extent import box_areas, box_corners
from .._values.objects import Objects, columns_of, unchecked
from .._values.rings import Rings
from .._values.shapes import ring_shapes
from ._path import Path, follow_boxes, follow_points, visible_part

_NO_AREA = 1e-9


def forwards(objects: Objects, path: Path, swap: Ints | None, min_visibility: float, clip_polygons: bool) -> Objects:
    """The objects that are still in view, in the augmented image. `swap` reorders the joints."""
    columns, edges, matrix = columns_of(objects), path.edges, path.matrix
    columns.pop("mask_codes", None)  # they describe the box's old pixels
    alive = np.ones(len(objects), bool)
    view = follow_boxes(np.array([(0.0, 0.0, *path.source)]), edges, matrix)[1][0]

    def enough(seen: Floats, whole: Floats) -> Bools:
        # An object larger than the view is measured against the view. One without area stays while it is inside.
        return np.where(
            whole > _NO_AREA,
            seen > np.maximum(min_visibility * np.minimum(whole, view) - _NO_AREA, _NO_AREA),
            seen >= 0,
        )

    if objects.boxes is not None:
        columns["boxes"], seen = follow_boxes(objects.boxes, edges, matrix)
        alive = enough(seen, box_areas(np.clip(objects.boxes, 0, path.source * 2)))
    if (rings := objects._rings) is not None:
        clipped, seen, whole = _clip(rings, edges, path.source)
        outlined = np.diff(rings.object_bounds) > 0
        alive = np.where(outlined, enough(seen, whole), alive)
        moved = _move_rings(clipped, matrix, path.size)
        if objects.boxes is not None:
            columns["boxes"] = np.where(outlined[:, None], moved.boxes(), columns["boxes"])
        moved = moved if clip_polygons else _move_rings(rings, matrix, None)
        columns["_rings"] = moved.rewound(0, -1) if path.mirrored else moved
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
    return rings._replace(vertices=moved if within is None else np.minimum(np.maximum(moved, 0), within))


def _clip(rings: Rings, edges: Floats, source: tuple[float, float]) -> tuple[Rings, Floats, Floats]:
    """The parts in view, still in the source; and each object's area in view (-1 for none) and in the source."""
    count, starts = len(rings.object_bounds) - 1, rings.ring_bounds[:-1]
    beyond = follow_points(rings.vertices, edges, np.eye(3))[1]
    if beyond.max(initial=-1) < 0:
        return rings, np.ones(count) * np.inf, np.zeros(count)
    low, high = np.minimum.reduceat(beyond, starts), np.maximum.reduceat(beyond, starts)
    # Rings wholly inside stay as they are, and rings wholly beyond one edge go, both without shapely.
    whole_rings, cut = np.flatnonzero(high < 0), np.flatnonzero((high >= 0) & (low != high))
    signed, owners = rings.signed_areas(), ragged.owners(rings.object_bounds)
    areas = np.abs(signed)

    shapes = ring_shapes(rings._replace(object_bounds=np.arange(len(starts) + 1)).take(cut))
    past_source = (low[cut] < 0) & (np.minimum.reduceat(np.where(beyond < 0, 4, beyond), starts)[cut] < 4)
    if past_source.any():  # what was never in the picture does not count against an object
        areas[cut[past_source]] = shapely.area(shapely.intersection(shapes[past_source], shapely.box(0, 0, *source)))
    view = visible_part(0.0, 0.0, float(source[0]), float(source[1]), edges)
    parts, origins = _parts(shapes, view)
    origins = cut[origins]
    parts = parts.rewound(0, np.where(parts.signed_areas() * signed[origins] < 0, -1, 1))

    origins = np.concatenate([whole_rings, origins])
    pool = Rings.join([rings._replace(object_bounds=np.arange(len(starts) + 1)).take(whole_rings), parts])
    order = np.argsort(origins, kind="stable")
    counts = np.bincount(owners[origins], minlength=count)
    clipped = pool.take(order)._replace(object_bounds=ragged.offsets(counts))
    return clipped, np.where(counts > 0, clipped.areas(), -1.0), np.bincount(owners, areas, count).astype(float)


def _parts(shapes: Any, view: Floats) -> tuple[Rings, Ints]:
    """The pieces of shapes within a convex view, each as an object of one ring, and the shape that it is of."""
    if len(view) < 3 or not len(shapes):
        return Rings.of([], []), np.zeros(0, np.int64)
    pieces, origins = shapely.get_parts(shapely.intersection(shapes, shapely.polygons(view)), return_index=True)
    solid = shapely.area(pieces) > _NO_AREA
    outlines = shapely.get_exterior_ring(pieces[solid])
    ends = ragged.offsets(shapely.get_num_coordinates(outlines))
    vertices = np.delete(shapely.get_coordinates(outlines), ends[1:] - 1, axis=0)
    return Rings(vertices, ends - np.arange(len(ends)), np.arange(len(ends))), origins[solid]
