"""The worst objects of a round trip, close up."""

from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np

from ... import draw
from ..._base.checks import Floats
from ..._base.images import Image
from ...columns._extent import extents
from ...columns._objects import Objects, columns_of
from ...draw._pictures import backdrop
from .._findings import Findings
from .._round_trip import RoundTrip

_SIDE = 400  # pixels


def worst(findings: Findings, report: RoundTrip) -> Iterator[tuple[Image, dict[str, Any]]]:
    """A picture of each, with its figures and names."""
    annotations, details, task = findings.annotations, report._details, findings.bench.task
    for (row, place), figures in zip(details.worst, report.worst, strict=True):
        before, after = details.before[row][place], details.trip.decoded[row][place]
        corners = np.concatenate([extents(columns_of(_moved(one, task, np.zeros(2), 1))) for one in (before, after)])
        low, high = corners[:, :2].min(axis=0), corners[:, 2:].max(axis=0)
        side = max(1.5 * (high - low).max(), max(before.width, before.height) / 50)
        origin, zoom = (low + high - side) / 2, _SIDE / side

        image = backdrop(annotations, row)
        scale = zoom * before.width / image.shape[1]
        matrix = np.column_stack([np.eye(2) * scale, (scale - 1) / 2 - origin * zoom])  # between pixel centres
        crop = cv2.warpAffine(image, matrix, (_SIDE, _SIDE), flags=cv2.INTER_NEAREST if scale > 4 else cv2.INTER_LINEAR)
        truth, decoded = (_moved(one, task, origin, zoom) for one in (before, after))
        picture = draw.objects(crop * np.float32(0.7 / 255), decoded, truth=truth, skeleton=annotations.skeleton)
        name = "" if before.labels is None else annotations.class_names[before.labels[0]]
        yield picture, {**figures, "name": name, "file": annotations.image_paths[row].name}


def _moved(one: Objects, task: str, origin: Floats, zoom: float) -> Objects:
    """The task's geometry alone, in the crop."""
    columns: dict[str, Any] = {"visibility": one.visibility} if task == "keypoints" else {}
    if task == "polygons" and one._rings:
        columns[task] = one._rings._replace(vertices=(one._rings.vertices - origin) * zoom)
    else:
        values = getattr(one, task)
        columns[task] = ((values.reshape(-1, 2) - origin) * zoom).reshape(values.shape)
    return Objects(width=_SIDE, height=_SIDE, **columns)
