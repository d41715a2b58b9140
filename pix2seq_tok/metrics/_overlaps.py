"""How well true and found objects agree, from 0 to 1."""

from typing import Any

import numpy as np

from .._base.checks import Bools, Floats, Ints
from ..columns._extent import box_areas, extents, joint_boxes
from ..columns._objects import Objects, columns_of
from ._pairing import FEW_PAIRS, Candidates, classes, grown, touching
from ._sigmas import tolerances

_KINDS = ("polygons", "keypoints", "boxes", "points")
_THIN = 1e-12  # added to every side, so that a box without area still matches itself
_REACH = 0.05  # of the image's diagonal: how far apart two points are when they no longer agree at all


def kinds_of(objects: Objects) -> list[str]:
    held = objects._columns | {"_rings": objects._rings} if objects._rings else objects._columns
    return [name for name in _KINDS if name.replace("polygons", "_rings") in held]


def present(objects: Objects, task: str) -> Bools:
    if task == "polygons" and objects._rings is not None:
        return np.diff(objects._rings.object_bounds) > 0
    if task == "keypoints" and objects.visibility is not None:
        return np.asarray(objects.visibility.any(axis=1))
    return np.ones(len(objects), bool)


def box_overlaps(ours: Floats, theirs: Floats) -> Floats:
    """The IoU of boxes, which broadcast."""
    sides = np.minimum(ours[..., 2:], theirs[..., 2:]) - np.maximum(ours[..., :2], theirs[..., :2]) + _THIN
    np.maximum(sides, 0, out=sides)
    a, b = ours[..., 2:] - ours[..., :2] + _THIN, theirs[..., 2:] - theirs[..., :2] + _THIN
    shared = sides[..., 0] * sides[..., 1]
    return np.asarray(shared / (a[..., 0] * a[..., 1] + b[..., 0] * b[..., 1] - shared))


def of_boxes(ours: Floats, theirs: Floats, kinds: tuple[Ints, Ints]) -> Candidates:
    if len(ours) * len(theirs) > FEW_PAIRS:
        true, found = touching(ours, theirs, kinds)
        return Candidates(true, found, box_overlaps(ours[true], theirs[found]))
    table = box_overlaps(ours[:, None], theirs)
    table *= kinds[0][:, None] == kinds[1]
    true, found = table.nonzero()
    return Candidates(true, found, table[true, found])


def candidates(
    truth: Objects, found: Objects, task: str, least: float, distance: float | None = None, sigmas: Any = None
) -> Candidates:
    """The pairs of one class that agree by `least` or more."""
    import shapely

    kinds = classes(truth, found)
    if task == "boxes":
        return of_boxes(_boxes(truth), _boxes(found), kinds).reaching(least)
    from ..columns._shapes import object_shapes

    if task == "polygons":
        ours, theirs = object_shapes(truth._rings), object_shapes(found._rings)
        t, f = touching(truth._rings.boxes(), found._rings.boxes(), kinds)
        shared = shapely.area(shapely.intersection(ours[t], theirs[f]))
        union = shapely.area(ours)[t] + shapely.area(theirs)[f] - shared
        overlaps = shared / np.where(union > 0, union, 1)
    elif task == "keypoints":
        spreads = 8 * tolerances(truth.keypoints.shape[1], sigmas) ** 2 * (box_areas(_boxes(truth))[:, None] + _THIN)
        reach = np.sqrt(spreads.max(axis=1) * -np.log(least))
        ours, theirs = (joint_boxes(side.keypoints, side.visibility) for side in (truth, found))
        t, f = touching(grown(ours, reach), theirs, kinds)
        closeness = np.exp(-((truth.keypoints[t] - found.keypoints[f]) ** 2).sum(axis=2) / spreads[t])
        labelled = truth.visibility[t] > 0
        overlaps = (closeness * (labelled & (found.visibility[f] > 0))).sum(axis=1) / labelled.sum(axis=1).clip(1)
    elif truth.points is not None:
        reach = _REACH * np.hypot(truth.width, truth.height)
        if distance is not None:
            reach, least = 2 * distance, 0.5
        t, f = touching(grown(np.tile(truth.points, 2), reach * (1 - least)), np.tile(found.points, 2), kinds)
        overlaps = 1 - np.hypot(*(truth.points[t] - found.points[f]).T) / reach
    else:
        shapes = shapely.box(*_boxes(truth).T)
        if truth._rings is not None:
            shapes = np.where(present(truth, "polygons"), object_shapes(truth._rings), shapes)
        t, f = touching(shapely.bounds(shapes), np.tile(found.points, 2), kinds)
        overlaps = shapely.intersects_xy(shapes[t], found.points[f]).astype(float)
    return Candidates(t, f, overlaps).reaching(least)


def _boxes(objects: Objects) -> Any:
    return extents(columns_of(objects)) if objects.boxes is None else objects.boxes
