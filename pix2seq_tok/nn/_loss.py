"""The loss of next-token training."""

import math

from .._base.extras import needs
from ..tokenizer._tokenizer import Tokenizer

with needs("torch"):
    import torch
    from torch import Tensor

_ORDERED = ("position", "size", "angle")


def token_loss(
    logits: Tensor, targets: Tensor, weights: Tensor, *, tok: Tokenizer | None = None, soft_bins: float = 0.0
) -> Tensor:
    """Cross-entropy times `weights`, over the sum of the weights. `logits` are (rows, steps, ids).

    With `soft_bins` and `tok`, a coordinate's target is a Gaussian of that deviation over its
    neighbouring bins, and an angle's wraps round. It never reaches an id of another range.
    """
    if logits.shape[:-1] != targets.shape or targets.shape != weights.shape:
        shapes = ", ".join(str(tuple(tensor.shape)) for tensor in (logits, targets, weights))
        raise ValueError(f"logits, targets and weights must agree in rows and steps, got {shapes}.")
    log_chances = logits.float().log_softmax(-1)
    weights = weights * (targets >= 0)  # -100 is ignored, as elsewhere in torch
    losses = -log_chances.gather(-1, targets.clamp(min=0)[..., None])[..., 0]
    if soft_bins:
        if tok is None or soft_bins < 0:
            raise ValueError("soft_bins must be positive, and needs tok= to tell which ids are coordinates.")
        for ids, wraps in {(slot.ids, slot.measure == "angle") for slot in tok.slots if slot.measure in _ORDERED}:
            soft = _spread(log_chances, targets, ids, wraps, soft_bins)
            losses = torch.where((targets >= ids.start) & (targets < ids.stop), soft, losses)
    return (losses.masked_fill(weights == 0, 0) * weights).sum() / weights.sum().clamp(min=1e-9)


def _spread(log_chances: Tensor, targets: Tensor, ids: range, wraps: bool, deviation: float) -> Tensor:
    """The cross-entropy with a Gaussian round each target, within `ids`."""
    reach = min(math.ceil(4 * deviation), len(ids))
    steps = torch.arange(-reach, reach + 1, device=targets.device)
    near = targets[..., None] + steps
    inside = (near - ids.start) % len(ids) + ids.start
    shares = torch.exp(-0.5 * (steps.float() / deviation) ** 2) * ((near == inside) | wraps)
    return -(log_chances.gather(-1, inside).masked_fill(shares == 0, 0) * shares).sum(-1) / shares.sum(-1).clamp(
        min=1e-9
    )
