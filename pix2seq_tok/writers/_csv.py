"""A table with a row an object or, for poses, DeepLabCut's table with a row an image."""

import csv
import io
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .._base.outputs import GENERATOR
from ..columns import Objects
from ..readers import escaped
from ._objects import attributes_of, boxes_of, is_poses, labels_of
from ._plan import Plan

Table = list[list[Any]]

_ROTATED = ("cx", "cy", "box_width", "box_height", "angle_degrees")
_POSE_CLASS = "animal"  # what a table of poses is read as


def fill(plan: Plan) -> None:
    is_folder = plan.path.is_dir() or not plan.path.suffix
    file = plan.path / "annotations.csv" if is_folder else plan.path
    if not is_poses(plan.annotations):
        _add_file(plan, file, _object_table(plan, file))
        return

    # DeepLabCut's table has no place for a split, so each split needs a file.
    header, rows = _pose_table(plan, file)
    if not is_folder and plan.split_names:
        plan.left_out["names of splits, whose images are now together"] += len(plan.split_names)
        plan.notes.append("To keep the splits apart, write to a folder, which gets a table for each.")
    files = [file.with_stem(f"annotations_{split}") if split and is_folder else file for split in plan.splits]
    for own_file in dict.fromkeys(files or [file]):
        own_rows = [row for row, target in zip(rows, files, strict=True) if target == own_file]
        _add_file(plan, own_file, header + own_rows)


def _add_file(plan: Plan, file: Path, rows: Table) -> None:
    text = io.StringIO()
    csv.writer(text).writerows([escaped(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    # Excel takes a file for UTF-8 only if it starts with a byte order mark.
    plan.files[file] = text.getvalue().encode("utf-8" if text.getvalue().isascii() else "utf-8-sig")


def _object_table(plan: Plan, file: Path) -> Table:
    """An image without objects has a row with only its path and size."""
    annotations = plan.annotations
    as_points = list(annotations.geometry()) == ["points"]
    held = ["boxes", "rotated_boxes", "texts", "scores", "track_ids", "difficult", *annotations.value_names]
    plan.count_all_but([*held, "points"] if as_points else held)

    records: list[dict[str, Any]] = []
    for row, path in enumerate(plan.refer_to_images(file)):
        objects = plan.objects[row]
        image = {"image_path": path, "image_width": objects.width, "image_height": objects.height}
        image |= {"split": plan.splits[row]} if any(plan.splits) else {}
        records += [image | record for record in _object_records(objects, plan, as_points)] or [image]
    used_labels = {label for objects in annotations for label in labels_of(objects)}
    plan.left_out["classes without objects"] += len(annotations.class_names) - len(used_labels)

    first = ["image_path", *(("x", "y") if as_points else ("xmin", "ymin", "xmax", "ymax")), "label"]
    titles = list(dict.fromkeys([*first, *(title for record in records for title in record)]))
    return [titles, *([record.get(title) for title in titles] for record in records)]


def _object_records(objects: Objects, plan: Plan, as_points: bool) -> Iterator[dict[str, Any]]:
    boxes = boxes_of(objects).tolist()
    attributes = attributes_of(objects, plan.annotations)
    for index, label in enumerate(labels_of(objects)):
        record = dict(zip(("x", "y") if as_points else ("xmin", "ymin", "xmax", "ymax"), boxes[index], strict=False))
        record |= {"label": plan.annotations.class_names[label], "class_id": label}
        if objects.rotated_boxes is not None:
            *sides, angle = objects.rotated_boxes[index].tolist()
            record |= zip(_ROTATED, [*sides, math.degrees(angle)], strict=True)
        if objects.scores is not None:
            record["score"] = float(objects.scores[index])
        if objects.texts is not None:
            record["text"] = objects.texts[index]
        if "track_ids" in objects.column_types:
            record["track_id"] = int(objects.track_ids[index])
        yield attributes[index] | record


def _pose_table(plan: Plan, file: Path) -> tuple[Table, Table]:
    """The header, and a row an image. Each animal has a block of columns, and its score is its joints' likelihood."""
    annotations = plan.annotations
    joints = annotations.skeleton.names if annotations.skeleton else ()
    coordinates = ("x", "y", "likelihood") if "scores" in annotations.column_types else ("x", "y")
    names_by_image = [_animal_names(objects, plan) for objects in annotations]
    animals = list(dict.fromkeys(name for names in names_by_image for name in names)) or [""]
    columns = [(animal, joint, axis) for animal in animals for joint in joints for axis in coordinates]
    _count_what_poses_lose(plan)

    header: Table = [["scorer", *[GENERATOR] * len(columns)]]
    if len(animals) > 1 or "individual" in annotations.column_types:
        header.append(["individuals", *(animal for animal, _, _ in columns)])
    header.append(["bodyparts", *(joint for _, joint, _ in columns)])
    header.append(["coords", *(axis for _, _, axis in columns)])
    rows = []
    for objects, path, names in zip(annotations, plan.refer_to_images(file), names_by_image, strict=True):
        poses = objects.column("keypoints")
        cells = {}
        for index, joint in zip(*poses.second.nonzero(), strict=True):
            score = () if objects.scores is None else (float(objects.scores[index]),)
            for axis, value in zip(coordinates, (*poses.values[index, joint].tolist(), *score), strict=True):
                cells[names[index], joints[joint], axis] = value
        rows.append([path, *(cells.get(column) for column in columns)])
    return header, rows


def _animal_names(objects: Objects, plan: Plan) -> list[str]:
    """By the dataset's individuals or tracks where they tell an image's animals apart, and else by position."""
    names = [str(attributes.get("individual", "")) for attributes in attributes_of(objects, plan.annotations)]
    if not all(names) and "track_ids" in objects.column_types:
        names = [f"track{track_id}" if track_id >= 0 else "" for track_id in objects.track_ids.tolist()]
    if all(names) and len(set(names)) == len(names):
        return names
    return [f"individual{position}" for position in range(1, len(objects) + 1)]


def _count_what_poses_lose(plan: Plan) -> None:
    annotations = plan.annotations
    poses = annotations.column("keypoints")
    plan.count_all_but(["keypoints", "boxes", "scores", "individual", "track_ids"])
    if "boxes" in annotations.column_types:
        plan.left_out["boxes"] += int((annotations.column("boxes").values != poses.extents()).any(axis=1).sum())
    plan.left_out["objects without joints"] += int((~poses.present()).sum())
    plan.left_out["marks of hidden joints"] += int((poses.second == 1).sum())
    if len(annotations.class_names) > 1:
        plan.left_out["classes of objects, which are now all of one"] += len(poses)
    elif annotations.class_names != [_POSE_CLASS]:
        plan.left_out["class names"] += len(annotations.class_names)
    if "scores" not in annotations.column_types:
        empty_count = sum(not objects.column("keypoints").present().any() for objects in annotations)
        plan.left_out["images without a pose, whose rows say that nobody labelled them"] += empty_count
    plan.left_out["limbs"] += len(annotations.skeleton.limbs) if annotations.skeleton else 0
