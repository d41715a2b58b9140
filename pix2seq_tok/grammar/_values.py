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

WRITTEN = -1  # what writing returns, unless it is the index of a value that cannot be written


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
def _bins(values: Floats, sides: Floats, ids: Ints, rule: tuple[int, int, Any, int, bool]) -> int:
    """Put the id of each value on its side in `ids`, and count those beyond it. With no branch, it is vectorized."""
    first, last, steps, arithmetic, floor = rule
    real = type(steps)
    beyond = 0
    for at in range(len(values)):
        value = min(values[at], sides[at]) if values[at] > 0 else 0.0
        beyond += value != values[at]
        position = scaled(real(value), real(sides[at]), steps, arithmetic)
        ids[at] = min(int(np.floor(position) if floor else np.rint(position)), last) + first
    return beyond


@light_kernel
def _hopeless(value: float, is_size: Any) -> bool:
    """Of a value beyond its side: whether clipping cannot mend it."""
    return not math.isfinite(value) or (value < 0 and is_size != 0)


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
    values: Floats, rules: Floats, rows: Ints, sizes: Floats, ids: Ints, cursors: Ints, outside: Bools, rule: Any
) -> int:
    """`values` are (objects, slots). Objects with a value beyond the image are marked in `outside`."""
    count = len(values)
    width = len(rules)
    whole_record = values.size == len(ids)
    sides = np.empty(values.shape)
    own = ids if whole_record else np.empty(values.size, np.int64)
    if rules[:, MODE].min() <= DIAGONAL:
        for j in range(width):
            mode = int(rules[j, MODE])
            for row in range(len(sizes)):
                side = _side(sizes, row, mode)
                for at in range(np.uint64(rows[row]), np.uint64(rows[row + 1])):  # unsigned: no check for a negative
                    sides[at, np.uint64(j)] = side
        for k in range(count if _bins(values.ravel(), sides.ravel(), own, rule) else 0):
            for j in range(width):
                if not 0 <= values[k, j] <= sides[k, j] and rules[j, MODE] <= DIAGONAL:
                    if _hopeless(values[k, j], rules[j, IS_SIZE]):
                        return k * width + j
                    outside[k] = True
    for j in range(width):
        mode = int(rules[j, MODE])
        first = int(rules[j, FIRST])
        ids_count = int(rules[j, COUNT])
        for i in range(count if rules[j, FAR] else 0):
            if values[i, j] < values[i, j - 2]:
                return i * width + j
        for i in range(count if mode > DIAGONAL else 0):
            number = _number(values[i, j], mode, ids_count, rules[j, PERIOD])
            if number < 0:
                return i * width + j
            own[i * width + j] = first + number
        for i in range(0 if whole_record else count):
            ids[np.uint64(cursors[i] + j)] = own[np.uint64(i * width + j)]
    cursors += width
    return WRITTEN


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
    rule: Any,
) -> int:
    """As `write_columns`, for flat values whose slots follow the grammar."""
    int_rules = rules.astype(np.int64)
    of_slots = np.empty(len(rules))
    sides = np.empty(np.diff(offsets).max())
    special = ((int_rules[:, MODE] > DIAGONAL) & (int_rules[:, MODE] != CONSTANT)) | (int_rules[:, FAR] != 0)
    constants = np.where(int_rules[:, MODE] == CONSTANT, int_rules[:, FIRST], -1)
    for row in range(len(sizes)):
        for j in range(len(rules)):
            of_slots[j] = _side(sizes, row, int_rules[j, MODE])
        for i in range(rows[row], rows[row + 1]):
            own = values[offsets[i] : offsets[i + 1]]
            own_slots = slots[offsets[i] : offsets[i + 1]]
            out = ids[cursors[i] : cursors[i] + len(own)]
            for at in range(len(own)):
                sides[at] = of_slots[np.uint64(own_slots[at])]
            beyond = _bins(own, sides, out, rule)
            for at in range(len(own)):
                k = np.uint64(own_slots[at])
                # With no branch, as joints go missing at random.
                out[at] = out[at] if constants[k] < 0 else constants[k]
                if not beyond and not special[k]:
                    continue
                if int_rules[k, MODE] > DIAGONAL:
                    out[at] = int_rules[k, FIRST] + _number(
                        own[at], int_rules[k, MODE], int_rules[k, COUNT], rules[k, PERIOD]
                    )
                    valid = out[at] >= int_rules[k, FIRST]
                else:
                    inside = 0 <= own[at] <= sides[at]
                    outside[i] |= not inside
                    valid = inside or not _hopeless(own[at], int_rules[k, IS_SIZE])
                if not valid or (int_rules[k, FAR] != 0 and own[at] < own[at - 2]):
                    return int(offsets[i] + at)
            cursors[i] += len(own)
    return WRITTEN


