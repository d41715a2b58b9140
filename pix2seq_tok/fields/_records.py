"""Fields at work: the values of all of them quantized into records, and taken apart again."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._base import ragged
from .._base.checks import Floats, Ints
from ..columns import Column
from ..grammar import COORD, Codebook, Grammar, Quantizer, Slot, kernels, slots_in
from ._field import Field, Run, is_built_in
from ._frames import Frames, ObjectSource

_NO_BOUNDS = np.zeros(0, np.int64)


class _Part(NamedTuple):
    field: Field
    slots: list[Slot]
    rules: Floats
    walk: tuple[Ints, Ints, int] | None  # what the kernels of runs need; None where the slots are a plain list


class Records:
    """Writes and reads the records of a list of fields. Pixels become bins in the kernels of `grammar/_values.py`."""

    def __init__(self, fields: Sequence[Field], grammar: Grammar, book: Codebook, quantizer: Quantizer, bins: int):
        self._width = grammar.width
        self._kinds = book.kinds
        self._rule = (quantizer, bins)
        to_bins, self._to_pixels = quantizer._arguments(bins)
        self._to_bins = (int(book.first.get(COORD, 0)), bins - 1, *to_bins)
        self.parts = []
        for field, entry in zip(fields, grammar.entries, strict=True):
            pattern = field.slots()
            slots = list(slots_in(pattern))
            walk = None if slots == list(pattern) else (grammar.table.step, grammar.state_slots, entry)
            self.parts.append(_Part(field, slots, kernels.rules_for(slots, book), walk))

    def write(self, source: ObjectSource) -> tuple[Ints, int, Ints]:
        """One record an object, as `(ids, width, bounds)`.

        The records are end to end in `ids`. Each has `width` tokens, or if that is 0, record i is
        `ids[bounds[i] : bounds[i + 1]]`.
        """
        count = source._count
        source._rule = self._rule
        source._outside = np.zeros(count, bool)
        if not count:
            return np.zeros(0, np.int64), self._width, np.zeros(1, np.int64)
        written = [_written(part, source) for part in self.parts]
        if self._width:
            ids = np.empty(count * self._width, np.int64)
            bounds = _NO_BOUNDS
            cursors = np.arange(0, len(ids), self._width)
        else:
            lengths = [ragged.lengths(v.offsets) if isinstance(v, Run) else v.shape[1] for v in written]
            bounds = ragged.offsets(sum(lengths, np.zeros(count, np.int64)))
            ids = np.empty(bounds[-1], np.int64)
            cursors = bounds[:-1].copy()
        for part, values in zip(self.parts, written):  # noqa: B905 - the keyword costs as much as a small image's bins
            shared = (part.rules, source._offsets, source._sizes, ids, cursors, source._outside, self._to_bins)
            if isinstance(values, Run):
                at = kernels.write_runs(values.values, values.slots, values.offsets, *shared)
            else:
                at = kernels.write_columns(values, *shared)
            if at != kernels.WRITTEN:
                source.recheck()
                raise _fault(part, values, at, source)
        return ids, self._width, bounds

    def read(self, ids: Ints, records: Ints, frames: Frames) -> dict[str, Column]:
        """The columns of records that the grammar has accepted, which start and stop in `ids` as `records` say."""
        columns = {}
        cursors = records[:, 0].copy()
        frames._rule = self._rule
        frames._outside = np.zeros(len(records), bool)
        for field, _, rules, walk in self.parts:
            shared = (cursors, ids, rules, frames._offsets, frames._sizes, *self._to_pixels)
            if walk:
                values: Any = Run(*kernels.read_runs(*shared, records[:, 1].copy(), self._kinds, *walk))
            else:
                values = kernels.read_columns(*shared)
            column = field.read(values, frames)
            if field.column is not None:
                if not isinstance(column, Column) or len(column) != len(records):
                    raise ValueError(
                        f"{type(field).__name__}.read must return a typed column with one entry an object."
                    )
                columns[field.column] = column
        return columns

    def value(self, field: int, slot: int, token: int, size: tuple[float, float]) -> float:
        """What one token stands for in an image of this size."""
        one = np.array([0, 1])
        rules = self.parts[field].rules[slot : slot + 1]
        return kernels.read_columns(
            one[:1].copy(), np.array([token]), rules, one, np.array([size], float), *self._to_pixels
        ).item()


def _written(part: _Part, source: ObjectSource) -> Any:
    """A field's values, checked so far that the kernels stay within their arrays."""
    field = part.field
    count = source._count
    values = field.write(field.column and source.column(field.column), source)
    if not part.walk:
        values = np.ascontiguousarray(values, np.float64)
        if values.shape == (count, len(part.slots)):
            return values
    elif isinstance(values, Run):
        run = Run(*(np.ascontiguousarray(a, kind) for a, kind in zip(values, (float, np.int64, np.int64), strict=True)))
        rising = run.offsets.shape == (count + 1,) and run.offsets[0] == 0 and ragged.lengths(run.offsets).min() >= 0
        if rising and run.values.shape == run.slots.shape == (run.offsets[-1],):
            # The walk doubles the time, and the tests have made it for the built-in fields.
            if not is_built_in(field):
                broken = kernels.ungrammatical(run.slots, run.offsets, part.rules, *part.walk)
                if broken >= 0:
                    name = type(field).__name__
                    raise source.error(broken, f"{name}.write gave slots that its slots() do not allow.")
            return run
    wanted = f"a Run with {count + 1} offsets" if part.walk else f"an array of shape ({count}, {len(part.slots)})"
    raise ValueError(
        f"{type(field).__name__}.write must give {wanted} for these {count} objects. "
        f"Check that {field.column} is of the type that the field writes, and was not changed in place."
    )


def _fault(part: _Part, values: Any, at: int, source: ObjectSource) -> ValueError:
    number: Any
    if part.walk:
        number = np.searchsorted(values.offsets, at, "right") - 1
        slot = values.slots[at]
        value = values.values[at]
    else:
        number, slot = divmod(at, len(part.slots))
        value = values.flat[at]
    name = part.slots[slot].name
    count = int(part.rules[slot, kernels.COUNT])
    if part.slots[slot].measure == "category":
        setting = "num_classes" if part.slots[slot].source == "classes" else "the field's classes"
        remedy = f"Number the classes from 0, or raise {setting}, which is {count}."
        return source.error(number, f"{name} {value:.15g} is outside 0-{count - 1}. {remedy}")
    return source.error(number, f"{name} cannot be {value:g}: values are finite, sizes not negative, corners in order.")
