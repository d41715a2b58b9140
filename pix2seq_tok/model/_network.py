"""The model: an encoder, two transformer blocks and the pointer head. It knows layouts only by their slots."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .. import LogitsProcessor, Objects, Tokenizer, decode_scored
from ..nn import PointerHead, token_loss
from ._encoder import Encoder

Cache = dict[str, Tensor]
_HEADS = 4
_SOFT_BINS = 0.7
_BLIND = 0.25  # the share of joints and vertices that are placed without their map in training
_DOUBT = 4.0  # by how many logits a guessed position is preferred to a missing joint
_SURE = 0.3  # the score of an object that it is a loss not to write


class Block(nn.Module):
    """Attention to the tokens so far, attention to the image, and a perceptron."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.norms = nn.ModuleList(nn.LayerNorm(dim) for _ in range(3))
        self.own, self.own_out = nn.Linear(dim, 3 * dim), nn.Linear(dim, dim)
        self.query, self.image, self.image_out = nn.Linear(dim, dim), nn.Linear(dim, 2 * dim), nn.Linear(dim, dim)
        self.mlp = nn.Sequential(nn.Linear(dim, 2 * dim), nn.ReLU(), nn.Linear(2 * dim, dim))

    def forward(self, x: Tensor, features: Tensor, cache: Cache) -> Tensor:
        """`x` is a whole sequence with an empty cache, or else one more step."""
        query, pairs = self.own(self.norms[0](x)).tensor_split([x.shape[-1]], -1)
        cache["own"] = torch.cat([cache["own"], pairs], 1) if cache else pairs
        x = x + self.own_out(_attend(query, cache["own"], causal=x.shape[1] > 1))
        if "image" not in cache:
            cache["image"] = self.image(features)
        x = x + self.image_out(_attend(self.query(self.norms[1](x)), cache["image"], causal=False))
        return x + self.mlp(self.norms[2](x))  # type: ignore[no-any-return]


def _attend(query: Tensor, pairs: Tensor, causal: bool) -> Tensor:
    q, k, v = (torch.unflatten(x, -1, (_HEADS, -1)).transpose(1, 2) for x in (query, *pairs.chunk(2, -1)))
    return F.scaled_dot_product_attention(q, k, v, is_causal=causal).transpose(1, 2).flatten(2)


