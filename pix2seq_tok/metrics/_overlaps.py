"""The one table of overlaps: how well each prediction of an image agrees with the true objects near it."""

from typing import Any

import numpy as np
import shapely

from .._base.checks import Bools, Floats, Ints
from .._base.names import numbered
from ..columns import Boxes, Geometry, Keypoints, Objects, Points, Polygons, solid_shapes
from ._neighbours import FOR_LINES, USUAL, neighbours
from ._pairing import Overlaps
from ._tolerance import joint_sigmas, tolerance_of

_AT_THE_DISTANCE = 0.5  # the similarity of two points that are exactly `distance` apart


def find_overlaps(
    truth: Objects,
    predicted: Objects,
    task: str,
    min_overlap: float,
    *,
    distance: float | None = None,
    sigmas: Any = None,
) -> Overlaps:
    """The pairs, of any classes, whose `Geometry.similarity` in the column `task` is `min_overlap` or more."""
    if not len(truth) or not len(predicted):
        return Overlaps.join([])
    true_column = column_for(truth, task)
    predicted_column = column_for(predicted, task)
    if isinstance(predicted_column, Points) and true_column is None and truth.geometry():
        return _points_in_shapes(truth, predicted_column)
    if true_column is None or predicted_column is None or type(true_column) is not type(predicted_column):
        raise ValueError(
            f"The truth has {geometry_names(truth)} and the predictions have {geometry_names(predicted)}, "
            f"so their {task} cannot be compared."
        )

    if isinstance(true_column, Keypoints):
        sigmas = joint_sigmas(joint_count(true_column, predicted_column), sigmas)
    if isinstance(true_column, Points) and distance is not None:
        min_overlap = _AT_THE_DISTANCE
    tolerance = tolerance_of(truth, sigmas, distance)
    margins = true_column.search_margins(tolerance, min_overlap)
    are_lines = true_column.similarity_name == "IoU" and margins.all() and not true_column.areas().any()
    budget = FOR_LINES if are_lines else USUAL

    parts = []
    predicted_boxes = search_boxes(predicted_column, len(truth))
    for true, prediction in neighbours(true_column.extents(), predicted_boxes, margins, budget):
        values = true_column.take(true).similarity(predicted_column.take(prediction), tolerance.take(true))
        parts.append(Overlaps(true, prediction, values).reaching(min_overlap))
    return Overlaps.join(parts)


def search_boxes(predicted: Geometry, true_count: int) -> Floats:
    """The extents of predictions. OKS passes over their visibility, so a pose's extent takes in its missing joints."""
    if not isinstance(predicted, Keypoints):
        return predicted.extents()
    counted = np.ones_like(predicted.second)
    if true_count * len(predicted) > USUAL.pairs:
        # Missing joints are written at (0, 0), and would make every pose reach across a crowded image.
        counted = predicted.second | predicted.values.any(axis=2)
    return Keypoints.wrap(predicted.values, counted).extents()


def joint_count(true_column: Geometry, predicted_column: Geometry) -> int:
    count: int = true_column.values.shape[1]
    if count != predicted_column.values.shape[1]:
        raise ValueError(f"The truth has {count} joints, and the predictions have {predicted_column.values.shape[1]}.")
    return count


def same_class(truth: Objects, predicted: Objects, overlaps: Overlaps | tuple[Ints, Ints]) -> Bools:
    """Which rows join objects of one class: by labels, or else by texts. An object with neither is of any class."""
    true, prediction = overlaps[:2]
    if truth.labels is not None and predicted.labels is not None:
        return np.asarray(truth.labels[true] == predicted.labels[prediction])
    if truth.texts is not None and predicted.texts is not None:
        true_numbers, predicted_numbers = (np.array(side, np.int64) for side in numbered(truth.texts, predicted.texts))
        equal = true_numbers[true] == predicted_numbers[prediction]
        return np.asarray(equal | _blank(truth.texts)[true] | _blank(predicted.texts)[prediction])
    if names_classes(truth) and names_classes(predicted):
        raise ValueError(
            "One side has labels and the other texts, so their classes cannot be compared. Give both the same: "
            "formats.from_text(..., class_names=) fills labels, and replace(labels=None, texts=None) ignores classes."
        )
    return np.ones(len(true), bool)


def names_classes(objects: Objects) -> bool:
    """Whether any of the objects has a label or a text."""
    return len(objects) > 0 and (objects.labels is not None or not _blank(objects.texts or []).all())


def _blank(texts: list[str]) -> Bools:
    return np.array([not text.strip() for text in texts], bool)


def column_for(objects: Objects, task: str) -> Geometry | None:
    """The column of this name. Boxes and polygons can be made from any other geometry."""
    geometry = objects.geometry()
    if task in geometry or not geometry:
        return geometry.get(task)
    if task == "boxes":
        return Boxes.wrap(objects.extents())
    if task == "polygons":
        return Polygons.from_shapes(solid_shapes(objects))
    return None


def geometry_names(objects: Objects) -> str:
    return ", ".join(objects.geometry()) or "no geometry"


def _points_in_shapes(truth: Objects, points: Points) -> Overlaps:
    """A click agrees fully with every shape that it lies in."""
    shapes = solid_shapes(truth)
    parts = []
    for true, predicted in neighbours(shapely.bounds(shapes), points.extents()):
        inside: Floats = shapely.intersects_xy(shapes[true], *points.values[predicted].T).astype(float)
        parts.append(Overlaps(true, predicted, inside).reaching(1))
    return Overlaps.join(parts)
