"""Objects to a format's text, and back."""

from collections.abc import Mapping, Sequence, Set
from functools import lru_cache
from typing import Any

import numpy as np

from .._base.checks import MAX_LENGTH, image_side, one_of
from .._base.errors import DecodeError, Errors, strict_error
from ..columns._objects import Objects, unchecked
from ._format import Format
from ._logprobs import span_scores
from ._numbers import Resizing as Resizing
from ._numbers import Scale, scale_of
from ._read import classes_of, columns_of, scan
from ._registry import get
from ._write import write


@lru_cache(1024, typed=True)
def look_up(
    name: str | Format, width: float, height: float, divisor: int | None, *resizing: Any
) -> tuple[Format, Scale]:
    """A format, and its numbers at this size. `resizing` has the fields of `Resizing`."""
    spec = get(name)
    if not spec.resized and any(value is not None for value in resizing):
        raise ValueError(f"The numbers of {spec} do not depend on resizing. Leave out the resized size and limits.")
    if divisor is not None and spec.numbers.frame != "image":
        raise ValueError(f"{spec} does not divide by one number. Leave divisor out.")
    return spec, scale_of(spec.numbers, (width, height), Resizing(*resizing), spec.axes == "yx", divisor)


def names_of(class_names: Sequence[str]) -> tuple[str, ...]:
    names = () if isinstance(class_names, str | Mapping | Set) else tuple(class_names)
    if not names or not all(issubclass(kind, str) for kind in set(map(type, names))):
        raise ValueError(f"class_names must be a list of names, in the order of their labels; got {class_names!r:.60}.")
    return names


def to_text(
    objects: Objects,
    name: str | Format,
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
    resizing = resized_width, resized_height, min_pixels, max_pixels
    return write(objects, *look_up(name, objects.width, objects.height, None, *resizing), class_names)[0]


def from_text(
    text: str,
    name: str | Format,
    *,
    width: float,
    height: float,
    errors: Errors = "raise",
    class_names: Sequence[str] | None = None,
    logprobs: Any = None,
    divisor: int | None = None,
    resized_width: int | None = None,
    resized_height: int | None = None,
    min_pixels: int | None = None,
    max_pixels: int | None = None,
) -> Objects:
    """The objects in a model's answer, in the pixels of an image of this size, with labels in `.texts`.

    Reasoning before the answer is passed over. Every other group of coordinates becomes an object or a fault. With
    `errors="skip"`, complete objects are kept and the faults are listed in `.problems`.

    `class_names` fills `.labels`, and any other name is a fault. `.spans` says where each object is in the text.
    `.scores` come from a server's `logprobs` over those spans, or else from a key of confidence. `divisor`
    reads a number k as `k / divisor` of the side, as supervision does for paligemma with 1024.

    >>> from_text('[{"box_2d": [100, 250, 500, 750], "label": "cat"}]', "gemini", width=640, height=480).boxes
    array([[160.,  48., 480., 240.]])
    """
    one_of("errors", errors, ("raise", "skip"))
    size = image_side("width", width), image_side("height", height)
    spec, scale = look_up(name, *size, divisor, resized_width, resized_height, min_pixels, max_pixels)
    if not isinstance(text, str):
        raise ValueError(f"Expected the model's answer as a string, got {type(text).__name__}.")
    if len(text) > MAX_LENGTH:
        raise DecodeError(f"A text of {len(text):,} characters is past the limit of {MAX_LENGTH:,}.")

    found = scan(text, (spec.syntax, *spec.also_reads), scale, spec.name)
    classes = None if class_names is None else classes_of(found, names_of(class_names))
    if found.problems:
        found.problems.sort(key=lambda problem: problem.position)
        if errors == "raise":
            raise strict_error(found.problems[0])

    columns = columns_of(found, spec)
    columns["spans"] = np.asarray(found.spans, np.int64).reshape(-1, 2)
    if classes is not None:
        columns["labels"] = np.array(classes, np.int64)
    if logprobs is not None:
        columns["scores"] = span_scores(text, columns["spans"], logprobs)
    objects = unchecked(*size, len(found.labels), columns)
    if not found.problems:
        return objects
    objects.problems.extend(found.problems)
    return objects if classes is None else objects[columns["labels"] >= 0]
