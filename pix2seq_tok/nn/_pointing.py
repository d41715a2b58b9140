"""Logits of positions that are read off a feature map, as in pointer networks (Vinyals et al., 2015).

The map covers a window of the image, and everything here is measured in shares of that window. A layout is known by
its slot table alone.
"""

import math
from itertools import pairwise
from typing import NamedTuple

from .._base.extras import needs
from ..tokenizer import Tokenizer
from ._cells import cell_centres, cubic_weights, sample
from ._slot_walker import SlotWalker

with needs("torch"):
    import torch
    from torch import Tensor, nn

_OCTAVES = 4  # of the sinusoids that tell a step where it is
_MAX_OFFSET = 2.0  # the sinusoids repeat beyond it
_LOG_SIZE_SCALE = 1 / 3  # which brings the logarithm of a size within that range
_DEFAULT_SIZE = 0.25  # until the layout has written a size
_MIN_SIZE = 0.02

# A table or a layer that starts at zero needs a gain to learn within a short run.
_SLOT_QUERY_GAIN = 30
_ANGLE_GAIN = 4
_SLOT_DEVIATION = 0.5

# The sharpness of a guess is one over its expected error, in object sizes. These are its logarithms.
_POSITION_SHARPNESS = 0.5
_POSITION_SHARPNESS_RANGE = (-6.0, 4.0)
_SIZE_SHARPNESS = 1.5
_MAX_SIZE_OUTPUT = 4.0


class Windows(NamedTuple):
    """The part of the image that each row's feature map covers."""

    origins: Tensor  # (rows, 2): the top left corner, as shares of the image
    scales: Tensor  # (rows, 3): the width, height and diagonal, as shares of the image's


class Written(NamedTuple):
    """What is known after each token. Positions and sizes are (rows, steps, 2), and the rest is (rows, steps)."""

    upcoming: Tensor  # the slot that a bin would fill next
    latest: Tensor  # the last x and the last y
    position: Tensor  # the last whole position
    anchor: Tensor  # the first position of the current object
    size: Tensor  # the last width and the last height
    is_position: Tensor  # whether the token completes a position
    is_anchor: Tensor  # whether that is an object's first position
    spans: Tensor  # how large the token shows its object to be, or 0

    def since(self, start: int) -> "Written":
        return Written(*(values[:, start:] for values in self))


