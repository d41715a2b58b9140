"""How well true and found objects agree, from 0 to 1: by a column's own IoU, and without area by distance."""

from typing import Any, NamedTuple

import numpy as np
import shapely

from .._base.checks import Bools, Floats, Ints
from ..columns import Boxes, Column, Geometry, Keypoints, Points, Polygons
from ..columns._objects import Objects
from ._pairing import FEW_PAIRS, Candidates, classes, grown, touching
from ._sigmas import tolerances

_THIN = 1e-12  # added to every side, so that a box without area still matches itself
# As shares of the image's diagonal:
_POINT_REACH = 0.05  # how far apart two points are when they no longer agree at all
_LINE_REACH = 0.01  # how much a line is widened on each side, about as in CULane


class Leeway(NamedTuple):
    """What a distance is measured against. The arrays have one entry a true object."""

    areas: Floats
    diagonals: Floats  # of its image
    sigmas: Any = None
    distance: float | None = None

    def take(self, chosen: Ints) -> "Leeway":
        return self._replace(areas=self.areas[chosen], diagonals=self.diagonals[chosen])


def measure_name(kind: type[Column]) -> str | None:
    """None for points, whose closeness is not an overlap."""
    return "OKS" if issubclass(kind, Keypoints) else None if issubclass(kind, Points) else "IoU"


def object_areas(objects: Objects) -> Floats:
    """That of each object's most detailed geometry that has one, or else of its extent."""
    boxes = objects.extents()
    areas = np.zeros(len(objects)) if boxes is None else Boxes.wrap(boxes).areas()
    for column in reversed(objects.geometry().values()):
        own = column.areas()
        areas = np.where(own > 0, own, areas)
    if objects.visibility is not None:  # OKS divides by the area, which a lone joint or joints in a row do not have
        areas = np.where((areas > 0) | ~objects.visibility.any(axis=1), areas, pose_sizes(objects) ** 2)
    return areas


def pose_sizes(objects: Objects) -> Floats:
    """The longer side of each box. A lone joint has none, and goes by a quarter of the image's diagonal."""
    boxes = objects.column("keypoints").extents() if objects.boxes is None else objects.boxes
    sides = (boxes[:, 2:] - boxes[:, :2]).max(axis=1)
    return np.asarray(np.where(sides > 0, sides, np.hypot(objects.width, objects.height) / 4))


def closeness(offsets: Floats, sigmas: Floats, areas: Any) -> Floats:
    """Each joint's term of OKS, from (N, K, 2) offsets."""
    return np.asarray(np.exp(-(offsets**2).sum(axis=-1) / (8 * sigmas**2 * (areas + np.spacing(1)))))


def overlaps(ours: Geometry, theirs: Any, leeway: Leeway) -> Floats:
    """Of each entry with the other column's at the same place."""
    if isinstance(ours, Keypoints):
        if (count := ours.values.shape[1]) != theirs.values.shape[1]:
            raise ValueError(f"The truth has {count} joints, and the predictions {theirs.values.shape[1]}.")
        terms = closeness(ours.values - theirs.values, tolerances(count, leeway.sigmas), leeway.areas[:, None])
        labelled = ours.second > 0
        return np.asarray((terms * (labelled & (theirs.second > 0))).sum(axis=1) / labelled.sum(axis=1).clip(1))
    if isinstance(ours, Points):
        return np.asarray(1 - np.hypot(*(ours.values - theirs.values).T) / _reach(ours, leeway))
    result = ours.overlaps(theirs)
    apart = np.flatnonzero(result == 0)
    if len(thin := apart[_thin(ours.take(apart))]):
        a, b = (shapely.buffer(side.take(thin).shapes(), _reach(ours, leeway)[thin]) for side in (ours, theirs))
        shared = shapely.area(shapely.intersection(a, b))
        result[thin] = shared / np.maximum(shapely.area(a) + shapely.area(b) - shared, _THIN)
    return result


def _thin(column: Geometry) -> Bools:
    """Which entries cover nothing."""
    return np.asarray(shapely.area(column.shapes()) == 0)


