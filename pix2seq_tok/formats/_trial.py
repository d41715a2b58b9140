"""Checking that text will be read as it was meant, by writing a little and reading it back."""

import re
from functools import lru_cache

import msgspec

from ._format import Format
from ._json import Json
from ._numbers import Numbers, scale_of
from ._read import scan
from ._syntax import TAG, Item, Syntax

ANY_SIDE = 1000  # pixels, where an image's size does not matter

# A model would read these as tokens of its own, or a reader as the start of one.
_TAG_LIKE = re.compile(rf"{TAG.pattern}|<(?:loc|seg|patch_index)|<[/|]?\w*$|```|[\r\n]|^\s|\s$")
_SAMPLES = {"boxes": [0, 0, 1, 1], "points": [0, 1], "quads": [0, 0, 1, 0, 1, 1, 0, 1], "polygons": [0, 0, 1, 0, 1, 1]}


@lru_cache(256)
def check_declaration(spec: Format) -> None:
    for syntax in (spec.syntax, *spec.also_reads):
        text = _misread_text(syntax, spec.numbers, "cat")
        if text:
            raise ValueError(
                f"The format {spec.name} cannot read what it writes: {text!r:.200}. Put brackets round each shape, "
                "and something between shapes that does not stand between their numbers."
            )


@lru_cache(4096)
def can_hold(spec: Format, label: str) -> bool:
    """Whether the label is read back as it is written."""
    syntax = spec.syntax
    if isinstance(syntax, Json) or not label:
        return True
    if not syntax._escapes and _TAG_LIKE.search(label):
        return False
    return not _misread_text(syntax, spec.numbers, label)


def label_refusal(label: str) -> str:
    return (
        f"this format cannot hold the label {label!r:.80}. It has no escape for a <tag>, its own separators, what "
        "looks like coordinates, a line break or a space at either end. Rename it, or use a JSON format."
    )


def _misread_text(syntax: Syntax, numbers: Numbers, label: str) -> str:
    """A sample with this label if it is not read back, and otherwise an empty string."""
    if numbers.frame == "resized":
        numbers = msgspec.structs.replace(numbers, resized_width=ANY_SIDE, resized_height=ANY_SIDE, max_pixels=None)
    scale = scale_of(numbers, (ANY_SIDE, ANY_SIDE))
    labels = (label, label, "dog", label) if syntax._labelled else ("", "")
    items = [Item(name, [_SAMPLES[shape]]) for name in labels for shape in syntax._shapes]
    text = syntax._write(items, scale)
    found = scan(text, (syntax,), scale)
    is_misread = found.problems or found.labels != [item.label for item in items]
    return text if is_misread else ""
