"""The table that drives decoding, validation, the logits mask, weights and scores.

A state is the slot last filled, or START. A slot that is repeated at least n times has n states.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count
from typing import NamedTuple

import numpy as np

from .._base.checks import Bools, Ints, check_int
from ._slots import Pattern, Repeat, Slot, slots_in

# The kinds of token. Each marker and own range has a kind from NAMED on.
OTHER, BOS, EOS, PAD, COORD, MISSING, TEXT, CLASS, NOISE, SEP, END, NAMED = range(12)
KINDS = {"bins": COORD, "missing": MISSING, "text": TEXT, "classes": CLASS, "noise": NOISE, "sep": SEP, "end": END}
START = 0
NO_WAY = -1
NEVER = 2**40  # a count of tokens that no budget reaches

Name = tuple[str, str]  # of a marker or an own range: its slots' source and key


def kind_of(slot: Slot, names: Sequence[Name]) -> int:
    return KINDS.get(slot.source) or NAMED + names.index((slot.source, slot.key))


class Table(NamedTuple):
    """What the compiled loops read."""

    step: Ints  # (states, kinds): the next state within a record, or NO_WAY
    can_end: Bools  # (states,): the record may end here
    closed: Bools  # (states,): the record must end here
    far_corner: Bools  # (states,)
    left: Ints  # (states,): the fewest tokens that finish the record


class Grammar:
    """The patterns of a layout's fields, each with its column, chained. With `noise`, a class may be NOISE."""

    def __init__(self, fields: Sequence[tuple[str | None, Pattern]], names: Sequence[Name], noise: bool, single: bool):
        self.slots = [Slot("start of an object", "own")]
        self.kinds = NAMED + len(names)
        self._names = names
        self._noise = noise
        self._moves: dict[int, dict[int, int]] = {START: {}}
        state_slots = [(-1, -1)]
        exits = [[START]]
        for number, (column, pattern) in enumerate(fields):
            self._column = column
            self._numbers = list[int]()
            exits.append(self._chain(pattern, exits[-1], count()))
            if exits[-2][0] in exits[-1]:
                raise ValueError(
                    f"The field of {column} may have no token at all. End it with one that is always there."
                )
            state_slots += [(number, own) for own in self._numbers]
        # For each state: its field, its number among that field's slots, and whether the field may end there.
        self.state_slots = np.column_stack([state_slots, np.isin(range(len(state_slots)), np.concatenate(exits))])
        self.entries = [states[0] for states in exits[:-1]]  # for each field, a state that it can follow

        step = self._matrix()
        last = exits[-1]
        left = self._fewest_left(last)
        far_corner = np.array([slot.far for slot in self.slots])
        self.table = Table(step, np.isin(range(len(step)), last), (step == NO_WAY).all(axis=1), far_corner, left)
        self.has_corners = bool(far_corner.any())
        if not single:
            for kind, state in list(self._moves[START].items()):
                self._link(last, kind, state)
        self.chained = self._matrix()  # as `step`, but running on into the next record

        states, kinds = np.nonzero(step != NO_WAY)
        targets = step[states, kinds]
        # In a record of fixed width, a token's position and kind tell its state.
        always_nearer = (left[targets] == left[states] - 1).all()
        distinct_states = len(set(zip(left[targets], kinds, strict=True)))
        fixed = always_nearer and distinct_states == len(step) - 1
        self.width = int(left[START]) if fixed else 0  # tokens a record; 0 where that varies
        self.used = frozenset(kinds.tolist())

    def _chain(self, pattern: Pattern, after: list[int], numbers: Iterator[int]) -> list[int]:
        """Add states that follow those in `after`, and return the states in which the pattern may end."""
        for item in pattern:
            if isinstance(item, Slot):
                number = next(numbers)
                noisy = [replace(item, source="noise", role="noise")] * (self._noise and item.source == "classes")
                after = [self._add(slot, after, number) for slot in (item, *noisy)]
            elif isinstance(item, Repeat):
                after = self._repeat(item, after, numbers)
            else:
                after = [state for branch in item.branches for state in self._chain(branch, after, numbers)]
        return list(dict.fromkeys(after))

    def _repeat(self, repeat: Repeat, before: list[int], numbers: Iterator[int]) -> list[int]:
        own, between = ([next(numbers) for _ in slots_in(part)] for part in (repeat.items, repeat.between))
        after = before
        for _ in range(check_int("Repeat's least", repeat.least, 0, 4096) - 1):
            after = self._chain(repeat.between, self._chain(repeat.items, after, iter(own)), iter(between))
        probe = -len(self._moves)  # no state, but it collects the ways into the last copy, where the loop goes back to
        self._moves[probe] = {}
        after = self._chain(repeat.items, [*after, probe], iter(own))
        if probe in after:
            raise ValueError("A Repeat needs items with a token that is always there.")
        loop = self._chain(repeat.between, after, iter(between))
        for kind, state in self._moves[probe].items():
            self._link(loop, kind, state)
        return after if repeat.least else before + after

    def _add(self, slot: Slot, after: list[int], number: int) -> int:
        state = len(self.slots)
        self.slots.append(replace(slot, column=self._column, role=slot.role or self._column or "marker"))
        self._numbers.append(number)
        self._moves[state] = {}
        self._link(after, kind_of(slot, self._names), state)
        return state

    def _link(self, after: list[int], kind: int, target: int) -> None:
        for state in after:
            other = self._moves[state].setdefault(kind, target)
            if other != target:
                raise ValueError(
                    f"The layout is ambiguous: after {self.slots[max(state, START)].name}, a token could be "
                    f"{self.slots[other].name} or {self.slots[target].name}. Let the polygon "
                    "write its END token, put a Label or Marker after it, or pass single=True."
                )

    def _matrix(self) -> Ints:
        matrix = np.full((len(self.slots), self.kinds), NO_WAY, np.int64)
        for state, row in enumerate(matrix):
            row[list(self._moves[state])] = list(self._moves[state].values())
        return matrix

    def _fewest_left(self, last: list[int]) -> Ints:
        left = [0 if state in last else NEVER for state in range(len(self.slots))]
        before = None
        while left != before:  # states are numbered along the record, so a pass or two from the back settles it
            before = left.copy()
            for state in reversed(range(len(left))):
                left[state] = min([left[state], *(left[target] + 1 for target in self._moves[state].values())])
        return np.array(left, np.int64)
