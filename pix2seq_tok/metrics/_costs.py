"""How far objects have moved in a round trip, object by object."""

from typing import Any, NamedTuple

import numpy as np

from .._base import ragged
from .._base.checks import Bools, Floats, Ints
from ..columns._extent import box_areas
from ..columns._objects import Objects
from ..fields._batch import Batch
from ._coco_ap import joint_sigmas


class Costs(NamedTuple):
    """`errors` has one entry a coordinate, and the rest one an object."""

    errors: Floats
    worst_errors: Floats
    overlaps: Floats | None  # IoU, or for keypoints OKS
    collapsed: Bools


def compare(before: list[Objects], after: list[Objects], task: str, areas: Floats) -> Costs:
    """Compare images that hold the same objects in the same order. `areas` are those of `before`."""
    ours, theirs = (Batch(images, [len(image) for image in images], 0) for images in (before, after))
    if not ours.count:
        return Costs(np.zeros(0), np.zeros(0), None, np.zeros(0, bool))
    (xy, bounds), (moved, _) = _pairs(ours, task, ours), _pairs(theirs, task, ours)
    owners = ragged.owners(bounds)
    # Against the clipped original, so that the error is that of the bins alone and keeps to their bound.
    errors = np.abs(moved - np.clip(xy, 0, ours.object_sizes()[owners]))
    worst = np.zeros(ours.count)
    np.maximum.at(worst, owners, errors.max(axis=1))

    overlaps: Floats | None = None
    if task == "boxes":
        overlaps, collapsed = _boxes(xy.reshape(-1, 4), moved.reshape(-1, 4))
    elif task == "polygons":
        overlaps, collapsed = _polygons(ours, theirs)
    elif task == "keypoints":
        visibility = ours.parts("visibility")
        sigmas = joint_sigmas(visibility[0].shape[1])[np.nonzero(np.concatenate(visibility))[1]]
        closeness = np.exp(-((moved - xy) ** 2).sum(axis=1) / (8 * sigmas**2 * (areas[owners] + 1e-12)))
        counts = np.diff(bounds)
        overlaps = np.where(counts > 0, np.bincount(owners, closeness, ours.count) / np.maximum(counts, 1), 1.0)
        collapsed = _spread(xy, bounds) & ~_spread(moved, bounds)
    else:
        images = ragged.owners(ours.rows)
        collapsed = _repeats(moved, images) & ~_repeats(xy, images)
    return Costs(errors.ravel(), worst, overlaps, collapsed)


def _pairs(batch: Batch, task: str, truth: Batch) -> tuple[Floats, Ints]:
    """The task's (x, y) pairs, and the offsets of each object's."""
    if task == "polygons":
        return batch.polygons().vertices, batch.polygons().vertex_bounds
    pairs = np.concatenate(batch.parts(task)).reshape(batch.count, -1, 2)
    present = np.concatenate(truth.parts("visibility")) > 0 if task == "keypoints" else np.ones(pairs.shape[:2], bool)
    return pairs[present], ragged.offsets(present.sum(axis=1))


def _ratio(shared: Any, before: Any, after: Any) -> tuple[Floats, Bools]:
    """IoU and collapse from areas. What had no area has nothing to lose."""
    union = before + after - shared
    return np.where(before > 0, shared / np.where(union > 0, union, 1), 1.0), (before > 0) & (after <= 1e-9 * before)


def _boxes(before: Floats, after: Floats) -> tuple[Floats, Bools]:
    sides = np.minimum(before[:, 2:], after[:, 2:]) - np.maximum(before[:, :2], after[:, :2])
    return _ratio(sides.clip(0).prod(axis=1), box_areas(before), box_areas(after))


def _polygons(ours: Batch, theirs: Batch) -> tuple[Floats, Bools]:
    import shapely

    from ..columns._shapes import object_shapes

    before, after = object_shapes(ours.polygons()), object_shapes(theirs.polygons())
    return _ratio(shapely.area(shapely.intersection(before, after)), shapely.area(before), shapely.area(after))


def _spread(xy: Floats, bounds: Ints) -> Bools:
    """Which objects have pairs in more than one place."""
    owners = ragged.owners(bounds)
    return np.bincount(owners, (xy != xy[bounds[owners]]).any(axis=1), len(bounds) - 1) > 0


def _repeats(xy: Floats, images: Ints) -> Bools:
    """Which points lie on an earlier point of the same image."""
    repeats = np.ones(len(xy), bool)
    repeats[np.unique(np.column_stack([images, xy]), axis=0, return_index=True)[1]] = False
    return repeats
