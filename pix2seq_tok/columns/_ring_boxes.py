"""The boxes of clipped polygons, for layouts that do not need the polygons, without the cost of building them."""

import numpy as np

from .._base.checks import Floats
from .._base.jit import kernel
from ._ring_clipping import SOURCE_EDGES
from ._rings import Rings
from ._view import NO_AREA, SLACK, cut_ring, enclose, follow_points, signed_area


@kernel
def outline_boxes(rings: Rings, edges: Floats, view: Floats, matrix: Floats) -> tuple[Floats, Floats, Floats]:
    """Each object's moved box, its area in view (-1 for none) and its area in the source."""
    count = len(rings.object_bounds) - 1
    boxes, seen, whole = np.zeros((count, 4)), np.full(count, -1.0), np.zeros(count)
    for i in range(count):
        for r in range(rings.object_bounds[i], rings.object_bounds[i + 1]):
            ring = rings.vertices[rings.ring_bounds[r] : rings.ring_bounds[r + 1]]
            in_source = cut_ring(ring, edges[:SOURCE_EDGES])
            whole[i] += abs(signed_area(in_source))
            area = abs(signed_area(cut_ring(in_source, edges[SOURCE_EDGES:])))
            moved, beyond = follow_points(ring, edges, matrix)
            if beyond.max() >= 0:
                if area <= NO_AREA:
                    continue
                moved = follow_points(_corners_in_view(ring, edges, view), edges[:0], matrix)[0]
            enclose(boxes[i], moved, seen[i] < 0)
            seen[i] = max(seen[i], 0.0) + area
    return boxes, seen, whole


@kernel
def _corners_in_view(ring: Floats, edges: Floats, view: Floats) -> Floats:
    """The ends of each side's part in view, and the view's corners that the ring encloses."""
    corners, count = np.empty((2 * len(ring) + len(view), 2)), 0
    # A ring may run along the view's edge, on either side of it. So what is on the edge is judged from just inside.
    probes = view + (view.sum(axis=0) / len(view) - view) * SLACK
    enclosed = np.zeros(len(view), np.bool_)
    for i in range(len(ring)):
        x, y, dx, dy = ring[i - 1, 0], ring[i - 1, 1], ring[i, 0] - ring[i - 1, 0], ring[i, 1] - ring[i - 1, 1]
        start, stop = 0.0, 1.0
        for k in range(len(edges)):
            distance, slope = edges[k, 0] * x + edges[k, 1] * y + edges[k, 2], edges[k, 0] * dx + edges[k, 1] * dy
            if max(distance, distance + slope) <= SLACK:
                stop = -1.0
            elif slope > 0:
                start = max(start, -distance / slope)
            elif slope < 0:
                stop = min(stop, -distance / slope)
        if stop - start > SLACK:
            for share in (start, stop):
                corners[count, 0], corners[count, 1] = x + share * dx, y + share * dy
                count += 1
        for k in range(len(view)):
            if (y > probes[k, 1]) != (ring[i, 1] > probes[k, 1]) and probes[k, 0] < x + (probes[k, 1] - y) * dx / dy:
                enclosed[k] = not enclosed[k]
    return np.concatenate((corners[:count], view[enclosed]))
