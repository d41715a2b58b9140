"""Every figure of `coco.evaluate`."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from .._base.checks import one_of
from ..columns import Geometry
from ..columns._annotations import Annotations
from ..columns._objects import Objects
from ._coco_ap import Scoring
from ._coco_results import checked
from ._coco_truth import Truth
from ._figures import OUTLINE_FIGURES
from ._keypoints import keypoints
from ._overlaps import measure_name
from ._polygons import Variant, polygons
from ._records import KEYS, Record, as_objects, kinds_for

_AP_FIGURES = ("ap", "ap50", "ap75", "ap_small", "ap_medium", "ap_large")


class Evaluation(NamedTuple):
    task: str
    ap: dict[str, float | None]
    f1: dict[str, float]
    geometry: dict[str, float | None]  # errors of joints, or outline metrics
    remark: str | None  # on the limit of objects, with "{option}" for the way to raise it

    def as_dict(self) -> dict[str, Any]:
        return {"task": self.task, **self.ap, **self.f1, **self.geometry}


def evaluation(
    annotations: Annotations,
    results: Sequence[Record],
    *,
    task: str | None,
    max_objects: int | None,
    sigmas: Any,
    min_score: float,
    variant: Variant,
) -> Evaluation:
    one_of("variant", variant, ("papers", "hisup"))
    found = checked(annotations, results)
    task = _usual_task(annotations, found) if task is None else task
    one_of("task", task, kinds_for(annotations))
    truth = Truth(annotations, task, sigmas)
    if truth.records and all(record["region"] for record in truth.records):
        held = [*annotations.geometry(), *["polygons"] * bool(annotations._masks)]
        others = " or ".join(name for name in dict.fromkeys([*held, "boxes"]) if name != task)
        raise ValueError(f"The dataset has no {task}. Choose the task {others}.")
    for number, result in enumerate(found):
        if (key := KEYS.get(task, task)) not in result:
            raise ValueError(f"result {number} has no {key}, which the task {task} needs.")

    found = [result for result in found if task in KEYS or result[task] != []]  # an object without a line claims none
    scoring = Scoring(truth, found, max_objects)
    geometry = _geometry(truth, [result for result in found if result.get("score", 1.0) >= min_score], variant)
    if measure_name(kinds_for(annotations)[task]) is None:
        return Evaluation(task, dict.fromkeys(_AP_FIGURES), scoring.f1(min_score), geometry, None)
    return Evaluation(task, scoring.ap(), scoring.f1(min_score), geometry, scoring.remark())


def _usual_task(annotations: Annotations, found: list[Record]) -> str:
    """The truth's own kind of shape comes before the mask that results have of it too."""
    if not found:
        return "points" if list(annotations.geometry()) == ["points"] else "boxes"
    for name, column in annotations.geometry().items():
        if name in KEYS and column.detail < Geometry.detail:
            break  # a further column of less detail, such as the heads' boxes, does not stand for its object
        if name not in (*KEYS, "points") and all(name in r for r in found) and any(r[name] for r in found):
            return name
    if all("points" in r and not any(r.get("bbox", ())[2:]) for r in found):
        return "points"
    shared = [name for name, key in KEYS.items() if all(r.get(key) for r in found)]
    return next((name for name in shared if any(any(r[KEYS[name]]) for r in found)), "boxes")


def _geometry(truth: Truth, found: list[Record], variant: Variant) -> dict[str, float | None]:
    if truth.task == "keypoints":
        return keypoints(truth.images, _images(truth, found))
    if truth.task != "polygons":
        return {}
    if any(isinstance(result.get("polygons", result["segmentation"]), dict) for result in found):
        return dict.fromkeys(OUTLINE_FIGURES)  # a mask has no vertices
    return polygons(_images(truth, truth.records), _images(truth, found), variant=variant)


def _images(truth: Truth, listed: list[Record]) -> list[Objects]:
    by_row = defaultdict(list)
    for record in listed:
        by_row[record["image_id"]].append(record)
    return [as_objects(by_row[row], image, [truth.task]) for row, image in enumerate(truth.images)]
