"""Two other heads for the packaged model's encoder, to compare its pointer head with. Both are for boxes."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pix2seq_tok import LogitsProcessor, Objects, decode_scored
from pix2seq_tok.model._network import Network
from pix2seq_tok.nn import TokenEmbedding, token_loss

RECORD = 5  # tokens: centre, size and label


class WithoutPointer(Network):
    """The same decoder, with TokenEmbedding's sinusoids for its inputs and logits."""

    def __init__(self, tok, encoder, dim, layers, half=False):
        super().__init__(tok, encoder, dim, layers, half)
        self.tokens = TokenEmbedding(tok, dim)

    def decode(self, features, cells, ids, caches):
        start = -1 if caches[0] else 0
        cells = cells + self.tokens.image_positions(*(side // 2 for side in features.shape[2:]))
        x = self.tokens(ids, start) + self.head.glimpse(features, ids, start)
        for block, cache in zip(self.blocks, caches, strict=True):
            x = block(x, cells, cache)
        return self.tokens.logits(self.norm(x), ids)

    def forward(self, images, inputs, targets, weights):
        logits = self.decode(*self.encode(images), inputs, [{} for _ in self.blocks])
        return token_loss(logits, targets, weights, tok=self.tok, soft_bins=1.0)

    @torch.no_grad()
    def find(self, images, max_tokens, min_score):
        """It writes 30 objects. A score falls with the probability that the sequence had already stopped."""
        length = 30 * RECORD + 1
        grammar = LogitsProcessor(self.tok, max_new_tokens=length, min_objects=30)
        image, caches, steps = self.encode(images), [{} for _ in self.blocks], []
        ids = torch.full((len(images), 1), self.tok.bos_id, device=images.device)
        for _ in range(length):
            steps.append(self.decode(*image, ids, caches)[:, -1])
            ids = torch.cat([ids, grammar(ids, steps[-1]).argmax(1, keepdim=True)], 1)
        logits = torch.stack(steps, 1)
        going = (1 - logits.softmax(-1)[:, :-1:RECORD, self.tok.eos_id]).cumprod(1).sqrt().cpu().numpy()
        found = decode_scored(self.tok, ids, logits, width=images.shape[2], height=images.shape[1])
        return [one.replace(scores=one.scores * own) for one, own in zip(found, going, strict=True)], [False] * len(ids)


class CentreHeatmap(Network):
    """After CenterNet (Zhou, Wang and Krähenbühl, 2019): a heat map a class, with an offset and a size at its peaks.

    The cells round a centre learn its box too, which is quicker. It reads its boxes from the same batches of tokens.
    """

    def __init__(self, tok, encoder, dim, layers, half=False):
        super().__init__(tok, encoder, dim, 0, half)
        self.dense = nn.Sequential(nn.Conv2d(dim, dim, 1), nn.ReLU(), nn.Conv2d(dim, 4 + tok.num_classes, 1))
        nn.init.constant_(self.dense[-1].bias[4:], -3.0)

    def maps(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Each cell's place, and the centre and log size that it gives, in cells; and its class logits."""
        maps = self.dense(self.encode(images)[0]).movedim(1, -1)
        grid = torch.cartesian_prod(*(torch.arange(n).to(maps) + 0.5 for n in maps.shape[1:3])).flip(1)
        grid = grid.unflatten(0, maps.shape[1:3])
        return grid, grid + maps[..., :2], maps[..., 2:4] + 1.5, maps[..., 4:]

    def forward(self, images, inputs, targets, weights):
        grid, centres, sizes, logits = self.maps(images)
        heat, loss, count = torch.zeros_like(logits), 0, 0
        for row, truth in enumerate(self.tok.decode_batch(targets, width=grid.shape[1], height=grid.shape[0])):
            for box, label in zip(torch.tensor(truth.boxes).to(grid), truth.labels, strict=True):
                centre, size = (box[:2] + box[2:]) / 2, (box[2:] - box[:2]).clamp(min=0.5)
                apart = (grid - centre.floor() - 0.5) / (0.12 * size).clamp(min=0.5)
                peak = torch.exp(-0.5 * apart.square().sum(-1).clamp(max=50))
                heat[row, ..., label] = heat[row, ..., label].maximum(peak)
                errors = (sizes[row] - size.log()).abs() + 2 * (centres[row] - centre).abs() / size
                loss, count = loss + 2 * (errors.sum(-1) * peak).sum() / peak.sum(), count + 1
        chance = logits.sigmoid()
        hit, miss = (1 - chance) ** 2 * F.logsigmoid(logits), chance**2 * (1 - heat) ** 4 * F.logsigmoid(-logits)
        return (loss - torch.where(heat == 1, hit, miss).sum()) / max(count, 1)

    @torch.no_grad()
    def find(self, images, max_tokens, min_score):
        grid, centres, sizes, logits = self.maps(images)
        chances = logits.sigmoid()
        peaks = (chances == F.max_pool2d(chances.movedim(-1, 1), 3, 1, 1).movedim(1, -1)) & (chances >= min_score)
        boxes = torch.cat([centres - sizes.exp() / 2, centres + sizes.exp() / 2], -1) * images.shape[1] / len(grid)
        size, found = {"width": images.shape[2], "height": images.shape[1]}, []
        for row, own in enumerate(peaks):
            y, x, labels = own.nonzero().T
            found.append(Objects(boxes=boxes[row, y, x], labels=labels, scores=chances[row][own], **size))
        return found, [False] * len(found)
