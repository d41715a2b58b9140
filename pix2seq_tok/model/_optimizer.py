"""Muon (Jordan et al., 2024) for the hidden layers, which learn in fewer steps with it, and AdamW for the rest.

Torch's own Muon takes no convolutions, and computes in bfloat16, which is slow on most processors.
"""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from ._network import Network
from ._settings import UNTRAINED

PREFIX = "optimizer/"
_BETAS = (0.9, 0.98)
_WEIGHT_DECAY = 0.2
_MAX_GRADIENT_NORM = 1.0
# Parts of the names of the matrices that Muon is not meant for.
_TABLES = ("tokens.", "vertex_number.", "head.slot")
_OUTPUTS = ("heat_map.", "head.others.", "head.expected.", "head.size.", "head.angle.")

_MOMENTUM = 0.9
_ADAM_STEP = 0.2  # the usual size of an entry of AdamW's step, so that both can share a rate (Liu et al., 2025)
_POLYNOMIAL = (3.4445, -4.7750, 2.0315)  # applied _ITERATIONS times, it takes every singular value to about 1
_ITERATIONS = 5
_TINY = 1e-12


class Optimizers:
    """All that a network's weights are moved by."""

    def __init__(self, network: Network) -> None:
        settings = network.settings
        self.weights = {name: weight for name, weight in network.named_parameters() if weight.requires_grad}
        pretrained = []
        hidden = []
        others = []
        for name, weight in self.weights.items():
            if ".backbone." in name and settings.encoder != UNTRAINED:
                pretrained.append(weight)
            elif weight.ndim > 1 and not any(part in name for part in _TABLES + _OUTPUTS):
                hidden.append(weight)
            else:
                others.append(weight)
        groups: list[dict[str, Any]] = [{"params": pretrained, "share": settings.encoder_rate}, {"params": others}]
        self.adam = torch.optim.AdamW(groups, betas=_BETAS, weight_decay=_WEIGHT_DECAY, fused=True)
        self.muon = Muon(hidden, _WEIGHT_DECAY)

    def step(self, rate: float) -> None:
        """Follow the gradients, and clear them."""
        torch.nn.utils.clip_grad_norm_(self.weights.values(), _MAX_GRADIENT_NORM)
        for optimizer in (self.adam, self.muon):
            for group in optimizer.param_groups:
                group["lr"] = rate * group.get("share", 1)
            optimizer.step()
            optimizer.zero_grad()

    def state(self) -> dict[str, Tensor]:
        """The moments, under names that no weight has."""
        states = self.adam.state | self.muon.state
        return {
            f"{PREFIX}{name}/{key}": value
            for name, weight in self.weights.items()
            for key, value in states.get(weight, {}).items()
        }

    def restore(self, tensors: dict[str, Tensor]) -> None:
        for name, value in tensors.items():
            if name.startswith(PREFIX):
                _, weight_name, key = name.split("/")
                weight = self.weights[weight_name]
                # The fused optimizer needs each moment laid out in memory as its weight is.
                value = value.to(weight.device) if key == "step" else torch.empty_like(weight).copy_(value)
                optimizer = self.muon if key == "momentum" else self.adam
                optimizer.state[weight][key] = value


class Muon(torch.optim.Optimizer):
    """Steps along the momentum of each weight, with all its singular values made equal."""

    def __init__(self, weights: Iterable[Tensor], weight_decay: float) -> None:
        super().__init__(weights, {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for weight in group["params"]:
            if weight.grad is None:
                continue
            momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
            momentum.lerp_(weight.grad, 1 - _MOMENTUM)
            matrix = weight.grad.lerp(momentum, _MOMENTUM).flatten(1)  # Nesterov's look ahead
            direction = _orthogonal(matrix) * _ADAM_STEP * math.sqrt(max(matrix.shape))
            weight.mul_(1 - group["lr"] * group["weight_decay"])
            weight.sub_(direction.reshape(weight.shape), alpha=group["lr"])


def _orthogonal(matrix: Tensor) -> Tensor:
    """Newton-Schulz iterations. They work on the small Gram matrix, and the wide one is multiplied only once."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonal(matrix.T).T
    matrix = matrix / (matrix.norm() + _TINY)
    gram = matrix @ matrix.T  # (rows, rows)
    identity = torch.eye(len(gram), device=gram.device)
    a, b, c = _POLYNOMIAL
    product = identity
    for _ in range(_ITERATIONS):
        factor = a * identity + b * gram + c * gram @ gram
        product = factor @ product
        gram = factor @ gram @ factor
    return product @ matrix
