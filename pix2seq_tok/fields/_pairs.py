"""What the fields of (x, y) pairs share."""

from typing import Literal

import numpy as np

from .._base import ragged
from .._base.checks import Bools, Floats, Ints
from ..columns import Rings
from ..grammar import Slot
from ._field import Run

MAX_PAIRS = 4096  # joints, or vertices of a polygon of fixed size

PairOrder = Literal["xy", "yx"]


def pair(name: str, order: str, role: str) -> list[Slot]:
    slots = [Slot.x(f"{name} x", role=role), Slot.y(f"{name} y", role=role)]
    return slots if order == "xy" else slots[::-1]


def in_order(xy: Floats, order: str) -> Floats:
    """An array of pairs from x first to `order`, or back."""
    if order[0] == "x":
        return xy
    flat, swapped = xy.ravel(), np.empty(xy.size)
    swapped[0::2], swapped[1::2] = flat[1::2], flat[0::2]
    return swapped.reshape(xy.shape)


def ring_run(rings: Rings, order: str, pair_slots: Ints, tail_slots: Ints, tail_lengths: Ints) -> Run:
    """Each ring's vertices in the slots from its `pair_slots` on, and then a tail of slots from `tail_slots` on."""
    lengths = np.column_stack([2 * ragged.lengths(rings.ring_bounds), tail_lengths])
    ends = ragged.offsets(lengths.ravel())
    is_pair = np.repeat(np.tile([True, False], len(lengths)), lengths.ravel())
    values = np.zeros(ends[-1])
    values[is_pair] = in_order(rings.vertices, order).ravel()
    slots = np.repeat(np.column_stack([pair_slots, tail_slots]).ravel(), lengths.ravel())
    slots += (np.arange(ends[-1]) - np.repeat(ends[:-1], lengths.ravel())) & 1  # no tail is longer than two
    return Run(values, slots, ends[2 * rings.object_bounds])


def run_rings(run: Run, order: str, is_pair: Bools) -> tuple[Rings, Ints]:
    """The rings that other tokens or the ends of objects divide a run into, and the first slot of each."""
    begins = is_pair.copy()
    begins[1:] &= ~is_pair[:-1]
    begins[run.offsets[:-1]] = True
    starts, vertices = np.flatnonzero(begins), in_order(run.values[is_pair].reshape(-1, 2), order)
    ring_bounds = np.append(np.flatnonzero(begins[is_pair]) // 2, len(vertices))
    return Rings(vertices, ring_bounds, np.searchsorted(starts, run.offsets)), run.slots[starts]
