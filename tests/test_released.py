"""What the first release saved and computed. The files in tests/saved/ were made by it, and never change."""

import hashlib
import json
import pickle

import numpy as np
import pytest
import torch

import pix2seq_tok as p2s
from pix2seq_tok.nn import TokenEmbedding
from tests.support import ROOT, random_objects, tokenizer

SAVED = ROOT / "tests/saved"
RECORDED = json.loads((SAVED / "ids_v1.json").read_text())
OPTIONS = [
    {"order": "random", "first_vertex": "random"},
    {"order": "area", "winding": "clockwise", "max_vertices": 5, "first_vertex": "top_left"},
    {"order": "raster", "truncation": "random", "max_objects": 2},
    {"order": "distance", "out_of_range": "drop"},
]


@pytest.fixture(scope="module")
def old():
    return pickle.loads((SAVED / "values_v1.pickle").read_bytes())


@pytest.mark.parametrize("name", sorted(RECORDED.keys() - {"files"}))
def test_a_pickled_tokenizer_gives_the_same_ids_and_seeded_orders(old, name):
    tok, images = old["tokenizers"][name], [random_objects(i, quads=name == "quads", margin=0.1) for i in range(3)]
    assert tok == tokenizer(name)
    assert [tok.encode_batch(images, seeds=[5, 6, 7], **options).ids.tolist() for options in OPTIONS] == RECORDED[name]


@pytest.mark.parametrize("name", sorted(RECORDED["files"].keys() - {"text"}))  # that holds another library's JSON
def test_a_layout_is_saved_as_the_same_bytes(old, name, tmp_path):
    old["tokenizers"][name].save(tmp_path / "saved.json")
    assert hashlib.sha256((tmp_path / "saved.json").read_bytes()).hexdigest()[:16] == RECORDED["files"][name]


def test_pickled_objects(old):
    expected = random_objects(3, 4).replace(texts=["cat", "a dog", "dog", "a cat"], scores=[0.1, 0.2, 0.3, 0.4])
    assert old["objects"] == expected
    assert old["objects"][1:].resized(width=9, height=9) == expected[1:].resized(width=9, height=9)
    assert (old["broken"].boxes.round(9).tolist(), old["broken"].problems[0].position) == ([[1, 2, 3, 4]], 7)


def test_pickled_annotations(old):
    read, scenes = old["annotations"], p2s.scenes.generate(2, size=32)
    assert (read.image_ids, read.skeleton.flip_pairs, read.left_out) == ([7, 3], ((0, 1),), {"crowd regions": 1})
    assert read[0].polygons[0][0].tolist() == [[10, 5], [30, 5], [30, 25]]
    assert p2s.coco.evaluate(read, p2s.coco.results(list(read), read), task="boxes")["ap"] == pytest.approx(1)
    assert list(old["scenes"]) == list(scenes)
    np.testing.assert_array_equal(old["scenes"].image(1), scenes.image(1))


def test_other_pickles(old):
    tok, objects = tokenizer("boxes"), old["objects"]
    assert old["noise"] == p2s.Noise(total=7)
    assert old["encoded"].ids.tolist() == tok.encode(objects).ids.tolist()
    assert old["training"].inputs.tolist() == p2s.training_batch(tok, [objects], seeds=[1]).inputs.tolist()
    assert old["report"].ap == p2s.round_trip(tok, objects).ap and "AP ceiling" in repr(old["report"])
    assert old["compat"](np.array([[10, 20]]))[0] == [224, 10, 20, 225]
    assert old["processor"](torch.tensor([[50, 1, 2, 3, 4]]), torch.zeros(1, 57)).isfinite().sum() == 4


@pytest.mark.parametrize("name", ["pose", "labelled polygons", "text"])
def test_a_saved_embedding_keeps_its_logits(old, name):
    saved = torch.load(SAVED / "embedding_v1.pt", weights_only=False)[name]
    rebuilt, ids = TokenEmbedding(old["tokenizers"][name], 8), saved["ids"]
    rebuilt.load_state_dict(saved["weights"])
    for embedding in (rebuilt, saved["module"]):
        torch.testing.assert_close(embedding.logits(embedding(ids), ids), saved["logits"])
