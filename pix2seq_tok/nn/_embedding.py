"""An embedding that knows that bins are ordered."""

import math
from typing import Any

from .._base.extras import needs
from ..fields import Point
from ..grammar._vocab import Vocab
from ..tokenizer._tokenizer import Tokenizer

with needs("torch"):
    import torch
    from torch import Tensor


class TokenEmbedding(torch.nn.Module):
    """A decoder's first and last layer, and the positions of its image, on one set of sinusoids.

    Half of the `dim` features stand for x and half for y. A coordinate token, the logits of the bins and
    a place in the image all use the same ones, so that attention can point at what a token names.
    Other tokens are learned. Methods take whole sequences, since `tok.slots` tells each token's axis from them.
    """

    waves: Tensor
    is_y: Tensor

    def __init__(self, tok: Tokenizer, dim: int) -> None:
        super().__init__()
        if dim < 8 or dim % 4:
            raise ValueError(f"dim must be a multiple of 4 and at least 8, got {dim}.")
        self._tok = tok
        # From one quarter of a wave over the image to a wave of eight bins.
        octaves = torch.logspace(0, math.log2(max(tok.bins / 2, 2)), dim // 4, 2, dtype=torch.float32, device="cpu")
        self._frequencies = octaves * math.pi / 2
        waves = self._features(torch.from_numpy(tok.quantizer.dequantize(range(tok.bins), tok.bins)).float())
        self.register_buffer("waves", torch.empty(waves.shape).copy_(waves), persistent=False)  # torch's defaults hold
        self._read_slots()

        self.learned = torch.nn.Embedding(tok.vocab_size - tok.bins + 1, dim)  # all bins share one row
        self.head = torch.nn.Linear(dim, tok.vocab_size - tok.bins + 1)
        self.pointer = torch.nn.Linear(dim, dim)
        torch.nn.init.normal_(self.learned.weight, std=0.5)

    def forward(self, ids: Tensor, start: int = 0) -> Tensor:
        """(rows, steps, dim) for `ids[:, start:]`. With a cache, pass all ids and `start=-1`."""
        is_y, ids = self.is_y[self._tok.slots.walk(ids)[:, start:, None]], ids[:, start:]
        first, bins = self._span.start, len(self.waves)
        offsets = (ids - first).clamp(0, bins - 1)
        waves = self.waves[offsets] * ((ids >= first) & (ids < first + bins))[..., None]
        embedded: Tensor = self.learned(ids - offsets) + torch.cat([waves * ~is_y, waves * is_y], -1)
        return embedded

    def logits(self, hidden: Tensor, ids: Tensor) -> Tensor:
        """(rows, steps, ids) from the decoder's output for the last `steps` of `ids`."""
        is_y = self.is_y[self._tok.slots.upcoming(ids)[:, -hidden.shape[1] :, None]]
        x, y = self.pointer(hidden).chunk(2, -1)
        others, first = self.head(hidden), self._span.start
        bins = torch.where(is_y, y, x) @ self.waves.T * (4 / x.shape[-1]) ** 0.5 + others[..., first : first + 1]
        return torch.cat([others[..., :first], bins - math.log(len(self.waves)), others[..., first + 1 :]], -1)

    def image_positions(self, rows: int, columns: int) -> Tensor:
        """(rows * columns, dim) for the cells of a feature map that covers the image, row by row."""
        x, y = (self._features((torch.arange(n, dtype=torch.float32, device="cpu") + 0.5) / n) for n in (columns, rows))
        grid = torch.cat([x[None].expand(rows, -1, -1), y[:, None].expand(-1, columns, -1)], -1)
        return grid.flatten(0, 1).to(self.waves)

    def _features(self, places: Tensor) -> Tensor:
        angles = places[:, None] * self._frequencies
        return torch.cat([angles.sin(), angles.cos()], -1)

    def _read_slots(self) -> None:
        slots = self._tok.slots
        if not (ranges := [slot.ids for slot in slots if slot.source == "bins"]):
            raise ValueError("TokenEmbedding needs a layout with coordinates.")
        self._span = ranges[0]
        is_y = torch.tensor([slot.axis == "y" for slot in slots], device=self.waves.device)
        self.register_buffer("is_y", is_y, persistent=False)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        if "_tok" not in state:  # the first release kept no tokenizer. To it, every layout was a row of points.
            paired, bins, first = state["_buffers"].pop("paired"), len(self.waves), self._span.start
            missing = [i for i in paired.nonzero()[:, 0].tolist() if not first <= i < first + bins] or [None]
            spare = len(paired)
            vocab = Vocab(coord_start=first, missing=missing[0], bos=spare, eos=spare + 1, pad=spare + 1)
            self._tok = Tokenizer([Point("yx" if state["_y_first"] else "xy")], bins=bins, vocab=vocab)
            self._read_slots()
