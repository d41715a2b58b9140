"""Finding the complete records in what a model wrote, and the way back in after a fault.

docs/tokenizer.md states the rules. Every loop here is linear in the number of tokens.
"""

from typing import Any

import numpy as np

from .._base.checks import Ints
from .._base.jit import light_kernel
from ._table import BOS, COORD, EOS, MISSING, NO_WAY, OTHER, PAD, START, TEXT, Table

IGNORE = -100  # torch's ignore_index, read as padding

# What can be wrong. A fault is (row, position, state, objects before it, one of these).
UNEXPECTED, INVERTED, CUT_OFF, NO_EOS, SHIFTED, SURPLUS = range(6)


@light_kernel
def kinds_of(ids: Ints, kinds: Any) -> Any:
    result = np.empty(len(ids), np.int32)
    for i, token in enumerate(ids):
        result[i] = kinds[token] if 0 <= token < len(kinds) else (PAD if token == IGNORE else OTHER)
    return result


@light_kernel
def body(kinds: Any, pad_is_eos: bool, prompted: bool) -> tuple[int, int, bool]:
    """Where the records of one row start and stop, and whether EOS ends them."""
    start = 0
    while start < len(kinds) and (kinds[start] == PAD or (pad_is_eos and kinds[start] == EOS)):
        start += 1
    opening = start
    while prompted and opening < len(kinds) and kinds[opening] != BOS and kinds[opening] != EOS:
        opening += 1
    if opening < len(kinds) and kinds[opening] == BOS:
        start = opening + 1
    elif start == len(kinds):
        return start, start, True  # nothing but padding
    else:
        start = 0  # without BOS, an id that is both PAD and EOS is the end
        while kinds[start] == PAD:
            start += 1
    stop = start
    while stop < len(kinds) and kinds[stop] != EOS:
        stop += 1
    ended = stop < len(kinds)
    while not ended and stop > start and kinds[stop - 1] == PAD:
        stop -= 1
    return start, stop, ended


@light_kernel
def _runs_on(kind: int) -> bool:
    """Whether tokens of this kind come in runs, so that one of them does not show where in a record it is."""
    return kind in (COORD, MISSING, TEXT)


@light_kernel
def _match(kinds: Any, at: int, stop: int, ended: bool, table: Table) -> tuple[int, int, bool]:
    """Walk one record: where the walk stopped, in which state, and whether the record is complete."""
    state = START
    while at < stop and table.step[state, kinds[at]] != NO_WAY:
        state = table.step[state, kinds[at]]
        at += 1
    # A record without an end token of its own is complete only if what follows could follow it.
    follows = ended if at == stop else table.step[START, kinds[at]] != NO_WAY
    return at, state, table.closed[state] or (table.can_end[state] and follows)


@light_kernel
def _reach(kinds: Any, at: int, stop: int, ended: bool, table: Table) -> int:
    """How far reading gets from `at`: past `stop` if cleanly to the end, -1 if not through one record."""
    first = at
    while at < stop:
        reached, _, complete = _match(kinds, at, stop, ended, table)
        if not complete:
            return reached if at > first else -1
        at = reached
    return stop + 1 if at == stop else -1


@light_kernel
def _resume(kinds: Any, start: int, fault: int, state: int, stop: int, ended: bool, table: Table, width: int) -> int:
    """Where the next record begins, after the one at `start` broke at `fault`."""
    # First suppose one slip: a token replaced, stray, missed or added. The furthest reading wins.
    stray = fault + 1 if fault == start else -1
    if width:
        guesses = (start + width, stray, start + width - 1, start + width + 1)
    elif table.left[state] == 1 and fault > start and not _runs_on(kinds[fault - 1]):
        guesses = (fault + 1, fault, -1, -1)
    else:
        guesses = (stray, -1, -1, -1)
    best = -1
    furthest = -1
    for guess in guesses:
        if guess > start and guess >= fault:
            reach = _reach(kinds, guess, stop, ended, table)
            if reach > furthest:
                best = guess
                furthest = reach
    if best != -1:
        return best

    # Otherwise take the next complete record whose start is certain.
    foreign = fault == start  # nothing since the last record has belonged to one
    for at in range(max(fault, start + 1), stop):
        before = table.step[:, kinds[at - 1]]
        known = closes = False
        for slot in before:
            known |= slot != NO_WAY
            closes |= slot != NO_WAY and table.closed[slot] and not _runs_on(kinds[at - 1])
        foreign &= not known
        certain = closes or foreign or not _runs_on(kinds[at]) or (width > 0 and not known)
        if certain and _match(kinds, at, stop, ended, table)[2]:
            return at
    return stop


