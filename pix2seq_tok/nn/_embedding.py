"""An embedding that knows that bins are ordered."""

import math

from .._base.extras import needs
from ..grammar._table import COORD, MISSING
from ..tokenizer._tokenizer import Tokenizer

with needs("torch"):
    import torch
    from torch import Tensor


class TokenEmbedding(torch.nn.Module):
    """A decoder's first and last layer, and the positions of its image, on one set of sinusoids.

    Half of the `dim` features stand for x and half for y. A coordinate token, the logits of the bins and
    a place in the image all use the same ones, so that attention can point at what a token names.
    Other tokens are learned. Methods take whole sequences, from which each token's axis follows.
    """

    waves: Tensor
    paired: Tensor

    def __init__(self, tok: Tokenizer, dim: int) -> None:
        super().__init__()
        if dim < 8 or dim % 4:
            raise ValueError(f"dim must be a multiple of 4 and at least 8, got {dim}.")
        book, grammar = tok._plan.book, tok._plan.grammar
        orders = {getattr(field, "order", None) for field in (*tok.layout, *tok.prompt)} - {None}
        if len(y_first := {str(order).startswith("y") for order in orders}) != 1 or COORD not in grammar.used:
            raise ValueError("TokenEmbedding needs coordinates, with x first in every field or y first in every field.")
        self._y_first, self._span = y_first.pop(), book.span(COORD)
        # From one quarter of a wave over the image to a wave of eight bins.
        self._frequencies = torch.logspace(0, math.log2(max(tok.bins / 2, 2)), dim // 4, base=2) * math.pi / 2
        places = torch.from_numpy(tok.quantizer.dequantize(range(tok.bins), tok.bins)).float()
        self.register_buffer("waves", self._features(places), persistent=False)
        self.register_buffer(
            "paired", torch.from_numpy((book.kinds == COORD) | (book.kinds == MISSING)), persistent=False
        )

        self.learned = torch.nn.Embedding(tok.vocab_size - tok.bins + 1, dim)  # all bins share one row
        self.head = torch.nn.Linear(dim, tok.vocab_size - tok.bins + 1)
        self.pointer = torch.nn.Linear(dim, dim)
        torch.nn.init.normal_(self.learned.weight, std=0.5)

    def forward(self, ids: Tensor, start: int = 0) -> Tensor:
        """(rows, steps, dim) for `ids[:, start:]`. With a cache, pass all ids and `start=-1`."""
        is_y, ids = ~self._next_is_y(ids)[:, start:, None], ids[:, start:]
        first, bins = self._span.start, len(self.waves)
        offsets = (ids - first).clamp(0, bins - 1)
        waves = self.waves[offsets] * ((ids >= first) & (ids < first + bins))[..., None]
        embedded: Tensor = self.learned(ids - offsets) + torch.cat([waves * ~is_y, waves * is_y], -1)
        return embedded

    def logits(self, hidden: Tensor, ids: Tensor) -> Tensor:
        """(rows, steps, ids) from the decoder's output for the last `steps` of `ids`."""
        is_y = self._next_is_y(ids)[:, -hidden.shape[1] :, None]
        x, y = self.pointer(hidden).chunk(2, -1)
        others, first = self.head(hidden), self._span.start
        bins = torch.where(is_y, y, x) @ self.waves.T * (4 / x.shape[-1]) ** 0.5 + others[..., first : first + 1]
        return torch.cat([others[..., :first], bins - math.log(len(self.waves)), others[..., first + 1 :]], -1)

    def image_positions(self, rows: int, columns: int) -> Tensor:
        """(rows * columns, dim) for the cells of a feature map that covers the image, row by row."""
        x, y = (self._features((torch.arange(count) + 0.5) / count) for count in (columns, rows))
        grid = torch.cat([x[None].expand(rows, -1, -1), y[:, None].expand(-1, columns, -1)], -1)
        return grid.flatten(0, 1).to(self.waves)

    def _features(self, places: Tensor) -> Tensor:
        angles = places[:, None] * self._frequencies
        return torch.cat([angles.sin(), angles.cos()], -1)

    def _next_is_y(self, ids: Tensor) -> Tensor:
        """Coordinates come in pairs, so their count so far tells the axis of the next."""
        return self.paired[ids].cumsum(1) % 2 != self._y_first
