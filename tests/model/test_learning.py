"""Each geometry is learned through the two commands."""

import json
from pathlib import Path

import numpy as np
import pytest

from pix2seq_tok import Objects, Polygon, coco, model, readers


@pytest.fixture
def overfitted(run, labelled, config):
    def overfitted(kind, task):
        folder, settings = labelled(kind), config(augment=[], learning_rate=0.01)
        assert (
            f"Task: {task}, 4 objects" in run("train", folder, "--out", "run", "--config", settings, "--steps", 130).out
        )
        run("predict", "run", folder, "--out", "found.json", "--min-score", 0.3)
        return readers.read(folder), json.loads(Path("found.json").read_text())

    return overfitted


@pytest.mark.parametrize("kind", ["boxes", "points", "keypoints", "polygons", "masks", "rotated_boxes"])
def test_a_few_images_are_overfitted(overfitted, kind):
    task = "polygons" if kind == "masks" else kind
    figures = coco.evaluate(*overfitted(kind, task), task=task)
    assert figures["f1_50"] == 1 and figures["f1"] > 0.5
    assert figures.get("mean_error_px", 0) < 2.5


def test_lines_are_overfitted(overfitted):
    """The tolerance of their score is finer than a pixel of so small a model, so their vertices are compared."""
    truth, results = overfitted("polylines", "polylines")
    for image_id, objects in zip(truth.image_ids, truth, strict=True):
        found = [result["polylines"] for result in results if result["image_id"] == image_id]
        assert np.allclose(sorted(found), sorted(line.tolist() for line in objects.polylines), atol=4)


def test_holes_are_learned(tmp_path, config):
    image = np.zeros((64, 64, 3), np.uint8)
    image[8:56, 12:52], image[24:40, 20:36] = 255, 0
    outline, hole = [(12, 8), (52, 8), (52, 56), (12, 56)], [(20, 24), (36, 24), (36, 40), (20, 40)]
    frame = Objects(polygons=[[outline]], holes=[[hole]], labels=[0], width=64, height=64)
    dataset = readers.Annotations.from_objects([frame], images=[image], class_names=["frame"])
    trained = model.train(
        dataset, tmp_path / "run", config=config(augment=[], learning_rate=0.01, batch_size=1), steps=100
    )

    (found,) = trained.predict([image], min_score=0.3)
    assert Polygon(holes=True) in trained.tok.layout and [len(holes) for holes in found.holes] == [1]
    assert found.column("polygons").overlaps(frame.column("polygons")) > 0.85
