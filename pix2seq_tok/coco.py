"""Predictions as COCO results, and their AP."""

from collections.abc import Sequence
from typing import Any

from ._base.checks import one_of
from .columns._annotations import Annotations
from .columns._objects import Objects
from .metrics._coco_ap import Record, Truth, records
from .metrics._coco_results import checked
from .tokenizer._tasks import Task, require

__all__ = ["evaluate", "results"]


_KEYS: dict[Task, str] = {"keypoints": "keypoints", "polygons": "segmentation", "boxes": "bbox"}


def results(predictions: Sequence[Objects], annotations: Annotations) -> list[Record]:
    """COCO results with the dataset's own image and category ids, ready for `json.dump`.

    `predictions[i]` belongs to `annotations[i]` and is in its pixels: undo any resizing first, with
    `Augment.restore` or `Objects.resized`. Objects without scores get 1.
    """
    if len(predictions) != len(annotations):
        raise ValueError(f"Got {len(predictions)} predictions for {len(annotations)} images. Pass one Objects each.")
    listed = []
    for objects, image_id, (width, height) in zip(predictions, annotations.image_ids, annotations._sizes, strict=True):
        if (objects.width, objects.height) != (width, height):
            raise ValueError(
                f"image {image_id} is {width:g}x{height:g}, but its predictions are for "
                f"{objects.width:g}x{objects.height:g}. Map them back with Augment.restore or Objects.resized."
            )
        listed += [{"score": 1.0, **record} for record in records(objects, image_id, annotations.category_ids)]
    return listed


def evaluate(annotations: Annotations, results: Sequence[Record], *, task: Task | None = None) -> dict[str, Any]:
    """COCO's `ap`, `ap50`, `ap75` and AP by size, for "boxes", "keypoints" or "polygons" (masks).

    By default the `task` is the first of keypoints, polygons and boxes that every result has.
    """
    found = checked(annotations, results)
    if task is None:
        task = next((name for name, key in _KEYS.items() if found and all(r.get(key) for r in found)), "boxes")
    one_of("task", task, _KEYS)
    require(annotations, task)
    for number, result in enumerate(found):
        if _KEYS[task] not in result:
            raise ValueError(f"result {number} has no {_KEYS[task]}, which the task {task} needs.")
    return {"task": task, **Truth(annotations, task).score(found)}