@light_kernel
def _shifted(kinds: Any, start: int, fault: int, state: int, stop: int, table: Table) -> bool:
    """Whether a run of coordinates that spans two records has the wrong length, which either may have caused."""
    for at in range(start - 1, fault):
        if kinds[at] != COORD and kinds[at] != MISSING:
            return False
    if fault == stop:
        return False
    if _runs_on(kinds[fault]):  # one too many, if the token after it would have fitted
        late = fault + 1 < stop and not _runs_on(kinds[fault + 1])
        return bool(late and table.step[state, kinds[fault + 1]] != NO_WAY)
    ahead = table.step[state, COORD]  # one too few, if this token would have fitted after one more
    return bool(ahead != NO_WAY and table.step[ahead, kinds[fault]] != NO_WAY)


@light_kernel
def _inverted(ids: Ints, kinds: Any, start: int, stop: int, table: Table) -> tuple[int, int]:
    """The position of a far corner below its near one and the state before it, or -1."""
    state = START
    for at in range(start, stop):
        slot = table.step[state, kinds[at]]
        if table.far_corner[slot] and ids[at] < ids[at - 2]:
            return at, state
        state = slot
    return -1, state


@light_kernel
def parse(
    ids: Ints, bounds: Ints, kinds: Any, table: Table, width: int, single: bool, pad_is_eos: bool, prompted: bool
) -> tuple[Ints, Ints, list[tuple[int, int, int, int, int]]]:
    """For rows that lie end to end: each record's (start, stop), each row's first record, and the faults."""
    records = np.empty((len(ids) // table.left[START] + 1, 2), np.int64)
    rows = np.zeros(len(bounds), np.int64)
    faults = [(0, 0, 0, 0, 0) for _ in range(0)]
    step = table.step
    closed = table.closed
    has_corners = table.far_corner.any()
    count = 0
    for row in range(len(bounds) - 1):
        base = bounds[row]
        tokens = ids[base : bounds[row + 1]]
        line = kinds[base : bounds[row + 1]]
        at, stop, ended = body(line, pad_is_eos, prompted)
        number = 0
        cut_off = False
        while at < stop:
            if single and number:
                faults.append((row, at, START, number, SURPLUS))
                break
            # The common case of _match, spelt out: a call would cost more than a short record does.
            reached = at
            state = START
            while reached < stop and not closed[state] and step[state, line[reached]] != NO_WAY:
                state = step[state, line[reached]]
                reached += 1
            if closed[state] or _match(line, at, stop, ended, table)[2]:
                corner, state = _inverted(tokens, line, at, reached, table) if has_corners else (-1, state)
                if corner == -1:
                    records[count, 0] = base + at
                    records[count, 1] = base + reached
                    count += 1
                else:
                    faults.append((row, corner, state, number, INVERTED))
                at = reached
            else:
                adjacent = count > rows[row] and records[count - 1, 1] == base + at
                if adjacent and _shifted(line, at, reached, state, stop, table):
                    count -= 1
                    faults.append((row, reached, state, number, SHIFTED))
                else:
                    cut_off = reached == stop and not ended
                    faults.append((row, reached, state, number, CUT_OFF if cut_off else UNEXPECTED))
                at = stop if single or reached == stop else _resume(line, at, reached, state, stop, ended, table, width)
            number += 1
        if not ended and not cut_off:
            faults.append((row, stop, START, number, NO_EOS))
        rows[row + 1] = count
    return records[:count], rows, faults
