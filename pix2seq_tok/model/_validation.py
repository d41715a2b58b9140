"""How a run is doing: the scores of its validation images, their pictures, its curves, and advice at the end."""

import io
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from .. import draw, metrics
from .._base.files import replacing
from .._base.outputs import GENERATOR, save_picture
from .._base.progress import progress
from ..columns import Annotations
from ..task import Task
from ._batches import encode
from ._folder import CURVES, PICTURES, REPORT, History
from ._model import Prepared, predict_prepared
from ._network import Network

_FIGURES = ("ap", "ap50", "f1", "f1_50", "pck", "mean_error_px")  # the first that a task has chooses the best weights
_PICTURE_COUNT = 8
_LITTLE = 0.3  # an AP50, or for points an F1, below which a run has learnt little
_RISING = 1.1  # the last score over the one before it
_FEW_OBJECTS = 30  # of a class


class Validation:
    """Scores a network. The backbone's features are kept between calls if they fit in `cache_bytes`."""

    def __init__(self, images: Annotations, task: Task, cache_bytes: float) -> None:
        self.images = images.with_objects(map(task.prepare, images)) if task.vertices else images
        self.task = task
        self.cache_bytes = cache_bytes
        self._cache: dict[int, Prepared] = {}

    def run(self, network: Network) -> metrics.Evaluation:
        network.eval()
        return metrics.evaluate(self.images, predict_prepared(network, self._prepared(network)), task=self.task.name)

    def _prepared(self, network: Network) -> Iterator[Prepared]:
        with progress("Validating", len(self.images)) as advance:
            for index in range(len(self.images)):
                image = self._cache.get(index) or Prepared.of(self.images.image(index), network.settings)
                if network.encoder.cacheable and not image.stages:
                    image = image._replace(stages=encode(network.encoder, image.pixels, network.settings.precision))
                    size = image.pixels.nbytes + sum(stage.nbytes for stage in image.stages)
                    if size <= self.cache_bytes:
                        self.cache_bytes -= size
                        self._cache[index] = image
                yield image
                advance()


def main_figures(evaluation: metrics.Evaluation) -> dict[str, float]:
    figures = evaluation.as_dict()
    return {name: figures[name] for name in _FIGURES if figures.get(name) is not None}


def best_threshold(evaluation: metrics.Evaluation, otherwise: float) -> float:
    """Halfway between the lowest score that the best F1 keeps and the highest that it drops.

    On a few images that gap is wide, and its upper end would drop objects of new images that are slightly less clear.
    """
    lowest_kept = evaluation.score_threshold
    if not math.isfinite(lowest_kept):
        return otherwise
    scores = np.concatenate([objects.column("scores").values for objects in evaluation.predictions])
    return float(lowest_kept + scores[scores < lowest_kept].max(initial=0)) / 2


def write_report(folder: Path, evaluation: metrics.Evaluation) -> None:
    """The page of scores, and the first images with the truth beside the prediction."""
    evaluation.to_html(folder / REPORT, title=folder.resolve().name, overwrite=True)
    truth = evaluation.truth
    for index, objects in enumerate(evaluation.predictions[:_PICTURE_COUNT]):
        assert objects.scores is not None
        picture = draw.objects(
            truth.image(index),
            objects[objects.scores >= evaluation.score_threshold],
            truth=truth[index],
            task=evaluation.task,
            beside=True,
            class_names=truth.class_names,
            skeleton=truth.skeleton,
        )
        with replacing(folder / PICTURES / f"{index}.jpg") as file:
            Image.fromarray(picture).save(file, "JPEG", quality=90, comment=GENERATOR)


def draw_curves(folder: Path, history: History) -> None:
    figure = Figure(figsize=(9, 3.5), layout="constrained")
    left, right = figure.subplots(1, 2)
    left.plot(range(1, len(history.losses) + 1), history.losses, linewidth=0.6)
    left.set(xlabel="step", title="Training loss")
    steps = [check["step"] for check in history.checks]
    for name in history.checks[-1]["figures"]:
        if not name.endswith("_px"):
            right.plot(steps, [check["figures"].get(name) for check in history.checks], marker="o", label=name)
            right.legend()
    right.set(xlabel="step", title="On the validation images", ylim=(0, 1.02))
    rendered = io.BytesIO()
    figure.savefig(rendered, format="png")
    save_picture(folder / CURVES, Image.open(rendered))


def advice(history: History, training: Annotations, folder: Path) -> Iterator[str]:
    """What to try next, if the run has learnt little or was still rising."""
    best = max(history.checks, key=lambda check: check["score"])["figures"]
    name = "ap50" if "ap50" in best else "f1_50"
    if best.get(name, 0) < _LITTLE:
        yield (
            f"The model has learnt little: its {name} is {best.get(name, 0):.2f}. Check in {folder / REPORT} that the "
            "labels fit the images. Then train for longer or label more images, and for tiny objects pass tile=448."
        )
        counts = np.bincount(training.column("labels").values).tolist() if "labels" in training.column_types else []
        rare = sum(0 < count < _FEW_OBJECTS for count in counts)
        if rare:
            yield f"Of its classes, {rare} have fewer than {_FEW_OBJECTS} objects, which is rarely enough."
    scores = [check["score"] for check in history.checks]
    if len(scores) > 1 and scores[-1] > _RISING * max(scores[:-1]):
        yield (
            f"The score was still rising, from {max(scores[:-1]):.3f} to {scores[-1]:.3f}. To go on, train into a new "
            f'folder with init="{folder}", or start again with steps={2 * len(history.losses)}.'
        )
