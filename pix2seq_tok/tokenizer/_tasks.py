"""Matching a dataset's objects to a layout."""

from typing import Literal

import numpy as np

from .._base.checks import Bools, one_of
from ..columns._annotations import Annotations
from ..columns._objects import Objects
from ..fields._fields import Box, Field, Keypoints, Label, Point, Polygon, Text
from ._tokenizer import Tokenizer

Task = Literal["boxes", "keypoints", "polygons", "points"]

# The first of these that a layout has is what it is judged by.
_FIELDS: dict[Task, type[Field]] = {"polygons": Polygon, "keypoints": Keypoints, "boxes": Box, "points": Point}


def has(tok: Tokenizer, field: type[Field]) -> bool:
    return any(isinstance(own, field) for own in tok.layout)


def task_of(tok: Tokenizer) -> Task:
    for task, field in _FIELDS.items():
        if has(tok, field):
            return task
    raise ValueError("The layout has no geometry. Add a Box, Point, Keypoints or Polygon.")


def require(annotations: Annotations, task: Task) -> None:
    """Refuse a task that the dataset has nothing for."""
    one_of("task", task, _FIELDS)
    held = {name.replace("_rings", "polygons") for name in annotations._columns} | {"points"}
    if task not in held:
        others = " or ".join(name for name in _FIELDS if name in held)
        raise ValueError(f"The dataset has no {task}. Choose the task {others}.")


def default_tokenizer(annotations: Annotations, task: Task, bins: int) -> Tokenizer:
    require(annotations, task)
    if task == "points" and "points" not in annotations._columns:
        return Tokenizer([Point()], bins=bins)
    field = Keypoints(annotations._columns["keypoints"].shape[1]) if task == "keypoints" else _FIELDS[task]()
    return Tokenizer([field, Label()], bins=bins, num_classes=max(len(annotations.class_names), 1))


def writable(tok: Tokenizer, objects: Objects) -> Bools:
    """Which objects have the geometry that the layout is about: a ring for a polygon, a joint for a pose."""
    kept = np.ones(len(objects), bool)
    if has(tok, Polygon) and objects._rings is not None:
        kept &= np.diff(objects._rings.object_bounds) > 0
    elif has(tok, Keypoints) and objects.visibility is not None and (tok.single or not has(tok, Box)):
        kept &= objects.visibility.any(axis=1)
    return kept


def fitted(tok: Tokenizer, objects: Objects, class_names: list[str]) -> Objects:
    """The writable objects, with the columns that the layout needs and a dataset only implies."""
    if has(tok, Point) and objects.points is None:
        objects = with_points(objects, vertices=not has(tok, Box) and not has(tok, Polygon))
    if has(tok, Text) and objects.texts is None and class_names:
        objects = with_names(objects, class_names)
    kept = writable(tok, objects)
    return objects if kept.all() else objects[kept]


def with_names(objects: Objects, class_names: list[str]) -> Objects:
    return objects if objects.labels is None else objects.replace(texts=[class_names[i] for i in objects.labels])


def with_points(objects: Objects, *, vertices: bool) -> Objects:
    """Each polygon vertex as a point of its own, as Pix2Poly takes them, or else each box's centre."""
    if vertices and (rings := objects._rings) is not None:
        labels = None if objects.labels is None else np.repeat(objects.labels, np.diff(rings.vertex_bounds))
        return Objects(points=rings.vertices, labels=labels, width=objects.width, height=objects.height)
    boxes = objects.boxes
    return objects if boxes is None else objects.replace(points=(boxes[:, :2] + boxes[:, 2:]) / 2)
