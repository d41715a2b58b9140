import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from PIL import Image
from safetensors.torch import load_file
from transformers import AutoModel, ConvNextConfig, Dinov2Config, ResNetConfig

from pix2seq_tok import Point, model, readers, scenes
from pix2seq_tok.data import Config
from pix2seq_tok.model import _data
from pix2seq_tok.model._samples import letterboxed
from tests.support import ROOT

SCENES = scenes.generate(4, size=64, kind="shapes")


def same_weights(one, other, name="last.safetensors"):
    ours, theirs = load_file(Path(one, name)), load_file(Path(other, name))
    return ours.keys() == theirs.keys() and all(torch.equal(ours[key], theirs[key]) for key in ours)


def stop_at(step):
    def report(line):
        if line.startswith(f"Step {step}:"):
            raise KeyboardInterrupt

    return report


@pytest.fixture
def trained(run, labelled, config):
    """The folder of the data. The run is in ./run."""
    folder = labelled("boxes")
    run("train", folder, "--out", "run", "--config", config(), "--steps", 2)
    return folder


def test_a_stopped_run_resumes_to_the_same_result(tmp_path, config):
    options, lines = {"config": config(checks=3, steps=6), "task": "boxes"}, []
    model.train(SCENES, tmp_path / "whole", **options)
    with pytest.raises(KeyboardInterrupt):
        model.train(SCENES, tmp_path / "parts", report=stop_at(4), **options)
    with pytest.raises(ValueError, match="other data or settings"):
        model.train(SCENES[:3], tmp_path / "parts", **options)
    model.train(SCENES, tmp_path / "parts", report=lines.append, **options)
    assert "Resuming after step 2" in lines
    assert all(same_weights(tmp_path / "whole", tmp_path / "parts", f"{name}.safetensors") for name in ("best", "last"))


def test_nothing_is_overwritten_unasked(run, trained, config):
    command, before = ("train", trained, "--config", config(), "--steps", 1), Path("run/last.safetensors").read_bytes()
    assert "--overwrite" in run(*command, "--out", "run", fails=True).err
    assert "is an input" in run("predict", "run", trained, "--out", "run/run.json", fails=True).err
    assert "is an input" in run("predict", "run", trained, "--out", "a.json", "--draw", trained, fails=True).err
    Path("tokenizer.json").write_text("mine")
    assert "tokenizer.json would be replaced" in run(*command, "--out", ".", "--overwrite", fails=True).err
    assert Path("run/last.safetensors").read_bytes() == before
    run(*command, "--out", "run", "--overwrite")
    assert Path("run/last.safetensors").read_bytes() != before


def test_a_run_has_curves_pictures_and_a_config_that_repeats_it(run, trained):
    assert Image.open("run/curves.png").width > Image.open("run/pictures/0.jpg").width > 0
    assert Config("run/config.yaml").tokenizer(readers.read(trained)) == model.load("run").tok
    run("train", trained, "--out", "again", "--config", "run/config.yaml")
    assert same_weights("run", "again")


def test_a_bad_image_stops_training_before_it_starts(run, labelled, config):
    bad = next(labelled("boxes").glob("*.png"))
    bad.write_bytes(b"no image")
    assert bad.name in run("train", bad.parent, "--out", "run", "--config", config(), fails=True).err
    assert not Path("run").exists()


@pytest.mark.parametrize(
    "encoder",
    [
        ResNetConfig(embedding_size=8, hidden_sizes=[8] * 4, depths=[1] * 4),
        ConvNextConfig(hidden_sizes=[8] * 4, depths=[1] * 4),
        Dinov2Config(hidden_size=8, num_hidden_layers=6, num_attention_heads=2, image_size=56),
    ],
    ids=lambda encoder: encoder.model_type,
)
def test_a_moved_run_needs_neither_its_encoder_nor_code(tmp_path, config, encoder):
    (saved := AutoModel.from_config(encoder)).save_pretrained(tmp_path / "encoder")
    first = model.train(SCENES, tmp_path / "run", task="boxes", config=config(), steps=2, encoder=tmp_path / "encoder")
    name, stem = next(iter(saved.state_dict().items()))
    assert torch.equal(load_file(tmp_path / "run/best.safetensors")[f"encoder.backbone.{name}"], stem)

    shutil.rmtree(tmp_path / "encoder")
    moved = (tmp_path / "run").rename(tmp_path / "moved")
    description = json.loads((moved / "run.json").read_text())
    description["encoder"]["auto_map"] = {"AutoBackbone": "own.Backbone", "AutoConfig": "own.Config"}
    (moved / "run.json").write_text(json.dumps(description))
    (moved / "own.py").write_text("raise SystemExit")
    (found,) = model.load(moved).predict([SCENES.image(0)], min_score=0)
    assert len(found) and [found] == first.predict([SCENES.image(0)], min_score=0)


def test_a_missing_encoder_names_the_ways_out(tmp_path, config):
    with pytest.raises(ValueError, match=r"--encoder FOLDER.*--encoder none"):
        model.train(SCENES, tmp_path / "run", task="boxes", config=config(), encoder=tmp_path / "absent")


def test_a_damaged_or_newer_run_is_refused(trained):
    Path("run/last.safetensors").write_bytes(b"cut short")
    with pytest.raises(ValueError, match="last.safetensors is damaged"):
        model.load("run", weights="last")
    Path("run/run.json").write_text('{"version": 2}')
    with pytest.raises(ValueError, match="version 2.*Upgrade"):
        model.load("run")


