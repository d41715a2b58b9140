"""A heat map of objects: every cell says whether one is centred there, where exactly, and how large it is.

The map is CenterNet's (Zhou et al., 2019). As in TTFNet (Liu et al., 2020), all the cells near a centre learn the
object's box, weighted by a Gaussian. The loss of the heat is the quality focal loss (Li et al., 2020).
"""

from typing import NamedTuple

from .._base.extras import needs
from ._cells import cell_centres, cell_size, gaussian

with needs("torch"):
    import torch
    import torch.nn.functional as F
    from torch import Tensor, nn

MIN_DEVIATION = 0.6  # in cells: the narrowest Gaussian that still shows between them
_PEAK_DEVIATION = 0.12  # of an object's Gaussian, as a share of its size
_INITIAL_LOGIT = -3.5

# The layer's outputs are scaled down, so that one step of the optimizer moves a box only a little.
_LOG_SIZE_SCALE = 1 / 4
_OFFSET_SCALE = 1 / 8
_LOG_SIZE_RANGE = (-4.0, 3.0)
_INITIAL_LOG_SIZE = -1.8  # a sixth of the unit of size

_OBJECT_WEIGHT = 4.0  # of all the cells of one object together, where a cell of the background has 1
_OBJECT_EDGE = 0.05  # the Gaussian's height from which a cell belongs to its object alone
_HEAT_WEIGHT = 0.5
_SIZE_WEIGHT = 2.0
_CENTRE_WEIGHT = 4.0


class Cells(NamedTuple):
    """What each cell says of the object nearest to it, as shares of the map."""

    logits: Tensor  # (rows, cells)
    centres: Tensor  # (rows, cells, 2)
    sizes: Tensor  # (rows, cells, 2)


class Targets(NamedTuple):
    """The objects of each row, padded to one count, as shares of the map."""

    centres: Tensor  # (rows, objects, 2)
    sizes: Tensor  # (rows, objects, 2)
    valid: Tensor  # (rows, objects), False on padding


class HeatMap(nn.Linear):
    """One linear layer over a feature map. Objects have no position along an axis that is not among the `axes`."""

    axes: Tensor

    def __init__(self, channels: int, axes: tuple[bool, bool] = (True, True)) -> None:
        super().__init__(channels, 5)
        self.register_buffer("axes", torch.tensor(axes), persistent=False)
        nn.init.constant_(self.bias[0], _INITIAL_LOGIT)

    def cells(self, features: Tensor, unit: Tensor | float = 1.0) -> Cells:
        """Read a (rows, channels, height, width) map. Sizes are learnt in a `unit`, which is a share of the map."""
        outputs = self(features.flatten(2).mT).float()  # (rows, cells, 5)
        logits, log_sizes, offsets = outputs.split([1, 2, 2], -1)
        log_sizes = (log_sizes * _LOG_SIZE_SCALE).clamp(*_LOG_SIZE_RANGE) + _INITIAL_LOG_SIZE
        sizes = log_sizes.exp() * unit
        y, x = torch.meshgrid([cell_centres(count, logits) for count in features.shape[2:]], indexing="ij")
        own_centres = torch.stack([x, y], -1).flatten(0, 1)  # (cells, 2)
        return Cells(logits[..., 0], own_centres + sizes.detach() * offsets * _OFFSET_SCALE, sizes)

    def bumps(self, features: Tensor, centres: Tensor, deviations: Tensor) -> Tensor:
        """(rows, objects, cells): a Gaussian round each centre, wide enough to show in the cells."""
        scales = self.axes / deviations.maximum(MIN_DEVIATION * cell_size(features))
        height, width = features.shape[2:]
        along_x = gaussian((cell_centres(width, centres) - centres[..., :1]) * scales[..., :1])
        along_y = gaussian((cell_centres(height, centres) - centres[..., 1:]) * scales[..., 1:])
        return (along_y[..., :, None] * along_x[..., None, :]).flatten(2)

    def loss(self, features: Tensor, targets: Targets, unit: Tensor | float = 1.0, *, by_iou: bool = False) -> Tensor:
        """The loss for each object. With `by_iou`, a cell's heat also learns how well its box fits, for ranking."""
        cells = self.cells(features, unit)
        cell = cell_size(features)
        deviations = (targets.sizes * _PEAK_DEVIATION).maximum(MIN_DEVIATION * cell)
        bumps = self.bumps(features, targets.centres, deviations) * targets.valid[..., None]
        # The cell nearest to a centre gets a full 1, wherever in that cell the centre is.
        off_centre = targets.centres % cell - cell / 2
        bumps = bumps / gaussian(off_centre * self.axes / deviations).prod(-1, keepdim=True)
        heat, owners = bumps.max(1)  # (rows, cells)
        shares = 1 / bumps.sum(2).clamp(min=1).gather(1, owners)  # so a large object counts as much as a small one

        owners = owners[..., None].expand(-1, -1, 2)
        true_centres = targets.centres.gather(1, owners)
        true_sizes = targets.sizes.maximum(cell).gather(1, owners)
        size_errors = (cells.sizes / true_sizes).log().abs().sum(2)
        centre_errors = ((cells.centres - true_centres) / true_sizes * self.axes).abs().sum(2)
        box_loss = (_SIZE_WEIGHT * size_errors + _CENTRE_WEIGHT * centre_errors) * heat * shares

        in_object = (heat / _OBJECT_EDGE).clamp(max=1)
        weights = 1 + (_OBJECT_WEIGHT * shares - 1) * in_object
        if by_iou:
            heat = heat * centred_iou(cells.centres, cells.sizes + cell, true_centres, true_sizes + cell).detach()
        focus = (cells.logits.sigmoid() - heat).abs()
        heat_loss = F.binary_cross_entropy_with_logits(cells.logits, heat, reduction="none") * focus * weights
        return (_HEAT_WEIGHT * heat_loss + box_loss).sum() / targets.valid.sum().clamp(min=1)


def centred_iou(centres: Tensor, sizes: Tensor, other_centres: Tensor, other_sizes: Tensor) -> Tensor:
    """The IoU of boxes that are given as (..., 2) centres and sizes. The two sides broadcast."""
    low = torch.maximum(centres - sizes / 2, other_centres - other_sizes / 2)
    high = torch.minimum(centres + sizes / 2, other_centres + other_sizes / 2)
    intersection = (high - low).clamp(min=0).prod(-1)
    return intersection / (sizes.prod(-1) + other_sizes.prod(-1) - intersection)
