"""Predictions as COCO results, and their scores."""

import math
import warnings
from collections.abc import Sequence
from typing import Any

from ._base.names import SEVERAL, Names
from .columns._annotations import Annotations, Id
from .columns._objects import Objects
from .metrics._evaluation import evaluation
from .metrics._polygons import Variant
from .metrics._records import Record, records

__all__ = ["evaluate", "results"]


def results(predictions: Sequence[Objects], annotations: Annotations) -> list[Record]:
    """COCO results with the dataset's own image and category ids, ready for `json.dump`.

    `predictions[i]` belongs to `annotations[i]` and is in its pixels: undo any resizing first, with
    `Augment.restore` or `Objects.resized`. Objects without scores get 1, and those without labels go by their
    `texts`, which must be class names. A polygon with holes becomes a run-length mask. Columns that COCO does not
    have, such as `rotated_boxes`, go under their own names.
    """
    _require_dataset(annotations)
    if isinstance(predictions, Objects):
        raise ValueError("Expected a list with one Objects an image, got one Objects. Pass [objects].")
    if len(predictions) != len(annotations):
        raise ValueError(f"Got {len(predictions)} predictions for {len(annotations)} images. Pass one Objects each.")
    names = Names(annotations.class_names)
    free_text = "texts" in annotations._schema and "labels" not in annotations._schema
    listed = []
    for objects, image_id, (width, height) in zip(predictions, annotations.image_ids, annotations._sizes, strict=True):
        if not isinstance(objects, Objects):
            raise ValueError(f"image {image_id}: expected Objects, got {type(objects).__name__}.")
        if (objects.width, objects.height) != (width, height):
            raise ValueError(
                f"image {image_id} is {width:g}x{height:g}, but its predictions are for "
                f"{objects.width:g}x{objects.height:g}. Map them back with Augment.restore or Objects.resized."
            )
        if objects.labels is None and objects.texts is not None and not free_text:
            only = len(annotations.class_names) == 1  # which needs no name
            objects = objects.replace(
                labels=[0 if only and not t else _label(t, names, image_id) for t in objects.texts]
            )
        listed += [{"score": 1.0, **record} for record in records(objects, image_id, annotations.category_ids)]
    return listed


def evaluate(
    annotations: Annotations,
    results: Sequence[Record],
    *,
    task: str | None = None,
    max_objects: int | None = None,
    sigmas: Any = None,
    min_score: float = -math.inf,
    variant: Variant = "papers",
) -> dict[str, Any]:
    """COCO's `ap`, `ap50`, `ap75` and AP by size; `f1_50`, `precision50`, `recall50`, and the mean `f1`.

    `task` is the geometry to score, by default the most detailed that every result has. For keypoints the figures
    of `metrics.keypoints` are added, and for polygons those of `metrics.polygons` in this `variant`. All but AP leave
    out results below `min_score`. AP looks at `max_objects` of a class in an image, by default COCO's 100, or 20
    poses, and warns where there are more. `sigmas` are the joints' tolerances, by default the dataset's.
    """
    _require_dataset(annotations)
    scores = evaluation(
        annotations, results, task=task, max_objects=max_objects, sigmas=sigmas, min_score=min_score, variant=variant
    )
    if scores.remark:
        warnings.warn(scores.remark.format(option="max_objects="), stacklevel=2)
    return scores.as_dict()


def _require_dataset(annotations: Annotations) -> None:
    if not isinstance(annotations, Annotations):
        raise ValueError(
            f"The truth must be Annotations, got {type(annotations).__name__}. "
            "Read it with readers.read, or wrap it with Annotations.from_objects."
        )


def _label(text: str, names: Names, image_id: Id) -> int:
    if (label := names.place(text)) < 0:
        how = "the name of several" if label == SEVERAL else "not one"
        raise ValueError(
            f"image {image_id}: {text!r} is {how} of the dataset's classes. Give the objects labels, "
            "as formats.from_text(..., class_names=) does, or remove this one."
        )
    return label
