"""The syntax of location tokens in runs, with bare labels between the runs."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from .._base.checks import check_int, one_of
from ..columns import MASK_CODES
from . import _patterns as patterns
from ._answer import CUT_TAG, DIGIT, GROUP, without_control
from ._found import Found, Span, is_one_pair, number
from ._numbers import Scale
from ._syntax import TAG, Item, Labels, Shape, Syntax, check_inherited

_SIZES = {"boxes": 4, "points": 2, "quads": 8}  # numbers in one shape
_MASK_CODE = re.compile(r"<seg(?:([0-9]+)>|)")
_MAX_MASK_CODE = 127
_POLYGON = re.compile(r"(<poly>)?((?:(?!</?poly>).)*)(</poly>)?")
_COORDINATES_IN_OCR = re.compile(r"[\[(]\s*[\d.]+(?:[\s,()]+[\d.]+){3}|\d><")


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
        check_int("digits", self.digits, 1, 9)
        one_of("shape", self.shape, (*_SIZES, "polygons"))
        if not isinstance(self.token, str) or not re.fullmatch(r"<[^<>\s{}]*\{\}[^<>\s{}]*>", self.token):
            raise ValueError(f"token must be like '<loc_{{}}>', with {{}} for the number; got {self.token!r}.")

    @property
    def _shapes(self) -> tuple[Shape, ...]:
        return (self.shape,)

    @cached_property
    def _token(self) -> re.Pattern[str]:
        """A token and its number. A damaged one still takes its turn, so that it shifts nothing and joins no label."""
        opening, closing = map(re.escape, self.token.split("{}"))
        if opening == "<":  # or any tag would be a damaged token
            opening += "(?=[0-9])"
        return re.compile(rf"{opening}(?:([0-9.]+){closing}|[^<>\s]*>?)")

    @cached_property
    def _run(self) -> re.Pattern[str]:
        """Tokens with nothing but spaces between them."""
        tokens = rf"(?:(?:{self._token.pattern}|</?poly>|<sep>) *)"
        codes = r"(?:<seg[^<>\s]*>? *)"
        return re.compile(rf"{tokens}+{codes}*|{codes}+" if self.label_last else rf"{tokens}+")

    @cached_property
    def _plain_answer(self) -> re.Pattern[str] | None:
        """Boxes exactly as they are written, for a syntax like PaliGemma's, whose tokens all have one length."""
        mark = self.separator.strip()
        if not self.label_last or self.shape != "boxes" or len(mark) != 1 or not self.token.isascii():
            return None
        box = patterns.around(self.token, "[0-9]" * self.digits) * 4
        label = rf"(?: (?!\s)[^<{re.escape(mark)}\n`]+(?<!\s))?"
        separator = re.escape(self.separator)
        return re.compile(rf"({box}{label}(?:{separator}{box}{label})*)(?:{separator})?(?:<eos>)?")

    @cached_property
    def _digit_weights(self) -> tuple[Any, float]:
        """What each character of a token counts for in its number, and that weighted sum for the token of 0."""
        opening, closing = self.token.split("{}")
        powers = 10.0 ** np.arange(self.digits)[::-1]
        weights = np.concatenate([np.zeros(len(opening)), powers, np.zeros(len(closing))])
        return weights, float(weights.sum()) * ord("0")

    def _marks(self, text: str) -> bool:
        return bool(self._token.search(text))

    def _read_plain(self, text: str, found: Found) -> bool:
        answer = self._plain_answer and self._plain_answer.fullmatch(text)
        if not answer:
            return False
        pieces = answer[1].split(self.separator)
        weights, zero = self._digit_weights
        box_length = 4 * len(weights)
        tokens = "".join([piece[:box_length] for piece in pieces]).encode()
        characters = np.ndarray((4 * len(pieces), len(weights)), np.uint8, tokens)  # (4N, token length)
        boxes = (characters.dot(weights) - zero).reshape(-1, 4)

        left, top = found.scale.low
        right, bottom = found.scale.high
        labels = []
        spans: list[int] = []
        start = 0
        for (x1, y1, x2, y2), piece in zip(boxes.tolist(), pieces, strict=True):
            if not (left <= x1 <= x2 <= right and top <= y1 <= y2 <= bottom):
                return False
            labels.append(piece[box_length + 1 :])
            stop = start + len(piece)
            spans += (start, stop)
            start = stop + len(self.separator)
        if not self._is_label("|".join(set(labels))):
            return False
        found.boxes = boxes
        found.labels = labels
        found.spans = spans
        return True

    def _read(self, text: str, found: Found) -> None:
        runs = list(self._run.finditer(text))
        found.read_spans += [run.span() for run in runs]
        if runs and self.label_last:
            self._read_labels_last(text, runs, found)
        elif runs:
            self._read_labels_first(text, runs, found)

    def _read_labels_first(self, text: str, runs: list[re.Match[str]], found: Found) -> None:
        position = 0  # after the run before
        label = ""  # a run without one keeps the last
        for run in runs:
            gap = text[position : run.start()]
            earlier_lines, _, last_line = without_control(gap).rstrip().rpartition("\n")
            if position and earlier_lines:
                self._report_left_over(gap, position, found)
            own_label = last_line.strip().removeprefix(self.separator.strip()).strip()
            label = own_label or label
            start = text.rfind(own_label, position, run.start()) if own_label else -1
            if start < 0:
                start = run.start()
            elif self._is_label(own_label):
                found.read_spans.append((start, run.start()))
            self._add_run(run, (start, _end_of(run)), label, found)
            position = run.end()
        self._report_left_over(text[position:], position, found)

    def _read_labels_last(self, text: str, runs: list[re.Match[str]], found: Found) -> None:
        mark = self.separator.strip() or "\n"
        opening_words = without_control(text[: runs[0].start()]).rpartition("\n")[2].strip()
        next_starts = [run.start() for run in runs[1:]] + [len(text)]
        for run, next_start in zip(runs, next_starts, strict=True):
            written = text[run.end() : next_start].partition("\n")[0].partition(mark)[0]
            if run.end() + len(written) == len(text):
                written = CUT_TAG.sub("", written)
            label = without_control(written).strip()
            stop = run.end() + written.find(label) + len(label) if label else _end_of(run)
            if run is runs[0] and opening_words and (opening_words.endswith(mark) or not label):
                self._report_left_over(opening_words, 0, found)
            if self._is_label(label):
                found.read_spans.append((run.end(), stop))
            self._add_run(run, (run.start(), stop), label, found)
            rest_start = run.end() + len(written)
            self._report_left_over(text[rest_start:next_start], rest_start, found)

    def _is_label(self, text: str) -> bool:
        """A name may hold a pair, as "bolt (8, 40)" does, and the text of a quad may be any numbers out of brackets."""
        if self.shape == "quads":
            return not _COORDINATES_IN_OCR.search(text)
        return not DIGIT.search(text) or all(map(is_one_pair, GROUP.finditer(text)))

    def _report_left_over(self, gap: str, position: int, found: Found) -> None:
        line = gap.partition("\n")[0]  # later lines are prose
        words = without_control(line).strip(self.separator + " \t\r")
        if words:
            message = f"{words!r:.60} has no coordinates, so the text may be cut short"
            found.fault(position, message, position + len(line))

    def _add_run(self, run: re.Match[str], span: Span, label: str, found: Found) -> None:
        codes = list(map(number, _MASK_CODE.findall(run[0]))) if self.label_last else []
        tag = TAG.search(label)
        if tag:
            found.fault(run.start(), f"its label holds the unknown tag {tag[0]:.40}")
        elif self.shape == "polygons":
            self._add_polygons(run, span, label, found)
        elif "poly>" in run[0] or "<sep>" in run[0]:
            found.fault(run.start(), "expected location tokens alone, got a polygon. Try florence2-polygons")
        elif codes and (len(codes) != MASK_CODES or not all(code <= _MAX_MASK_CODE for code in codes)):
            found.fault(run.start(), f"expected {MASK_CODES} segmentation codes from 0 to {_MAX_MASK_CODE} after a box")
        elif not self.label_last:
            self._add_shapes(run, span[0], label, found)
        elif self._add_shape(span, self._token.findall(run[0]), label, found) and codes:
            found.mask_codes[len(found.labels) - 1] = codes

    def _add_shapes(self, run: re.Match[str], start: int, label: str, found: Found) -> None:
        """After one label, a run may hold several objects."""
        tokens = list(self._token.finditer(run[0]))
        size = _SIZES[self.shape]
        for end in range(size, len(tokens) + 1, size):
            stop = run.start() + tokens[end - 1].end()
            self._add_shape((start, stop), [token[1] or "" for token in tokens[end - size : end]], label, found)
            start = stop
        if len(tokens) % size:
            message = f"expected {size} numbers for each object, got {len(tokens)}"
            if len(tokens) > size:
                message += ", so those before may be shifted"
            found.fault(run.start(), message)

    def _add_shape(self, span: Span, words: list[str], label: str, found: Found) -> bool:
        if self.shape == "boxes":
            return found.add_box(span, words, label)
        if self.shape == "points":
            return found.add_point(span, words, label)
        if len(words) != _SIZES["quads"]:
            found.fault(span[0], f"expected 8 numbers for a quad, got {len(words)}")
            return False
        return found.add_polygon(span, [words], label)

    def _add_polygons(self, run: re.Match[str], span: Span, label: str, found: Found) -> None:
        start = span[0]
        for polygon in _POLYGON.finditer(run[0]):
            opening, content, closing = polygon.groups()
            end = run.start() + polygon.end()
            is_last = not run[0][polygon.end() : polygon.end() + 2].strip()
            if opening and not closing:
                found.fault(run.start(), "<poly> is not closed, so the polygon may be cut short")
            elif content.strip():
                rings = [self._token.findall(ring) for ring in content.split("<sep>")]
                found.add_polygon((start, span[1] if is_last else end), rings, label)
            start = end

    def _write(self, items: list[Item], scale: Scale) -> str:
        if not self.label_last:
            check_inherited(items)
        opening, closing = self.token.split("{}")
        parts = []
        previous_label = ""
        for label, rings, codes in items:
            spelt = ["".join(opening + scale.spell(k, self.digits) + closing for k in ring) for ring in rings]
            tokens = "<sep>".join(spelt)
            if self.shape == "polygons" and (label or len(items) > 1):
                tokens = f"<poly>{tokens}</poly>"
            if self.label_last:
                mask = "".join(f"<seg{code:03}>" for code in codes or ())
                parts.append(" ".join(filter(None, (tokens, mask, label))) if label else tokens + mask)
            elif label == previous_label and self._shares_labels:
                parts.append(tokens)
            else:
                parts.append(label + tokens)
            previous_label = label
        return self.separator.join(parts)

    @property
    def _shares_labels(self) -> bool:
        """Whether neighbours of one class have their label written once, as in Florence-2's boxes."""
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


def _end_of(run: re.Match[str]) -> int:
    """Where a run ends, without the spaces after its last token."""
    return run.start() + len(run[0].rstrip())
