"""From a reply to what is found in it, and from there to columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._base import ragged
from ..columns import MASK_CODES, Objects, Rings, unchecked
from ._answer import UNCLOSED_REASONING, answer_of, without_control
from ._format import Format
from ._found import Found
from ._numbers import Scale
from ._syntax import Syntax


def read(reply: str, spec: Format, scale: Scale) -> Objects:
    """The complete objects, with their spans in the reply. Faults are in `.problems`."""
    found = scan(reply, (spec.syntax, *spec.also_reads), scale, spec.name)
    columns = columns_of(found, spec)
    columns["spans"] = np.asarray(found.spans, np.int64).reshape(-1, 2)
    objects = unchecked(*scale.size, len(found.labels), columns)
    objects.problems.extend(found.problems)
    return objects


def scan(reply: str, syntaxes: Sequence[Syntax], scale: Scale, name: str = "") -> Found:
    """Read the answer in the first of the syntaxes that it is written in."""
    text, unclosed_at = answer_of(reply)
    found = Found(scale)
    if scale.rule.decimals or not syntaxes[0]._read_plain(text, found):
        found = _read_leniently(text, syntaxes, scale)
    if unclosed_at is not None:
        found.fault(unclosed_at, UNCLOSED_REASONING)

    if not (found.labels or found.problems or found.says_none):
        # After reasoning, silence is an answer only where the format has no other way to say "none".
        said = reply if syntaxes[0]._empty else text
        if without_control(said).strip():
            found.fault(0, f"found no object in the format {name}. Check the name, and that special tokens were kept")
    if 0 < len(found.scores) < len(found.labels):
        for index in range(len(found.labels)):
            if index not in found.scores:
                found.scores[index] = 0
                start = found.spans[2 * index]
                found.fault(start, "other objects have a confidence, and this one has no number for it")
    return found


def _read_leniently(text: str, syntaxes: Sequence[Syntax], scale: Scale) -> Found:
    """A syntax whose keys or tags are in the text is the one. Without any, the first that finds an object is."""
    if len(syntaxes) > 1:
        marked = [syntax for syntax in syntaxes if syntax._marks(text)]
        syntaxes = marked[:1] or syntaxes
    attempts = []
    for syntax in syntaxes:
        attempts.append(Found(scale))
        syntax._read(text, attempts[-1])
    found = next((attempt for attempt in attempts if attempt.labels), attempts[0])
    found.report_unread(text)
    return found


def columns_of(found: Found, spec: Format) -> dict[str, Any]:
    """The columns of `Objects`, in pixels."""
    count = len(found.labels)
    columns: dict[str, Any] = {"texts": found.labels}
    if found.points or found.rings:
        columns |= _mixed_geometry(found)
    elif count or spec.shapes[0] == "boxes":
        columns["boxes"] = found.scale.pixels(found.boxes, boxes=True)
    elif spec.shapes[0] == "points":
        columns["points"] = np.zeros((0, 2))
    else:
        columns["polygons"] = _rings(found)
    if found.scores:
        columns["scores"] = np.array([found.scores[index] for index in range(count)], np.float64)
    if found.mask_codes:
        columns["mask_codes"] = np.full((count, MASK_CODES), -1)
        columns["mask_codes"][list(found.mask_codes)] = list(found.mask_codes.values())
    return columns


def _mixed_geometry(found: Found) -> dict[str, Any]:
    """Where shapes are mixed, a point has a box of no size, and every other shape has its centre for a point."""
    columns: dict[str, Any] = {}
    boxes = found.scale.pixels(found.boxes, boxes=True)  # (N, 4), with NaN for the other shapes
    has_boxes = not np.isnan(boxes).all()
    if found.rings:
        columns["polygons"] = _rings(found)
        if len(found.rings) < len(boxes):
            outlined = list(found.rings)
            boxes[outlined] = columns["polygons"].boxes()[outlined]
    if found.points:
        points = (boxes[:, :2] + boxes[:, 2:]) / 2
        points[list(found.points)] = found.scale.pixels(list(found.points.values()))
        columns["points"] = points
        boxes = np.where(np.isnan(boxes), np.tile(points, 2), boxes)
    if has_boxes:
        columns["boxes"] = boxes
    return columns


def _rings(found: Found) -> Rings:
    rings = [ring for parts in found.rings.values() for ring in parts]
    vertices = found.scale.pixels([value for ring in rings for value in ring])
    vertex_counts = [len(ring) // 2 for ring in rings]
    ring_counts = [len(found.rings.get(index, ())) for index in range(len(found.labels))]
    return Rings(vertices, ragged.offsets(vertex_counts), ragged.offsets(ring_counts))
