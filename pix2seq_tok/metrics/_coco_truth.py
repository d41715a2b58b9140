"""Ground truth as COCO's records, and how far predictions overlap it."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
import numpy as np

from .._base.checks import Floats
from .._base.names import numbered
from ..columns._annotations import Annotations
from ._overlaps import candidates, closeness
from ._pairing import Images
from ._records import KEYS, Record, as_objects, pixel_size, records
from ._run_lengths import as_mask
from ._sigmas import tolerances

Group = tuple[int, int]  # an image's row, and a label


class Truth:
    """Images and categories go by their position, and not by their id.

    Beside COCO's keys, a record says whether it is `optional`, so that it may be found or missed, and whether it is
    a `region`: a crowd, or an object without the task's geometry, which covers whatever lies in it.
    """

    def __init__(self, images: Images, task: str, sigmas: Any = None) -> None:
        dataset = images if isinstance(images, Annotations) else None
        self.images, self.task = images, task
        self.image_ids = dataset.image_ids if dataset is not None else list(range(len(images)))
        self.sizes = [pixel_size(objects) for objects in images]
        # Masks cannot be drawn in normalized coordinates, so there polygons go by their shapes, as other geometry does.
        self.pixelless = task == "polygons" and any(min(size) < 2 for size in self.sizes)
        self._by_shape = task not in KEYS or self.pixelless
        listed = [
            {**record, "place": place, "optional": False, "iscrowd": 0}
            for row, objects in enumerate(images)
            for place, record in enumerate(records(objects, row))
        ]
        crowds = [] if dataset is None else _complete(listed, dataset)
        self.records = listed
        self.areas = np.array([record["area"] for record in listed])
        self.joints = max((len(record.get("keypoints", ())) // 3 for record in listed), default=0)
        self.sigmas: Any = None
        if task == "keypoints" and self.joints:
            self.sigmas = tolerances(self.joints, sigmas, None if dataset is None else dataset.skeleton)
        elif sigmas is not None:
            raise ValueError(f"sigmas are for keypoints, and the task is {task}. Leave them out.")

        self.groups: dict[Group, list[Record]] = defaultdict(list)
        for record in listed + crowds:
            lacking = not record.get({**KEYS, "keypoints": "num_keypoints", "points": "bbox"}.get(task, task))
            record["region"] = lacking or "place" not in record
            record["optional"] |= record["region"]
            if task == "polygons" and not lacking and not self._by_shape:
                with self.naming(record, "the truth of "):
                    record["_mask"] = as_mask(record["segmentation"], *self.sizes[record["image_id"]])
            self.groups[record["image_id"], record["category_id"]].append(record)

    @contextmanager
    def naming(self, record: Record, what: str) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            raise ValueError(f"{what}image {self.image_ids[record['image_id']]}: {error}") from None

    def _prepared(self, result: Record) -> Record:
        """With the box and the area that `COCO.loadRes` would give it."""
        from pycocotools import mask

        found = {"score": 1.0, **result}
        with self.naming(result, "a result for "):
            if self.task == "polygons":
                found["_mask"] = as_mask(found["segmentation"], *self.sizes[found["image_id"]])
                if "bbox" not in found:
                    return {**found, "bbox": mask.toBbox(found["_mask"]).tolist(), "area": mask.area(found["_mask"])}
            if self.task == "keypoints":
                if len(found["keypoints"]) != 3 * self.joints:
                    raise ValueError(f"it has {len(found['keypoints'])} keypoint values, not {3 * self.joints}.")
                if "bbox" not in found:
                    joints = np.reshape(found["keypoints"], (-1, 3))[:, :2]
                    found["bbox"] = [*joints.min(axis=0), *np.ptp(joints, axis=0)]
        return {**found, "area": found["bbox"][2] * found["bbox"][3]}

    def prepared(self, found: list[Record]) -> list[Record]:
        """The results of one group. Shapes that COCO does not have go by their own extent and area."""
        if not self._by_shape:
            return [self._prepared(result) for result in found]
        with self.naming(found[0], "a result for "):
            objects = as_objects(found, self.images[found[0]["image_id"]], [self.task])
        pairs = zip(found, records(objects, 0), strict=True)
        return [{"score": 1.0, **result, "bbox": own["bbox"], "area": own["area"]} for result, own in pairs]

    def overlaps(self, found: list[Record], truths: list[Record]) -> Floats:
        """A row for each prepared result, and a column for each true record of its group."""
        table = self._oks(found, truths) if self.task == "keypoints" else self._iou(found, truths)
        if self.images[truths[0]["image_id"]].labels is None and all("text" in r for r in (*found, *truths)):
            ours, theirs = numbered(*([str(r["text"]) for r in side] for side in (truths, found)))
            table = table * (np.array(theirs)[:, None] == np.array(ours))  # texts are all that tells classes apart
        return table

    def _iou(self, found: list[Record], truths: list[Record]) -> Floats:
        from pycocotools import mask

        regions = np.array([record["region"] for record in truths], np.uint8)
        boxes = np.array([result["bbox"] for result in found], float)
        if self._by_shape:
            boxes[:, 2:] = boxes[:, 2:].clip(1e-6)  # so that a point or a level line can lie in a region
        table = np.asarray(mask.iou(boxes, [record["bbox"] for record in truths], regions))
        if self.task == "polygons" and (masked := [i for i, record in enumerate(truths) if "_mask" in record]):
            table[:, masked] = mask.iou(
                [r["_mask"] for r in found], [truths[i]["_mask"] for i in masked], regions[masked]
            )
        elif self._by_shape and len(own := np.flatnonzero(regions == 0)):
            image = self.images[truths[0]["image_id"]]
            ours, theirs = image[[truths[i]["place"] for i in own]], as_objects(found, image, [self.task])
            true, other, overlaps = candidates(ours.replace(labels=None, texts=None), theirs, self.task, 0.5)
            table[:, own] = 0
            table[other, own[true]] = overlaps
        return table

    def _oks(self, found: list[Record], truths: list[Record]) -> Floats:
        joints = np.reshape([result["keypoints"] for result in found], (len(found), -1, 3))[..., :2]
        table = np.zeros((len(found), len(truths)))
        for i, record in enumerate(truths):
            if record["region"]:  # COCO lets joints lie anywhere in a box three times as wide and high
                corner, size = np.reshape(record["bbox"], (2, 2))
                true, labelled = joints.clip(corner - size, corner + 2 * size), np.ones(self.joints, bool)
            else:
                triples = np.reshape(record["keypoints"], (-1, 3))
                true, labelled = triples[:, :2], triples[:, 2] > 0
            table[:, i] = closeness(joints - true, self.sigmas, record["area"])[:, labelled].mean(axis=1)
        return table


def _complete(listed: list[Record], dataset: Annotations) -> list[Record]:
    """Add what the dataset keeps for scores alone, and return its crowds."""
    for record, area in zip(listed, [] if dataset._areas is None else dataset._areas.tolist(), strict=False):
        if area > 0:
            record["area"] = area
    for record, mask in zip(listed, dataset._masks or [], strict=False):
        if mask:
            if record.get("segmentation"):
                record.setdefault("polygons", record["segmentation"])
            record["segmentation"] = msgspec.json.decode(mask)
    for i in [] if dataset._difficult is None else np.flatnonzero(dataset._difficult):
        listed[i] |= {"optional": True, "iscrowd": 1}  # as in Pascal VOC, any number of predictions may match it
    crowds = msgspec.json.decode(dataset._crowds)
    return [{**crowd, "area": crowd["area"] or 0, "optional": True, "iscrowd": 1} for crowd in crowds if crowd["bbox"]]
