"""Matching a dataset's objects to a layout. A task is the name of a geometric column."""

from typing import Literal

import numpy as np

from .._base import ragged
from .._base.checks import Bools
from ..columns import Geometry, Polygons
from ..columns._annotations import Annotations
from ..columns._objects import Objects
from ..fields import Box, Keypoints, Label, Point, Polygon, Polyline, RotatedBox
from ._tokenizer import Tokenizer

# The tasks that have a built-in field. A user's column is a task too, with a tokenizer of its own.
Task = Literal["boxes", "keypoints", "polygons", "points", "rotated_boxes", "polylines"]
_FIELDS = {str(field.column): field for field in (Polygon, RotatedBox, Polyline, Keypoints, Box, Point)}


def columns_written(tok: Tokenizer) -> list[str]:
    return tok._plan.columns


def geometry_of(tok: Tokenizer) -> list[str]:
    """The geometric columns that the layout writes, the most detailed first."""
    return list(tok.decode([tok.bos_id, tok.eos_id], width=1, height=1).geometry())


def task_of(tok: Tokenizer) -> str:
    """The column that a layout is judged by."""
    for name in geometry_of(tok):
        return name
    raise ValueError("The layout has no geometry. Add a Box, Point, Keypoints or Polygon.")


def require(annotations: Annotations, task: str) -> None:
    """Refuse a task that the dataset has nothing for."""
    held = [*dict.fromkeys([*annotations.geometry(), "points"])]
    if task not in held:
        raise ValueError(f"The dataset has no {task}. Choose the task {' or '.join(held)}.")


def default_tokenizer(annotations: Annotations, task: str, bins: int) -> Tokenizer:
    require(annotations, task)
    if task not in _FIELDS:
        raise ValueError(f"There is no built-in field for {task}. Pass a tokenizer that writes them.")
    if task not in annotations.geometry():
        return Tokenizer([Point()], bins=bins)
    column = annotations.column(task)
    settings = {"count": column.values.shape[1]} if task == "keypoints" else {}
    if isinstance(column, Polygons) and len(column.holes().vertices):
        settings["holes"] = True
    return Tokenizer([_FIELDS[task](**settings), Label()], bins=bins, num_classes=max(len(annotations.class_names), 1))


def writable(tok: Tokenizer, objects: Objects) -> Bools:
    """Which objects have the geometry that the layout is about: a ring for a polygon, a joint for a pose."""
    kept, written = np.ones(len(objects), bool), columns_written(tok)
    own = {name: column for name, column in objects.geometry().items() if name in written}
    for name, column in own.items():
        # Missing joints can be written, and are worth it beside another geometry.
        if name != "keypoints" or (len(own) == 1 if not tok.single else next(iter(own)) == name):
            kept &= column.present()
    return kept


def fitted(tok: Tokenizer, objects: Objects, class_names: list[str]) -> Objects:
    """The writable objects, with the columns that the layout needs and a dataset only implies."""
    written = [field.column for field in (*tok.layout, *tok.prompt)]
    lacking = set(written) - objects._schema.keys()
    if "boxes" in lacking and (boxes := objects.extents()) is not None:
        objects = objects.replace(boxes=boxes)
    if "points" in lacking:
        objects = with_points(objects, vertices=objects.geometry().keys().isdisjoint(written))
    if "texts" in lacking and class_names:
        objects = with_names(objects, class_names)
    if "labels" in lacking and len(class_names) == 1:
        objects = objects.replace(labels=np.zeros(len(objects)))
    kept = writable(tok, objects)
    return objects if kept.all() else objects[kept]


def with_names(objects: Objects, class_names: list[str]) -> Objects:
    return objects if objects.labels is None else objects.replace(texts=[class_names[i] for i in objects.labels])


def with_points(objects: Objects, *, vertices: bool) -> Objects:
    """Each polygon vertex as a point of its own, as Pix2Poly takes them, or else each box's centre."""
    geometry = objects.geometry()
    if vertices and "polygons" in geometry:
        xy, offsets = geometry["polygons"].vertices()
        others = {name: column for name, column in objects._typed().items() if not isinstance(column, Geometry)}
        taken = {name: column.take(ragged.owners(offsets)) for name, column in others.items()}
        return Objects(points=xy, width=objects.width, height=objects.height, **taken)
    boxes = objects.extents()
    return objects if boxes is None else objects.replace(points=(boxes[:, :2] + boxes[:, 2:]) / 2)
