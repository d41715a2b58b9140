"""The syntax of a JSON list."""

import json
import re
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, ClassVar

import msgspec
import numpy as np

from . import _patterns as patterns
from ._found import Found
from ._json_scan import Scan
from ._numbers import Scale
from ._syntax import Item, Labels, Shape, Syntax

_DATA = re.compile(r"""[\d{}"']""")  # what prose round a plain list does not hold
_ANY_STRING = r'"([^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*"'
_IS_BRACE = bytes(byte in b"{}" for byte in range(256))


class Json(Syntax, frozen=True, kw_only=True, tag="json"):
    """A list of objects with these keys, as in `[{"bbox_2d": [1, 2, 3, 4], "label": "cat"}]`.

    An empty `box_key` or `point_key` leaves that shape out. Other usual keys are read for a label and a score too.
    Scores are never written.
    """

    box_key: str = "bbox_2d"
    point_key: str = ""
    label_key: str = "label"
    score_key: str = "confidence"

    _empty: ClassVar[str] = "[]"
    _escapes: ClassVar[bool] = True

    def __post_init__(self) -> None:
        keys = [*self._keys.values(), self.label_key, self.score_key]
        if not self._keys or not all(isinstance(key, str) and key for key in keys) or len(set(keys)) < len(keys):
            raise ValueError(f"Json needs a box_key or a point_key, and keys that differ; got {keys}.")

    @cached_property
    def _keys(self) -> dict[Shape, str]:
        keys: dict[Shape, str] = {"boxes": self.box_key, "points": self.point_key}
        return {shape: key for shape, key in keys.items() if key}

    @property
    def _shapes(self) -> tuple[Shape, ...]:
        return tuple(self._keys)

    @cached_property
    def _decode(self) -> Callable[[str], Any]:
        fields = [("box", tuple[int, int, int, int]), ("label", str)]
        names = {"box": self.box_key, "label": self.label_key}
        plain: Any = msgspec.defstruct("Plain", fields, rename=names, forbid_unknown_fields=True, gc=False)
        return msgspec.json.Decoder(list[plain]).decode

    def _marks(self, text: str) -> bool:
        return any(key in text for key in self._keys.values())

    def _read_plain(self, text: str, found: Found) -> bool:
        start = text.find("[")
        stop = text.rfind("]") + 1
        if not self.box_key or _DATA.search(text, 0, start) or _DATA.search(text, stop):
            return False
        listed = text[start:stop]
        try:
            items = self._decode(listed)
        except (msgspec.DecodeError, UnicodeError):
            return False
        left, top = found.scale.low
        right, bottom = found.scale.high
        boxes: list[float] = []
        for item in items:
            x1, y1, x2, y2 = item.box
            if not (left <= x1 <= x2 <= right and top <= y1 <= y2 <= bottom):
                return False
            boxes += item.box

        # The decoder gives no positions. Where no key repeats and no label holds a brace, the braces are the spans.
        is_brace = np.frombuffer(text.encode("ascii", "replace").translate(_IS_BRACE), bool)
        spans = is_brace.nonzero()[0]
        if not items or len(spans) != 2 * len(items) or listed.count(":") != 2 * len(items):
            return False
        spans[1::2] += 1
        found.boxes = boxes
        found.labels = [item.label for item in items]
        found.spans = spans
        return True

    def _read(self, text: str, found: Found) -> None:
        Scan(text, found, self.box_key, self.point_key, self.label_key, self.score_key).run()

    def _write(self, items: list[Item], scale: Scale) -> str:
        heads = {4: _head(self.box_key), 2: _head(self.point_key)}  # by the count of numbers
        tails = {label: self._tail(label) for label in {item.label for item in items}}
        objects = []
        for item in items:
            [bins] = item.rings
            objects.append(heads[len(bins)] + ", ".join(map(scale.spell, bins)) + tails[item.label])
        return f"[{', '.join(objects)}]"

    def _tail(self, label: str) -> str:
        """What stands after an object's numbers."""
        return f"], {_quoted(self.label_key)}: {_quoted(label)}}}" if label else "]}"

    def _constraint(self, labels: Labels, shapes: Sequence[Shape], scale: Scale) -> dict[str, Any]:
        pair_counts = {self._keys[shape]: 2 if shape == "boxes" else 1 for shape in shapes}
        if scale.rule.decimals or "<" in "".join(labels or ()):  # a schema can fix neither decimals nor an escape
            return {"regex": self._pattern(labels, pair_counts, scale)}
        options = [self._schema(labels, key, pairs, scale) for key, pairs in pair_counts.items()]
        return {"json": {"type": "array", "items": options[0] if len(options) == 1 else {"anyOf": options}}}

    def _pattern(self, labels: Labels, pair_counts: dict[str, int], scale: Scale) -> str:
        pair = ", ".join(patterns.coordinates(scale))
        heads = [patterns.literal(_head(key)) + ", ".join([pair] * pairs) for key, pairs in pair_counts.items()]
        if labels is None:
            tails = [rf"\](, {patterns.literal(_quoted(self.label_key))}: {_ANY_STRING})?\}}"]
        else:
            tails = [patterns.literal(self._tail(label)) for label in labels]
        one = patterns.either(heads) + patterns.either(tails)
        return rf"\[({patterns.several(one, ', ')})?\]"

    def _schema(self, labels: Labels, key: str, pairs: int, scale: Scale) -> dict[str, Any]:
        """Of one object, with this many pairs of numbers under the key."""
        numbers: dict[str, Any] = {"type": "array", "items": _integer_schema(min(scale.low), max(scale.high))}
        axes = list(map(_integer_schema, scale.low, scale.high))
        if axes[0] != axes[1]:  # not every engine follows this
            numbers["prefixItems"] = axes * pairs
        properties = {key: numbers | {"minItems": 2 * pairs, "maxItems": 2 * pairs}}
        required = [key]
        if labels is None:
            properties[self.label_key] = {"type": "string"}
        elif any(labels):
            properties[self.label_key] = {"type": "string", "enum": list(labels)}
            required.append(self.label_key)
        return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def _integer_schema(low: int, high: int) -> dict[str, Any]:
    return {"type": "integer", "minimum": low, "maximum": high}


def _head(key: str) -> str:
    """What stands before an object's numbers."""
    return f"{{{_quoted(key)}: ["


def _quoted(text: str) -> str:
    # Escaped, or a label such as "<|im_end|>" would be a control token to the model.
    return json.dumps(text, ensure_ascii=False).replace("<", "\\u003c")
