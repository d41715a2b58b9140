"""Reading JSON as models write it: among prose, with loose quotes, broken in the middle or cut short."""

import json
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise

import msgspec

from ._answer import without_control
from ._found import Found, number

_LABEL_KEYS = ("label", "labels", "name", "category", "class", "class_name", "object", "text", "text_content")
_SCORE_KEYS = ("confidence", "score", "conf", "confidence_score", "probability")

# A quote ends a string only where one may end, as in "a 12" pizza". A string that is never ended stops at the next
# object, so that the fault stays in its own. Nothing here backtracks far, since each part may be absent.
_ENDS = r"""\s*(?:[,:\]{}]|\Z)|\s+["'/#]|[ \t\r]*\n"""
_STRING = r"""{0}(?:[^{0}\\{{]+|\\.|\{{(?!\s*{0}\w)|{0}(?!{1}))*(?P<{2}>{0})?"""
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
_NAMING = re.compile("label|name|class|categ|description")

Part = re.Match[str]


class _Open(msgspec.Struct, gc=False):
    """A { or a [ that is being read."""

    start: int
    is_list: bool
    before: tuple[int, int]  # how many items and strays there were
    key: str | None = None  # the key that waits for its value
    values: dict[str, list[Part]] = {}
    keys: list[tuple[str, int]] = []  # each as written, and how many objects before it had no label
    parts: list[Part] = []  # a list's values, or those of an object that have no key
    inner_label: str = ""
    doubt: str = ""


