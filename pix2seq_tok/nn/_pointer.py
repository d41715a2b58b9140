"""An output head that reads positions off the image, instead of recalling them."""

import math
from itertools import pairwise
from typing import NamedTuple

from .._base.extras import needs
from ..tokenizer._tokenizer import Tokenizer

with needs("torch"):
    import torch
    import torch.nn.functional as F
    from torch import Tensor, nn

_WAVES = 4  # octaves in which a step is told where it is
_USUAL_SIZE = 0.25  # of the image, until the layout has written a size
_PEAK, _CLAIM = 0.12, 0.2  # deviations, in object sizes: of its peak in the heat map, and of what writing it uses up
_NARROWEST = 0.6  # in cells: the deviation of a Gaussian that still shows between them


class _Cells(NamedTuple):
    """What each cell says of the object nearest to it, in one row an image."""

    heat: Tensor  # the logit that the object's first position is here
    sizes: Tensor
    votes: Tensor  # where its first position is


class _Written(NamedTuple):
    """What is known after each token. Places and sizes are (rows, steps, 2): x and y, as shares of the image."""

    upcoming: Tensor  # the slot that a bin would fill next
    latest: Tensor  # the last x and the last y
    place: Tensor  # the last whole position
    anchor: Tensor  # the last first position of an object
    size: Tensor
    begun: Tensor  # whether the token completes an object's first position
    spans: Tensor  # how large the token shows its object to be, or 0


class _Begun(NamedTuple):
    """The objects of each row, padded to one count."""

    steps: Tensor  # where each one's first position is complete
    places: Tensor
    sizes: Tensor
    real: Tensor


