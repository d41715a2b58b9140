"""A small Pix2Seq model: a convolutional encoder, and a transformer decoder that writes tokens."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import pix2seq_tok as p2s
from pix2seq_tok.nn import TokenEmbedding

Cache = dict[str, Tensor]
RECENT = 4  # tokens that each step sees directly


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False), nn.BatchNorm2d(outputs)
        self.downsample: nn.Module = nn.Identity()
        if stride > 1:
            self.downsample = nn.Sequential(nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs))

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.bn2(self.conv2(F.relu(self.bn1(self.conv1(x))))) + self.downsample(x))


def backbone(dim: int) -> nn.Module:
    """One feature for each 16 x 16 pixels."""
    stem = [nn.Conv2d(3, 32, 4, 4, bias=False), nn.BatchNorm2d(32), nn.ReLU()]
    return nn.Sequential(*stem, Residual(32, 64, 2), Residual(64, dim, 2), Residual(dim, dim), nn.Conv2d(dim, dim, 1))


class PlainEmbedding(nn.Module):
    """The usual learned tables, to compare TokenEmbedding with."""

    def __init__(self, tok: p2s.Tokenizer, dim: int) -> None:
        super().__init__()
        self.table, self.head = nn.Embedding(tok.vocab_size, dim), nn.Linear(dim, tok.vocab_size)
        self.places = nn.Parameter(torch.randn(2, 64, dim) * 0.5)

    def forward(self, ids: Tensor, start: int = 0) -> Tensor:
        return self.table(ids[:, start:])

    def logits(self, hidden: Tensor, ids: Tensor) -> Tensor:
        return self.head(hidden)

    def image_positions(self, rows: int, columns: int) -> Tensor:
        return (self.places[0, :rows, None] + self.places[1, None, :columns]).flatten(0, 1)


class Block(nn.Module):
    def __init__(self, dim: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norms = nn.ModuleList(nn.LayerNorm(dim) for _ in range(3))
        self.own, self.own_out = nn.Linear(dim, 3 * dim), nn.Linear(dim, dim)
        self.query, self.image, self.image_out = nn.Linear(dim, dim), nn.Linear(dim, 2 * dim), nn.Linear(dim, dim)
        self.mlp = nn.Sequential(nn.Linear(dim, 2 * dim), nn.ReLU(), nn.Linear(2 * dim, dim))

    def attend(self, query: Tensor, pairs: Tensor, causal: bool) -> Tensor:
        q, k, v = (x.unflatten(-1, (self.heads, -1)).transpose(1, 2) for x in (query, *pairs.chunk(2, -1)))
        return F.scaled_dot_product_attention(q, k, v, is_causal=causal).transpose(1, 2).flatten(2)

    def forward(self, x: Tensor, features: Tensor, cache: Cache) -> Tensor:
        """`x` is a whole sequence with an empty cache, or else one more step."""
        query, pairs = self.own(self.norms[0](x)).tensor_split([x.shape[-1]], -1)
        cache["own"] = torch.cat([cache["own"], pairs], 1) if cache else pairs
        x = x + self.own_out(self.attend(query, cache["own"], causal=x.shape[1] > 1))
        if "image" not in cache:
            cache["image"] = self.image(features)
        x = x + self.image_out(self.attend(self.query(self.norms[1](x)), cache["image"], causal=False))
        return x + self.mlp(self.norms[2](x))


class Pix2Seq(nn.Module):
    def __init__(self, tok: p2s.Tokenizer, length: int, dim: int, layers: int, plain: bool) -> None:
        super().__init__()
        self.tok, self.length = tok, length
        self.backbone = backbone(dim)
        self.tokens = PlainEmbedding(tok, dim) if plain else TokenEmbedding(tok, dim)
        self.steps = nn.Parameter(torch.randn(length, dim) * 0.2)
        self.recent, self.seen = nn.Linear(RECENT * dim, dim), nn.Linear(dim, dim)
        self.blocks = nn.ModuleList(Block(dim, heads=4) for _ in range(layers))
        self.norm = nn.LayerNorm(dim)

    def encode(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The feature map, and its cells in a row with their positions."""
        maps = self.backbone(images.contiguous(memory_format=torch.channels_last))
        return maps, maps.flatten(2).transpose(1, 2) + self.tokens.image_positions(*maps.shape[2:])

    def glimpse(self, maps: Tensor, ids: Tensor, start: int) -> Tensor:
        """For each token of `ids[:, start:]` that completes a place (x, y), the image's features there."""
        coordinate = ids < self.tok.bins
        period = 4 if p2s.Box("cxcywh") in self.tok.layout else 2  # a width and a height are not a place
        completes = coordinate & (coordinate.cumsum(1) % period == 2 % period)
        places = torch.stack([ids.roll(1, 1), ids], -1)[:, None, start:] / (self.tok.bins - 1) * 2 - 1
        seen = F.grid_sample(maps, places, padding_mode="border", align_corners=False)[:, :, 0].transpose(1, 2)
        return self.seen(seen) * completes[:, start:, None]

    def decode(self, image: tuple[Tensor, Tensor], ids: Tensor, caches: list[Cache]) -> Tensor:
        """The logits of every step, or with filled caches, of the last one."""
        (maps, cells), new = image, 1 if caches[0] else ids.shape[1]
        start = -new - RECENT + 1
        window = F.pad(self.tokens(ids, start) + self.glimpse(maps, ids, start), (0, 0, RECENT - 1, 0))[:, start:]
        recent = torch.cat([window[:, i : i + new] for i in range(RECENT)], -1)
        x = window[:, -new:] + self.recent(recent) + self.steps[ids.shape[1] - new : ids.shape[1]]
        for block, cache in zip(self.blocks, caches, strict=True):
            x = block(x, cells, cache)
        return self.tokens.logits(self.norm(x), ids)

    def forward(self, images: Tensor, inputs: Tensor) -> Tensor:
        return self.decode(self.encode(images), inputs, [{} for _ in self.blocks])

    @torch.no_grad()
    def generate(self, images: Tensor, min_objects: int = 0) -> tuple[Tensor, Tensor]:
        """Greedy ids under the grammar, and the unmasked logits of each step."""
        processor = p2s.LogitsProcessor(self.tok, max_new_tokens=self.length, min_objects=min_objects)
        image, caches, logits = self.encode(images), [Cache() for _ in self.blocks], []
        ids = torch.full((len(images), 1), self.tok.bos_id, device=images.device)
        while ids.shape[1] <= self.length and not (ids == self.tok.eos_id).any(1).all():
            logits.append(self.decode(image, ids, caches)[:, -1])
            ids = torch.cat([ids, processor(ids, logits[-1]).argmax(1, keepdim=True)], 1)
        return ids, torch.stack(logits, 1)
