"""What annotation tools say about an object besides its class and shape."""

import keyword
import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from .._base.checks import Bools, Ints
from ..columns._objects import Objects
from ..columns._plain import Categories, TrackIds
from ..columns._store import BUILT_IN, SECONDS

_MOST_VALUES = 256  # more is free text, or a measurement
_SPELLINGS = {"true": "1", "false": "0", "unspecified": "", "__undefined__": "", "[]": "", "{}": ""}
_TAKEN = {*BUILT_IN, *SECONDS, *dir(Objects), "width", "height", "problems", "track_ids"}


def _text(value: Any) -> str:
    return "" if value is None else _plain(str(value))


@lru_cache(maxsize=1024)
def _plain(text: str) -> str:
    return _SPELLINGS.get(text.strip().lower(), re.sub(r"^(-?\d+)\.0*$", r"\1", text.strip()))


def count_stated(left_out: Counter[str], values: Mapping[str, Any]) -> None:
    """Count values that are not read. No, zero and nothing are what an absent one means, as is a score of 1."""
    for name, value in values.items():
        if _text(value) not in ("", "1" if name == "score" else "0"):
            left_out[f"values of {name!r}"] += 1


class Further(NamedTuple):
    columns: dict[str, Any]
    value_names: dict[str, list[str]]
    difficult: Bools | None


class Attributes:
    """`difficult` is kept for scores, `track_id` becomes `track_ids`, and the others become categories."""

    def __init__(self) -> None:
        self._values: dict[str, set[str]] = defaultdict(set)
        self._rows: dict[str, dict[int, str]] = defaultdict(dict)

    def __bool__(self) -> bool:
        return bool(self._values)

    def add(self, row: int | None, attributes: Mapping[str, Any]) -> None:
        """An object of a split that is not read has no row. It still counts, so that codes agree between splits."""
        for name, value in attributes.items():
            if text := _text(value):
                self._values[name].add(text)
                if row is not None:
                    self._rows[name][row] = text

    def finish(self, count: int, left_out: Counter[str]) -> Further:
        columns: dict[str, Any] = {}
        value_names, difficult = {}, None
        for name, values in sorted(self._values.items()):
            rows, column = self._rows[name], re.sub(r"\W+", "_", name).strip("_")
            free = column.isidentifier() and not keyword.iskeyword(column) and column not in {*_TAKEN, *columns}
            if name == "track_id" and all(re.fullmatch(r"-1|\d{1,15}", value) for value in values):
                columns["track_ids"] = TrackIds.wrap(_filled(count, rows, {value: int(value) for value in values}, -1))
            elif name == "difficult":
                flags = _filled(count, rows, {value: int(value != "0") for value in values}) > 0
                difficult = flags if flags.any() else None
            elif values == {"0"}:
                continue
            elif free and values <= {"0", "1"}:
                columns[column] = Categories.wrap(_filled(count, rows, {"0": 0, "1": 1}))
                value_names[column] = ["false", "true"]
            elif free and len(values) <= _MOST_VALUES and not any(map(_MEASURED.match, values)):
                names = value_names[column] = ["", *sorted(values, key=lambda v: (v.isdecimal() * len(v), v))]
                columns[column] = Categories.wrap(_filled(count, rows, {value: i for i, value in enumerate(names)}))
            else:
                left_out[f"values of {name!r}"] += len(rows)
        return Further(columns, value_names, difficult)


_MEASURED = re.compile(r"[\[{]|-?\d*\.\d+(e-?\d+)?$")  # a list or a fraction is no category


def _filled(count: int, rows: dict[int, str], codes: dict[str, int], absent: int = 0) -> Ints:
    values = np.full(count, absent, np.int64)
    values[list(rows)] = [codes[text] for text in rows.values()]
    return values