class Network(nn.Module):
    """With `half`, the encoder runs in bfloat16 while it trains."""

    def __init__(self, tok: Tokenizer, encoder: Encoder, dim: int, layers: int, half: bool = False) -> None:
        super().__init__()
        self.tok, self.encoder, self.half_precision = tok, encoder, half
        self.bins = tok.slots[tok.slots.first_position[0]].ids
        self.labels = next((slot.ids for slot in tok.slots if slot.column == "labels"), range(0))
        self.tokens, self.places = nn.Embedding(tok.vocab_size, dim), nn.Linear(16, dim)
        self.blocks = nn.ModuleList(Block(dim) for _ in range(layers))
        self.norm, self.head = nn.LayerNorm(dim), PointerHead(tok, dim, dropout=_BLIND)
        nn.init.normal_(self.tokens.weight, std=0.3)

    def encode(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The feature map, and for attention its cells in a row, pooled and with their places."""
        with torch.autocast(images.device.type, torch.bfloat16, enabled=self.half_precision and self.training):
            features = self.encoder(images).float()
        pooled = F.avg_pool2d(features, 2)
        y, x = ((torch.arange(count, device=images.device) + 0.5) / count for count in pooled.shape[2:])
        angles = torch.cartesian_prod(y, x)[..., None] * 2 ** torch.arange(4, device=images.device) * math.pi / 2
        return features, pooled.flatten(2).mT + self.places(torch.cat([angles.sin(), angles.cos()], -1).flatten(1))

    def decode(self, features: Tensor, cells: Tensor, ids: Tensor, caches: list[Cache]) -> Tensor:
        """The logits of every step or, with filled caches, of the last one."""
        start = -1 if caches[0] else 0
        is_bin = (ids >= self.bins.start) & (ids < self.bins.stop)  # the glimpse says which
        x = self.tokens(ids.masked_fill(is_bin, self.bins.start)[:, start:]) + self.head.glimpse(features, ids, start)
        for block, cache in zip(self.blocks, caches, strict=True):
            x = block(x, cells, cache)
        logits: Tensor = self.head(self.norm(x), features, ids)
        return logits

    def forward(self, images: Tensor, inputs: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
        """The training loss."""
        features, cells = self.encode(images)
        logits = self.decode(features, cells, inputs, [{} for _ in self.blocks])
        loss = token_loss(logits, targets, weights, tok=self.tok, soft_bins=_SOFT_BINS)
        # The heat loss is by the object, and this one by the token. So a long record counts for more than a box's five.
        slots = self.tok.slots.walk(targets)
        objects = (slots == self.tok.slots.first_position[0]).sum().clamp(min=1)
        length: Tensor = (slots > 0).sum() / (5 * objects)
        # A class is one token of many, and a wrong one loses the whole object.
        named = token_loss(logits, targets, weights * (targets >= self.labels.start) * (targets < self.labels.stop))
        return loss * length.clamp(min=1) + named + self.head.heat_loss(features, inputs)

    @torch.no_grad()
    def find(self, images: Tensor, max_tokens: int, min_score: float) -> tuple[list[Objects], list[bool]]:
        """Each image's scored objects, decoded under the grammar, and whether it ran out of tokens."""
        tok, bins = self.tok, slice(self.bins.start, self.bins.stop)
        missing = list({slot.ids.start for slot in tok.slots if slot.role == "missing"})
        grammar = LogitsProcessor(tok, max_new_tokens=max_tokens - 1)
        (features, cells), caches = self.encode(images), [Cache() for _ in self.blocks]
        rows, maps, steps = torch.arange(len(images), device=images.device), features, []
        ids = rows.new_full((len(rows), 1), tok.bos_id)
        while len(rows):
            logits = self.decode(maps, cells, ids[rows], caches)[:, -1]
            steps.append(logits.new_zeros((len(ids), tok.vocab_size)).index_copy(0, rows, logits))
            logits[:, bins] += logits[:, bins].logsumexp(1, True) - logits[:, bins].amax(1, True)  # they compete as one
            logits[:, missing] -= _DOUBT
            logits = grammar(ids[rows], logits)
            if (may_stop := logits[:, tok.eos_id].isfinite()).any():  # the heat map knows best when to
                done = self.head.remaining(maps, ids[rows]) < min_score
                logits[may_stop, tok.eos_id] = torch.where(done, 1e9, -1e9)[may_stop]
            chosen = logits.argmax(1)
            # An object's later numbers are medians, which err less than a narrow peak far from the rest would.
            later = ~self.head.is_first[tok.slots.upcoming(ids[rows])[:, -1]]
            medians = bins.start + (logits[:, bins].softmax(1).cumsum(1) < 0.5).sum(1)
            chosen = medians.where(later & (chosen >= bins.start) & (chosen < bins.stop), chosen)
            ids = torch.cat([ids, torch.full_like(ids[:, 0], tok.pad_id).index_copy(0, rows, chosen)[:, None]], 1)
            if not (going := chosen != tok.eos_id).all():
                rows, maps, cells = rows[going], maps[going], cells[going]
                caches = [{key: value[going] for key, value in cache.items()} for cache in caches]

        found = decode_scored(tok, ids, torch.stack(steps, 1), width=images.shape[2], height=images.shape[1])
        for row, heats in enumerate(self.head.scores(features, ids).cpu().numpy()):
            found[row] = found[row].replace(scores=found[row].scores * heats[: len(found[row])])
        return found, (self.head.remaining(features, ids) > max(_SURE, min_score)).tolist()