class Pointer(nn.Module):
    """Logits over the whole vocabulary, from a decoder's states and a (rows, `channels`, height, width) feature map.

    A state's dot product with each cell says where the next position is, and the state's own guesses narrow that
    down. In training, the share `dropout` of later positions must do with the guesses alone. With `by_edges`, each
    side of a box is looked for along its whole length, since a box's corners rarely lie on the object.
    """

    bin_positions: Tensor  # (bins,)
    axes: Tensor  # (slots, 2): whether a slot measures along x, and along y; a length does both
    scale_index: Tensor  # (slots,): into Windows.scales
    is_position: Tensor
    is_size: Tensor
    is_first: Tensor  # of an object's first position
    is_second: Tensor  # the second coordinate of a point
    is_whole: Tensor  # the last coordinate of a position
    angle_features: Tensor  # (ids, 4)

    def __init__(
        self, tok: Tokenizer, dim: int, channels: int | None = None, *, dropout: float = 0.0, by_edges: bool = False
    ) -> None:
        super().__init__()
        if not 0 <= dropout < 1:
            raise ValueError(f"dropout must be at least 0 and below 1, got {dropout}.")
        channels = channels or dim
        self.tok = tok
        self.slots = SlotWalker(tok)
        self.dropout = dropout
        self.bins = next((slot.ids for slot in tok.slots if slot.measure in ("position", "size")), range(0))
        self._has_angles = any(slot.measure == "angle" for slot in tok.slots)
        for name, table in _slot_tables(tok, by_edges).items():
            self.register_buffer(name, table, persistent=False)

        self.others = nn.Linear(dim, tok.vocab_size - max(len(self.bins) - 1, 0))  # the bins share one logit
        self.query = nn.Linear(dim, channels)
        self.slot_query = nn.Embedding(len(tok.slots), channels)
        self.expected = nn.Linear(dim, 8)  # two guesses at a position: a shift and a sharpness for each axis
        self.size = nn.Linear(dim, 2)  # a correction of the size, and a sharpness
        self.angle = nn.Linear(dim, 4)
        self.seen = nn.Linear(channels, dim)
        self.where = nn.Linear(6 * WAVES, dim)
        self.slot = nn.Embedding(len(tok.slots), dim)
        for layer in (self.slot_query, self.expected, self.size, self.angle):
            for parameter in layer.parameters():
                nn.init.zeros_(parameter)
        nn.init.normal_(self.slot.weight, std=_SLOT_DEVIATION)

    def read(self, ids: Tensor, windows: Windows, sizes: Tensor | None = None) -> Written:
        """Follow (rows, steps) ids through the layout. The (rows, 1, 2) `sizes` stand until it has written one."""
        bins = ids - self.bins.start
        is_bin = (bins >= 0) & (bins < len(self.bins))
        slots = self.slots.walk(ids) * is_bin  # a missing joint is nowhere
        origins, scales = self._frames(slots, windows)
        values = (self.bin_positions[bins.clamp(0, len(self.bin_positions) - 1)] - origins) / scales
        values = values[..., None].expand(-1, -1, 2)

        axes = self.axes[slots]
        is_position = self.is_position[slots][..., None]
        is_size = self.is_size[slots][..., None]
        is_first = self.is_first[slots][..., None]
        is_whole = self.is_whole[slots][..., None]
        latest = last_where(values, is_position & axes, 0.5)
        anchor = last_where(latest, is_first & is_whole, 0.5)
        return Written(
            upcoming=self.slots.upcoming(ids),
            latest=latest,
            position=last_where(latest, is_whole, 0.5),
            anchor=anchor,
            size=last_where(values, is_size & axes, _DEFAULT_SIZE if sizes is None else sizes).clamp(min=_MIN_SIZE),
            is_position=is_whole[..., 0],
            is_anchor=(is_first & is_whole)[..., 0],
            spans=(values * is_size + (values - anchor).abs() * (is_position & ~is_first)) * axes,
        )

    def describe(self, features: Tensor, written: Written) -> Tensor:
        """(rows, steps, dim): the features at the last position, where that is in its object, and the next slot."""
        in_object = (written.latest - written.anchor) / written.size
        numbers = torch.cat([in_object, written.size.log() * _LOG_SIZE_SCALE, written.latest], -1)
        seen = self.seen(sample(features, written.position))
        described: Tensor = self.where(waves(numbers)) + seen + self.slot(written.upcoming)
        return described

    def logits(
        self,
        hidden: Tensor,
        features: Tensor,
        written: Written,
        windows: Windows,
        sizes: Tensor,
        first_maps: Tensor | None = None,
    ) -> Tensor:
        """(rows, steps, ids) from (rows, steps, dim) states.

        Args:
            hidden: The decoder's output.
            features: The map of each row's window.
            written: What `read` gave, for these steps.
            windows: As given to `read`.
            sizes: (rows, steps or 1, 2): an estimate of the object's size, which the state corrects.
            first_maps: (rows, steps, cells): logits that place an object's first position, in place of the guesses.
        """
        logits: Tensor = self.others(hidden)
        if self.bins:
            before, shared, after = logits.tensor_split([self.bins.start, self.bins.start + 1], -1)
            bins = self._bin_logits(hidden, features, written, windows, sizes, first_maps)
            logits = torch.cat([before, bins.log_softmax(-1) + shared, after], -1)
        if self._has_angles:
            logits = logits + _ANGLE_GAIN * self.angle(hidden) @ self.angle_features.T
        return logits

    def _bin_logits(
        self,
        hidden: Tensor,
        features: Tensor,
        written: Written,
        windows: Windows,
        sizes: Tensor,
        first_maps: Tensor | None,
    ) -> Tensor:
        slots = written.upcoming
        is_later = ~self.is_first[slots][..., None]  # (rows, steps, 1)
        queries = self.query(hidden) + _SLOT_QUERY_GAIN * self.slot_query(slots) * is_later
        maps = queries @ features.flatten(2) / math.sqrt(features.shape[1])  # (rows, steps, cells)
        if self.training and self.dropout:  # maps soon fit a few images, and the guesses would then learn nothing
            maps = maps * (~is_later | (torch.rand_like(maps[..., :1]) >= self.dropout))

        guesses, sharpness = self._position_guesses(hidden, written)  # (rows, steps, guess, axis)
        if first_maps is not None:
            maps = maps + first_maps * ~is_later
            sharpness = sharpness * is_later[..., None]
        along_window = self._profiles(maps.unflatten(2, features.shape[2:]), written, guesses, sharpness)

        # A profile has as many points as there are bins, but spans the window. Each bin takes the nearest point.
        origins, scales = self._frames(slots, windows)
        positions = (self.bin_positions - origins[..., None]) / scales[..., None]  # (rows, steps, bins)
        spacing = self.bin_positions[1] - self.bin_positions[0]
        nearest = ((positions - self.bin_positions[0]) / spacing + 0.5).clamp(0, len(self.bins) - 1).long()
        logits = along_window.gather(2, nearest)

        # From here on, a token has its two guesses along its own axis. A size has one, and the other is flat.
        is_x = self.axes[slots][..., :1]
        guesses = torch.where(is_x, guesses[..., 0], guesses[..., 1])  # (rows, steps, guess)
        sharpness = torch.where(is_x, sharpness[..., 0], sharpness[..., 1])
        size, size_sharpness = self._size_guess(hidden, slots, sizes)
        is_size = self.is_size[slots][..., None]
        guesses = torch.where(is_size, size, guesses)
        sharpness = torch.where(is_size, torch.cat([size_sharpness, 0 * size_sharpness], -1), sharpness)
        return logits + _leaning(positions, guesses, sharpness)

    def _profiles(self, maps: Tensor, written: Written, guesses: Tensor, sharpness: Tensor) -> Tensor:
        """(rows, steps, bins): each (height, width) map, reduced to the axis of its slot and interpolated."""
        slots = written.upcoming
        is_second = self.is_second[slots][..., None]
        is_x = self.axes[slots][..., :1]
        profiles = []
        to_points = []
        for axis, lines in enumerate((maps, maps.mT)):
            other = 1 - axis
            across, along = lines.shape[2:]
            # A pair's first coordinate may lie anywhere on the other axis.
            leaning = _leaning(cell_centres(across, maps), guesses[..., other], sharpness[..., other])
            anywhere = (lines + leaning[..., None]).logsumexp(2)  # (rows, steps, along)
            # Its second lies on the line that the first has named.
            line_weights = cubic_weights(written.latest[..., other], across)
            on_line = (line_weights[..., None] * lines).sum(2)
            is_own = self.is_position[slots][..., None] & (is_x if axis == 0 else ~is_x)
            profiles.append(torch.where(is_second, on_line, anywhere) * is_own)
            to_points.append(cubic_weights(self.bin_positions, along).T)
        return torch.cat(profiles, 2) @ torch.cat(to_points)

    def _position_guesses(self, hidden: Tensor, written: Written) -> tuple[Tensor, Tensor]:
        """Two guesses at a position: one from its object's first position, and one from the position before it."""
        shifts, log_sharpness = self.expected(hidden).unflatten(2, (2, 2, 2)).unbind(-1)
        size = written.size[:, :, None]
        guesses = torch.stack([written.anchor, written.position], 2) + size * shifts / 2
        return guesses, (log_sharpness.clamp(*_POSITION_SHARPNESS_RANGE) + _POSITION_SHARPNESS).exp() / size

    def _size_guess(self, hidden: Tensor, slots: Tensor, sizes: Tensor) -> tuple[Tensor, Tensor]:
        outputs = (self.size(hidden) / 2).clamp(-_MAX_SIZE_OUTPUT, _MAX_SIZE_OUTPUT)
        log_correction, log_sharpness = outputs.chunk(2, -1)
        size = (sizes * self.axes[slots]).amax(-1, keepdim=True) * log_correction.exp()  # (rows, steps, 1)
        return size, (log_sharpness + _SIZE_SHARPNESS).exp() / size

    def _frames(self, slots: Tensor, windows: Windows) -> tuple[Tensor, Tensor]:
        """(rows, steps) each: what to subtract from a slot's value, and to divide it by, to get into the window."""
        index = self.scale_index[slots]
        origins = windows.origins.gather(1, index.clamp(max=1)) * self.is_position[slots]
        return origins, windows.scales.gather(1, index)


