"""Objects as COCO's records, and pycocotools' AP on them."""

import contextlib
import io
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from .._base.checks import Floats
from ..columns._annotations import Annotations, Id
from ..columns._extent import box_areas, extents
from ..columns._objects import Objects, columns_of

Record = dict[str, Any]

MOST_SCORED = {"boxes": 100, "polygons": 100, "keypoints": 20}  # objects of one class in one image
_IOU_TYPES = {"boxes": "bbox", "polygons": "segm", "keypoints": "keypoints"}


def records(objects: Objects, image_id: Id, category_ids: Sequence[Id] | None = None) -> list[Record]:
    """One COCO record an object. Without `category_ids`, a label is its own id."""
    labels = [0] * len(objects) if objects.labels is None else objects.labels.tolist()
    if category_ids is not None:
        if objects.labels is None and len(category_ids) > 1 and labels:
            raise ValueError(f"image {image_id}: the objects have no labels, and there are several categories.")
        if max(labels, default=-1) >= len(category_ids):
            raise ValueError(f"image {image_id}: label {max(labels)} is past the {len(category_ids)} categories.")
        labels = [category_ids[label] for label in labels]
    columns: dict[str, Any] = {"category_id": labels}
    if (boxes := extents(columns_of(objects))) is not None:
        columns["bbox"] = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]]).tolist()
        areas = box_areas(boxes) if objects._rings is None else objects._rings.areas()
        columns["area"] = np.where(areas > 0, areas, box_areas(boxes)).tolist()
    if objects.polygons is not None:
        columns["segmentation"] = [[ring.ravel().tolist() for ring in rings] for rings in objects.polygons]
    if objects.keypoints is not None and objects.visibility is not None:
        joints = zip(objects.keypoints.tolist(), objects.visibility.tolist(), strict=True)
        columns["keypoints"] = [[v for xy, flag in zip(*one, strict=True) for v in (*xy, flag)] for one in joints]
        columns["num_keypoints"] = np.count_nonzero(objects.visibility, axis=1).tolist()
    if objects.texts is not None:
        columns["text"] = objects.texts
    if objects.scores is not None:
        columns["score"] = objects.scores.tolist()
    rows = zip(*columns.values(), strict=True)
    return [{"image_id": image_id, **dict(zip(columns, row, strict=True))} for row in rows]


def joint_sigmas(count: int) -> Floats:
    """How far off each joint may be: COCO's values for 17 joints, and 1 / count for other skeletons."""
    from pycocotools.cocoeval import Params

    return np.asarray(Params("keypoints").kpt_oks_sigmas) if count == 17 else np.full(count, 1 / count)


class Truth:
    """Ground truth to score against. Images and categories go by their position, and not by their id."""

    def __init__(self, images: Annotations | Sequence[Objects], task: str) -> None:
        self.task = task
        self.sizes = [(round(objects.height), round(objects.width)) for objects in images]
        listed = [{**record, "iscrowd": 0} for row, objects in enumerate(images) for record in records(objects, row)]
        if isinstance(images, Annotations):
            for record, area in zip(listed, [] if images._areas is None else images._areas.tolist(), strict=False):
                record["area"] = area if area > 0 else record["area"]
        self.areas = np.array([record["area"] for record in listed])
        # pycocotools breaks ties of score by image id, so each image goes in under the rank of its own.
        ids = images.image_ids if isinstance(images, Annotations) else range(len(images))
        by_id = sorted(range(len(ids)), key=lambda row: (isinstance(ids[row], str), ids[row]))
        self._ranks = np.argsort(by_id).tolist()
        self.joints = max((len(record.get("keypoints", ())) // 3 for record in listed), default=0)
        if isinstance(images, Annotations):
            unposed = {"iscrowd": 1, "keypoints": [0] * 3 * self.joints, "num_keypoints": 0}
            crowds = msgspec.json.decode(images._crowds)
            listed += [{**crowd, "area": crowd["area"] or 0, **unposed} for crowd in crowds if crowd["bbox"]]
        self._records = [record for record in listed if task != "polygons" or record.get("segmentation")]

    def score(self, results: list[Record]) -> dict[str, float | None]:
        """AP as COCO reports it. A figure is None where the truth has no object of that size."""
        from pycocotools.cocoeval import COCOeval

        with contextlib.redirect_stdout(io.StringIO()):
            found = [self._detection(result) for result in results]
            evaluation = COCOeval(self._index(self._records), self._index(found), _IOU_TYPES[self.task])
            if self.task == "keypoints":
                evaluation.params.kpt_oks_sigmas = joint_sigmas(max(self.joints, 1))
            evaluation.evaluate()
            evaluation.accumulate()
            evaluation.summarize()
        sizes = ("ap_medium", "ap_large") if self.task == "keypoints" else ("ap_small", "ap_medium", "ap_large")
        figures = zip(("ap", "ap50", "ap75", *sizes), evaluation.stats.tolist(), strict=False)
        return {"ap_small": None} | {name: value if value >= 0 else None for name, value in figures}

    def _detection(self, result: Record) -> Record:
        """With the area that `COCO.loadRes` would give it. That method cannot take an empty list."""
        from pycocotools import mask

        found = {"score": 1.0, **result, "iscrowd": 0}
        if self.task == "polygons":
            shape, size = found["segmentation"], self.sizes[found["image_id"]]
            if isinstance(shape, list):
                rings = [ring for ring in shape if len(ring) >= 6] or [[0.0] * 6]
                shape = mask.merge(mask.frPyObjects(rings, *size))
            elif isinstance(shape["counts"], list):
                shape = mask.frPyObjects(shape, *size)
            return {**found, "segmentation": shape, "area": float(mask.area(shape))}
        if self.task == "keypoints":
            if len(found["keypoints"]) != 3 * self.joints:
                raise ValueError(f"A result has {len(found['keypoints'])} keypoint values, not {3 * self.joints}.")
            if "bbox" not in found:
                found["bbox"] = [0, 0, *np.ptp(np.reshape(found["keypoints"], (-1, 3))[:, :2], axis=0)]
        return {**found, "area": found["bbox"][2] * found["bbox"][3]}

    def _index(self, listed: list[Record]) -> Any:
        from pycocotools.coco import COCO

        index = COCO()
        index.dataset = {
            "images": [{"id": i, "height": h, "width": w} for i, (h, w) in zip(self._ranks, self.sizes, strict=True)],
            "categories": [{"id": label} for label in sorted({record["category_id"] for record in self._records})],
            "annotations": [{**r, "id": i, "image_id": self._ranks[r["image_id"]]} for i, r in enumerate(listed, 1)],
        }
        index.createIndex()
        return index
