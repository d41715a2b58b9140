"""Outline metrics, as the papers on building footprints report them."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import shapely

from .._base import ragged
from .._base.checks import Floats, one_of
from ..columns import Objects, Polygons, Rings
from ._inputs import each_image
from ._overlaps import find_overlaps, same_class
from ._pairing import Overlaps, pair

Variant = Literal["papers", "hisup"]

OUTLINE_FIGURES = ("iou", "c_iou", "n_ratio", "polis", "matched")
_PARTNER_IOU = 0.5  # the IoU of their boxes at which two outlines are of one object


def polygons(
    truths: Sequence[Objects], founds: Sequence[Objects], *, variant: Variant = "papers"
) -> dict[str, float | None]:
    """Outline metrics: IoU, C-IoU, N-ratio and PoLiS, each a mean over images.

    Args:
        truths: The ground truth, one `Objects` an image.
        founds: The predictions, one `Objects` an image.
        variant: "hisup" follows HiSup's code, for comparison with its tables. See docs/scores.md.

    Returns:
        `iou` compares all that an image's true and predicted polygons cover. `n_ratio` is predicted over true vertices,
        and `c_iou` is `iou` lowered by the difference in vertices. `polis` is the mean distance in pixels from one
        outline's vertices to the other outline, both ways, for pairs of one class whose boxes overlap by half. Misses
        cost it nothing, so read it with `matched`, the share of all true polygons that are in a pair.

    Raises:
        ValueError: Objects have no polygons, or the two sides differ in their images or sizes.

    >>> truth = Objects(polygons=[[[(0, 0), (10, 0), (10, 10), (0, 10)]]], width=20, height=20)
    >>> found = Objects(polygons=[[[(1, 1), (9, 1), (9, 9), (1, 9)]]], width=20, height=20)
    >>> {name: round(value, 4) for name, value in polygons([truth], [found]).items()}
    {'iou': 0.64, 'c_iou': 0.64, 'n_ratio': 1.0, 'polis': 1.2071, 'matched': 1.0}
    """
    one_of("variant", variant, ("papers", "hisup"))
    hisup = variant == "hisup"
    by_image: dict[str, list[float]] = {"iou": [], "c_iou": [], "n_ratio": [], "polis": []}
    true_count = 0
    paired_count = 0
    for index, all_truth, all_predicted in each_image(truths, founds):
        truth = _outlined(all_truth, index)
        predicted = _outlined(all_predicted, index)
        true_count += len(truth)
        if hisup and not len(predicted):
            continue

        true_rings = _rings(truth, first_only=hisup)
        predicted_rings = _rings(predicted, first_only=hisup)
        true_vertices = len(true_rings.vertices)
        predicted_vertices = len(predicted_rings.vertices)
        iou = _image_iou(truth, predicted, fill_holes=hisup)
        vertex_difference = abs(predicted_vertices - true_vertices) / max(predicted_vertices + true_vertices, 1)
        by_image["iou"].append(iou)
        by_image["c_iou"].append(iou * (1 - vertex_difference))
        if true_vertices:
            by_image["n_ratio"].append(predicted_vertices / true_vertices)

        pairs = _partners(truth, predicted, hisup)
        paired_count += len(pairs.true)
        if len(pairs.true):
            polis = _polis(true_rings.take(pairs.true), predicted_rings.take(pairs.predicted), hisup)
            if polis or not hisup:
                by_image["polis"].append(polis)

    figures = {name: float(np.mean(values)) if values else None for name, values in by_image.items()}
    return figures | {"matched": paired_count / true_count if true_count else None}


def _outlined(objects: Objects, index: int) -> Objects:
    """The objects that have a polygon, with its extent for their box."""
    if not len(objects):
        return Objects(polygons=[], width=objects.width, height=objects.height)
    if objects.polygons is None:
        raise ValueError(f"image {index} has objects without polygons. Score other geometry with metrics.match.")
    column = objects.column("polygons")
    return objects.replace(boxes=column.extents())[column.present()]


def _rings(objects: Objects, first_only: bool) -> Rings:
    """Each object's outlines and holes together, or its first outline alone."""
    column: Polygons = objects.column("polygons")
    by_object = [rings + holes for rings, holes in zip(column.values.nested(), column.holes().nested(), strict=True)]
    if first_only:
        by_object = [rings[:1] for rings in by_object]
    return Rings.of([ring for rings in by_object for ring in rings], [len(rings) for rings in by_object])


def _image_iou(truth: Objects, predicted: Objects, fill_holes: bool) -> float:
    true_cover = _covered(truth, fill_holes)
    predicted_cover = _covered(predicted, fill_holes)
    intersection = (true_cover & predicted_cover).area
    union = true_cover.area + predicted_cover.area - intersection
    if union > 0:
        return min(float(intersection / union), 1.0)
    return float(bool(len(truth)) == bool(len(predicted)))


def _covered(objects: Objects, fill_holes: bool) -> shapely.Geometry:
    column = objects.column("polygons")
    if fill_holes:
        column = Polygons.wrap(column.values)
    parts = shapely.get_parts(column.shapes())
    return shapely.union_all(parts[shapely.area(parts) > 0]) & shapely.box(0, 0, objects.width, objects.height)


def _partners(truth: Objects, predicted: Objects, hisup: bool) -> Overlaps:
    overlaps = find_overlaps(truth, predicted, "boxes", _PARTNER_IOU)
    if not hisup:
        return pair(overlaps.only(same_class(truth, predicted, overlaps)), predicted.scores)
    # HiSup gives each true polygon its best prediction, of any class and even if another has it already.
    overlaps = overlaps.only(overlaps.values > _PARTNER_IOU)
    best_first = overlaps.only(np.lexsort([overlaps.predicted, -overlaps.values]))
    _, firsts = np.unique(best_first.true, return_index=True)
    return best_first.only(firsts)


def _polis(true_rings: Rings, predicted_rings: Rings, hisup: bool) -> float:
    """PoLiS (Avbelj, Müller and Bamler, 2015), as a mean over the pairs."""
    one_way = _mean_distances(true_rings, predicted_rings, hisup)
    other_way = _mean_distances(predicted_rings, true_rings, hisup)
    return float(np.mean(one_way + other_way) / 2)


def _mean_distances(sources: Rings, targets: Rings, hisup: bool) -> Floats:
    """For each pair, from the source's vertices to the target's outline. HiSup also counts a closing vertex."""
    loops = shapely.linearrings(targets.vertices, indices=ragged.owners(targets.ring_bounds))
    outlines = shapely.multilinestrings(loops, indices=ragged.owners(targets.object_bounds))
    owners = ragged.owners(sources.vertex_bounds)
    distances = shapely.distance(shapely.points(sources.vertices), outlines[owners])
    vertex_counts = ragged.lengths(sources.vertex_bounds) + int(hisup)
    return np.asarray(np.bincount(owners, distances) / vertex_counts)
