"""The model's answer in a line. The truth often stands beside it, and never stands in for it."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from ..._base.errors import Errors, Problem, naming
from ...columns import Objects
from ...tokenizer import Tokenizer
from .._answer import message_text
from .._convert import from_text
from .._format import Format
from ._lines import WRITTEN_KEYS, Record, read_records

TRUTH_KEYS = ("suffix", "completion", "messages")  # where an export has its answers
NO_ANSWER = Problem(0, "the line has no answer")

_MODEL_KEYS = ("answer", "response", "predict")
_ANSWER_KEYS = (*_MODEL_KEYS, "text")  # "text" may be a prompt too, so it yields to the others
_TRIAL_SIDE = 2000  # pixels, for trying whether a text is an answer at all


class AnswerReader:
    """Finds the key of a file's answers, and reads each. The truth is read only where nothing else could be an answer.

    Attributes:
        errors: As it was given. By default it is "raise" for a token file's ids and "skip" for a model's answers.
    """

    def __init__(self, path: Path, spec: Format | Tokenizer, key: str | None, errors: Errors | None) -> None:
        self._spec = spec
        self._keys_read: Counter[str] = Counter()
        self._counts: Counter[str] = Counter()

        file_keys: set[str] = set()
        holds_ids = False
        for _, record in read_records(path):
            file_keys.update(record)
            holds_ids |= _is_ids(record.get(key or "ids"))
        if key and key not in file_keys:
            raise ValueError(f'No line of {path} has the key "{key}".')
        self._reads_ids = isinstance(spec, Tokenizer) and holds_ids and bool(key or file_keys.isdisjoint(_MODEL_KEYS))
        self._reads_truth = not key and not self._reads_ids and file_keys.isdisjoint(_ANSWER_KEYS)
        self.errors: Errors = errors or ("raise" if self._reads_ids else "skip")

        self._keys: tuple[str, ...] = _ANSWER_KEYS
        if key or self._reads_ids:
            self._keys = (key or "ids",)
        elif self._reads_truth:
            self._keys = TRUTH_KEYS
            self._refuse_hidden_answers(path)

    def objects(self, record: Record, *, width: float, height: float) -> Objects:
        """The objects in a line's answer. A request that failed finds nothing, and is a problem."""
        key = self._key_of(record)
        answer = None if key is None else record[key]
        size: dict[str, Any] = {"width": width, "height": height}
        if key and isinstance(self._spec, Tokenizer) and (_is_ids(answer) or (self._reads_ids and answer == [])):
            self._keys_read[key] += 1
            return self._spec.decode(msgspec.convert(answer, list[int], strict=False), errors=self.errors, **size)

        with naming(f'"{key}"'):
            text = message_text(answer)
        if key is None or text is None:
            if self.errors == "raise":
                raise ValueError('it has no answer. Pass errors="skip" to count it as finding nothing.')
            self._counts["failed"] += 1
            return with_problem(Objects(**size), NO_ANSWER.message)
        self._keys_read[key] += 1

        logprobs = (record.get("logprobs") or None) if text else None
        try:
            objects = from_text(text, self._spec, errors=self.errors, logprobs=logprobs, **size)
        except ValueError:
            if self.errors == "raise" or logprobs is None:
                raise
            objects = from_text(text, self._spec, errors=self.errors, **size)
            self._counts["bad logprobs"] += 1
        self._counts["unscored" if objects.scores is None else "scored"] += len(objects)
        return objects

    def notes(self) -> list[str]:
        notes = []
        counts = self._counts
        if self._keys_read and self._reads_truth:
            notes.append(
                f"Read {_listed(self._keys_read)}, where an export holds the truth: "
                f"no line has {_listed(_ANSWER_KEYS)}."
            )
        elif self._keys_read and not self._reads_ids:
            notes.append(f"Read the answers under {_listed(self._keys_read)}.")
        if counts["failed"]:
            notes.append(f"{counts['failed']} lines have no answer, and count as finding nothing.")
        if counts["bad logprobs"]:
            notes.append(
                f'The "logprobs" of {counts["bad logprobs"]} lines do not fit their text, and were not used. '
                'See errors="raise".'
            )
        if counts["scored"] and counts["unscored"]:
            notes.append(f"{counts['unscored']} objects have no score where others have one, and get 0.")
        return notes

    def _key_of(self, record: Record) -> str | None:
        keys = [key for key in self._keys if key in record]
        rivals = [key for key in keys if key != "text" and isinstance(record[key], str)]
        if len({record[key] for key in rivals}) > 1:
            raise ValueError(f'it has both "{rivals[0]}" and "{rivals[1]}". Say which is the model\'s with key=NAME.')
        if not keys and self._reads_truth:
            expected = ("ids", *_ANSWER_KEYS) if isinstance(self._spec, Tokenizer) else _ANSWER_KEYS
            raise ValueError(f"it has no {_listed(expected)}. Name the key of the answer with key=NAME.")
        return keys[0] if keys else None

    def _refuse_hidden_answers(self, path: Path) -> None:
        """Reading the truth in place of an answer under an unknown key would give a perfect score."""
        for source, record in read_records(path):
            for key in record.keys() - WRITTEN_KEYS:
                if self._may_be_answer(record[key]):
                    truth_key = next((name for name in TRUTH_KEYS if name in record), TRUTH_KEYS[0])
                    raise ValueError(
                        f'{source}: "{key}" may hold a model\'s answer. Say which key to read: key="{key}", '
                        f'or key="{truth_key}" for an export\'s truth.'
                    )

    def _may_be_answer(self, value: Any) -> bool:
        if value is None or (isinstance(self._spec, Tokenizer) and _is_ids(value)):
            return True
        for text in filter(str.strip, _strings_in(value)):
            found = from_text(text, self._spec, width=_TRIAL_SIDE, height=_TRIAL_SIDE, errors="skip")
            if len(found) or not found.problems:
                return True
        return False


def with_problem(objects: Objects, message: str) -> Objects:
    """Add a problem that has no position in a text."""
    objects.problems.append(Problem(0, message))
    return objects


def _is_ids(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and not isinstance(value[0], dict)


def _strings_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _strings_in(part)


def _listed(keys: Iterable[str]) -> str:
    return " or ".join(f'"{key}"' for key in keys)
