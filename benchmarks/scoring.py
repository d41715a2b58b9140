"""Scoring beside pycocotools, and how its time grows with the objects of one image."""

import contextlib
import io
from functools import partial

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import pix2seq_tok as p2s
from pix2seq_tok import coco, metrics, readers

from .common import best, compare, shared

COPIES = 3  # predictions for each true object
AP_KEYS = ("ap", "ap50", "ap75", "ap_small", "ap_medium", "ap_large")


def shifted_copies(truth: p2s.Objects, rng: np.random.Generator) -> p2s.Objects:
    boxes = np.repeat(truth.boxes, COPIES, axis=0)
    sizes = boxes[:, 2:] - boxes[:, :2]
    shifts = np.tile(rng.normal(0, 0.1, sizes.shape) * sizes, 2)
    labels = np.repeat(truth.labels, COPIES)
    scores = rng.random(len(boxes))
    return p2s.Objects(boxes=boxes + shifts, labels=labels, scores=scores, width=truth.width, height=truth.height)


def beside_pycocotools() -> None:
    """Both sides start with the truth loaded, and must agree."""
    path = shared("data/coco_merged/instances.json")
    truth = readers.read(path)
    rng = np.random.default_rng(0)
    predictions = [shifted_copies(objects, rng) for objects in truth]
    results = coco.results(predictions, truth)
    with contextlib.redirect_stdout(io.StringIO()):
        peer_truth = COCO(path)

    def evaluate() -> list[float]:
        figures = metrics.evaluate(truth, predictions).as_dict()
        return [figures[key] for key in AP_KEYS]

    def peer() -> list[float]:
        with contextlib.redirect_stdout(io.StringIO()):
            evaluator = COCOeval(peer_truth, peer_truth.loadRes(results), "bbox")
            evaluator.evaluate()
            evaluator.accumulate()
            evaluator.summarize()
        return evaluator.stats[: len(AP_KEYS)].tolist()

    np.testing.assert_allclose(evaluate(), peer(), rtol=0, atol=1e-12)
    compare(f"{len(results):,} boxes in {len(truth)} images", evaluate, peer, rounds=2)


def score_crowd(column: str, vertices: int, count: int) -> None:
    """One image whose objects are equally dense at every count."""
    rng = np.random.default_rng(0)
    side = 100 * count**0.5
    xy = rng.uniform(20, side - 20, (count, 1, 2)) + rng.uniform(-20, 20, (count, vertices, 2))
    truth = p2s.Objects(**{column: xy}, labels=np.zeros(count, int), width=side, height=side)
    predicted = truth.replace(**{column: xy + rng.normal(0, 1, xy.shape)}, scores=rng.random(count))
    metrics.evaluate(p2s.Annotations.from_objects([truth]), [predicted]).as_dict()


def growth(column: str, vertices: int) -> None:
    small, large = best(*(partial(score_crowd, column, vertices, count) for count in (1250, 5000)), rounds=2)
    print(f"{column}: 5,000 in one image take {large:.2f} s, {large / small:.1f}x the time of 1,250")


if __name__ == "__main__":
    beside_pycocotools()
    growth("keypoints", 17)
    growth("polylines", 3)
