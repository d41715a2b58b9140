"""The syntax of location tokens in runs, with bare labels between the runs."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from .._base.checks import one_of, whole
from ..columns._plain import MASK_CODES
from . import _patterns as patterns
from ._answer import CUT_TAG, DIGIT, GROUP, without_control
from ._found import Found, Span, number
from ._numbers import Scale
from ._syntax import TAG, Item, Labels, Shape, Syntax, check_inherited

_SIZES = {"boxes": 4, "points": 2, "quads": 8}
_CODE = re.compile(r"<seg(?:([0-9]+)>|)")
_POLYGON = re.compile(r"(<poly>)?((?:(?!</?poly>).)*)(</poly>)?")
_NOT_WORDS = re.compile(r"[\[(]\s*[\d.]+(?:[\s,()]+[\d.]+){3}|\d><")


class Tokens(Syntax, frozen=True, kw_only=True, tag="tokens"):
    """A `token` for each number, with at least `digits` digits, as in `cat<loc_1><loc_2><loc_3><loc_4>`.

    `shape` is "boxes", "points", "quads" or "polygons". `separator` stands between objects. A label comes before
    its objects, or with `label_last` after each, where PaliGemma's `<seg000>` codes may precede it.
    """

    token: str = "<loc_{}>"
    digits: int = 1
    shape: Shape = "boxes"
    label_last: bool = False
    separator: str = ""

    def __post_init__(self) -> None:
        whole("digits", self.digits, 1, 9)
        one_of("shape", self.shape, (*_SIZES, "polygons"))
        if not isinstance(self.token, str) or not re.fullmatch(r"<[^<>\s{}]*\{\}[^<>\s{}]*>", self.token):
            raise ValueError(f"token must be like '<loc_{{}}>', with {{}} for the number; got {self.token!r}.")

    @property
    def _shapes(self) -> tuple[Shape, ...]:
        return (self.shape,)

    @cached_property
    def _token(self) -> re.Pattern[str]:
        """A damaged token still takes its place, so that it shifts nothing and joins no label."""
        opening, closing = map(re.escape, self.token.split("{}"))
        return re.compile(rf"{opening}{'(?=[0-9])' * (opening == '<')}(?:([0-9.]+){closing}|[^<>\s]*>?)")

    @cached_property
    def _run(self) -> re.Pattern[str]:
        tokens = rf"(?:(?:{self._token.pattern}|</?poly>|<sep>) *)"
        codes = r"(?:<seg[^<>\s]*>? *)"
        return re.compile(rf"{tokens}+{codes}*|{codes}+" if self.label_last else rf"{tokens}+")

    @cached_property
    def _plain(self) -> re.Pattern[str] | None:
        """Boxes as they are written, where all their tokens have one length."""
        mark, between = re.escape(self.separator.strip()), re.escape(self.separator)
        if not self.label_last or self.shape != "boxes" or len(self.separator.strip()) != 1 or not self.token.isascii():
            return None
        one = patterns.around(self.token, "[0-9]" * self.digits) * 4 + rf"(?: (?!\s)[^<{mark}\n`]+(?<!\s))?"
        return re.compile(rf"({one}(?:{between}{one})*)(?:{between})?(?:<eos>)?")

    @cached_property
    def _digit_values(self) -> tuple[Any, float]:
        """What each character of a token is worth, and the sum of that for the token of 0."""
        opening, closing = self.token.split("{}")
        worth = np.concatenate([np.zeros(len(opening)), 10.0 ** np.arange(self.digits)[::-1], np.zeros(len(closing))])
        return worth, float(worth.sum()) * ord("0")

    def _marks(self, text: str) -> bool:
        return bool(self._token.search(text))

    def _read_plain(self, text: str, found: Found) -> bool:
        if not self._plain or not (plain := self._plain.fullmatch(text)):
            return False
        (worth, zero), pieces = self._digit_values, plain[1].split(self.separator)
        width, step = 4 * len(worth), len(self.separator)
        heads = "".join([piece[:width] for piece in pieces]).encode()
        boxes = (np.ndarray((4 * len(pieces), len(worth)), np.uint8, heads).dot(worth) - zero).reshape(-1, 4)
        (left, top), (right, bottom) = found.scale.low, found.scale.high
        labels, at = [], 0
        spans: list[int] = []
        for (x1, y1, x2, y2), piece in zip(boxes.tolist(), pieces, strict=True):
            if not (left <= x1 <= x2 <= right and top <= y1 <= y2 <= bottom):
                return False
            labels.append(piece[width + 1 :])
            spans += at, (at := at + len(piece))
            at += step
        if not self._is_words("|".join(set(labels))):
            return False
        found.boxes, found.labels, found.spans = boxes, labels, spans
        return True

    def _read(self, text: str, found: Found) -> None:
        runs = list(self._run.finditer(text))
        found.accounted += [run.span() for run in runs]
        if runs:
            (self._read_labels_last if self.label_last else self._read_labels_first)(text, runs, found)

    def _read_labels_first(self, text: str, runs: list[re.Match[str]], found: Found) -> None:
        end, label = 0, ""
        for run in runs:
            above, _, own = without_control(text[end : run.start()]).rstrip().rpartition("\n")
            own = own.strip().removeprefix(self.separator.strip()).strip()
            if end and above:
                self._left_over(text[end : run.start()], end, found)
            start = text.rfind(own, end, run.start()) if own else -1
            label, end = own or label, run.end()
            if own and start >= 0 and self._is_words(own):
                found.accounted.append((start, run.start()))
            self._add(run, (run.start() if start < 0 else start, run.start() + len(run[0].rstrip())), label, found)
        self._left_over(text[end:], end, found)

    def _read_labels_last(self, text: str, runs: list[re.Match[str]], found: Found) -> None:
        mark = self.separator.strip() or "\n"
        before = without_control(text[: runs[0].start()]).rpartition("\n")[2].strip()
        for run, stop in zip(runs, [run.start() for run in runs[1:]] + [len(text)], strict=True):
            written = text[run.end() : stop].partition("\n")[0].partition(mark)[0]
            written = CUT_TAG.sub("", written) if run.end() + len(written) == len(text) else written
            label = without_control(written).strip()
            end = run.end() + written.find(label) + len(label) if label else run.start() + len(run[0].rstrip())
            if run is runs[0] and before and (before.endswith(mark) or not label):
                self._left_over(before, 0, found)
            if self._is_words(label):
                found.accounted.append((run.end(), end))
            self._add(run, (run.start(), end), label, found)
            self._left_over(text[run.end() + len(written) : stop], run.end() + len(written), found)

    def _is_words(self, label: str) -> bool:
        """A name may hold a pair, as "bolt (8, 40)" does, and the text of a quad may be any numbers out of brackets."""
        if self.shape == "quads":
            return not _NOT_WORDS.search(label)
        return not DIGIT.search(label) or all(group[1] and not group[3] for group in GROUP.finditer(label))

    def _left_over(self, gap: str, position: int, found: Found) -> None:
        line = gap.partition("\n")[0]  # later lines are prose
        if rest := without_control(line).strip(self.separator + " \t\r"):
            found.fault(
                position, f"{rest!r:.60} has no coordinates, so the text may be cut short", position + len(line)
            )

    def _add(self, run: re.Match[str], span: Span, label: str, found: Found) -> None:
        codes = list(map(number, _CODE.findall(run[0]))) if self.label_last else []
        if "<" in label and (tag := TAG.search(label)):
            found.fault(run.start(), f"its label holds the unknown tag {tag[0]:.40}")
        elif self.shape == "polygons":
            self._add_polygons(run, span, label, found)
        elif "poly>" in run[0] or "<sep>" in run[0]:
            found.fault(run.start(), "expected location tokens alone, got a polygon. Try florence2-polygons")
        elif codes and (len(codes) != MASK_CODES or not all(code < 128 for code in codes)):
            found.fault(run.start(), f"expected {MASK_CODES} segmentation codes from 0 to 127 after a box")
        elif self.label_last:
            if self._add_one(span, self._token.findall(run[0]), label, found) and codes:
                found.mask_codes[len(found.labels) - 1] = codes
        else:
            tokens, size, start = list(self._token.finditer(run[0])), _SIZES[self.shape], span[0]
            for i in range(size, len(tokens) + 1, size):
                stop = run.start() + tokens[i - 1].end()
                self._add_one((start, stop), [token[1] or "" for token in tokens[i - size : i]], label, found)
                start = stop
            if len(tokens) % size:
                doubt = ", so those before may be shifted" if len(tokens) > size else ""
                found.fault(run.start(), f"expected {size} numbers for each object, got {len(tokens)}{doubt}")

    def _add_one(self, span: Span, words: list[str], label: str, found: Found) -> bool:
        if self.shape != "quads":
            return found.box(span, words, label) if self.shape == "boxes" else found.point(span, words, label)
        if len(words) != 8:
            found.fault(span[0], f"expected 8 numbers for a quad, got {len(words)}")
        return len(words) == 8 and found.polygon(span, [words], label)

    def _add_polygons(self, run: re.Match[str], span: Span, label: str, found: Found) -> None:
        start = span[0]
        for part in _POLYGON.finditer(run[0]):
            stop = span[1] if not run[0][part.end() : part.end() + 2].strip() else run.start() + part.end()
            if part[1] and not part[3]:
                found.fault(run.start(), "<poly> is not closed, so the polygon may be cut short")
            elif part[2].strip():
                found.polygon((start, stop), [self._token.findall(ring) for ring in part[2].split("<sep>")], label)
            start = run.start() + part.end()

    def _write(self, items: list[Item], scale: Scale) -> str:
        if not self.label_last:
            check_inherited(items)
        (opening, closing), parts, previous = self.token.split("{}"), [], ""
        for label, rings, codes in items:
            tokens = "<sep>".join(
                "".join(opening + scale.spell(k, self.digits) + closing for k in ring) for ring in rings
            )
            if self.shape == "polygons" and (label or len(items) > 1):
                tokens = f"<poly>{tokens}</poly>"
            if self.label_last:
                words = tokens, "".join(f"<seg{code:03}>" for code in codes or ()), label
                parts.append((" " if label else "").join(filter(None, words)))
            else:
                parts.append(tokens if label == previous and self._shares_labels else label + tokens)
            previous = label
        return self.separator.join(parts)

    @property
    def _shares_labels(self) -> bool:
        return self.shape == "boxes" and not self.label_last and not self.separator

    def _constraint(self, labels: Labels, shapes: Sequence[Shape], scale: Scale) -> dict[str, Any]:
        pair = "".join(patterns.around(self.token, axis) for axis in patterns.coordinates(scale, self.digits))
        rings = patterns.several(f"({pair}){{3,}}", "<sep>")
        shape = f"<poly>{rings}</poly>" if self.shape == "polygons" else f"({pair}){{{_SIZES[self.shape] // 2}}}"
        label = patterns.label(labels, excluded=self.separator.strip())
        optional = "?" if labels is None else ""
        if labels is not None and not any(labels):
            one = shape
        elif self.label_last:
            one = f"{shape}( {label}){optional}"
        elif self._shares_labels and labels is not None:
            one = f"{label}({shape})+"
        else:
            one = f"({label}){optional}{shape}"
        answers = [patterns.several(one, self.separator)]
        if self.shape == "polygons" and (labels is None or not any(labels)):
            answers.append(rings)  # one polygon without a label is written without <poly>
        return {"regex": f"{patterns.either(answers)}?"}
