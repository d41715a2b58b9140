import json

import numpy as np
import pytest

from pix2seq_tok import Objects, Tokenizer, presets
from tests.support import ROOT

COLUMNS = ("boxes", "labels", "keypoints", "visibility", "polygons")
VOC = ROOT / "configs/pix2seq_voc.json"


def objects_of(case):
    columns = {name: case[name] for name in COLUMNS if name in case}
    return Objects(width=case.get("width", 1), height=case.get("height", 1), **columns)


@pytest.mark.parametrize("name", ["pix2poly", "pix2seq", "pix2seq_keypoints", "pix2seq_polygons"])
def test_each_preset_is_saved_in_configs(name):
    assert Tokenizer.load(ROOT / f"configs/{name}.json") == getattr(presets, name)()


@pytest.mark.parametrize(
    ("task", "preset"),
    [("detection", presets.pix2seq), ("keypoints", presets.pix2seq_keypoints), ("polygons", presets.pix2seq_polygons)],
)
def test_google(shared, task, preset):
    tok, cases = preset(), json.loads((shared / "golden/pix2seq.json").read_text())[task]
    assert cases
    for case in cases:
        assert tok.encode(objects_of(case)).ids.tolist() == case["ids"]
        decoded = tok.decode(case["ids"], width=1, height=1)
        assert decoded.labels.tolist() == case["labels"]
        if task == "detection":
            assert decoded.boxes.tolist() == case["decoded_boxes"]


def test_the_voc_tokenizer(shared):
    tok, cases = Tokenizer.load(VOC), json.loads((shared / "golden/pix2seq_voc.json").read_text())
    assert any(case["boxes"] for case in cases)
    for case in cases:
        assert tok.encode(objects_of(case)).ids.tolist() == case["ids"]
        decoded = tok.decode(case["ids"], width=case["width"], height=case["height"])
        assert (decoded.boxes.tolist(), decoded.labels.tolist()) == (case["decoded_boxes"], case["labels"])


# The values below follow from each implementation's published rule, and need no reference data.
# At a side of 999, a pixel is its own bin.
SQUARE = {"width": 999, "height": 999}


def test_google_writes_y_first_after_the_task():
    tok, dogs = presets.pix2seq(), Objects(boxes=[[10, 20, 300, 999], [0, 5, 6, 7]], labels=[18, 1], **SQUARE)
    ids = [10, 1020, 1010, 1999, 1300, 118, 1005, 1000, 1007, 1006, 101, 0]
    assert (tok.encode(dogs).ids.tolist(), tok.vocab_size, tok.noise_id) == (ids, 3000, 30)
    np.testing.assert_allclose(tok.decode([*ids, 0, 0], **SQUARE).boxes, dogs.boxes, atol=1e-4)


def test_google_multiplies_by_a_float32_reciprocal():
    """Dividing gives the bins 832 and 278 here, in either float type."""
    box = Objects(boxes=[[500, 300, 600, 1080]], labels=[1], width=600, height=1080)
    assert presets.pix2seq().encode(box).ids.tolist() == [10, 1277, 1833, 1999, 1999, 101, 0]


def test_google_marks_a_missing_joint_twice():
    joints = {"keypoints": [[(3, 4), (0, 0), (7, 8)]], "visibility": [[2, 0, 1]]}
    tok, person = presets.pix2seq_keypoints(count=3), Objects(boxes=[[1, 2, 9, 9]], labels=[1], **joints, **SQUARE)
    ids = [12, 1002, 1001, 1009, 1009, 101, 1004, 1003, 41, 41, 1008, 1007, 0]
    assert tok.encode(person).ids.tolist() == ids
    assert tok.decode(ids, **SQUARE).keypoints[0, ::2].round().tolist() == [[3, 4], [7, 8]]


def test_google_joins_rings_with_two_separators():
    rings = [[[1, 2], [3, 2], [3, 4]], [[6, 7], [9, 7], [9, 8]]]
    tok, parts = presets.pix2seq_polygons(), Objects(boxes=[[1, 2, 9, 8]], labels=[3], polygons=[rings], **SQUARE)
    first, second = [1002, 1001, 1002, 1003, 1004, 1003], [1007, 1006, 1007, 1009, 1008, 1009]
    ids = [11, 1002, 1001, 1008, 1009, 103, *first, 40, 40, *second, 0]
    assert tok.encode(parts).ids.tolist() == ids
    assert np.round(tok.decode(ids, **SQUARE).polygons[0]).tolist() == rings


def test_the_voc_tokenizer_cuts_and_does_not_round():
    tok, size = Tokenizer.load(VOC), {"width": 766, "height": 383}
    ids = [404, 5, 20, 150, 383, 391, 405]
    assert tok.encode(Objects(boxes=[[11.8, 20.9, 301.9, 383]], labels=[7], **size)).ids.tolist() == ids
    np.testing.assert_allclose(tok.decode(ids, **size).boxes, [[10, 20, 300, 383]], atol=1e-4)


def test_pix2poly_writes_y_first():
    ids = presets.pix2poly().encode(Objects(points=np.array([[10, 20]]), width=224, height=224)).ids
    assert ids.tolist() == [224, 20, 10, 225]
