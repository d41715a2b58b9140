"""The worst objects of a round trip, close up."""

from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np

from ... import draw
from ..._base.images import Image
from ...columns._objects import Objects
from ...draw._pictures import backdrop
from .._findings import Findings
from .._round_trip import RoundTrip

_SIDE = 400  # pixels


def worst(findings: Findings, report: RoundTrip) -> Iterator[tuple[Image, dict[str, Any]]]:
    """A picture of each, with its figures and names."""
    annotations, details, task = findings.annotations, report._details, findings.bench.task
    for (row, place), figures in zip(details.worst, report.worst, strict=True):
        one = details.before[row][place]
        before, after = (_alone(objects, task) for objects in (one, details.trip.decoded[row][place]))
        corners = np.concatenate([objects.column(task).extents() for objects in (before, after)])
        low, high = corners[:, :2].min(axis=0), corners[:, 2:].max(axis=0)
        side = max(1.5 * (high - low).max(), max(before.width, before.height) / 50)
        origin, zoom = (low + high - side) / 2, _SIDE / side

        image = backdrop(annotations, row)
        scale = zoom * before.width / image.shape[1]
        matrix = np.column_stack([np.eye(2) * scale, (scale - 1) / 2 - origin * zoom])  # between pixel centres
        crop = cv2.warpAffine(image, matrix, (_SIDE, _SIDE), flags=cv2.INTER_NEAREST if scale > 4 else cv2.INTER_LINEAR)
        into_crop = np.array([(zoom, 0, -origin[0] * zoom), (0, zoom, -origin[1] * zoom), (0, 0, 1)])
        truth, decoded = (objects.moved(into_crop, width=_SIDE, height=_SIDE) for objects in (before, after))
        picture = draw.objects(crop * np.float32(0.7 / 255), decoded, truth=truth, skeleton=annotations.skeleton)
        name = "" if one.labels is None else annotations.class_names[one.labels[0]]
        yield picture, {**figures, "name": name, "file": annotations.image_paths[row].name}


def _alone(objects: Objects, task: str) -> Objects:
    return Objects(width=objects.width, height=objects.height, **{task: objects.column(task)})