@pytest.mark.filterwarnings("ignore:An image has more objects")
def test_images_of_any_size_are_answered_in_their_own_pixels(trained):
    loaded, image = model.load("run"), SCENES.image(0)
    images = [image, image.repeat(3, 0).repeat(3, 1), np.zeros((1, 900), np.uint8), Image.new("RGBA", (5, 7))]
    found = loaded.predict(images, min_score=0)
    assert [(one.width, one.height) for one in found] == [(64, 64), (192, 192), (900, 1), (5, 7)]
    assert len(found[0]) and np.allclose(found[1].boxes, found[0].boxes * 3)
    assert np.allclose(loaded.predict([image], min_score=0)[0].boxes, found[0].boxes)
    assert loaded.predict([]) == []
    with pytest.raises(ValueError, match=r"pass \[image\]"):
        loaded.predict(image)


def test_the_letterbox_keeps_objects_on_their_pixels():
    image = np.zeros((90, 301, 3), np.uint8)
    image[30:60, 200:260] = 255
    canvas, matrix = letterboxed(image, (96, 64))
    rows, columns = np.nonzero(canvas[..., 0] > 160)
    assert np.allclose([columns.mean() + 0.5, rows.mean() + 0.5, 1], matrix @ [230, 45, 1], atol=0.5)


def test_an_unreadable_image_is_named_and_the_rest_are_kept(run, trained):
    (trained / "labels.json").unlink()
    (trained / "broken.jpg").write_bytes(b"no image")
    result = run("predict", "run", trained, "--out", "found.json", "--draw", "drawn", "--min-score", 0, fails=True)
    good = {path.name for path in trained.glob("*.png")}
    assert "broken.jpg" in result.err
    assert {record["image_id"] for record in json.loads(Path("found.json").read_text())} == good
    assert {path.name for path in Path("drawn").iterdir()} == good


def test_results_have_the_ids_of_the_dataset_that_is_given(run, trained):
    def classes_found():
        run("predict", "run", trained, "--out", "found.json", "--min-score", 0)
        names = {c["id"]: c["name"] for c in document["categories"]}
        return [names[record["category_id"]] for record in json.loads(Path("found.json").read_text())]

    document = json.loads((trained / "labels.json").read_text())
    before = classes_found()
    for entry, key in [(c, "id") for c in document["categories"]] + [
        (a, "category_id") for a in document["annotations"]
    ]:
        entry[key] = 100 - entry[key]
    (trained / "labels.json").write_text(json.dumps(document))
    assert before and classes_found() == before


def test_reaching_the_length_limit_is_reported(run, trained):
    weights = load_file("run/best.safetensors")
    weights["head.dense.bias"][0] = 9  # it sees objects everywhere
    model._run.write_tensors(Path("run/best.safetensors"), weights)
    assert "2 images reached the length limit" in run("predict", "run", trained, "--out", "a.json").err
    with pytest.warns(UserWarning, match="more objects than fit in 12 tokens"):
        (found,) = model.load("run").predict([SCENES.image(0)], max_tokens=12)
    assert len(found.problems) == 1


def test_two_processes_end_with_equal_weights(tmp_path, labelled, config):
    script = tmp_path / "ranks.py"
    script.write_text(
        "import os, sys\n"
        "from pix2seq_tok.model import _training, train\n"
        "def fit(network, *arguments, fit=_training._fit):\n"
        "    fit(network, *arguments)\n"
        "    open(os.environ['RANK'], 'w').write(str([weight.sum().item() for weight in network.parameters()]))\n"
        "_training._fit = fit\n"
        "train(sys.argv[1], 'run', config=sys.argv[2], steps=3)\n"
    )
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    environment = {
        "OMP_NUM_THREADS": "1",
        "CUDA_VISIBLE_DEVICES": "",
        "GLOO_SOCKET_IFNAME": "lo",
        "PYTHONPATH": str(ROOT),
    }
    command = [*launcher, "--nproc-per-node=2", script, labelled("boxes"), config()]
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Steps: 3 of 4 images") == 1
    assert (tmp_path / "0").read_text() == (tmp_path / "1").read_text()


def test_validation_images_are_never_learned_from(tmp_path):
    paths = [tmp_path / f"{i}.png" for i in range(40)]
    for path in paths:
        path.touch()
    dataset = readers.Annotations.from_objects([SCENES[0]] * 40, images=paths)
    assert [len(part) for part in _data.divide(dataset[:30], dataset[30:], seed=0)[:2]] == [30, 10]
    for validation in (None, dataset[30:]):
        training, checked, _ = _data.divide(dataset, validation, seed=0)
        assert len(checked) == 4 and sorted(training.image_paths + checked.image_paths) == sorted(paths)


def test_a_config_overrides_the_layout(tmp_path, config):
    sections = yaml.safe_load(config(steps=1).read_text())
    sections["tokenizer"] = {"layout": [{"field": "point", "order": "yx"}, {"field": "label"}], "bins": 50}
    config().write_text(yaml.safe_dump(sections))
    trained = model.train(SCENES, tmp_path / "run", config=tmp_path / "small.yaml")
    assert (trained.task, trained.tok.layout[0], trained.tok.bins) == ("points", Point("yx"), 50)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("steps: 5", "belongs in the section `train`"),
        ("train: {stepz: 5}", "unknown field `stepz`"),
        ("train: {image_size: [100, 100]}", "multiple of 16"),
        ("resize: [{Resize: {height: 64, width: 64}}]", "set `image_size`"),
        ("augment: [Flop]", "no transform 'Flop'"),
        ("sequence: {noise: {total: 9}}", "does not use sequence: noise"),
    ],
)
def test_a_wrong_config_is_refused(tmp_path, text, message):
    (tmp_path / "wrong.yaml").write_text(text)
    with pytest.raises(ValueError, match=message):
        model.train(SCENES, tmp_path / "run", config=tmp_path / "wrong.yaml")
