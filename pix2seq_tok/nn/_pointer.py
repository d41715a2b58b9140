"""The pointer for a decoder that writes all the objects of an image in one sequence."""

from typing import Any

from .._base.extras import needs
from ..tokenizer import Tokenizer
from ._cells import cell_centres, cell_size, gaussian, sample
from ._heat_map import MIN_DEVIATION, HeatMap, Targets
from ._pointing import Pointer, Windows, Written

with needs("torch"):
    import torch
    from torch import Tensor, nn

_INITIAL_LOG_PENALTY = 2.0
_MIN_RADIUS = 0.4  # of the penalty, in cells; it starts at one cell
_MAX_LOG_RADIUS = 4.0
_MIN_VOTES = 1e-3
# The deviation of the Gaussian of heat that writing an object uses up: a share of its size, and at least some cells.
_USED_SHARE = 0.2
_USED_CELLS = 1.5 * MIN_DEVIATION


class PointerHead(Pointer):
    """An output head that reads positions off the image, instead of recalling them.

    A state's dot product with each cell of the feature map says where the next position is. An object's first
    position also follows a heat map of all objects, which is lowered wherever one was already begun. Its later
    positions lean towards where the state expects them. Nothing is kept between calls: with a cache, pass all the ids
    and the last state.

    Args:
        tok: Any tokenizer. A position without a partner on the other axis points along its own axis alone, and a
            layout without positions gets an ordinary head.
        dim: The width of the decoder.
        channels: Those of the feature map, by default `dim`. The map must cover the image.
        dropout: The share of later positions that must do without their map in training.
    """

    def __init__(self, tok: Tokenizer, dim: int, channels: int | None = None, *, dropout: float = 0.0) -> None:
        super().__init__(tok, dim, channels, dropout=dropout)
        first_axes = {tok.slots[number].axis for number in tok.slots.first_position}
        self.dense = HeatMap(channels or dim, ("x" in first_axes, "y" in first_axes))
        self.radius = nn.Linear(channels or dim, 2)
        self.log_penalty = nn.Parameter(torch.tensor(_INITIAL_LOG_PENALTY))
        nn.init.zeros_(self.radius.weight)
        nn.init.zeros_(self.radius.bias)

    def forward(self, hidden: Tensor, features: Tensor, ids: Tensor) -> Tensor:
        """(rows, steps, ids) logits, from the decoder's (rows, steps, dim) output for the last `steps` of `ids`."""
        if hidden.ndim != 3 or features.ndim != 4 or not hidden.shape[0] == features.shape[0] == ids.shape[0]:
            shapes = ", ".join(str(tuple(tensor.shape)) for tensor in (hidden, features, ids))
            raise ValueError(f"Expected hidden (rows, steps, dim), a feature map a row, and ids; got {shapes}.")
        # Half precision cannot tell the bins of one cell apart.
        with torch.autocast(hidden.device.type, enabled=False):
            hidden = hidden.to(self.bin_positions.dtype)
            features = features.to(self.bin_positions.dtype)
            start = ids.shape[1] - hidden.shape[1]
            windows = self._whole_images(ids)
            written = self.read(ids, windows)
            first_maps = self._first_positions(features)[:, None] - self._penalty(features, written)[:, start:]
            written = written.since(start)
            sizes = self.dense.cells(sample(features, written.position).mT[..., None]).sizes
            return self.logits(hidden, features, written, windows, sizes, first_maps)

    def glimpse(self, features: Tensor, ids: Tensor, start: int = 0) -> Tensor:
        """(rows, steps, dim) to add to the embeddings of `ids[:, start:]`.

        It holds the features at the last position written, where that is within its object, and which slot is next.
        """
        return self.describe(features, self.read(ids, self._whole_images(ids)).since(start))

    def heat_loss(self, features: Tensor, ids: Tensor) -> Tensor:
        """To add to `token_loss`: it teaches every cell about the objects of `ids` at once. `scores` relies on it."""
        return self.dense.loss(features.to(self.bin_positions.dtype), self._objects(ids))

    def scores(self, features: Tensor, ids: Tensor) -> Tensor:
        """(rows, objects), padded with 0: the heat at each object's first position that no earlier object used up."""
        by_token = self._objects(ids)
        count = max(int(by_token.valid.sum(1).max()), 1)
        steps = by_token.valid.int().argsort(dim=1, descending=True, stable=True)[:, :count]
        rows = torch.arange(len(ids), device=ids.device)[:, None]
        objects = Targets(*(values[rows, steps] for values in by_token))

        offsets = (
            objects.centres[:, :, None] - objects.centres[:, None]
        ) * self.dense.axes  # (rows, later, earlier, 2)
        used = gaussian(offsets / _used_deviations(features, objects)[:, None]).prod(-1).tril(-1).amax(-1)
        heat = self.dense.cells(features).logits.reshape(-1, 1, *features.shape[2:])
        heat = sample(heat, objects.centres, cubic=True)[..., 0]  # a small object's peak lies between cells
        return heat.sigmoid() * (1 - used) ** 2 * objects.valid

    def remaining(self, features: Tensor, ids: Tensor) -> Tensor:
        """(rows,): the best score that one more object could get. Generation can stop when it is low."""
        objects = self._objects(ids)
        bumps = self.dense.bumps(features, objects.centres, _used_deviations(features, objects))
        used = (bumps * objects.valid[..., None]).amax(1)
        return (self.dense.cells(features).logits.sigmoid() * (1 - used) ** 2).amax(1)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A head that version 0.1 pickled whole has the same weights, but other tables. It is built again."""
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        if "slots" not in state["_modules"]:
            weights = self.state_dict()
            training = self.training
            with torch.random.fork_rng(devices=[]):
                PointerHead.__init__(
                    self, self.tok, self.query.in_features, self.query.out_features, dropout=self.dropout
                )
            self.to(weights["log_penalty"]).train(training).load_state_dict(weights)

    def _whole_images(self, ids: Tensor) -> Windows:
        rows = ids.shape[0]
        return Windows(self.bin_positions.new_zeros((rows, 2)), self.bin_positions.new_ones((rows, 3)))

    def _objects(self, ids: Tensor) -> Targets:
        """An entry for each token, so that no shape depends on the ids. Those that end a first position are valid."""
        written = self.read(ids, self._whole_images(ids))
        owners = (written.is_anchor.cumsum(1) - 1).clamp(min=0)[..., None].expand(-1, -1, 2)
        sizes = torch.zeros_like(written.spans).scatter_reduce(1, owners, written.spans, "amax")
        return Targets(written.anchor, sizes.gather(1, owners), written.is_anchor)

    def _penalty(self, features: Tensor, written: Written) -> Tensor:
        """(rows, steps, cells): a bump for each object begun so far, as wide as the features at its position ask."""
        log_radii = self.radius(sample(features, written.anchor)).clamp(-_MAX_LOG_RADIUS, _MAX_LOG_RADIUS)
        radii = cell_size(features) * (_MIN_RADIUS + (1 - _MIN_RADIUS) * log_radii.exp())
        bumps = self.dense.bumps(features, written.anchor, radii) * written.is_anchor[..., None]
        return bumps.cumsum(1) * self.log_penalty.exp()

    def _first_positions(self, features: Tensor) -> Tensor:
        """(rows, cells) logits: the heat, and the cells' votes, which find the middle of a large object better."""
        cells = self.dense.cells(features)
        height, width = features.shape[2:]
        along_x = gaussian((cell_centres(width, features) - cells.centres[..., :1]) * width / MIN_DEVIATION)
        along_y = gaussian((cell_centres(height, features) - cells.centres[..., 1:]) * height / MIN_DEVIATION)
        votes = (along_y * cells.logits.sigmoid()[..., None] ** 2).mT @ along_x  # (rows, height, width)
        return cells.logits + (votes.flatten(1) + _MIN_VOTES).log()


def _used_deviations(features: Tensor, objects: Targets) -> Tensor:
    return (objects.sizes * _USED_SHARE).maximum(_USED_CELLS * cell_size(features))
