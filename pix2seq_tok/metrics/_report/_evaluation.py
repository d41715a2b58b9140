"""The page of what a model gets wrong."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from ... import draw
from ..._base.files import PathLike
from ..._base.images import Image
from ..._base.outputs import Guard
from ...readers import with_traced_masks
from .._evaluation import Evaluation
from .._figures import shown_threshold
from .._precision import RECALL_STEPS
from ._page import RED, Figure, inline_picture, inline_plot, new_plot, write_page

_WORST_IMAGES = 8
_PICTURE_SIDE = 1024  # pixels, at most
_MATRIX_CLASSES = 100  # of more, the matrix shows those with the most errors
# The classes with the most objects get a curve each. The colours are Okabe and Ito's, for colour-blind readers.
_CURVE_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#999999")


@dataclass(frozen=True)
class Cell:
    count: int
    share: float  # of its row
    is_hit: bool


def write_evaluation(path: PathLike, evaluation: Evaluation, title: str | None, overwrite: bool) -> None:
    Guard(evaluation.truth, overwrite=overwrite).check(path)
    curve_colours = _curve_colours(evaluation)
    has_predictions = len(evaluation.sweep.thresholds) > 0
    plots = {}
    if has_predictions:
        plots["precision"] = inline_plot(_precision_plot(evaluation, curve_colours))
        plots["threshold"] = inline_plot(_threshold_plot(evaluation))
    matrix_labels = _matrix_labels(evaluation)
    write_page(
        path,
        "evaluation.html",
        title=f"Scores of {title}" if title else "Scores",
        evaluation=evaluation,
        plots=plots,
        curves={evaluation.class_names[label]: colour for label, colour in curve_colours.items()},
        matrix_names=[evaluation.class_names[label] for label in matrix_labels],
        matrix=_matrix(evaluation, matrix_labels),
        matrix_is_cut=len(matrix_labels) < len(evaluation.class_table()[1]),
        confusions=evaluation.commonest_confusions(),
        legend=inline_picture(draw.legend(_PICTURE_SIDE * 3 // 4)),
        worst=list(_worst_images(evaluation)),
    )


def _curve_colours(evaluation: Evaluation) -> dict[int, str]:
    true_counts = evaluation.confusion[:-1].sum(axis=1)
    labels = [label for label in np.argsort(-true_counts, kind="stable").tolist() if true_counts[label]]
    has_curves = evaluation.ap is not None and len(labels) > 1
    return dict(zip(labels, _CURVE_COLOURS, strict=False)) if has_curves else {}


def _precision_plot(evaluation: Evaluation, curve_colours: dict[int, str]) -> Figure:
    figure, axes = new_plot("recall", "precision")
    for label, colour in curve_colours.items():
        axes.plot(RECALL_STEPS, evaluation.precision[0, label], color=colour, linewidth=1)
    sweep = evaluation.sweep
    axes.plot(sweep.recall, sweep.precision, color="black", linewidth=2)
    figures = evaluation.f1_figures
    axes.plot(figures["recall50"], figures["precision50"], "o", color=RED, clip_on=False)
    axes.set(xlim=(0, 1.02), ylim=(0, 1.02))
    return figure


def _threshold_plot(evaluation: Evaluation) -> Figure:
    figure, axes = new_plot("score threshold", "")
    sweep = evaluation.sweep
    # Each value holds from its score down to the next lower one, and the last one down to 0.
    thresholds = np.append(sweep.thresholds, min(sweep.thresholds[-1], 0))
    curves = [("precision", sweep.precision, "C0", 1), ("recall", sweep.recall, "C1", 1), ("F1", sweep.f1, "black", 2)]
    for name, values, colour, width in curves:
        axes.step(thresholds, np.append(values, values[-1]), where="post", label=name, color=colour, linewidth=width)
    threshold = evaluation.score_threshold
    if np.isfinite(threshold):
        axes.axvline(threshold, color=RED, linestyle="--", label=shown_threshold(threshold))
    axes.set_ylim(0, 1.02)
    figure.legend(loc="outside upper center", ncols=4, frameon=False, fontsize="small")
    return figure


def _matrix_labels(evaluation: Evaluation) -> list[int]:
    confusion = evaluation.confusion
    involved = (confusion.sum(axis=0) + confusion.sum(axis=1))[:-1]
    errors = involved - 2 * confusion.diagonal()[:-1]
    by_errors = [label for label in np.argsort(-errors, kind="stable").tolist() if involved[label]]
    return sorted(by_errors[:_MATRIX_CLASSES])


def _matrix(evaluation: Evaluation, labels: list[int]) -> list[list[Cell]]:
    confusion = evaluation.confusion
    shown = [*labels, len(confusion) - 1]
    shares = confusion / confusion.sum(axis=1, keepdims=True).clip(1)
    return [
        [Cell(int(confusion[row, column]), float(shares[row, column]), row == column) for column in shown]
        for row in shown
    ]


def _worst_images(evaluation: Evaluation) -> Iterator[dict[str, Any]]:
    """A picture of each that has an error, with its counts."""
    dataset = evaluation.truth
    ground_truth = dataset.ground_truth
    for index in evaluation.worst(_WORST_IMAGES):
        match = evaluation.match(index)
        if not len(match.missed) + len(match.false_alarms) + len(match.wrong_class):
            return
        truth = ground_truth[index]
        predicted = evaluation.predictions[index]
        if evaluation.task == "polygons":
            truth = with_traced_masks(truth)
            predicted = with_traced_masks(predicted)
        picture = draw.objects(
            _shrunk(draw.legible(draw.backdrop(dataset, index))),
            predicted,
            truth=truth,
            match=match,
            task=evaluation.task,
            class_names=dataset.class_names,
            skeleton=dataset.skeleton,
        )
        yield {
            "picture": inline_picture(picture),
            "image_id": dataset.image_ids[index],
            "file": dataset.image_path(index).name,
            "match": match,
        }


def _shrunk(image: Image) -> Image:
    scale = _PICTURE_SIDE / max(image.shape[:2])
    if scale >= 1:
        return image
    height, width = (max(round(side * scale), 1) for side in image.shape[:2])
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)
