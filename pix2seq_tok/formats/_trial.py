"""Checking that text will be read as it was meant, by writing a little and reading it back."""

import re
from functools import lru_cache

from ._format import Format
from ._json import Json
from ._numbers import Numbers, Resizing, scale_of
from ._read import scan
from ._syntax import TAG, Item, Syntax

# A model would read these as tokens of its own, or a reader as the start of one.
_TAG_LIKE = re.compile(rf"{TAG.pattern}|<(?:loc|seg|patch_index)|<[/|]?\w*$|```|[\r\n]|^\s|\s$")
_SAMPLES = {"boxes": [0, 0, 1, 1], "points": [0, 1], "quads": [0, 0, 1, 0, 1, 1, 0, 1], "polygons": [0, 0, 1, 0, 1, 1]}


@lru_cache(256)
def check_declaration(spec: Format) -> None:
    for syntax in (spec.syntax, *spec.also_reads):
        if text := _misread(syntax, spec.numbers, "cat"):
            raise ValueError(
                f"The format {spec.name} cannot read what it writes: {text!r:.200}. Put brackets round each shape, "
                "and something between shapes that does not stand between their numbers."
            )


@lru_cache(4096)
def holds(spec: Format, label: str) -> bool:
    syntax = spec.syntax
    if isinstance(syntax, Json) or not label:
        return True
    return (syntax._escapes or not _TAG_LIKE.search(label)) and not _misread(syntax, spec.numbers, label)


def refusal(label: str) -> str:
    return (
        f"this format cannot hold the label {label!r:.80}. It has no escape for a <tag>, its own separators, what "
        "looks like coordinates, a line break or a space at either end. Rename it, or use a JSON format."
    )


def _misread(syntax: Syntax, numbers: Numbers, label: str) -> str:
    """The text of the trial, if it fails."""
    scale = scale_of(numbers, (1000, 1000), Resizing(1000, 1000))
    names = (label, label, "dog", label) if syntax._labelled else ("", "")
    items = [Item(name, [_SAMPLES[shape]]) for name in names for shape in syntax._shapes]
    text = syntax._write(items, scale)
    found = scan(text, (syntax,), scale)
    return text if found.problems or found.labels != [item.label for item in items] else ""
