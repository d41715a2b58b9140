"""From a reply to what is found in it, and from there to columns."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from .._base import ragged
from .._base.names import SEVERAL, Names
from ..columns._plain import MASK_CODES
from ..columns._rings import Rings
from ._answer import answer_of, without_control
from ._format import Format
from ._found import Found
from ._numbers import Scale
from ._syntax import Syntax

_names = lru_cache(64)(Names)


def scan(reply: str, syntaxes: Sequence[Syntax], scale: Scale, name: str = "") -> Found:
    """Read the answer in the first of the syntaxes that it is written in."""
    text, unclosed = answer_of(reply)
    found = Found(scale)
    if scale.rule.decimals or not syntaxes[0]._read_plain(text, found):
        marked = [syntax for syntax in syntaxes if syntax._marks(text)][:1] if syntaxes[1:] else []
        for i, syntax in enumerate(marked or syntaxes):
            attempt = Found(scale)
            syntax._read(text, attempt)
            if not i or (attempt.labels and not found.labels):
                found = attempt
        found.sweep(text)
    if unclosed is not None:
        found.fault(unclosed, "the reasoning is not closed, so the text may be cut short before its answer")
    # After reasoning, silence is an answer only where the format has no other way to say "none".
    said = reply if syntaxes[0]._empty else text
    if not (found.labels or found.problems or found.says_none) and without_control(said).strip():
        found.fault(0, f"found no object in the format {name}. Check the name, and that special tokens were kept")
    if 0 < len(found.scores) < len(found.labels):
        for i in range(len(found.labels)):
            if i not in found.scores:
                found.scores[i] = 0
                found.fault(found.spans[2 * i], "other objects have a confidence, and this one has no number for it")
    return found


def classes_of(found: Found, class_names: tuple[str, ...]) -> list[int]:
    """The class of each object, or a negative number and a fault."""
    place = _names(class_names).place
    classes = [place(label) if label or len(class_names) != 1 else 0 for label in found.labels]
    if min(classes, default=0) < 0:
        for i, label in enumerate(found.labels):
            if classes[i] < 0:
                cause = "is the name of several classes" if classes[i] == SEVERAL else "is not in class_names"
                found.fault(int(found.spans[2 * i]), f"the label {label!r:.60} {cause}")
    return classes


def columns_of(found: Found, spec: Format) -> dict[str, Any]:
    """Where shapes are mixed, a point has a box of no size, and every other shape has its centre for a point."""
    scale, count = found.scale, len(found.labels)
    boxes = scale.pixels(found.boxes, boxes=True)
    columns: dict[str, Any] = {"texts": found.labels}
    if not count and spec.shapes[0] != "boxes":
        return columns | ({"points": np.zeros((0, 2))} if spec.shapes[0] == "points" else {"polygons": _rings(found)})
    if found.points or found.rings:
        lacking = np.isnan(boxes[:, 0])
        if found.rings:
            columns["polygons"] = rings = _rings(found)
            if len(found.rings) < count:
                boxes[list(found.rings)] = rings.boxes()[list(found.rings)]
        if found.points:
            columns["points"] = points = (boxes[:, :2] + boxes[:, 2:]) / 2
            points[list(found.points)] = scale.pixels(list(found.points.values()))
            boxes = np.where(np.isnan(boxes), np.tile(points, 2), boxes)
        if not lacking.all():
            columns["boxes"] = boxes
    else:
        columns["boxes"] = boxes
    if found.scores:
        columns["scores"] = np.array([found.scores[i] for i in range(count)], np.float64)
    if found.mask_codes:
        columns["mask_codes"] = np.full((count, MASK_CODES), -1)
        columns["mask_codes"][list(found.mask_codes)] = list(found.mask_codes.values())
    return columns


def _rings(found: Found) -> Rings:
    rings = [ring for own in found.rings.values() for ring in own]
    counts = [len(found.rings.get(i, ())) for i in range(len(found.labels))]
    vertices = found.scale.pixels([value for ring in rings for value in ring])
    return Rings(vertices, ragged.offsets([len(ring) // 2 for ring in rings]), ragged.offsets(counts))
