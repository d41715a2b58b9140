import json

import numpy as np
import pytest

from pix2seq_tok import Objects, Tokenizer, presets
from tests.support import ROOT

COLUMNS = ("boxes", "labels", "keypoints", "visibility", "polygons")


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
    tok = Tokenizer.load(ROOT / "configs/pix2seq_voc.json")
    for case in json.loads((shared / "golden/pix2seq_voc.json").read_text()):
        assert tok.encode(objects_of(case)).ids.tolist() == case["ids"]
        assert (
            tok.decode(case["ids"], width=case["width"], height=case["height"]).boxes.tolist() == case["decoded_boxes"]
        )


def test_pix2poly_writes_y_first():
    ids = presets.pix2poly().encode(Objects(points=np.array([[10, 20]]), width=224, height=224)).ids
    assert ids.tolist() == [224, 20, 10, 225]
