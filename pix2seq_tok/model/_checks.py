"""How a run is doing: scores of held-out images, their pictures, and curves."""

import warnings
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from PIL import Image

from .. import Objects, coco, draw
from ..readers import Annotations
from ._run import SHOWN_SCORE, Model

CURVES, PICTURES = "curves.png", "pictures"
_DRAWN = 8
_FIGURES = ("ap", "ap50", "f1", "pck", "mean_error_px")  # the first that a task has chooses the best weights


def check(model: Model, validation: Annotations) -> tuple[dict[str, float], list[Objects]]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a young model runs into every limit
        found = model.predict(validation.image(row) for row in range(len(validation)))
        results = coco.results(found, validation)
        figures = coco.evaluate(validation, results, task=model.task, min_score=SHOWN_SCORE)
    return {name: figures[name] for name in _FIGURES if figures.get(name) is not None}, found


def draw_pictures(folder: Path, model: Model, validation: Annotations, found: list[Objects]) -> None:
    """The truth on the left, and the prediction on the right."""
    (folder / PICTURES).mkdir(exist_ok=True)
    for row, objects in enumerate(found[:_DRAWN]):
        assert objects.scores is not None
        shown = objects[objects.scores >= SHOWN_SCORE]
        names: dict[str, Any] = {"class_names": model.class_names, "skeleton": model.skeleton}
        picture = draw.objects(validation.image(row), shown, truth=validation[row], beside=True, **names)
        Image.fromarray(picture).save(folder / PICTURES / f"{row}.jpg", quality=90)


def draw_curves(folder: Path, losses: list[float], checks: list[dict[str, Any]]) -> None:
    figure = Figure(figsize=(9, 3.5), layout="constrained")
    left, right = figure.subplots(1, 2)
    left.plot(range(1, len(losses) + 1), losses, linewidth=0.6)
    left.set(xlabel="step", title="Training loss")
    for name in (name for name in checks[-1]["figures"] if not name.endswith("_px")):
        right.plot([c["step"] for c in checks], [c["figures"].get(name) for c in checks], marker="o", label=name)
        right.legend()
    right.set(xlabel="step", title="On the checked images", ylim=(0, 1.02))
    figure.savefig(folder / CURVES)
