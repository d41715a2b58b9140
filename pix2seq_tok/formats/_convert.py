"""Objects to a format's text, and back."""

from collections.abc import Mapping, Sequence, Set
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from .._base.checks import MAX_LENGTH, Ints, image_side, one_of
from .._base.errors import DecodeError, Errors, Problem, strict_error
from .._base.names import SEVERAL, Names
from ..columns import Categories, Objects
from ..tokenizer import Tokenizer
from ._format import Format
from ._logprobs import span_scores
from ._numbers import RESIZING, Scale, scale_of
from ._read import read
from ._registry import AnyFormat, get, title_of
from ._token_text import read_token_text, write_token_text
from ._write import labels_of, write

_names = lru_cache(64)(Names)


class FormatTrip(NamedTuple):
    """One image's objects after writing and reading."""

    decoded: Objects
    order: Ints  # for each decoded object, the index of its original
    length: int  # of the text, in characters
    max_error: float  # how far a coordinate inside the image can have moved, in pixels
    bins: int | None  # None where the numbers are pixels


@lru_cache(1024, typed=True)
def look_up(
    name: str | Format, width: float, height: float, divisor: int | None = None, *resizing: int | None
) -> tuple[Format, Scale]:
    """A format, and its numbers at this size. It is cached because it costs more than reading a short answer."""
    spec = get(name, **dict(zip(RESIZING, resizing, strict=False)))
    if divisor is not None and spec.numbers.frame != "image":
        raise ValueError(f"{spec} does not divide by one number. Leave divisor out.")
    return spec, scale_of(spec.numbers, (width, height), spec.axes == "yx", divisor)


def names_of(class_names: Sequence[str]) -> tuple[str, ...]:
    names = () if isinstance(class_names, str | Mapping | Set) else tuple(class_names)
    if not names or not all(issubclass(kind, str) for kind in set(map(type, names))):
        raise ValueError(f"class_names must be a list of names, in the order of their labels; got {class_names!r:.60}.")
    return names


def to_text(
    objects: Objects,
    name: AnyFormat,
    *,
    class_names: Sequence[str] | None = None,
    resized_width: int | None = None,
    resized_height: int | None = None,
    min_pixels: int | None = None,
    max_pixels: int | None = None,
) -> str:
    """The answer that a model of this format would give. Coordinates outside the image are clipped.

    Args:
        objects: One image's objects. Their labels are `objects.texts`, or else the names of `objects.labels`.
        name: A format's name, a `Format`, or a `Tokenizer` whose tokens were added to a language model.
        class_names: The name of each label.
        resized_width: This and the next three say how the image is resized, for qwen2.5-vl. See `get`.

    Raises:
        ValueError: The objects lack the format's geometry, or the format cannot hold one of their labels.

    >>> to_text(Objects(boxes=[[100, 50, 420, 333]], texts=["cat"], width=640, height=480), "paligemma")
    '<loc0107><loc0160><loc0710><loc0671> cat'
    """
    resizing = (resized_width, resized_height, min_pixels, max_pixels)
    if isinstance(name, Tokenizer):
        tok = get(name, **dict(zip(RESIZING, resizing, strict=True)))
        return write_token_text(_labelled_for(tok, objects, class_names), tok)
    spec, scale = look_up(name, objects.width, objects.height, None, *resizing)
    return write(objects, spec, scale, class_names)[0]


