"""A geometry that the package does not know, from public names alone. docs/objects.md shows the same code."""

import inspect
import json

import numpy as np
import pytest
import shapely
import torch

import pix2seq_tok as p2s
from pix2seq_tok import columns
from pix2seq_tok.data import Augment, TokenDataset
from pix2seq_tok.data._albumentations import A
from tests.support import ROOT


class Circles(columns.Geometry):
    shape = (3,)  # the centre's x and y, and the radius

    def shapes(self):
        return shapely.buffer(shapely.points(self.values[:, :2]), self.values[:, 2])

    def moved(self, matrix):
        """Where the map makes an ellipse of a circle, the result has its area."""
        scale = abs(np.linalg.det(matrix[:2, :2])) ** 0.5
        return Circles(np.column_stack([columns.moved_points(self.values[:, :2], matrix), self.values[:, 2] * scale]))


class Circle(p2s.Field, tag="tests.circle"):
    column: str = "circles"

    def slots(self):
        return [p2s.Slot.x("cx"), p2s.Slot.y("cy"), p2s.Slot.length("r")]

    def write(self, column, frames):
        return column.values

    def read(self, values, frames):
        return Circles(values)


SIZE = {"width": 80, "height": 60}
TOK = p2s.Tokenizer([Circle(), p2s.Label()], bins=101, num_classes=2)
COINS = p2s.Objects(circles=Circles([[20, 30, 10], [64, 12, 5]]), labels=[0, 1], **SIZE)


def test_it_is_the_manuals_example():
    page = (ROOT / "docs/objects.md").read_text().replace("acme.", "tests.")  # two classes cannot share a tag
    assert inspect.getsource(Circles) in page and inspect.getsource(Circle) in page


def test_it_is_encoded_and_decoded():
    ids = TOK.encode(COINS, order="raster").ids
    assert ids.tolist() == [101, 80, 20, 5, 105, 25, 50, 10, 104, 102]
    np.testing.assert_allclose(TOK.decode(ids, **SIZE).circles, COINS.circles[::-1])
    assert "r=5.0" in str(TOK.explain(ids, **SIZE))


def test_it_is_augmented_with_its_pixels():
    augment, image = Augment([A.Crop(0, 0, 40, 60), A.HorizontalFlip(p=1), A.Resize(120, 80)]), np.zeros((60, 80, 3))
    dataset = TokenDataset(p2s.Annotations.from_objects([COINS], images=[image]), TOK, augment=augment)
    assert dataset[0].objects == p2s.Objects(circles=Circles([[40, 60, 20]]), labels=[0], width=80, height=120)
    assert dataset.collate([dataset[0]])["ids"].tolist() == [[101, 50, 50, 14, 104, 102]]


def test_it_is_generated_under_the_grammar_and_scored():
    logits = torch.randn(8, 13, TOK.vocab_size, generator=torch.Generator().manual_seed(0))
    grammar, ids = p2s.LogitsProcessor(TOK, max_new_tokens=13, min_objects=2), torch.full((8, 1), TOK.bos_id)
    for step in range(13):
        ids = torch.cat([ids, grammar(ids, logits[:, step]).argmax(1, keepdim=True)], 1)
    for found in p2s.decode_scored(TOK, ids, logits, errors="raise", **SIZE):
        assert found.circles.shape == (len(found.scores), 3) and len(found) >= 2


def test_it_is_matched_and_its_round_trip_is_measured():
    found = COINS.replace(circles=[[21, 30, 10], [64, 19, 5]])
    assert p2s.metrics.match(COINS, found).f1 == 0.5
    coarse, fine = (p2s.round_trip(p2s.Tokenizer([Circle()], bins=bins), COINS) for bins in (16, 1001))
    assert coarse.task == "circles" and coarse.mean_iou < 0.8 and fine.mean_iou > 0.99 and fine.ap == pytest.approx(1)


def test_it_is_drawn():
    picture = p2s.draw.objects(np.zeros((60, 80, 3), np.uint8), COINS[0], labels=False)
    y, x = np.nonzero(picture.max(axis=2) > 100)
    assert len(x) > 50 and np.abs(np.hypot(x + 0.5 - 20, y + 0.5 - 30) - 10).max() < 1.5


def test_it_is_saved_with_its_slots_and_loaded(tmp_path):
    TOK.save(file := tmp_path / "tok.json")
    assert p2s.Tokenizer.load(file) == TOK
    saved = file.read_text()
    assert json.loads(saved)["version"] == 2
    for old, new, message in (
        ("tests.circle", "os.path", "no field 'os.path'"),
        ('"cx"', '"cy"', "other slots"),
    ):
        file.write_text(saved.replace(old, new))
        with pytest.raises(ValueError, match=message):
            p2s.Tokenizer.load(file)


def test_it_is_a_task_with_a_default_layout():
    task = p2s.task.Task.infer([COINS.replace(boxes=COINS.extents())])
    assert (task.name, task.kind, task.tokenizer(101)) == ("circles", Circles, TOK)
