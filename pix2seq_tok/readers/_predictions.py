"""A model's results, in COCO's form or Ultralytics', as the objects of a dataset's images."""

import codecs
import math
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np

from .._base import ragged
from .._base.errors import naming
from .._base.files import PathLike
from ..columns import BUILT_IN, Annotations, Batch, FileAreas, Geometry, Objects, RleMasks, plain_id, second_name
from . import _rle
from ._coco_columns import Columns, Parsed, joint_values
from ._coco_file import NULL, Category, Image
from ._registry import read
from ._result_ids import Result, image_rows, labels_by_id, unique, without_unlabelled_images
from ._shapes import without_stand_ins

_DATASET_SUFFIXES = (".csv", ".geojson", ".xml", ".yaml", ".yml")


class _File(msgspec.Struct):
    annotations: list[Result]
    images: list[Image] = []
    categories: list[Category] = []


def read_predictions(
    path: PathLike | Sequence[Mapping[str, Any]],
    truth: Annotations,
    *,
    masks: Literal["polygons"] | None = None,
    first_class: Literal[0, 1] | None = None,
) -> list[Objects]:
    """Read a model's results as one `Objects` for each image of the truth.

    Args:
        path: A JSON file of COCO results, Ultralytics' predictions.json, or a whole COCO file, which goes by its
            class names and file names, as does a dataset in any other format. A list of results in memory may hold
            NumPy values and tensors.
        truth: The dataset whose images and classes the results name. If it is one split of a dataset, results for
            the other splits' images are passed over.
        masks: With "polygons", run-length masks also become outlines. They are always kept as `rle_masks`.
        first_class: Says that the results number the truth's classes in order, from 0 or from 1. By default they
            use the truth's `category_ids`, unless they are Ultralytics' results for a YOLO dataset.

    Returns:
        Objects in the order of the file, whose labels index the truth's classes. A missing score is 1.

    Raises:
        ValueError: If a result is malformed, or names an image or a class that the truth does not have.
    """
    if not isinstance(truth, Annotations):
        raise ValueError(f"The truth must be Annotations, got {type(truth).__name__}. Read it with readers.read.")
    if first_class not in (None, 0, 1):
        raise ValueError(f"first_class= must be 0 or 1, got {first_class!r}.")
    try:
        return _read_any(path, truth, masks, first_class)
    except ValueError:
        if truth.split_from is None:
            raise
        # The results may be for the whole dataset, in which an image can have another id than in its split.
        whole = read(truth.split_from[0], images=truth.split_from[1])
        by_path = dict(zip(whole.image_paths, _read_any(path, whole, masks, first_class), strict=True))
        predictions = [by_path[image] for image in truth.image_paths if image in by_path]
        if len(predictions) < len(truth) or not any(map(len, predictions)):
            raise
        return predictions


def _read_any(
    path: PathLike | Sequence[Mapping[str, Any]],
    truth: Annotations,
    masks: Literal["polygons"] | None,
    first_class: int | None,
) -> list[Objects]:
    if not isinstance(path, str | os.PathLike):
        return _read(_as_json(path), truth, bool(masks), first_class)
    if Path(path).is_dir() or Path(path).suffix.lower() in _DATASET_SUFFIXES:
        dataset = read(path, masks=masks)
        with naming(Path(path)):
            return _aligned(dataset, truth)
    with naming(Path(path)):
        return _read(Path(path).read_bytes().removeprefix(codecs.BOM_UTF8), truth, bool(masks), first_class)


def _aligned(dataset: Annotations, truth: Annotations) -> list[Objects]:
    """Another dataset's objects on the truth's images, which go by their paths or names, and with its labels."""
    by_path = unique(truth.image_paths)
    by_name = unique([path.name for path in truth.image_paths])
    predictions = [Objects(width=width, height=height) for width, height in truth.sizes.tolist()]
    for path, objects in zip(dataset.image_paths, dataset.ground_truth, strict=True):
        row = by_path.get(path, by_name.get(path.name))
        if row is None or len(predictions[row]):
            raise ValueError(f"its image {path} is not one of the ground truth's, or its name does not tell which.")
        names = [dataset.class_names[label] for label in objects.column("labels").values.tolist()]
        is_unnamed = dataset.class_names in (["object"], ["animal"]) and len(truth.class_names) == 1
        labels = [0 if is_unnamed else truth.label_of(name) for name in names]
        scores = np.ones(len(objects)) if objects.scores is None else objects.scores
        predictions[row] = objects.replace(labels=labels, scores=scores, **dict.fromkeys(dataset.value_names))
    return list(truth.with_objects(predictions).ground_truth)


