"""A file of COCO results."""

from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from ..columns._objects import Objects
from ..metrics._coco_ap import Record
from ..readers._files import naming, text_of


def read_results(path: Path) -> list[Record]:
    """A list of results, or the annotations of a whole COCO file."""
    with naming(path):
        document = msgspec.json.decode(text_of(path))
        if isinstance(document, dict) and isinstance(document.get("annotations"), list):
            return [a for a in document["annotations"] if not isinstance(a, dict) or not a.get("iscrowd")]
        if not isinstance(document, list):
            raise ValueError("expected COCO results: a list with image_id, category_id, score and bbox in each entry.")
        return document


def as_objects(results: list[Record], width: float, height: float) -> Objects:
    """The checked results of one image, with the kinds of geometry that all of them have."""
    columns: dict[str, Any] = {"labels": [result["category_id"] for result in results]}
    if all("score" in result for result in results):
        columns["scores"] = [result["score"] for result in results]
    if all("bbox" in result for result in results):
        columns["boxes"] = [(x, y, x + w, y + h) for result in results for x, y, w, h in [result["bbox"]]]
    if results and all(result.get("keypoints") for result in results):
        joints = np.array([result["keypoints"] for result in results]).reshape(len(results), -1, 3)
        columns["keypoints"], columns["visibility"] = joints[..., :2], 2 * (joints[..., 2] > 0)
    if any(result.get("segmentation") for result in results):
        columns["polygons"] = [_rings(result.get("segmentation", [])) for result in results]
    return Objects(width=width, height=height, **columns)


def _rings(shape: Any) -> list[Any]:
    if isinstance(shape, dict):
        import cv2
        from pycocotools import mask

        coded = mask.frPyObjects(shape, *shape["size"]) if isinstance(shape["counts"], list) else shape
        contours = cv2.findContours(mask.decode(coded), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        shape = [contour.ravel() + 0.5 for contour in contours]
    return [np.reshape(ring, (-1, 2)) for ring in shape if len(ring) >= 6]
