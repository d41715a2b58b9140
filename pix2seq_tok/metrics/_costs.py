"""How far objects have moved in a round trip, object by object."""

from typing import Any, NamedTuple

import numpy as np
import shapely

from .._base import ragged
from .._base.checks import Bools, Floats, Ints
from ..columns import Geometry
from ..columns._objects import Objects
from ..fields import Box
from ..tokenizer._tokenizer import Tokenizer
from ._overlaps import Leeway, measure_name, overlaps


class Costs(NamedTuple):
    """`errors` has one entry a coordinate, and the rest one an object."""

    errors: Floats
    worst_errors: Floats
    overlaps: Floats | None  # IoU, or for keypoints OKS
    collapsed: Bools


def compare(before: list[Objects], after: list[Objects], task: str, areas: Floats, sigmas: Any) -> Costs:
    """Compare images that hold the same objects in the same order. `areas` are those of `before`."""
    if not (filled := [row for row, image in enumerate(before) if len(image)]):
        return Costs(np.zeros(0), np.zeros(0), None, np.zeros(0, bool))
    before, after = [before[row] for row in filled], [after[row] for row in filled]
    kind = type(before[0].column(task))
    ours, theirs = (kind.join([image.column(task) for image in images]) for images in (before, after))
    images = ragged.owners(ragged.offsets([len(image) for image in before]))
    # Against the clamped original, so that the error is that of the bins alone and keeps to their bound.
    errors, owners = _errors(
        kind.join([image.column(task).clamped(image.width, image.height) for image in before]), theirs
    )
    worst = np.zeros(len(ours))
    np.maximum.at(worst, owners, errors.max(axis=1))

    if measure_name(kind) is None:
        return Costs(errors.ravel(), worst, None, _repeats(theirs, images) & ~_repeats(ours, images))
    diagonals = np.array([np.hypot(image.width, image.height) for image in before])[images]
    agreement = overlaps(ours, theirs, Leeway(areas, diagonals, sigmas))
    had, has = shapely.area(ours.shapes()), shapely.area(theirs.shapes())
    if had.any():  # what had no area has nothing to lose
        return Costs(errors.ravel(), worst, np.where(had > 0, agreement, 1.0), (had > 0) & (has <= 1e-9 * had))
    return Costs(errors.ravel(), worst, np.where(ours.present(), agreement, 1.0), _spread(ours) & ~_spread(theirs))


def error_bound(tok: Tokenizer, task: str, images: list[Objects]) -> float:
    """How far the quantizer can move a coordinate. One that comes from several tokens has the error of each."""

    def step(sizes: list[float]) -> float:
        return tok.quantizer.max_error(tok.bins, size=float(max(sizes, default=0)))

    slots = [slot for slot in tok.slots if slot.column == task and slot.role != "prompt"]
    bound = step([max(image.width, image.height) for image in images])
    sizes = {slot.axis for slot in slots if slot.measure == "size"}
    if None in sizes:
        bound += step([np.hypot(image.width, image.height) for image in images])
    elif sizes:
        bound *= 1.5 if Box("cxcywh") in tok.layout and task == "boxes" else 2
    if turn := sum(slot.period / slot.count / 2 for slot in slots if slot.measure == "angle"):
        boxes = np.vstack([np.zeros((1, 4)), *(image.column(task).extents() for image in images if len(image))])
        bound += turn * float(np.hypot(*(boxes[:, 2:] - boxes[:, :2]).T).max()) / 2
    return bound


def _errors(ours: Geometry, theirs: Geometry) -> tuple[Floats, Ints]:
    """The errors in x and y, and the object of each. An entry with other vertices than before gets one for all."""
    twins = ragged.lengths(ours.vertices()[1]) == ragged.lengths(theirs.vertices()[1])
    same, other = np.flatnonzero(twins), np.flatnonzero(~twins)
    errors, bounds = ours.take(same).errors(theirs.take(same))
    shapes = ours.take(other).shapes()
    farthest = shapely.hausdorff_distance(shapes, theirs.take(other).shapes())
    farthest = np.where(np.isnan(farthest), shapely.minimum_bounding_radius(shapes), farthest)  # it has vanished
    return np.vstack([errors, np.column_stack([farthest, farthest])]), np.append(same[ragged.owners(bounds)], other)


def _spread(column: Geometry) -> Bools:
    """Which entries are in more than one place."""
    boxes = column.extents()
    return np.asarray((boxes[:, :2] < boxes[:, 2:]).any(axis=1))


def _repeats(column: Geometry, images: Ints) -> Bools:
    """Which entries lie on an earlier one of the same image."""
    repeats = np.ones(len(column), bool)
    repeats[np.unique(np.column_stack([images, column.extents()]), axis=0, return_index=True)[1]] = False
    return repeats
