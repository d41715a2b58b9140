"""Reading phrases. Spaces and the kind of bracket may differ from the templates, and a server may drop the tags."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from ._answer import CUT_TAG, without_control
from ._found import Found, number
from ._syntax import TAG

if TYPE_CHECKING:
    from ._phrases import Phrases

_TAGGED = re.compile(r"(<[^<>]+>)([^<>]*)\{\}([^<>]*)(<[^<>]+>)")
_WORD = r"[^\s,;|()\[\]<>{}]+"
_BRACKETS = {"(": ")", "[": "]", "<": ">", "{": "}"}
_ALIKE = str.maketrans("[<{]>}", "((()))", " \t\r\n")
_TWO_NUMBERS = re.compile(r"\d[\s,;]+[-.\d]")
_CUT = "so the text may be cut short"


class _Group(NamedTuple):
    """Where the shapes of one label are, with and without what closes them in."""

    start: int
    inner_start: int
    inner_stop: int
    stop: int
    closed: bool


class Reader:
    """The patterns that follow from one declaration."""

    def __init__(self, syntax: "Phrases") -> None:
        self.syntax = syntax
        label, group = _TAGGED.search(syntax.label), _TAGGED.search(syntax.group)
        self.label_tags, self.group_tags = (match.group(1, 4) if match else () for match in (label, group))
        self.label_ends = [end.strip() for end in (label.group(2, 3) if label else (syntax.label or "{}").split("{}"))]
        self.tags = (*self.label_tags, *self.group_tags)
        self.tag = re.compile(any_tag := "|".join(map(re.escape, self.tags)) or "(?!)")
        if group:
            opening, closing = map(re.escape, self.group_tags)
            self.tagged = re.compile(rf"{opening}((?:[^<]+|(?!{any_tag})<)*)({closing})?")

        shapes = [template.split("{}") for template in (syntax.box, syntax.point, syntax.vertex * 2) if template]
        around = list(group.group(2, 3)) if group else syntax.group.split("{}")
        fixed = " ".join([*(piece for pieces in shapes for piece in pieces), syntax.join or "", *around])
        spelt = sorted({word for word in re.findall(_WORD, fixed) if word != "."}, key=len, reverse=True)
        skipped = "|".join([r"</?[A-Za-z_]+/?>", *map(re.escape, spelt)])
        self.spelt = {"", *spelt}
        self.word = re.compile(rf"{skipped}|({_WORD})")
        self.filler = re.compile(rf"(?:[\s,;|]|{skipped})*")
        # What stands between two numbers of one shape. Anything else between two numbers starts the next shape.
        self.within = {_glue(piece) for pieces in shapes for piece in pieces[1:-1]} | {_glue("")}
        self.in_tokens = shapes[0][0].startswith("<") and "><" in shapes[0][1].replace(" ", "")
        self.in_chunks = syntax.join is not None and _glue(shapes[0][-1] + syntax.join + shapes[0][0]) in self.within
        self.size = len(shapes[0]) - 1
        self.phrase_end = around[1].strip(")]>} ")

        self.openings = "".join(bracket for bracket in _BRACKETS if bracket in around[0] + shapes[0][0])
        opens, closes = re.escape(self.openings), re.escape("".join(_BRACKETS[one] for one in self.openings))
        self.cell = re.compile(
            rf"[{opens}][\s{opens}]*([^{opens}{closes}]*)([{closes}](?:\s*[{closes}])*)?"
            if opens
            else rf"(?<![\w.])((?:(?:{skipped})?-?\d+(?:\.\d+)?(?!\w)[ ,;]{{0,3}})+)(?<![ ,;])()"
        )

    def read(self, text: str, found: Found) -> None:
        has_tags = any(tag in text for tag in self.group_tags)
        has_label_tags = any(tag in text for tag in self.label_tags)
        bare_labels = bool(self.syntax.label) and not has_label_tags and not (has_tags and self.label_tags)
        end, label = 0, ""
        for group in self._tagged_groups(text) if has_tags else self._bare_groups(text):
            gap, (own, start) = text[end : group.start], self._tagged_label(text, end, group.start, found)
            if bare_labels and (own := self._bare_label(gap)):
                start = text.rfind(own, end, group.start)
            # Groups share a label only while nothing stands between them.
            label = own or ("" if start >= 0 or (gap.strip() and not bare_labels) else label)
            if bare_labels and (tag := TAG.search(label)):
                found.fault(group.start, f"its label holds the unknown tag {tag[0]:.40}", group.stop)
            else:
                self._read_group(text, group, group.start if start < 0 else start, label, found)
            end = group.stop
        if (start := self._tagged_label(text, end, len(text), found)[1]) >= 0:
            found.fault(start, "this phrase has no box", len(text))
        elif end and has_tags and CUT_TAG.search(text, max(end, len(text) - 50)):
            found.fault(end, f"the text ends inside a tag, {_CUT}")
        elif end and bare_labels and self.tags and not has_tags:  # without its tags, such an answer holds no prose
            line = text[end:].partition("\n")[0]
            if rest := self._bare_label(line):
                found.fault(end, f"{rest!r:.60} has no coordinates, {_CUT}", end + len(line))

    def _tagged_groups(self, text: str) -> Iterator[_Group]:
        for group in self.tagged.finditer(text):
            yield _Group(group.start(), *group.span(1), group.end(), bool(group[2]))

    def _bare_groups(self, text: str) -> Iterator[_Group]:
        """Brackets of numbers, joined where only punctuation stands between them."""
        runs: list[list[int]] = []
        for cell in self.cell.finditer(text):
            if self.in_tokens:
                counts = cell[1].strip().rstrip("0123456789.") in self.spelt
            else:
                counts = bool(_TWO_NUMBERS.search(cell[1])) or (cell[2] is None and not cell[1].strip("0123456789., "))
            if counts and runs and self.filler.fullmatch(text, runs[-1][1], cell.start()):
                runs[-1][1] = cell.end()
            elif counts:
                runs.append([*cell.span()])
        for start, stop in runs:
            closed = all(
                text.count(one, start, stop) <= text.count(_BRACKETS[one], start, stop) for one in self.openings
            )
            yield _Group(start, start, stop, stop, closed)

    def _tagged_label(self, text: str, start: int, stop: int, found: Found) -> tuple[str, int]:
        """The last label in this stretch and where it starts, or -1. Any other tag there is a fault."""
        label, place, opened = "", -1, None
        for tag in self.tag.finditer(text, start, stop):
            if opened and tag[0] == self.label_tags[1]:
                found.accounted.append((opened.end(), tag.start()))
                label, place, opened = self._trimmed(text[opened.end() : tag.start()]), opened.start(), None
                continue
            if opened or place >= 0:
                message = "this tag is not closed" if opened else "this phrase has no box"
                found.fault(opened.start() if opened else place, message, tag.start())
            label, place, opened = "", -1, tag if tag[0] in self.label_tags[:1] else None
            if not opened:
                found.fault(tag.start(), f"{tag[0]} is out of place here")
        if opened:
            found.fault(opened.start(), "this tag is not closed", stop)
        return label, place

    def _bare_label(self, gap: str) -> str:
        line = without_control(gap).strip().rpartition("\n")[2]  # earlier lines are prose
        if absent := self.syntax.absent:
            line = "" if line.endswith(absent) else line.rpartition(absent + self.syntax.separator)[2]
        line = line.removeprefix(self.phrase_end).lstrip().removeprefix(self.syntax.separator.strip())
        return self._trimmed(line.lstrip(",;. ")).removesuffix(":").rstrip()

    def _trimmed(self, label: str) -> str:
        return label.strip().removeprefix(self.label_ends[0]).removesuffix(self.label_ends[1]).strip()

    def _read_group(self, text: str, group: _Group, start: int, label: str, found: Found) -> None:
        found.accounted.append((group.start, group.stop))
        words = [word for word in self.word.finditer(text, group.inner_start, group.inner_stop) if word[1]]
        written = "".join(word[0] for word in words[:2])
        if group.closed and self.syntax.join is not None and written in ("", self.syntax.absent):
            found.says_none = True
            return
        shapes = self._shapes(text, words)
        if not group.closed:
            found.fault(
                group.start, f"this {'tag' if group.start < group.inner_start else 'list'} is not closed, {_CUT}"
            )
        for i, shape in enumerate(shapes if group.closed else shapes[:-1]):
            span = shape[0].start() if i else start, group.stop if shape is shapes[-1] else shape[-1].end()
            self._add(span, [word[0] for word in shape], label, found)

    def _shapes(self, text: str, words: list[re.Match[str]]) -> list[list[re.Match[str]]]:
        if len(words) == self.size and not self.in_tokens and not self.syntax.point:
            return [words]
        if self.in_chunks and words and len(words) % self.size == 0:
            cuts = list(range(self.size, len(words), self.size))
        else:
            gaps = enumerate((text[a.end() : b.start()] for a, b in pairwise(words)), 1)
            cuts = [i for i, gap in gaps if _glue(gap) not in self.within]
        return [words[a:b] for a, b in pairwise([0, *cuts, len(words)])]

    def _add(self, span: tuple[int, int], words: list[str], label: str, found: Found) -> None:
        syntax = self.syntax
        if syntax._counts_cells:
            words = [f"{part:g}" for word in words for part in divmod(number(word), found.scale.bins[0])[::-1]]
        if syntax.vertex and (len(words) > 4 or not (syntax.box or syntax.point)):
            found.polygon(span, [words], label)
        elif syntax.point and (len(words) == 2 or not syntax.box):
            found.point(span, words, label)
        else:
            found.box(span, words, label, clip=not self.in_tokens)


@lru_cache(256)
def _glue(text: str) -> frozenset[str]:
    return frozenset(text.translate(_ALIKE))
