"""What earlier releases saved and computed. The files in tests/saved/ were made by them, and never change."""

import hashlib
import json
import pickle

import numpy as np
import pytest
import torch

import pix2seq_tok as p2s
from pix2seq_tok.nn import TokenEmbedding
from tests.support import ROOT, every_column, random_objects, tokenizer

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


# Version 0.1 as it was last released. Each value is a pickle of its own, so that one fault does not hide the others.

PICKLES = pickle.loads((SAVED / "values_v2.pickle").read_bytes())
IDS = json.loads((SAVED / "ids_v2.json").read_text())


def saved(name):
    return pickle.loads(PICKLES[name])


def batch_ids(dataset):
    return dataset.collate([dataset[i] for i in range(3)])["ids"].tolist()


def test_objects_of_every_column_and_their_tokenizer():
    objects, tok = every_column(1, 3), saved("tokenizer")
    assert saved("objects") == objects == objects.with_columns(saved("columns"))
    assert tok.encode(objects).ids.tolist() == saved("encoded").ids.tolist() == IDS["tokenizer"]
    assert saved("training").inputs.tolist() == p2s.training_batch(tok, [objects], seeds=[1]).inputs.tolist()
    assert list(saved("slots")) == list(tok.slots)
    assert [len(image) for image in saved("batch")] == [2, 1]


def test_a_read_dataset_keeps_what_scores_need():
    read, second = saved("annotations"), saved("selection")
    truth = read.ground_truth[0]
    assert (truth.file_areas.tolist(), truth.difficult.tolist()) == ([30, 16], [False, True])
    assert [len(regions) for regions in read.crowds] == [0, 1]
    assert (second.image_ids, second.image_path(0).name, second.source_files[0].name) == ([3], "b.png", "labels.json")
    assert second.crowds[0].boxes.tolist() == [[8, 0, 16, 16]]
    assert json.loads(second.crowds[0].rle_masks[0])["counts"] == [128, 128]
    assert json.loads(second.ground_truth[0].rle_masks[0])["counts"] == [16, 32, 208]


def test_datasets_keep_their_pixels():
    scenes = p2s.scenes.generate(3, size=16)
    for name in ("scenes", "memory"):  # both hold the images 2 and 0
        assert saved(name)[1:][0] == scenes[0]
        np.testing.assert_array_equal(saved(name)[1:].image(0), scenes.image(0))
    np.testing.assert_array_equal(saved("crops").image(7), scenes.image(1)[8:, 8:])
    assert saved("skeleton") == scenes.skeleton


def test_the_data_path_gives_the_same_batches():
    dataset, scenes = saved("dataset"), p2s.scenes.generate(3, size=16)
    assert batch_ids(dataset) == IDS["dataset epoch 2"]
    assert dataset.collate([saved("sample")])["ids"].tolist() == dataset.collate([dataset[1]])["ids"].tolist()
    assert (
        batch_ids(p2s.data.TokenDataset(scenes, dataset.tok, augment=saved("augment"), seed=3))
        == IDS["dataset epoch 0"]
    )
    assert (batch_ids(saved("config").dataset(scenes)), saved("config").train) == (IDS["config"], {"steps": 5})


def test_formats_scores_and_generation():
    dog = p2s.Objects(boxes=[[1, 2, 5, 6]], texts=["dog"], width=10, height=10)
    answer = p2s.formats.to_text(dog, saved("format"))
    assert answer == p2s.formats.to_text(dog, "qwen3-vl")
    assert saved("reward")(completions=[answer], solution=[answer], width=[10], height=[10]) == [pytest.approx(1)]
    assert saved("match").f1 == 1
    assert saved("report").task == "boxes" and "AP ceiling" in repr(saved("report"))
    assert saved("compat")(np.array([[10, 20]]))[0] == [224, 10, 20, 225]
    assert saved("processor")(torch.tensor([[50, 1, 2, 3, 4]]), torch.zeros(1, 57)).isfinite().sum() == 4


def test_a_pickled_model_predicts_as_its_folder_does():
    images = [p2s.scenes.generate(1, size=64).image(0)]
    expected = p2s.model.load(SAVED / "run_v1").predict(images)
    old_model = pickle.loads((SAVED / "model_v2.pickle").read_bytes())
    assert len(expected[0]) and old_model.predict(images) == expected
    assert pickle.loads(pickle.dumps(old_model)).predict(images) == expected


def test_a_token_file_with_named_values(run):
    run("decode", SAVED / "tokens_v2.jsonl", "--out", "back.json")
    back = p2s.readers.read("back.json")
    assert (back.image_ids, back.category_ids, back.class_names) == ([7, 3], [2, 5], ["cat", "dog"])
    assert back[0].polygons[0][0].tolist() == [[1, 1], [9, 1], [9, 9]]
    assert back.value_names["colour"][back[0].colour[0]] == "red"
