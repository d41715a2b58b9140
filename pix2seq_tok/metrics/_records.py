"""Objects as COCO's records, and back."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely

from ..columns import Geometry, Polygons
from ..columns._annotations import Id
from ..columns._objects import Objects
from ..columns._store import BUILT_IN, Schema, Store, second_name
from ..readers._masks import decoded
from ._run_lengths import with_holes
from ._tolerance import object_areas

Record = dict[str, Any]

# COCO's own keys. Any other column goes under its name.
KEYS = {"keypoints": "keypoints", "polygons": "segmentation", "boxes": "bbox"}
_SPELT_OTHERWISE = {*KEYS, "visibility", "holes", "labels", "texts", "scores", "mask_codes", "spans"}
_RESERVED = {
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


def records(objects: Objects, image_id: Id, category_ids: Sequence[Id] | None = None) -> list[Record]:
    """One COCO record an object. Without `category_ids`, a label is its own id."""
    labels = [0] * len(objects) if objects.labels is None else objects.labels.tolist()
    if category_ids is not None:
        if objects.labels is None and len(category_ids) > 1 and labels:
            raise ValueError(f"image {image_id}: the objects have no labels, and there are several categories.")
        if max(labels, default=-1) >= len(category_ids):
            raise ValueError(f"image {image_id}: label {max(labels)} is past the {len(category_ids)} categories.")
        labels = [category_ids[label] for label in labels]
    columns: dict[str, Any] = {"image_id": [image_id] * len(objects), "category_id": labels}
    if (boxes := objects.extents()) is not None:
        columns["bbox"] = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]]).tolist()
        columns["area"] = object_areas(objects).tolist()
    if (outlines := _outlines(objects)) is not None:
        columns["segmentation"] = [[ring.ravel().tolist() for ring in rings] for rings in outlines.values.nested()]
    if objects.keypoints is not None and objects.visibility is not None:
        joints = zip(objects.keypoints.tolist(), objects.visibility.tolist(), strict=True)
        columns["keypoints"] = [[v for xy, flag in zip(*one, strict=True) for v in (*xy, flag)] for one in joints]
        columns["num_keypoints"] = np.count_nonzero(objects.visibility, axis=1).tolist()
    if objects.texts is not None:
        columns["text"] = objects.texts
    if objects.scores is not None:
        columns["score"] = objects.scores.tolist()
    for name in objects._columns:
        if name not in _SPELT_OTHERWISE:
            columns[f"{name}_" if name in _RESERVED else name] = _plain(getattr(objects, name))
    listed = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    if outlines is not None and outlines.second is not None:
        # COCO fills a ring that lies in another, so these go as masks, with the exact rings beside them.
        for i in np.flatnonzero(np.diff(outlines.second.object_bounds)):
            own = outlines.take(np.array([i]))
            listed[i]["polygons"] = listed[i]["segmentation"]
            listed[i]["holes"] = [ring.ravel().tolist() for ring in own.holes().nested()[0]]
            listed[i]["segmentation"] = with_holes(own.shapes()[0], *pixel_size(objects))
    return listed


def pixel_size(objects: Objects) -> tuple[int, int]:
    """The height and width of a mask."""
    return max(round(objects.height), 1), max(round(objects.width), 1)


def _outlines(objects: Objects) -> Polygons | None:
    """The polygons, or else those of another shape, so that any program can show it and score it as a mask."""
    if "polygons" in objects._schema:
        return objects.column("polygons")  # type: ignore[no-any-return]
    for column in objects.geometry().values():
        if column.detail >= Geometry.detail and shapely.area(shapes := column.shapes()).any():
            return Polygons.from_shapes(shapes)
    return None


def _plain(values: Any) -> Any:
    return (
        [_plain(part) for part in values] if isinstance(values, tuple) else getattr(values, "tolist", lambda: values)()
    )


def kinds_for(truth: Store) -> Schema:
    """The geometry that results may have: the built-in kinds and the truth's own, the most detailed first."""
    kinds = {name: kind for name, kind in {**BUILT_IN, **truth._schema}.items() if issubclass(kind, Geometry)}
    return dict(sorted(kinds.items(), key=lambda item: -item[1].detail))


def further(truth: Store) -> list[str]:
    """The columns that results may have under their own names."""
    return [name for name in {**kinds_for(truth), **truth._schema} if name not in _SPELT_OTHERWISE | _RESERVED]


def held(listed: list[Record], like: Objects) -> list[str]:
    """The columns that the records of an image have, without the box and the mask that only stand in for another."""
    filled = {name: [bool(record.get(KEYS.get(name, name))) for record in listed] for name in kinds_for(like)}
    names = [name for name, marks in filled.items() if any(marks) and (all(marks) or name in ("polygons", "polylines"))]
    if any(all(filled[name]) for name in names if name not in (*KEYS, "points")):
        names = [name for name in names if name not in ("boxes", "polygons")]
    return names + [name for name in further(like) if name not in filled and all(name in r for r in listed)]


def as_objects(listed: list[Record], like: Objects, names: Sequence[str]) -> Objects:
    """Checked records of the image that `like` is the truth of, with the named columns."""
    columns: dict[str, Any] = {"labels": [record["category_id"] for record in listed]}
    if all("score" in record for record in listed):
        columns["scores"] = [record["score"] for record in listed]
    for name in names:
        kind: Any = like._schema.get(name) or BUILT_IN[name]
        if name == "boxes":
            columns[name] = [(x, y, x + w, y + h) for record in listed for x, y, w, h in [record["bbox"]]]
        elif name == "keypoints":
            columns[name] = kind(*_joints(listed), name=name) if listed else []
        elif name == "polygons":
            columns[name] = Polygons.join([Polygons([]), *map(_polygon, listed)])
        else:
            keys = [key for key in (name, second_name(name, kind)) if key == name or (listed and key in listed[0])]
            columns[name] = kind(*([record.get(key, []) for record in listed] for key in keys), name=name)
    return Objects(width=like.width, height=like.height, **columns)


def _joints(listed: list[Record]) -> tuple[Any, Any]:
    """A third value of 0 marks a missing joint, unless a pose has no other: some programs always write 0."""
    if len(counts := {len(record["keypoints"]) for record in listed}) > 1 or counts.pop() % 3:
        raise ValueError("keypoints must be x, y, visibility triples, and as many for each object.")
    triples = np.reshape([record["keypoints"] for record in listed], (len(listed), -1, 3))
    joints, flagged = triples[..., :2], triples[..., 2] > 0
    return joints, 2 * np.where(flagged.any(axis=1, keepdims=True), flagged, joints.any(axis=2))


def _polygon(record: Record) -> Polygons:
    shape: Any = record.get("polygons", record.get("segmentation", []))
    if isinstance(shape, dict):
        return Polygons.from_shapes(np.array([decoded(shape)]))
    rings, holes = ([np.reshape(r, (-1, 2)) for r in part if len(r) >= 6] for part in (shape, record.get("holes", [])))
    return Polygons([rings], [holes] if holes else None, name="segmentation")
