"""The features that make neighbouring bins alike."""

import math

from .._base.extras import needs

with needs("torch"):
    import torch
    from torch import Tensor


def sinusoids(positions: Tensor, bins: int, dim: int) -> Tensor:
    """(N, dim) sines and cosines of N positions from 0 to 1, as in "Attention Is All You Need" (Vaswani et al., 2017).

    The slowest makes a quarter of a wave over the image, and the fastest makes a wave in eight of the `bins`.
    """
    octaves = math.log2(max(bins / 2, 2))
    frequencies = torch.logspace(0, octaves, dim // 2, base=2, dtype=torch.float32, device="cpu") * math.pi / 2
    angles = positions[:, None] * frequencies  # (N, dim / 2)
    return torch.cat([angles.sin(), angles.cos()], -1)
