"""From objects to the items that a syntax spells."""

from collections.abc import Sequence
from itertools import islice

import numpy as np

from .._base.checks import Floats
from ..columns import Boxes, Objects, check_values
from ._format import Format
from ._numbers import Scale
from ._syntax import Item
from ._trial import can_hold, label_refusal

Bins = list[list[int]]  # of one object: a flat list for each of its rings, or one list for a box or a point

_QUAD_NUMBERS = 8


def write(objects: Objects, spec: Format, scale: Scale, class_names: Sequence[str] | None) -> tuple[str, list[int]]:
    """The text, and the order of the objects in it."""
    if not len(objects):
        return spec.syntax._empty, []
    check_values(objects)
    labels = labels_of(objects, class_names) if spec.labelled else [""] * len(objects)
    label_ranks = {label: rank for rank, label in enumerate(dict.fromkeys(labels))}
    for label in label_ranks:
        if not can_hold(spec, label):
            raise ValueError(f"object {labels.index(label)}: {label_refusal(label)}")
    mask_codes = [None] * len(objects)
    if objects.mask_codes is not None:
        mask_codes = [codes if codes[0] >= 0 else None for codes in objects.mask_codes.tolist()]
    items = list(map(Item, labels, _bins(objects, spec, scale), mask_codes))
    order = list(range(len(items)))
    if spec.sort:
        order.sort(key=lambda index: (label_ranks[items[index].label], items[index].rings))
    return spec.syntax._write([items[index] for index in order], scale), order


def labels_of(objects: Objects, class_names: Sequence[str] | None) -> list[str]:
    """The objects' texts, or else the names of their classes."""
    if objects.texts is not None or objects.labels is None:
        return objects.texts or [""] * len(objects)
    if class_names is None or objects.labels.max() >= len(class_names):
        raise ValueError(f"Label {objects.labels.max()} has no name. Pass class_names=, or give the objects texts.")
    return [class_names[label] for label in objects.labels]


def _bins(objects: Objects, spec: Format, scale: Scale) -> list[Bins]:
    """Each object in the first of the format's shapes that it has. Mixed shapes are as `from_text` returns them."""
    boxes = objects.boxes
    polygons = objects.polygons
    points = objects.points if "points" in spec.shapes else None
    writes_quads = "quads" in spec.shapes

    if "boxes" in spec.shapes and boxes is not None:
        bins = _row_bins(boxes, scale, boxes=True)
        if points is not None:
            is_point = (boxes == np.tile(points, 2)).all(axis=1)
            point_bins = _row_bins(points, scale)
            for index in np.flatnonzero(is_point):
                bins[index] = point_bins[index]
        return bins
    if polygons is not None and (writes_quads or "polygons" in spec.shapes):
        bins = _ring_bins(polygons, scale)
        if points is not None:
            bins = [rings or point for rings, point in zip(bins, _row_bins(points, scale), strict=True)]
        _check_rings(bins, spec)
        return bins
    if writes_quads and boxes is not None:
        return _row_bins(Boxes(boxes).corners(), scale)
    if points is None:
        raise ValueError(f"{spec.name} writes {' or '.join(spec.shapes)}, and these objects have none.")
    return _row_bins(points, scale)


def _row_bins(values: Floats, scale: Scale, *, boxes: bool = False) -> list[Bins]:
    bins: list[Bins] = scale.numbers(values.reshape(-1, 2), boxes=boxes).reshape(len(values), 1, -1).tolist()
    return bins


def _ring_bins(polygons: Sequence[Sequence[Floats]], scale: Scale) -> list[Bins]:
    vertices = np.concatenate([np.zeros((0, 2)), *(ring for rings in polygons for ring in rings)])  # (V, 2)
    numbers = iter(scale.numbers(vertices).ravel().tolist())
    return [[list(islice(numbers, ring.size)) for ring in rings] for rings in polygons]


def _check_rings(bins: list[Bins], spec: Format) -> None:
    for index, rings in enumerate(bins):
        lengths = [len(ring) for ring in rings]
        if "quads" in spec.shapes and lengths != [_QUAD_NUMBERS]:
            raise ValueError(
                f"object {index} has {sum(lengths) // 2} vertices, but {spec.name} needs one ring of 4. "
                "Use florence2-polygons, or pass boxes alone."
            )
        if not rings:
            raise ValueError(f"object {index} has 0 vertices, but {spec.name} needs a ring.")
