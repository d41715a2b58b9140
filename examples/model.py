"""A small Pix2Seq model (Chen et al., 2022): a convolutional encoder, and a transformer decoder that writes tokens."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import pix2seq_tok as p2s
from pix2seq_tok.nn import TokenEmbedding

Cache = dict[str, Tensor]  # one block's keys and values, of the tokens ("own") and of the image
RECENT = 4  # tokens that each step sees directly
HEADS = 4
MAX_CELLS = 64  # along a side of the feature map, for learned positions


class Residual(nn.Module):
    """ResNet's basic block."""

    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample: nn.Module = nn.Identity()
        if stride > 1:
            self.downsample = nn.Sequential(nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs))

    def forward(self, x: Tensor) -> Tensor:
        hidden = F.relu(self.bn1(self.conv1(x)))
        hidden = self.bn2(self.conv2(hidden))
        return F.relu(hidden + self.downsample(x))


def backbone(dim: int) -> nn.Module:
    """A feature map with a stride of 16 pixels."""
    return nn.Sequential(
        nn.Conv2d(3, 32, 4, stride=4, bias=False),
        nn.BatchNorm2d(32),
        nn.ReLU(),
        Residual(32, 64, stride=2),
        Residual(64, dim, stride=2),
        Residual(dim, dim),
        nn.Conv2d(dim, dim, 1),
    )


class PlainEmbedding(nn.Module):
    """The usual learned tables, to compare TokenEmbedding with."""

    def __init__(self, tok: p2s.Tokenizer, dim: int) -> None:
        super().__init__()
        self.table = nn.Embedding(tok.vocab_size, dim)
        self.head = nn.Linear(dim, tok.vocab_size)
        self.places = nn.Parameter(torch.randn(2, MAX_CELLS, dim) * 0.5)  # of the rows, and of the columns

    def forward(self, ids: Tensor, start: int = 0) -> Tensor:
        return self.table(ids[:, start:])

    def logits(self, hidden: Tensor, ids: Tensor) -> Tensor:
        return self.head(hidden)

    def image_positions(self, rows: int, columns: int) -> Tensor:
        grid = self.places[0, :rows, None] + self.places[1, None, :columns]  # (rows, columns, dim)
        return grid.flatten(0, 1)


def attend(queries: Tensor, keys_and_values: Tensor, causal: bool) -> Tensor:
    """Multi-head attention, from (rows, steps, dim) to (rows, length, 2 * dim)."""
    keys, values = keys_and_values.chunk(2, -1)
    heads = [x.unflatten(-1, (HEADS, -1)).transpose(1, 2) for x in (queries, keys, values)]  # (rows, heads, steps, -1)
    return F.scaled_dot_product_attention(*heads, is_causal=causal).transpose(1, 2).flatten(2)


class Block(nn.Module):
    """Self-attention, cross-attention to the image, and an MLP."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.norms = nn.ModuleList(nn.LayerNorm(dim) for _ in range(3))
        self.own = nn.Linear(dim, 3 * dim)
        self.own_out = nn.Linear(dim, dim)
        self.query = nn.Linear(dim, dim)
        self.image = nn.Linear(dim, 2 * dim)
        self.image_out = nn.Linear(dim, dim)
        self.mlp = nn.Sequential(nn.Linear(dim, 2 * dim), nn.ReLU(), nn.Linear(2 * dim, dim))

    def forward(self, x: Tensor, cells: Tensor, cache: Cache) -> Tensor:
        """`x` is a whole sequence with an empty cache, or else one more step."""
        queries, keys_and_values = self.own(self.norms[0](x)).tensor_split([x.shape[-1]], -1)
        if cache:
            cache["own"] = torch.cat([cache["own"], keys_and_values], 1)
        else:
            cache["own"] = keys_and_values
            cache["image"] = self.image(cells)
        x = x + self.own_out(attend(queries, cache["own"], causal=x.shape[1] > 1))

        queries = self.query(self.norms[1](x))
        x = x + self.image_out(attend(queries, cache["image"], causal=False))
        return x + self.mlp(self.norms[2](x))


class Pix2Seq(nn.Module):
    """`length` is the most tokens after BOS. With `plain`, learned tables take the place of TokenEmbedding."""

    def __init__(self, tok: p2s.Tokenizer, length: int, dim: int, layers: int, plain: bool) -> None:
        super().__init__()
        self.tok = tok
        self.length = length
        self.backbone = backbone(dim)
        self.tokens = PlainEmbedding(tok, dim) if plain else TokenEmbedding(tok, dim)
        self.steps = nn.Parameter(torch.randn(length, dim) * 0.2)  # the position in the sequence
        self.recent = nn.Linear(RECENT * dim, dim)
        self.seen = nn.Linear(dim, dim)
        self.blocks = nn.ModuleList(Block(dim) for _ in range(layers))
        self.norm = nn.LayerNorm(dim)

    def encode(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The (rows, dim, height, width) feature map, and its (rows, cells, dim) cells with their positions."""
        features = self.backbone(images.contiguous(memory_format=torch.channels_last))
        cells = features.flatten(2).transpose(1, 2) + self.tokens.image_positions(*features.shape[2:])
        return features, cells

    def glimpse(self, features: Tensor, ids: Tensor, start: int) -> Tensor:
        """For each token of `ids[:, start:]` that completes a position (x, y), the image's features there."""
        is_coordinate = ids < self.tok.bins
        period = 4 if p2s.Box("cxcywh") in self.tok.layout else 2  # a width and a height are not a position
        completes = is_coordinate & (is_coordinate.cumsum(1) % period == 2 % period)
        pairs = torch.stack([ids.roll(1, 1), ids], -1)[:, None, start:]  # (rows, 1, steps, 2)
        grid = pairs / (self.tok.bins - 1) * 2 - 1
        sampled = F.grid_sample(features, grid, padding_mode="border", align_corners=False)  # (rows, dim, 1, steps)
        return self.seen(sampled[:, :, 0].transpose(1, 2)) * completes[:, start:, None]

    def decode(self, image: tuple[Tensor, Tensor], ids: Tensor, caches: list[Cache]) -> Tensor:
        """The logits of every step, or with filled caches, of the last one."""
        features, cells = image
        length = ids.shape[1]
        new = 1 if caches[0] else length
        start = -(new + RECENT - 1)
        window = self.tokens(ids, start) + self.glimpse(features, ids, start)
        window = F.pad(window, (0, 0, RECENT - 1, 0))[:, start:]  # (rows, new + RECENT - 1, dim)
        recent = torch.cat([window[:, i : i + new] for i in range(RECENT)], -1)  # (rows, new, RECENT * dim)
        x = window[:, -new:] + self.recent(recent) + self.steps[length - new : length]
        for block, cache in zip(self.blocks, caches, strict=True):
            x = block(x, cells, cache)
        return self.tokens.logits(self.norm(x), ids)

    def forward(self, images: Tensor, inputs: Tensor) -> Tensor:
        return self.decode(self.encode(images), inputs, [Cache() for _ in self.blocks])

    @torch.no_grad()
    def predict(self, images: Tensor, min_objects: int = 0) -> list[p2s.Objects]:
        """Scored objects in the pixels of `images`, decoded greedily under the grammar."""
        image = self.encode(images)
        caches = [Cache() for _ in self.blocks]
        return p2s.generate(
            self.tok,
            lambda ids: self.decode(image, ids, caches),
            len(images),
            width=images.shape[3],
            height=images.shape[2],
            max_new_tokens=self.length,
            device=images.device,
            min_objects=min_objects,
        )
