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
from ..columns import SLACK, Geometry, unmixed

Shapes = NDArray[Any]

_MIN_FIT = 0.25  # two pieces that agree less than this are two objects
_CLEAR_IOU = 0.5  # two that agree more are joined before any others
_MAX_EXPLAINED = 1.1  # of a piece, by its partners in another tile, with some room for noise
_PAIRS_AT_ONCE = 20_000


class Pieces(NamedTuple):
    """One entry a piece, in the whole image's pixels."""

    columns: Sequence[Geometry]  # the most detailed first
    extents: Floats  # round all of them, NaN where there is nothing
    classes: Ints
    tiles: Ints
    windows: Ints
    cut: Bools  # whether it comes near a side beyond which there is another tile


class _Link(NamedTuple):
    """Two pieces that may be one object, with the share of each that the other covers."""

    first: int
    second: int
    covered: Sequence[float]


def groups_of(pieces: Pieces, margin: float) -> Ints:
    """For each piece, the first piece of its object. `margin` is how far, in pixels, a model may be off."""
    absent = np.array(None)
    shapes = [np.where(column.present(), unmixed(column.shapes()), absent) for column in pieces.columns]
    first, second = _neighbours(pieces, np.arange(len(pieces.tiles)), margin)
    chunks = [slice(start, start + _PAIRS_AT_ONCE) for start in range(0, len(first) or 1, _PAIRS_AT_ONCE)]
    measures = np.hstack([_compared(pieces, shapes, first[chunk], second[chunk], margin) for chunk in chunks])
    iou, fit = measures[:2]
    covered = measures[2:].T  # (pairs, 2)

    # The corner that diagonal tiles share is small enough for a large object and one inside it both to fill it.
    diagonal = (pieces.windows[first, :2] != pieces.windows[second, :2]).all(axis=1)
    order = np.lexsort((-iou, diagonal, iou < _CLEAR_IOU))
    order = order[fit[order] >= _MIN_FIT]
    links = list(map(_Link, first[order].tolist(), second[order].tolist(), covered[order].tolist()))
    return _linked(pieces, shapes, links + _complementary(pieces, shapes))


def _neighbours(pieces: Pieces, among: Ints, reach: float) -> tuple[Ints, Ints]:
    """The pairs of one class, from tiles that meet, whose extents are within `reach`."""
    grown = pieces.extents[among] + np.array([-reach, -reach, reach, reach]) / 2
    boxes = shapely.box(*grown.T)
    first, second = among[shapely.STRtree(boxes).query(boxes)]
    kept = (pieces.tiles[first] < pieces.tiles[second]) & (pieces.classes[first] == pieces.classes[second])
    top_left, bottom_right = _shared_window(pieces, first, second)
    kept &= (top_left <= bottom_right).all(axis=1)
    return first[kept], second[kept]


def _complementary(pieces: Pieces, shapes: Sequence[Shapes]) -> list[_Link]:
    """Pairs with nothing to compare, as a pose with no joint in the overlap, where each has only what the other lacks.

    The nearest come first.
    """
    parts = [column.parts_seen() for column in pieces.columns]
    if all(own is None for own in parts):
        return []
    seen = np.hstack([own for own in parts if own is not None])  # (pieces, parts)
    has_area = (shapely.area(shapes) > 0).any(axis=0)
    incomplete = seen.any(axis=1) & ~seen.all(axis=1) & ~has_area
    left, top, right, bottom = pieces.windows[0]
    first, second = _neighbours(pieces, np.flatnonzero(incomplete), reach=max(right - left, bottom - top) / 2)

    kept = ~(seen[first] & seen[second]).any(axis=1)
    for own, other in ((first, second), (second, first)):  # or the other tile would have seen some of it
        other_window = shapely.box(*pieces.windows[other].T)
        kept &= ~shapely.intersects(np.array(shapes)[:, own], other_window).any(axis=0)
    distances = shapely.distance(shapely.box(*pieces.extents[first].T), shapely.box(*pieces.extents[second].T))
    order = np.flatnonzero(kept)[np.argsort(distances[kept], kind="stable")]
    return [_Link(int(first[pair]), int(second[pair]), (0.0, 0.0)) for pair in order]


def _shared_window(pieces: Pieces, first: Ints, second: Ints) -> tuple[Ints, Ints]:
    """The top left and the bottom right of what both tiles saw."""
    top_left = np.maximum(pieces.windows[first, :2], pieces.windows[second, :2])
    bottom_right = np.minimum(pieces.windows[first, 2:], pieces.windows[second, 2:])
    return top_left, bottom_right


