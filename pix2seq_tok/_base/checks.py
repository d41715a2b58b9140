"""Turning what callers pass into arrays and numbers, or into an error that says why not."""

import operator
from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]

MAX_LENGTH = 2**24
MAX_VOCAB = 2**24


def as_array(values: Any) -> NDArray[Any]:
    """View a list, an array or a tensor on any device as an array, without importing torch."""
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        if values.is_floating_point() and values.element_size() < 4:
            values = values.float()  # NumPy has no bfloat16
        values = values.numpy()
    return np.asarray(values)


def whole(name: str, value: Any, least: int, most: int = MAX_LENGTH) -> int:
    """Check an integer argument."""
    try:
        number = operator.index(value)
    except TypeError:
        raise ValueError(f"{name} must be an integer, got {value!r}.") from None
    if not least <= number <= most:
        raise ValueError(f"{name} must be at least {least} and at most {most:,}, got {number}.")
    return number


def one_of(name: str, value: Any, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def image_side(name: str, value: Any) -> float:
    """Check a width or a height. A whole number comes back as an int, so that it can size an image."""
    try:
        side = float(value)
    except (TypeError, ValueError):
        raise ValueError(f"{name} must be one number, got {value!r}.") from None
    if not 0 < side < np.inf:
        raise ValueError(
            f"{name} must be positive and finite, got {value}. "
            f"Pass the image's {name} in pixels, or 1 for normalized coordinates."
        )
    return int(side) if side.is_integer() else side
