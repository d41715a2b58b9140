"""Scores of a dataset's predictions: AP, F1, each class's figures, the confusion matrix and the worst images."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from .._base import ragged
from .._base.checks import Floats, Ints, check_int, one_of
from .._base.files import PathLike
from ..columns import Annotations, Objects
from ..readers import with_traced_masks
from ._figures import Rows, aligned, figure_table, shown, shown_threshold
from ._inputs import checked_predictions, has_mask, scored_task
from ._keypoints import keypoints
from ._match import Match, match_of, rates
from ._pairing import Overlaps, pair
from ._polygons import OUTLINE_FIGURES, Variant, polygons
from ._precision import OVERLAP_THRESHOLDS, AveragePrecision, Outcomes, Sweep, mean_precision, outcomes, sweep_scores
from ._table import Scorer, as_polygons

Figures = dict[str, float | None]

# How many predictions of a class in an image COCO's AP looks at.
_COCO_LIMIT = 100
_COCO_POSE_LIMIT = 20
_AP_FIGURES = ("ap", "ap50", "ap75", "ap_small", "ap_medium", "ap_large")
_AT_50, _AT_75 = 0, 5  # indices among the overlap thresholds
_MAX_MATRIX_CLASSES = 10  # a larger confusion matrix does not fit a terminal
_LISTED_CONFUSIONS = 10
_LISTED_IMAGES = 5
_TITLES = {"boxes": "Box AP", "keypoints": "Keypoint AP", "polygons": "Mask AP"}


def evaluate(
    truth: Annotations,
    predictions: Sequence[Objects],
    *,
    task: str | None = None,
    min_score: float | None = None,
    max_objects: int | None = None,
    sigmas: Any = None,
    variant: Variant = "papers",
) -> "Evaluation":
    """Score predictions against a dataset, in any geometry.

    Args:
        truth: The dataset.
        predictions: One `Objects` for each of its images, in that image's pixels. Objects without scores have the
            score 1, and those without labels go by their texts, which must be class names.
        task: The geometry to score. The default is the most detailed that the truth and the predictions both have.
        min_score: The score threshold of every figure but AP. The default is the one with the best F1.
        max_objects: How many predictions of a class in an image AP looks at. The default is COCO's 100, or 20 poses,
            but no limit if the truth itself has more.
        sigmas: The joints' tolerances in OKS, one or one each. The default is the dataset's.
        variant: Whose outline metrics to give for polygons. See `polygons`.

    Returns:
        The scores, with each class's figures, the confusion matrix and the worst images.

    Raises:
        ValueError: The predictions do not fit the truth's images or classes, or one side lacks the task's geometry.

    >>> cells = Objects(boxes=[[0, 0, 4, 4], [5, 5, 9, 9]], labels=[0, 1], width=10, height=10)
    >>> scores = evaluate(Annotations.from_objects([cells], class_names=["red", "white"]), [cells[0]])
    >>> scores.as_dict()["ap"], scores.as_dict()["per_class"]["white"]["recall50"]
    (0.5, 0.0)
    """
    one_of("variant", variant, ("papers", "hisup"))
    if min_score is not None and math.isnan(min_score):
        raise ValueError("min_score must be a number, got NaN.")
    checked = checked_predictions(truth, predictions)
    scorer = Scorer(truth, scored_task(truth, checked, task), sigmas)
    return Evaluation(scorer, checked, min_score=min_score, max_objects=max_objects, variant=variant)


class Evaluation:
    """The result of `evaluate`. All but AP is at `score_threshold`, and at an overlap of 0.5 unless it says otherwise.

    Attributes:
        task: The geometry that was scored.
        truth: The dataset.
        predictions: One `Objects` an image, as they were given.
        class_names: The classes of the tables. It is ["any class"] if the predictions name none.
        max_objects: How many predictions of a class in an image AP looked at, or None for all.
    """

    def __init__(
        self,
        scorer: Scorer,
        predictions: list[Objects],
        *,
        min_score: float | None = None,
        max_objects: int | None = None,
        variant: Variant = "papers",
    ) -> None:
        self.task = scorer.task
        self.truth = scorer.dataset
        self.predictions = predictions
        self._scorer = scorer
        self._table = scorer.table(predictions)
        self._min_score = min_score
        self._variant = variant
        self.class_names = ["any class"] if self._table.any_class else _distinct_names(self.truth)
        self.max_objects = self._default_limit() if max_objects is None else check_int("max_objects", max_objects, 1)

    @cached_property
    def score_threshold(self) -> float:
        """Predictions with this score or more count. It is `min_score`, or else the score with the best F1."""
        return self.sweep.best_threshold() if self._min_score is None else float(self._min_score)

    @cached_property
    def ap(self) -> float | None:
        """COCO's AP. It is None for points, and where there are no true objects."""
        return mean_precision(self.precision) if self._has_ap else None

    def as_dict(self) -> dict[str, Any]:
        """Every figure, ready for JSON. docs/scores.md defines the keys."""
        threshold = self.score_threshold if math.isfinite(self.score_threshold) else None
        return {
            "task": self.task,
            **self.ap_figures,
            **self.f1_figures,
            "score_threshold": threshold,
            **self._geometry_figures,
            "per_class": self._per_class(),
        }

    @cached_property
    def confusion(self) -> Ints:
        """(classes + 1, classes + 1) counts, with a row for the true class and a column for the predicted one.

        The last column holds the misses, and the last row the false alarms.
        """
        true_labels = self._table.truth.labels
        predicted_labels = self._table.predictions.labels
        counts = np.zeros((len(self.class_names) + 1,) * 2, np.int64)
        np.add.at(counts, (true_labels[self._paired.true], predicted_labels[self._paired.predicted]), 1)
        np.add.at(counts[:, -1], true_labels[self._missed], 1)
        np.add.at(counts[-1], predicted_labels[self._false_alarms], 1)
        return counts

    def worst(self, count: int) -> list[int]:
        """The indices of `count` images, those with the most misses, false alarms and wrong classes first."""
        true_images = ragged.owners(self._table.true_offsets)
        predicted_images = ragged.owners(self._table.predicted_offsets)
        errors = [true_images[self._missed], true_images[self._confused.true], predicted_images[self._false_alarms]]
        per_image = np.bincount(np.concatenate(errors), minlength=len(self.truth))
        indices: list[int] = np.argsort(-per_image, kind="stable")[: check_int("count", count, 0)].tolist()
        return indices

    def match(self, index: int) -> Match:
        """The hits and errors of one image, as indices into `truth[index]` and `predictions[index]`.

        A prediction is in none of them if it is below the threshold, or matches only what may be missed.
        """
        index = range(len(self.truth))[index]
        true_start, true_stop = self._table.true_offsets[index : index + 2]
        predicted_start, predicted_stop = self._table.predicted_offsets[index : index + 2]

        def in_this_image(pairs: Overlaps) -> Overlaps:
            own = pairs.only((pairs.true >= true_start) & (pairs.true < true_stop))
            return Overlaps(own.true - true_start, own.predicted - predicted_start, own.values)

        true_indices = np.flatnonzero(~self._table.truth.optional[true_start:true_stop])
        predicted_indices = np.flatnonzero(self._outcomes.is_counted[predicted_start:predicted_stop])
        hits = in_this_image(self._outcomes.hits)
        return match_of(hits, in_this_image(self._confused), true_indices, predicted_indices)

    def class_table(self) -> tuple[list[str], Rows]:
        """The header and the rows, as text, for each class that has true objects or predictions."""
        keys = {"ap": "AP", "ap50": "AP50", "precision50": "precision", "recall50": "recall"}
        if not self._has_ap:
            keys = {key: title for key, title in keys.items() if not key.startswith("ap")}
        rows = [
            [name, str(figures["objects"]), *(shown(figures[key]) for key in keys)]
            for name, figures in self._per_class().items()
            if figures["precision50"] is not None
        ]
        return ["class", "objects", *keys.values()], rows

    def class_lines(self) -> list[str]:
        """`class_table` as aligned lines, and a last one that gives the score threshold."""
        return [*aligned(*self.class_table()), self._threshold_sentence()]

    def commonest_confusions(self) -> tuple[list[str], Rows]:
        """The header and the rows, as text, for the pairs of classes that are most often confused."""
        between_classes = self.confusion[:-1, :-1].copy()
        np.fill_diagonal(between_classes, 0)
        cells = np.argwhere(between_classes)
        commonest = np.argsort(-between_classes[tuple(cells.T)], kind="stable")[:_LISTED_CONFUSIONS]
        names = self.class_names
        rows = [[names[true], names[taken], str(between_classes[true, taken])] for true, taken in cells[commonest]]
        return ["true class", "taken for", "objects"], rows

    def error_tables(self) -> list[tuple[list[str], Rows]]:
        """The confusion matrix, or of many classes its largest errors, and the worst images. Each has rows."""
        tables = [self._confusion_table(), self._worst_table()]
        return [(header, rows) for header, rows in tables if rows]

    def to_html(self, path: PathLike, *, title: str | None = None, overwrite: bool = False) -> None:
        """Write one page that stands alone, with the tables, the curves and the worst images.

        Args:
            path: The file. A page that this library wrote earlier is replaced.
            title: What was scored, such as the name of a run.
            overwrite: Replace any other file too.

        Raises:
            ImportError: The `plot` extra is not installed.
        """
        from ._report import write_evaluation

        write_evaluation(path, self, title, overwrite)

    def headline(self) -> str:
        """One sentence on what was scored."""
        title = _TITLES.get(self.task, f"Scores ({self.task})")
        count = self._table.predicted_offsets[-1]
        images = np.count_nonzero(np.diff(self._table.predicted_offsets))
        return f"{title} of {count} predictions, in {images} of the truth's {len(self.truth)} images"

    def figure_tables(self) -> list[tuple[list[str], Rows]]:
        """AP, F1, and the figures of joints or outlines, each as a header and one row of text."""
        groups = (self.ap_figures, self.f1_figures, self._geometry_figures)
        return [figure_table(figures) for figures in groups if any(value is not None for value in figures.values())]

    def remarks(self) -> list[str]:
        """Sentences on the score threshold, on true objects that are not counted, and on an unusual limit of AP."""
        remarks = [self._threshold_sentence()]
        uncounted = np.count_nonzero(self._table.truth.is_region) - self.truth.crowds.offsets[-1]
        if uncounted:
            remarks.append(f'Not counted: {uncounted} true objects without {self.task}. For all, pass task="boxes".')
        most = self._most_true_objects()
        if self._has_ap and self.max_objects is None:
            remarks.append(
                f"AP looks at all predictions, and not at COCO's {self._coco_limit} of a class, "
                f"since an image has {most} true objects of one class."
            )
        elif self._has_ap and self.max_objects is not None and most > self.max_objects:
            remarks.append(f"AP looks at {self.max_objects} predictions of a class in an image, and one has {most}.")
        return remarks

    def __repr__(self) -> str:
        tables = [*self.figure_tables(), self.class_table(), *self.error_tables()]
        lines = [line for table in tables for line in ["", *aligned(*table)]]
        return "\n".join([self.headline(), *lines, "", *self.remarks()])

    def _threshold_sentence(self) -> str:
        reason = ", the threshold with the best F1" if self._min_score is None else ""
        threshold = shown_threshold(self.score_threshold)
        return f"Precision, recall and F1 count the predictions that score {threshold} or more{reason}."

    def _confusion_table(self) -> tuple[list[str], Rows]:
        labels = np.flatnonzero((self.confusion.sum(axis=0) + self.confusion.sum(axis=1))[:-1]).tolist()
        if not 0 < len(labels) <= _MAX_MATRIX_CLASSES:
            return self.commonest_confusions()
        names = [self.class_names[label] for label in labels]
        counts = self.confusion[np.ix_([*labels, -1], [*labels, -1])]
        rows = [[name, *map(str, row)] for name, row in zip([*names, "false alarm"], counts, strict=True)]
        rows[-1][-1] = "-"
        return ["true \\ predicted", *names, "missed"], rows

    def _worst_table(self) -> tuple[list[str], Rows]:
        rows = []
        for index in self.worst(_LISTED_IMAGES):
            match = self.match(index)
            errors = [len(match.missed), len(match.false_alarms), len(match.wrong_class)]
            if any(errors):
                rows.append([self.truth.image_path(index).name, *map(str, [len(match.pairs), *errors])])
        return ["worst images", "hits", "misses", "false alarms", "wrong classes"], rows

    # Average precision

    @property
    def _has_ap(self) -> bool:
        return self._scorer.kind.similarity_name is not None

    @property
    def _coco_limit(self) -> int:
        return _COCO_LIMIT if self._scorer.sigmas is None else _COCO_POSE_LIMIT

    def _most_true_objects(self) -> int:
        """Of one class in one image."""
        truth = self._table.truth
        groups = ragged.owners(self._table.true_offsets) * self._table.class_count + truth.labels
        return int(np.unique(groups[~truth.is_region], return_counts=True)[1].max(initial=0))

    def _default_limit(self) -> int | None:
        return self._coco_limit if self._most_true_objects() <= self._coco_limit else None

    @cached_property
    def _average_precision(self) -> AveragePrecision:
        return AveragePrecision(self._table, self.truth.image_ids, self.max_objects)

    @cached_property
    def precision(self) -> Floats:
        """(overlap thresholds, classes, recall steps), for objects of all sizes."""
        return self._average_precision.precision()

    @cached_property
    def ap_figures(self) -> Figures:
        figures: Figures = dict.fromkeys(_AP_FIGURES)
        if not self._has_ap:
            return figures
        figures["ap"] = self.ap
        figures["ap50"] = mean_precision(self.precision[_AT_50])
        figures["ap75"] = mean_precision(self.precision[_AT_75])
        # COCO has no small poses.
        for size in ("small", "medium", "large") if self._scorer.sigmas is None else ("medium", "large"):
            figures[f"ap_{size}"] = mean_precision(self._average_precision.precision(size))
        return figures

    # At the score threshold

    @cached_property
    def sweep(self) -> Sweep:
        return sweep_scores(self._table)

    @cached_property
    def _outcomes(self) -> Outcomes:
        return outcomes(self._table, OVERLAP_THRESHOLDS[_AT_50], self.score_threshold)

    @cached_property
    def _confused(self) -> Overlaps:
        """Pairs of what would otherwise be a miss and a false alarm of another class."""
        rows = self._table.confusions.without(self._outcomes.hits)
        counted = ~self._table.truth.optional[rows.true] & self._outcomes.is_counted[rows.predicted]
        return pair(rows.only(counted), self._table.predictions.scores)

    @cached_property
    def _paired(self) -> Overlaps:
        return Overlaps.join([self._outcomes.hits, self._confused])

    @cached_property
    def _missed(self) -> Ints:
        return np.setdiff1d(np.flatnonzero(~self._table.truth.optional), self._paired.true)

    @cached_property
    def _false_alarms(self) -> Ints:
        return np.setdiff1d(np.flatnonzero(self._outcomes.is_counted), self._paired.predicted)

    @cached_property
    def f1_figures(self) -> Figures:
        true_count = int(np.count_nonzero(~self._table.truth.optional))
        by_overlap = []
        for threshold in OVERLAP_THRESHOLDS:
            hits, _, is_counted = outcomes(self._table, threshold, self.score_threshold)
            by_overlap.append(rates(len(hits.true), true_count, int(is_counted.sum())))
        precision, recall, f1 = by_overlap[_AT_50]
        mean_f1 = float(np.mean([f1 for _, _, f1 in by_overlap]))
        return {"precision50": precision, "recall50": recall, "f1_50": f1, "f1": mean_f1}

    def _per_class(self) -> dict[str, dict[str, Any]]:
        per_class = {}
        for label, name in enumerate(self.class_names):
            hits = int(self.confusion[label, label])
            true_count = int(self.confusion[label].sum())
            predicted_count = int(self.confusion[:, label].sum())
            per_class[name] = {
                "ap": mean_precision(self.precision[:, label]) if self._has_ap else None,
                "ap50": mean_precision(self.precision[_AT_50, label]) if self._has_ap else None,
                "precision50": hits / max(predicted_count, 1) if true_count or predicted_count else None,
                "recall50": hits / true_count if true_count else None,
                "objects": true_count,
            }
        return per_class

    @cached_property
    def _geometry_figures(self) -> Figures:
        if self.task == "keypoints":
            # Only the surest guess at an animal counts there, so a threshold would merely hide the worst errors.
            return keypoints(self._scorer.images, self._above(self._min_score))
        if self.task != "polygons":
            return {}
        predictions = self._above(self.score_threshold)
        if any(_lacks_vertices(predicted) for predicted in predictions):
            return dict.fromkeys(OUTLINE_FIGURES)
        truths = [as_polygons(with_traced_masks(truth)) for truth in self._scorer.images]
        return polygons(truths, [as_polygons(predicted) for predicted in predictions], variant=self._variant)

    def _above(self, threshold: float | None) -> list[Objects]:
        if threshold is None:
            return self.predictions
        kept = np.split(self._table.predictions.scores >= threshold, self._table.predicted_offsets[1:])
        return [predicted[mask] for predicted, mask in zip(self.predictions, kept, strict=False)]


def _lacks_vertices(predicted: Objects) -> bool:
    """Whether any prediction is a run-length mask alone."""
    if "rle_masks" not in predicted.column_types:
        return False
    return bool((has_mask(predicted) & ~has_mask(predicted.replace(rle_masks=None))).any())


def _distinct_names(truth: Annotations) -> list[str]:
    """Classes that share a name are told apart by their ids."""
    counts = Counter(truth.class_names)
    named = zip(truth.class_names, truth.category_ids, strict=True)
    return [name if counts[name] == 1 else f"{name} (id {category})" for name, category in named] or ["object"]
