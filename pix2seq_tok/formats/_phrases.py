"""The syntax of phrases: a label and its shapes, spelt by templates, with or without tags round each."""

from collections.abc import Sequence
from functools import cached_property
from itertools import groupby
from typing import Any

from .._base.checks import check_int
from . import _patterns as patterns
from ._found import Found
from ._numbers import Scale
from ._phrase_scan import Reader
from ._syntax import Item, Labels, Shape, Syntax, check_inherited, check_template, filled


class Phrases(Syntax, frozen=True, kw_only=True, tag="phrases"):
    """Templates, with `{}` for what goes in: a `label`, and then a `group` of its shapes.

    A shape is a `box`, a `point`, or a polygon as one `vertex` after another; an empty template leaves that shape
    or the label out. Neighbours with one label share a group where `join` says what stands between them.
    `separator` stands between phrases, and `absent` in a group with no shape. Numbers have at least `digits`
    digits. A box with two `{}` counts cells row by row, one number a corner.
    """

    label: str = "{} "
    group: str = "{}"
    box: str = "[{}, {}, {}, {}]"
    point: str = ""
    vertex: str = ""
    join: str | None = None
    separator: str = ""
    absent: str = ""
    digits: int = 1

    def __post_init__(self) -> None:
        check_template("label", self.label, 0, 1)
        check_template("group", self.group, 1)
        check_template("box", self.box, 0, 2, 4)
        check_template("point", self.point, 0, 2)
        check_template("vertex", self.vertex, 0, 2)
        check_int("digits", self.digits, 1, 9)
        if not self._shapes:
            raise ValueError("Phrases needs a template for a box, a point or a vertex.")

    @property
    def _shapes(self) -> tuple[Shape, ...]:
        templates: dict[Shape, str] = {"boxes": self.box, "points": self.point, "polygons": self.vertex}
        return tuple(shape for shape, template in templates.items() if template)

    @property
    def _labelled(self) -> bool:
        return bool(self.label)

    @property
    def _counts_cells(self) -> bool:
        return self.box.count("{}") == 2

    @cached_property
    def _reader(self) -> Reader:
        return Reader(self)

    def _marks(self, text: str) -> bool:
        return any(tag in text for tag in self._reader.tags)

    def _read(self, text: str, found: Found) -> None:
        self._reader.read(text, found)

    def _write(self, items: list[Item], scale: Scale) -> str:
        if self.label and not self._reader.label.tags:
            check_inherited(items)
        has_labels = any(item.label for item in items)
        phrases = []
        for label, neighbours in groupby(items, key=lambda item: item.label):
            shapes = [self._spelt(item.rings, scale) for item in neighbours]
            groups = shapes if self.join is None else [self.join.join(shapes)]
            opening = filled(self.label, label) if has_labels else ""
            phrases += [opening + filled(self.group, group) for group in groups]
        return self.separator.join(phrases)

    def _spelt(self, rings: list[list[int]], scale: Scale) -> str:
        if len(rings) > 1:
            raise ValueError("This format has no mark between the parts of a polygon. Use florence2-polygons.")
        [bins] = rings
        if len(bins) == 2:
            template = self.point
        elif len(bins) == 4:
            template = self.box
            if self._counts_cells:
                x1, y1, x2, y2 = bins
                bins = [y1 * scale.bins[0] + x1, y2 * scale.bins[0] + x2]
        else:
            template = self.vertex * (len(bins) // 2)
        return filled(template, *(scale.spell(k, self.digits) for k in bins))

    def _constraint(self, labels: Labels, shapes: Sequence[Shape], scale: Scale) -> dict[str, Any]:
        pair = patterns.coordinates(scale, self.digits)
        corners = [*pair, *pair]
        if self._counts_cells:
            corners = [patterns.between(0, scale.bins[0] ** 2 - 1, self.digits)] * 2
        options = {
            "boxes": patterns.around(self.box, *corners),
            "points": patterns.around(self.point, *pair),
            "polygons": f"({patterns.around(self.vertex, *pair)}){{3,}}",
        }
        content = patterns.either(options[shape] for shape in shapes)
        if self.join is not None:
            content = patterns.several(content, self.join)
            if self.absent and self._reader.group.tags:
                content = patterns.either([content, patterns.literal(self.absent)])
        phrase = self._label_pattern(labels) + patterns.around(self.group, content)
        return {"regex": f"({patterns.several(phrase, self.separator)})?"}

    def _label_pattern(self, labels: Labels) -> str:
        if labels is not None:
            return patterns.around(self.label, patterns.label(labels)) if any(labels) else ""
        brackets = "" if self._reader.label.tags else self._reader.openings  # they would start a shape
        free_text = f"({patterns.label(None, excluded=brackets)})?"
        return f"({patterns.around(self.label, free_text)})?"
