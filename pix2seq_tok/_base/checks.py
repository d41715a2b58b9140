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
    if type(values) is np.ndarray:
        return values
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        if values.is_floating_point() and values.element_size() < 4:
            values = values.float()  # NumPy has no bfloat16
        values = values.numpy()
    try:
        return np.asarray(values)
    except (RuntimeError, TypeError):  # tensors in a list, which need gradients or are on a GPU
        if not isinstance(values, list | tuple):
            raise
        return np.asarray([as_array(value) for value in values])


def check_int(name: str, value: Any, least: int, most: int = MAX_LENGTH) -> int:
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
    if type(value) is int and 0 < value < 2**53:
        return value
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


def image_sides(name: str, value: Any, out: Floats) -> list[float]:
    """Check one width or height, or one a row, and copy them to `out`."""
    array = as_array(value)
    if array.ndim == 0:
        out[:] = side = image_side(name, array.item())
        return [side] * len(out)
    if array.shape != out.shape:
        raise ValueError(f"{name} has shape {array.shape} for {len(out)} row(s). Pass one number, or one a row.")
    sides: list[float] = array.tolist()
    if array.dtype.kind not in "iu" or array.min(initial=1) <= 0:
        sides = [image_side(f"{name} of row {row}", side) for row, side in enumerate(sides)]
    out[:] = sides
    return sides
