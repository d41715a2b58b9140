"""What a server needs to hold a model to a format."""

from collections.abc import Sequence
from typing import Any

from .._base.checks import image_side, one_of
from ..tokenizer import Tokenizer
from ._convert import look_up, names_of, needs_size
from ._format import Format
from ._registry import get
from ._syntax import Shape
from ._trial import ANY_SIDE, can_hold, label_refusal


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
    """What holds a model to a format: it admits what `to_text` writes, and what it admits can be read.

    Args:
        name: A format's name, or a `Format`.
        class_names: The labels that are allowed. None allows any text, as OCR needs, and `[""]` allows no label.
        shape: Leaves out the format's other shapes.
        width: The image's width, where the range of the numbers depends on it.
        height: Its height.
        resized_width: This and the next three say how the image is resized, for qwen2.5-vl. See `get`.

    Returns:
        `{"json": schema}` or `{"regex": pattern}`, as vLLM takes them for `structured_outputs`.

    Raises:
        ValueError: The format cannot hold a class name, or needs the image's size.

    >>> constraint("gemini", ["cat"])["json"]["items"]["properties"]["label"]
    {'type': 'string', 'enum': ['cat']}
    """
    if isinstance(name, Tokenizer):
        raise ValueError("A Tokenizer is constrained by its ids, not by text. Use LogitsProcessor(tok).")
    spec = get(
        name, resized_width=resized_width, resized_height=resized_height, min_pixels=min_pixels, max_pixels=max_pixels
    )
    if width is None and height is None:
        if needs_size(spec):
            raise ValueError(f"The range of the numbers of {spec} depends on the image. Pass its width and height.")
        width = height = ANY_SIDE
    _, scale = look_up(spec, image_side("width", width), image_side("height", height))
    if shape is not None:
        one_of(f"The shape for {spec}", shape, spec.shapes)

    labels = None
    if not spec.labelled:
        labels = [""]
    elif class_names is not None:
        labels = list(dict.fromkeys(names_of(class_names)))
        for label in labels:
            if not can_hold(spec, label) or (not label and len(labels) > 1):
                raise ValueError(f"class_names: {label_refusal(label)}")
    return spec.syntax._constraint(labels, [shape] if shape else spec.shapes, scale)
