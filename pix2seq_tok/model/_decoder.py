"""The decoder, which writes one object's record from a window of features round it.

Every object is a row of its own, so all are written at once, as in GiT (Wang et al., 2024) and Obj2Seq (Chen et al.,
2022). The window is sampled as by RoIAlign (He et al., 2017).
"""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..nn import WAVES, Pointer, Windows, Written, cell_centres, last_where, waves
from ..tokenizer import Tokenizer
from ._settings import Settings

_HEADS = 4
_EMBEDDING_DEVIATION = 0.3
_POINTER_DROPOUT = 0.25  # the share of joints and vertices that are placed without their map in training
_OCTAVES = 4  # of the sinusoids that tell attention where a cell is
_POOLED_SIDE = 8  # attention and the summary see a window as this many cells a side
_SUMMARY_CHANNELS = 24
_USUAL_WINDOW = 64  # in pixels
_MIN_SIZE = 0.25  # of the window. Guesses are made in units of an object's size, and a point has none.
_MAX_VERTEX_NUMBER = 64  # later vertices of a ring share one embedding


def is_in(ids: Tensor, span: range) -> Tensor:
    return (ids >= span.start) & (ids < span.stop)


class Regions(NamedTuple):
    """One window for each object."""

    features: Tensor  # (objects, dim, height, width)
    origins: Tensor  # (objects, 2): the top left corner, as shares of the image
    scales: Tensor  # (objects, 3): the width, height and diagonal, as shares of the image's
    pixels: Tensor  # (objects, 2): the width and height in pixels
    sizes: Tensor  # (objects, 2): the size that was proposed for the object, as shares of the window

    @property
    def windows(self) -> Windows:
        return Windows(self.origins, self.scales)


class Memory(NamedTuple):
    """What the decoder keeps between steps. Each list has a tensor of keys and values for each block."""

    regions: Regions
    summary: Tensor  # (objects, 1, dim)
    cells: list[Tensor]  # (objects, cells, 2 * dim)
    tokens: list[Tensor]  # (objects, steps so far, 2 * dim)

    def select(self, rows: Tensor) -> "Memory":
        regions = Regions(*(values[rows] for values in self.regions))
        return Memory(regions, self.summary[rows], [x[rows] for x in self.cells], [x[rows] for x in self.tokens])


class Block(nn.Module):
    """Attention to the tokens so far, attention to the window, and a perceptron."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.norms = nn.ModuleList(nn.LayerNorm(dim) for _ in range(3))
        self.own = nn.Linear(dim, 3 * dim)
        self.own_out = nn.Linear(dim, dim)
        self.query = nn.Linear(dim, dim)
        self.image = nn.Linear(dim, 2 * dim)
        self.image_out = nn.Linear(dim, dim)
        self.mlp = nn.Sequential(nn.Linear(dim, 2 * dim), nn.ReLU(), nn.Linear(2 * dim, dim))

    def forward(self, x: Tensor, cells: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """The new states, and `tokens` with theirs added. `x` is a whole record, or else one more step."""
        queries, keys_and_values = self.own(self.norms[0](x)).tensor_split([x.shape[-1]], -1)
        tokens = torch.cat([tokens, keys_and_values], 1)
        x = x + self.own_out(_attend(queries, tokens, causal=x.shape[1] > 1))
        x = x + self.image_out(_attend(self.query(self.norms[1](x)), cells, causal=False))
        return x + self.mlp(self.norms[2](x)), tokens


def _attend(queries: Tensor, keys_and_values: Tensor, causal: bool) -> Tensor:
    keys, values = keys_and_values.chunk(2, -1)
    q, k, v = (torch.unflatten(x, -1, (_HEADS, -1)).transpose(1, 2) for x in (queries, keys, values))
    return F.scaled_dot_product_attention(q, k, v, is_causal=causal).transpose(1, 2).flatten(2)


class _Hints(nn.Module):
    """What attention would take long to learn: the whole window at a glance, and how far a ring has come."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.reduce = nn.Sequential(nn.Linear(dim, _SUMMARY_CHANNELS), nn.ReLU())
        self.glance = nn.Linear(_POOLED_SIDE**2 * _SUMMARY_CHANNELS, 2 * dim)
        self.shape = nn.Linear(2, 2 * dim)
        self.mix = nn.Sequential(nn.LayerNorm(2 * dim), nn.ReLU(), nn.Linear(2 * dim, dim))
        self.vertex_number = nn.Embedding(_MAX_VERTEX_NUMBER + 1, dim)
        self.way_back = nn.Linear(2 * WAVES, dim)
        nn.init.normal_(self.vertex_number.weight, std=_EMBEDDING_DEVIATION)

    def summary(self, cells: Tensor, pixels: Tensor) -> Tensor:
        """(objects, 1, dim), from (objects, cells, dim) and each window's size."""
        glance = self.glance(self.reduce(cells).flatten(1))
        summary: Tensor = self.mix(glance + self.shape((pixels / _USUAL_WINDOW).log()))
        return summary[:, None]

    def progress(self, written: Written, is_bin: Tensor, start: int) -> Tensor:
        """(objects, steps from `start`, dim). A ring is a run of bins that no other token interrupts."""
        positions = written.is_position.cumsum(1)
        numbers = positions - (positions * ~is_bin).cummax(1).values  # of the last whole vertex in its ring
        first_vertex = last_where(written.latest, (numbers <= 1)[..., None] & written.is_position[..., None], 0.5)
        way_back = waves((written.latest - first_vertex)[:, start:] * (numbers[:, start:, None] > 0))
        progress: Tensor = self.vertex_number(numbers[:, start:].clamp(max=_MAX_VERTEX_NUMBER))
        return progress + self.way_back(way_back)  # type: ignore[no-any-return]


