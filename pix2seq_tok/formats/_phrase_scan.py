"""Reading phrases. Spaces and the kind of bracket may differ from the templates, and a server may drop the tags."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, pairwise
from typing import TYPE_CHECKING, NamedTuple

from ._answer import ends_inside_tag, without_control
from ._found import Found, Span, number
from ._syntax import TAG

if TYPE_CHECKING:
    from ._phrases import Phrases

_TAGGED_TEMPLATE = re.compile(r"(<[^<>]+>)([^<>]*)\{\}([^<>]*)(<[^<>]+>)")
_WORD = r"[^\s,;|()\[\]<>{}]+"
_BRACKETS = {"(": ")", "[": "]", "<": ">", "{": "}"}
_ONE_KIND_OF_BRACKET = str.maketrans("[<{]>}", "((()))", " \t\r\n")
_TWO_NUMBERS = re.compile(r"\d[\s,;]+[-.\d]")
_NEVER = "(?!)"
_CUT = "so the text may be cut short"


class _Template(NamedTuple):
    """A template of a label or a group, such as `<box>[{}]</box>`, in its parts."""

    tags: tuple[str, ...]  # ("<box>", "</box>"), or none
    before: str  # "["
    after: str  # "]"

    @staticmethod
    def of(template: str) -> "_Template":
        tagged = _TAGGED_TEMPLATE.search(template)
        if tagged:
            return _Template((tagged[1], tagged[4]), tagged[2], tagged[3])
        before, _, after = template.partition("{}")
        return _Template((), before, after)


class _Group(NamedTuple):
    """Where the shapes of one label are, with and without the tags round them."""

    start: int
    inner_start: int
    inner_stop: int
    stop: int
    is_closed: bool


class Reader:
    """The patterns that follow from one declaration."""

    def __init__(self, syntax: "Phrases") -> None:
        self.syntax = syntax
        self.label = _Template.of(syntax.label)
        self.group = _Template.of(syntax.group)
        self.tags = (*self.label.tags, *self.group.tags)
        any_tag = "|".join(map(re.escape, self.tags)) or _NEVER
        self._tag = re.compile(any_tag)
        if self.group.tags:
            opening, closing = map(re.escape, self.group.tags)
            self._tagged_group = re.compile(rf"{opening}((?:[^<]+|(?!{any_tag})<)*)({closing})?")

        # For each shape, the fixed pieces round its numbers: ["[", ", ", "]"] for a point of "[{}, {}]".
        shapes = [template.split("{}") for template in (syntax.box, syntax.point, syntax.vertex * 2) if template]
        first = shapes[0]
        self._shape_size = len(first) - 1
        self._has_number_tokens = first[0].startswith("<") and "><" in first[1].replace(" ", "")  # as in <1><2>
        # What may stand between two numbers of one shape. Anything else between two numbers starts the next shape.
        self._inner_gaps = {_gap_kind(piece) for pieces in shapes for piece in pieces[1:-1]} | {_gap_kind("")}
        between_shapes = _gap_kind(first[-1] + (syntax.join or "") + first[0])
        self._splits_by_count = syntax.join is not None and between_shapes in self._inner_gaps
        self._phrase_end = self.group.after.strip(")]>} ")

        # The words of the templates themselves, such as patch_index_, are passed over like tags.
        pieces = [*chain.from_iterable(shapes), syntax.join or "", self.group.before, self.group.after]
        self._fixed_words = set(re.findall(_WORD, " ".join(pieces))) - {"."}
        longest_first = sorted(self._fixed_words, key=len, reverse=True)
        skipped = "|".join([r"</?[A-Za-z_]+/?>", *map(re.escape, longest_first)])
        self._word = re.compile(rf"{skipped}|({_WORD})")
        self._punctuation = re.compile(rf"(?:[\s,;|]|{skipped})*")
        self.openings = "".join(bracket for bracket in _BRACKETS if bracket in self.group.before + first[0])
        self._bare_shape = _bare_shape_pattern(self.openings, skipped)

    def read(self, text: str, found: Found) -> None:
        has_group_tags = any(tag in text for tag in self.group.tags)
        has_label_tags = any(tag in text for tag in self.label.tags)
        expects_label_tags = has_group_tags and bool(self.label.tags)
        has_bare_labels = bool(self.syntax.label) and not has_label_tags and not expects_label_tags
        position = 0  # after the group before
        label = ""
        for group in self._tagged_groups(text) if has_group_tags else self._bare_groups(text):
            gap = text[position : group.start]
            own_label, start = self._tagged_label(text, position, group.start, found)
            if has_bare_labels:
                own_label = self._bare_label(gap)
                if own_label:
                    start = text.rfind(own_label, position, group.start)
            # Groups share a label only while nothing stands between them.
            if own_label or start >= 0 or (gap.strip() and not has_bare_labels):
                label = own_label
            unknown_tag = TAG.search(label) if has_bare_labels else None
            if unknown_tag:
                found.fault(group.start, f"its label holds the unknown tag {unknown_tag[0]:.40}", group.stop)
            else:
                self._read_group(text, group, group.start if start < 0 else start, label, found)
            position = group.stop

        _, start = self._tagged_label(text, position, len(text), found)
        if start >= 0:
            found.fault(start, "this phrase has no box", len(text))
        elif position and has_group_tags and ends_inside_tag(text, position):
            found.fault(position, f"the text ends inside a tag, {_CUT}")
        elif position and has_bare_labels and self.tags and not has_group_tags:
            # An answer whose tags were dropped holds no prose, so this is a label.
            line = text[position:].partition("\n")[0]
            last_label = self._bare_label(line)
            if last_label:
                found.fault(position, f"{last_label!r:.60} has no coordinates, {_CUT}", position + len(line))

    def _tagged_groups(self, text: str) -> Iterator[_Group]:
        for group in self._tagged_group.finditer(text):
            yield _Group(group.start(), *group.span(1), group.end(), is_closed=bool(group[2]))

    def _bare_groups(self, text: str) -> Iterator[_Group]:
        """Brackets of numbers, joined where only punctuation stands between them."""
        spans: list[list[int]] = []
        for shape in filter(self._holds_coordinates, self._bare_shape.finditer(text)):
            if spans and self._punctuation.fullmatch(text, spans[-1][1], shape.start()):
                spans[-1][1] = shape.end()
            else:
                spans.append([shape.start(), shape.end()])
        for start, stop in spans:
            inside = text[start:stop]
            is_closed = all(inside.count(bracket) <= inside.count(_BRACKETS[bracket]) for bracket in self.openings)
            yield _Group(start, start, stop, stop, is_closed)

    def _holds_coordinates(self, shape: re.Match[str]) -> bool:
        content, closing = shape.groups()
        if self._has_number_tokens:
            stem = content.strip().rstrip("0123456789.")
            return not stem or stem in self._fixed_words
        is_cut_short = closing is None and not content.strip("0123456789., ")
        return is_cut_short or bool(_TWO_NUMBERS.search(content))

    def _tagged_label(self, text: str, start: int, stop: int, found: Found) -> tuple[str, int]:
        """The last label in this stretch and where it starts, or -1. Any other tag there is a fault."""
        label = ""
        label_start = -1
        opening = None
        for tag in self._tag.finditer(text, start, stop):
            if opening and tag[0] == self.label.tags[1]:
                found.read_spans.append((opening.end(), tag.start()))
                label = self._trimmed(text[opening.end() : tag.start()])
                label_start = opening.start()
                opening = None
                continue
            if opening:
                found.fault(opening.start(), "this tag is not closed", tag.start())
            elif label_start >= 0:
                found.fault(label_start, "this phrase has no box", tag.start())
            label = ""
            label_start = -1
            opening = tag if tag[0] in self.label.tags[:1] else None
            if not opening:
                found.fault(tag.start(), f"{tag[0]} is out of place here")
        if opening:
            found.fault(opening.start(), "this tag is not closed", stop)
        return label, label_start

    def _bare_label(self, gap: str) -> str:
        line = without_control(gap).strip().rpartition("\n")[2]  # earlier lines are prose
        absent = self.syntax.absent
        if absent:  # the classes that were said to be absent are passed over
            line = "" if line.endswith(absent) else line.rpartition(absent + self.syntax.separator)[2]
        line = line.removeprefix(self._phrase_end).lstrip().removeprefix(self.syntax.separator.strip())
        return self._trimmed(line.lstrip(",;. ")).removesuffix(":").rstrip()

    def _trimmed(self, label: str) -> str:
        return label.strip().removeprefix(self.label.before.strip()).removesuffix(self.label.after.strip()).strip()

    def _read_group(self, text: str, group: _Group, start: int, label: str, found: Found) -> None:
        found.read_spans.append((group.start, group.stop))
        words = [word for word in self._word.finditer(text, group.inner_start, group.inner_stop) if word[1]]
        first_words = "".join(word[0] for word in words[:2])
        if group.is_closed and self.syntax.join is not None and first_words in ("", self.syntax.absent):
            found.says_none = True
            return
        shapes = self._split(text, words)
        last_shape = shapes[-1]
        if not group.is_closed:
            kind = "tag" if group.start < group.inner_start else "list"
            found.fault(group.start, f"this {kind} is not closed, {_CUT}")
            shapes.pop()
        for index, shape in enumerate(shapes):
            shape_start = shape[0].start() if index else start
            shape_stop = group.stop if shape is last_shape else shape[-1].end()
            self._add_shape((shape_start, shape_stop), [word[0] for word in shape], label, found)

    def _split(self, text: str, words: list[re.Match[str]]) -> list[list[re.Match[str]]]:
        """The words of a group, shape by shape."""
        size = self._shape_size
        if len(words) == size and not self._has_number_tokens and not self.syntax.point:
            return [words]
        if self._splits_by_count and words and len(words) % size == 0:
            cuts = list(range(size, len(words), size))
        else:
            gaps = (text[before.end() : after.start()] for before, after in pairwise(words))
            cuts = [index for index, gap in enumerate(gaps, 1) if _gap_kind(gap) not in self._inner_gaps]
        return [words[start:stop] for start, stop in pairwise([0, *cuts, len(words)])]

    def _add_shape(self, span: Span, words: list[str], label: str, found: Found) -> None:
        syntax = self.syntax
        if syntax._counts_cells:
            cells = [divmod(number(word), found.scale.bins[0]) for word in words]
            words = [f"{value:g}" for row, column in cells for value in (column, row)]
        if syntax.vertex and (len(words) > 4 or not (syntax.box or syntax.point)):
            found.add_polygon(span, [words], label)
        elif syntax.point and (len(words) == 2 or not syntax.box):
            found.add_point(span, words, label)
        else:
            found.add_box(span, words, label, clip=not self._has_number_tokens)


def _bare_shape_pattern(openings: str, skipped: str) -> re.Pattern[str]:
    """Its groups are what the innermost brackets hold, and the closing ones. Without brackets, a run of numbers."""
    if not openings:
        return re.compile(rf"(?<![\w.])((?:(?:{skipped})?-?\d+(?:\.\d+)?(?!\w)[ ,;]{{0,3}})+)(?<![ ,;])()")
    opens = re.escape(openings)
    closes = re.escape("".join(_BRACKETS[bracket] for bracket in openings))
    return re.compile(rf"[{opens}][\s{opens}]*([^{opens}{closes}]*)([{closes}](?:\s*[{closes}])*)?")


@lru_cache(256)
def _gap_kind(text: str) -> frozenset[str]:
    """What tells one gap between numbers from another, whatever its spaces and kind of bracket."""
    return frozenset(text.translate(_ONE_KIND_OF_BRACKET))