def _reach(ours: Geometry, leeway: Leeway) -> Floats:
    share, factor = (_POINT_REACH, 2) if isinstance(ours, Points) else (_LINE_REACH, 1)
    return share * leeway.diagonals if leeway.distance is None else np.full(len(ours), factor * leeway.distance)


def _margins(ours: Geometry, leeway: Leeway, least: float) -> Floats:
    """How far outside each entry's extent another can lie and still agree by `least`."""
    if isinstance(ours, Keypoints):
        widest = tolerances(ours.values.shape[1], leeway.sigmas).max(initial=0)
        return np.asarray(widest * np.sqrt(-8 * np.log(least) * leeway.areas))
    return np.where(_thin(ours), 2 * _reach(ours, leeway), 0.0)


def candidates(
    truth: Objects, found: Objects, task: str, least: float, distance: float | None = None, sigmas: Any = None
) -> Candidates:
    """The pairs of one class that agree by `least` or more, in the geometry that `task` names."""
    kinds = classes(truth, found)
    if task == "boxes" and (a := truth.extents()) is not None and (b := found.extents()) is not None:
        return of_boxes(a, b, kinds, least)
    ours, theirs = _column(truth, task), _column(found, task)
    if isinstance(theirs, Points) and ours is None and truth.geometry():
        return _lying_in(truth, theirs, kinds)
    if type(ours) is not type(theirs) or not isinstance(ours, Geometry):
        raise ValueError(f"The truth has {_held(truth)} and the predictions {_held(found)}: {task} cannot be compared.")
    leeway = Leeway(object_areas(truth), np.full(len(truth), np.hypot(truth.width, truth.height)), sigmas, distance)
    if isinstance(ours, Points) and distance is not None:
        least = 0.5
    true, other = touching(grown(ours.extents(), _margins(ours, leeway, least)), theirs.extents(), kinds)
    return Candidates(true, other, overlaps(ours.take(true), theirs.take(other), leeway.take(true))).reaching(least)


def _column(objects: Objects, task: str) -> Any:
    """Polygons can be made from other geometry. None where there is no such column."""
    if task in objects._schema:
        return objects.column(task)
    return Polygons.from_shapes(_shapes(objects)) if task == "polygons" and objects.geometry() else None


def _held(objects: Objects) -> str:
    return ", ".join(objects.geometry()) or "no geometry"


def _shapes(objects: Objects) -> Any:
    """Each object's most detailed shape that has an area, or else its extent."""
    shapes = Boxes.wrap(objects.extents()).shapes()
    for column in reversed(objects.geometry().values()):
        own = column.shapes()
        shapes = np.where(shapely.area(own) > 0, own, shapes)
    return shapes


def _lying_in(truth: Objects, points: Points, kinds: tuple[Ints, Ints]) -> Candidates:
    shapes = _shapes(truth)
    true, found = touching(shapely.bounds(shapes), points.extents(), kinds)
    inside = shapely.intersects_xy(shapes[true], *points.values[found].T)
    return Candidates(true, found, inside.astype(float)).reaching(1)


def of_boxes(ours: Floats, theirs: Floats, kinds: tuple[Ints, Ints], least: float) -> Candidates:
    """As `Boxes.overlaps` on the pairs, in the fewest calls of NumPy: they are all that a few boxes cost."""
    if len(ours) * len(theirs) > FEW_PAIRS:
        true, found = touching(ours, theirs, kinds)
    else:
        true, found = (kinds[0][:, None] == kinds[1]).nonzero()
    a, b = ours.take(true, axis=0).T, theirs.take(found, axis=0).T
    # The part that they share, ours and theirs, as three sets of corners.
    corners = np.array([np.maximum(a, b), a, b])
    np.minimum(a[2:], b[2:], out=corners[0, 2:])
    sides = np.maximum(corners[:, 2:] - corners[:, :2] + _THIN, 0)
    shared, first, second = sides[:, 0] * sides[:, 1]
    return Candidates(true, found, shared / (first + second - shared)).reaching(least)
