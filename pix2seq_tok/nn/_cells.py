"""Reading a feature map between its cells. Positions are shares of the map, with its edges at 0 and 1."""

from .._base.extras import needs

with needs("torch"):
    import torch
    from torch import Tensor

_MAX_SQUARED_DISTANCE = 50  # beyond it a Gaussian is denormal, and slows a CPU down


def cell_size(features: Tensor) -> Tensor:
    """(2,): the width and height of one cell of a (rows, channels, height, width) map."""
    height, width = features.shape[2:]
    return torch.stack([features.new_ones(()) / width, features.new_ones(()) / height])


def cell_centres(count: int, like: Tensor) -> Tensor:
    """(count,): the centres of the cells along one axis."""
    return (torch.arange(count, device=like.device, dtype=like.dtype) + 0.5) / count


def gaussian(distances: Tensor) -> Tensor:
    """A bump of height 1, from distances in standard deviations."""
    return torch.exp(-0.5 * distances.square().clamp(max=_MAX_SQUARED_DISTANCE))


def linear_weights(positions: Tensor, count: int) -> Tensor:
    """(..., count): the weight of each cell at each position. The border cells continue outside the map."""
    in_cells = (positions * count - 0.5).clamp(0, count - 1)
    distances = (in_cells[..., None] - torch.arange(count, device=positions.device)).abs()
    return (1 - distances).clamp(min=0)


def cubic_weights(positions: Tensor, count: int) -> Tensor:
    """As `linear_weights`, with Catmull-Rom's kernel, which lets a peak lie between two cells."""
    cells = torch.arange(-2, count + 2, device=positions.device)
    in_cells = positions.clamp(0, 1) * count - 0.5
    distances = (in_cells[..., None] - cells).abs()  # (..., count + 4)
    near = (1.5 * distances - 2.5) * distances**2 + 1
    far = ((2.5 - 0.5 * distances) * distances - 4) * distances + 2
    weights = torch.where(distances < 1, near, far) * (distances < 2)
    onto_map = cells.clamp(0, count - 1)[:, None] == torch.arange(count, device=positions.device)
    return weights @ onto_map.to(weights)


def sample(features: Tensor, positions: Tensor, *, cubic: bool = False) -> Tensor:
    """(rows, count, channels): the features at (rows, count, 2) positions.

    `grid_sample` would do, but it has no gradient on Apple's GPUs.
    """
    interpolate = cubic_weights if cubic else linear_weights
    height, width = features.shape[2:]
    along_x = interpolate(positions[..., 0], width)  # (rows, count, width)
    along_y = interpolate(positions[..., 1], height)  # (rows, count, height)
    weights = (along_y[..., :, None] * along_x[..., None, :]).flatten(2)  # (rows, count, cells)

    # Only the nearest cells have a weight, and reading all the others would take most of the time.
    neighbours = min(4 * 4 if cubic else 2 * 2, height * width)
    nearest = weights.abs().topk(neighbours).indices  # (rows, count, neighbours)
    index = nearest.flatten(1)[..., None].expand(-1, -1, features.shape[1])
    cells = features.flatten(2).mT  # (rows, cells, channels)
    values = torch.unflatten(cells.gather(1, index), 1, nearest.shape[1:])  # (rows, count, neighbours, channels)
    return (weights.gather(2, nearest).to(values)[..., None] * values).sum(2)
