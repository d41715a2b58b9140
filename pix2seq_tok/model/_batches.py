"""From views to batches of crops. A batch depends on the seed, its step and its process alone.

Running a frozen backbone costs far more than a step of the rest. So a run goes in rounds: as many views as fit in the
cache are encoded once, and then many steps take crops of their features. A backbone that learns has rounds of one step.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from .._base.checks import Floats, Ints
from .._base.progress import progress
from .._base.seeds import derive
from ._device import training_precision
from ._encoder import Encoder
from ._network import CropBatch
from ._settings import CELL, PADDING, Settings
from ._views import Pixels, View, Views, seeded_order

_RANDOM_CROPS = 0.15  # the share of crops that are not placed round an object
_MIN_VISIBLE = 0.6  # the share of an object that must be in the crop for its record to be learnt
_MAX_WINDOW_CELLS = 40 * 16**2  # of the records of one step, on a CPU
_MAX_TOKENS = 1600
_GPU_RECORDS = 4  # times as many
_CROP_SEEDS = 2**32  # apart from the epochs' seeds


def encode(encoder: Encoder, pixels: Pixels, precision: str) -> list[torch.Tensor]:
    """The backbone's stages for the cache: (height, width, channels) each, in half precision and in main memory."""
    device = next(encoder.parameters()).device
    with torch.no_grad(), training_precision(device, precision):
        stages = encoder.stages(torch.from_numpy(pixels)[None].to(device))
    largest = torch.finfo(torch.half).max
    return [stage[0].permute(1, 2, 0).float().clamp(-largest, largest).half().cpu().contiguous() for stage in stages]


