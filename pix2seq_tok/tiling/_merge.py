"""From what each tile holds to the objects of the whole image."""

from collections.abc import Sequence

import numpy as np

from .._base import ragged
from .._base.checks import Floats, Ints
from ..columns import Geometry, Objects, Seams, clearance, joined
from ._grid import Grid
from ._match import Pieces, groups_of


def merged(parts: Sequence[Objects], tiles: Grid, margin: float) -> Objects:
    """Join each tile's objects, given in the whole image's pixels. Objects keep the order of their first pieces."""
    counts = [len(part) for part in parts]
    pieces = parts[0].with_columns(joined(parts, counts, "tile"))
    pieces.problems[:] = [problem for part in parts for problem in part.problems]
    geometry = pieces.geometry()
    if not len(pieces) or not geometry:
        return pieces

    # Which pieces are one object. Each array has one entry a piece.
    tile_indices = np.repeat(np.arange(len(parts)), counts)
    views = tiles.views[tile_indices]
    extents = _extents(list(geometry.values()))
    is_cut = clearance(extents[:, :2], extents[:, 2:], views) <= margin
    table = Pieces(
        list(geometry.values()), extents, _classes(pieces), tile_indices, tiles.windows[tile_indices], is_cut
    )
    groups = np.unique(groups_of(table, margin), return_inverse=True)[1]
    group_sizes = np.bincount(groups)
    group_offsets = ragged.offsets(group_sizes)
    starts = group_offsets[:-1]

    # Each object's best piece: one whose tile saw all of it, then the highest score, then the most central or largest.
    by_group = np.argsort(groups, kind="stable")
    top_left = np.fmin.reduceat(extents[by_group, :2], starts)  # (objects, 2)
    bottom_right = np.fmax.reduceat(extents[by_group, 2:], starts)
    room = clearance(top_left[groups], bottom_right[groups], views)
    saw_all = room > margin
    seen_size = (np.minimum(extents[:, 2:], views[:, 2:]) - np.maximum(extents[:, :2], views[:, :2])).sum(axis=1)
    scores = np.zeros(len(pieces)) if pieces.scores is None else pieces.scores
    order = np.lexsort((-np.where(saw_all, room, seen_size), -scores, ~saw_all, groups))
    best = order[starts]
    result = pieces[best]

    # A tile that saw all of an object is simply believed. Only the other objects are put together from their pieces.
    columns = result.typed_columns()
    to_join = np.flatnonzero((group_sizes > 1) & ~saw_all[best])
    if len(to_join):
        positions, offsets = ragged.take(group_offsets, to_join)
        indices = order[positions]
        seams = Seams(offsets, views[indices], tiles.cores[tile_indices[indices]], margin)
        chosen = np.arange(len(result))
        chosen[to_join] = len(result) + np.arange(len(to_join))
        for name, column in geometry.items():
            columns[name] = column.join([columns[name], column.take(indices).merged(seams)]).take(chosen)
    if "scores" in columns:
        columns["scores"] = columns["scores"].wrap(np.maximum.reduceat(scores[order], starts))
    return result.with_columns(columns)


def _extents(columns: Sequence[Geometry]) -> Floats:
    """(N, 4): the box round all of each piece's geometry, or NaN where it has none."""
    each = np.array([np.where(column.present()[:, None], column.extents(), np.nan) for column in columns])
    return np.hstack([np.fmin.reduce(each[..., :2]), np.fmax.reduce(each[..., 2:])])


def _classes(pieces: Objects) -> Ints:
    if pieces.labels is not None:
        return pieces.labels
    numbers: dict[str, int] = {}
    return np.array([numbers.setdefault(text, len(numbers)) for text in pieces.texts or [""] * len(pieces)])
