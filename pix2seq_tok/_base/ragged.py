"""Rows of unequal length, held as one flat array and the offsets at which rows start."""

import numpy as np

from .checks import Ints


def lengths(bounds: Ints) -> Ints:
    """As `np.diff`, which on one image's few rows costs three times as much."""
    return bounds[1:] - bounds[:-1]


def offsets(sizes: Ints | list[int]) -> Ints:
    """Where each row starts, and at the end the total."""
    result = np.zeros(len(sizes) + 1, np.int64)
    result[1:] = sizes
    np.add.accumulate(result, out=result)
    return result


def owners(bounds: Ints) -> Ints:
    """The row of each item."""
    return np.arange(len(bounds) - 1).repeat(lengths(bounds))


def ranks(bounds: Ints) -> Ints:
    """Each item's position within its row."""
    return np.arange(bounds[-1]) - bounds[:-1].repeat(lengths(bounds))


def take(bounds: Ints, rows: Ints) -> tuple[Ints, Ints]:
    """The items of the chosen rows, and their new offsets."""
    starts = bounds[rows]
    sizes = bounds[rows + 1] - starts
    taken = offsets(sizes)
    return np.arange(taken[-1]) + (starts - taken[:-1]).repeat(sizes), taken