WAVES = 2 * _OCTAVES + 1


def waves(numbers: Tensor) -> Tensor:
    """(..., count * WAVES): each of (..., count) numbers, and its sinusoids."""
    numbers = numbers.clamp(-_MAX_OFFSET, _MAX_OFFSET)[..., None]
    angles = numbers * 2 ** torch.arange(_OCTAVES, device=numbers.device) * math.pi / 2
    return torch.cat([numbers, angles.sin(), angles.cos()], -1).flatten(-2)


def last_where(values: Tensor, condition: Tensor, default: Tensor | float) -> Tensor:
    """At each step of (rows, steps, 2) values, the one at the last step that met the condition."""
    steps = torch.arange(values.shape[1], device=values.device)[:, None]
    last_steps = torch.where(condition, steps, -1).cummax(1).values.expand_as(values)
    return values.gather(1, last_steps.clamp(min=0)).where(last_steps >= 0, default)


def _leaning(positions: Tensor, guesses: Tensor, sharpness: Tensor) -> Tensor:
    """Logits that peak at the (rows, steps, 2) guesses, with straight sides, so that a bad guess is not ruinous."""
    first = ((positions - guesses[..., :1]) * sharpness[..., :1]).square()
    second = ((positions - guesses[..., 1:]) * sharpness[..., 1:]).square()
    return -(1 + first).sqrt() - (1 + second).sqrt()


