"""LabelMe's layout: a JSON file beside each image."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from .._base.checks import Floats
from ..columns import Annotations, Objects
from ..readers import with_traced_masks
from ._objects import attributes_of, boxes_of, labels_of, one_ring, outlines_of
from ._plan import Plan

_VERSION = "5.0.0"  # LabelMe's own, which it expects in a file
_HELD = ("boxes", "polygons", "rle_masks", "polylines", "rotated_boxes", "keypoints", "texts", "scores", "track_ids")


def fill(plan: Plan) -> None:
    annotations = plan.annotations
    as_points = list(annotations.geometry()) == ["points"]
    plan.count_all_but([*_HELD, *annotations.value_names, "difficult", *(["points"] if as_points else [])])
    for row, image in enumerate(_image_paths(plan)):
        objects = with_traced_masks(plan.objects[row])
        document = {
            "version": _VERSION,
            "flags": {},
            "shapes": list(_shapes(objects, annotations, as_points, plan)),
            "imagePath": image.name,
            "imageData": None,
            "imageHeight": objects.height,
            "imageWidth": objects.width,
            "pix2seq_tok": {"class_names": annotations.class_names, "skeleton": annotations.skeleton},
        }
        plan.files[image.with_suffix(".json")] = msgspec.json.format(msgspec.json.encode(document))


def _image_paths(plan: Plan) -> list[Path]:
    """Images that are in the folder already stay where they are."""
    paths = list(plan.annotations.image_paths)
    in_place = all(path.is_relative_to(plan.path) and path.suffix.lower() != ".json" for path in paths)
    if plan.annotations.on_disk and in_place and len({path.with_suffix("") for path in paths}) == len(paths):
        return paths
    return plan.place_images(lambda split: plan.path / (split or ""))


def _shapes(objects: Objects, annotations: Annotations, as_points: bool, plan: Plan) -> Iterator[dict[str, Any]]:
    """The parts and the joints of one object share a group."""
    labels = labels_of(objects)
    attributes = attributes_of(objects, annotations)
    for index, parts in enumerate(_parts(objects, as_points, plan)):
        if "track_ids" in objects.column_types and objects.track_ids[index] >= 0:
            attributes[index]["track_id"] = int(objects.track_ids[index])
        further: dict[str, Any] = {"attributes": attributes[index]} if attributes[index] else {}
        if objects.scores is not None:
            further["score"] = float(objects.scores[index])
        if objects.texts is not None:
            further["text"] = objects.texts[index]
        joints = list(_joints(objects, index, annotations))
        group = index if joints or len(parts) > 1 else None
        for shape_type, points in parts:
            yield _shape(annotations.class_names[labels[index]], shape_type, points, group) | further
        for name, point, hidden in joints:
            yield _shape(name, "point", point, group) | {"flags": {"occluded": True} if hidden else {}}


def _shape(label: str, shape_type: str, points: Floats, group: int | None) -> dict[str, Any]:
    xy = points.reshape(-1, 2).tolist()
    return {"label": label, "points": xy, "group_id": group, "description": "", "shape_type": shape_type, "flags": {}}


def _parts(objects: Objects, as_points: bool, plan: Plan) -> Iterator[list[tuple[str, Floats]]]:
    """For each object, its most detailed geometry as LabelMe's shape types with their points."""
    outlines = outlines_of(objects) if objects.polygons is not None or objects.rotated_boxes is None else None
    every_ring = [()] * len(objects) if outlines is None else outlines.values.nested()
    every_hole = [()] * len(objects) if outlines is None else outlines.holes().nested()
    corners = None if objects.rotated_boxes is None else objects.column("rotated_boxes").corners()
    for index, box in enumerate(boxes_of(objects)):
        rings = every_ring[index]
        holes = every_hole[index]
        line = objects.polylines[index] if objects.polylines else ()
        if holes:
            plan.left_out["holes, which were joined to their outline"] += len(holes)
            parts = [("polygon", one_ring(rings, holes))]
        elif corners is not None and [len(ring) for ring in rings] == [4]:
            parts = [("oriented_rectangle", rings[0])]
        elif rings:
            parts = [("polygon", ring) for ring in rings]
        elif len(line):
            parts = [("linestrip", np.asarray(line))]
        elif corners is not None:
            parts = [("oriented_rectangle", corners[index])]
        else:
            parts = [("point", box[:2]) if as_points else ("rectangle", box)]
        plan.left_out["polylines"] += bool(rings and len(line))
        plan.left_out["rotated boxes"] += corners is not None and parts[0][0] != "oriented_rectangle"
        plan.count_boxes_lost(box, np.vstack([points.reshape(-1, 2) for _, points in parts]))
        yield parts


def _joints(objects: Objects, index: int, annotations: Annotations) -> Iterator[tuple[str, Floats, bool]]:
    """The name and the position of each labelled joint, and whether it is hidden."""
    if objects.keypoints is None or objects.visibility is None or annotations.skeleton is None:
        return
    for name, point, flag in zip(
        annotations.skeleton.names, objects.keypoints[index], objects.visibility[index], strict=True
    ):
        if flag:
            yield name, point, bool(flag == 1)
