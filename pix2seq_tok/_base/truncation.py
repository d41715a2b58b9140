"""Dropping whole items, objects or text tokens, until a sequence fits."""

from typing import Any

import numpy as np

from .checks import Ints
from .jit import light_kernel
from .seeds import TRUNCATION, draw, shuffle

HEAD, RANDOM, SHUFFLE = range(3)
METHODS = {"head": HEAD, "random": RANDOM, "shuffle": SHUFFLE}


@light_kernel
def truncate(costs: Ints, max_items: int, budget: int, method: int, seed: Any) -> Ints:
    """The positions of the items to keep, given what each costs in tokens.

    Items are taken until one does not fit: from the front (HEAD), or in a random order, which
    SHUFFLE keeps and RANDOM puts back as it was.
    """
    turns = np.arange(len(costs))
    if method != HEAD:
        shuffle(turns, draw(seed, TRUNCATION))
    count = 0
    while count < min(len(costs), max_items) and costs[turns[count]] <= budget:
        budget -= costs[turns[count]]
        count += 1
    if method == RANDOM:
        kept = np.zeros(len(costs), np.bool_)
        for i in range(count):
            kept[turns[i]] = True
        count = 0
        for i in range(len(costs)):
            if kept[i]:
                turns[count] = i
                count += 1
    return turns[:count]
