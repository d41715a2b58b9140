"""How far objects have moved in a round trip, object by object."""

from typing import NamedTuple

import numpy as np
import shapely

from .._base import ragged
from .._base.checks import Bools, Floats, Ints
from ..columns import Geometry, Objects, Tolerance, sizes_of

_NO_AREA_LEFT = 1e-9  # as a share of the original's area


class Costs(NamedTuple):
    """`errors` has one entry a coordinate, and the rest have one an object."""

    errors: Floats
    worst_errors: Floats
    overlaps: Floats | None  # IoU, or for keypoints OKS
    collapsed: Bools


def compare(
    before: list[Objects], after: list[Objects], task: str, areas: Floats, sigmas: Floats | None, has_angle: bool
) -> Costs:
    """Compare images that hold the same objects in the same order.

    `areas` are those of `before`, and `has_angle` says whether the geometry was written with an angle.
    """
    after = [decoded for original, decoded in zip(before, after, strict=True) if len(original)]
    before = [original for original in before if len(original)]
    if not before:
        return Costs(np.zeros(0), np.zeros(0), None, np.zeros(0, bool))
    kind = type(before[0].column(task))
    original = kind.join([image.column(task) for image in before])
    decoded = kind.join([image.column(task) for image in after])
    images = ragged.owners(ragged.offsets([len(image) for image in before]))

    # Against the clamped original, so that the error is that of the bins alone and keeps to their bound.
    clamped = kind.join([image.column(task).clamped(image.width, image.height) for image in before])
    errors, owners = _errors(clamped, decoded, has_angle)
    worst_errors = np.zeros(len(original))
    np.maximum.at(worst_errors, owners, errors.max(axis=1))

    if kind.similarity_name is None:
        merged = _repeats(decoded, images) & ~_repeats(original, images)
        return Costs(errors.ravel(), worst_errors, None, merged)
    diagonals = np.hypot(*sizes_of(before).T)[images]
    overlaps = original.similarity(decoded, Tolerance(areas, diagonals, sigmas))
    area_before = shapely.area(original.shapes())
    if area_before.any():
        had_something = area_before > 0
        collapsed = had_something & (shapely.area(decoded.shapes()) <= _NO_AREA_LEFT * area_before)
    else:
        had_something = original.present()
        collapsed = _is_spread(original) & ~_is_spread(decoded)
    return Costs(errors.ravel(), worst_errors, np.where(had_something, overlaps, 1.0), collapsed)


def _errors(original: Geometry, decoded: Geometry, has_angle: bool) -> tuple[Floats, Ints]:
    """The errors in x and y, and the object of each.

    An object whose vertices have no twins gets one error for all: the largest distance between its two shapes.
    """
    has_twins = ragged.lengths(original.vertices()[1]) == ragged.lengths(decoded.vertices()[1])
    if has_angle and type(original).errors is Geometry.errors:
        # An angle that wraps gives the same shape with its vertices in another order, and this type does not know.
        has_twins[:] = False
    twinned = np.flatnonzero(has_twins)
    errors, offsets = original.take(twinned).errors(decoded.take(twinned))

    others = np.flatnonzero(~has_twins)
    shapes = original.take(others).shapes()
    distances = shapely.hausdorff_distance(shapes, decoded.take(others).shapes())
    has_vanished = np.isnan(distances)
    distances = np.where(has_vanished, shapely.minimum_bounding_radius(shapes), distances)

    all_errors = np.vstack([errors, np.column_stack([distances, distances])])
    return all_errors, np.append(twinned[ragged.owners(offsets)], others)


def _is_spread(column: Geometry) -> Bools:
    """Which entries are more than a single point."""
    boxes = column.extents()
    return np.asarray((boxes[:, :2] < boxes[:, 2:]).any(axis=1))


def _repeats(column: Geometry, images: Ints) -> Bools:
    """Which entries lie on an earlier one of the same image."""
    _, firsts = np.unique(np.column_stack([images, column.extents()]), axis=0, return_index=True)
    repeats = np.ones(len(column), bool)
    repeats[firsts] = False
    return repeats
