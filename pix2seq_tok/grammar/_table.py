"""The table that drives decoding, validation, the logits mask, weights and scores.

A slot is one place for a token in a record, and a state is the slot last filled, or START.
A polygon or a text is a loop of slots.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._base.checks import Bools, Ints

# The kinds of token. Marker i has the kind MARKER + i.
OTHER, BOS, EOS, PAD, COORD, MISSING, TEXT, CLASS, NOISE, SEP, END, MARKER = range(12)
START = 0
NO_WAY = -1
NEVER = 2**40  # a count of tokens that no budget reaches


@dataclass(frozen=True)
class Slot:
    field: int  # its place in the layout
    role: str  # what weights are set by
    name: str  # what messages call it
    axis: int = -1  # 0 for x and 1 for y
    far_corner: bool = False  # may not be below the token two places back


class Table(NamedTuple):
    """What the compiled loops read."""

    step: Ints  # (states, kinds): the next state within a record, or NO_WAY
    can_end: Bools  # (states,): the record may end here
    closed: Bools  # (states,): the record must end here
    far_corner: Bools  # (states,)
    left: Ints  # (states,): the fewest tokens that finish the record


class Builder:
    """Fields add their slots here, one field after the other."""

    def __init__(self, markers: Sequence[str], noise: bool) -> None:
        self.markers, self.noise = list(markers), noise
        self.slots = [Slot(-1, "", "start of an object")]
        self.moves: list[dict[int, int]] = [{}]
        self.field = 0

    def add(self, after: list[int], kind: int, role: str, name: str, axis: int = -1, far: bool = False) -> list[int]:
        """A new slot that a token of `kind` fills after any state in `after`."""
        self.slots.append(Slot(self.field, role, name, axis, far))
        self.moves.append({})
        self.link(after, kind, len(self.slots) - 1)
        return [len(self.slots) - 1]

    def pair(self, after: list[int], order: str, role: str, name: str, kind: int = COORD) -> list[int]:
        """Two slots, for x and y in the given order. The first is the state before the one returned."""
        for letter in order:
            after = self.add(after, kind, role, f"{name} {letter}", "xy".index(letter))
        return after

    def link(self, after: list[int], kind: int, slot: int) -> None:
        for state in after:
            if self.moves[state].setdefault(kind, slot) != slot:
                raise ValueError(
                    f"The layout is ambiguous: after {self.slots[state].name}, a token could be "
                    f"{self.slots[self.moves[state][kind]].name} or {self.slots[slot].name}. Let the polygon "
                    "write its END token, put a Label or Marker after it, or pass single=True."
                )


class Grammar:
    def __init__(self, builder: Builder, last: list[int], single: bool) -> None:
        self.slots = builder.slots
        self.kinds = MARKER + len(builder.markers)
        step = self._matrix(builder)
        can_end = np.isin(np.arange(len(self.slots)), last)
        left = _fewest_left(builder.moves, last)
        far_corner = np.array([slot.far_corner for slot in self.slots])
        self.table = Table(step, can_end, (step == NO_WAY).all(axis=1), far_corner, left)

        if not single:
            for kind, slot in list(builder.moves[START].items()):
                builder.link(last, kind, slot)
        self.chained = self._matrix(builder)  # as `step`, but running on into the next record

        states, kinds = np.nonzero(step != NO_WAY)
        fixed = bool((left[step[states, kinds]] == left[states] - 1).all())
        self.width = int(left[START]) if fixed else 0  # tokens a record; 0 where that varies
        self.used = frozenset(kinds.tolist())
        self.field_of = np.array([slot.field for slot in self.slots])

    def _matrix(self, builder: Builder) -> Ints:
        matrix = np.full((len(self.slots), self.kinds), NO_WAY, np.int64)
        for state, moves in enumerate(builder.moves):
            matrix[state, list(moves)] = list(moves.values())
        return matrix


def _fewest_left(moves: list[dict[int, int]], last: list[int]) -> Ints:
    left = np.full(len(moves), NEVER, np.int64)
    left[last] = 0
    # Slots are numbered along the record, and no shortest way out goes backwards more than once.
    for _ in range(2):
        for state in reversed(range(len(moves))):
            left[state] = min([left[state], *(left[slot] + 1 for slot in moves[state].values())])
    return left
