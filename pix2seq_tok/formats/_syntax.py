"""What a syntax does. It knows the text, and leaves the meaning of numbers to a scale."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, ClassVar, Literal, NamedTuple

import msgspec

from ._found import Found
from ._numbers import Scale

Shape = Literal["boxes", "points", "quads", "polygons"]
Labels = Sequence[str] | None  # that a constraint allows: None for any text, and [""] for no label

TAG = re.compile(r"<[/|]?[A-Za-z][^<>\s]*>")


class Item(NamedTuple):
    """One object to write. `rings` are its bins in text order: one list, except for a polygon in several parts."""

    label: str
    rings: list[list[int]]
    mask_codes: list[int] | None = None


class Syntax(msgspec.Struct, frozen=True, dict=True, forbid_unknown_fields=True, tag_field="kind"):
    _empty: ClassVar[str] = ""  # the answer for no objects
    _escapes: ClassVar[bool] = False  # whether a label may hold tags and line breaks

    @property
    def _shapes(self) -> tuple[Shape, ...]:
        raise NotImplementedError

    @property
    def _labelled(self) -> bool:
        return True

    def _marks(self, text: str) -> bool:
        """Whether the text has this syntax's keys or tags."""
        raise NotImplementedError

    def _read_plain(self, text: str, found: Found) -> bool:
        """A shortcut for an answer of valid boxes and no other coordinates. It adds all of them, or nothing.

        `_read` gives the same result, but is slower than the parsers that benchmarks/formats.py compares with.
        """
        return False

    def _read(self, text: str, found: Found) -> None:
        """Add every object and every fault, and note what was read, in time that is linear in the text."""
        raise NotImplementedError

    def _write(self, items: list[Item], scale: Scale) -> str:
        raise NotImplementedError

    def _constraint(self, labels: Labels, shapes: Sequence[Shape], scale: Scale) -> dict[str, Any]:
        """Admit what `_write` gives for these labels, and nothing that `_read` faults but an inverted box."""
        raise NotImplementedError


def check_template(name: str, template: Any, *counts: int) -> None:
    """Refuse a template that has none of these counts of `{}`. A count of 0 allows an empty template."""
    if not isinstance(template, str) or template.count("{}") not in counts or (template and "{}" not in template):
        raise ValueError(f"{name} must be text with {max(counts)} of {{}} in it, got {template!r}.")


def filled(template: str, *values: str) -> str:
    """Unlike str.format, this leaves other braces alone."""
    *pieces, last = template.split("{}")
    return "".join(map(str.__add__, pieces, values)) + last


def check_inherited(items: list[Item]) -> None:
    """For syntaxes in which an object without a label takes the one before."""
    for i, (before, item) in enumerate(pairwise(items), 1):
        if before.label and not item.label:
            raise ValueError(f"object {i} has no label, and would be read as {before.label!r}. Give it one.")
