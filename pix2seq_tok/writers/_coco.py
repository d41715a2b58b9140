"""COCO datasets and results."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from .._base.checks import Floats
from .._base.outputs import GENERATOR
from ..columns import Annotations, Id, Objects, Polygons, object_areas, second_name
from ..readers import rle_of_shape
from ._objects import attributes_of, labels_of, outlines_of
from ._plan import Plan

Record = dict[str, Any]

# These have keys of COCO's, or are not written. Any other column goes under its own name.
_SPELT_OTHERWISE = {
    *("boxes", "polygons", "keypoints", "labels", "texts", "scores"),
    *("file_areas", "rle_masks", "difficult", "mask_codes", "spans"),
}
_COCO_KEYS = {
    "id",
    "image_id",
    "category_id",
    "bbox",
    "area",
    "segmentation",
    "iscrowd",
    "num_keypoints",
    "text",
    "score",
}


def fill(plan: Plan) -> None:
    file = plan.path / "annotations.json" if plan.path.is_dir() or not plan.path.suffix else plan.path
    plan.files[file] = coco_bytes(plan.annotations, plan.refer_to_images(file), plan.splits)
    plan.count_all_but(plan.annotations.ground_truth.column_types.keys() - {"mask_codes"})
    del plan.left_out["crowd regions"]


def coco_bytes(
    annotations: Annotations, file_names: Sequence[str] | None = None, splits: Sequence[str | None] = ()
) -> bytes:
    """A whole COCO file. `file_names` are by default the dataset's image paths, and `splits` has one name an image."""
    if file_names is None:
        file_names = [path.as_posix() for path in annotations.image_paths]
    images = []
    lines: list[bytes] = []
    truth = annotations.ground_truth
    crowd_regions = annotations.crowds
    for row, image_id in enumerate(annotations.image_ids):
        objects = truth[row]
        image = {"id": image_id, "file_name": file_names[row], "width": objects.width, "height": objects.height}
        images.append(image | {"split": splits[row]} if splits and splits[row] else image)
        records = coco_records(objects, image_id, annotations.category_ids)
        for record, attributes in zip(records, attributes_of(objects, annotations), strict=True):
            record |= {"iscrowd": 0, "attributes": attributes} if attributes else {"iscrowd": 0}
        crowds = coco_records(crowd_regions[row], image_id, annotations.category_ids)
        for record in [*records, *(crowd | {"iscrowd": 1} for crowd in crowds)]:
            if "keypoints" in annotations.column_types:  # pycocotools asks this of a crowd too
                record.setdefault("num_keypoints", 0)
                record.setdefault("keypoints", [0] * 3 * annotations.column("keypoints").values.shape[1])
            lines.append(msgspec.json.encode({"id": len(lines) + 1, **record}))

    info: dict[str, Any] = {"generator": GENERATOR}
    if any(splits):
        info["splits"] = sorted(set(filter(None, splits)))
    head = msgspec.json.encode({"info": info, "licenses": [], "categories": _categories(annotations), "images": images})
    return head[:-1] + b',"annotations":[\n' + b",\n".join(lines) + b"\n]}\n"


def coco_records(objects: Objects, image_id: Id, category_ids: Sequence[Id] | None = None) -> list[Record]:
    """One COCO record an object. Without `category_ids`, a label is its own id."""
    if not len(objects):
        return []
    values: dict[str, Any] = {"image_id": [image_id] * len(objects)}
    values["category_id"] = _category_ids(objects, image_id, category_ids)
    boxes = objects.extents()
    if boxes is not None:
        values["bbox"] = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]]).tolist()
        values["area"] = object_areas(objects).tolist()
    outlines = outlines_of(objects)
    if outlines is not None:
        values["segmentation"] = [_flat(rings) for rings in outlines.values.nested()]
    if objects.keypoints is not None and objects.visibility is not None:
        values["keypoints"] = [
            [value for (x, y), flag in zip(joints, flags, strict=True) for value in (x, y, flag)]
            for joints, flags in zip(objects.keypoints.tolist(), objects.visibility.tolist(), strict=True)
        ]
        values["num_keypoints"] = np.count_nonzero(objects.visibility, axis=1).tolist()
    if objects.texts is not None:
        values["text"] = objects.texts
    if objects.scores is not None:
        values["score"] = objects.scores.tolist()
    for name, column in objects.typed_columns().items():
        if name not in _SPELT_OTHERWISE:
            values[f"{name}_" if name in _COCO_KEYS else name] = _as_lists(column.shown(column.values))
            if column.second is not None:
                values[second_name(name, type(column))] = _as_lists(column.shown(column.second))
    records = [dict(zip(values, row, strict=True)) for row in zip(*values.values(), strict=True)]
    _add_masks(records, objects, outlines)
    return records


def _category_ids(objects: Objects, image_id: Id, category_ids: Sequence[Id] | None) -> Sequence[Id]:
    labels = labels_of(objects)
    if category_ids is None:
        return labels
    if objects.labels is None and len(category_ids) > 1:
        raise ValueError(f"image {image_id}: the objects have no labels, and there are several categories.")
    if max(labels) >= len(category_ids):
        raise ValueError(f"image {image_id}: label {max(labels)} is past the {len(category_ids)} categories.")
    return [category_ids[label] for label in labels]


def _add_masks(records: list[Record], objects: Objects, outlines: Polygons | None) -> None:
    """COCO fills a ring that lies in another. An outline with holes goes as a mask, with its rings beside it."""
    masks = objects.column("rle_masks").values if "rle_masks" in objects.column_types else [b""] * len(objects)
    holes = [()] * len(objects) if outlines is None or outlines.second is None else outlines.second.nested()
    for index, record in enumerate(records):
        if not masks[index] and not holes[index]:
            continue
        if record.get("segmentation"):
            record["polygons"] = record["segmentation"]
            record["holes"] = _flat(holes[index])
        if masks[index] or outlines is None:
            record["segmentation"] = msgspec.json.decode(masks[index])
        else:
            shape = outlines.take(np.array([index])).shapes()[0]
            record["segmentation"] = rle_of_shape(shape, (objects.width, objects.height))


def _categories(annotations: Annotations) -> list[Record]:
    joints: Record = {}
    skeleton = annotations.skeleton
    if skeleton is not None:
        joints["keypoints"] = skeleton.names
        joints["skeleton"] = [(start + 1, end + 1) for start, end in skeleton.limbs]
        if skeleton.flip_pairs is not None:
            joints["keypoint_flip_pairs"] = skeleton.flip_pairs
        if skeleton.sigmas is not None:
            joints["keypoint_oks_sigmas"] = skeleton.sigmas
    pairs = zip(annotations.category_ids, annotations.class_names, strict=True)
    return [{"id": category_id, "name": name, **joints} for category_id, name in pairs]


def _flat(rings: Sequence[Floats]) -> list[list[float]]:
    return [ring.ravel().tolist() for ring in rings]


def _as_lists(values: Any) -> Any:
    if isinstance(values, tuple):
        return [_as_lists(part) for part in values]
    return values.tolist() if isinstance(values, np.ndarray) else values
