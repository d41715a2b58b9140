"""What the fields of (x, y) pairs share."""

from typing import Literal

import numpy as np

from .._base.checks import Bools, Floats, Ints
from .._base.jit import light_kernel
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
    flat = xy.ravel()
    swapped = np.empty(xy.size)
    swapped[0::2] = flat[1::2]
    swapped[1::2] = flat[0::2]
    return swapped.reshape(xy.shape)


def ring_run(rings: Rings, order: str, pair_slots: Ints, tail_slots: Ints, tail_lengths: Ints) -> Run:
    """Each ring's vertices in the slots from its `pair_slots` on, and then a tail of slots from `tail_slots` on."""
    values, slots, ends = _interleaved(
        in_order(rings.vertices, order).ravel(), rings.ring_bounds, pair_slots, tail_slots, tail_lengths
    )
    return Run(values, slots, ends[rings.object_bounds])


@light_kernel
def _interleaved(
    xy: Floats, bounds: Ints, pair_slots: Ints, tail_slots: Ints, tail_lengths: Ints
) -> tuple[Floats, Ints, Ints]:
    total = len(xy) + tail_lengths.sum()
    ends = np.zeros(len(bounds), np.int64)
    values = np.empty(total)
    slots = np.empty(total, np.int64)
    for ring in range(len(bounds) - 1):
        own = xy[2 * bounds[ring] : 2 * bounds[ring + 1]]
        first = pair_slots[ring]
        ends[ring + 1] = ends[ring] + len(own) + tail_lengths[ring]
        ring_values = values[ends[ring] : ends[ring + 1]]
        ring_slots = slots[ends[ring] : ends[ring + 1]]
        for at in range(len(own)):
            ring_values[at] = own[at]
            ring_slots[at] = first + (at & 1)
        for at in range(tail_lengths[ring]):
            ring_values[len(own) + at] = 0
            ring_slots[len(own) + at] = tail_slots[ring] + at
    return values, slots, ends


def run_rings(run: Run, order: str, is_pair: Bools) -> tuple[Rings, Ints]:
    """The rings that other tokens or the ends of objects divide a run into, and the first slot of each."""
    begins = is_pair.copy()
    begins[1:] &= ~is_pair[:-1]
    begins[run.offsets[:-1]] = True
    starts = np.flatnonzero(begins)
    vertices = in_order(run.values[is_pair].reshape(-1, 2), order)
    ring_bounds = np.append(np.flatnonzero(begins[is_pair]) // 2, len(vertices))
    return Rings(vertices, ring_bounds, np.searchsorted(starts, run.offsets)), run.slots[starts]
