"""Outline metrics, as the papers on building footprints report them."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import shapely

from .._base import ragged
from .._base.checks import Floats, Ints, one_of
from ..columns import Polygons, Rings
from ..columns._objects import Objects
from ._overlaps import of_boxes
from ._pairing import Images, classes, images_of, one_to_one

Variant = Literal["papers", "hisup"]

_SAME = 0.5  # the IoU of their boxes at which two outlines are of one object


def polygons(truths: Images, founds: Images, *, variant: Variant = "papers") -> dict[str, float | None]:
    """Outline metrics, each a mean over images. Each sequence has one `Objects` an image.

    `iou` compares all that an image's true and found polygons cover, `n_ratio` is found over true vertices, and
    `c_iou` is `iou` lowered by the difference in vertices. `polis` is the mean distance in pixels from one outline's
    vertices to the other outline, both ways, for pairs of one class whose boxes overlap by half. Misses cost it
    nothing, so read it with `matched`, the share of all true polygons that are in a pair.

    `variant="hisup"` follows HiSup's code, for comparison with its tables: see docs/scores.md.

    >>> truth = Objects(polygons=[[[(0, 0), (10, 0), (10, 10), (0, 10)]]], width=20, height=20)
    >>> found = Objects(polygons=[[[(1, 1), (9, 1), (9, 9), (1, 9)]]], width=20, height=20)
    >>> {name: round(value, 4) for name, value in polygons([truth], [found]).items()}
    {'iou': 0.64, 'c_iou': 0.64, 'n_ratio': 1.0, 'polis': 1.2071, 'matched': 1.0}
    """
    one_of("variant", variant, ("papers", "hisup"))
    hisup = variant == "hisup"
    figures: dict[str, list[float]] = {"iou": [], "c_iou": [], "n_ratio": [], "polis": []}
    wanted = paired = 0
    for number, (truth, found) in enumerate(images_of(truths, founds)):
        truth, found = _outlined(truth, number), _outlined(found, number)
        ours, theirs = _rings(truth, hisup), _rings(found, hisup)
        wanted += len(truth)
        if hisup and not len(found):
            continue
        iou, true, given = _iou(truth, found, hisup), len(ours.vertices), len(theirs.vertices)
        figures["iou"].append(iou)
        figures["c_iou"].append(iou * (1 - abs(given - true) / max(given + true, 1)))
        if true:
            figures["n_ratio"].append(given / true)
        if partners := _partners(truth, found, hisup):
            paired += len(partners)
            ours, theirs = ours.take(np.array(list(partners))), theirs.take(np.array(list(partners.values())))
            polis = float(np.mean(_distances(ours, theirs, hisup) + _distances(theirs, ours, hisup)) / 2)
            if polis or not hisup:
                figures["polis"].append(polis)
    return {name: _mean(values) for name, values in figures.items()} | {"matched": paired / wanted if wanted else None}


def _mean(values: Sequence[float]) -> float | None:
    return float(np.mean(values)) if values else None


def _outlined(objects: Objects, number: int) -> Objects:
    if len(objects) and objects.polygons is None:
        raise ValueError(f"image {number} has objects without polygons. Score other geometry with metrics.match.")
    if not len(objects):
        return Objects(polygons=[], width=objects.width, height=objects.height)
    return objects[objects.column("polygons").present()]


def _rings(objects: Objects, first_only: bool) -> Rings:
    """Each object's outlines and holes together, or its first outline alone."""
    column: Polygons = objects.column("polygons")
    both = [rings + holes for rings, holes in zip(column.values.nested(), column.holes().nested(), strict=True)]
    kept = [rings[:1] for rings in both] if first_only else both
    return Rings.of([ring for rings in kept for ring in rings], [len(rings) for rings in kept])


def _iou(truth: Objects, found: Objects, filled: bool) -> float:
    ours, theirs = (_covered(side, filled) for side in (truth, found))
    shared = (ours & theirs).area
    union = ours.area + theirs.area - shared
    return min(float(shared / union), 1.0) if union > 0 else float(bool(len(truth)) == bool(len(found)))


def _covered(objects: Objects, filled: bool) -> shapely.Geometry:
    column = objects.column("polygons")
    parts = shapely.get_parts((Polygons.wrap(column.values) if filled else column).shapes())
    return shapely.union_all(parts[shapely.area(parts) > 0]) & shapely.box(0, 0, objects.width, objects.height)


def _partners(truth: Objects, found: Objects, hisup: bool) -> dict[int, int]:
    ours, theirs = truth.column("polygons").extents(), found.column("polygons").extents()
    if not hisup:
        return one_to_one(of_boxes(ours, theirs, classes(truth, found), _SAME), found.scores)
    one_class = np.zeros(len(ours), np.int64), np.zeros(len(theirs), np.int64)
    true, other, overlaps = of_boxes(ours, theirs, one_class, _SAME + 1e-6)
    order = np.lexsort([-other, overlaps])  # the best is last, and stays
    return dict(zip(true[order].tolist(), other[order].tolist(), strict=True))


def _distances(ours: Rings, theirs: Rings, hisup: bool) -> Floats:
    """For each pair, the mean distance from our vertices to their outline. HiSup also counts a closing vertex."""
    loops = shapely.linearrings(theirs.vertices, indices=ragged.owners(theirs.ring_bounds))
    outlines = shapely.multilinestrings(loops, indices=ragged.owners(theirs.object_bounds))
    owners: Ints = ragged.owners(ours.vertex_bounds)
    sums = np.bincount(owners, shapely.distance(shapely.points(ours.vertices), outlines[owners]))
    return np.asarray(sums / (ragged.lengths(ours.vertex_bounds) + hisup))
