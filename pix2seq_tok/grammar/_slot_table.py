"""The public table of slots, and the walk that finds the slot of each token."""

from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._base.checks import Ints, as_array
from .._base.jit import light_kernel
from ._codebook import Codebook
from ._slots import Slot
from ._table import BOS, COORD, MISSING, NO_WAY, NOISE, OTHER, START, TEXT, Grammar, kind_of


class _Walk(NamedTuple):
    """Arrays, or tensors on a device."""

    kinds: Any  # (ids + 2,): the kind of the id that is one less, with OTHER at both ends
    step: Any  # (kinds, states): the state after a token. There is always one.
    filled: Any  # (kinds, states): the slot of a token that has led to this state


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
        slots, step = [none, *layout.slots[1:]], _lenient(layout)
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
        self._arrays = _Walk(
            np.pad(book.kinds.astype(np.int64), 1, constant_values=OTHER), step.T.copy(), filled.T.copy()
        )
        self._tensors: dict[Any, _Walk] = {}

        first = [number for number, slot in enumerate(layout.slots) if slot.measure == "position"][:1]
        second = [int(number) for number in layout.table.step[first, COORD] if number != NO_WAY]
        paired = [n for n in second if slots[n].measure == "position" and slots[n].axis != slots[first[0]].axis]
        self.first_position = (*first, *paired)

    def __len__(self) -> int:
        return len(self._slots)

    def __getitem__(self, number: Any) -> Any:
        return self._slots[number]

    def walk(self, ids: Any) -> Any:
        """The number of each token's slot, for an array or a tensor of whole sequences along the last axis.

        Any ids go: masked joints and dropped text keep their slots, a coordinate that is out of place takes the
        next slot that holds one, and any other token that is out of place gets 0, as BOS, EOS and padding do.
        """
        return self._look_up(ids, upcoming=False)

    def upcoming(self, ids: Any) -> Any:
        """For each token, the number of the slot that a coordinate would fill if one came next."""
        return self._look_up(ids, upcoming=True)

    def _look_up(self, ids: Any, upcoming: bool) -> Any:
        if hasattr(ids, "detach"):
            return self._look_up_tensor(ids, upcoming)
        array = as_array(ids)
        if not array.ndim or (array.size and array.dtype.kind not in "iu"):
            raise ValueError(f"Expected sequences of integer ids, got {array.dtype} of shape {array.shape}.")
        rows = np.ascontiguousarray(array, np.int64).reshape(-1, array.shape[-1] or 1)
        return _walk(rows, *self._arrays, self._start, upcoming).reshape(array.shape)

    def _look_up_tensor(self, ids: Any, upcoming: bool) -> Any:
        import torch

        if not torch.compiler.is_compiling() and not torch.jit.is_tracing():  # type: ignore[attr-defined, no-untyped-call]
            with suppress(TypeError, RuntimeError):  # the kernel is quicker, for a tensor whose memory NumPy can see
                return torch.from_numpy(self._look_up(ids.numpy(), upcoming))
        if ids.device not in self._tensors:
            self._tensors[ids.device] = _Walk(*(torch.from_numpy(array).to(ids.device) for array in self._arrays))
        table = self._tensors[ids.device]
        kinds = table.kinds[(ids.long() + 1).clamp(0, len(table.kinds) - 1)]
        states = states_after(table.step[kinds], self._start)
        return table.filled[COORD, table.step[COORD, states]] if upcoming else table.filled[kinds, states]

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_tensors": {}}

    def __repr__(self) -> str:
        lines = (
            f"{number:>3}  {slot.name}: {slot.column}, role {slot.role}, "
            f"{' '.join(filter(None, (slot.axis, slot.measure))) or 'no measure'}, ids {slot.ids[0]}-{slot.ids[-1]}"
            for number, slot in enumerate(self._slots)
            if slot.ids
        )
        return "\n".join(lines)


def states_after(maps: Any, start: int) -> Any:
    """The state after each token, from a tensor (..., tokens, states) of where each token leads from each state.

    Neighbours are composed in pairs, so it takes a few operations for each doubling, and never waits for the device.
    """
    if maps.shape[-2] <= 1:
        return maps[..., start]
    even, odd = maps[..., 0::2, :], maps[..., 1::2, :]
    after_odd = states_after(odd.gather(-1, even[..., : odd.shape[-2], :]), start)
    states = maps[..., start].clone()
    states[..., 1::2] = after_odd
    states[..., 2::2] = even[..., 1:, :].gather(-1, after_odd[..., : even.shape[-2] - 1, None])[..., 0]
    return states


def _lenient(grammar: Grammar) -> Ints:
    """The grammar's steps, with a way on for every token."""
    strict, slots = grammar.table.step, grammar.slots
    strict = np.where(grammar.table.can_end[:, None] & (strict == NO_WAY), strict[START], strict)
    step = np.where(strict == NO_WAY, np.arange(len(strict))[:, None], strict)
    twins = {(slot.column, slot.name): state for state, slot in enumerate(slots) if slot.source == "bins"}
    for state, slot in enumerate(slots if COORD in grammar.used else ()):
        queue = deque([twins.get((slot.column, slot.name), state) if slot.source == "missing" else state])
        seen = set(queue)
        while strict[nearest := queue.popleft(), COORD] == NO_WAY:
            queue.extend(new := set(strict[nearest].tolist()) - seen - {NO_WAY})
            seen |= new
        step[state, COORD] = strict[nearest, COORD]
    for kind, like in ((MISSING, COORD), (NOISE, TEXT)):
        step[:, kind] = np.where(strict[:, kind] == NO_WAY, step[:, like], step[:, kind])
    return step


@light_kernel
def _walk(ids: Ints, kinds: Ints, step: Ints, filled: Ints, start: int, upcoming: bool) -> Ints:
    slots = np.empty_like(ids)
    for row in range(len(ids)):
        state = start
        for at in range(ids.shape[1]):
            kind = kinds[min(max(ids[row, at] + 1, 0), len(kinds) - 1)]
            state = step[kind, state]
            slots[row, at] = filled[COORD, step[COORD, state]] if upcoming else filled[kind, state]
    return slots
