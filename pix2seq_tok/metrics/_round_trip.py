"""What tokenizing costs, measured before any training."""

import html
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple

import numpy as np

from .._base import ragged
from .._base.checks import Floats, Ints
from ..columns._annotations import Annotations, Id
from ..columns._batch import image_list
from ..columns._objects import Objects
from ..tokenizer import _decode as decode
from ..tokenizer._encode import encode_rows
from ..tokenizer._tasks import fitted, task_of, writable
from ..tokenizer._tokenizer import Tokenizer
from ._coco_ap import Scoring
from ._coco_truth import Truth
from ._costs import compare, error_bound
from ._figures import OUTLINE_FIGURES, named, shown
from ._overlaps import measure_name
from ._polygons import polygons
from ._records import records

MOST_BINS = 2**16  # where the search for enough bins gives up
_WORST = 8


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
            **named(outlines),
        }

    def _title(self) -> str:
        return f"Round trip of {self.objects} objects ({self.task}) in {self.images} images at {self.bins} bins"

    def __repr__(self) -> str:
        return "\n".join([self._title(), *(f"  {name:<24}{value}" for name, value in self._figures().items())])

    def _repr_html_(self) -> str:
        rows = "".join(f"<tr><th>{name}</th><td>{value}</td></tr>" for name, value in self._figures().items())
        return f"<table><caption>{html.escape(self._title())}</caption>{rows}</table>"


class Trip(NamedTuple):
    """Images after encoding and decoding."""

    decoded: list[Objects]
    origins: list[Ints]  # for each image, which of its objects each decoded one is
    lengths: Ints
    clipped: int
    bins: int | None
    bound: float | None


class Details(NamedTuple):
    """What pictures of a report are drawn from. The arrays have one entry a kept object."""

    trip: Trip
    before: list[Objects]
    sizes: Floats  # the square root of the area
    errors: Floats
    overlaps: Floats | None
    worst: list[tuple[int, int]]  # image, and place in it


