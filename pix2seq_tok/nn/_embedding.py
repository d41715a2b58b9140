"""An embedding that knows that bins are ordered."""

import math
from typing import Any

from .._base.extras import needs
from ..fields import Point
from ..grammar import Vocab
from ..tokenizer import Tokenizer
from ._sinusoids import sinusoids
from ._slot_walker import SlotWalker

with needs("torch"):
    import torch
    from torch import Tensor


class TokenEmbedding(torch.nn.Module):
    """A decoder's first and last layer, and the positions of its image, on one set of sinusoids.

    Half of the `dim` features stand for x and half for y. A coordinate token, the logits of the bins and
    a place in the image all use the same ones, so that attention can point at what a token names.
    Other tokens are learned. Methods take whole sequences, since `tok.slots` tells each token's axis from them.

    Args:
        tok: The tokenizer whose ids are embedded. Its layout must have coordinates.
        dim: The width of the decoder, a multiple of 4 and at least 8.

    Raises:
        ValueError: If `dim` or the layout does not fit.
    """

    waves: Tensor
    is_y: Tensor

    def __init__(self, tok: Tokenizer, dim: int) -> None:
        super().__init__()
        if dim < 8 or dim % 4:
            raise ValueError(f"dim must be a multiple of 4 and at least 8, got {dim}.")
        bin_positions = torch.from_numpy(tok.quantizer.dequantize(range(tok.bins), tok.bins)).float()
        waves = sinusoids(bin_positions, tok.bins, dim // 2)  # (bins, dim / 2)
        # The copy takes torch's default device and float type, as the parameters do.
        self.register_buffer("waves", torch.empty(waves.shape).copy_(waves), persistent=False)
        self._read_slots(tok)

        rows = tok.vocab_size - tok.bins + 1  # all bins share one row
        self.learned = torch.nn.Embedding(rows, dim)
        self.head = torch.nn.Linear(dim, rows)
        self.pointer = torch.nn.Linear(dim, dim)
        torch.nn.init.normal_(self.learned.weight, std=0.5)

    def forward(self, ids: Tensor, start: int = 0) -> Tensor:
        """(rows, steps, dim) for `ids[:, start:]`. With a cache, pass all ids and `start=-1`."""
        slots = self.slots.walk(ids)[:, start:]
        ids = ids[:, start:]
        is_y = self.is_y[slots][..., None]  # (rows, steps, 1)
        is_bin = (ids >= self._span.start) & (ids < self._span.stop)
        bins = (ids - self._span.start).clamp(0, len(self.waves) - 1)
        waves = self.waves[bins] * is_bin[..., None]  # (rows, steps, dim / 2)
        learned: Tensor = self.learned(ids - bins)
        return learned + torch.cat([waves * ~is_y, waves * is_y], -1)

    def logits(self, hidden: Tensor, ids: Tensor) -> Tensor:
        """(rows, steps, ids) from the decoder's (rows, steps, dim) output for the last `steps` of `ids`."""
        slots = self.slots.upcoming(ids)[:, -hidden.shape[1] :]
        x, y = self.pointer(hidden).chunk(2, -1)
        queries = torch.where(self.is_y[slots][..., None], y, x)  # (rows, steps, dim / 2)
        similarity = queries @ self.waves.T * (4 / queries.shape[-1]) ** 0.5  # (rows, steps, bins)

        first = self._span.start
        learned = self.head(hidden)  # column `first` is the logit of "a coordinate", which the bins divide
        bins = similarity + learned[..., first : first + 1] - math.log(len(self.waves))
        return torch.cat([learned[..., :first], bins, learned[..., first + 1 :]], -1)

    def image_positions(self, rows: int, columns: int) -> Tensor:
        """(rows * columns, dim) for the cells of a feature map that covers the image, row by row."""
        x = sinusoids(_cell_centres(columns), *self.waves.shape)  # (columns, dim / 2)
        y = sinusoids(_cell_centres(rows), *self.waves.shape)  # (rows, dim / 2)
        grid = torch.cat([x[None].expand(rows, -1, -1), y[:, None].expand(-1, columns, -1)], -1)
        return grid.flatten(0, 1).to(self.waves, non_blocking=self.waves.is_cuda)

    def _read_slots(self, tok: Tokenizer) -> None:
        ranges = [slot.ids for slot in tok.slots if slot.source == "bins"]
        if not ranges:
            raise ValueError("TokenEmbedding needs a layout with coordinates.")
        self._span = ranges[0]
        self.slots = SlotWalker(tok).to(self.waves.device)
        is_y = torch.tensor([slot.axis == "y" for slot in tok.slots], device=self.waves.device)
        self.register_buffer("is_y", is_y, persistent=False)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Modules that earlier releases pickled whole have no `slots`."""
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        if "slots" not in state["_modules"]:
            self._read_slots(vars(self).pop("_tok", None) or self._first_release_tokenizer(state))

    def _first_release_tokenizer(self, state: dict[str, Any]) -> Tokenizer:
        """The first release kept no tokenizer. To it, every layout was a row of points."""
        paired = state["_buffers"].pop("paired")  # (ids,): whether an id is half of a pair
        bins = range(self._span.start, self._span.stop)
        missing = next((i for i in paired.nonzero()[:, 0].tolist() if i not in bins), None)
        spare = len(paired)
        vocab = Vocab(coord_start=self._span.start, missing=missing, bos=spare, eos=spare + 1, pad=spare + 1)
        return Tokenizer([Point("yx" if state["_y_first"] else "xy")], bins=len(self.waves), vocab=vocab)


def _cell_centres(count: int) -> Tensor:
    return (torch.arange(count, dtype=torch.float32, device="cpu") + 0.5) / count
