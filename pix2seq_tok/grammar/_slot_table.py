"""The public table of slots, and the walk that finds the slot of each token."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._base.checks import Ints, as_array
from ._codebook import Codebook
from ._slots import Slot
from ._table import BOS, COORD, MISSING, NO_WAY, NOISE, OTHER, START, TEXT, Grammar, kind_of
from ._walk import states_after


class WalkTables(NamedTuple):
    """What finds the slots of ids: arrays for arrays, and for tensors, tensors on their device."""

    kinds: Any  # (ids + 2,): the kind of the id that is one less, with OTHER at both ends
    step: Any  # (kinds, states): the state after a token. There is always one.
    filled: Any  # (kinds, states): the slot of a token that has led to this state

    def walk(self, ids: Any, start: int) -> Any:
        kinds = self._kinds_of(ids)
        return self.filled[kinds, states_after(kinds, self.step, start)]

    def upcoming(self, ids: Any, start: int) -> Any:
        next_slots = self.filled[COORD][self.step[COORD]]  # (states,)
        return next_slots[states_after(self._kinds_of(ids), self.step, start)]

    def _kinds_of(self, ids: Any) -> Any:
        return self.kinds[(ids + 1).clip(0, len(self.kinds) - 1)]


_Walk = WalkTables  # the name in pickles of a SlotTable


class SlotTable(Sequence[Slot]):
    """`tok.slots`: the slots of the layout and then of the prompt. Number 0 stands for no slot.

    `first_position` holds the numbers of the slots that place an object: the layout's first position, and the
    slot after it if that is a position on the other axis.

    >>> from pix2seq_tok import Box, Label, Tokenizer
    >>> slots = Tokenizer([Box("xywh"), Label()], bins=10, num_classes=2).slots
    >>> slots.walk([[10, 1, 2, 3, 4, 13, 11]]).tolist()
    [[0, 1, 2, 3, 4, 5, 0]]
    >>> slots[4].column, slots[4].role, slots[4].axis, slots[4].measure, slots[4].ids
    ('boxes', 'box', 'y', 'size', range(0, 10))
    """

    def __init__(self, layout: Grammar, prompt: Grammar | None, book: Codebook) -> None:
        none = Slot("none", "own")
        slots = [none, *layout.slots[1:]]
        step = _lenient(layout)
        self._start = START
        if prompt:
            self._start = len(slots)
            slots += [none, *(replace(slot, role="prompt") for slot in prompt.slots[1:])]
            step = np.vstack([step, _lenient(prompt) + self._start])
            if COORD not in prompt.used:
                step[self._start :, COORD] = step[START, COORD]
        step[:, BOS] = START

        filled = np.zeros_like(step)
        for number, slot in enumerate(slots):
            if slot is not none:
                kind = kind_of(slot, book.names)
                slots[number] = replace(slot, ids=range(book.size)[book.span(kind)])
                filled[number, [kind, {COORD: MISSING, TEXT: NOISE}.get(kind, kind)]] = number
        self._slots = tuple(slots)
        kinds = np.pad(book.kinds.astype(np.int64), 1, constant_values=OTHER)
        self._arrays = WalkTables(kinds, step.T.copy(), filled.T.copy())

        first = [number for number, slot in enumerate(layout.slots) if slot.measure == "position"][:1]
        second = [int(number) for number in layout.table.step[first, COORD] if number != NO_WAY]
        paired = [n for n in second if slots[n].measure == "position" and slots[n].axis != slots[first[0]].axis]
        self.first_position = (*first, *paired)

    def __len__(self) -> int:
        return len(self._slots)

    def __getitem__(self, number: Any) -> Any:
        return self._slots[number]

    def __iter__(self) -> Iterator[Slot]:
        return iter(self._slots)

    def walk(self, ids: Any) -> Any:
        """The number of each token's slot.

        Any ids go: masked joints and dropped text keep their slots, a coordinate that is out of place takes the
        next slot that holds one, and any other token that is out of place gets 0, as BOS, EOS and padding do.
        Inside a model, use `nn.SlotWalker`, which keeps the tables on the model's device.

        Args:
            ids: Whole sequences along the last axis, as a list, an array or a tensor on any device.

        Returns:
            Slot numbers in the shape of `ids`: a tensor for a tensor, and otherwise an array.

        Raises:
            ValueError: If `ids` are not sequences of integers.
        """
        ids, tables = self._with_tables(ids)
        return tables.walk(ids, self._start)

    def upcoming(self, ids: Any) -> Any:
        """For each token, the number of the slot that a coordinate would fill if one came next. See `walk`."""
        ids, tables = self._with_tables(ids)
        return tables.upcoming(ids, self._start)

    def _with_tables(self, ids: Any) -> tuple[Any, WalkTables]:
        """The ids as int64, and tables of the same type."""
        if hasattr(ids, "detach"):
            import torch

            tensors = [torch.from_numpy(array).to(ids.device, non_blocking=True) for array in self._arrays]
            return ids.long(), WalkTables(*tensors)
        array = as_array(ids)
        if not array.ndim or (array.size and array.dtype.kind not in "iu"):
            raise ValueError(f"Expected sequences of integer ids, got {array.dtype} of shape {array.shape}.")
        return array.astype(np.int64, copy=False), self._arrays

    def __repr__(self) -> str:
        lines = (
            f"{number:>3}  {slot.name}: {slot.column}, role {slot.role}, "
            f"{' '.join(filter(None, (slot.axis, slot.measure))) or 'no measure'}, ids {slot.ids[0]}-{slot.ids[-1]}"
            for number, slot in enumerate(self._slots)
            if slot.ids
        )
        return "\n".join(lines)


def _lenient(grammar: Grammar) -> Ints:
    """The grammar's steps, with a way on for every token."""
    strict = grammar.table.step
    slots = grammar.slots
    strict = np.where(grammar.table.can_end[:, None] & (strict == NO_WAY), strict[START], strict)
    step = np.where(strict == NO_WAY, np.arange(len(strict))[:, None], strict)
    twins = {(slot.column, slot.name): state for state, slot in enumerate(slots) if slot.source == "bins"}
    for state, slot in enumerate(slots if COORD in grammar.used else ()):
        queue = deque([twins.get((slot.column, slot.name), state) if slot.source == "missing" else state])
        seen = set(queue)
        nearest = queue.popleft()
        while strict[nearest, COORD] == NO_WAY:  # a breadth-first search for the next coordinate
            unseen = set(strict[nearest].tolist()) - seen - {NO_WAY}
            queue.extend(unseen)
            seen |= unseen
            nearest = queue.popleft()
        step[state, COORD] = strict[nearest, COORD]
    for kind, like in ((MISSING, COORD), (NOISE, TEXT)):
        step[:, kind] = np.where(strict[:, kind] == NO_WAY, step[:, like], step[:, kind])
    return step
