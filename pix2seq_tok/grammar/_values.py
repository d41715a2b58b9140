"""A field's values to ids and back, by the rule of each slot.

Image r has the objects `rows[r]:rows[r + 1]` and the size `sizes[r]`. Object i's tokens are at `cursors[i]` in the
flat ids, and every kernel moves the cursors past its field. "Columns" are for a field whose slots are a plain
list, and "runs" for any other.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._base.checks import Bools, Floats, Ints
from .._base.jit import light_kernel
from ._codebook import Codebook
from ._quantizer import scaled
from ._slots import Slot
from ._table import NO_WAY, kind_of

# A rule is a row of these. The first four modes are bins of a width, a height or the diagonal, or angles.
MODE, FIRST, COUNT, PERIOD, KIND, IS_SIZE, FAR = range(7)
ALONG_X, ALONG_Y, DIAGONAL, ANGLE, NUMBER, CONSTANT = range(6)

# What writing returns. From FAULT on, it is FAULT plus the place of a value that cannot be written.
SOUND, OUTSIDE, FAULT = range(3)


def rules_for(slots: Sequence[Slot], book: Codebook) -> Floats:
    rules = []
    for i, slot in enumerate(slots):
        if slot.far and (i < 2 or (slots[i - 2].measure, slots[i - 2].axis) != (slot.measure, slot.axis)):
            raise ValueError(f"The slot {slot.name} is far, so the slot two before it must be on the same axis.")
        kind = kind_of(slot, book.names)
        mode = ANGLE if slot.measure == "angle" else NUMBER if book.is_range(kind) else CONSTANT
        if slot.source == "bins":
            mode = ("x", "y", None).index(slot.axis)
        rules.append((mode, book.first[kind], book.length(kind), slot.period, kind, slot.measure == "size", slot.far))
    return np.array(rules, np.float64)


@light_kernel
def _side(sizes: Floats, row: int, mode: int) -> Any:
    return math.sqrt(sizes[row, 0] ** 2 + sizes[row, 1] ** 2) if mode >= DIAGONAL else sizes[row, mode]


@light_kernel
def _bin(value: float, side: float, last: int, steps: Any, arithmetic: int, floor: bool) -> int:
    """Of a value from 0 to `side`."""
    real = type(steps)
    place = scaled(real(value), real(side), steps, arithmetic)
    return min(int(np.floor(place) if floor else np.rint(place)), last)


@light_kernel
def _number(value: float, mode: int, count: int, period: float) -> int:
    """Of a value that is not in bins, or -1 if it has none."""
    if mode == CONSTANT:
        return 0
    if mode == ANGLE:
        return (int(np.rint(value % period / period * count)) + count // 2) % count if math.isfinite(value) else -1
    return int(value) if 0 <= value < count and value == int(value) else -1


@light_kernel
def _value(number: int, mode: int, side: float, count: int, period: float, steps: Any, offset: float) -> Any:
    if mode <= DIAGONAL:
        real = type(steps)  # a side that float32 rounds up would put the last bin outside the image
        return min(float(real(number + offset) / steps * real(side)), side)
    return (number - count // 2) * period / count if mode == ANGLE else float(number)


@light_kernel
def write_columns(
    values: Floats,
    rules: Floats,
    rows: Ints,
    sizes: Floats,
    ids: Ints,
    cursors: Ints,
    outside: Bools,
    steps: Any,
    arithmetic: int,
    floor: bool,
) -> int:
    """`values` are (objects, slots). Objects with a value beyond the image are marked in `outside`."""
    outcome, width = SOUND, len(rules)
    for j in range(width):
        mode, first, count = int(rules[j, MODE]), int(rules[j, FIRST]), int(rules[j, COUNT])
        far, place = rules[j, FAR] != 0, np.uint64(j)  # unsigned: no check for a negative index
        for row in range(len(sizes)):
            side = _side(sizes, row, mode)
            for i in range(np.uint64(rows[row]), np.uint64(rows[row + 1])):
                value = values[i, place]
                if mode > DIAGONAL:
                    number = _number(value, mode, count, rules[j, PERIOD])
                elif far and value < values[i, j - 2]:
                    number = -1
                elif 0 <= value <= side:
                    number = _bin(value, side, count - 1, steps, arithmetic, floor)
                elif math.isfinite(value) and (value > 0 or not rules[j, IS_SIZE]):
                    number = _bin(side if value > 0 else 0.0, side, count - 1, steps, arithmetic, floor)
                    outside[i], outcome = True, OUTSIDE
                else:
                    number = -1
                if number < 0:
                    return FAULT + int(np.int64(i)) * width + j
                ids[np.uint64(cursors[i]) + place] = first + number
    cursors += width
    return outcome


@light_kernel
def write_runs(
    values: Floats,
    slots: Ints,
    offsets: Ints,
    rules: Floats,
    rows: Ints,
    sizes: Floats,
    ids: Ints,
    cursors: Ints,
    outside: Bools,
    steps: Any,
    arithmetic: int,
    floor: bool,
    step: Ints,
    places: Ints,
    entry: int,
) -> int:
    """As `write_columns`, for flat values. A negative result is -1 less an object whose slots break the grammar."""
    outcome, field, whole = SOUND, places[step[entry].max(), 0], rules.astype(np.int64)
    for row in range(len(sizes)):
        sides = (sizes[row, 0], sizes[row, 1], _side(sizes, row, DIAGONAL))
        for i in range(rows[row], rows[row + 1]):
            state, shift = entry, cursors[i] - offsets[i]
            for at in range(offsets[i], offsets[i + 1]):
                value, j = values[np.uint64(at)], np.uint64(slots[np.uint64(at)])
                state = step[np.uint64(state), np.uint64(whole[j, KIND])] if j < len(rules) else NO_WAY
                if state == NO_WAY or places[np.uint64(state), 1] != slots[np.uint64(at)]:
                    return -1 - i
                mode, count = whole[j, MODE], whole[j, COUNT]
                if mode > DIAGONAL:
                    number = _number(value, mode, count, rules[j, PERIOD])
                elif whole[j, FAR] and value < values[at - 2]:
                    number = -1
                elif 0 <= value <= sides[mode]:
                    number = _bin(value, sides[mode], count - 1, steps, arithmetic, floor)
                elif math.isfinite(value) and (value > 0 or not whole[j, IS_SIZE]):
                    number = _bin(sides[mode] if value > 0 else 0.0, sides[mode], count - 1, steps, arithmetic, floor)
                    outside[i], outcome = True, OUTSIDE
                else:
                    number = -1
                if number < 0:
                    return FAULT + at
                ids[np.uint64(at + shift)] = whole[j, FIRST] + number
            if places[state, 0] != field or not places[state, 2]:
                return -1 - i
            cursors[i] = offsets[i + 1] + shift
    return outcome


@light_kernel
def read_columns(
    cursors: Ints, ids: Ints, rules: Floats, rows: Ints, sizes: Floats, steps: Any, offset: float
) -> Floats:
    """(objects, slots), from tokens that the grammar has accepted."""
    values = np.empty((len(cursors), len(rules)))
    for j in range(len(rules)):
        mode, first, count, period = int(rules[j, MODE]), int(rules[j, FIRST]), int(rules[j, COUNT]), rules[j, PERIOD]
        place = np.uint64(j)
        for row in range(len(sizes)):
            side = _side(sizes, row, mode)
            for i in range(np.uint64(rows[row]), np.uint64(rows[row + 1])):
                number = ids[np.uint64(cursors[i]) + place] - first
                values[i, place] = _value(number, mode, side, count, period, steps, offset)
    cursors += len(rules)
    return values


@light_kernel
def read_runs(
    cursors: Ints,
    ids: Ints,
    rules: Floats,
    rows: Ints,
    sizes: Floats,
    steps: Any,
    offset: float,
    stops: Ints,
    kinds: Any,
    step: Ints,
    places: Ints,
    entry: int,
) -> tuple[Floats, Ints, Ints]:
    """The flat values, their slots and the objects' offsets. Object i's record ends at `stops[i]`."""
    room, field, whole = (stops - cursors).sum(), places[step[entry].max(), 0], rules.astype(np.int64)
    values, slots, offsets = np.empty(room), np.empty(room, np.int64), np.zeros(len(cursors) + 1, np.int64)
    count = 0
    for row in range(len(sizes)):
        sides = (sizes[row, 0], sizes[row, 1], _side(sizes, row, DIAGONAL))
        for i in range(rows[row], rows[row + 1]):
            state, first = np.uint64(entry), count
            for at in range(cursors[i], stops[i]):
                token = ids[np.uint64(at)]
                state = np.uint64(step[state, np.uint64(kinds[np.uint64(token)])])
                if places[state, 0] != field:
                    break
                j = slots[np.uint64(count)] = places[state, 1]
                mode, side = whole[j, MODE], sides[min(whole[j, MODE], DIAGONAL)]
                number = token - whole[j, FIRST]
                values[np.uint64(count)] = _value(number, mode, side, whole[j, COUNT], rules[j, PERIOD], steps, offset)
                count += 1
            cursors[i] += count - first
            offsets[i + 1] = count
    return values[:count], slots[:count], offsets
