"""The page of what tokenizing costs."""

import math
from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np

from ... import draw
from ..._base.checks import Ints
from ..._base.files import PathLike
from ..._base.outputs import Guard
from ...columns import Objects
from .._round_trip import RoundTrip
from .._survey import RoundTrips
from ._page import RED, Figure, inline_picture, inline_plot, new_plot, write_page

_SIZE_BOUNDS = np.array([8, 16, 32, 64, 128, 256])  # pixels: where the classes of object size meet
_MOST_BARS = 40
_CROP_SIDE = 400  # pixels
_CROP_DIMMING = 0.7  # so that thin lines stand out


def write_round_trips(path: PathLike, trips: RoundTrips, title: str | None, overwrite: bool) -> None:
    Guard(trips.evaluator.dataset, overwrite=overwrite).check(path)
    uncut_lengths = trips.finest._details.trip.lengths
    if trips.max_tokens:
        uncut_lengths = trips.evaluator.trip(trips.codec, None).lengths
    plots = {
        "AP ceiling against bins": _ceiling_plot(trips),
        "Error by object size": _size_plot(trips),
        "Sequence length": _length_plot(trips, uncut_lengths),
    }
    coarsest = min(trips.reports, key=lambda report: report.bins or 0)
    write_page(
        path,
        "round_trip.html",
        title=f"What tokenizing costs on {title}" if title else "What tokenizing costs",
        trips=trips,
        advice=_advice(trips, uncut_lengths),
        plots={name: inline_plot(figure) for name, figure in plots.items() if figure},
        coarsest=trips.title(coarsest),
        measure=coarsest._measure,
        worst=list(_worst_objects(trips, coarsest)),
    )


def _advice(trips: RoundTrips, uncut_lengths: Ints) -> dict[str, str]:
    """Settings, each with its reason."""
    if trips.format_name or not len(uncut_lengths):
        return {}
    advice = {}
    if trips.fewest_bins:
        cut = f" when sequences are cut at {trips.max_tokens}" if trips.max_tokens else ""
        advice[f"bins={trips.fewest_bins}"] = f"The fewest with an AP ceiling of {trips.target_ap:g}{cut}."
    else:
        longest_side = trips.evaluator.dataset.sizes.max()
        advice[f"bins={math.ceil(longest_side) + 1}"] = "A bin for each pixel of the longest side of any image."
    longest = int(uncut_lengths.max())
    usual = _percentile_99(uncut_lengths)
    shorter = f" {usual} holds 99% of them." if usual < longest else ""
    advice[f"max_tokens={longest}"] = f"No sequence is cut.{shorter}"
    return advice


def _percentile_99(lengths: Ints) -> int:
    return int(np.percentile(lengths, 99, method="higher"))


def _ceiling_plot(trips: RoundTrips) -> Figure | None:
    measured = {report.bins: report.ap for report in trips.reports if report.bins and report.ap is not None}
    if not measured or trips.format_name:
        return None
    figure, axes = new_plot("bins", "AP ceiling")
    curve = dict(sorted((trips.tried | measured).items()))
    axes.plot(list(curve), list(curve.values()), color="C0")
    axes.plot(list(measured), list(measured.values()), "o", color="C0")
    if trips.target_ap:
        reached = f": {trips.fewest_bins} bins" if trips.fewest_bins else ""
        axes.axhline(trips.target_ap, color=RED, linestyle="--", label=f"AP {trips.target_ap:g}{reached}")
        axes.legend(loc="lower right")
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()
    axes.set_ylim(top=1.02)
    return figure


