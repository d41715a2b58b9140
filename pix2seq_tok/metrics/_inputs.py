"""Checks that predictions belong to their truth, and the geometry in which the two are compared."""

from collections.abc import Iterator, Sequence

import numpy as np

from .._base.checks import Bools
from .._base.errors import naming
from ..columns import OUTLINE, Annotations, Batch, Boxes, Geometry, Objects
from ..task import Task


def check_image(truth: Objects, predicted: Objects) -> None:
    if not isinstance(truth, Objects) or not isinstance(predicted, Objects):
        raise ValueError(f"Expected two Objects, got {type(truth).__name__} and {type(predicted).__name__}.")
    if len(truth) and len(predicted):
        _check_size(truth.width, truth.height, predicted)


def _check_size(width: float, height: float, predicted: Objects) -> None:
    if (width, height) != (predicted.width, predicted.height):
        raise ValueError(
            f"The truth is for {width:g}x{height:g}, but the predictions are for {predicted.width:g}x"
            f"{predicted.height:g}. Map them back with Augment.restore or Objects.resized."
        )


def _check_lengths(truths: Sequence[Objects], predictions: Sequence[Objects]) -> None:
    if isinstance(truths, Objects) or isinstance(predictions, Objects):
        raise ValueError("Expected a list with one Objects an image, got one Objects. Pass [objects].")
    if len(truths) != len(predictions):
        raise ValueError(f"Got predictions for {len(predictions)} images and truth for {len(truths)}. Pass one each.")


def each_image(truths: Sequence[Objects], predictions: Sequence[Objects]) -> Iterator[tuple[int, Objects, Objects]]:
    """The index, the truth and the predictions of each image, checked."""
    _check_lengths(truths, predictions)
    for index, (truth, predicted) in enumerate(zip(truths, predictions, strict=True)):
        with naming(f"image {index}"):
            check_image(truth, predicted)
        yield index, truth, predicted


def require_dataset(truth: Annotations) -> None:
    if not isinstance(truth, Annotations):
        raise ValueError(
            f"The truth must be Annotations, got {type(truth).__name__}. "
            "Read it with readers.read, or wrap it with Annotations.from_objects."
        )


def checked_predictions(truth: Annotations, predictions: Sequence[Objects]) -> list[Objects]:
    """One `Objects` for each image of the truth, in its pixels. Texts that name its classes have become labels."""
    require_dataset(truth)
    _check_lengths(truth, predictions)
    checked = []
    for predicted, image_id, (width, height) in zip(predictions, truth.image_ids, truth.sizes.tolist(), strict=True):
        with naming(f"image {image_id}"):
            if not isinstance(predicted, Objects):
                raise ValueError(
                    f"Expected Objects, got {type(predicted).__name__}. readers.read_predictions reads COCO results."
                )
            if len(predicted):
                _check_size(width, height, predicted)
            checked.append(_with_labels(predicted, truth))
    return checked


def has_free_text(truth: Annotations) -> bool:
    """Whether texts, such as phrases or words that were read, are all that tells its objects apart."""
    return "texts" in truth.column_types and "labels" not in truth.column_types


def _with_labels(predicted: Objects, truth: Annotations) -> Objects:
    class_count = max(len(truth.class_names), 1)
    if predicted.labels is not None:
        if predicted.labels.max(initial=0) >= class_count:
            raise ValueError(f"A prediction has the label {predicted.labels.max()}, past the {class_count} classes.")
        return predicted
    if has_free_text(truth) or not any(predicted.texts or ()):
        return predicted
    # The only class needs no name.
    labels = [0 if class_count == 1 and not text else truth.label_of(text) for text in predicted.texts or ()]
    return predicted.replace(labels=np.array(labels, np.int64))


def scored_task(truth: Annotations, predictions: Sequence[Objects], name: str | None) -> str:
    """The task that was asked for, or else the truth's richest geometry that the predictions have too."""
    ground_truth = truth.ground_truth
    if name == "polygons" and _has_outlines(ground_truth):  # any shape with an area can be scored as a mask
        return name
    filled = [predicted for predicted in predictions if len(predicted)]
    if name is not None or not filled:
        return Task.infer(ground_truth, name, prefer="boxes").name

    held = [own for own, column in ground_truth.geometry().items() if column.present().any()]
    held += ["polygons"] * ("rle_masks" in ground_truth.column_types)
    shared = [own for own in held if _all_offer(filled, own)]
    if shared:
        # A file of poses or other shapes often has masks too, which are not what it is about.
        return Task.infer(ground_truth, columns=[own for own in shared if own != "polygons"] or shared).name
    if _has_outlines(ground_truth) and all(map(_has_outlines, filled)):
        return "polygons"
    only_points = all(list(predicted.geometry()) == ["points"] for predicted in filled)
    return Task.infer(ground_truth, "points" if only_points or held == ["points"] else "boxes").name


def _all_offer(predictions: Sequence[Objects], name: str) -> bool:
    """Whether at least half of the predictions have this geometry, and it says more than a box does."""
    if name == "polygons":
        return all(has_mask(predicted).all() for predicted in predictions)
    if not all(name in predicted.column_types for predicted in predictions):
        return False
    columns: list[Geometry] = [predicted.column(name) for predicted in predictions]
    present = np.concatenate([column.present() for column in columns])
    return columns[0].detail > Boxes.detail and bool(present.mean() >= 0.5)


def _has_outlines(objects: Objects | Batch) -> bool:
    """Whether every object has a mask, or a shape with an area other than a box."""
    solid = [column.areas() > 0 for column in objects.geometry().values() if column.detail >= OUTLINE]
    if "rle_masks" in objects.column_types:
        solid.append(objects.column("rle_masks").present())
    return bool(solid) and bool(np.any(solid, axis=0).all())


def has_mask(objects: Objects) -> Bools:
    """Which objects have a polygon or a run-length mask."""
    present = np.zeros(len(objects), bool)
    if "polygons" in objects.column_types:
        present |= objects.column("polygons").present()
    if "rle_masks" in objects.column_types:
        present |= objects.column("rle_masks").present()
    return present
