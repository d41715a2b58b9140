"""Grammars of paired tags: a phrase and its boxes (Qwen2-VL, Kosmos-2), and points as attributes (Molmo)."""

import html
import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby

from ._items import Found, Item, check_labels, number, without_control

CELLS = 32  # along each side of Kosmos-2's grid

_PHRASE, _PHRASE_END, _BOXES, _BOXES_END, _OTHER = range(1, 6)
_NUMBER = re.compile(r"[^\s(),]+")
_PATCH = re.compile(r"<patch_index_(?:([0-9]+)>|)")


def read_corners(text: str) -> list[list[float]]:
    return [[number(word) for word in _NUMBER.findall(text)]]


def write_corners(box: list[int]) -> str:
    return "({},{}),({},{})".format(*box)


def read_patches(text: str) -> list[list[float]]:
    """Each cell as its column and row."""
    boxes = [[float(digits or "nan") for digits in _PATCH.findall(box)] for box in text.split("</delimiter")]
    return [[value for cell in box for value in (cell % CELLS, cell // CELLS)] for box in boxes]


def write_patches(box: list[int]) -> str:
    return "".join(f"<patch_index_{row * CELLS + column:04}>" for column, row in (box[:2], box[2:]))


@dataclass(frozen=True)
class Phrases:
    """`tags` has a group for each of: a phrase's two tags, the boxes' two tags, and what cannot be read."""

    tags: re.Pattern[str]
    phrase: str
    boxes: str
    read_boxes: Callable[[str], list[list[float]]]
    write_box: Callable[[list[int]], str]
    empty = ""

    def read(self, text: str, found: Found) -> None:
        label, last, start, end = "", 0, 0, 0
        for tag in self.tags.finditer(text):
            kind, between = tag.lastindex, text[end : tag.start()]
            if (last, kind) == (_PHRASE, _PHRASE_END):
                label = between.strip()
            elif (last, kind) == (_BOXES, _BOXES_END):
                for box in self.read_boxes(between):
                    found.box(start, box, label)
            elif kind == _OTHER and last == _BOXES:
                continue
            else:
                if last in (_PHRASE, _BOXES) or (last, kind) == (_PHRASE_END, _PHRASE):
                    found.fault(start, _unfinished(last))
                if kind not in (_PHRASE, _BOXES):
                    found.fault(tag.start(), f"{tag[0]} is out of place here")
                # Boxes share a phrase only while nothing stands between them.
                if kind != _BOXES or last == _PHRASE or (last == _BOXES_END and between.strip()):
                    label = ""
            last, start, end = kind or 0, tag.start(), tag.end()
        if last in (_PHRASE, _PHRASE_END, _BOXES):
            found.fault(start, _unfinished(last))
        elif last and re.search(r"<[/|]?[\w|]*$", text[end:][-40:]):
            found.fault(end, "the text ends inside a tag, so it is cut short")

    def write(self, items: list[Item]) -> str:
        check_labels(items)
        labelled = any(item.label for item in items)
        return "".join(
            self.phrase.format(label) * labelled + self.boxes.format(self.write_box(box)) for label, (box,), _ in items
        )


def _unfinished(kind: int) -> str:
    return "this phrase has no box" if kind == _PHRASE_END else "this tag is not closed"


_POINTS = re.compile(r"<points?(?![a-z])([^<>]*)(?:>([^<]*)(</points?>)?)?")
_ATTRIBUTE = re.compile(r"""(?<!\S)([xy][0-9]*|alt) *= *(?:"([^"]*)"|'([^']*)')""")


@dataclass(frozen=True)
class PointTags:
    """Percentages with one decimal, which are numbers of tenths outside the text."""

    empty = "There are none."

    def read(self, text: str, found: Found) -> None:
        end = 0
        for tag in _POINTS.finditer(text):
            written = [(name, double or single) for name, double, single in _ATTRIBUTE.findall(tag[1])]
            values, end = dict(written), tag.end()
            if len(values) < len(written):
                found.fault(tag.start(), "an attribute is repeated, so the points cannot be paired")
                continue
            label = html.unescape(values.pop("alt", without_control(tag[2] or "").strip()))
            if not tag[3]:
                found.fault(tag.start(), "this tag is not closed, so its points or its label may be cut short")
            elif not values:
                found.fault(tag.start(), "this tag has no x and y attributes")
            for suffix in dict.fromkeys(name[1:] for name in values):
                pair = [values[name] for name in (f"x{suffix}", f"y{suffix}") if name in values]
                found.point(tag.start(), [round(number(value) * 10, 9) for value in pair], label)
        if end and re.search(r"<\w*$", text[end:][-40:]):
            found.fault(end, "the text ends inside a tag, so it is cut short")

    def write(self, items: list[Item]) -> str:
        tags = []
        for label, group in groupby(items, key=lambda item: html.escape(item.label)):
            points = [item.rings[0] for item in group]
            name, suffixes = ("point", [""]) if len(points) == 1 else ("points", range(1, len(points) + 1))
            pairs = [f'x{i}="{x / 10:.1f}" y{i}="{y / 10:.1f}"' for i, (x, y) in zip(suffixes, points, strict=True)]
            label = label.replace("&#x27;", "'")  # harmless between double quotes, and common
            tags.append(f'<{name} {" ".join(pairs)} alt="{label}">{label}</{name}>')
        return " ".join(tags) or self.empty