class Decoder(nn.Module):
    """A small transformer with a pointer for its last layer. It knows a layout by its slot table alone."""

    def __init__(self, tok: Tokenizer, settings: Settings) -> None:
        super().__init__()
        dim = settings.dim
        self.tokens = nn.Embedding(tok.vocab_size, dim)
        self.places = nn.Linear(4 * _OCTAVES, dim)
        self.hints = None if settings.form == 1 else _Hints(dim)
        self.blocks = nn.ModuleList(Block(dim) for _ in range(settings.layers))
        self.norm = nn.LayerNorm(dim)
        self.head = Pointer(tok, dim, dropout=_POINTER_DROPOUT, by_edges=settings.form != 1)
        self.pooling = 2 if settings.form == 1 else settings.window // _POOLED_SIDE
        nn.init.normal_(self.tokens.weight, std=_EMBEDDING_DEVIATION)

    def begin(self, regions: Regions) -> Memory:
        """All that does not depend on the tokens."""
        pooled = F.avg_pool2d(regions.features, self.pooling)
        cells = pooled.flatten(2).mT  # (objects, cells, dim)
        summary = torch.zeros_like(cells[:, :1]) if self.hints is None else self.hints.summary(cells, regions.pixels)

        centres = torch.cartesian_prod(*(cell_centres(count, cells) for count in pooled.shape[2:]))
        angles = centres[..., None] * 2 ** torch.arange(_OCTAVES, device=cells.device) * math.pi / 2
        cells = cells + self.places(torch.cat([angles.sin(), angles.cos()], -1).flatten(1))
        keys_and_values = [block.get_submodule("image")(cells) for block in self.blocks]
        return Memory(regions, summary, keys_and_values, [x[:, :0] for x in keys_and_values])

    def forward(self, memory: Memory, ids: Tensor) -> Tensor:
        """(objects, steps, ids) logits for the tokens that `memory` has not seen: all, or the last. It keeps them."""
        regions = memory.regions
        start = memory.tokens[0].shape[1]
        bins = self.head.bins
        is_bin = is_in(ids, bins)
        sizes = regions.sizes[:, None]
        whole_record = self.head.read(ids, regions.windows, None if self.hints is None else sizes.clamp(min=_MIN_SIZE))
        written = whole_record.since(start)

        x = self.tokens(ids.masked_fill(is_bin, bins.start)[:, start:])  # the pointer says which bin it was
        x = x + self.head.describe(regions.features, written) + memory.summary
        if self.hints is not None:
            x = x + self.hints.progress(whole_record, is_bin, start)
        for index, block in enumerate(self.blocks):
            x, memory.tokens[index] = block(x, memory.cells[index], memory.tokens[index])
        return self.head.logits(self.norm(x), regions.features, written, regions.windows, sizes)
