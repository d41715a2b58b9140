"""A layout at work: the tokens of all its fields joined into records, and taken apart again."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._base import ragged
from .._base.checks import Ints
from .._base.jit import kernel
from ..grammar._codebook import Codebook
from ..grammar._table import START, Builder, Grammar
from ._batch import Batch
from ._fields import Field, Frames, Marker, Piece


def build_grammar(layout: Sequence[Field], markers: Sequence[str], noise: bool, single: bool) -> Grammar:
    builder = Builder(markers, noise)
    after = [START]
    seen = set()
    for number, field in enumerate(layout):
        if type(field) in seen and not isinstance(field, Marker):
            raise ValueError(f"The layout has two {type(field).__name__} fields, but Objects has one such column.")
        seen.add(type(field))
        builder.field = number
        after = field._slots(builder, after)
    return Grammar(builder, after, single)


def write_records(layout: Sequence[Field], batch: Batch, book: Codebook) -> Piece:
    """One record for each object of the batch, in the given order."""
    if len(layout) == 1:
        return layout[0]._write(batch, book)
    pieces = [field._write(batch, book) for field in layout]
    lengths = [piece.width or np.diff(piece.bounds) for piece in pieces]
    if all(piece.width for piece in pieces):
        width = sum(piece.width for piece in pieces)
        joined = Piece(np.empty(batch.count * width, np.int64), width)
        cursors = np.arange(0, len(joined.tokens), width)
    else:
        bounds = ragged.offsets(np.asarray(sum(lengths)))
        joined = Piece(np.empty(bounds[-1], np.int64), 0, bounds)
        cursors = bounds[:-1].copy()
    for piece in pieces:
        _append(joined.tokens, cursors, *piece)
    return joined


def read_records(
    layout: Sequence[Field], grammar: Grammar, book: Codebook, records: Piece, frames: Frames
) -> dict[str, Any]:
    """The columns of records that the grammar has accepted."""
    if len(layout) == 1:
        return layout[0]._read(records, frames, book)
    columns: dict[str, Any] = {}
    if records.width:
        matrix = records.tokens.reshape(-1, records.width)
        places = grammar.width - 1 - grammar.table.left
        for number, field in enumerate(layout):
            own = places[grammar.field_of == number]
            tokens = matrix[:, own.min() : own.max() + 1].ravel()
            columns |= field._read(Piece(tokens, own.max() + 1 - own.min()), frames, book)
        return columns
    field_of = grammar.field_of[slots_of(records.tokens, records.bounds, book.kinds, grammar.table.step)]
    for number, field in enumerate(layout):
        own = np.flatnonzero(field_of == number)
        columns |= field._read(Piece(records.tokens[own], 0, np.searchsorted(own, records.bounds)), frames, book)
    return columns


@kernel
def slots_of(tokens: Ints, bounds: Ints, kinds: Any, step: Ints) -> Ints:
    """The slot of each token, where every run `bounds[i]:bounds[i + 1]` is known to follow `step`."""
    slots = np.empty(len(tokens), np.int64)
    for i in range(len(bounds) - 1):
        state = START
        for at in range(bounds[i], bounds[i + 1]):
            state = step[state, kinds[tokens[at]]]
            slots[at] = state
    return slots


@kernel
def _append(records: Ints, cursors: Ints, tokens: Ints, width: int, bounds: Ints) -> None:
    for i in range(len(cursors)):
        start, stop = (i * width, (i + 1) * width) if width else (bounds[i], bounds[i + 1])
        for at in range(stop - start):
            records[cursors[i] + at] = tokens[start + at]
        cursors[i] += stop - start
