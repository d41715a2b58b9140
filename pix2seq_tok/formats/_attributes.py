"""The syntax of points as the attributes of a tag."""

import html
import re
from collections.abc import Sequence
from itertools import groupby
from typing import Any, ClassVar

from .._base.checks import whole
from . import _patterns as patterns
from ._answer import CUT_TAG, without_control
from ._found import Found, Span, number
from ._numbers import Scale
from ._syntax import Item, Labels, Shape, Syntax

MOST_NUMBERED = 200  # a regular expression cannot count, so a constraint spells out x1, x2 and so on

_TAG = re.compile(r"""<points?(?![a-z])((?:"[^"<]*"|[^<>])*)(?:>([^<]*)(</points?>)?)?""")
# A value without quotes is whole only if something follows it.
_ATTRIBUTE = re.compile(r"""(?<![^\s"'])([xy][0-9]*|alt|coords) *= *(?:"([^"]*)"|'([^']*)'|([-\d.]+)(?=[\s>]))""")
_FRAME, _WORD = re.compile(r"[^\t;]+"), re.compile(r"[^\s,]+")
_FREE_TEXT = '[^<>"]*'  # those three are escaped

Points = list[tuple[Span, list[str]]]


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
        whole("digits", self.digits, 1, 9)

    @property
    def _shapes(self) -> tuple[Shape, ...]:
        return ("points",)

    def _marks(self, text: str) -> bool:
        return "<point" in text

    def _read(self, text: str, found: Found) -> None:
        end = 0
        for tag in _TAG.finditer(text):
            written = list(_ATTRIBUTE.finditer(text, tag.start(1), tag.end(1) + (tag[2] is not None)))
            named, end = {attribute[1]: attribute for attribute in written}, tag.end()
            if len(named) < len(written):
                found.fault(tag.start(), "an attribute is repeated, so the points cannot be paired", end)
                continue
            alt, coords = named.pop("alt", None), named.pop("coords", None)
            inner = without_control(tag[2] or "").strip()
            if alt and not (self.coords and inner):
                found.accounted.append(alt.span())
                label = _value(alt)
            else:
                label = inner
            if tag[2] and inner == label.strip():
                found.accounted.append(tag.span(2))
            points = _listed(coords, found) if self.coords else _paired(named, found)
            if not tag[3]:
                found.fault(tag.start(), "this tag is not closed, so its points or its label may be cut short", end)
            elif not (coords if self.coords else named):
                found.fault(tag.start(), f"this tag has no {'coords' if self.coords else 'x and y attributes'}", end)
            for span, words in points:
                found.point(tag.span() if len(points) == 1 else span, words, html.unescape(label))
        if end and CUT_TAG.search(text, max(end, len(text) - 50)):
            found.fault(end, "the text ends inside a tag, so it is cut short")
        found.says_none |= "Therearenone" in "".join(text.split())

    def _write(self, items: list[Item], scale: Scale) -> str:
        tags = []
        for label, same in groupby(items, key=lambda item: _escaped(item.label)):
            points = [[scale.spell(k, self.digits) for k in item.rings[0]] for item in same]
            if self.coords:
                listed = " ".join(f"{i} {x} {y}" for i, (x, y) in enumerate(points, 1))
                tags.append(f'<points coords="1 {listed}">{label}</points>')
            else:
                name, suffixes = ("point", [""]) if len(points) == 1 else ("points", range(1, len(points) + 1))
                pairs = (f'x{i}="{x}" y{i}="{y}"' for i, (x, y) in zip(suffixes, points, strict=True))
                tags.append(f'<{name} {" ".join(pairs)} alt="{label}">{label}</{name}>')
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


def _paired(named: dict[str, re.Match[str]], found: Found) -> Points:
    found.accounted += [attribute.span() for attribute in named.values()]
    suffixes = dict.fromkeys(name[1:] for name in named)
    pairs = ([named[name] for name in (f"x{suffix}", f"y{suffix}") if name in named] for suffix in suffixes)
    return [((min(a.start() for a in pair), max(a.end() for a in pair)), list(map(_value, pair))) for pair in pairs]


def _listed(coords: re.Match[str] | None, found: Found) -> Points:
    if coords is None:
        return []
    found.accounted.append(coords.span())
    points: Points = []
    frames = list(_FRAME.finditer(coords.string, *coords.span(coords.lastindex or 0)))
    found.says_none |= not frames
    for frame in frames:
        words = list(_WORD.finditer(coords.string, *frame.span()))
        triples = [words[i : i + 3] for i in range(1, len(words), 3)]
        if len(words) % 3 != 1 or not triples:
            found.fault(
                frame.start(), f"expected an image's number and an id, x and y for each point, got {len(words)} numbers"
            )
        elif number(words[0][0]) != 1:
            for triple in triples:
                found.fault(
                    triple[0].start(), f"this point is in image or frame {words[0][0]:.20}, and only image 1 is read"
                )
        else:
            points += [((x.start(), y.end()), [x[0], y[0]]) for _, x, y in triples]
    return points


def _value(attribute: re.Match[str]) -> str:
    return attribute[attribute.lastindex or 0]


def _escaped(label: str) -> str:
    return html.escape(label).replace("&#x27;", "'")  # harmless between double quotes, and common
