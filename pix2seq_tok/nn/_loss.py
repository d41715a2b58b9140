"""The loss of next-token training."""

import math

from .._base.extras import needs
from ..tokenizer import Tokenizer

with needs("torch"):
    import torch
    from torch import Tensor

_ORDERED_MEASURES = ("position", "size", "angle")
_REACH = 4  # standard deviations at which a soft target is cut off
_TINY = 1e-9  # keeps a sum of no weights from dividing by zero


def token_loss(
    logits: Tensor, targets: Tensor, weights: Tensor, *, tok: Tokenizer | None = None, soft_bins: float = 0.0
) -> Tensor:
    """Cross-entropy times `weights`, over the sum of the weights.

    Args:
        logits: (rows, steps, ids), in any float type.
        targets: (rows, steps) ids. A negative one, such as -100, is ignored.
        weights: (rows, steps), as `training_batch` gives them.
        tok: The tokenizer, which tells `soft_bins` which ids are ordered.
        soft_bins: If above 0, a coordinate's target is a Gaussian of this standard deviation over its neighbouring
            bins, and an angle's wraps round. It never reaches an id of another range.

    Returns:
        A float32 scalar.

    Raises:
        ValueError: If the shapes disagree, or `soft_bins` is negative or comes without `tok`.
    """
    if logits.shape[:-1] != targets.shape or targets.shape != weights.shape:
        shapes = ", ".join(str(tuple(tensor.shape)) for tensor in (logits, targets, weights))
        raise ValueError(f"logits, targets and weights must agree in rows and steps, got {shapes}.")
    log_probs = logits.float().log_softmax(-1)
    weights = weights * (targets >= 0)
    losses = -log_probs.gather(-1, targets.clamp(min=0)[..., None])[..., 0]  # (rows, steps)
    if soft_bins:
        if tok is None or soft_bins < 0:
            raise ValueError("soft_bins must be positive, and needs tok= to tell which ids are coordinates.")
        for start, stop, wraps in _ordered_ranges(tok):
            soft_losses = _soft_cross_entropy(log_probs, targets, start, stop, wraps, soft_bins)
            losses = torch.where((targets >= start) & (targets < stop), soft_losses, losses)
    losses = losses.masked_fill(weights == 0, 0)  # an infinite loss times 0 would be NaN
    return (losses * weights).sum() / weights.sum().clamp(min=_TINY)


def _ordered_ranges(tok: Tokenizer) -> list[tuple[int, int, bool]]:
    """The start and stop of each range of ids in which neighbours are alike, and whether it wraps round."""
    ranges = []
    for slot in tok.slots:
        entry = (slot.ids.start, slot.ids.stop, slot.measure == "angle")
        if slot.measure in _ORDERED_MEASURES and entry not in ranges:
            ranges.append(entry)
    return ranges


def _soft_cross_entropy(
    log_probs: Tensor, targets: Tensor, start: int, stop: int, wraps: bool, deviation: float
) -> Tensor:
    """(rows, steps): the cross-entropy with a Gaussian round each target, within the ids from `start` to `stop`."""
    reach = min(math.ceil(_REACH * deviation), stop - start)
    offsets = torch.arange(-reach, reach + 1, device=targets.device)
    neighbours = targets[..., None] + offsets  # (rows, steps, offsets)
    wrapped = (neighbours - start) % (stop - start) + start
    shares = torch.exp(-0.5 * (offsets.float() / deviation) ** 2) * ((neighbours == wrapped) | wraps)
    neighbour_log_probs = log_probs.gather(-1, wrapped).masked_fill(shares == 0, 0)
    return -(neighbour_log_probs * shares).sum(-1) / shares.sum(-1).clamp(min=_TINY)
