"""The grammar as tables that a few tensor operations can read, with no loop over the tokens."""

from typing import Any, NamedTuple

import numpy as np

from .._base.checks import Ints
from ..grammar._table import BOS, EOS, NEVER, NO_WAY, OTHER, PAD, START
from ..tokenizer._plan import Plan

SKIP = BOS  # the kind given to prompt tokens, which change no state
GROUP = 4  # tokens that one look-up walks


class Steering(NamedTuple):
    """States are the grammar's, then `finished` and `lost`. Arrays here, and tensors once on a device."""

    kinds: Any  # (head width,)
    cost: Any  # (states, kinds): the fewest tokens to EOS, this one and EOS included
    begins: Any  # (states, kinds): this token starts a record
    per_object: Any  # (kinds,): the further cost for each object still owed
    far_corner: Any  # (states,): the next token may not be below the one two places back
    step: Any  # (kinds, states): where a token leads
    by_place: Any  # fixed width: (place in the record, last kind) -> state
    digits: Any  # otherwise: a small number for each kind,
    powers: Any  # which make one number of GROUP tokens,
    walks: Any  # which indexes (numbers, states) -> state


def build(plan: Plan, head_width: int) -> Steering:
    grammar, table = plan.grammar, plan.grammar.table
    finished, lost = len(grammar.slots), len(grammar.slots) + 1
    moves = grammar.chained != NO_WAY
    may_end = table.can_end.copy()
    may_end[START] = True

    cost = np.full((lost + 1, grammar.kinds), NEVER)
    cost[:finished] = np.where(moves, table.left[grammar.chained] + 2, NEVER)
    cost[:finished, EOS] = np.where(may_end, 1, NEVER)
    cost[finished, EOS if plan.book.vocab.pad == plan.book.vocab.eos else PAD] = 1
    cost[lost, EOS] = 1  # beam search can keep a beam that took a forbidden token; it needs a way out
    begins = np.zeros_like(cost)
    begins[:finished] = moves & (table.step == NO_WAY)
    begins[START] = moves[START]
    per_object = np.full(grammar.kinds, table.left[START])
    per_object[EOS] = NEVER

    kinds = np.full(head_width, OTHER, np.int64)
    kinds[: plan.book.size] = plan.book.kinds
    far_corner = np.append((moves & table.far_corner[grammar.chained]).any(axis=1), [False, False])

    step = np.full((grammar.kinds, lost + 1), lost)
    step[:, :finished] = np.where(moves, grammar.chained, lost).T
    step[EOS, :finished] = np.where(may_end, finished, lost)
    step[EOS, lost] = step[:, finished] = finished
    step[SKIP] = np.arange(lost + 1)

    none = np.zeros(0, np.int64)
    by_place = _by_place(plan, lost) if grammar.width else none
    walking = (none, none, none) if grammar.width else _walks(plan, step)
    return Steering(kinds, cost, begins, per_object, far_corner, step, by_place, *walking)


def _by_place(plan: Plan, lost: int) -> Ints:
    grammar = plan.grammar
    by_place = np.full((grammar.width + 1, grammar.kinds), lost)
    by_place[0] = START
    states, kinds = np.nonzero(grammar.table.step != NO_WAY)
    slots = grammar.table.step[states, kinds]
    by_place[grammar.width - grammar.table.left[slots], kinds] = slots
    return by_place


def _walks(plan: Plan, step: Ints) -> tuple[Ints, Ints, Ints]:
    alphabet = [SKIP, OTHER, EOS, *sorted(plan.grammar.used)]
    digits = np.ones(plan.grammar.kinds, np.int64)
    digits[alphabet] = np.arange(len(alphabet))

    walks, group = step[alphabet], 1
    while group < GROUP and len(walks) * walks.size <= 2**20:
        walks, group = walks[:, walks].reshape(-1, step.shape[1]), group * 2  # the later tokens are the higher digits
    return digits, len(alphabet) ** np.arange(group), walks
