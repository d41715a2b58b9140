"""The one walk over a table of states, for the slot table and the logits mask."""

from contextlib import suppress
from typing import Any

import numpy as np

from .._base.checks import MAX_LENGTH, Ints
from .._base.jit import light_kernel


def states_after(kinds: Any, step: Any, start: int) -> Any:
    """The state after each token. It never waits for a device, and it compiles and exports for any length.

    Args:
        kinds: (..., tokens) the kind of each token, as an int64 array or tensor.
        step: (kinds, states) the state that a token leads to, of the same type and on the same device.
        start: The state before the first token.

    Returns:
        The states, with the shape and type of `kinds`.
    """
    if isinstance(kinds, np.ndarray):
        rows = np.ascontiguousarray(kinds).reshape(-1, kinds.shape[-1] or 1)
        return _token_by_token(rows, step, start).reshape(kinds.shape)

    import torch

    if kinds.device.type == "cpu" and not is_being_traced():
        with suppress(RuntimeError):  # NumPy cannot see the memory of a tensor inside `torch.func`'s transforms
            return torch.from_numpy(states_after(kinds.numpy(), step.numpy(), start))
    return _by_doubling(kinds, step, start)


def is_being_traced() -> bool:
    """Whether torch is recording a graph, in which tensors hold no values and must not be kept."""
    import torch

    return torch.compiler.is_compiling() or bool(torch.jit.is_tracing())  # type: ignore[attr-defined, no-untyped-call]


@light_kernel
def _token_by_token(kinds: Ints, step: Ints, start: int) -> Ints:
    states = np.empty_like(kinds)
    for row in range(len(kinds)):
        state = start
        for position in range(kinds.shape[1]):
            state = step[kinds[row, position], state]
            states[row, position] = state
    return states


def _by_doubling(kinds: Any, step: Any, start: int) -> Any:
    """A parallel prefix scan (Hillis and Steele, 1986), in which each token is a map from states to states."""
    import torch
    from torch.fx.experimental.symbolic_shapes import statically_known_true

    length = kinds.shape[-1]
    positions = torch.arange(length, device=kinds.device)
    maps = step[kinds]  # (..., tokens, states): where the last `span` tokens lead from each state
    span = 1
    while span < MAX_LENGTH:
        # A graph for any length takes every round, since asking for the length would fix it.
        if not torch.jit.is_tracing() and statically_known_true(length <= span):  # type: ignore[attr-defined, no-untyped-call]
            break
        earlier = maps.index_select(-2, (positions - span).clamp(min=0))
        maps = torch.where(positions[:, None] >= span, maps.gather(-1, earlier), maps)
        span *= 2
    return maps[..., start]
