"""Ultralytics' layout: data.yaml, images/ and labels/. A dataset holds one kind of shape."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from .._base.checks import Floats
from ..columns import COCO_PERSON, Annotations, Boxes, Objects
from ..readers import with_traced_masks
from ._objects import boxes_of, is_poses, labels_of, one_ring, outlines_of
from ._plan import Plan

_UNSPLIT = "unsplit"  # the folder of images in no split, where others are in one
# To name the training images as val, as many converters do, would have Ultralytics score a model on what it learnt.
_NO_VALIDATION = (
    "There is no validation split, which Ultralytics needs. `pix2seq-tok convert --hold-out 0.2` makes one."
)


def fill(plan: Plan) -> None:
    annotations = plan.annotations
    has_splits = any(plan.splits)
    paths = plan.place_images(lambda split: plan.path / "images" / (split or _UNSPLIT if has_splits else ""))
    task, kept = _task(annotations)
    plan.count_all_but(kept)
    for row, image in enumerate(paths):
        objects = plan.objects[row]
        objects = _on_image(with_traced_masks(objects) if task == "segment" else objects, plan)
        rows = zip(labels_of(objects), _ROWS[task](objects, plan), strict=True)
        lines = [" ".join([str(label), *(f"{value:.9g}" for value in values)]) + "\n" for label, values in rows]
        label_file = plan.path / "labels" / image.relative_to(plan.path / "images").with_suffix(".txt")
        plan.files[label_file] = "".join(lines).encode()
    plan.files[plan.path / "data.yaml"] = _settings(plan, paths, task).encode()


def _task(annotations: Annotations) -> tuple[str, set[str]]:
    """Ultralytics' name for the richest kind of shape that the dataset has, and the columns that it holds."""
    columns = annotations.ground_truth.typed_columns()
    if is_poses(annotations):
        return "pose", {"keypoints", "boxes"}
    if "rotated_boxes" in columns and "polygons" not in columns and "rle_masks" not in columns:
        return "obb", {"rotated_boxes", "boxes"}
    if "rotated_boxes" in columns and "polygons" in columns:
        rings = columns["polygons"].values
        if (np.diff(rings.object_bounds) == 1).all() and (np.diff(rings.ring_bounds) == 4).all():
            return "obb", {"rotated_boxes", "polygons", "boxes"}
    if "rle_masks" in columns or any(outlines_of(objects) is not None for objects in annotations):
        return "segment", {"polygons", "rle_masks", "boxes"}
    return "detect", {"boxes"}


def _on_image(objects: Objects, plan: Plan) -> Objects:
    """Ultralytics skips a whole image if a box's centre lies outside it, or a box is larger. Those are cut."""
    boxes = boxes_of(objects) / np.tile([objects.width, objects.height], 2)
    values = np.hstack([(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]])
    outside = ((values < 0) | (values > 1.01)).any(axis=1)
    if not outside.any():
        return objects
    plan.left_out["parts of objects that lie outside their image"] += int(outside.sum())
    return Objects.concat([objects[~outside], objects[outside].clipped()])


def _box_rows(objects: Objects, plan: Plan) -> Floats:
    """(N, 4) as centre, width and height."""
    boxes = boxes_of(objects) / np.tile([objects.width, objects.height], 2)
    return np.hstack([(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]])


def _pose_rows(objects: Objects, plan: Plan) -> Floats:
    """(N, 4 + 3K). Ultralytics takes no joint outside the image."""
    column = objects.column("keypoints")
    joints = column.values / [objects.width, objects.height]
    flags = np.minimum(column.second, 2) * ((joints >= 0) & (joints <= 1)).all(axis=2)
    plan.left_out["joints outside their image"] += int(np.count_nonzero(column.second) - np.count_nonzero(flags))
    triples = np.dstack([np.where(flags[..., None] > 0, joints, 0), flags])
    return np.hstack([_box_rows(objects, plan), triples.reshape(len(objects), 3 * joints.shape[1])])


def _oriented_rows(objects: Objects, plan: Plan) -> Iterator[Floats]:
    """Four corners. A quadrilateral is kept as it is."""
    corners = objects.column("rotated_boxes").corners()
    for index, box in enumerate(boxes_of(objects)):
        rings = objects.polygons[index] if objects.polygons else ()
        quad = rings[0] if len(rings) == 1 and len(rings[0]) == 4 else corners[index]
        plan.count_boxes_lost(box, quad)
        yield (quad / [objects.width, objects.height]).ravel()


def _outline_rows(objects: Objects, plan: Plan) -> Iterator[Floats]:
    """One ring an object. Ultralytics takes no box among outlines, so a box goes as its corners."""
    outlines = outlines_of(objects)
    boxes = boxes_of(objects)
    is_rotated = objects.rotated_boxes is not None
    corners = (objects.column("rotated_boxes") if is_rotated else Boxes.wrap(boxes)).corners()
    every_ring = [()] * len(objects) if outlines is None else outlines.values.nested()
    every_hole = [()] * len(objects) if outlines is None else outlines.holes().nested()
    for box, own_corners, rings, holes in zip(boxes, corners, every_ring, every_hole, strict=True):
        ring = one_ring(rings, holes) if rings else own_corners
        plan.left_out["boxes among outlines, which became outlines"] += not rings
        plan.left_out["holes and further parts, which were joined to their outline"] += len(rings[1:]) + len(holes)
        plan.count_boxes_lost(box, ring)
        yield (ring / [objects.width, objects.height]).ravel()


_ROWS: dict[str, Any] = {"detect": _box_rows, "pose": _pose_rows, "obb": _oriented_rows, "segment": _outline_rows}


def _settings(plan: Plan, images: list[Path], task: str) -> str:
    """Without `path`, Ultralytics looks beside the file, so the folder can be moved."""
    settings: dict[str, Any] = _split_folders(images) if any(plan.splits) else {"train": "images"}
    lacks_validation = "val" not in settings
    if lacks_validation:
        plan.notes.append(_NO_VALIDATION)
    settings |= {"task": task, "names": dict(enumerate(plan.annotations.class_names))}

    skeleton = plan.annotations.skeleton
    if task == "pose" and skeleton is not None:
        settings["kpt_shape"] = [len(skeleton.names), 3]
        settings["kpt_names"] = {label: list(skeleton.names) for label in settings["names"]}
        if skeleton.flip_pairs is not None:
            twins = dict(skeleton.flip_pairs) | {right: left for left, right in skeleton.flip_pairs}
            settings["flip_idx"] = [twins.get(joint, joint) for joint in range(len(skeleton.names))]
        if skeleton.sigmas is not None:
            settings["kpt_oks_sigmas"] = list(map(float, skeleton.sigmas))
        plan.left_out["limbs"] += len(skeleton.limbs) if skeleton.names != COCO_PERSON.names else 0
    text: str = yaml.safe_dump(settings, sort_keys=False, allow_unicode=True, default_flow_style=None, width=120)
    return f"# {_NO_VALIDATION}\n{text}" if lacks_validation else text


def _split_folders(images: list[Path]) -> dict[str, str]:
    """Ultralytics trains on the key train, so that is the only split that is not held out, whatever its name."""
    folders = {name: f"images/{name}" for name in sorted({image.parent.name for image in images})}
    learnt = [name for name in folders if name not in ("val", "test")]
    if len(learnt) == 1:
        return {"train": folders.pop(learnt[0]), **folders}
    return folders
