"""Operations on a column's bare values: an array, a list or rings, with one entry an object."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._base.checks import Ints
from ._rings import Rings


def count(values: Any) -> int:
    return len(values.object_bounds) - 1 if isinstance(values, Rings) else len(values)


def value_count(values: Any) -> int:
    """About how many numbers or characters they hold."""
    if isinstance(values, list):
        return len(values) + sum(map(len, values))
    return int(values.vertices.size if isinstance(values, Rings) else values.size)


def take(values: Any, chosen: Ints) -> Any:
    if isinstance(values, list):
        return [values[i] for i in chosen]
    return values.take(chosen) if isinstance(values, Rings) else values[chosen]


def span(values: Any, start: int, stop: int) -> Any:
    """A copy of consecutive entries."""
    if isinstance(values, Rings):
        rings = values.span(start, stop)
        return rings._replace(vertices=rings.vertices.copy())
    return values[start:stop].copy()


def join_values(parts: Sequence[Any]) -> Any:
    if isinstance(parts[0], list):
        return [entry for part in parts for entry in part]
    return Rings.join(parts) if isinstance(parts[0], Rings) else np.concatenate(parts)


def equal(values: Any, others: Any) -> bool:
    if isinstance(values, Rings):
        return all(map(np.array_equal, values, others))
    if isinstance(values, list):
        return bool(values == others)
    return np.array_equal(values, others) or not len(values) + len(others)


def summary(values: Any) -> str:
    if isinstance(values, Rings):
        return f"{len(values.ring_bounds) - 1} rings, {len(values.vertices)} vertices"
    if isinstance(values, np.ndarray) and values.ndim > 1 and values[:1].size > 5:
        return f"shape {values.shape}"
    first = values[:4] if isinstance(values, list) else values[:4].round(2).tolist()
    return str(first) if len(values) <= 4 else f"{str(first)[:-1]}, ...]"