def _size_plot(trips: RoundTrips) -> Figure | None:
    figure, axes = new_plot("object size: square root of the area, px", f"mean 1 - {trips.finest._measure}")
    for report in trips.reports:
        overlaps = report._details.overlaps
        if overlaps is not None:
            size_classes = np.searchsorted(_SIZE_BOUNDS, report._details.sizes, "right")
            present = np.unique(size_classes)
            losses = [1 - overlaps[size_classes == size_class].mean() for size_class in present]
            axes.plot(present, losses, "o-", label=f"{report.bins} bins")
    if not axes.lines:
        return None
    axes.set_xticks(range(len(_SIZE_BOUNDS) + 1), [f"<{_SIZE_BOUNDS[0]}", *(f"{size}+" for size in _SIZE_BOUNDS)])
    axes.set_ylim(bottom=0)
    if not trips.format_name:
        axes.legend()
    return figure


def _length_plot(trips: RoundTrips, lengths: Ints) -> Figure | None:
    if not len(lengths):
        return None
    figure, axes = new_plot("characters" if trips.format_name else "tokens, before any cut", "sequences")
    # Bars hold a whole number of records each, or they would alternate between full and empty.
    record_length = int(np.gcd.reduce(lengths - lengths.min())) or 1
    bar_width = record_length * (int(np.ptp(lengths)) // (_MOST_BARS * record_length) + 1)
    axes.hist(lengths, np.arange(lengths.min() - record_length / 2, lengths.max() + bar_width + 1, bar_width))
    cut = trips.max_tokens or _percentile_99(lengths)
    name = "the cut" if trips.max_tokens else "99th percentile"
    axes.axvline(cut, color=RED, linestyle="--", label=f"{name}, {cut}: {(lengths > cut).sum()} are longer")
    axes.legend(loc="upper right")
    return figure


def _worst_objects(trips: RoundTrips, report: RoundTrip) -> Iterator[dict[str, Any]]:
    """A close-up of each, with its figures and names."""
    dataset = trips.evaluator.dataset
    details = report._details
    for (image, position), figures in zip(details.worst, report.worst, strict=True):
        original = details.before[image][position]
        decoded = details.trip.decoded[image][position]
        pixels = draw.backdrop(dataset, image)
        crop, (truth, prediction) = _close_up(pixels, [_alone(objects, report.task) for objects in (original, decoded)])
        picture = draw.objects(crop, prediction, truth=truth, match=False, skeleton=dataset.skeleton)
        name = "" if original.labels is None else dataset.class_names[original.labels[0]]
        yield {**figures, "picture": inline_picture(picture), "name": name, "file": dataset.image_path(image).name}


def _alone(objects: Objects, task: str) -> Objects:
    return Objects(width=objects.width, height=objects.height, **{task: objects.column(task)})


def _close_up(pixels: Any, versions: list[Objects]) -> tuple[Any, list[Objects]]:
    """A square of the image round all versions of one object, and those versions moved into it."""
    width = versions[0].width
    boxes = np.concatenate([objects.extents() for objects in versions])
    top_left = boxes[:, :2].min(axis=0)
    bottom_right = boxes[:, 2:].max(axis=0)
    side = max(1.5 * (bottom_right - top_left).max(), max(width, versions[0].height) / 50)
    origin = (top_left + bottom_right - side) / 2
    zoom = _CROP_SIDE / side

    pixel_zoom = zoom * width / pixels.shape[1]  # the backdrop of a large image is smaller than the image
    between_centres = np.column_stack([np.eye(2) * pixel_zoom, (pixel_zoom - 1) / 2 - origin * zoom])
    interpolation = cv2.INTER_NEAREST if pixel_zoom > 4 else cv2.INTER_LINEAR
    crop = cv2.warpAffine(pixels, between_centres, (_CROP_SIDE, _CROP_SIDE), flags=interpolation)
    into_crop = np.array([(zoom, 0, -origin[0] * zoom), (0, zoom, -origin[1] * zoom), (0, 0, 1)])
    moved = [objects.moved(into_crop, width=_CROP_SIDE, height=_CROP_SIDE) for objects in versions]
    return (crop * _CROP_DIMMING).astype(np.uint8), moved
