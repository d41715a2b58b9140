"""Each geometry is learnt."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from transformers import AutoModel, ResNetConfig

from pix2seq_tok import Annotations, Objects, Polygon, metrics, model, readers
from pix2seq_tok.model import _batches, _encoder, _network, _optimizer, _plan


@pytest.fixture
def overfitted(labelled, config, tmp_path):
    def overfitted(kind):
        folder = labelled(kind)
        trained = model.train(folder, tmp_path / "run", config=config(augment=[], learning_rate=0.01), steps=150)
        truth = readers.read(folder, masks="polygons")
        return trained, truth, trained.predict(truth.image_paths, min_score=trained.score_threshold)

    return overfitted


@pytest.mark.parametrize("kind", ["points", "keypoints", "masks", "rotated_boxes"])
def test_a_few_images_are_overfitted(overfitted, kind):
    trained, truth, predictions = overfitted(kind)
    figures = metrics.evaluate(truth, predictions, task=trained.task).as_dict()
    assert trained.task == {"masks": "polygons"}.get(kind, kind)
    assert figures["f1_50"] == 1 and figures["f1"] > 0.5
    assert figures.get("mean_error_px", 0) < 2.5

    # The threshold has room on both sides, and only drops objects.
    for kept, everything in zip(predictions, trained.predict(truth.image_paths), strict=True):
        assert kept.scores.min() > trained.score_threshold + 0.01
        assert np.allclose(kept.extents(), everything[: len(kept)].extents())


def test_lines_are_overfitted(overfitted):
    """The tolerance of their score is finer than a pixel of so small a model, so their vertices are compared."""
    _, truth, predictions = overfitted("polylines")
    for objects, predicted in zip(truth, predictions, strict=True):
        lines = [sorted(line.tolist() for line in one.polylines) for one in (objects, predicted)]
        assert np.allclose(*lines, atol=4)


def test_holes_are_learnt(tmp_path, config):
    image = np.zeros((64, 64, 3), np.uint8)
    image[8:56, 12:52] = 255
    image[24:40, 20:36] = 0
    outline = [(12, 8), (52, 8), (52, 56), (12, 56)]
    hole = [(20, 24), (36, 24), (36, 40), (20, 40)]
    frame = Objects(polygons=[[outline]], holes=[[hole]], labels=[0], width=64, height=64)
    dataset = Annotations.from_objects([frame], images=[image], class_names=["frame"])
    settings = config(augment=[], learning_rate=0.01, batch_size=1)
    trained = model.train(dataset, tmp_path / "run", config=settings, steps=100)

    (predicted,) = trained.predict([image], min_score=trained.score_threshold)
    assert Polygon(holes=True) in trained.tok.layout
    assert [len(ring) for ring in (*predicted.polygons[0], *predicted.holes[0])] == [4, 4]
    assert predicted.column("polygons").overlaps(frame.column("polygons")) > 0.85


def squares(corners, size=64):
    image = np.zeros((size, size, 3), np.uint8)
    for x, y in corners:
        image[y : y + 12, x : x + 12] = 250
    return image


def test_crops_of_single_objects_teach_it_a_crowd_in_as_many_steps(tmp_path, config, monkeypatch):
    corners = np.random.default_rng(0).integers(2, 82, (16, 1, 2))
    truth = [Objects(boxes=np.hstack([xy, xy + 12]), labels=[0], width=96, height=96) for xy in corners]
    dataset = Annotations.from_objects(truth, images=[squares(xy, 96) for xy in corners])
    settings = config(augment=[], image_size=[96, 96], crop_size=[48, 48], batch_size=4, learning_rate=0.01)
    trained = model.train(dataset, tmp_path / "run", config=settings, steps=100)

    calls = []
    trained._network.decoder.register_forward_hook(lambda *_: calls.append(1))
    grid = np.array([(x, y) for x in (4, 29, 54, 79) for y in (4, 29, 54, 79)])
    (predicted,) = trained.predict([squares(grid, 96)], min_score=0.2)
    crowd = Objects(boxes=np.hstack([grid, grid + 12]), labels=[0] * 16, width=96, height=96)
    assert len(metrics.match(crowd, predicted).pairs) == 16
    assert len(calls) == 6  # a box, a label and EOS


def test_an_earlier_run_goes_on_with_a_new_class(run, labelled, config):
    folder = labelled("boxes")
    run("train", folder, "--out", "first", "--config", config(augment=[], learning_rate=0.01), "--steps", 80)
    document = json.loads((folder / "labels.json").read_text())
    for category in document["categories"]:  # the classes get other labels
        category["id"] = 100 - category["id"]
    for record in document["annotations"]:
        record["category_id"] = 100 - record["category_id"]
    document["categories"].append({"id": 1, "name": "star"})
    (folder / "labels.json").write_text(json.dumps(document))

    settings = config(augment=[], learning_rate=1e-6)
    result = run("train", folder, "--out", "second", "--init", "first", "--config", settings, "--steps", 1)
    assert "with the new classes star" in result.out
    assert model.load("second").class_names != [*model.load("first").class_names, "star"]
    assert json.loads(Path("second/history.json").read_text())["checks"][-1]["figures"]["ap50"] == 1
    settings = config(dim=64)
    assert "dim: 32" in run("train", folder, "--out", "c", "--init", "first", "--config", settings, fails=True).err


@pytest.fixture
def parts(labelled):
    dataset = readers.read(labelled("polygons"))
    train = {"encoder": "none", "dim": 16, "layers": 1, "image_size": [64, 64], "batch_size": 2, "steps": 4, "views": 8}
    plan = _plan.make_plan(_plan.Data(dataset, dataset, "", None, []), None, {"train": train})
    torch.manual_seed(0)
    encoder = _encoder.Encoder(_encoder.load_backbone("none", None), plan.settings)
    return plan.views, _network.Network(plan.views.dataset.tok, encoder, plan.settings)


def test_a_class_weighs_more_than_one_token_of_many(parts, monkeypatch):
    views, network = parts
    batch = next(_batches.Batches(views, network.encoder, 0, 1).after(0, 2**30))
    outputs = []
    network.decoder.register_forward_hook(lambda _, __, logits: outputs.append(logits))
    (gradient,) = torch.autograd.grad(network(batch), outputs)
    pull = -gradient.gather(2, batch.targets[..., None])[..., 0]  # towards each step's true token
    is_label = torch.isin(batch.targets, torch.tensor(network.labels))
    assert pull[is_label].min() > 3 * pull[~is_label].max()


def test_vague_coordinates_lower_the_score(overfitted):
    trained, truth, sharp = overfitted("boxes")

    def blur(decoder, _, logits):
        is_bin = torch.arange(logits.shape[-1]) < trained.tok.bins
        bins = logits[..., is_bin]
        blurred = (bins / 4).log_softmax(-1) + bins.logsumexp(-1, keepdim=True)
        return logits.masked_scatter(is_bin, blurred)

    trained._network.decoder.register_forward_hook(blur)
    for before, after in zip(sharp, trained.predict(truth.image_paths), strict=True):
        assert after.scores[0] < 0.8 * before.scores[0]


def test_processes_learn_from_different_views(parts):
    views, network = parts
    seen = [
        {
            crop.numpy().tobytes()
            for batch in _batches.Batches(views, network.encoder, rank, 2).after(0, 2**30)
            for crop in batch.images
        }
        for rank in range(2)
    ]
    assert min(map(len, seen)) >= 4 and seen[0].isdisjoint(seen[1])


def test_a_ring_closes_even_if_the_decoder_never_would(parts):
    _, network = parts
    network.eval().decoder.head.others.bias.data[0] = 100  # the logit that the bins share
    (predicted,) = network.detect([torch.randn(16, 4, 4)], min_score=0)
    assert len(predicted)
    assert all(3 <= len(ring) <= network.settings.max_vertices for (ring,) in predicted.polygons)


@pytest.mark.parametrize("shape", [(8, 4, 3, 3), (40, 8)])
def test_muon_steps_about_as_far_along_every_singular_direction_of_the_gradient(shape):
    weight = torch.zeros(shape, requires_grad=True)
    left, _, right = torch.linalg.svd(torch.randn(shape, generator=torch.manual_seed(0)).flatten(1), False)
    weight.grad = (left * torch.logspace(0, -2, 8) @ right).reshape(shape)
    optimizer = _optimizer.Muon([weight], weight_decay=0)
    optimizer.param_groups[0]["lr"] = 1
    optimizer.step()
    steps = (left.T @ -weight.detach().flatten(1) @ right.T).diag()
    assert 0 < steps.max() < 2 * steps.min()
    assert weight.square().mean().sqrt().item() == pytest.approx(0.2, rel=0.25)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_run_with_a_partly_frozen_encoder_loads_without_gradients(labelled, config, tmp_path, mode):
    resnet = ResNetConfig(embedding_size=8, hidden_sizes=[8, 8, 8, 8], depths=[1, 1, 1, 1], layer_type="basic")
    AutoModel.from_config(resnet).save_pretrained(tmp_path / "resnet")
    folder = labelled("boxes")
    trained = model.train(folder, tmp_path / "run", config=config(encoder=str(tmp_path / "resnet")), steps=1)
    images = readers.read(folder).image_paths
    with mode():
        assert model.load(tmp_path / "run").predict(images, min_score=0) == trained.predict(images, min_score=0)