class PointerHead(nn.Module):
    """Logits over the whole vocabulary, from decoder states, a feature map and the ids so far.

    A state's dot product with each cell of the (rows, `channels`, height, width) map, which must cover the image,
    says where the next position is. An object's first position also follows a heat map of all objects, which is
    lowered wherever one was already begun. Its later positions lean towards where the state expects them.
    A position without a partner on the other axis points along its own axis alone, and a layout without
    positions gets an ordinary head. Nothing is kept between calls: with a cache, pass all ids and the last state.

    In training, the share `dropout` of later positions must do without their map, on what the state expects alone.
    """

    bin_places: Tensor
    axes: Tensor
    is_position: Tensor
    is_size: Tensor
    is_first: Tensor
    is_second: Tensor
    is_whole: Tensor
    turns: Tensor

    def __init__(self, tok: Tokenizer, dim: int, channels: int | None = None, *, dropout: float = 0.0) -> None:
        super().__init__()
        if not 0 <= dropout < 1:
            raise ValueError(f"dropout must be at least 0 and below 1, got {dropout}.")
        self.dropout = dropout
        self.tok, channels, slots = tok, channels or dim, list(tok.slots)
        bins = next((slot.ids for slot in slots if slot.measure in ("position", "size")), range(0))
        self._start, self._bins = bins.start, len(bins)
        second = [False] * (len(slots) + 1)
        for i, (one, other) in enumerate(pairwise(slots)):
            paired = one.measure == other.measure == "position" and one.axis != other.axis
            second[i + 1] = paired and one.column == other.column and not second[i]
        turns = torch.zeros(tok.vocab_size, 4)
        for ids in (slot.ids for slot in slots if slot.measure == "angle"):
            angles = torch.arange(len(ids))[:, None] / len(ids) * torch.tensor([2, 4]) * math.pi
            turns[ids.start : ids.stop] = torch.cat([angles.sin(), angles.cos()], 1)
        tables = {
            "bin_places": torch.tensor(tok.quantizer.dequantize(range(tok.bins), tok.bins), dtype=torch.float32),
            "axes": torch.tensor([[slot.axis != "y", slot.axis != "x"] for slot in slots]),
            "is_position": torch.tensor([slot.measure == "position" for slot in slots]),
            "is_size": torch.tensor([slot.measure == "size" for slot in slots]),
            "is_first": torch.tensor([i in tok.slots.first_position for i in range(len(slots))]),
            "is_second": torch.tensor(second[:-1]),
            "is_whole": torch.tensor([s.measure == "position" and not second[i + 1] for i, s in enumerate(slots)]),
            "turns": turns,
        }
        for name, table in tables.items():
            self.register_buffer(name, table, persistent=False)

        self.others = nn.Linear(dim, tok.vocab_size - max(self._bins - 1, 0))  # the bins share one logit
        self.query, self.slot_query = nn.Linear(dim, channels), nn.Embedding(len(slots), channels)
        self.dense, self.radius = nn.Linear(channels, 5), nn.Linear(channels, 2)
        self.log_penalty = nn.Parameter(torch.tensor(2.0))
        self.expected, self.size, self.angle = nn.Linear(dim, 8), nn.Linear(dim, 2), nn.Linear(dim, 4)
        self.seen, self.where = nn.Linear(channels, dim), nn.Linear(6 * (2 * _WAVES + 1), dim)
        self.slot = nn.Embedding(len(slots), dim)
        for layer in (self.slot_query, self.radius, self.expected, self.size, self.angle):
            for parameter in layer.parameters():
                nn.init.zeros_(parameter)
        nn.init.constant_(self.dense.bias[0], -3.0)
        nn.init.normal_(self.slot.weight, std=0.5)

    def forward(self, hidden: Tensor, features: Tensor, ids: Tensor) -> Tensor:
        """(rows, steps, ids) from the decoder's (rows, steps, dim) output for the last `steps` of `ids`."""
        if hidden.ndim != 3 or features.ndim != 4 or not len(hidden) == len(features) == len(ids):
            shapes = ", ".join(str(tuple(tensor.shape)) for tensor in (hidden, features, ids))
            raise ValueError(f"Expected hidden (rows, steps, dim), a feature map a row, and ids; got {shapes}.")
        # Half precision cannot tell the bins of one cell apart.
        with torch.autocast(hidden.device.type, enabled=False):
            hidden, features = hidden.to(self.turns.dtype), features.to(self.turns.dtype)
            logits: Tensor = self.others(hidden)
            if self._bins:
                before, shared, after = logits.tensor_split([self._start, self._start + 1], -1)
                logits = torch.cat(
                    [before, self._bin_logits(hidden, features, ids).log_softmax(-1) + shared, after], -1
                )
            return logits + 4 * self.angle(hidden) @ self.turns.T if self.turns.any() else logits

    def glimpse(self, features: Tensor, ids: Tensor, start: int = 0) -> Tensor:
        """(rows, steps, dim) to add to the embeddings of `ids[:, start:]`: the features at the last place written,
        where that is within its object, and which slot comes next.
        """
        known = _Written(*(values[:, start:] for values in self._written(ids)))
        where = torch.cat([(known.latest - known.anchor) / known.size, known.size.log() / 3, known.latest], -1)
        where = where.clamp(-2, 2)[..., None]
        angles = where * 2 ** torch.arange(_WAVES, device=ids.device) * math.pi / 2
        told = self.where(torch.cat([where, angles.sin(), angles.cos()], -1).flatten(2))
        glimpse: Tensor = told + self.seen(_sample(features, known.place)) + self.slot(known.upcoming)
        return glimpse

    def heat_loss(self, features: Tensor, ids: Tensor) -> Tensor:
        """To add to `token_loss`: it teaches every cell about the objects of `ids` at once. `scores` relies on it."""
        objects, cells = self._begun(self._written(ids)), self._cells(features)
        peaks = self._bumps(features, objects, objects.sizes * _PEAK).flatten(2)
        target, owner = peaks.max(1)
        shares = 1 / peaks.sum(2).clamp(min=1).gather(1, owner)  # a large object counts no more than a small one
        missed = F.binary_cross_entropy_with_logits(cells.heat, target, reduction="none")
        missed = missed * (cells.heat.sigmoid() - target).abs() * (1 + (4 * shares - 1) * (20 * target).clamp(max=1))

        owner = owner[..., None].expand(-1, -1, 2)
        sizes, places = objects.sizes.maximum(_cell(features)).gather(1, owner), objects.places.gather(1, owner)
        errors = (cells.sizes / sizes).log().abs() + 2 * ((cells.votes - places) / sizes * self._first_axes()).abs()
        return (missed / 2 + 2 * errors.sum(2) * target * shares).sum() / objects.real.sum().clamp(min=1)

    def scores(self, features: Tensor, ids: Tensor) -> Tensor:
        """(rows, objects), padded with 0: the heat at each object's first position that no earlier object used up."""
        objects = self._begun(self._written(ids))
        apart = (objects.places[:, :, None] - objects.places[:, None]) * self._first_axes()
        used = _gaussian(apart / _claims(features, objects)[:, None]).prod(-1).tril(-1).amax(-1)
        heat = torch.unflatten(self._cells(features).heat, 1, (1, *features.shape[2:]))
        heat = _sample(heat, objects.places, "bicubic")[..., 0]  # a small object's peak lies between cells
        return heat.sigmoid() * (1 - used) ** 2 * objects.real

    def remaining(self, features: Tensor, ids: Tensor) -> Tensor:
        """(rows,): the best score that one more object could get. Generation can stop when it is low."""
        objects = self._begun(self._written(ids))
        used = self._bumps(features, objects, _claims(features, objects)).amax(1).flatten(1)
        return (self._cells(features).heat.sigmoid() * (1 - used) ** 2).amax(1)

    def _bin_logits(self, hidden: Tensor, features: Tensor, ids: Tensor) -> Tensor:
        written, steps = self._written(ids), hidden.shape[1]
        known = _Written(*(values[:, -steps:] for values in written))
        slots, first = known.upcoming, self.is_first[known.upcoming][..., None]

        queries = self.query(hidden) + 30 * self.slot_query(slots) * ~first  # the factor lets a table learn in time
        maps = queries @ features.flatten(2) / math.sqrt(features.shape[1])
        if self.training and self.dropout:  # maps soon fit a few images, and the guesses below would then learn nothing
            maps = maps * (first | (torch.rand_like(maps[..., :1]) >= self.dropout))
        if first.any():
            maps = maps + first * (self._first_places(features)[:, None] - self._penalty(features, written, steps))
        maps = maps.unflatten(2, features.shape[2:])

        # Two guesses at a later position: from its object's first one, and from the one before it.
        shifts, sharpness = self.expected(hidden).unflatten(2, (2, 2, 2)).unbind(-1)
        guesses = torch.stack([known.anchor, known.place], 2) + known.size[:, :, None] * shifts / 2
        sharpness = (sharpness.clamp(-6, 4) + 0.5).exp() / known.size[:, :, None] * ~first[..., None]

        def leaning(chosen: Tensor, axis: int, places: Tensor) -> Tensor:
            return _peak((places - guesses[chosen][..., axis, None]) * sharpness[chosen][..., axis, None]).sum(1)

        logits = hidden.new_zeros((*slots.shape, self._bins))
        for axis, turned in enumerate((maps, maps.mT)):  # the last dimension runs along the axis
            across, along = turned.shape[2:]
            if not (own := self.is_position[slots] & self.axes[slots, axis]).any():
                continue
            to_bins = _cubic(self.bin_places, along).T
            if (chosen := own & ~self.is_second[slots]).any():  # anywhere on the other axis
                lines = turned[chosen] + leaning(chosen, 1 - axis, _centres(across, hidden))[..., None]
                logits[chosen] = (lines @ to_bins).logsumexp(1) + leaning(chosen, axis, self.bin_places)
            if (chosen := own & self.is_second[slots]).any():  # on the line that the last token named
                line = _cubic(known.latest[chosen][:, 1 - axis, None], across) @ turned[chosen]
                logits[chosen] = line[:, 0] @ to_bins + leaning(chosen, axis, self.bin_places)

        # A size is what the cell at the last place says, corrected by the state.
        chosen = self.is_size[slots]
        said, axes = self._cells(_sample(features, known.place).mT[..., None]).sizes[chosen], self.axes[slots[chosen]]
        change, sharp = (self.size(hidden[chosen]) / 2).clamp(-4, 4).chunk(2, 1)
        size = (said * axes).amax(1, keepdim=True) * change.exp()
        logits[chosen] = _peak((self.bin_places / size - 1) * (sharp + 1.5).exp())
        return logits

    def _penalty(self, features: Tensor, written: _Written, steps: int) -> Tensor:
        """(rows, steps, cells): a bump for each object begun, as wide as the features at its place ask."""
        objects, length = self._begun(written), written.begun.shape[1]
        radii = _cell(features) * (0.4 + 0.6 * self.radius(_sample(features, objects.places)).clamp(-4, 4).exp())
        earlier = objects.steps[:, None] <= torch.arange(length - steps, length, device=features.device)[:, None]
        return earlier.to(features) @ self._bumps(features, objects, radii).flatten(2) * self.log_penalty.exp()

    def _written(self, ids: Tensor) -> _Written:
        slots, offsets = self.tok.slots.walk(ids), ids - self._start
        slots = slots * ((offsets >= 0) & (offsets < self._bins))  # a missing joint is nowhere
        values = self.bin_places[offsets.clamp(0, len(self.bin_places) - 1)][..., None].expand(-1, -1, 2)
        numbers, axes = torch.arange(ids.shape[1], device=ids.device)[:, None], self.axes[slots]

        def last(values: Tensor, where: Tensor, default: float) -> Tensor:
            steps = torch.where(where, numbers, -1).cummax(1).values.expand(-1, -1, 2)
            return values.gather(1, steps.clamp(min=0)).where(steps >= 0, default)

        position, size, first, whole = (
            table[slots][..., None] for table in (self.is_position, self.is_size, self.is_first, self.is_whole)
        )
        latest = last(values, position & axes, 0.5)
        anchor = last(latest, first & whole, 0.5)
        return _Written(
            upcoming=self.tok.slots.upcoming(ids),
            latest=latest,
            place=last(latest, whole, 0.5),
            anchor=anchor,
            size=last(values, size & axes, _USUAL_SIZE).clamp(min=0.02),
            begun=(first & whole)[..., 0],
            spans=(values * size + (values - anchor).abs() * (position & ~first)) * axes,
        )

    def _begun(self, written: _Written) -> _Begun:
        numbers = written.begun.cumsum(1)
        count = max(int(numbers[:, -1].max()), 1)
        steps = written.begun.int().argsort(dim=1, descending=True, stable=True)[:, :count]
        owners = (numbers - 1).clamp(min=0)[..., None].expand(-1, -1, 2)
        sizes = written.spans.new_zeros((len(steps), count, 2)).scatter_reduce(1, owners, written.spans, "amax")
        places = written.anchor.gather(1, steps[..., None].expand(-1, -1, 2))
        return _Begun(steps, places, sizes, written.begun.gather(1, steps))

    def _bumps(self, features: Tensor, objects: _Begun, radii: Tensor) -> Tensor:
        """(rows, objects, height, width): a Gaussian at each first position, wide enough to show in the cells."""
        scales = self._first_axes() / radii.maximum(_NARROWEST * _cell(features))
        x, y = (
            _gaussian((_centres(count, radii) - objects.places[..., i, None]) * scales[..., i, None])
            for i, count in enumerate((features.shape[3], features.shape[2]))
        )
        return (y * objects.real[..., None])[..., None] * x[..., None, :]

    def _first_axes(self) -> Tensor:
        return (self.axes & self.is_first[:, None]).any(0)

    def _cells(self, features: Tensor) -> _Cells:
        heat, sizes, offsets = self.dense(features.flatten(2).mT).float().split([1, 2, 2], -1)
        sizes = (sizes.clamp(-16, 12) / 4 - 1.8).exp()
        centres = torch.cartesian_prod(*(_centres(count, heat) for count in features.shape[2:])).flip(1)
        return _Cells(heat[..., 0], sizes, centres + sizes.detach() * offsets / 8)

    def _first_places(self, features: Tensor) -> Tensor:
        """(rows, cells) logits: the heat, and the votes, which find the middle of a large object better."""
        cells, (height, width) = self._cells(features), features.shape[2:]
        x, y = (
            _gaussian((_centres(count, features) - cells.votes[..., i, None]) * count / _NARROWEST)
            for i, count in enumerate((width, height))
        )
        votes = (y * cells.heat.sigmoid()[..., None] ** 2).mT @ x
        return cells.heat + (votes.flatten(1) + 1e-3).log()