def from_text(
    text: str,
    name: AnyFormat,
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
    """The objects in a model's answer. Reasoning is passed over, and other coordinates become objects or problems.

    Args:
        text: The model's reply.
        name: A format's name, a `Format`, or a `Tokenizer` whose tokens were added to a language model.
        width: The image's width, in the pixels that the result is to have.
        height: Its height.
        errors: "skip" keeps the complete objects, and lists the faults in `.problems`.
        class_names: Fills `.labels`. An object with any other name is a problem.
        logprobs: A server's log-probabilities for the reply, which give `.scores` in place of any confidence in it.
        divisor: Reads a number k as `k / divisor` of the side, as supervision does for paligemma with 1024.
        resized_width: This and the next three say how the image is resized, for qwen2.5-vl. See `get`.

    Returns:
        Objects with their labels as written in `.texts`, and their characters in the reply in `.spans`.

    Raises:
        DecodeError: The answer has a fault, and `errors` is "raise".

    >>> from_text('[{"box_2d": [100, 250, 500, 750], "label": "cat"}]', "gemini", width=640, height=480).boxes
    array([[160.,  48., 480., 240.]])
    """
    one_of("errors", errors, ("raise", "skip"))
    width = image_side("width", width)
    height = image_side("height", height)
    if not isinstance(text, str):
        raise ValueError(f"Expected the model's answer as a string, got {type(text).__name__}.")
    if len(text) > MAX_LENGTH:
        raise DecodeError(f"A text of {len(text):,} characters is past the limit of {MAX_LENGTH:,}.")

    resizing = (resized_width, resized_height, min_pixels, max_pixels)
    if isinstance(name, Tokenizer):
        tok = get(name, **dict(zip(RESIZING, resizing, strict=True)))
        if divisor is not None:
            raise ValueError(f"The quantizer of {title_of(tok)} says what a bin means. Leave divisor out.")
        objects = read_token_text(text, tok, width, height)
    else:
        spec, scale = look_up(name, width, height, divisor, *resizing)
        objects = read(text, spec, scale)

    if class_names is not None and objects.labels is None:
        objects = _classified(objects, names_of(class_names))
    if objects.problems:
        objects.problems.sort(key=lambda problem: problem.position)
        if errors == "raise":
            raise strict_error(objects.problems[0])
    if logprobs is not None:
        objects = objects.replace(scores=span_scores(text, objects.column("spans").values, logprobs))
    return objects


def needs_size(name: AnyFormat) -> bool:
    """Whether the numbers depend on the image's size, as pixels do and fractions of a side do not."""
    spec = get(name)
    return isinstance(spec, Format) and spec.numbers.frame not in ("image", "cells")


def round_trip(objects: Objects, name: str | Format, class_names: Sequence[str] | None = None) -> FormatTrip:
    """Write one image's objects, which have one kind of geometry, and read them back as that kind."""
    spec, scale = look_up(name, objects.width, objects.height)
    text, order = write(objects, spec, scale, class_names)
    decoded = from_text(text, spec, width=objects.width, height=objects.height)
    if not len(decoded):  # an empty answer is read as the format's first shape
        decoded = objects
    else:
        if objects.boxes is not None and decoded.boxes is None:  # written as quads
            decoded = decoded.replace(boxes=decoded.extents(), polygons=None)
        # Labels that are written at all come back exactly, and a format without them has its class in the prompt.
        originals = objects[order]
        decoded = decoded.replace(texts=originals.texts, labels=originals.labels, spans=None)
    bins = None if spec.numbers.frame in ("pixels", "resized") else spec.numbers.bins
    return FormatTrip(decoded, np.array(order, np.int64), len(text), scale.max_error(), bins)


def _classified(objects: Objects, class_names: tuple[str, ...]) -> Objects:
    """The objects whose text names a class, with its label. Each of the others is a problem."""
    find = _names(class_names).index
    texts = objects.texts or [""] * len(objects)
    is_only_class = len(class_names) == 1
    labels = np.array([0 if is_only_class and not text else find(text) for text in texts], np.int64)
    is_known = labels >= 0
    if not is_known.all():
        for index in np.flatnonzero(~is_known).tolist():
            start = int(objects.column("spans").values[index, 0])
            cause = "is the name of several classes" if labels[index] == SEVERAL else "is not in class_names"
            objects.problems.append(Problem(start, f"character {start}: the label {texts[index]!r:.60} {cause}"))
        objects = objects[is_known]
    return objects.with_columns(objects.typed_columns() | {"labels": Categories.wrap(labels[is_known])})


def _labelled_for(tok: Tokenizer, objects: Objects, class_names: Sequence[str] | None) -> Objects:
    """The objects with labels or texts, where the layout writes one of those and they have only the other."""
    columns = tok._plan.columns
    if "texts" in columns and objects.texts is None and objects.labels is not None:
        return objects.replace(texts=labels_of(objects, class_names) if len(objects) else [])
    if "labels" in columns and objects.labels is None and objects.texts is not None and class_names is not None:
        labels = list(map(_names(names_of(class_names)).index, objects.texts))
        for index, label in enumerate(labels):
            if label < 0:
                raise ValueError(f"object {index}: its text {objects.texts[index]!r:.60} is not one of class_names.")
        return objects.replace(labels=labels)
    return objects
