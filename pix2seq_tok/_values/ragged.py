"""Rows of unequal length, held as one flat array and the offsets at which rows start."""

import numpy as np

from .checks import Ints


def offsets(lengths: Ints | list[int]) -> Ints:
    """Where each row starts, and at the end the total."""
    result = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=result[1:])
    return result


def owners(bounds: Ints) -> Ints:
    """The row of each item."""
    return np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))


def ranks(bounds: Ints) -> Ints:
    """Each item's position within its row."""
    return np.arange(bounds[-1]) - np.repeat(bounds[:-1], np.diff(bounds))


def take(bounds: Ints, rows: Ints) -> tuple[Ints, Ints]:
    """The items of the chosen rows, and their new offsets."""
    lengths = bounds[rows + 1] - bounds[rows]
    taken = offsets(lengths)
    return np.arange(taken[-1]) + np.repeat(bounds[rows] - taken[:-1], lengths), taken
