"""Objects to a format's text, and back."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from .._base import ragged
from .._base.checks import MAX_LENGTH, image_side, one_of
from .._base.errors import DecodeError, Errors, strict_error
from ..columns._extent import box_corners
from ..columns._objects import MASK_CODES, Objects, check_values, unchecked
from ..columns._rings import Rings
from ._items import Found, Item, without_control
from ._scales import Scale, Size, resized
from ._table import FORMATS, Format
from ._tags import PointTags


class Resizing(NamedTuple):
    resized_width: int | None = None
    resized_height: int | None = None
    min_pixels: int | None = None
    max_pixels: int | None = None


def look_up(name: str, size: Size, resizing: Resizing) -> tuple[Format, Scale]:
    one_of("The format", name, FORMATS)
    spec = FORMATS[name]
    if spec.resized:
        return spec, resized(spec.scale, size, *resizing)
    if resizing.count(None) < len(resizing):
        raise ValueError(f"The numbers of {name} do not depend on resizing. Leave out the resized size and limits.")
    return spec, spec.scale


def to_text(
    objects: Objects,
    name: str,
    *,
    class_names: Sequence[str] | None = None,
    resized_width: int | None = None,
    resized_height: int | None = None,
    min_pixels: int | None = None,
    max_pixels: int | None = None,
) -> str:
    """The answer that a model of this format would give. Coordinates outside the image are clipped.

    Labels are `objects.texts`, or else the `class_names` of `objects.labels`. qwen2.5-vl needs the size
    that its processor resizes the image to, or that processor's limits.

    >>> to_text(Objects(boxes=[[100, 50, 420, 333]], texts=["cat"], width=640, height=480), "paligemma")
    '<loc0107><loc0160><loc0710><loc0671> cat'
    """
    return write(objects, name, class_names, Resizing(resized_width, resized_height, min_pixels, max_pixels))[0]


def write(objects: Objects, name: str, class_names: Sequence[str] | None, resizing: Resizing) -> tuple[str, list[int]]:
    """The text, and the order of the objects in it."""
    size = objects.width, objects.height
    spec, scale = look_up(name, size, resizing)
    if not len(objects):
        return spec.grammar.empty, []
    check_values(objects)
    rings = _as_rings(objects, name, spec)
    numbers = scale.numbers(rings.vertices, size)[:, :: -1 if spec.y_first else 1].ravel().tolist()
    listed = [numbers[2 * a : 2 * b] for a, b in pairwise(rings.ring_bounds.tolist())]
    codes = [None] * len(objects) if objects.mask_codes is None else objects.mask_codes.tolist()
    items = [
        Item(label, listed[a:b], own if own and own[0] >= 0 else None)
        for label, (a, b), own in zip(_labels(objects, class_names), pairwise(rings.object_bounds), codes, strict=True)
    ]
    order = list(range(len(items)))
    if isinstance(spec.grammar, PointTags):  # one tag a label, with its points by x and then y
        ranks = {label: rank for rank, label in enumerate(dict.fromkeys(item.label for item in items))}
        order.sort(key=lambda i: (ranks[items[i].label], items[i].rings))
    return spec.grammar.write([items[i] for i in order]), order


def _labels(objects: Objects, class_names: Sequence[str] | None) -> list[str]:
    if objects.texts is not None or objects.labels is None:
        return objects.texts or [""] * len(objects)
    if class_names is None or objects.labels.max() >= len(class_names):
        raise ValueError(f"Label {objects.labels.max()} has no name. Pass class_names=, or give the objects texts.")
    return [class_names[label] for label in objects.labels]


def _as_rings(objects: Objects, name: str, spec: Format) -> Rings:
    """Whatever the format writes, as lists of pairs: a box is one list of two, and a point one of one."""
    shape, boxes, points, rings = spec.shapes[0], objects.boxes, objects.points, objects._rings
    ones = [1] * len(objects)
    if "points" in spec.shapes and points is not None:
        if shape == "points" or boxes is None:
            return Rings.of(list(points[:, None]), ones)
        corners = boxes.reshape(-1, 2, 2)  # as from_text returns a mix, where a point is a box of no size
        return Rings.of([box[:1] if (box == xy).all() else box for box, xy in zip(corners, points, strict=True)], ones)
    if shape == "boxes" and boxes is not None:
        return Rings(boxes.reshape(-1, 2), np.arange(len(boxes) + 1) * 2, np.arange(len(boxes) + 1))
    if shape == "quads" and rings is None and boxes is not None:
        return Rings.of(list(box_corners(boxes)), ones)
    if shape in ("boxes", "points") or rings is None:
        raise ValueError(f"{name} writes {' or '.join(spec.shapes)}, and these objects have none.")
    counts, vertices = np.diff(rings.object_bounds), np.diff(rings.vertex_bounds)
    if (wrong := vertices != 4 if shape == "quads" else counts == 0).any():
        wanted = "one ring of 4. Use florence2-polygons, or pass boxes alone" if shape == "quads" else "a ring"
        raise ValueError(f"object {wrong.argmax()} has {vertices[wrong.argmax()]} vertices, but {name} needs {wanted}.")
    return rings


def from_text(
    text: str,
    name: str,
    *,
    width: float,
    height: float,
    errors: Errors = "raise",
    divisor: int | None = None,
    resized_width: int | None = None,
    resized_height: int | None = None,
    min_pixels: int | None = None,
    max_pixels: int | None = None,
) -> Objects:
    """The objects in a model's answer, in the pixels of an image of this size, with labels in `.texts`.

    With `errors="skip"`, complete objects are kept and the faults are listed in `.problems`. `divisor`
    reads a number k as `k / divisor` of the side, as supervision does for paligemma with 1024.

    >>> from_text('[{"box_2d": [100, 250, 500, 750], "label": "cat"}]', "gemini", width=640, height=480).boxes
    array([[160.,  48., 480., 240.]])
    """
    one_of("errors", errors, ("raise", "skip"))
    size = image_side("width", width), image_side("height", height)
    spec, scale = look_up(name, size, Resizing(resized_width, resized_height, min_pixels, max_pixels))
    if divisor is not None:
        if spec.resized or type(scale) is not Scale:
            raise ValueError(f"{name} does not divide by one number. Leave divisor out.")
        scale = scale.divided_by(divisor)
    if not isinstance(text, str):
        raise ValueError(f"Expected the model's answer as a string, got {type(text).__name__}.")
    if len(text) > MAX_LENGTH:
        raise DecodeError(f"A text of {len(text):,} characters is past the limit of {MAX_LENGTH:,}.")

    found = Found(scale.limits)
    spec.grammar.read(text, found)
    if not found.labels and not found.problems and not _says_none(text, spec):
        found.fault(0, f"found no object in the format {name}. Check the name, and that special tokens were kept")
    found.problems.sort(key=lambda problem: problem.position)
    if found.problems and errors == "raise":
        raise strict_error(found.problems[0])

    pairs = np.array(found.numbers, np.float64).reshape(-1, 2)
    xy = scale.pixels(pairs[:, ::-1].copy() if spec.y_first else pairs, size)
    objects = unchecked(*size, len(found.labels), _columns(found, spec, xy))
    objects.problems.extend(found.problems)
    return objects


def _says_none(text: str, spec: Format) -> bool:
    rest = "".join(without_control(text).split())
    return not rest or (bool(spec.grammar.empty) and spec.grammar.empty.replace(" ", "") in rest)


def _columns(found: Found, spec: Format, xy: Any) -> dict[str, Any]:
    columns: dict[str, Any] = {"texts": found.labels}
    if spec.shapes[0] in ("quads", "polygons"):
        return columns | {"_rings": Rings(xy, ragged.offsets(found.ring_lengths), ragged.offsets(found.ring_counts))}
    if found.points or spec.shapes == ("points",):
        columns["points"] = (xy[0::2] + xy[1::2]) / 2
    if "points" not in columns or len(found.points) < len(found.labels):
        columns["boxes"] = xy.reshape(-1, 4)
    if found.mask_codes:
        columns["mask_codes"] = np.full((len(found.labels), MASK_CODES), -1)
        columns["mask_codes"][list(found.mask_codes)] = list(found.mask_codes.values())
    return columns
