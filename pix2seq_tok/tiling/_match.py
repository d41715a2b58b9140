"""Which pieces, found in different tiles, are one object.

Two pieces are compared only within the area that both their tiles saw. There the two views of one object are the
same shape, however much of it lies elsewhere, while a neighbour or a small object inside it is another shape.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

from .._base.checks import Bools, Floats, Ints
from ..columns._geometry import Geometry
from ..columns._seams import SLACK, unmixed

Shapes = NDArray[Any]

_LEAST_FIT, _CLEAR = 0.25, 0.5
_PAIRS_AT_ONCE = 20_000


class Pieces(NamedTuple):
    """One entry a piece, in the whole image's pixels."""

    columns: Sequence[Geometry]  # the most detailed first
    extents: Floats  # round all of them, NaN where there is nothing
    classes: Ints
    tiles: Ints
    windows: Ints
    cut: Bools  # whether it comes near a side beyond which there is another tile


def groups_of(pieces: Pieces, margin: float) -> Ints:
    """For each piece, the first piece of its object. `margin` is how far, in pixels, a model may be off."""
    absent = np.array(None)
    shapes = [np.where(column.present(), unmixed(column.shapes()), absent) for column in pieces.columns]
    first, second = _neighbours(pieces, np.arange(len(pieces.tiles)), margin)
    spans = [slice(start, start + _PAIRS_AT_ONCE) for start in range(0, len(first) or 1, _PAIRS_AT_ONCE)]
    measures = np.hstack([_compared(pieces, shapes, first[span], second[span], margin) for span in spans])
    iou, fit = measures[:2]
    # The corner that diagonal tiles share is small enough for a large object and one inside it both to fill it.
    diagonal = (pieces.windows[first, :2] != pieces.windows[second, :2]).all(axis=1)
    order = np.lexsort((-iou, diagonal, iou < _CLEAR))
    order = order[fit[order] >= _LEAST_FIT]
    links = list(zip(first[order].tolist(), second[order].tolist(), measures[2:, order].T.tolist(), strict=True))
    links += [(a, b, [0.0, 0.0]) for a, b in _complementary(pieces, shapes)]
    return _linked(pieces, shapes, links)


def _neighbours(pieces: Pieces, among: Ints, reach: float) -> tuple[Ints, Ints]:
    """The pairs of one class, from tiles that meet, whose extents are within `reach`."""
    boxes = shapely.box(*(pieces.extents[among] + np.array([-reach, -reach, reach, reach]) / 2).T)
    first, second = among[shapely.STRtree(boxes).query(boxes)]
    kept = (pieces.tiles[first] < pieces.tiles[second]) & (pieces.classes[first] == pieces.classes[second])
    first, second = first[kept], second[kept]
    meet = np.less_equal(*_shared(pieces, first, second)).all(axis=1)
    return first[meet], second[meet]


def _complementary(pieces: Pieces, shapes: Sequence[Shapes]) -> list[tuple[int, int]]:
    """Pairs with nothing to compare, as a pose with no joint in the overlap, where each has only what the other lacks.

    The nearest come first.
    """
    parts = [seen for column in pieces.columns if (seen := column.parts_seen()) is not None]
    if not parts:
        return []
    seen = np.hstack(parts)
    partial = seen.any(axis=1) & ~seen.all(axis=1) & ~(shapely.area(shapes) > 0).any(axis=0)
    first, second = _neighbours(
        pieces, np.flatnonzero(partial), np.ptp(pieces.windows[0].reshape(2, 2), axis=0).max() / 2
    )
    ours, theirs = (shapely.box(*pieces.extents[rows].T) for rows in (first, second))
    kept = ~(seen[first] & seen[second]).any(axis=1)
    for rows, other in ((first, second), (second, first)):  # or the other tile would have seen some of it
        kept &= ~shapely.intersects(np.array(shapes)[:, rows], shapely.box(*pieces.windows[other].T)).any(axis=0)
    order = np.flatnonzero(kept)[np.argsort(shapely.distance(ours, theirs)[kept], kind="stable")]
    return list(zip(first[order].tolist(), second[order].tolist(), strict=True))


def _shared(pieces: Pieces, first: Ints, second: Ints) -> tuple[Ints, Ints]:
    ours, theirs = pieces.windows[first], pieces.windows[second]
    return np.maximum(ours[:, :2], theirs[:, :2]), np.minimum(ours[:, 2:], theirs[:, 2:])


