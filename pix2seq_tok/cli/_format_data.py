"""A whole dataset in a format: what is written for each image, and what comes back."""

from typing import Any

import numpy as np

from .._base.checks import Bools
from ..columns._annotations import Annotations
from ..columns._objects import Objects
from ..formats import Format, get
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
