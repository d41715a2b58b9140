"""The syntax of points as the attributes of a tag."""

import html
import re
from collections.abc import Sequence
from itertools import groupby
from typing import Any, ClassVar

from .._base.checks import check_int
from . import _patterns as patterns
from ._answer import ends_inside_tag, without_control
from ._found import Found, Span, number
from ._numbers import Scale
from ._syntax import Item, Labels, Shape, Syntax

MOST_NUMBERED = 200  # a regular expression cannot count, so a constraint spells out x1, x2 and so on

_TAG = re.compile(
    r"""<points?(?![a-z])(?P<attributes>(?:"[^"<]*"|[^<>])*)(?:>(?P<content>[^<]*)(?P<closing></points?>)?)?"""
)
# A value without quotes is whole only if something follows it.
_ATTRIBUTE = re.compile(r"""(?<![^\s"'])([xy][0-9]*|alt|coords) *= *(?:"([^"]*)"|'([^']*)'|([-\d.]+)(?=[\s>]))""")
_FRAME = re.compile(r"[^\t;]+")
_WORD = re.compile(r"[^\s,]+")
_FREE_TEXT = '[^<>"]*'  # those three are escaped

Points = list[tuple[Span, list[str]]]  # each with its numbers as written


class Attributes(Syntax, frozen=True, kw_only=True, tag="attributes"):
    """A tag for each label, as in `<points x1="1" y1="2" x2="3" y2="4" alt="cat">cat</points>`.

    With `coords`, one attribute holds the image's number and then an id, x and y for each point, as in
    `<points coords="1 1 001 002 2 003 004">cat</points>`. Numbers have at least `digits` digits.
    """

    coords: bool = False
    digits: int = 1

    _empty: ClassVar[str] = "There are none."
    _escapes: ClassVar[bool] = True

    def __post_init__(self) -> None:
        check_int("digits", self.digits, 1, 9)

    @property
    def _shapes(self) -> tuple[Shape, ...]:
        return ("points",)

    def _marks(self, text: str) -> bool:
        return "<point" in text

    def _read(self, text: str, found: Found) -> None:
        position = 0
        for tag in _TAG.finditer(text):
            self._read_tag(tag, found)
            position = tag.end()
        if position and ends_inside_tag(text, position):
            found.fault(position, "the text ends inside a tag, so it is cut short")
        found.says_none |= "Therearenone" in "".join(text.split())

    def _read_tag(self, tag: re.Match[str], found: Found) -> None:
        stop = tag.end("attributes") if tag["content"] is None else tag.start("content")  # with the > if there is one
        written = list(_ATTRIBUTE.finditer(tag.string, tag.start("attributes"), stop))
        attributes = {attribute[1]: attribute for attribute in written}
        if len(attributes) < len(written):
            found.fault(tag.start(), "an attribute is repeated, so the points cannot be paired", tag.end())
            return
        alt = attributes.pop("alt", None)
        coords = attributes.pop("coords", None)

        content = without_control(tag["content"] or "").strip()
        label = content
        if alt and not (self.coords and content):
            found.read_spans.append(alt.span())
            label = _value(alt)
        if tag["content"] and content == label.strip():
            found.read_spans.append(tag.span("content"))

        points = _listed_points(coords, found) if self.coords else _paired_points(attributes, found)
        if not tag["closing"]:
            found.fault(tag.start(), "this tag is not closed, so its points or its label may be cut short", tag.end())
        elif self.coords and not coords:
            found.fault(tag.start(), "this tag has no coords", tag.end())
        elif not self.coords and not attributes:
            found.fault(tag.start(), "this tag has no x and y attributes", tag.end())
        for span, words in points:
            found.add_point(tag.span() if len(points) == 1 else span, words, html.unescape(label))

    def _write(self, items: list[Item], scale: Scale) -> str:
        tags = []
        for label, neighbours in groupby(items, key=lambda item: _escaped(item.label)):
            points = [[scale.spell(k, self.digits) for k in item.rings[0]] for item in neighbours]
            if self.coords:
                listed = " ".join(f"{i} {x} {y}" for i, (x, y) in enumerate(points, 1))
                tags.append(f'<points coords="1 {listed}">{label}</points>')
            elif len(points) == 1:
                [(x, y)] = points
                tags.append(f'<point x="{x}" y="{y}" alt="{label}">{label}</point>')
            else:
                pairs = " ".join(f'x{i}="{x}" y{i}="{y}"' for i, (x, y) in enumerate(points, 1))
                tags.append(f'<points {pairs} alt="{label}">{label}</points>')
        return " ".join(tags)

    def _constraint(self, labels: Labels, shapes: Sequence[Shape], scale: Scale) -> dict[str, Any]:
        x, y = patterns.coordinates(scale, self.digits)
        names = [_FREE_TEXT] if labels is None else [patterns.literal(_escaped(label)) for label in labels]
        if self.coords:
            one = f'<points coords="1( [1-9][0-9]* {x} {y})+">{patterns.either(names)}</points>'
        else:
            label = patterns.either(f' alt="{name}">{name}' for name in names)
            more = "".join(f'( x{i}="{x}" y{i}="{y}")?' for i in range(2, MOST_NUMBERED + 1))
            one = f'(<point x="{x}" y="{y}"{label}</point>|<points x1="{x}" y1="{y}"{more}{label}</points>)'
        return {"regex": patterns.either([patterns.several(one, " "), patterns.literal(self._empty)])}


def _paired_points(attributes: dict[str, re.Match[str]], found: Found) -> Points:
    """x1 goes with y1, and so on. A point that lacks one of them has one number."""
    found.read_spans += [attribute.span() for attribute in attributes.values()]
    points: Points = []
    for suffix in dict.fromkeys(name[1:] for name in attributes):
        pair = [attributes[name] for name in (f"x{suffix}", f"y{suffix}") if name in attributes]
        start = min(attribute.start() for attribute in pair)
        stop = max(attribute.end() for attribute in pair)
        points.append(((start, stop), list(map(_value, pair))))
    return points


def _listed_points(coords: re.Match[str] | None, found: Found) -> Points:
    if coords is None:
        return []
    found.read_spans.append(coords.span())
    points: Points = []
    frames = list(_FRAME.finditer(coords.string, *coords.span(coords.lastindex or 0)))
    found.says_none |= not frames
    for frame in frames:
        words = list(_WORD.finditer(coords.string, *frame.span()))
        triples = [words[i : i + 3] for i in range(1, len(words), 3)]
        if len(words) % 3 != 1 or not triples:
            message = f"expected an image's number and an id, x and y for each point, got {len(words)} numbers"
            found.fault(frame.start(), message)
        elif number(words[0][0]) != 1:
            message = f"this point is in image or frame {words[0][0]:.20}, and only image 1 is read"
            for point_id, _, _ in triples:
                found.fault(point_id.start(), message)
        else:
            points += [((x.start(), y.end()), [x[0], y[0]]) for _, x, y in triples]
    return points


def _value(attribute: re.Match[str]) -> str:
    return attribute[attribute.lastindex or 0]


def _escaped(label: str) -> str:
    return html.escape(label).replace("&#x27;", "'")  # harmless between double quotes, and common
