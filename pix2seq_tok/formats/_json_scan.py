"""Reading JSON as models write it: among prose, with loose quotes, broken in the middle or cut short."""

import json
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise

import msgspec

from ._answer import without_control
from ._found import Found, Span, number

_LABEL_KEYS = ("label", "labels", "name", "category", "class", "class_name", "object", "text", "text_content")
_SCORE_KEYS = ("confidence", "score", "conf", "confidence_score", "probability")

# A quote ends a string only where one may end, as in "a 12" pizza". A string that is never ended stops at the next
# object, so that the fault stays in its own. Nothing here backtracks far, since each part may be absent.
_ENDS = r"""\s*(?:[,:\]{}]|\Z)|\s+["'/#]|[ \t\r]*\n"""
_STRING = r"""{0}(?:[^{0}\\{{]+|\\.|\{{(?!\s*{0}\w)|{0}(?!{1}))*(?P<{2}>{0})?"""
# A list with no brackets inside it, a bracket, a comment, or a string or bare word, which a colon makes a key.
_PART = re.compile(
    r"""(?P<flat>\[[^\[\]{}]*\])|(?P<bracket>[\[\]{}])|(?P<comment>(?://|\#)[^\n{}\[\]]*)|(?P<text>"""
    + "|".join([_STRING.format('"', _ENDS, "double"), _STRING.format("'", _ENDS, "single"), r"""[^\s,:\[\]{}"]+"""])
    + r")(?P<colon>\s*:)?",
    re.DOTALL,
)
_START = re.compile(r"""\{|\[(?=\s*[\[{"'])""")
# An empty list is an answer at the start or the end of a line, unless names, numbers or a cut list stand beside it.
_EMPTY_LIST = re.compile(r"^[ \t`]*\[\s*\]|\[\s*\][ \t\r.`]*$", re.MULTILINE)
_OTHER_LIST = re.compile(r"""\[\s*["']|\[[^\[\]]*\Z|\[\s*[\d.]+\s*,\s*[\d.]+\s*,""")
_LIKE_A_LABEL_KEY = re.compile("label|name|class|categ|description")
_QUOTES = "\"'"
_JSON_SPELLINGS = {"\\'": "'", '"': '\\"'}

Part = re.Match[str]


class _Bracket(msgspec.Struct, gc=False):
    """A { or a [ that is open."""

    start: int
    is_list: bool
    items_before: int
    strays_before: int
    pending_key: str | None = None  # the key that waits for its value
    values: dict[str, list[Part]] = {}  # by key, in lower case
    keys: list[tuple[str, int]] = []  # each as written, and how many items before it had no label
    parts: list[Part] = []  # a list's values, or those of an object that have no key
    inner_label: str = ""  # of an object inside this one, as in {"class": {"name": "cat"}, "bbox_2d": ...}
    damage: str = ""