def _compared(pieces: Pieces, columns: Sequence[Shapes], first: Ints, second: Ints, margin: float) -> Floats:
    """(4, pairs): the IoU, the fit, and the share of each piece that the other covers.

    Every column has a say in the IoU, which ranks rivals. The rest comes from the most detailed column with an area,
    or failing that from any.
    """
    top_left, bottom_right = _shared_window(pieces, first, second)
    first_cut = pieces.cut[first]
    second_cut = pieces.cut[second]
    ious = []
    measures = np.full((3, len(first)), np.nan)
    decided_by_area = np.zeros(len(first), bool)
    for shapes in columns:
        common, first_area, second_area = _areas(shapes[first], shapes[second], top_left, bottom_right, margin)
        with np.errstate(invalid="ignore"):
            iou = common / (first_area + second_area - common)
            covered = np.nan_to_num([common / first_area, common / second_area])
        ious.append(iou)

        # A box round part of an object need only lie within the box round all of it, so a cut piece may be smaller.
        fit = np.select(
            [first_cut & second_cut, first_cut, second_cut],
            [covered.max(axis=0), covered[0], covered[1]],
            default=covered.min(axis=0),
        )
        has_area = (shapely.area(shapes[first]) > 0) & (shapely.area(shapes[second]) > 0)
        is_first_measure = np.isnan(measures[0]) & np.isfinite(iou)
        decides = (has_area & ~decided_by_area) | is_first_measure
        measures[:, decides] = np.vstack([fit, covered])[:, decides]
        decided_by_area |= has_area
    mean_iou = np.ma.masked_invalid(ious).mean(axis=0).filled(0)
    return np.vstack([mean_iou, measures])


def _areas(shapes1: Shapes, shapes2: Shapes, top_left: Ints, bottom_right: Ints, margin: float) -> Floats:
    """(3, pairs): within each pair's rectangle, the area in common and that of each. NaN where one is absent."""
    areas = np.full((3, len(shapes1)), np.nan)
    dimensions = np.minimum(shapely.get_dimensions(shapes1), shapely.get_dimensions(shapes2))  # -1 where absent
    sides = bottom_right - top_left

    def measure(pairs: Bools, beyond: Any, growth: float) -> None:
        """Look this far `beyond` the rectangles, and widen the shapes by `growth`."""
        region = shapely.box(*(top_left - beyond)[pairs].T, *(bottom_right + beyond)[pairs].T)
        part1 = unmixed(shapely.intersection(shapes1[pairs], region))
        part2 = unmixed(shapely.intersection(shapes2[pairs], region))
        if growth:
            part1 = shapely.buffer(part1, growth, quad_segs=2)
            part2 = shapely.buffer(part2, growth, quad_segs=2)
        areas[:, pairs] = shapely.area([shapely.intersection(part1, part2), part1, part2])

    # Most pairs of areas are settled as they are. Slivers, tiles that only touch, lines and points need some width.
    measure((dimensions == 2) & (sides > 0).all(axis=1), beyond=0, growth=0)
    settled = areas[0] > _CLEAR_IOU * areas[1:].max(axis=0)
    measure((dimensions == 2) & ~settled & (sides > 0).any(axis=1), beyond=SLACK, growth=SLACK)
    measure(dimensions == 1, beyond=SLACK, growth=margin)
    # Points on either side of a seam, where tiles only touch, are two points however near.
    measure(dimensions == 0, beyond=np.minimum(sides / 2, margin) + 1e-6, growth=margin)
    return areas


def _linked(pieces: Pieces, columns: Sequence[Shapes], links: list[_Link]) -> Ints:
    """Join pairs, the best first. What one tile called two objects stays two, unless the tile's edge parted them."""
    tiles = pieces.tiles.tolist()
    group = list(range(len(tiles)))
    members = {piece: [piece] for piece in group}
    explained: Counter[tuple[int, int]] = Counter()  # by piece and other tile: the share that its partners there cover

    def parted_by_edge(piece1: int, piece2: int) -> bool:
        shapes1 = [shapes[piece1] for shapes in columns]
        shapes2 = [shapes[piece2] for shapes in columns]
        distances = shapely.distance(shapes1, shapes2)
        solid = (shapely.get_dimensions(shapes1) > 0) & np.isfinite(distances)
        return bool(pieces.cut[piece1] and pieces.cut[piece2] and solid.any() and distances[solid][0] > 0)

    for first, second, covered in links:
        shares = {(first, tiles[second]): covered[0], (second, tiles[first]): covered[1]}
        if group[first] != group[second]:
            small, large = sorted((members[group[first]], members[group[second]]), key=len)
            rivals = [(i, j) for i in small for j in large if tiles[i] == tiles[j]]
            if rivals:
                has_room = all(explained[key] + share / 2 <= _MAX_EXPLAINED for key, share in shares.items())
                if not (any(covered) and has_room and all(parted_by_edge(i, j) for i, j in rivals)):
                    continue
            for piece in small:
                group[piece] = group[large[0]]
            large += small
        explained.update(shares)
    _, first_pieces, inverse = np.unique(group, return_index=True, return_inverse=True)
    return np.asarray(first_pieces[inverse], np.int64)