def _compared(pieces: Pieces, columns: Sequence[Shapes], first: Ints, second: Ints, margin: float) -> Floats:
    """For each pair: IoU, fit, and the part of each piece that the other covers.

    Every column has a say in the IoU, which ranks rivals. The rest comes from the most detailed column with an area,
    or failing that from any.
    """
    low, high = _shared(pieces, first, second)
    ious, measures = [], np.full((3, len(first)), np.nan)
    by_area = np.zeros(len(first), bool)
    for shapes in columns:
        common, ours, theirs = _areas(shapes[first], shapes[second], low, high, margin)
        with np.errstate(invalid="ignore"):
            ious.append(common / (ours + theirs - common))
            covered = np.nan_to_num([common / ours, common / theirs])
        # A box round part of an object need only lie within the box round all of it, so a cut piece may be smaller.
        cut, other_cut = pieces.cut[first], pieces.cut[second]
        fit = np.select([cut & other_cut, cut, other_cut], [covered.max(axis=0), *covered], covered.min(axis=0))
        has_area = (shapely.area(shapes[first]) > 0) & (shapely.area(shapes[second]) > 0)
        decides = (has_area & ~by_area) | (np.isnan(measures[0]) & np.isfinite(ious[-1]))
        measures[:, decides] = np.vstack([fit, covered])[:, decides]
        by_area |= has_area
    return np.vstack([np.ma.masked_invalid(ious).mean(axis=0).filled(0), measures])


def _areas(ours: Shapes, theirs: Shapes, low: Ints, high: Ints, margin: float) -> Floats:
    """Within the rectangles from `low` to `high`: the area in common, and that of each. NaN where one is absent."""
    areas = np.full((3, len(ours)), np.nan)
    dimensions = np.minimum(shapely.get_dimensions(ours), shapely.get_dimensions(theirs))  # -1 where absent

    def measure(rows: Bools, beyond: Any, growth: float) -> None:
        region = shapely.box(*(low - beyond)[rows].T, *(high + beyond)[rows].T)
        a, b = (unmixed(shapely.intersection(shapes[rows], region)) for shapes in (ours, theirs))
        if growth:
            a, b = (shapely.buffer(shapes, growth, quad_segs=2) for shapes in (a, b))
        areas[:, rows] = shapely.area([shapely.intersection(a, b), a, b])

    # Most pairs of areas are settled as they are. Slivers, tiles that only touch, lines and points need some width.
    measure((dimensions == 2) & (low < high).all(axis=1), 0, 0)
    settled = areas[0] > _CLEAR * areas[1:].max(axis=0)
    measure((dimensions == 2) & ~settled & (low < high).any(axis=1), SLACK, SLACK)
    measure(dimensions == 1, SLACK, margin)
    # Points on either side of a seam, where tiles only touch, are two points however near.
    measure(dimensions == 0, np.minimum((high - low) / 2, margin) + 1e-6, margin)
    return areas


def _linked(pieces: Pieces, columns: Sequence[Shapes], links: list[tuple[int, int, list[float]]]) -> Ints:
    """Join pairs, the best first. What one tile called two objects stays two, unless the tile's edge parted them."""
    tiles = pieces.tiles.tolist()
    group = list(range(len(tiles)))
    members = {i: [i] for i in group}
    explained: Counter[tuple[int, int]] = Counter()  # the part of a piece that its partners in another tile cover

    def parted(i: int, j: int) -> bool:
        ours, theirs = ([shapes[k] for shapes in columns] for k in (i, j))
        distances = shapely.distance(ours, theirs)
        solid = (shapely.get_dimensions(ours) > 0) & np.isfinite(distances)
        return bool(pieces.cut[i] and pieces.cut[j] and solid.any() and distances[solid][0] > 0)

    for a, b, cover in links:
        views = (a, tiles[b]), (b, tiles[a])
        if group[a] != group[b]:
            small, large = sorted((members[group[a]], members[group[b]]), key=len)
            rivals = [(i, j) for i in small for j in large if tiles[i] == tiles[j]]
            if rivals:
                unexplained = all(explained[view] + part / 2 <= 1.1 for view, part in zip(views, cover, strict=True))
                if not (any(cover) and unexplained and all(parted(i, j) for i, j in rivals)):
                    continue
            for i in small:
                group[i] = group[large[0]]
            large += small
        explained.update(dict(zip(views, cover, strict=True)))
    _, first, inverse = np.unique(group, return_index=True, return_inverse=True)
    return np.asarray(first[inverse], np.int64)
