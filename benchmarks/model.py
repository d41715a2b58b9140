"""The packaged model's results: `python -m benchmarks.model FOLDER [NAME ...]`, at 10 to 20 CPU minutes a name.

Each run has the defaults, and goes to a folder of its name. A finished one is only scored again.
"""

import sys
import time
from pathlib import Path
from unittest import mock

import cv2
import numpy as np
import shapely

from pix2seq_tok import Objects, columns, metrics, model, readers

from .common import shared

WARM_UP_IMAGES = 2


def splits(name, training, scored):
    """The training images, the validation images or None, and the images to score."""
    folder = shared("data", name)
    parts = readers.read_splits(folder, split=training, masks="polygons")
    return parts.training, parts.validation, readers.read(folder, split=scored)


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


def people():
    """Large outlines. No person or ground of the scored images is in the training images."""
    training, test = readers.read(shared("data", "coco_ccby_images", "instances.json")).split(1 / 3, seed=0)
    return pasted(training, 150, seed=0), None, pasted(test, 60, seed=1)


RUNS = {
    "aquarium": lambda: splits("aquarium", "train", "val"),
    "buildings": lambda: splits("buildings_banepa", "train", "val"),
    "bees": lambda: splits("bees", "train", "val"),
    "bccd": lambda: splits("bccd", "trainval", "test"),
    "mouse": lambda: splits("mouse_keypoints", "train", "test"),
    "people": people,
}


def timed_predictions(trained, images):
    """The predictions, the CPU seconds that they took, and the share of those that came after the encoder."""
    trained.predict(images[:WARM_UP_IMAGES])
    detect = trained._network.detect
    decoding = []

    def timed_detect(*arguments):
        start = time.process_time()
        objects = detect(*arguments)
        decoding.append(time.process_time() - start)
        return objects

    with mock.patch.object(trained._network, "detect", timed_detect):
        start = time.process_time()
        predictions = trained.predict(images)
        seconds = time.process_time() - start
    return predictions, seconds, sum(decoding) / seconds


def run(folder, name):
    training, validation, test = RUNS[name]()
    if not (folder / name / "last.safetensors").exists():
        start = time.process_time()
        model.train(training, folder / name, validation=validation)
        print(f"{name}: trained in {time.process_time() - start:.0f} s of CPU")
    trained = model.load(folder / name)
    predictions, seconds, share = timed_predictions(trained, [test.image(index) for index in range(len(test))])
    figures = metrics.evaluate(test, predictions, task=trained.task).as_dict()
    shown = [f"{key} {figures[key]:.3f}" for key in ("ap50", "ap", "n_ratio", "mean_error_px", "pck") if key in figures]
    print(f"{name}: {', '.join(shown)}; {len(test) / seconds:.2f} images a second of CPU, {share:.0%} of it decoding")


if __name__ == "__main__":
    out, *names = sys.argv[1:]
    for name in names or RUNS:
        run(Path(out), name)
