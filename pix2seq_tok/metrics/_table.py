"""A whole dataset's overlaps in one table, from which AP, F1 and the confusion matrix are all worked out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .._base import ragged
from .._base.checks import Bools, Floats, Ints
from .._base.errors import naming
from .._base.names import UNKNOWN, Names
from ..columns import BUILT_IN, Annotations, Boxes, Geometry, Keypoints, Objects, object_areas
from ..readers import run_length_masks
from ._inputs import has_free_text, has_mask
from ._match import having
from ._overlaps import (
    column_for,
    find_overlaps,
    geometry_names,
    joint_count,
    names_classes,
    same_class,
)
from ._pairing import Overlaps
from ._regions import box_coverage, mask_overlaps, pose_coverage
from ._tolerance import joint_sigmas, tolerance_of

MIN_OVERLAP = 0.5  # no score looks below this
_THIN = 1e-6  # pixels added to the sides of a point or a level line, so that it can lie in a region
_AREA_DECIMALS = 6  # corners are sums, and their rounding must not move an object across a boundary between sizes


class TrueRows(NamedTuple):
    """One entry a true object. In each image the crowds come last."""

    labels: Ints
    areas: Floats
    is_region: Bools  # a crowd, or an object without the task's geometry
    optional: Bools  # it may be found or missed: a region, or a difficult object
    reusable: Bools  # any number of predictions may match it: a crowd, or a difficult object


class PredictedRows(NamedTuple):
    """One entry a prediction."""

    labels: Ints
    areas: Floats
    scores: Floats
    is_blank: Bools  # it lacks the task's geometry, and so claims nothing
    is_flat: Bools  # a box without area, which in COCO's AP matches nothing, not even itself


Rows = TypeVar("Rows", TrueRows, PredictedRows)


@dataclass(frozen=True)
class Table:
    """The objects of all images end to end. Image i has the rows `offsets[i]:offsets[i + 1]` of each side."""

    truth: TrueRows
    predictions: PredictedRows
    true_offsets: Ints
    predicted_offsets: Ints
    overlaps: Overlaps  # of objects of one class
    confusions: Overlaps  # of objects of different classes
    class_count: int
    any_class: bool  # the predictions name no classes, so all objects are taken to be of one


class Scorer:
    """A dataset's truth for one task, against which any number of sets of predictions can be laid."""

    def __init__(self, truth: Annotations, task: str, sigmas: Any = None) -> None:
        self.dataset = truth
        self.task = task
        self._class_names = Names(() if has_free_text(truth) else truth.class_names)
        self.kind: type[Geometry] = truth.column_types.get(task) or BUILT_IN[task]  # type: ignore[assignment]
        # Masks cannot be drawn in normalized coordinates, so there polygons go by their shapes, as other geometry does.
        self.by_masks = task == "polygons" and bool((truth.sizes >= 1.5).all())
        self.sigmas = None
        if issubclass(self.kind, Keypoints) and task in truth.column_types:
            self.sigmas = joint_sigmas(truth.column(task).values.shape[1], sigmas, truth.skeleton)
        elif sigmas is not None:
            raise ValueError(f"sigmas are for keypoints, and the task is {task}. Leave them out.")

        self.images = list(truth.ground_truth)
        self.crowds = list(truth.crowds)
        self.true_rows = [self._true_rows(index) for index in range(len(truth))]
        self.true_masks = []
        for index, image_id in enumerate(truth.image_ids if self.by_masks else ()):
            with naming(f"the truth of image {image_id}"):
                self.true_masks.append(_masks(self.images[index]) + _masks(self.crowds[index]))

    def table(self, predictions: Sequence[Objects]) -> Table:
        """`predictions` are as `checked_predictions` leaves them."""
        filled = [predicted for predicted in predictions if len(predicted)]
        several_classes = len(self.dataset.class_names) > 1 and not has_free_text(self.dataset)
        any_class = several_classes and bool(filled) and not any(map(names_classes, filled))
        true_offsets = ragged.offsets([len(rows.labels) for rows in self.true_rows])
        predicted_offsets = ragged.offsets([len(predicted) for predicted in predictions])

        predicted_rows = []
        parts = []
        same_text = [np.zeros(0, bool)]
        for index, predicted in enumerate(predictions):
            if not len(predicted):
                continue
            with naming(f"image {self.dataset.image_ids[index]}"):
                if several_classes and not any_class and predicted.labels is None:
                    raise ValueError("Its predictions have no labels, and there are several classes. Give them labels.")
                rows, overlaps = self._image(index, predicted)
                same_text.append(self._same_text(index, predicted, overlaps))
            predicted_rows.append(rows)
            true = overlaps.true + true_offsets[index]
            parts.append(Overlaps(true, overlaps.predicted + predicted_offsets[index], overlaps.values))

        true_side = _end_to_end(TrueRows, self.true_rows, (np.int64, float, bool, bool, bool))
        predicted_side = _end_to_end(PredictedRows, predicted_rows, (np.int64, float, float, bool, bool))
        if any_class:
            true_side = true_side._replace(labels=np.zeros_like(true_side.labels))
        overlaps = Overlaps.join(parts).only(np.concatenate(same_text))
        same_label = true_side.labels[overlaps.true] == predicted_side.labels[overlaps.predicted]
        return Table(
            true_side,
            predicted_side,
            true_offsets,
            predicted_offsets,
            overlaps=overlaps.only(same_label),
            confusions=overlaps.only(~same_label),
            class_count=1 if any_class else max(len(self.dataset.class_names), 1),
            any_class=any_class,
        )

    def _true_rows(self, index: int) -> TrueRows:
        objects = self.images[index]
        crowds = self.crowds[index]
        is_crowd = np.arange(len(objects) + len(crowds)) >= len(objects)
        is_region = is_crowd.copy()
        is_region[: len(objects)] = ~self._has_geometry(objects)
        is_difficult = np.zeros(len(is_crowd), bool)
        if "difficult" in objects.column_types:
            is_difficult[: len(objects)] = objects.difficult
        return TrueRows(
            labels=np.concatenate([_labels(objects), _labels(crowds)]),
            areas=np.concatenate([object_areas(objects), object_areas(crowds)]).round(_AREA_DECIMALS),
            is_region=is_region,
            optional=is_region | is_difficult,
            reusable=is_crowd | is_difficult,
        )

    def _has_geometry(self, objects: Objects) -> Bools:
        if self.by_masks:
            return has_mask(as_polygons(objects))
        return having(objects, [self.task])

    def _image(self, index: int, predicted: Objects) -> tuple[PredictedRows, Overlaps]:
        column = column_for(predicted, self.task)
        if column is None:
            raise ValueError(f"Its predictions have {geometry_names(predicted)}, and the task is {self.task}.")
        is_region = self.true_rows[index].is_region
        if self.by_masks:
            overlaps, boxed_regions = self._mask_overlaps(index, predicted)
        else:
            overlaps = find_overlaps(self.images[index], predicted, self.task, MIN_OVERLAP, sigmas=self.sigmas)
            overlaps = overlaps.only(~is_region[overlaps.true])
            boxed_regions = np.flatnonzero(is_region)

        boxes, areas = self._boxes_and_areas(predicted, column)
        if len(boxed_regions):
            overlaps = Overlaps.join([overlaps, self._coverage(index, boxed_regions, predicted, boxes)])
        rows = PredictedRows(
            labels=_labels(predicted),
            areas=areas.round(_AREA_DECIMALS),
            scores=np.ones(len(predicted)) if predicted.scores is None else predicted.scores,
            is_blank=~self._has_geometry(predicted),
            is_flat=(areas == 0) & (self.task == "boxes"),
        )
        return rows, overlaps

    def _boxes_and_areas(self, predicted: Objects, column: Geometry) -> tuple[Floats, Floats]:
        """In its own tasks, COCO takes a prediction's box for its area, or its mask if the file has no box."""
        boxes = predicted.extents()
        assert boxes is not None
        if self.task in ("boxes", "keypoints") or self.by_masks:
            areas = Boxes.wrap(boxes).areas()
            if "file_areas" in predicted.column_types:
                areas = predicted.column("file_areas").stated(areas)
            return boxes, areas
        boxes = np.where(column.present()[:, None], column.extents(), boxes)
        areas = np.where(column.areas() > 0, column.areas(), Boxes.wrap(boxes).areas())
        boxes[:, 2:] = np.maximum(boxes[:, 2:], boxes[:, :2] + _THIN)
        return boxes, areas

    def _mask_overlaps(self, index: int, predicted: Objects) -> tuple[Overlaps, Ints]:
        """The overlaps with the true masks, and the indices of the regions that have only a box."""
        true_masks = self.true_masks[index]
        predicted_masks = _masks(predicted)
        true = np.flatnonzero([mask is not None for mask in true_masks])
        prediction = np.flatnonzero([mask is not None for mask in predicted_masks])
        are_crowds = true >= len(self.images[index])
        overlaps = mask_overlaps(
            [true_masks[i] for i in true], [predicted_masks[i] for i in prediction], are_crowds, MIN_OVERLAP
        )
        without_mask = np.flatnonzero([mask is None for mask in true_masks])
        return Overlaps(true[overlaps.true], prediction[overlaps.predicted], overlaps.values), without_mask

    def _coverage(self, index: int, regions: Ints, predicted: Objects, boxes: Floats) -> Overlaps:
        truth = self.images[index]
        extents: list[Any] = [side.extents() for side in (truth, self.crowds[index]) if len(side)]
        region_boxes = np.concatenate(extents)[regions]
        if self.sigmas is None:
            overlaps = box_coverage(region_boxes, boxes, MIN_OVERLAP)
        else:
            poses = predicted.column(self.task)
            joint_count(self.dataset.column(self.task), poses)
            areas = self.true_rows[index].areas[regions]
            tolerance = tolerance_of(truth, self.sigmas)._replace(areas=areas, diagonals=np.zeros(len(regions)))
            overlaps = pose_coverage(region_boxes, poses, tolerance, MIN_OVERLAP)
        return overlaps._replace(true=regions[overlaps.true])

    def _same_text(self, index: int, predicted: Objects, overlaps: Overlaps) -> Bools:
        """Where both have a text, such as a referring expression or a word that was read, it must be the same."""
        truth = self.images[index]
        same = np.ones(len(overlaps.true), bool)
        if truth.texts is not None and predicted.texts is not None:
            own = overlaps.true < len(truth)
            same[own] = same_class(self._by_text(truth), self._by_text(predicted), overlaps.only(own))
        return same

    def _by_text(self, objects: Objects) -> Objects:
        """Without labels, and without the texts that only name a class, since the labels are compared apart."""
        texts = [text if self._class_names.index(text) == UNKNOWN else "" for text in objects.texts or ()]
        return objects.replace(labels=None, texts=texts)


def as_polygons(objects: Objects) -> Objects:
    """With polygons made from other shapes, if it has neither polygons nor run-length masks."""
    if "polygons" in objects.column_types or "rle_masks" in objects.column_types:
        return objects
    return objects.replace(polygons=column_for(objects, "polygons"))


def _masks(objects: Objects) -> list[Any]:
    """Each object's mask as pycocotools takes it, or None."""
    return run_length_masks(as_polygons(objects)) if len(objects) else []


def _labels(objects: Objects) -> Ints:
    return np.zeros(len(objects), np.int64) if objects.labels is None else objects.labels


def _end_to_end(kind: type[Rows], parts: Sequence[Rows], types: Sequence[Any]) -> Rows:
    empty = [np.zeros(0, one) for one in types]
    return kind(*(np.concatenate(arrays) for arrays in zip(empty, *parts, strict=True)))