def _claims(features: Tensor, objects: _Begun) -> Tensor:
    return (objects.sizes * _CLAIM).maximum(1.5 * _NARROWEST * _cell(features))


def _gaussian(distances: Tensor) -> Tensor:
    return torch.exp(-0.5 * distances.square().clamp(max=50))  # numbers too near 0 slow a CPU down


def _peak(distances: Tensor) -> Tensor:
    """Logits with a round top and straight sides, so that a bad guess is not ruinous."""
    return -(1 + distances**2).sqrt()


def _cell(features: Tensor) -> Tensor:
    return torch.tensor([1 / features.shape[3], 1 / features.shape[2]], device=features.device)


def _centres(count: int, like: Tensor) -> Tensor:
    return (torch.arange(count).to(like) + 0.5) / count


def _sample(features: Tensor, places: Tensor, mode: str = "bilinear") -> Tensor:
    """(rows, places, channels)"""
    grid = places[:, None] * 2 - 1
    return F.grid_sample(features.to(grid), grid, mode, padding_mode="border", align_corners=False)[:, :, 0].mT.to(
        features
    )


def _cubic(places: Tensor, count: int) -> Tensor:
    """(..., count) weights of the cells at each place. Unlike linear ones, they let a peak lie between cells."""
    cells = torch.arange(-2, count + 2, device=places.device)
    far = (places[..., None] * count - 0.5 - cells).abs()
    weights = torch.where(far < 1, (1.5 * far - 2.5) * far**2 + 1, ((2.5 - 0.5 * far) * far - 4) * far + 2) * (far < 2)
    return weights @ F.one_hot(cells.clamp(0, count - 1), count).to(weights)