class Batches:
    """The batches of one process. Of `world_size` processes, each has views of its own."""

    def __init__(self, views: Views, encoder: Encoder, rank: int, world_size: int) -> None:
        self.views = views
        self.encoder = encoder
        self.rank = rank
        self.world_size = world_size
        self.on_cpu = next(encoder.parameters()).device.type == "cpu"

    @property
    def settings(self) -> Settings:
        return self.views.settings

    def load(self, view: View) -> View:
        if not self.encoder.cacheable:
            return view
        return view._replace(stages=encode(self.encoder, view.pixels, self.settings.precision))

    def after(self, done: int, cache_bytes: float) -> Iterator[CropBatch]:
        """The batches that follow `done` steps, with about `cache_bytes` of views in memory at most."""
        steps = self.settings.steps or 0
        batch_size = self.settings.batch_size or 0
        count = math.ceil((self.settings.views or 0) / self.world_size)
        is_reused = count < steps * batch_size
        view_bytes = math.prod(self.settings.image_size) * self.encoder.cached_bytes_per_pixel
        capacity = max(int(cache_bytes / view_bytes), 1)
        rounds = min(math.ceil(count / capacity), steps) if is_reused else steps
        schedule = [
            (_part(steps, rounds, number), _part(count, rounds, number))
            for number in range(rounds)
            if _part(steps, rounds, number).stop > done
        ]

        workers = (0 if self.on_cpu else 4) if self.settings.workers is None else self.settings.workers
        numbers = range(schedule[0][1].start * self.world_size + self.rank, count * self.world_size, self.world_size)
        loader = iter(
            torch.utils.data.DataLoader(self.views, None, sampler=numbers, num_workers=workers, collate_fn=_same)
        )
        for own_steps, own_views in schedule:
            cache = []
            with progress("Encoding", len(own_views), shown=None if is_reused and not self.rank else False) as advance:
                for view in islice(loader, len(own_views)):
                    cache.append(self.load(view))
                    advance()
            for step in range(max(own_steps.start, done), own_steps.stop):
                first = (step - own_steps.start) * batch_size
                yield self.crop([self._pick(cache, own_steps.start, first + i) for i in range(batch_size)], step)

    def crop(self, views: Sequence[View], step: int) -> CropBatch:
        """One crop of each view."""
        random = np.random.default_rng(derive(self.settings.seed, _CROP_SEEDS, step, self.rank))
        image_sizes = np.array([view.pixels.shape[1::-1] for view in views])
        size = np.minimum(self.settings.crop_size, image_sizes.max(0))
        corners = np.array([_corner(view, size, random) for view in views])

        boxes = [view.boxes - [*corner, 0, 0] for view, corner in zip(views, corners, strict=True)]
        shares = [_visible_shares(own, size) for own in boxes]
        chosen = self._choose_records(views, shares, random)
        valid = [np.flatnonzero(own > 0) for own in shares]
        records = [(view.records, row) for view, rows in zip(views, chosen, strict=True) for row in rows]

        def padded(rows: Sequence[np.ndarray], dtype: torch.dtype, value: float = 0) -> torch.Tensor:
            tensors = [torch.as_tensor(row, dtype=dtype) for row in rows]
            return pad_sequence(tensors, batch_first=True, padding_value=value) if rows else torch.zeros(0, 0)

        def tokens(name: str, dtype: torch.dtype, value: float) -> torch.Tensor:
            return padded([getattr(own, name)[row, : own.mask[row].sum() - 1] for own, row in records], dtype, value)

        pixels = [torch.from_numpy(view.pixels) for view in views]
        stages = [
            _cut([view.stages[index] for view in views], corners // stride, size // stride, 0).permute(0, 3, 1, 2)
            for index, stride in enumerate(self.encoder.strides if self.encoder.cacheable else ())
        ]
        pad_id = self.views.dataset.tok.pad_id
        # Each crop ends with one entry of padding, so that a batch without objects has a shape too.
        return CropBatch(
            images=_cut(pixels, corners, size, PADDING),
            stages=stages,
            corners=torch.tensor(corners, dtype=torch.float32),
            image_sizes=torch.tensor(image_sizes, dtype=torch.float32),
            boxes=padded(
                [np.vstack([own[rows], np.ones(4)]) for own, rows in zip(boxes, valid, strict=True)], torch.float
            ),
            valid=padded([np.append(rows >= 0, False) for rows in valid], torch.bool),
            chosen=padded([np.append(np.isin(a, b), False) for a, b in zip(valid, chosen, strict=True)], torch.bool),
            inputs=tokens("inputs", torch.long, pad_id),
            targets=tokens("targets", torch.long, pad_id),
            weights=tokens("weights", torch.float, 0),
        )

    def _pick(self, cache: list[View], round_start: int, number: int) -> View:
        """Each view of a round is used once before any is used again."""
        lap, rank = divmod(number, len(cache))
        order = seeded_order(len(cache), self.settings.seed, _CROP_SEEDS + 1, round_start, lap)
        return cache[int(order[rank])]

    def _choose_records(self, views: Sequence[View], shares: list[Floats], random: np.random.Generator) -> list[Ints]:
        """A random part of each crop's objects. The heat map learns from all, but the decoder's work is bounded."""
        scale = 1 if self.on_cpu else _GPU_RECORDS
        window_cells = self.settings.window**2 or math.prod(self.settings.crop_size) // CELL**2
        max_records = max(scale * _MAX_WINDOW_CELLS // window_cells, 2 * len(views))
        # The crops take turns, so that a crowded one does not push the others out.
        candidates = [
            (turn, crop, row)
            for crop, own in enumerate(shares)
            for turn, row in enumerate(random.permutation(np.flatnonzero(own >= min(_MIN_VISIBLE, own.max(initial=0)))))
            if own[row] > 0
        ]
        chosen: list[list[int]] = [[] for _ in views]
        longest = 0
        for count, (_, crop, row) in enumerate(sorted(candidates)[:max_records], 1):
            longest = max(longest, views[crop].records.mask[row].sum())
            if count > len(views) and count * longest > scale * _MAX_TOKENS:
                break
            chosen[crop].append(row)
        return [np.sort(np.array(rows, int)) for rows in chosen]


def _same(view: Any) -> Any:
    return view


def _part(total: int, parts: int, number: int) -> range:
    return range(total * number // parts, total * (number + 1) // parts)


def _corner(view: View, size: Ints, random: np.random.Generator) -> Ints:
    """Where a crop begins, in whole cells. It mostly holds an object, and each of the view's classes is as likely."""
    room = np.maximum(np.array(view.pixels.shape[1::-1]) - size, 0)
    corner = random.uniform(0, room)
    if len(view.boxes) and random.random() > _RANDOM_CROPS:
        label = random.choice(np.unique(view.labels))
        box = random.choice(view.boxes[view.labels == label])
        slack = np.abs(size - box[2:]) / 2
        corner = box[:2] - size / 2 + random.uniform(-slack, slack)
    return np.rint(corner.clip(0, room) / CELL).astype(int) * CELL  # type: ignore[no-any-return]


def _visible_shares(boxes: Floats, size: Ints) -> Floats:
    """How much of each box lies in the crop. A box is taken to be at least one pixel wide."""
    half = np.maximum(boxes[:, 2:], 1) / 2
    inside = np.minimum(boxes[:, :2] + half, size) - np.maximum(boxes[:, :2] - half, 0)
    return (inside.clip(0) / (2 * half)).prod(1)  # type: ignore[no-any-return]


def _cut(maps: Sequence[torch.Tensor], corners: Ints, size: Ints, fill: int) -> torch.Tensor:
    """(crops, height, width, channels) from (height, width, channels) maps, padded where a map is too small."""
    width, height = size.tolist()
    crops = maps[0].new_full((len(maps), height, width, maps[0].shape[2]), fill)
    for crop, whole, (left, top) in zip(crops, maps, corners.tolist(), strict=True):
        part = whole[top : top + height, left : left + width]
        crop[: part.shape[0], : part.shape[1]] = part
    return crops
