"""What tokenizing costs, measured before any training."""

import html
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple

import numpy as np

from .. import formats
from .._base import ragged
from .._base.checks import Floats
from ..columns import Annotations, Objects, image_list, object_areas
from ..tokenizer import Tokenizer, with_bins
from ._costs import compare
from ._evaluation import Evaluation
from ._figures import shown, titled
from ._match import having
from ._polygons import OUTLINE_FIGURES, polygons
from ._table import Scorer
from ._trips import Trip, through_format, through_tokenizer

Codec = Tokenizer | formats.Format  # what writes objects and reads them back

MOST_BINS = 2**16  # where the search for enough bins gives up
_FIRST_BINS = 256  # where it starts
_WORST = 8  # objects that a report lists
_PERCENTILES = {"p50": 50, "p95": 95, "p99": 99, "max": 100}


def round_trip(
    tok: Codec | str,
    objects: Objects | Annotations | Sequence[Objects],
    *,
    task: str | None = None,
    max_tokens: int | None = None,
    target_ap: float | None = None,
    max_objects: int | None = None,
    sigmas: Any = None,
) -> "RoundTrip":
    """Encode and decode the ground truth, and report what was lost.

    Args:
        tok: A tokenizer, or a vision-language format or its name.
        objects: One image's objects, a list of them, or a dataset.
        task: The geometry to measure, where `tok` can write several.
        max_tokens: Drop whole objects past this length, as in training.
        target_ap: Also find `.fewest_bins`, the number of bins that it takes to reach this AP.
        max_objects: As in `metrics.evaluate`.
        sigmas: As in `metrics.evaluate`.

    Returns:
        The errors in pixels, the AP ceiling, the lengths of the sequences and the worst objects.

    Raises:
        ValueError: The objects lack what `tok` writes, or a format is given `max_tokens` or `target_ap`.

    >>> from pix2seq_tok import Box
    >>> report = round_trip(Tokenizer([Box()], bins=11), Objects(boxes=[[12, 10, 50, 50]], width=100, height=100))
    >>> report.max_error_px, report.error_bound_px, report.mean_iou
    (2.0, 5.0, 0.95)
    """
    codec = formats.get(tok)
    evaluator = TripEvaluator(codec, objects, task=task, max_objects=max_objects, sigmas=sigmas)
    fewest = None if target_ap is None else evaluator.fewest_bins(codec, target_ap, max_tokens)
    return replace(evaluator.report(codec, max_tokens), fewest_bins=fewest)


@dataclass(frozen=True, repr=False)
class RoundTrip:
    """The report of `round_trip`. docs/round-trip.md defines each figure; None means that it does not apply."""

    task: str
    images: int
    objects: int
    bins: int | None
    max_error_px: float
    error_bound_px: float | None
    mean_error_px: float
    mean_iou: float | None
    collapsed: int
    clipped: int
    dropped: int
    lengths: dict[str, int]
    ap: float | None
    ap50: float | None
    ap_small: float | None
    worst: list[dict[str, Any]]
    fewest_bins: int | None = None
    iou: float | None = None
    c_iou: float | None = None
    n_ratio: float | None = None
    polis: float | None = None
    matched: float | None = None
    _measure: str = field(default="IoU", kw_only=True)
    _details: "Details" = field(kw_only=True, compare=False)

    def as_dict(self) -> dict[str, Any]:
        """The figures, ready for JSON."""
        return {item.name: getattr(self, item.name) for item in fields(self) if not item.name.startswith("_")}

    def _figures(self) -> dict[str, str]:
        outlines = {} if self.iou is None else {key: getattr(self, key) for key in OUTLINE_FIGURES}
        return {
            "max error px": shown(self.max_error_px),
            "error bound px": shown(self.error_bound_px),
            "mean error px": shown(self.mean_error_px),
            f"mean {self._measure}": shown(self.mean_iou),
            "collapsed": str(self.collapsed),
            "clipped": str(self.clipped),
            "dropped": str(self.dropped),
            "length p50/p95/p99/max": "/".join(map(str, self.lengths.values())),
            "AP ceiling": shown(self.ap),
            "AP50 ceiling": shown(self.ap50),
            "AP ceiling, small": shown(self.ap_small),
            **titled(outlines),
        }

    def _title(self) -> str:
        return f"Round trip of {self.objects} objects ({self.task}) in {self.images} images at {self.bins} bins"

    def __repr__(self) -> str:
        return "\n".join([self._title(), *(f"  {name:<24}{value}" for name, value in self._figures().items())])

    def _repr_html_(self) -> str:
        rows = "".join(f"<tr><th>{name}</th><td>{value}</td></tr>" for name, value in self._figures().items())
        return f"<table><caption>{html.escape(self._title())}</caption>{rows}</table>"


