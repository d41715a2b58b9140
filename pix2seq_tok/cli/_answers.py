"""Which key of a line holds the model's answer. The truth often stands beside it, and never stands in for it."""

from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from .._base.errors import Errors
from ._lines import Line, Record, read_records
from ._terminal import note

_ANSWERS = ("answer", "response", "predict", "text")
TRUTHS = ("suffix", "completion", "messages")  # where an export has its answers
_EXPORTED = {*Line.__struct_fields__, *TRUTHS, "prompt", "images"}


class Answers:
    """The truth is read only where no line of the file has anything else that could be an answer."""

    def __init__(self, path: Path, key: str | None, is_answer: Callable[[str], bool]) -> None:
        self._read: Counter[str] = Counter()
        self._failed = 0
        self._is_export = key is None and not _has(path, _ANSWERS)
        self._keys = (key,) if key else TRUTHS if self._is_export else _ANSWERS
        if key and not _has(path, self._keys):
            raise ValueError(f'No line of {path} has the key "{key}".')
        for place, record in read_records(path) if self._is_export else ():
            for other, value in record.items():
                if other not in _EXPORTED and (value is None or any(map(is_answer, _strings(value)))):
                    raise ValueError(
                        f'{place}: "{other}" may hold a model\'s answer. Say which key to read: --key {other}, '
                        f"or --key {next((key for key in TRUTHS if key in record), TRUTHS[0])} for an export's truth."
                    )

    def text(self, record: Record, errors: Errors) -> str:
        """The answer, which is empty where the request failed."""
        keys = [key for key in self._keys if key in record]
        rivals = [key for key in keys if key != "text" and isinstance(record[key], str)]
        if len({record[key] for key in rivals}) > 1:
            raise ValueError(f'it has both "{rivals[0]}" and "{rivals[1]}". Say which is the model\'s with --key.')
        if not keys and self._is_export:
            raise ValueError(f"it has no {_listed(_ANSWERS)}. Name the key of the answer with --key.")
        if keys and (text := text_in(record, keys[0])) is not None:
            self._read[keys[0]] += 1
            return text
        if errors == "raise":
            raise ValueError('it has no answer. Pass errors="skip" to count it as finding nothing.')
        self._failed += 1
        return ""

    def report(self) -> None:
        if self._read and self._is_export:
            note(f"Read {_listed(self._read)}, where an export holds the truth: no line has {_listed(_ANSWERS)}.")
        elif self._read:
            note(f"Read the answers under {_listed(self._read)}.")
        if self._failed:
            note(f"{self._failed} lines have no answer, and count as finding nothing.")


def text_in(record: Record, key: str) -> str | None:
    """A string, or what the assistant says at the end of a conversation."""
    value = record[key]
    match value:
        case [*_, {"role": "assistant", "content": content}] | {"role": "assistant", "content": content}:
            value = content
        case [*_, {"role": _}]:
            value = None
    match value:
        case None | str():
            return value
        case [{"type": "text", "text": str(text)}]:
            return text
    raise ValueError(f'"{key}" must hold the answer as text, got {value!r:.40}.')


def _has(path: Path, keys: tuple[str, ...]) -> bool:
    return any(key in record for _, record in read_records(path) for key in keys)


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _strings(part)


def _listed(keys: Any) -> str:
    return " or ".join(f'"{key}"' for key in keys)
