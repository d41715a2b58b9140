"""From what each tile holds to the objects of the whole image."""

from collections.abc import Sequence

import numpy as np

from .._base import ragged
from .._base.checks import Floats, Ints
from ..columns._geometry import Geometry
from ..columns._objects import Objects
from ..columns._seams import Seams, clearance
from ..columns._store import joined
from ._grid import Grid
from ._match import Pieces, groups_of


def merged(parts: Sequence[Objects], tiles: Grid, margin: float) -> Objects:
    """`parts` are each tile's objects, in the whole image's pixels. Objects keep the order of their first pieces."""
    counts = [len(part) for part in parts]
    found = parts[0]._with(joined(parts, counts, "tile"))
    found.problems[:] = [problem for part in parts for problem in part.problems]
    if not len(found) or not (geometry := found.geometry()):
        return found

    owners = np.repeat(np.arange(len(parts)), counts)
    views, extents = tiles.views[owners], _extents(list(geometry.values()))
    cut = clearance(extents[:, :2], extents[:, 2:], views) <= margin
    pieces = Pieces(list(geometry.values()), extents, _classes(found), owners, tiles.windows[owners], cut)
    groups = np.unique(groups_of(pieces, margin), return_inverse=True)[1]
    sizes = np.bincount(groups)
    starts = ragged.offsets(sizes)[:-1]

    # A tile that saw all of an object is simply believed. Only the others' pieces are joined.
    by_group = np.argsort(groups, kind="stable")
    low, high = np.fmin.reduceat(extents[by_group, :2], starts), np.fmax.reduceat(extents[by_group, 2:], starts)
    room = clearance(low[groups], high[groups], views)
    saw_all = room > margin
    seen = (np.minimum(extents[:, 2:], views[:, 2:]) - np.maximum(extents[:, :2], views[:, :2])).sum(axis=1)
    scores = np.zeros(len(found)) if found.scores is None else found.scores
    order = np.lexsort((-np.where(saw_all, room, seen), -scores, ~saw_all, groups))
    result = found[order[starts]]

    typed = result._typed()
    if len(several := np.flatnonzero((sizes > 1) & ~saw_all[order[starts]])):
        places, bounds = ragged.take(ragged.offsets(sizes), several)
        rows, chosen = order[places], np.arange(len(result))
        chosen[several] = len(result) + np.arange(len(several))
        seams = Seams(bounds, views[rows], tiles.cores[owners[rows]], margin)
        for name, column in geometry.items():
            typed[name] = column.join([typed[name], column.take(rows).merged(seams)]).take(chosen)
    if "scores" in typed:
        typed["scores"] = typed["scores"].wrap(np.maximum.reduceat(scores[order], starts))
    return result._with(typed)


def _extents(columns: Sequence[Geometry]) -> Floats:
    each = np.array([np.where(column.present()[:, None], column.extents(), np.nan) for column in columns])
    return np.hstack([np.fmin.reduce(each[..., :2]), np.fmax.reduce(each[..., 2:])])


def _classes(found: Objects) -> Ints:
    if found.labels is not None:
        return found.labels
    numbers: dict[str, int] = {}
    return np.array([numbers.setdefault(text, len(numbers)) for text in found.texts or [""] * len(found)])