def _read(data: bytes, truth: Annotations, trace: bool, first_class: int | None) -> list[Objects]:
    try:
        document = msgspec.json.decode(data, type=list[Result] | _File, strict=False)
    except msgspec.DecodeError as error:
        raise ValueError(
            f"These are not COCO results, which are a list with image_id, category_id, score and bbox: {error}."
        ) from None
    file = document if isinstance(document, _File) else _File(document)
    for position, result in enumerate(file.annotations):
        result.id = position
        result.rotated_boxes = result.rotated_boxes or result.rbox
    results = [result for result in file.annotations if not result.is_crowd()]
    results = without_unlabelled_images(results, truth)

    row_of_id = image_rows(results, file.images, truth)
    results.sort(key=lambda result: row_of_id[result.image_id])  # as the columns will be
    label_of_id = labels_by_id(results, file.categories, truth, first_class, row_of_id)
    for result in results:
        if plain_id(result.category_id) not in label_of_id:
            raise result.error(f"it has the category_id {result.category_id!r}, which the ground truth does not")
        result.category_id = label_of_id[plain_id(result.category_id)]

    further = _further_columns(data, results, truth)
    _check(results, truth, any(isinstance(column, Geometry) for column in further.values()))
    has_box = [bool(result.bbox) for result in results]
    columns = Columns(range(len(truth.class_names)), Counter(), trace=trace, results=True)
    columns.add(results, row_of_id, truth.sizes.tolist())
    parsed = columns.finish()
    rows = ragged.offsets(np.bincount(parsed.image_rows, minlength=len(truth)))
    kept = _kept_columns(parsed, has_box) | further
    return list(Batch(without_stand_ins(Batch(kept, rows, truth.sizes).typed_columns()), rows, truth.sizes))


def _as_json(results: Any) -> bytes:
    def plain(value: Any) -> Any:
        """NumPy's and torch's values. Anything else is under a key that is not read, or is refused later."""
        return value.tolist() if hasattr(value, "tolist") else repr(value)

    records = msgspec.to_builtins(results, enc_hook=plain, builtin_types=(bytes,), str_keys=True)
    for position, record in enumerate(records if isinstance(records, list | tuple) else ()):
        if not isinstance(record, dict):
            continue
        mask = record.get("segmentation")
        if isinstance(mask, dict) and isinstance(mask.get("counts"), bytes):  # as pycocotools returns them
            mask["counts"] = mask["counts"].decode()
        if not all(_is_finite(record.get(key)) for key in ("score", "bbox", "keypoints")):  # JSON would hide it
            raise ValueError(f"result {position} holds NaN or infinity. Correct or remove it.")
    return msgspec.json.encode(records)


def _is_finite(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_finite, value))
    return not isinstance(value, float) or math.isfinite(value)


def _check(results: list[Result], truth: Annotations, has_own_geometry: bool) -> None:
    joint_count = truth.column("keypoints").values.shape[1] if "keypoints" in truth.column_types else 0
    for result in results:
        if result.score is not None and not _is_number(result.score):
            raise result.error(f"its score {result.score!r} is not a finite number")
        has_outline = result.segmentation is not NULL or result.polylines is not None or result.rotated_boxes
        if not (result.bbox or has_outline or result.points or result.keypoints is not NULL or has_own_geometry):
            raise result.error("it has no bbox, segmentation or keypoints")
        if joint_count and result.keypoints is not NULL and len(joint_values(result)) not in (0, 3 * joint_count):
            raise result.error(f"it has {len(joint_values(result))} keypoint values, not {3 * joint_count}")


def _is_number(value: Any) -> bool:
    try:
        return math.isfinite(float(value))
    except (TypeError, ValueError, OverflowError):
        return False


def _kept_columns(parsed: Parsed, has_box: list[bool]) -> dict[str, Any]:
    """Attributes are left out, as their codes would not be the truth's."""
    columns = {name: values for name, values in parsed.columns.items() if name not in parsed.value_names}
    if has_box and not any(has_box) and not parsed.masks:
        columns.pop("boxes", None)
        if "keypoints" in columns and "polygons" not in columns:  # pycocotools takes the extent of all the joints
            columns["file_areas"] = FileAreas.wrap(np.ptp(columns["keypoints"], axis=1).prod(axis=1))
    if parsed.masks:
        from pycocotools import mask

        columns["rle_masks"] = RleMasks.wrap(parsed.masks)
        if not all(has_box):  # pycocotools sorts these into small, medium and large by their masks
            pairs = zip(parsed.masks, has_box, strict=True)
            areas = [float(mask.area(_rle.checked(own))) if own and not boxed else math.nan for own, boxed in pairs]
            columns["file_areas"] = FileAreas.wrap(np.array(areas))
    return columns


def _further_columns(data: bytes, results: list[Result], truth: Annotations) -> dict[str, Any]:
    """The truth's columns that are not built in, such as a geometry of one's own, where every result has them."""
    kinds = {name: kind for name, kind in truth.column_types.items() if name not in (*BUILT_IN, "track_ids")}
    if not kinds or not results:
        return {}
    document = msgspec.json.decode(data)
    listed = document["annotations"] if isinstance(document, dict) else document
    records = [listed[result.id] for result in results]
    columns = {}
    for name, kind in kinds.items():
        keys = [name, second_name(name, kind)] if kind.second_name else [name]
        keys = [key for key in keys if all(record.get(key) is not None for record in records)]
        if name in keys:
            columns[name] = kind(*([record[key] for record in records] for key in keys), name=name)
    return columns
