"""COCO's results files, for other tools: `metrics.evaluate` and the COCO writer, with lists of dicts at the door."""

from collections.abc import Sequence
from typing import Any

from . import metrics, readers, writers
from .columns import Annotations, Objects

__all__ = ["evaluate", "results"]


def results(predictions: Sequence[Objects], annotations: Annotations) -> list[dict[str, Any]]:
    """COCO results with the dataset's own image and category ids, ready for `json.dump`.

    Args:
        predictions: One `Objects` for each image, in its pixels. Undo any resizing first, with `Augment.restore` or
            `Objects.resized`. Objects without scores get 1, and those without labels go by their `texts`, which must
            be class names.
        annotations: The dataset.

    Returns:
        One dict an object. A polygon with holes becomes a run-length mask, and columns that COCO does not have, such
        as `rotated_boxes`, go under their own names.

    Raises:
        ValueError: The predictions do not fit the dataset's images or classes.
    """
    checked = metrics.checked_predictions(annotations, predictions)
    return [
        {"score": 1.0, **record}
        for objects, image_id in zip(checked, annotations.image_ids, strict=True)
        for record in writers.coco_records(objects, image_id, annotations.category_ids)
    ]


def evaluate(
    annotations: Annotations,
    results: Sequence[dict[str, Any]],
    *,
    task: str | None = None,
    max_objects: int | None = None,
    sigmas: Any = None,
    min_score: float | None = None,
    variant: metrics.Variant = "papers",
) -> dict[str, Any]:
    """The figures of `metrics.evaluate`, for a list of COCO results.

    Args:
        annotations: The dataset.
        results: The results. They may hold NumPy values, tensors, and masks as pycocotools returns them. The other
            arguments are those of `metrics.evaluate`.

    Returns:
        `Evaluation.as_dict()` without `per_class`: `ap`, `ap50`, `precision50`, `recall50`, `f1` and the rest.

    Raises:
        ValueError: A result is malformed, or names an image or a class that the dataset does not have.
    """
    predictions = readers.read_predictions(results, annotations)
    evaluation = metrics.evaluate(
        annotations,
        predictions,
        task=task,
        max_objects=max_objects,
        sigmas=sigmas,
        min_score=min_score,
        variant=variant,
    )
    figures = evaluation.as_dict()
    del figures["per_class"]
    return figures