@light_kernel
def ungrammatical(slots: Ints, offsets: Ints, rules: Floats, step: Ints, state_slots: Ints, entry: int) -> int:
    """The first object of a run whose slots break the grammar, or -1."""
    field = state_slots[step[entry].max(), 0]
    for i in range(len(offsets) - 1):
        state = entry
        for j in slots[offsets[i] : offsets[i + 1]]:
            state = step[state, int(rules[j, KIND])] if 0 <= j < len(rules) else NO_WAY
            if state == NO_WAY or state_slots[state, 0] != field or state_slots[state, 1] != j:
                return i
        if state_slots[state, 0] != field or not state_slots[state, 2]:
            return i
    return -1


@light_kernel
def read_columns(
    cursors: Ints, ids: Ints, rules: Floats, rows: Ints, sizes: Floats, steps: Any, offset: float
) -> Floats:
    """(objects, slots), from tokens that the grammar has accepted."""
    values = np.empty((len(cursors), len(rules)))
    for j in range(len(rules)):
        mode = int(rules[j, MODE])
        first = int(rules[j, FIRST])
        count = int(rules[j, COUNT])
        period = rules[j, PERIOD]
        slot = np.uint64(j)
        for row in range(len(sizes)):
            side = _side(sizes, row, mode)
            for i in range(np.uint64(rows[row]), np.uint64(rows[row + 1])):
                number = ids[np.uint64(cursors[i]) + slot] - first
                values[i, slot] = _value(number, mode, side, count, period, steps, offset)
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
    state_slots: Ints,
    entry: int,
) -> tuple[Floats, Ints, Ints]:
    """The flat values, their slots and the objects' offsets. Object i's record ends at `stops[i]`."""
    room = (stops - cursors).sum()
    field = state_slots[step[entry].max(), 0]
    int_rules = rules.astype(np.int64)
    values = np.empty(room)
    slots = np.empty(room, np.int64)
    offsets = np.zeros(len(cursors) + 1, np.int64)
    count = 0
    for row in range(len(sizes)):
        sides = (sizes[row, 0], sizes[row, 1], _side(sizes, row, DIAGONAL))
        for i in range(rows[row], rows[row + 1]):
            state = np.uint64(entry)
            first = count
            for at in range(cursors[i], stops[i]):
                token = ids[np.uint64(at)]
                state = np.uint64(step[state, np.uint64(kinds[np.uint64(token)])])
                if state_slots[state, 0] != field:
                    break
                j = slots[np.uint64(count)] = state_slots[state, 1]
                mode = int_rules[j, MODE]
                side = sides[min(int_rules[j, MODE], DIAGONAL)]
                number = token - int_rules[j, FIRST]
                values[np.uint64(count)] = _value(
                    number, mode, side, int_rules[j, COUNT], rules[j, PERIOD], steps, offset
                )
                count += 1
            cursors[i] += count - first
            offsets[i + 1] = count
    return values[:count], slots[:count], offsets