class Scan:
    """One pass over a text.

    An item is a JSON object with a key of coordinates, at any depth. A stray is an object without one, which is a
    fault unless it turns out to lie inside an item.
    """

    def __init__(self, text: str, found: Found, box_key: str, point_key: str, label_key: str, score_key: str) -> None:
        self.text = text
        self.found = found
        self.box_key = box_key.lower()
        self.point_key = point_key.lower()
        self.shape_keys = [key for key in (self.box_key, self.point_key) if key]
        self.expected_keys = " or ".join(key for key in (box_key, point_key) if key)  # for messages
        self.label_keys = (label_key.lower(), *_LABEL_KEYS)
        self.score_keys = (score_key.lower(), *_SCORE_KEYS)
        self.stack: list[_Bracket] = []
        self.open_counts = {True: 0, False: 0}  # by `is_list`
        self.item_count = 0
        self.strays: list[Span] = []
        self.unlabelled: list[int] = []  # indices of found objects

    def run(self) -> None:
        stack = self.stack
        for part in self._parts():
            if part[0] in "[{":
                is_list = part[0] == "["
                stack.append(_Bracket(part.start(), is_list, self.item_count, len(self.strays)))
                self.open_counts[is_list] += 1
            elif part[0] in "]}":
                is_list = part[0] == "]"
                if self.open_counts[is_list]:
                    self._abandon(part.start(), until_list=is_list)
                    self._close(part.end())
            elif not stack:
                continue
            elif part["colon"] and not stack[-1].is_list:
                self._add_key(stack[-1], _text(part))
            elif not part["comment"]:
                self._add_value([part])
        self._abandon(len(self.text), until_list=None)

        for start, stop in self.strays:
            self.found.fault(start, f"this object has no {self.expected_keys}", stop)
        if not self.item_count:
            has_empty_list = self.found.says_none or _EMPTY_LIST.search(without_control(self.text))
            self.found.says_none = bool(has_empty_list) and not _OTHER_LIST.search(self.text)

    def _parts(self) -> Iterator[Part]:
        """The parts inside brackets. Quotes and apostrophes mean nothing in the prose outside them."""
        position = 0
        while opening := _START.search(self.text, position):
            for part in _PART.finditer(self.text, opening.start()):
                yield part
                if not self.stack:
                    position = part.end()
                    break
            else:
                return

    def _add_key(self, braces: _Bracket, written: str) -> None:
        key = written.lower()
        braces.keys.append((written, len(self.unlabelled)))
        if braces.pending_key is not None:
            braces.damage = f"{braces.pending_key!r:.40} has no value"
        elif key in braces.values and (key in self.shape_keys or key in self.label_keys):
            braces.damage = f"expected one {key}, got several"
        braces.pending_key = key
        braces.values.setdefault(key, [])

    def _add_value(self, parts: list[Part]) -> None:
        bracket = self.stack[-1]
        if bracket.pending_key is None:
            bracket.parts.extend(parts)
        else:
            bracket.values[bracket.pending_key].extend(parts)
        bracket.pending_key = None

    def _pop(self) -> _Bracket:
        bracket = self.stack.pop()
        self.open_counts[bracket.is_list] -= 1
        return bracket

    def _abandon(self, stop: int, until_list: bool | None) -> None:
        """Report what is still open: down to the list (True) or the object (False) that closes here, or all (None)."""
        has_reported = False
        while self.stack and self.stack[-1].is_list is not until_list:
            bracket = self._pop()
            if not bracket.is_list:
                if bracket.values or not has_reported:
                    self.found.fault(bracket.start, "this { is not closed, so the text may be cut short", stop)
                    has_reported = True
            elif until_list is False:
                self.stack[-1].damage = "a list in it is not closed"
            elif not has_reported and self.item_count > bracket.items_before:
                self.found.fault(stop, "the list is not closed, so the text may be cut short")
                has_reported = True

    def _close(self, stop: int) -> None:
        bracket = self._pop()
        holds_items = self.item_count > bracket.items_before
        value: list[Part] = []  # what the bracket round this one gets
        if bracket.is_list and holds_items:
            for part in bracket.parts:
                message = f"{part[0]!r:.60} is in the list, but has no {self.expected_keys}"
                self.found.fault(part.start(), message, part.end())
        elif bracket.is_list:
            if self.stack and not self.stack[-1].is_list:  # only one level is handed up, so deep nesting stays linear
                value = bracket.parts
        elif any(key in bracket.values for key in self.shape_keys):
            if not holds_items:
                del self.strays[bracket.strays_before :]
            self.item_count += 1
            self._add_item(bracket, stop)
        elif holds_items:
            self._hand_down_labels(bracket)
        elif bracket.values:
            self._add_stray(bracket, stop)
        if self.stack:
            self._add_value(value)

    def _hand_down_labels(self, braces: _Bracket) -> None:
        """Items without a label take that of the object round them, or else the keys that tell them apart."""
        labels = self._labels(braces, usual_keys_only=True)
        label = labels[0] if labels else ""
        bounds = pairwise([*braces.keys, ("", len(self.unlabelled))])
        keys_with_items = [(key, start) for (key, start), (_, stop) in bounds if start < stop]
        if not label and len(keys_with_items) < 2:
            return
        for key, start in reversed(keys_with_items):
            while len(self.unlabelled) > start:
                self.found.labels[self.unlabelled.pop()] = label or key

    def _add_stray(self, braces: _Bracket, stop: int) -> None:
        holds_strays = len(self.strays) > braces.strays_before
        del self.strays[braces.strays_before :]
        has_empty_list = any(not part[0].strip("[] \t\r\n") for parts in braces.values.values() for part in parts)
        if has_empty_list and not self.stack and not holds_strays and not _value_of(braces, ("error",)):
            self.found.says_none = True  # as in {"detections": []}
            return
        self.strays.append((braces.start, stop))
        if self.stack and not self.stack[-1].inner_label:
            labels = self._labels(braces)
            self.stack[-1].inner_label = labels[0] if labels else ""

    def _add_item(self, item: _Bracket, stop: int) -> None:
        """An item may hold lists of shapes, labels and scores side by side, and is then several objects."""
        found = self.found
        boxes = _value_of(item, (self.box_key,)) if self.box_key else []
        points = _value_of(item, (self.point_key,)) if self.point_key else []
        labels = self._labels(item) or [item.inner_label]
        damage = self._damage(item, boxes, points, labels)
        if damage:
            found.fault(item.start, f"this object is damaged: {damage}", stop)
            return
        found.read_spans += [part.span() for part in boxes + points]
        shapes = boxes or points
        scores = [word for part in _value_of(item, self.score_keys) for word in _words(part)]
        for position, shape in enumerate(shapes):
            index = len(found.labels)
            label = labels[position % len(labels)]
            span = (item.start, stop) if len(shapes) == 1 else shape.span()
            has_box = bool(boxes) and found.add_box(span, _words(boxes[position]), label, clip=True)
            if points:
                found.add_point(span, _words(points[position]), label, to_last_object=has_box)
            if len(found.labels) == index:
                continue
            if not label:
                self.unlabelled.append(index)
            score = _score(scores[position % len(scores)]) if len(scores) in (1, len(shapes)) else math.nan
            if math.isfinite(score):
                found.scores[index] = score

    def _damage(self, item: _Bracket, boxes: list[Part], points: list[Part], labels: list[str]) -> str:
        """Why an item cannot be read, if it cannot."""
        count = max(len(boxes), len(points))
        if item.damage:
            return item.damage
        if item.parts:
            return f"{item.parts[0][0]!r:.40} has no key"
        if not count or not all(part["flat"] for part in boxes + points):
            return f"expected one {self.expected_keys} with one list of numbers"
        if len(labels) not in (1, count) or (boxes and points and len(boxes) != len(points)):
            return "its lists differ in length"
        return ""

    def _labels(self, braces: _Bracket, *, usual_keys_only: bool = False) -> list[str]:
        """By a usual key or one like it, or else the first string that is neither a mask nor a score."""
        parts = _value_of(braces, self.label_keys)
        if not parts and not usual_keys_only:
            string_keys = [key for key, value in braces.values.items() if value and value[0][0][0] in _QUOTES]
            others = [key for key in string_keys if key != "mask" and key not in self.score_keys]
            parts = _value_of(braces, (*filter(_LIKE_A_LABEL_KEY.search, others), *others))
        labels = []
        for part in parts:
            words = _PART.finditer(self.text, part.start() + 1, part.end() - 1) if part["flat"] else [part]
            for word in words:
                labels.append(_text(word) if word["text"] else word[0])
                if _is_closed_string(word):
                    self.found.read_spans.append(word.span())
                elif word[0][0] in _QUOTES:
                    braces.damage = "its label is not closed"
        return labels


def _value_of(braces: _Bracket, keys: tuple[str, ...]) -> list[Part]:
    """The value of the first of these keys that has one."""
    for key in keys:
        parts = braces.values.get(key)
        if parts and parts[0][0] not in ("null", "None", "[]"):
            return parts
    return []


def _words(part: Part) -> list[str]:
    return [word.strip("\"' \t\r\n") for word in part[0].strip("[]").split(",") if word.strip()]


def _score(word: str) -> float:
    return number(word[:-1]) / 100 if word.endswith("%") else number(word)


def _is_closed_string(part: Part) -> bool:
    return bool(part["double"] or part["single"])


def _text(part: Part) -> str:
    """A bare word, or a string without its quotes and escapes."""
    if not _is_closed_string(part):
        return part["text"]
    text = part["text"][1:-1]
    if "\\" in text:
        as_json = re.sub(r'\\.|"', lambda escape: _JSON_SPELLINGS.get(escape[0], escape[0]), text)
        with suppress(ValueError):  # an escape that JSON lacks stays as it is
            return str(json.loads(f'"{as_json}"', strict=False))
    return text