class Scan:
    """One pass over a text. An item is an object with a key of coordinates, at any depth."""

    def __init__(self, text: str, found: Found, box_key: str, point_key: str, label_key: str, score_key: str) -> None:
        self.text, self.found = text, found
        self.box_key, self.point_key = box_key.lower(), point_key.lower()
        self.keys = [key for key in (self.box_key, self.point_key) if key]
        self.wanted = " or ".join(key for key in (box_key, point_key) if key)
        self.label_keys, self.score_keys = (label_key.lower(), *_LABEL_KEYS), (score_key.lower(), *_SCORE_KEYS)
        self.stack: list[_Open] = []
        self.depths = {True: 0, False: 0}  # of lists, and of objects
        self.items = 0
        self.strays: list[tuple[int, int]] = []  # objects without coordinates, unless they turn out to be in an item
        self.unlabelled: list[int] = []

    def run(self) -> None:
        stack = self.stack
        for part in self._parts():
            if part[0] in "[{":
                stack.append(_Open(part.start(), part[0] == "[", (self.items, len(self.strays))))
                self.depths[part[0] == "["] += 1
            elif part[0] in "]}":
                if self.depths[part[0] == "]"]:
                    self._abandon(part.start(), until=part[0] == "]")
                    self._close(part.end())
            elif not stack:
                continue
            elif part["colon"] and not stack[-1].is_list:
                self._key(stack[-1], _text(part))
            elif not part["comment"]:
                self._value([part])
        self._abandon(len(self.text), until=None)
        for start, stop in self.strays:
            self.found.fault(start, f"this object has no {self.wanted}", stop)
        if not self.items:
            said = self.found.says_none or _EMPTY_LIST.search(without_control(self.text))
            self.found.says_none = bool(said) and not _OTHER_LIST.search(self.text)

    def _parts(self) -> Iterator[Part]:
        """Quotes and apostrophes mean nothing in the prose outside brackets."""
        at = 0
        while start := _START.search(self.text, at):
            for part in _PART.finditer(self.text, start.start()):
                yield part
                if not self.stack:
                    at = part.end()
                    break
            else:
                return

    def _key(self, braces: _Open, written: str) -> None:
        key = written.lower()
        braces.keys.append((written, len(self.unlabelled)))
        if braces.key is not None:
            braces.doubt = f"{braces.key!r:.40} has no value"
        elif key in braces.values and (key in self.keys or key in self.label_keys):
            braces.doubt = f"expected one {key}, got several"
        braces.key = key
        braces.values.setdefault(key, [])

    def _value(self, parts: list[Part]) -> None:
        top = self.stack[-1]
        (top.parts if top.key is None else top.values[top.key]).extend(parts)
        top.key = None

    def _pop(self) -> _Open:
        self.depths[self.stack[-1].is_list] -= 1
        return self.stack.pop()

    def _abandon(self, stop: int, until: bool | None) -> None:
        """Report what is still open, down to the list or the object that closes here."""
        reported = False
        while self.stack and self.stack[-1].is_list is not until:
            top = self._pop()
            if not top.is_list and (top.values or not reported):
                self.found.fault(top.start, "this { is not closed, so the text may be cut short", stop)
                reported = True
            elif top.is_list and until is False:
                self.stack[-1].doubt = "a list in it is not closed"
            elif top.is_list and not reported and self.items > top.before[0]:
                self.found.fault(stop, "the list is not closed, so the text may be cut short")
                reported = True

    def _close(self, stop: int) -> None:
        top = self._pop()
        items, strays = top.before
        holds_items, handed_up = self.items > items, []
        if top.is_list and holds_items:
            for part in top.parts:
                self.found.fault(part.start(), f"{part[0]!r:.60} is in the list, but has no {self.wanted}", part.end())
        elif top.is_list:
            # Only one level is handed up, which keeps deep nesting linear.
            handed_up = top.parts if self.stack and not self.stack[-1].is_list else []
        elif any(key in top.values for key in self.keys):
            del self.strays[len(self.strays) if holds_items else strays :]
            self.items += 1
            self._add(top, stop)
        elif holds_items:
            self._hand_down_labels(top)
        elif top.values:
            self._without_coordinates(top, stop)
        if self.stack:
            self._value(handed_up)

    def _hand_down_labels(self, braces: _Open) -> None:
        """Items without a label take that of the object round them, or else the keys that tell them apart."""
        label = "".join(self._labels(braces, named=True)[:1])
        bounds = pairwise([*braces.keys, ("", len(self.unlabelled))])
        holders = [(key, start) for (key, start), (_, stop) in bounds if start < stop]
        for key, start in reversed(holders) if label or len(holders) > 1 else ():
            while len(self.unlabelled) > start:
                self.found.labels[self.unlabelled.pop()] = label or key

    def _without_coordinates(self, braces: _Open, stop: int) -> None:
        has_strays = len(self.strays) > braces.before[1]
        del self.strays[braces.before[1] :]
        empty = any(not part[0].strip("[] \t\r\n") for parts in braces.values.values() for part in parts)
        if empty and not self.stack and not has_strays and not _first(braces, ("error",)):  # as in {"detections": []}
            self.found.says_none = True
            return
        self.strays.append((braces.start, stop))
        if self.stack and not self.stack[-1].inner_label:
            self.stack[-1].inner_label = "".join(self._labels(braces)[:1])

    def _add(self, item: _Open, stop: int) -> None:
        found, span = self.found, (item.start, stop)
        boxes, points = (_first(item, (key,)) if key else [] for key in (self.box_key, self.point_key))
        count, labels = max(len(boxes), len(points)), self._labels(item) or [item.inner_label]
        doubt = ""
        if item.parts:
            doubt = f"{item.parts[0][0]!r:.40} has no key"
        elif not count or not all(part["flat"] for part in boxes + points):
            doubt = f"expected one {self.wanted} with one list of numbers"
        elif len(labels) not in (1, count) or (boxes and points and len(boxes) != len(points)):
            doubt = "its lists differ in length"
        if doubt := item.doubt or doubt:
            return found.fault(item.start, f"this object is damaged: {doubt}", stop)
        found.accounted += [part.span() for part in boxes + points]
        scores = [word for part in _first(item, self.score_keys) for word in _words(part)]
        for i in range(count):
            label, place = labels[i % len(labels)], len(found.labels)
            own = span if count == 1 else (boxes or points)[i].span()
            kept = bool(boxes) and found.box(own, _words(boxes[i]), label, clip=True)
            if points:
                found.point(own, _words(points[i]), label, of_last=kept)
            if len(found.labels) > place:
                self.unlabelled += [place] * (not label)
                if len(scores) in (1, count) and math.isfinite(score := _score(scores[i % len(scores)])):
                    found.scores[place] = score
        return None

    def _labels(self, braces: _Open, named: bool = False) -> list[str]:
        """By a usual key or one like it, or else the first string that is neither a mask nor a score."""
        parts = _first(braces, self.label_keys)
        if not parts and not named:
            strings = [key for key, own in braces.values.items() if own and own[0][0][0] in "\"'"]
            others = [key for key in strings if key != "mask" and key not in self.score_keys]
            parts = _first(braces, (*filter(_NAMING.search, others), *others))
        labels = []
        for part in parts:
            inner = _PART.finditer(self.text, part.start() + 1, part.end() - 1) if part["flat"] else [part]
            for word in inner:
                labels.append(_text(word) if word["text"] else word[0])
                if word["double"] or word["single"]:
                    self.found.accounted.append(word.span())
                elif word[0][0] in "\"'":
                    braces.doubt = "its label is not closed"
        return labels


def _first(braces: _Open, keys: tuple[str, ...]) -> list[Part]:
    for key in keys:
        if (parts := braces.values.get(key)) and parts[0][0] not in ("null", "None", "[]"):
            return parts
    return []


def _words(part: Part) -> list[str]:
    return [word.strip("\"' \t\r\n") for word in part[0].strip("[]").split(",") if word.strip()]


def _score(word: str) -> float:
    return number(word[:-1]) / 100 if word.endswith("%") else number(word)


def _text(part: Part) -> str:
    if not (part["double"] or part["single"]):
        return part["text"]
    text = part["text"][1:-1]
    if "\\" in text:
        with suppress(ValueError):  # an escape that JSON lacks stays as it is
            as_json = re.sub(r'\\.|"', lambda found: {"\\'": "'", '"': '\\"'}.get(found[0], found[0]), text)
            return str(json.loads(f'"{as_json}"', strict=False))
    return text
