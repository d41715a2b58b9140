"""The grammar of JSON lists: Qwen2.5-VL, Qwen3-VL and Gemini. Models break JSON, so it is scanned."""

import json
import re
from typing import Any

import msgspec

from ._items import Found, Item, number

_LABEL_KEYS = ("label", "name", "category", "class", "class_name", "object", "text", "text_content", "description")
_STRING = r""""(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'"""
_PART = re.compile(rf"""["']([^"'\n{{}}]{{1,64}})["']\s*:\s*({_STRING}|\[[^\[\]{{}}]*\]|[-\d.]*)|[{{}}]""")


class _Braces(msgspec.Struct, gc=False):
    """An object that is being scanned, and how many items and strays there were before it."""

    position: int
    items: int
    strays: int
    values: dict[str, str] = {}
    inner_label: str = ""
    repeated: bool = False


class JsonList:
    empty = "[]"

    def __init__(self, box_key: str, point_key: str | None = None) -> None:
        self.box_key, self.point_key = box_key, point_key
        self._keys = [key for key in (box_key, point_key) if key]
        fields = [("box", list[float]), ("label", str)]
        plain: Any = msgspec.defstruct("Plain", fields, rename={"box": box_key}, forbid_unknown_fields=True, gc=False)
        self._decode = msgspec.json.Decoder(list[plain]).decode

    def read(self, text: str, found: Found) -> None:
        if not self._read_plain(text, found):
            found.reset()
            self._scan(text, found)

    def _read_plain(self, text: str, found: Found) -> bool:
        """The usual answer, one sound list of labelled boxes, several times faster than a scan."""
        start, stop = text.find("["), text.rfind("]") + 1
        try:
            items = self._decode(text[start:stop])
        except (msgspec.DecodeError, UnicodeError):
            return False
        whole = text.count("{") == len(items) == text.count(self.box_key)
        return whole and all(found.box(0, item.box, item.label) for item in items)

    def _scan(self, text: str, found: Found) -> None:
        stack: list[_Braces] = []
        strays: list[int] = []  # objects without coordinates, unless they turn out to be inside an item
        items = 0
        for part in _PART.finditer(text):
            if part[0] == "{":
                stack.append(_Braces(part.start(), items, len(strays)))
            elif part[0] != "}" and stack:
                stack[-1].repeated |= part[1] in self._keys and part[1] in stack[-1].values
                stack[-1].values[part[1]] = part[2]
            elif part[1] in self._keys:
                found.fault(part.start(), f"{part[1]} stands outside any {{...}}")
            elif stack:
                braces = stack.pop()
                if items == braces.items:
                    del strays[braces.strays :]
                if not braces.values.keys().isdisjoint(self._keys):
                    items += 1
                    self._add(braces, found)
                elif braces.values and items == braces.items:
                    strays.append(braces.position)
                    if stack and not stack[-1].inner_label:
                        stack[-1].inner_label = _label(braces)
        for position in strays:
            found.fault(position, f"this object has no {' or '.join(self._keys)}")
        for braces in stack[:1] + [inner for inner in stack[1:] if inner.values]:
            found.fault(braces.position, "this { is not closed, so the text may be cut short")
        if not stack and items and "[" in text[: text.find("{")] and "]" not in text[text.rfind("}") :]:
            found.fault(len(text), "the list is not closed, so the text may be cut short")

    def _add(self, braces: _Braces, found: Found) -> None:
        key = self.box_key if self.box_key in braces.values else self._keys[-1]
        written = braces.values[key]
        if braces.repeated or not written.startswith("["):
            return found.fault(braces.position, f"expected one {key} with one list of numbers")
        values = [number(word.strip("\"' \t\r\n")) for word in written[1:-1].split(",") if word.strip()]
        (found.box if key == self.box_key else found.point)(braces.position, values, _label(braces))
        return None

    def write(self, items: list[Item]) -> str:
        listed = [
            {self.box_key if len(numbers) == 4 else self.point_key: numbers} | ({"label": label} if label else {})
            for label, (numbers,), _ in items
        ]
        # Escaped, or a label such as "<|im_end|>" would be a control token to the model.
        return json.dumps(listed, ensure_ascii=False).replace("<", "\\u003c")


def _label(braces: _Braces) -> str:
    """By a usual key, or else the first string that is not a mask."""
    values = braces.values
    named = [values[key] for key in _LABEL_KEYS if values.get(key, "")[:1] not in ("", "[")]
    written = next(iter(named or (v for key, v in values.items() if v[:1] in ('"', "'") and key != "mask")), None)
    if written is None:
        return braces.inner_label
    try:
        return str(json.loads(written, strict=False)) if written[0] == '"' else written.strip("'")
    except ValueError:
        return written[1:-1]
