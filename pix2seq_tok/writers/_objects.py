"""What the formats ask of an image's objects."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._base.checks import Floats
from ..columns import Annotations, Objects, Polygons
from ..readers import stand_in_outlines

_YES_OR_NO = ["false", "true"]


def is_poses(annotations: Annotations) -> bool:
    """Whether half of the objects or more have a joint. A format that holds one kind of shape then takes joints."""
    if "keypoints" not in annotations.column_types or not annotations.skeleton or not annotations.skeleton.names:
        return False
    has_joints = annotations.column("keypoints").present()
    return bool(2 * has_joints.sum() >= len(has_joints))


def labels_of(objects: Objects) -> list[int]:
    """Objects without labels are of the dataset's one class."""
    return [0] * len(objects) if objects.labels is None else list(objects.labels.tolist())


def boxes_of(objects: Objects) -> Floats:
    boxes = objects.extents()
    if boxes is None and len(objects):
        raise ValueError("The objects have no geometry, and a dataset's files need one. Give them boxes.")
    return np.zeros((0, 4)) if boxes is None else boxes


def outlines_of(objects: Objects) -> Polygons | None:
    """The polygons, or else those of another shape with an area, such as a geometry of the user's own."""
    columns = objects.typed_columns()
    return columns["polygons"] if "polygons" in columns else stand_in_outlines(columns)


def attributes_of(objects: Objects, annotations: Annotations) -> list[dict[str, Any]]:
    """Each object's named categories and `difficult`, as labelling tools write them."""
    attributes: list[dict[str, Any]] = [{} for _ in range(len(objects))]
    for column, names in sorted(annotations.value_names.items()):
        if column in objects.column_types:
            for own, code in zip(attributes, objects.column(column).values.tolist(), strict=True):
                own[column] = bool(code) if names == _YES_OR_NO else names[code] if code < len(names) else str(code)
    if "difficult" in objects.column_types:
        for own, flag in zip(attributes, objects.column("difficult").values.tolist(), strict=True):
            own["difficult"] = flag
    return attributes


def one_ring(outlines: Sequence[Floats], holes: Sequence[Floats]) -> Floats:
    """Join outlines and holes into one (V, 2) ring of the same area, by lines that are walked there and back."""
    ring = outlines[0]
    if len(outlines) + len(holes) == 1:
        return ring
    from scipy.spatial import KDTree

    winding = _is_clockwise(ring)
    others = [other if _is_clockwise(other) == winding else other[::-1] for other in outlines[1:]]
    others += [hole[::-1] if _is_clockwise(hole) == winding else hole for hole in holes]
    tree = KDTree(ring)
    pieces = [[vertex[None]] for vertex in ring]
    for other in others:  # each is joined at the closest pair of vertices
        distances, nearest = tree.query(other)
        start = distances.argmin()
        pieces[nearest[start]] += [other[start:], other[: start + 1], ring[nearest[start]][None]]
    return np.vstack([piece for own in pieces for piece in own])


def _is_clockwise(ring: Floats) -> bool:
    x, y = ring.T
    return bool(x @ np.roll(y, -1) > y @ np.roll(x, -1))
