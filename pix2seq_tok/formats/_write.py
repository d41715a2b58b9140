"""From objects to the items that a syntax spells."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from .._base.checks import Floats
from ..columns._boxes import Boxes
from ..columns._objects import Objects, check_values
from ._format import Format
from ._numbers import Scale
from ._syntax import Item
from ._trial import holds, refusal


def write(objects: Objects, spec: Format, scale: Scale, class_names: Sequence[str] | None) -> tuple[str, list[int]]:
    """The text, and the order of the objects in it."""
    if not len(objects):
        return spec.syntax._empty, []
    check_values(objects)
    labels = _labels(objects, class_names) if spec.labelled else [""] * len(objects)
    ranks = {label: rank for rank, label in enumerate(dict.fromkeys(labels))}
    for label in ranks:
        if not holds(spec, label):
            raise ValueError(f"object {labels.index(label)}: {refusal(label)}")
    codes = [None] * len(objects) if objects.mask_codes is None else objects.mask_codes.tolist()
    items = [
        Item(label, rings, own if own and own[0] >= 0 else None)
        for label, rings, own in zip(labels, _bins(objects, spec, scale), codes, strict=True)
    ]
    order = list(range(len(items)))
    if spec.sort:
        order.sort(key=lambda i: (ranks[items[i].label], items[i].rings))
    return spec.syntax._write([items[i] for i in order], scale), order


def _labels(objects: Objects, class_names: Sequence[str] | None) -> list[str]:
    if objects.texts is not None or objects.labels is None:
        return objects.texts or [""] * len(objects)
    if class_names is None or objects.labels.max() >= len(class_names):
        raise ValueError(f"Label {objects.labels.max()} has no name. Pass class_names=, or give the objects texts.")
    return [class_names[label] for label in objects.labels]


def _bins(objects: Objects, spec: Format, scale: Scale) -> list[list[list[int]]]:
    """Each object's rings of bins. A mix of shapes is told apart as `from_text` returns it."""

    def rows(values: Floats, boxes: bool = False) -> list[list[list[int]]]:
        result: list[list[list[int]]] = (
            scale.numbers(values.reshape(-1, 2), boxes=boxes).reshape(len(values), 1, -1).tolist()
        )
        return result

    shapes, boxes, polygons = spec.shapes, objects.boxes, objects.polygons
    points = objects.points if "points" in shapes else None
    if "boxes" in shapes and boxes is not None:
        if points is None:
            return rows(boxes, True)
        dots = (boxes == np.tile(points, 2)).all(axis=1)
        return [point if dot else box for dot, point, box in zip(dots, rows(points), rows(boxes, True), strict=True)]
    if shapes == ("quads",) and polygons is None and boxes is not None:
        return rows(Boxes(boxes).corners())
    if polygons is None or not {"quads", "polygons"} & set(shapes):
        if points is None:
            raise ValueError(f"{spec.name} writes {' or '.join(shapes)}, and these objects have none.")
        return rows(points)

    rings = [ring for own in polygons for ring in own]
    flat = scale.numbers(np.concatenate([np.zeros((0, 2)), *rings])).ravel().tolist()
    listed = iter(flat[a:b] for a, b in pairwise(np.cumsum([0, *(ring.size for ring in rings)]).tolist()))
    result = [[next(listed) for _ in own] for own in polygons]
    if points is not None:
        result = [own or point for own, point in zip(result, rows(points), strict=True)]
    for i, own in enumerate(result):
        if [len(ring) for ring in own] != [8] if shapes == ("quads",) else not own:
            wanted = "one ring of 4. Use florence2-polygons, or pass boxes alone" if shapes == ("quads",) else "a ring"
            raise ValueError(f"object {i} has {sum(map(len, own)) // 2} vertices, but {spec.name} needs {wanted}.")
    return result
