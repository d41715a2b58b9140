"""The grammar as tables that a few tensor operations can read, with no loop over the tokens."""

from typing import Any, NamedTuple

import numpy as np

from .._base.checks import Bools
from ..grammar import BOS, COORD, EOS, NEVER, NO_WAY, OTHER, PAD, START, Grammar
from ..tokenizer import Plan


class MaskTables(NamedTuple):
    """Arrays, or tensors on a device. The states are the grammar's, and then one for a row that has ended."""

    kinds: Any  # (ids + 1,): the kind of each id, and OTHER for all beyond
    step: Any  # (kinds, states): where a token leads. One that the grammar forbids leads back to START.
    cost: Any  # (states, kinds): the fewest tokens to EOS, this one and EOS included
    begins: Any  # (states, kinds): whether this token starts a record
    object_cost: Any  # (states, kinds): the further cost for each object that min_objects still asks for
    far_corner: Any  # (states,): whether the next token may not be below the one two places back
    in_ring: Any  # (states,): whether the last token was a coordinate of a ring or a line
    closing: Any  # (states, kinds): the tokens that would add a vertex to a ring that may end here
    ending: Any  # (states, kinds): the tokens that would go on where the sequence may end


def mask_tables(plan: Plan) -> MaskTables:
    grammar = plan.grammar
    table = grammar.table
    finished = len(grammar.slots)
    allowed = grammar.chained != NO_WAY  # (states, kinds)
    may_end = table.can_end.copy()
    may_end[START] = True
    padding = EOS if plan.book.vocab.pad == plan.book.vocab.eos else PAD

    step = np.full((grammar.kinds, finished + 1), START)
    step[:, :finished] = np.where(allowed, grammar.chained, START).T
    step[EOS] = finished
    step[PAD, finished] = finished
    step[BOS] = START

    cost = np.full((finished + 1, grammar.kinds), NEVER)
    cost[:finished] = np.where(allowed, table.left[grammar.chained] + 2, NEVER)
    cost[:finished, EOS] = np.where(may_end, 1, NEVER)
    cost[finished, padding] = 1

    begins = allowed & (table.step == NO_WAY)
    begins[START] = allowed[START]
    object_cost = np.full(allowed.shape, table.left[START])
    object_cost[:, EOS] = NEVER

    in_ring = ring_states(grammar)
    has_way_out = may_end | np.delete(allowed, COORD, axis=1).any(axis=1)
    closing = np.zeros_like(allowed)
    closing[:, COORD] = in_ring & has_way_out

    return MaskTables(
        kinds=np.append(plan.book.kinds, OTHER).astype(np.int64),
        step=step,
        cost=cost,
        begins=_with_finished(begins),
        object_cost=_with_finished(object_cost),
        far_corner=_with_finished((allowed & table.far_corner[grammar.chained]).any(axis=1)),
        in_ring=_with_finished(in_ring),
        closing=_with_finished(closing),
        ending=_with_finished(allowed & table.can_end[:, None]),
    )


def ring_states(grammar: Grammar) -> Bools:
    """(states,): the slots of pairs of coordinates that repeat, as the vertices of a ring or a line do."""
    after_one = grammar.table.step[:, COORD]
    after_two = np.where(after_one == NO_WAY, NO_WAY, after_one[after_one])
    in_loop = after_two == np.arange(len(after_one))
    # The vertices that a ring must have come before the loop, as copies of its slots.
    slot_keys = _slot_keys(grammar)
    return np.isin(slot_keys, slot_keys[in_loop])


def fewest_vertices(grammar: Grammar) -> int:
    """The least limit on vertices that every ring and line of the layout can keep to."""
    _, copies = np.unique(_slot_keys(grammar)[ring_states(grammar)], return_counts=True)
    return int(copies.max(initial=1))


def _slot_keys(grammar: Grammar) -> Any:
    """(states,): a number that the states share which stand for one slot of one field."""
    fields, slots = grammar.state_slots[:, :2].T
    return fields * (slots.max() + 1) + slots


def _with_finished(table: Any) -> Any:
    """With a row of zeros for the state of a row that has ended."""
    return np.concatenate([table, np.zeros_like(table[:1])])