def _slot_tables(tok: Tokenizer, by_edges: bool) -> dict[str, Tensor]:
    slots = list(tok.slots)
    is_second = [False] * (len(slots) + 1)
    for index, (slot, following) in enumerate(pairwise(slots)):
        is_pair = slot.measure == following.measure == "position" and slot.axis != following.axis
        is_second[index + 1] = is_pair and slot.column == following.column and not is_second[index]

    # Sinusoids of the angle and of its double make neighbouring angles alike.
    angle_features = torch.zeros(tok.vocab_size, 4)
    for ids in (slot.ids for slot in slots if slot.measure == "angle"):
        angles = torch.arange(len(ids))[:, None] / len(ids) * torch.tensor([2, 4]) * math.pi
        angle_features[ids.start : ids.stop] = torch.cat([angles.sin(), angles.cos()], 1)

    is_edge = torch.tensor([slot.far for slot in slots])
    is_edge |= is_edge.roll(-2)  # a near side comes two slots before its far one
    is_position = torch.tensor([slot.measure == "position" for slot in slots])
    return {
        "bin_positions": torch.tensor(tok.quantizer.dequantize(range(tok.bins), tok.bins), dtype=torch.float32),
        "axes": torch.tensor([[slot.axis != "y", slot.axis != "x"] for slot in slots]),
        "scale_index": torch.tensor([("x", "y", None).index(slot.axis) for slot in slots]),
        "is_position": is_position,
        "is_size": torch.tensor([slot.measure == "size" for slot in slots]),
        "is_first": torch.tensor([index in tok.slots.first_position for index in range(len(slots))]),
        "is_second": torch.tensor(is_second[:-1]) & ~(is_edge & by_edges),
        "is_whole": is_position & ~torch.tensor(is_second[1:]),
        "angle_features": angle_features,
    }
