"""The rows of YOLO's label files: boxes, polygons, oriented boxes and poses, each perhaps with a track id."""

from array import array
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely

from .._base.checks import Floats
from .._base.errors import naming
from . import _unread
from ._collector import Instance
from ._files import text_of
from ._shapes import number
from ._yolo_settings import MAX_CLASSES

_FURTHEST = 3  # image sizes from the origin; beyond it, a value is surely in pixels
_BOX_REACH = 0.6  # sides from a box's centre, within which its joints lie
_NEARLY_ALL = 0.9
_POSE_SHARE_OF_BOX = 0.53  # Ultralytics takes this share of a box for the area in OKS
_NO_SHAPE = "Keypoints need kpt_shape in the YAML"


class Row(NamedTuple):
    label: int
    values: Sequence[float]
    track: int | None


def read_rows(file: Path, classes: dict[int, str] | None, shape: tuple[int, int] | None) -> list[Row]:
    with naming(file):
        lines = text_of(file).splitlines()
    rows = []
    for line_number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            rows.append(_row(line.split(), classes, shape))
        except ValueError as error:
            raise ValueError(_unread.describe([file]) or f"{file}, line {line_number}: {error}") from None
    return rows


def _row(words: list[str], classes: dict[int, str] | None, shape: tuple[int, int] | None) -> Row:
    label, *values = (number(word, "a value") for word in words)
    if not label.is_integer() or int(label) not in (classes or range(MAX_CLASSES)):
        raise ValueError(f"the class {words[0]} is not one of the dataset's. Add it to names.")
    if not shape and 2 in values[6::3] and (_has_flags(values) or _has_flags(values[:-1])):
        raise ValueError(f"it is a box and joints with their visibility. {_NO_SHAPE}.")
    # CVAT and Ultralytics' tracker end a row with the track's id, and write it as a whole number.
    has_extra_value = len(values) == 5 + shape[0] * shape[1] if shape else len(values) % 2
    track = int(values.pop()) if has_extra_value and words[-1].isdecimal() else None
    if shape and len(values) != 4 + shape[0] * shape[1]:
        raise ValueError(f"it has {len(words)} values, but kpt_shape makes that {5 + shape[0] * shape[1]}.")
    ends_in_id = track is None and words[-1].isdecimal() and len(values) > 4
    has_score_and_id = ends_in_id and values[-1] > 1 >= max(values[:-1])
    if not shape and (len(values) < 4 or len(values) % 2 or has_score_and_id):
        raise ValueError(
            f"it has {len(words)} values: a class and then neither a box nor x, y pairs. "
            f"{_NO_SHAPE}, and a confidence column must be removed."
        )
    if max(map(abs, values[:4] if shape else values)) > _FURTHEST:
        raise ValueError("its coordinates look like pixels. YOLO's are divided by the image's width and height.")
    return Row(int(label), array("d", [*values[:4], *_joints(values[4:], shape[1])] if shape else values), track)


def _has_flags(values: Sequence[float]) -> bool:
    return len(values) > 4 and len(values) % 3 == 1 and set(values[6::3]) <= {0, 1, 2}


def _joints(values: list[float], stride: int) -> list[float]:
    joints = []
    for at in range(0, len(values), stride):
        x, y = values[at : at + 2]
        # Without a flag, a missing joint is written as (0, 0) or below.
        flag = values[at + 2] if stride == 3 else 2 * (min(x, y) >= 0 and max(x, y) > 0)
        if flag not in (0, 1, 2) or (flag and max(abs(x), abs(y)) > _FURTHEST):
            raise ValueError(f"joint {at // stride} needs x and y from 0 to 1, and a visibility of 0, 1 or 2.")
        joints += [x, y, flag]
    return joints


def refuse_poses(rows: list[Row]) -> None:
    """Without kpt_shape a long row is a polygon. Poses are all of one length, and their joints lie in their boxes."""
    if len({(len(row.values), row.track is None) for row in rows}) != 1 or len(rows[0].values) == 4:
        return
    # The last joint's flag may have been taken for a track id.
    table = np.array([[*row.values] if row.track is None else [*row.values, row.track] for row in rows], np.float64)
    flagged = all(map(_has_flags, table.tolist()))
    pairs = table[:, : len(rows[0].values)].reshape(len(rows), -1, 2)  # (N, pairs, 2)
    centres, sides = pairs[:, :1], pairs[:, 1:2]

    def share_in_box(points: Floats) -> float:
        inside = (np.abs(points - centres) <= _BOX_REACH * sides).all(axis=2) | (points <= 0).all(axis=2)
        return float(inside.mean())

    joints = table[:, 4:].reshape(len(rows), -1, 3)[..., :2] if flagged else pairs[:, 2:]
    if share_in_box(joints) < _NEARLY_ALL:
        return
    # A small polygon's vertices pass that test too, but so does its second one, and it seldom crosses itself.
    crossing = 1 - shapely.is_simple(shapely.linearrings(pairs)).mean()
    if flagged or crossing > 0.5 or (crossing and share_in_box(sides) < _NEARLY_ALL):
        raise ValueError(f"its rows are each a box and joints inside it, not polygons. {_NO_SHAPE}.")


def instance_of(row: Row, size: tuple[int, int], pose: bool, oriented: bool) -> Instance:
    pixels = [value * size[i % 2] for i, value in enumerate(row.values[:4] if pose else row.values)]
    attributes = {"track_id": row.track}
    if len(pixels) > 4:
        return Instance(row.label, pixels, [pixels], corners=pixels if oriented else (), attributes=attributes)
    x, y, width, height = pixels
    instance = Instance(
        row.label, (x - width / 2, y - height / 2, x + width / 2, y + height / 2), attributes=attributes
    )
    if pose:
        instance.joints = [value * (*size, 1)[i % 3] for i, value in enumerate(row.values[4:])]
        instance.area = _POSE_SHARE_OF_BOX * abs(width * height)
    return instance
