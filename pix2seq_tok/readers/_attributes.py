"""What annotation tools say about an object besides its class and shape."""

import keyword
import math
import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from .._base.checks import Bools, Floats, Ints
from ..columns import BUILT_IN, Categories, Objects, TrackIds

_MAX_CATEGORIES = 256  # more different values are free text, or a measurement
_SPELLINGS = {"true": "1", "false": "0", "unspecified": "", "__undefined__": "", "[]": "", "{}": ""}
_RESERVED_NAMES = {*BUILT_IN, *dir(Objects), "width", "height", "problems", "track_ids", "file_areas", "rle_masks"}
_LIST_OR_FRACTION = re.compile(r"[\[{]|-?\d*\.\d+(e-?\d+)?$")
_TRACK_ID = re.compile(r"-1|\d{1,15}")


def count_unread(left_out: Counter[str], values: Mapping[str, Any]) -> None:
    """Count values that are not read. No, zero and nothing are what an absent one means."""
    for name, value in values.items():
        if _as_text(value) not in ("", "0"):
            left_out[f"values of {name!r}"] += 1


def as_score(value: Any, left_out: Counter[str]) -> float:
    """A score that may be written as text, or NaN for none."""
    if value is None:
        return math.nan
    try:
        score = float(value)
    except (TypeError, ValueError, OverflowError):
        score = math.nan
    if math.isfinite(score):
        return score
    count_unread(left_out, {"score": value})
    return math.nan


def score_column(scores: Floats, left_out: Counter[str]) -> dict[str, Floats]:
    """The column `scores`, if every object has one. Tools write a score of 1 where they have none."""
    informative = ~np.isnan(scores) & (scores != 1)
    if informative.any() and not np.isnan(scores).any():
        return {"scores": scores}
    left_out["values of 'score'"] += int(informative.sum())
    return {}


class AttributeColumns(NamedTuple):
    columns: dict[str, Any]
    value_names: dict[str, list[str]]
    difficult: Bools | None


class Attributes:
    """`difficult` is kept for scores, `track_id` becomes `track_ids`, and the others become categories."""

    def __init__(self) -> None:
        self._values: dict[str, set[str]] = defaultdict(set)
        self._by_object: dict[str, dict[int, str]] = defaultdict(dict)

    def __bool__(self) -> bool:
        return bool(self._values)

    def add(self, index: int | None, attributes: Mapping[str, Any]) -> None:
        """An object of a split that is not read has no index. It still counts, so that codes agree between splits."""
        for name, value in attributes.items():
            if text := _as_text(value):
                self._values[name].add(text)
                if index is not None:
                    self._by_object[name][index] = text

    def finish(self, count: int, left_out: Counter[str]) -> AttributeColumns:
        columns: dict[str, Any] = {}
        value_names = {}
        difficult = None
        for name, values in sorted(self._values.items()):
            by_object = self._by_object[name]
            column = re.sub(r"\W+", "_", name).strip("_")
            is_free = column.isidentifier() and not keyword.iskeyword(column)
            is_free = is_free and column not in _RESERVED_NAMES and column not in columns
            if name == "track_id" and all(map(_TRACK_ID.fullmatch, values)):
                track_ids = _coded(count, by_object, {value: int(value) for value in values}, absent=-1)
                columns["track_ids"] = TrackIds.wrap(track_ids)
            elif name == "difficult":
                flags = _coded(count, by_object, {value: int(value != "0") for value in values}) > 0
                difficult = flags if flags.any() else None
            elif values == {"0"}:
                continue
            elif is_free and values <= {"0", "1"}:
                columns[column] = Categories.wrap(_coded(count, by_object, {"0": 0, "1": 1}))
                value_names[column] = ["false", "true"]
            elif is_free and len(values) <= _MAX_CATEGORIES and not any(map(_LIST_OR_FRACTION.match, values)):
                names = ["", *sorted(values, key=numbers_in_order)]
                columns[column] = Categories.wrap(_coded(count, by_object, {name: i for i, name in enumerate(names)}))
                value_names[column] = names
            else:
                left_out[f"values of {name!r}"] += len(by_object)
        return AttributeColumns(columns, value_names, difficult)


def numbers_in_order(name: str) -> tuple[int, str]:
    """A key that sorts names alphabetically, and then numbers by their value."""
    return len(name) if name.isdecimal() else 0, name


def _as_text(value: Any) -> str:
    return "" if value is None else _normalized(str(value))


@lru_cache(maxsize=1024)
def _normalized(text: str) -> str:
    """Yes and no as 1 and 0, and 3.0 as 3."""
    text = text.strip()
    return _SPELLINGS.get(text.lower(), re.sub(r"^(-?\d+)\.0*$", r"\1", text))


def _coded(count: int, by_object: dict[int, str], codes: dict[str, int], absent: int = 0) -> Ints:
    values = np.full(count, absent, np.int64)
    values[list(by_object)] = [codes[text] for text in by_object.values()]
    return values
