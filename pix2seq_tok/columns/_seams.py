"""Joining the pieces of an object that tiles have cut."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import shapely

from .._base.checks import Floats, Ints

SLACK = 1.0  # pixels by which two pieces may miss each other, or a seam, and still meet
_EXACT = 1e-6
_NEVER = -1.0  # the tolerance of a vertex that must stay


class Seams(NamedTuple):
    """How rows were cut. Rows `bounds[i]` to `bounds[i + 1]` are the pieces of object i, the best first.

    For each row, as corners: its tile's `views`, beyond which the object may go on, and `cores`, which end in the
    middle of the overlaps. Sides at the image's border are infinite. `margin` is how far a model may be off.
    """

    bounds: Ints
    views: Floats
    cores: Floats
    margin: float

    def each(self) -> Iterator[tuple[slice, "Seams"]]:
        """Each object's rows, and the seams of that object alone."""
        for start, stop in pairwise(self.bounds.tolist()):
            rows = slice(start, stop)
            yield rows, Seams(np.array([0, stop - start]), self.views[rows], self.cores[rows], self.margin)


def clearance(low: Floats, high: Floats, views: Floats) -> Floats:
    """How far the rectangles from `low` to `high` stay inside the views; negative where they leave them."""
    return np.asarray(np.minimum(low - views[..., :2], views[..., 2:] - high).min(axis=-1))


def unmixed(shapes: Any) -> Any:
    """Without the stray lines and points that mending or cutting leaves beside an area: overlays fail on those."""
    shapes = shapes.copy()
    for i in np.flatnonzero(shapely.get_type_id(shapes) == shapely.GeometryType.GEOMETRYCOLLECTION):
        parts = shapely.get_parts(shapes[i])
        kept = parts[shapely.get_dimensions(parts) == shapely.get_dimensions(shapes[i])]
        shapes[i] = shapely.union_all(kept) if len(kept) else shapely.Polygon()
    return shapes


def joined_area(shapes: Any, seams: Seams) -> Any:
    """One object's pieces as one shape. Each is trusted up to the middle of an overlap, where the next takes over."""
    solid = shapely.area(shapes) > 0
    if solid.sum() < 2:
        return shapes[solid.argmax()]
    shapes = unmixed(shapes[solid])
    views = seams.views[solid]
    cores = seams.cores[solid]
    around = shapely.total_bounds(shapes) + np.array([-1, -1, 1, 1]) * 4 * SLACK
    cells = shapely.box(*cores.clip(np.tile(around[:2], 2), np.tile(around[2:], 2)).T)
    others = shapely.difference(shapely.union_all(cells), cells)
    whole = shapely.union_all(_polygons(shapely.difference(shapes, others)))

    reach = _EXACT
    inner = np.isfinite(views)
    if (np.abs(views[inner] - cores[inner]) < SLACK).any() and shapely.get_num_geometries(whole) > 1:
        # Tiles that only touch: pieces that stop just short of the seam need a bridge.
        closed = whole.buffer(SLACK, join_style="mitre").buffer(-SLACK, join_style="mitre")
        bridge = closed & shapely.union_all(shapely.buffer(shapely.boundary(cells), SLACK, join_style="mitre"))
        whole = shapely.union_all(_polygons([whole, bridge]))
        reach = SLACK

    # What a model saw stays. A vertex that a tile's edge made goes if it is nearly in line, and so does one made here.
    xy, piece = shapely.get_coordinates(shapes, return_index=True)
    on_edge = clearance(xy, xy, views[piece]) <= reach
    tolerances = dict.fromkeys(map(tuple, xy[on_edge].tolist()), SLACK)
    tolerances |= dict.fromkeys(map(tuple, xy[~on_edge].tolist()), _NEVER)
    parts = []
    for polygon in _polygons(whole):
        shell, *holes = (_straightened(ring, tolerances, seams.margin) for ring in shapely.get_rings(polygon))
        if len(shell) >= 3:
            parts.append(shapely.Polygon(shell, [hole for hole in holes if len(hole) >= 3]))
    straight = shapely.MultiPolygon(parts)
    return straight if straight.is_valid and straight.area > whole.area / 2 else whole


