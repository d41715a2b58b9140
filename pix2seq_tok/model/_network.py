"""The network: a heat map proposes objects, and the decoder writes the record of each from a window round it.

Boxes are (cx, cy, width, height) in pixels.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import torch
from torch import Tensor, nn

from ..columns import Objects
from ..generation import LogitsProcessor
from ..nn import HeatMap, Targets, cell_centres, centred_iou, cubic_weights, token_loss
from ..tokenizer import Tokenizer
from ._decoder import Block, Decoder, Regions, is_in  # noqa: F401 (pickles of version 0.1 look for Block here)
from ._encoder import Encoder
from ._settings import MARGIN, STRIDE, Settings

_MIN_WINDOW = 4 * STRIDE  # in pixels
_SAME_OBJECT_IOU = 0.55  # cells whose boxes overlap by more than this propose one object
_MIN_VOTER_HEAT = 0.05  # so that a higher min_score only drops objects, and moves none
_DECODED_AT_ONCE = 2**26  # numbers in the windows of one batch of objects
_FINISHED_SHARE = 0.25  # finished records are padded until they are this many, since removing them copies all windows

# In training the decoder gets true boxes and true tokens, moved by about as much as its own will be off.
_BOX_NOISE = (0.05, 0.05, 0.1, 0.1)  # as shares of the box's size
_TOKEN_NOISE = 0.3  # in cells of the window
_SOFT_BINS = 0.7  # the deviation of a coordinate's target, in bins
_BOX_TOKENS = 5

_MISSING_PENALTY = 4.0  # by how many logits a guessed position is preferred to a missing joint
_MAX_REPEATS = 1  # a ring ends when it returns to one of its vertices
_SMALL_ERROR = 0.015  # of a coordinate, as a share of the window. A larger expected error lowers the object's score.


class CropBatch(NamedTuple):
    """Crops of images, and the records of some of the objects in them."""

    images: Tensor  # (crops, height, width, 3)
    stages: list[Tensor]  # the backbone's maps of the crops, if they are cached
    corners: Tensor  # (crops, 2): where each crop begins in its image
    image_sizes: Tensor  # (crops, 2)
    boxes: Tensor  # (crops, objects, 4) in the crop's pixels, padded
    valid: Tensor  # (crops, objects)
    chosen: Tensor  # (crops, objects): whose records follow
    inputs: Tensor  # (records, steps)
    targets: Tensor
    weights: Tensor

    def to(self, device: torch.device) -> "CropBatch":
        moved = {name: value.to(device) for name, value in self._asdict().items() if name != "stages"}
        return CropBatch(stages=[stage.to(device) for stage in self.stages], **moved)


class Network(nn.Module):
    """`forward` gives the training loss, and `detect` finds objects."""

    def __init__(self, tok: Tokenizer, encoder: Encoder, settings: Settings) -> None:
        super().__init__()
        self.tok = tok
        self.settings = settings
        self.encoder = encoder
        self.heat_map = HeatMap(settings.dim)
        self.decoder = Decoder(tok, settings)
        self.labels = next((slot.ids for slot in tok.slots if slot.column == "labels"), range(0))
        self._one_record = dataclasses.replace(tok, single=True)

    def placed(self, device: torch.device) -> "Network":
        return self.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload, no-any-return]

    def forward(self, batch: CropBatch) -> Tensor:
        features = self.encoder(batch.images, batch.stages).float()
        with torch.autocast(features.device.type, enabled=False):  # half precision cannot place a pixel
            extent = _extent(features)
            targets = Targets(batch.boxes[..., :2] / extent, batch.boxes[..., 2:] / extent, batch.valid)
            loss = self.heat_map.loss(features, targets, self._size_unit(features), by_iou=True)
            if len(batch.inputs):
                loss = loss + self._record_loss(features, batch)
        return loss

    @torch.no_grad()
    def detect(self, features: Sequence[Tensor], min_score: float, max_tokens: int | None = None) -> list[Objects]:
        """The scored objects of each (dim, height, width) map, in the pixels of the image that it was made from."""
        proposals = [self.propose(one, min_score) for one in features]
        records = []
        confidences = []
        for group in self._groups(features, [boxes for boxes, _ in proposals]):
            regions = _joined([self._regions(one, boxes, 0, _extent(one)) for one, boxes in group])
            anchors = torch.cat([boxes[:, :2] / _extent(one) for one, boxes in group])
            written, confidence = self._write(regions, anchors, max_tokens or self.settings.max_tokens or 0)
            records += written
            confidences += confidence.tolist()

        predictions = []
        start = 0
        for one, (_, heat) in zip(features, proposals, strict=True):
            stop = start + len(heat)
            ids = [self.tok.bos_id, *(token for record in records[start:stop] for token in record), self.tok.eos_id]
            width, height = _extent(one).tolist()
            objects = self.tok.decode(ids, width=width, height=height)
            predictions.append(objects.replace(scores=heat.cpu().numpy() * confidences[start:stop]))
            start = stop
        return predictions

    def propose(self, features: Tensor, min_score: float) -> tuple[Tensor, Tensor]:
        """(objects, 4) boxes and their heat. Each is the vote of the cells that agree with it (Gidaris, 2015)."""
        cells = self.heat_map.cells(features[None], self._size_unit(features))
        heat = cells.logits[0].sigmoid()
        boxes = torch.cat([cells.centres[0], cells.sizes[0]], 1) * _extent(features).repeat(2)
        candidates = heat >= min(min_score, _MIN_VOTER_HEAT)
        boxes = boxes[candidates]
        heat = heat[candidates]

        centres = boxes[:, :2]
        sizes = boxes[:, 2:] + STRIDE  # or the cells of a point or a thin line would never agree
        rectangles = torch.cat([centres - sizes / 2, sizes], 1)
        kept = cv2.dnn.NMSBoxes(rectangles.tolist(), heat.tolist(), 0, _SAME_OBJECT_IOU)
        peaks = torch.tensor(list(kept), dtype=torch.long, device=heat.device)
        peaks = peaks[heat[peaks] >= min_score]

        voted = []
        for some in torch.split(peaks, max(_DECODED_AT_ONCE // (4 * len(heat) + 1), 1)):
            overlaps = centred_iou(centres[some, None], sizes[some, None], centres, sizes)  # (peaks, candidates)
            votes = (overlaps > _SAME_OBJECT_IOU) * (heat * overlaps).square()
            voted.append(votes @ boxes / votes.sum(1, keepdim=True))
        return torch.cat(voted), heat[peaks]

    def _record_loss(self, features: Tensor, batch: CropBatch) -> Tensor:
        parts = []
        for crop, chosen in enumerate(batch.chosen):
            boxes = _jittered(batch.boxes[crop][chosen])
            parts.append(self._regions(features[crop], boxes, batch.corners[crop], batch.image_sizes[crop]))
        regions = _joined(parts)
        logits = self.decoder(self.decoder.begin(regions), self._noisy(batch.inputs, regions))

        token_losses = token_loss(logits, batch.targets, batch.weights, tok=self.tok, soft_bins=_SOFT_BINS)
        # That is a mean over tokens. A long record counts for more than a box, but must not drown the heat map.
        length = (batch.weights > 0).sum() / len(batch.weights)
        # A class is one token of many, and a wrong one loses the whole object.
        is_label = is_in(batch.targets, self.labels)
        class_loss = token_loss(logits, batch.targets, batch.weights * is_label)
        return token_losses * (length / _BOX_TOKENS).sqrt() + class_loss

    def _noisy(self, ids: Tensor, regions: Regions) -> Tensor:
        head = self.decoder.head
        scales = regions.scales.gather(1, head.scale_index[head.slots.walk(ids)])
        deviations = _TOKEN_NOISE * scales * len(head.bins) / max(regions.features.shape[2:])  # in bins
        moved = ids + (deviations * torch.randn_like(deviations)).round().long()
        is_bin = is_in(ids, head.bins)
        return torch.where(is_bin, moved.clamp(head.bins.start, head.bins.stop - 1), ids)

    def _regions(self, features: Tensor, boxes: Tensor, corner: Tensor | int, image_size: Tensor) -> Regions:
        """The windows round boxes on one (dim, height, width) map, which begins at `corner` of its image."""
        extent = _extent(features)
        if self.settings.form == 1:  # it looks at the whole image for every object
            pixels = extent.expand(len(boxes), 2)
            origins = torch.zeros_like(pixels)
            windows = features.expand(len(boxes), -1, -1, -1)
        else:
            pixels = (boxes[:, 2:] * MARGIN).clamp(min=_MIN_WINDOW)
            origins = boxes[:, :2] - pixels / 2
            windows = _sampled(features, origins / extent, pixels / extent, self.settings.window)
        diagonals = pixels.norm(dim=1, keepdim=True) / image_size.norm()
        scales = torch.cat([pixels / image_size, diagonals], 1)
        return Regions(windows, (origins + corner) / image_size, scales, pixels, boxes[:, 2:].clamp(min=1) / pixels)

    def _groups(self, features: Sequence[Tensor], boxes: Sequence[Tensor]) -> list[list[tuple[Tensor, Tensor]]]:
        """Each image's map with its boxes, in order, in groups whose windows fit in memory."""
        window = features[0][0].numel() if self.settings.form == 1 else self.settings.window**2
        limit = max(_DECODED_AT_ONCE // (window * self.settings.dim), 1)
        groups: list[list[tuple[Tensor, Tensor]]] = []
        room = 0
        for one, own in zip(features, boxes, strict=True):
            for some in torch.split(own, limit) if len(own) else ():
                if len(some) > room:
                    groups.append([])
                    room = limit
                groups[-1].append((one, some))
                room -= len(some)
        return groups

    def _write(self, regions: Regions, anchors: Tensor, max_tokens: int) -> tuple[list[list[int]], Tensor]:
        """Each region's record, without BOS and EOS, and how sure the decoder is of its class and its coordinates."""
        tok = self.tok
        bins = self.decoder.head.bins
        limits: dict[str, Any] = {"max_vertices": self.settings.max_vertices, "max_repeats": _MAX_REPEATS}
        grammar = LogitsProcessor(self._one_record, max_new_tokens=max_tokens - 1, min_objects=1, **limits)
        memory = self.decoder.begin(regions)
        rows = torch.arange(len(anchors), device=anchors.device)  # those that are still in the batch
        ids = rows.new_full((len(rows), 1), tok.bos_id)
        records: list[list[int]] = [[] for _ in anchors]
        class_probabilities = anchors.new_ones(len(anchors))
        error_sums = anchors.new_zeros(len(anchors))
        coordinate_counts = anchors.new_zeros(len(anchors))
        while len(rows):
            logits = self.decoder(memory, ids)[:, -1]
            tokens = self._choose(grammar, ids, logits, anchors[rows])
            is_label = is_in(tokens, self.labels)
            if is_label.any():
                class_probabilities[rows] *= logits.softmax(1).gather(1, tokens[:, None])[:, 0].where(is_label, 1)
            is_coordinate = is_in(tokens, bins)
            error_sums[rows] += _expected_errors(logits, tokens, bins) * is_coordinate
            coordinate_counts[rows] += is_coordinate
            ids = torch.cat([ids, tokens[:, None]], 1)

            finished = (ids[:, 1:] == tok.eos_id).any(1)
            if finished.sum() >= _FINISHED_SHARE * len(rows):
                for row, record in zip(rows[finished].tolist(), ids[finished, 1:].tolist(), strict=True):
                    records[row] = record[: record.index(tok.eos_id)]
                rows = rows[~finished]
                ids = ids[~finished]
                memory = memory.select(~finished)

        if self.settings.form == 1:  # its coordinates are spread over all objects, which says nothing of this one
            return records, class_probabilities
        # A score that knows how well its object is placed ranks better (Jiang et al., 2018).
        errors = error_sums / coordinate_counts.clamp(min=1) / regions.scales[:, 2]  # as shares of the window
        return records, class_probabilities * (_SMALL_ERROR / errors.clamp(min=_SMALL_ERROR)).sqrt()

    def _choose(self, grammar: LogitsProcessor, ids: Tensor, logits: Tensor, anchors: Tensor) -> Tensor:
        """The next token of each row. The bins compete with the other tokens as one, and their median is taken.

        A median errs less than the likeliest bin, which may be a narrow peak far from the rest.
        """
        head = self.decoder.head
        bins = slice(head.bins.start, head.bins.stop)
        missing = list({slot.ids.start for slot in self.tok.slots if slot.role == "missing"})
        logits = logits.clone()
        logits[:, bins] += logits[:, bins].logsumexp(1, keepdim=True) - logits[:, bins].amax(1, keepdim=True)
        logits[:, missing] -= _MISSING_PENALTY
        logits = grammar(ids, logits)
        tokens = logits.argmax(1)
        numbers = (logits[:, bins].softmax(1).cumsum(1) < 0.5).sum(1)
        if self.settings.form == 1:  # its window does not say which object is meant, so its first position must
            slots = head.slots.upcoming(ids)[:, -1]
            proposed = anchors.gather(1, head.scale_index[slots, None].clamp(max=1))
            numbers = (head.bin_positions - proposed).abs().argmin(1).where(head.is_first[slots], numbers)
        return torch.where(is_in(tokens, head.bins), bins.start + numbers, tokens)

    def _size_unit(self, features: Tensor) -> Tensor:
        """The heat map learns sizes as shares of a training crop, whatever the size of the map."""
        return features.new_tensor(self.settings.crop_size) / _extent(features)


def _extent(features: Tensor) -> Tensor:
    """(2,): the width and height in pixels of what a map covers."""
    return features.new_tensor([features.shape[-1], features.shape[-2]]) * STRIDE


def _expected_errors(logits: Tensor, tokens: Tensor, bins: range) -> Tensor:
    """(rows,): how far each token is from the truth by the model's own distribution, as a share of the image."""
    probabilities = logits[:, bins.start : bins.stop].softmax(1)
    distances = (torch.arange(bins.start, bins.stop, device=tokens.device) - tokens[:, None]).abs()
    return (probabilities * distances).sum(1) / len(bins)


def _jittered(boxes: Tensor) -> Tensor:
    strengths = 2 * torch.rand_like(boxes[:, :1])  # some proposals are all but exact, and some are poor
    noise = torch.randn_like(boxes) * boxes.new_tensor(_BOX_NOISE) * strengths
    centres = boxes[:, :2] + noise[:, :2] * (boxes[:, 2:] + 2 * STRIDE)
    return torch.cat([centres, boxes[:, 2:] * noise[:, 2:].exp()], 1)


def _sampled(features: Tensor, origins: Tensor, sizes: Tensor, side: int) -> Tensor:
    """(windows, dim, side, side) from a (dim, height, width) map. Origins and sizes are shares of the map."""
    dim, height, width = features.shape
    points = origins[..., None] + sizes[..., None] * cell_centres(side, origins)  # (windows, 2, side)
    inside = ((points >= 0) & (points <= 1))[..., None]  # zeros tell the decoder where the image ends
    along_x = cubic_weights(points[:, 0], width) * inside[:, 0]  # (windows, side, width)
    along_y = cubic_weights(points[:, 1], height) * inside[:, 1]  # (windows, side, height)
    rows = along_y @ features.permute(1, 2, 0).reshape(height, width * dim)
    windows = along_x[:, None] @ torch.unflatten(rows, 2, (width, dim))  # (windows, side, side, dim)
    return windows.permute(0, 3, 1, 2)


def _joined(parts: Sequence[Regions]) -> Regions:
    return Regions(*(torch.cat(values) for values in zip(*parts, strict=True)))
