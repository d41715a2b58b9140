"""Ids to objects, with a message for every fault."""

from typing import Any, NamedTuple

import numpy as np

from .._base import ragged
from .._base.checks import MAX_LENGTH, Ints, as_array, image_sides, one_of
from .._base.errors import DecodeError, Errors, Problem, strict_error
from .._base.padding import MAX_CELLS
from ..columns import Column, Objects, split, stored
from ..fields import Frames
from ..grammar import EOS, NO_WAY, OTHER, START, parse
from ._plan import Plan


class Parsed(NamedTuple):
    ids: Ints  # all rows, end to end
    bounds: Ints  # where each row starts in `ids`
    records: Ints  # (records, 2): where each complete record starts and stops in `ids`
    record_bounds: Ints  # where each row starts in `records`
    problems: list[tuple[int, Problem]]  # with their row


def one_row(ids: Any) -> tuple[Ints, Ints]:
    """A sequence as flat ids and the offsets of its one row."""
    array = _integers(ids)
    if array.ndim != 1:
        raise ValueError(f"Expected one sequence of ids, got shape {array.shape}. Use decode_batch for several.")
    return array, np.array((0, len(array)))


def many_rows(ids: Any) -> tuple[Ints, Ints]:
    """A matrix, or a list of sequences of any lengths, as flat ids and the offsets of its rows."""
    if isinstance(ids, list | tuple):
        _check_cells(sum(len(row) for row in ids if getattr(row, "ndim", isinstance(row, list | tuple))))
        rows = [_integers(row) for row in ids]
        if all(row.ndim == 1 for row in rows):
            return np.concatenate([np.zeros(0, np.int64), *rows]), ragged.offsets([len(row) for row in rows])
    array = _integers(ids)
    if array.ndim != 2:
        raise ValueError(f"Expected one sequence of ids a row, got shape {array.shape}. Use decode for one.")
    return array.ravel(), np.arange(len(array) + 1) * array.shape[1]


def _check_cells(count: int) -> None:
    if count > MAX_CELLS:
        raise DecodeError(f"A batch of {count:,} tokens is past the limit of {MAX_CELLS:,}. Decode fewer rows at once.")


def _integers(ids: Any) -> Ints:
    array = as_array(ids)
    if array.ndim and array.shape[-1] > MAX_LENGTH:
        raise DecodeError(f"A sequence of {array.shape[-1]:,} tokens is past the limit of {MAX_LENGTH:,}.")
    _check_cells(array.size)
    if array.dtype.kind == "i" or not array.size:
        return np.require(array, np.int64, ("C", "W"))
    if array.dtype.kind == "u":
        return np.require(np.minimum(array.astype(np.uint64), 2**62), np.int64, "C")
    # Python integers too large for int64 arrive as floats or objects. They are simply not in the vocabulary.
    if isinstance(ids, list | tuple) or array.dtype == object:
        exact = np.array(ids, object)
        if all(isinstance(token, int | np.integer) for token in exact.flat):
            return np.array([max(-(2**62), min(int(token), 2**62)) for token in exact.flat]).reshape(exact.shape)
    raise ValueError(f"Ids must be integers, got {array.dtype}. For logits, take argmax first.")


def find_records(plan: Plan, ids: Ints, bounds: Ints, errors: Errors, *, named: bool) -> Parsed:
    """Walk the grammar over each row. With `named`, an error says which row."""
    one_of("errors", errors, ("raise", "skip"))
    book = plan.book
    grammar = plan.grammar
    kinds = parse.kinds_of(ids, book.kinds)
    records, record_bounds, faults = parse.parse(
        ids,
        bounds,
        kinds,
        grammar.table,
        grammar.width,
        plan.single,
        book.vocab.pad == book.vocab.eos,
        bool(plan.prompt),
    )
    problems = []
    for row, position, state, number, code in faults:
        if code == parse.NO_EOS and plan.noise:
            continue  # training with noise objects never teaches EOS
        problem = _problem(plan, ids[bounds[row] : bounds[row + 1]], position, state, number, code)
        if errors == "raise":
            raise strict_error(problem, row if named else None)
        problems.append((row, problem))
    return Parsed(ids, bounds, records, record_bounds, problems)


def without_noise(plan: Plan, parsed: Parsed) -> Parsed:
    if not plan.noise:
        return parsed
    seen = ragged.offsets((parsed.ids == plan.book.vocab.noise).astype(np.int64))
    real = seen[parsed.records[:, 0]] == seen[parsed.records[:, 1]]
    record_bounds = ragged.offsets(real.astype(np.int64))[parsed.record_bounds]
    return parsed._replace(records=parsed.records[real], record_bounds=record_bounds)


def read_objects(plan: Plan, parsed: Parsed, width: Any, height: Any, **more_columns: Column) -> list[Objects]:
    """One `Objects` a row."""
    sizes = np.empty((len(parsed.record_bounds) - 1, 2))
    widths = image_sides("width", width, sizes[:, 0])
    heights = image_sides("height", height, sizes[:, 1])
    frames = Frames(parsed.record_bounds, sizes, len(parsed.records))
    columns = plan.records.read(parsed.ids, parsed.records, frames)
    images = split(*stored(columns | more_columns), parsed.record_bounds.tolist(), widths, heights)
    for row, problem in parsed.problems:
        images[row].problems.append(problem)
    return images


def _problem(plan: Plan, ids: Ints, position: int, state: int, number: int, code: int) -> Problem:
    book = plan.book
    grammar = plan.grammar
    if code == parse.NO_EOS:
        return Problem(position, f"position {position}: the sequence ends without EOS, so it may be cut short")
    if code == parse.SURPLUS:
        return Problem(position, f"position {position}: expected {book.describe(EOS)} after the one object")

    kinds = np.flatnonzero(grammar.chained[state] != NO_WAY).tolist()
    location = f"position {position} (object {number}, {grammar.slots[grammar.chained[state, kinds[0]]].name})"
    if code == parse.INVERTED:
        return Problem(position, f"{location}: the box is inverted: {ids[position]} is below {ids[position - 2]}")

    may_end = state == START or grammar.table.can_end[state]
    expected = " or ".join(book.describe(kind) for kind in kinds + [EOS] * bool(may_end))
    if code == parse.CUT_OFF:
        found = "the end of the sequence"
    else:
        token = int(ids[position])
        kind = book.kind_of(token)
        found = f"{'an id that the layout does not use' if kind == OTHER else book.name(kind)} ({token})"
    also = f", so object {number - 1} may be shifted too and is left out" if code == parse.SHIFTED else ""
    return Problem(position, f"{location}: expected {expected}, got {found}{also}")