def _polygons(shapes: Any) -> Any:
    parts = shapely.get_parts(shapely.get_parts(shapes))
    return parts[shapely.area(parts) > 0]


def _straightened(ring: Any, tolerances: dict[tuple[float, ...], float], default: float) -> list[tuple[float, ...]]:
    points = list(map(tuple, shapely.get_coordinates(ring)[:-1].tolist()))
    before = {i: (i - 1) % len(points) for i in range(len(points))}
    after = {i: (i + 1) % len(points) for i in range(len(points))}
    limits = [tolerances.get(point, default) for point in points]
    loose = {i: limit for i, limit in enumerate(limits) if limit != _NEVER}
    # The vertices most in line go first, so that of several round a corner the outermost stays.
    for share in (_EXACT, 0.25, 0.5, 1, 1):
        for i in list(loose):
            if _off_line(points[before[i]], points[i], points[after[i]]) <= share * loose[i]:
                after[before[i]] = after[i]
                before[after[i]] = before[i]
                del loose[i], after[i]
    return [points[i] for i in after]


def _off_line(start: Any, point: Any, stop: Any) -> float:
    """The distance from a point to a segment."""
    along = complex(*stop) - complex(*start)
    to_point = complex(*point) - complex(*start)
    return abs(to_point - along * min(max((to_point / along).real, 0), 1)) if along else abs(to_point)


def joined_line(lines: list[Floats], seams: Seams) -> Floats:
    """One object's pieces as one line, in the direction of the first: each in turn continues one of its ends."""
    runs = [run for line, view in zip(lines, seams.views, strict=True) for run in _runs(line, view)]
    if not runs:
        return lines[0]
    line = runs.pop(0)
    while runs:
        so_far = shapely.LineString(line)
        ends = shapely.points(line[[-1, 0]])
        shapes = np.array([shapely.LineString(run) for run in runs])
        gaps = shapely.distance(shapes[:, None], ends)
        nearest, at_start = np.unravel_index(gaps.argmin(), gaps.shape)
        run = runs.pop(nearest)
        off, onward = shapely.distance(shapely.points(run), [[so_far], [ends[at_start]]])
        if (off <= np.minimum(seams.margin, onward / 2 + _EXACT)).all():
            continue  # a stretch that is there already
        line = _continued(line[::-1], run, seams.margin)[::-1] if at_start else _continued(line, run, seams.margin)
    return line


def _runs(line: Floats, view: Floats) -> list[Floats]:
    """A line that leaves a tile and comes back may have been joined along the edge: that segment is not its own."""
    if len(line) < 2:
        return []
    on_edge = np.abs(np.tile(line, 2) - view) <= _EXACT  # (vertices, 4)
    along_edge = (on_edge[1:] & on_edge[:-1]).any(axis=1)
    runs = np.split(line, np.flatnonzero(along_edge) + 1)
    return [run for run in runs if np.ptp(run, axis=0).any()] or [line]


def _continued(line: Floats, run: Floats, margin: float) -> Floats:
    shape = shapely.LineString(run)
    end = shapely.Point(line[-1])
    behind = shapely.LineString(line[::-1]).interpolate(margin)
    at = shape.project(end)
    before = shape.project(behind)
    if end.distance(shape) > margin or min(at, shape.length - at) <= _EXACT < behind.distance(shape) - SLACK:
        forward = at < shape.length / 2  # they do not overlap, so the run goes on from its nearer end
    else:
        forward = at > before
    if not forward:
        run = run[::-1]
        at = shape.length - at
    passed = np.append(0, np.hypot(*np.diff(run, axis=0).T).cumsum())
    rest = run[passed > at + _EXACT] if end.distance(shape) <= margin else run
    if not len(rest):
        return line
    is_corner = np.hypot(*(run[1:-1] - line[-1]).T).min(initial=np.inf) <= _EXACT
    in_line = _off_line(line[-2], line[-1], rest[0]) <= (SLACK if at <= _EXACT else margin)
    return np.vstack([line[:-1] if in_line and not is_corner else line, rest])
