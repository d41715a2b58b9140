"""Randomness from one integer. Checkpoints depend on every number here: change none of them.

A stream is SplitMix64 started from a hash of (seed, purpose), and its draws are addressed by number.
"""

import operator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .checks import Floats, Ints, as_array
from .jit import kernel, light_kernel

Seeds = NDArray[np.uint64]

# Each purpose has its own stream, so that turning one choice on never moves another.
ORDER, TRUNCATION, FIRST_VERTEX, NOISE, CORRUPTION, MASKING, SECOND_TEXT, TEXT_DROPOUT, SPLIT = range(9)

_STEP = np.uint64(0x9E3779B97F4A7C15)
_FIRST = np.uint64(0xBF58476D1CE4E5B9)
_SECOND = np.uint64(0x94D049BB133111EB)


@light_kernel
def draw(stream: Any, number: int) -> Any:
    """The stream's 64 bits at `number`. Drawn from a seed at a purpose, they name a stream."""
    z = stream + np.uint64(number + 1) * _STEP
    z = (z ^ (z >> np.uint64(30))) * _FIRST
    z = (z ^ (z >> np.uint64(27))) * _SECOND
    return z ^ (z >> np.uint64(31))


@light_kernel
def below(stream: Any, number: int, limit: int) -> int:
    """An integer in [0, limit), for a limit under 2**32."""
    result: Any = np.int64(((draw(stream, number) >> np.uint64(32)) * np.uint64(limit)) >> np.uint64(32))
    return result  # type: ignore[no-any-return]


@light_kernel
def uniform(stream: Any, number: int) -> float:
    """A float in [0, 1)."""
    return float(draw(stream, number) >> np.uint64(11)) * 2.0**-53


@light_kernel
def shuffle(items: Ints, stream: Any) -> None:
    """Fisher-Yates, in place."""
    for i in range(1, len(items)):
        j = below(stream, i, i + 1)
        items[i], items[j] = items[j], items[i]


@kernel
def uniforms(seeds: Seeds, purpose: int, counts: Ints) -> Floats:
    """The first `counts[i]` floats of each seed's stream, end to end."""
    values = np.empty(counts.sum())
    at = 0
    for row in range(len(seeds)):
        stream = draw(seeds[row], purpose)
        for number in range(counts[row]):
            values[at] = uniform(stream, number)
            at += 1
    return values


def derive(seed: int, *path: int) -> int:
    """A new seed for a path such as (epoch, index)."""
    for part in path:
        seed = int(draw(np.uint64(draw(np.uint64(seed), 0)), part))
    return seed


def as_seeds(seeds: Any, rows: int) -> Seeds:
    """Check one seed a row."""
    if type(seeds) is list and len(seeds) == rows == 1 and type(seeds[0]) is int and 0 <= seeds[0] < 2**64:
        return np.array(seeds, np.uint64)  # the seed of `encode`, in half the time
    if hasattr(seeds, "detach"):
        seeds = as_array(seeds)
    try:
        if isinstance(seeds, np.ndarray) and seeds.dtype.kind in "iu" and seeds.min(initial=0) >= 0:
            array = seeds.astype(np.uint64)
        else:
            array = np.fromiter(map(operator.index, seeds), np.uint64)
    except (TypeError, OverflowError):
        raise ValueError(f"Expected one seed a row, each an integer from 0 to 2**64 - 1; got {seeds!r:.80}.") from None
    if array.shape != (rows,):
        raise ValueError(f"Got {array.size} seeds for {rows} rows. Pass one seed a row.")
    return array
