"""What a server needs to hold a model to a format."""

from collections.abc import Sequence
from typing import Any

from .._base.checks import image_side, one_of
from ._convert import look_up, names_of
from ._format import Format
from ._registry import get
from ._syntax import Shape
from ._trial import holds, refusal


def constraint(
    name: str | Format,
    class_names: Sequence[str] | None = None,
    *,
    shape: Shape | None = None,
    width: float | None = None,
    height: float | None = None,
    resized_width: int | None = None,
    resized_height: int | None = None,
    min_pixels: int | None = None,
    max_pixels: int | None = None,
) -> dict[str, Any]:
    """`{"json": schema}` or `{"regex": pattern}`, as vLLM takes them for `structured_outputs`.

    It admits what `to_text` writes for these classes, or without labels if there are none, and what it admits is
    read without a fault, inverted boxes aside. `shape` leaves out the format's other shapes. Where the range of the
    numbers depends on the image, pass its size as for `from_text`.

    >>> constraint("gemini", ["cat"])["json"]["items"]["properties"]["label"]
    {'type': 'string', 'enum': ['cat']}
    """
    spec = get(name)
    if width is None and height is None:
        if spec.numbers.frame not in ("image", "cells"):
            raise ValueError(f"The range of the numbers of {spec} depends on the image. Pass its width and height.")
        width = height = 1000
    size = image_side("width", width), image_side("height", height)
    scale = look_up(spec, *size, None, resized_width, resized_height, min_pixels, max_pixels)[1]
    if shape is not None:
        one_of(f"The shape for {spec}", shape, spec.shapes)
    labels = list(dict.fromkeys(names_of(class_names))) if class_names is not None and spec.labelled else [""]
    for label in labels:
        if not holds(spec, label) or (not label and labels[1:]):
            raise ValueError(f"class_names: {refusal(label)}")
    return spec.syntax._constraint(labels, [shape] if shape else spec.shapes, scale)
