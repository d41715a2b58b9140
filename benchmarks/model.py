"""The results in docs/model.md: `python -m benchmarks.model FOLDER [NAME ...]`, at several minutes of CPU a name.

Each run goes to a folder of its name, and a finished one is only scored again. The name `curve` draws the BCCD runs.
"""

import json
import sys
import time
from pathlib import Path
from unittest import mock

import cv2
import numpy as np
import shapely
from matplotlib.figure import Figure

from pix2seq_tok import Objects, coco, columns, model, readers, scenes
from pix2seq_tok.model._network import Network

from .common import shared
from .model_rivals import CentreHeatmap, WithoutPointer


def splits(name, *names):
    return [readers.read(shared("data", name), split=split) for split in names]


def photographs():
    return readers.read(shared("data", "coco_ccby_images", "instances.json"))


def shapes(size, *counts):
    return [scenes.generate(count, size=size, kind="shapes", seed=seed) for seed, count in enumerate(counts)]


def pasted(source, count, seed):
    """Images of mixed sizes: people cut from `source`, enlarged, and pasted on its photographs without people."""
    chance, people, grounds = np.random.default_rng(seed), [], []
    for row, objects in enumerate(source):
        own = objects[objects.labels == source.class_names.index("person")]
        heights = own.boxes[:, 3] - own.boxes[:, 1]
        people += [(source.image(row), one) for one in own[heights > 90] if len(one.polygons[0]) == 1]
        grounds += [] if (heights > 60).any() else [source.image(row)]

    images, truths = [], []
    for _ in range(count):
        size = chance.integers((350, 320), (700, 480))
        image, outlines = cv2.resize(grounds[chance.integers(len(grounds))], size), []
        for index in chance.integers(len(people), size=chance.integers(1, 5)):
            pixels, person = people[index]
            low, high = person.boxes.reshape(2, 2)
            scale = min(size * (0.45, chance.uniform(0.45, 0.9)) / (high - low))
            shift = chance.uniform(0, size - scale * (high - low)) - scale * low
            ring = person.polygons[0][0] * scale + shift
            outline = shapely.Polygon(ring).buffer(0)
            if all(outline.intersection(other).area < 0.2 * other.area for other in outlines):
                moved = cv2.warpAffine(pixels, np.column_stack([scale * np.eye(2), shift + (scale - 1) / 2]), size)
                mask = cv2.fillPoly(np.zeros(image.shape[:2], np.uint8), [np.rint(ring - 0.5).astype(np.int32)], 1)
                image[mask > 0] = moved[mask > 0]
                outlines = [*(other - outline for other in outlines), outline]
        polygons = columns.Polygons.from_shapes(np.array(outlines))
        images.append(image)
        labels, sides = [0] * len(outlines), {"width": size[0], "height": size[1]}
        truths.append(Objects(boxes=polygons.extents(), polygons=polygons, labels=labels, **sides))
    return readers.Annotations.from_objects(truths, images=images, class_names=["person"])


def large():
    """No person or ground of the test images is in the training images."""
    training, test = photographs().split(1 / 3, seed=0)
    return pasted(training, 150, seed=0), pasted(test, 60, seed=1)


def bccd():
    return splits("bccd", "trainval", "test")


RUNS = {  # the training and test images, the task, the seed and the network
    "bccd": (bccd, "boxes", 0, Network),
    "bccd-seed-1": (bccd, "boxes", 1, Network),
    "bccd-without-pointer": (bccd, "boxes", 0, WithoutPointer),
    "bccd-centre-heatmap": (bccd, "boxes", 0, CentreHeatmap),
    "mouse": (lambda: splits("mouse_keypoints", "train", "test"), "keypoints", 0, Network),
    "shapes": (lambda: shapes(96, 4000, 200), "polygons", 0, Network),
    "large-boxes": (large, "boxes", 0, Network),
    "large-outlines": (large, "polygons", 0, Network),
    "coco": (lambda: photographs().split(0.2, seed=0), "boxes", 0, Network),
}
CURVES = {"bccd": "pointer head", "bccd-without-pointer": "without it", "bccd-centre-heatmap": "centre heat map"}


def run(folder, name):
    data, task, seed, network = RUNS[name]
    training, test = data()
    with (
        mock.patch("pix2seq_tok.model._training.Network", network),
        mock.patch("pix2seq_tok.model._run.Network", network),
    ):
        if not (folder / name / "last.safetensors").exists():
            started = time.process_time()
            folder.mkdir(parents=True, exist_ok=True)
            (folder / "checks.yaml").write_text("train: {checks: 5}")  # for the curve
            model.train(training, folder / name, task=task, seed=seed, config=folder / "checks.yaml")
            print(f"{name}: trained in {time.process_time() - started:.0f} s of CPU")
        trained = model.load(folder / name)
    images = [test.image(row) for row in range(len(test))]
    trained.predict(images[:16])  # a full batch compiles the decoder's loops
    started = time.process_time()
    found = trained.predict(images)
    speed = len(images) / (time.process_time() - started)
    figures = coco.evaluate(test, coco.results(found, test), task=task)
    shown = [f"{key} {figures[key]:.3f}" for key in ("ap50", "ap", "mean_error_px", "pck", "matched") if key in figures]
    print(f"{name}: {', '.join(shown)}; {speed:.1f} images a second of CPU", flush=True)


def curve(folder):
    figure = Figure(figsize=(6, 3.4), layout="constrained")
    axes = figure.subplots()
    for name, label in CURVES.items():
        checks = json.loads((folder / name / "history.json").read_text())["checks"]
        axes.plot([c["cpu_seconds"] for c in checks], [c["figures"]["ap"] for c in checks], marker="o", label=label)
    axes.set(xlabel="CPU seconds of training", ylabel="AP on held-out BCCD images", xlim=(0, None), ylim=(0, 0.7))
    axes.legend(frameon=False)
    figure.savefig(folder / "model-curve.png", dpi=110)


if __name__ == "__main__":
    out, *names = sys.argv[1:]
    for name in names or [*RUNS, "curve"]:
        curve(Path(out)) if name == "curve" else run(Path(out), name)
