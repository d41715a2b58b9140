"""The loss of next-token training."""

import math

from .._base.extras import needs
from ..grammar._table import COORD
from ..tokenizer._tokenizer import Tokenizer

with needs("torch"):
    import torch
    from torch import Tensor


def token_loss(
    logits: Tensor, targets: Tensor, weights: Tensor, *, tok: Tokenizer | None = None, soft_bins: float = 0.0
) -> Tensor:
    """Cross-entropy times `weights`, over the sum of the weights. `logits` are (rows, steps, ids).

    With `soft_bins` and `tok`, a coordinate's target is a Gaussian of that deviation over its
    neighbouring bins. It never reaches an id that is not a coordinate.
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
        span, reach = tok._plan.book.span(COORD), min(math.ceil(4 * soft_bins), tok.bins)
        steps = torch.arange(-reach, reach + 1, device=targets.device)
        near = targets[..., None] + steps
        inside = near.clamp(span.start, span.stop - 1)
        shares = torch.exp(-0.5 * (steps / soft_bins) ** 2) * (near == inside)
        soft = -(log_chances.gather(-1, inside) * shares).sum(-1) / shares.sum(-1).clamp(min=1e-9)
        losses = torch.where((targets >= span.start) & (targets < span.stop), soft, losses)
    return (losses.masked_fill(weights == 0, 0) * weights).sum() / weights.sum().clamp(min=1e-9)