class Bench:
    """A dataset made ready once, to measure any number of round trips against."""

    def __init__(
        self,
        source: Annotations | list[Objects],
        images: list[Objects],
        kept: list[Any],
        task: str,
        *,
        max_objects: int | None = None,
        sigmas: Any = None,
    ) -> None:
        """`images` are what is encoded, and `kept` masks say which objects of `source` they are."""
        self.images, self.task = images, task
        self.image_ids: Sequence[Id] = source.image_ids if isinstance(source, Annotations) else range(len(images))
        self.rows = ragged.offsets([len(objects) for objects in images])
        self.numbers = [np.flatnonzero(mask) for mask in kept]
        kinds = (objects._schema[task] for objects in images if len(objects) and task in objects._schema)
        self.measure = next(map(measure_name, kinds), None)
        self.max_objects, self.remark = max_objects, ""
        self.truth = Truth(source, task, sigmas) if self.measure else None
        self.scored = self.truth is not None and not self.truth.pixelless
        self.areas = self.truth.areas[np.concatenate(kept)] if self.truth else np.zeros(self.rows[-1])

    @classmethod
    def for_tokenizer(cls, tok: Tokenizer, source: Annotations | list[Objects], **scoring: Any) -> "Bench":
        task, names = task_of(tok), source.class_names if isinstance(source, Annotations) else []
        images = [fitted(tok, objects, names) for objects in source]
        # Where the geometry is only implied, as a polygon's vertices imply points, the objects may be others.
        kept = [writable(tok, own if task in own._schema else made) for own, made in zip(source, images, strict=True)]
        return cls(source, images, kept, task, **scoring)

    def through(self, tok: Tokenizer, max_tokens: int | None) -> Trip:
        """Encode and decode. Rows stay unpadded, so one long row costs only its own length."""
        sequences = [one for objects in self.images for one in objects] if tok.single else self.images
        ids, index, stats = encode_rows(tok._plan, sequences, None, {"max_tokens": max_tokens})
        parsed = decode.find_records(tok._plan, ids, ragged.offsets(stats[0]), "raise", named=True)
        if tok.single:
            index = ragged.ranks(self.rows)[stats[1] > 0]
            parsed = parsed._replace(rows=parsed.rows[self.rows])
        sizes = np.array([(objects.width, objects.height) for objects in self.images], float).reshape(-1, 2)
        decoded = decode.read_objects(tok._plan, parsed, sizes[:, 0], sizes[:, 1])
        bound = error_bound(tok, self.task, self.images)
        indices = [index[a:b] for a, b in zip(parsed.rows[:-1], parsed.rows[1:], strict=True)]
        return Trip(decoded, indices, stats[0], int(stats[3].sum()), tok.bins, bound)

    def ap(self, trip: Trip) -> dict[str, float | None]:
        if not self.truth or not self.scored:
            return {}
        results = [record for row, objects in enumerate(self._labelled(trip)) for record in records(objects, row)]
        scoring = Scoring(self.truth, results, self.max_objects)
        self.remark = scoring.remark() or ""
        return scoring.ap()

    def _labelled(self, trip: Trip) -> list[Objects]:
        """The decoded objects with their originals' classes, which not every layout writes."""
        return [
            decoded.replace(labels=None if objects.labels is None else objects.labels[index], texts=None)
            for objects, decoded, index in zip(self.images, trip.decoded, trip.origins, strict=True)
        ]

    def report(self, trip: Trip) -> RoundTrip:
        before = [objects[index] for objects, index in zip(self.images, trip.origins, strict=True)]
        places = [(row, place) for row, index in enumerate(trip.origins) for place in range(len(index))]
        areas = self.areas[[self.rows[row] + trip.origins[row][place] for row, place in places]]
        costs = compare(before, trip.decoded, self.task, areas, self.truth and self.truth.sigmas)
        ranking = np.lexsort([-costs.worst_errors, *([] if costs.overlaps is None else [costs.overlaps])])[:_WORST]
        worst = [
            {
                "image_id": self.image_ids[row],
                "object": int(self.numbers[row][trip.origins[row][place]]),
                "iou": None if costs.overlaps is None else float(costs.overlaps[i]),
                "error_px": float(costs.worst_errors[i]),
            }
            for i in ranking
            for row, place in [places[i]]
        ]
        lengths = np.percentile(trip.lengths if len(trip.lengths) else [0], [50, 95, 99, 100], method="higher")
        ap = self.ap(trip)
        outlines = polygons(self.images, self._labelled(trip)) if self.task == "polygons" and self.truth else {}
        return RoundTrip(
            task=self.task,
            images=len(self.images),
            objects=int(self.rows[-1]),
            bins=trip.bins,
            max_error_px=float(costs.errors.max(initial=0)),
            error_bound_px=trip.bound,
            mean_error_px=float(costs.errors.mean()) if len(costs.errors) else 0.0,
            mean_iou=None if costs.overlaps is None else float(costs.overlaps.mean()),
            collapsed=int(costs.collapsed.sum()),
            clipped=trip.clipped,
            dropped=int(self.rows[-1]) - len(places),
            lengths=dict(zip(("p50", "p95", "p99", "max"), map(int, lengths), strict=True)),
            ap=ap.get("ap"),
            ap50=ap.get("ap50"),
            ap_small=ap.get("ap_small"),
            worst=worst,
            fewest_bins=None,
            **outlines,
            _measure=self.measure or "IoU",
            _details=Details(
                trip, before, np.sqrt(areas), costs.worst_errors, costs.overlaps, [places[i] for i in ranking]
            ),
        )

    def fewest_bins(
        self,
        tok: Tokenizer,
        target_ap: float,
        max_tokens: int | None,
        on_trial: Callable[[int, float], Any] | None = None,
    ) -> int | None:
        """A count that reaches the AP where one bin fewer does not, by bisection. None if no count does."""
        if not 0 < target_ap <= 1:
            raise ValueError(f"The wanted AP must be above 0 and at most 1, got {target_ap}.")
        if not self.scored:
            raise ValueError("There is no AP to reach: points have none, and polygons must be in pixels.")

        def reaches(bins: int) -> bool:
            ap = self.ap(self.through(with_bins(tok, bins), max_tokens)).get("ap") or 0
            if on_trial:
                on_trial(bins, ap)
            return ap >= target_ap - 1e-9

        low, high = 1, 256
        while not reaches(high):
            if high >= MOST_BINS:
                return None
            low, high = high, high * 4
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (low, middle) if reaches(middle) else (middle, high)
        return high


def with_bins(tok: Tokenizer, bins: int) -> Tokenizer:
    """The same layout and rule. Ids are the default ones, since an explicit range may have no room."""
    return tok._replace(bins=bins, vocab=tok.vocab if bins == tok.bins else None)


def round_trip(
    tok: Tokenizer,
    objects: Objects | Annotations | Sequence[Objects],
    *,
    max_tokens: int | None = None,
    target_ap: float | None = None,
    max_objects: int | None = None,
    sigmas: Any = None,
) -> RoundTrip:
    """Encode and decode one image, a list of them or a dataset, and report what was lost.

    With `target_ap`, `.fewest_bins` is the number of bins that it takes to reach that AP. `max_objects` and
    `sigmas` are those of `coco.evaluate`.

    >>> from pix2seq_tok import Box
    >>> report = round_trip(Tokenizer([Box()], bins=11), Objects(boxes=[[12, 10, 50, 50]], width=100, height=100))
    >>> report.max_error_px, report.error_bound_px, report.mean_iou
    (2.0, 5.0, 0.95)
    """
    source = (
        objects
        if isinstance(objects, Annotations)
        else image_list([objects] if isinstance(objects, Objects) else objects)[0]
    )
    bench = Bench.for_tokenizer(tok, source, max_objects=max_objects, sigmas=sigmas)
    report = bench.report(bench.through(tok, max_tokens))
    if bench.remark:
        warnings.warn(bench.remark.format(option="max_objects="), stacklevel=2)
    return report if target_ap is None else replace(report, fewest_bins=bench.fewest_bins(tok, target_ap, max_tokens))