class Details(NamedTuple):
    """What the pictures of a report are drawn from. The arrays have one entry a kept object."""

    trip: Trip
    before: list[Objects]
    sizes: Floats  # the square root of the area
    errors: Floats
    overlaps: Floats | None
    worst: list[tuple[int, int]]  # the index of an image, and of the object among its decoded ones


class TripEvaluator:
    """A dataset fitted to its task once, against which any number of round trips can be measured."""

    def __init__(
        self,
        codec: Codec,
        objects: Objects | Annotations | Sequence[Objects],
        *,
        task: str | None = None,
        max_objects: int | None = None,
        sigmas: Any = None,
    ) -> None:
        if isinstance(objects, Objects):
            objects = [objects]
        if not isinstance(objects, Annotations):
            objects = Annotations.from_objects(_with_shared_columns(image_list(objects)[0]))
        self.dataset = objects
        self.task = formats.task_for(codec, self.dataset, task)
        self.max_objects = max_objects

        self.images = []
        self.origins = []  # each prepared object's index in its image of the dataset
        self.areas = []
        for image, truth in zip(self.dataset, self.dataset.ground_truth, strict=True):
            origins = self.task.origins(image)
            self.images.append(self.task.prepare(image))
            self.origins.append(origins)
            self.areas.append(object_areas(truth)[origins])
        self.count = sum(map(len, self.images))
        has_ap = self.task.kind.similarity_name is not None and self.count > 0
        self.scorer = Scorer(self.dataset, self.task.name, sigmas) if has_ap else None

    def trip(self, codec: Codec, max_tokens: int | None) -> Trip:
        if isinstance(codec, Tokenizer):
            return through_tokenizer(codec, self.images, self.task.name, max_tokens)
        if max_tokens is not None:
            raise ValueError("max_tokens counts a tokenizer's tokens. Leave it out for a format.")
        return through_format(codec, self.images, self.task.name, self.dataset.class_names, self.dataset.image_ids)

    def report(self, codec: Codec, max_tokens: int | None) -> RoundTrip:
        trip = self.trip(codec, max_tokens)
        name = self.task.name
        before = [image[kept] for image, kept in zip(self.images, trip.origins, strict=True)]
        areas = np.concatenate([np.zeros(0), *(own[kept] for own, kept in zip(self.areas, trip.origins, strict=True))])
        slots = codec.slots if isinstance(codec, Tokenizer) else ()
        has_angle = any(slot.column == name and slot.measure == "angle" for slot in slots)
        costs = compare(before, trip.decoded, name, areas, self.scorer.sigmas if self.scorer else None, has_angle)

        # The worst objects are those of the least overlap, and among equals of the largest error.
        overlaps = np.zeros(len(areas)) if costs.overlaps is None else costs.overlaps
        ranking = np.lexsort([-costs.worst_errors, overlaps])[:_WORST]
        offsets = ragged.offsets([len(kept) for kept in trip.origins])
        positions = list(
            zip(ragged.owners(offsets)[ranking].tolist(), ragged.ranks(offsets)[ranking].tolist(), strict=True)
        )
        worst = [
            {
                "image_id": self.dataset.image_ids[image],
                "object": int(self.origins[image][trip.origins[image][position]]),
                "iou": None if costs.overlaps is None else float(costs.overlaps[row]),
                "error_px": float(costs.worst_errors[row]),
            }
            for row, (image, position) in zip(ranking, positions, strict=True)
        ]

        lengths = np.percentile(trip.lengths if len(trip.lengths) else [0], [*_PERCENTILES.values()], method="higher")
        ap_figures = self.evaluation(trip).ap_figures if self.scorer else {}
        outlines = polygons(self.images, self._predictions(trip)) if name == "polygons" else {}
        return RoundTrip(
            task=name,
            images=len(self.images),
            objects=self.count,
            bins=trip.bins,
            max_error_px=float(costs.errors.max(initial=0)),
            error_bound_px=trip.bound,
            mean_error_px=float(costs.errors.mean()) if len(costs.errors) else 0.0,
            mean_iou=None if costs.overlaps is None else float(costs.overlaps.mean()),
            collapsed=int(costs.collapsed.sum()),
            clipped=trip.clipped,
            dropped=self.count - len(areas),
            lengths=dict(zip(_PERCENTILES, map(int, lengths), strict=True)),
            ap=ap_figures.get("ap"),
            ap50=ap_figures.get("ap50"),
            ap_small=ap_figures.get("ap_small"),
            worst=worst,
            fewest_bins=None,
            **outlines,
            _measure=self.task.kind.similarity_name or "IoU",
            _details=Details(trip, before, np.sqrt(areas), costs.worst_errors, costs.overlaps, positions),
        )

    def evaluation(self, trip: Trip) -> Evaluation:
        assert self.scorer is not None
        return Evaluation(self.scorer, self._predictions(trip), max_objects=self.max_objects)

    def fewest_bins(
        self, tok: Codec, target_ap: float, max_tokens: int | None, on_trial: Callable[[int, float], Any] | None = None
    ) -> int | None:
        """A count that reaches the AP where one bin fewer does not, by bisection. None if no count does."""
        if not isinstance(tok, Tokenizer):
            raise ValueError("A format has a fixed number of bins. Leave target_ap out.")
        if not 0 < target_ap <= 1:
            raise ValueError(f"The wanted AP must be above 0 and at most 1, got {target_ap}.")
        if self.scorer is None:
            raise ValueError("There is no AP to reach: points have none, and nor has a dataset without objects.")

        def reaches(bins: int) -> bool:
            ap = self.evaluation(self.trip(with_bins(tok, bins), max_tokens)).ap or 0.0
            if on_trial:
                on_trial(bins, ap)
            return ap >= target_ap - 1e-9

        too_few = 1
        enough = _FIRST_BINS
        while not reaches(enough):
            if enough >= MOST_BINS:
                return None
            too_few = enough
            enough *= 4
        while enough - too_few > 1:
            middle = (too_few + enough) // 2
            if reaches(middle):
                enough = middle
            else:
                too_few = middle
        return enough

    def _predictions(self, trip: Trip) -> list[Objects]:
        """The decoded objects that have the task's geometry, with the classes that not every layout writes."""
        predictions = []
        for original, decoded, kept in zip(self.images, trip.decoded, trip.origins, strict=True):
            labelled = decoded.replace(labels=None if original.labels is None else original.labels[kept], texts=None)
            predictions.append(labelled[having(labelled, [self.task.name])])
        return predictions


def _with_shared_columns(images: list[Objects]) -> list[Objects]:
    """The images of a list may differ in columns that are not written, and those of a dataset may not."""
    filled = [image.column_types.keys() for image in images if len(image)]
    shared = set(filled[0]).intersection(*filled) if filled else set()
    return [image.replace(**dict.fromkeys(image.column_types.keys() - shared)) for image in images]
