"""The model's answer in a line. The truth often stands beside it, and never stands in for it."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from .. import formats
from .._base.errors import Errors
from ..columns._objects import Objects
from ..formats._convert import Resizing
from ._lines import Line, Record, read_records
from ._terminal import note

_ANSWERS = ("answer", "response", "predict", "text")
TRUTHS = ("suffix", "completion", "messages")  # where an export has its answers
_EXPORTED = {*Line.__struct_fields__, *TRUTHS, "prompt", "solution", "images"}


class Answers:
    """The truth is read only where no line of the file has anything else that could be an answer."""

    def __init__(self, path: Path, key: str | None, spec: formats.Format, resizing: Resizing) -> None:
        self._parse: Callable[..., Objects] = partial(formats.from_text, name=spec, **resizing._asdict())
        self._read: Counter[str] = Counter()
        self._counts: Counter[str] = Counter()
        self._is_export = key is None and not _has(path, _ANSWERS)
        self._keys = (key,) if key else TRUTHS if self._is_export else _ANSWERS
        if key and not _has(path, self._keys):
            raise ValueError(f'No line of {path} has the key "{key}".')
        for place, record in read_records(path) if self._is_export else ():
            for other, value in record.items():
                if other not in _EXPORTED and (value is None or any(map(self._is_answer, _strings(value)))):
                    raise ValueError(
                        f'{place}: "{other}" may hold a model\'s answer. Say which key to read: --key {other}, '
                        f"or --key {next((key for key in TRUTHS if key in record), TRUTHS[0])} for an export's truth."
                    )

    def objects(self, record: Record, errors: Errors, *, width: float, height: float) -> Objects:
        text = self._text(record, errors)
        parse = partial(self._parse, text, width=width, height=height, errors=errors)
        try:
            objects = parse(logprobs=(text and record.get("logprobs")) or None)
        except ValueError:
            if errors == "raise":
                raise
            objects = parse()
            self._counts["unfit"] += 1
        self._counts["unscored" if objects.scores is None else "scored"] += len(objects)
        return objects

    def _is_answer(self, text: str) -> bool:
        found = self._parse(text, width=2000, height=2000, errors="skip")
        return bool(text.strip()) and (len(found) > 0 or not found.problems)

    def _text(self, record: Record, errors: Errors) -> str:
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
        self._counts["failed"] += 1
        return ""

    def report(self) -> None:
        if self._read and self._is_export:
            note(f"Read {_listed(self._read)}, where an export holds the truth: no line has {_listed(_ANSWERS)}.")
        elif self._read:
            note(f"Read the answers under {_listed(self._read)}.")
        if failed := self._counts["failed"]:
            note(f"{failed} lines have no answer, and count as finding nothing.")
        if unfit := self._counts["unfit"]:
            note(f'The "logprobs" of {unfit} lines do not fit their text, and were not used. See --errors raise.')
        if self._counts["scored"] and self._counts["unscored"]:
            note(f"warning: {self._counts['unscored']} objects have no score and get 1, which ranks them first.")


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
