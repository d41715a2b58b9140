"""A whole dataset in a format: what is written for each image, and what comes back."""

from typing import Any

import numpy as np

from .._base.checks import Bools
from ..columns._annotations import Annotations
from ..columns._objects import Objects
from ..formats import Format, from_text, get
from ..formats._convert import Resizing, look_up
from ..formats._write import write
from ..metrics._round_trip import Bench, Trip
from ..tokenizer._tasks import Task, require, with_names, with_points


def task_for(name: str | Format, annotations: Annotations, wanted: Task | None) -> Task:
    """The geometry of the dataset that the format is to hold."""
    held = annotations.geometry()
    tasks: list[Task] = [shape for shape in get(name).shapes if shape != "quads"]
    if not tasks:  # a box is a quad too, for a dataset that has none
        quads = "polygons" in held and (np.diff(held["polygons"].vertices()[1]) == 4).all()
        tasks = ["polygons", "boxes"] if quads else ["boxes", "polygons"]
    if wanted and wanted not in tasks:
        raise ValueError(f"{name} holds {' or '.join(tasks)}, not {wanted}.")
    task = wanted or next((task for task in tasks if task in held or task == "points"), tasks[0])
    require(annotations, task)
    return task


def reduced(objects: Objects, task: Task, class_names: list[str]) -> tuple[Objects, Bools]:
    """Labels, names and the task's geometry alone, and which objects have that geometry."""
    if task == "points" and objects.points is None:
        objects = with_points(objects, vertices=False)
    kept = objects.geometry()[task].present()
    geometry: dict[str, Any] = {task: objects.column(task).values}
    only = Objects(width=objects.width, height=objects.height, labels=objects.labels, **geometry)
    return with_names(only, class_names)[kept], kept


def measure(name: str | Format, annotations: Annotations, task: Task, resizing: Resizing) -> tuple[Bench, Trip]:
    """The round trip through the format's text. Lengths count characters."""
    spec = get(name)
    pairs = [reduced(objects, task, annotations.class_names) for objects in annotations]
    bench = Bench(annotations, [objects for objects, _ in pairs], [kept for _, kept in pairs], task)
    decoded, origins, lengths, clipped, bound = [], [], [], 0, 0.0
    for image_id, objects in zip(annotations.image_ids, bench.images, strict=True):
        size = objects.width, objects.height
        try:
            _, scale = look_up(spec, *size, None, *resizing)
            text, order = write(objects, spec, scale, None)
        except ValueError as error:
            raise ValueError(f"image {image_id}: {error}") from None
        found = from_text(text, spec, width=size[0], height=size[1], **resizing._asdict())
        if task == "boxes" and found.boxes is None:
            found = found.replace(boxes=found.extents(), polygons=None)
        if not spec.labelled:  # the prompt names the class
            found = found.replace(texts=objects[order].texts)
        decoded.append(found if len(found) else objects)  # an empty answer has the format's first shape, not the task's
        origins.append(np.array(order, np.int64))
        lengths.append(len(text))
        clipped += count_outside(objects)
        bound = max(bound, scale.max_error())
    bins = None if spec.numbers.frame in ("pixels", "resized") else spec.numbers.bins
    return bench, Trip(decoded, origins, np.array(lengths, np.int64), clipped, bins, bound)


def count_outside(objects: Objects) -> int:
    boxes = objects.extents()
    return 0 if boxes is None else int(((boxes < 0) | (boxes > (objects.width, objects.height) * 2)).any(axis=1).sum())
