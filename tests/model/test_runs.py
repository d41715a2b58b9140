"""A run's folder: resuming, replacing, moving and loading it."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import yaml
from PIL import Image
from safetensors.torch import load_file
from transformers import AutoModel, ConvNextConfig, Dinov2Config, ResNetConfig

from pix2seq_tok import Annotations, Point, metrics, model, readers, scenes
from pix2seq_tok.data import Config
from pix2seq_tok.model import _batches, _loop, _validation
from pix2seq_tok.model._folder import History
from tests.support import ROOT

SCENES = scenes.generate(4, size=64, kind="shapes")
TRANSFORMER = Dinov2Config(hidden_size=8, num_hidden_layers=6, num_attention_heads=2, image_size=56)


@pytest.fixture(autouse=True)
def without_pictures(request, monkeypatch):
    """They take longer to draw than these runs take to train."""
    if "pictures" not in request.node.name:
        monkeypatch.setattr(_loop, "write_report", lambda *_: None)
        monkeypatch.setattr(_loop, "draw_curves", lambda *_: None)


def same_weights(one, other, name="last.safetensors"):
    first, second = load_file(Path(one, name)), load_file(Path(other, name))
    return first.keys() == second.keys() and all(torch.equal(first[key], second[key]) for key in first)


def stop_at(words):
    def report(line):
        if line.startswith(words):
            raise KeyboardInterrupt

    return report


@pytest.fixture
def trained(run, labelled, config):
    """The folder of the data. The run is in ./run."""
    folder = labelled("boxes")
    run("train", folder, "--out", "run", "--config", config(), "--steps", 2)
    return folder


@pytest.fixture
def transformer(tmp_path):
    AutoModel.from_config(TRANSFORMER).save_pretrained(tmp_path / "transformer")
    return str(tmp_path / "transformer")


@pytest.mark.parametrize("cached", [False, True])
def test_a_stopped_run_resumes_to_the_same_result(tmp_path, config, transformer, cached):
    in_rounds = {"encoder": transformer, "cache_gb": 5e-5} if cached else {}
    options = {"config": config(checks=3, steps=6, **in_rounds), "task": "boxes"}
    model.train(SCENES, tmp_path / "whole", **options)
    with pytest.raises(KeyboardInterrupt):
        model.train(SCENES, tmp_path / "parts", report=stop_at("Step 4"), **options)
    lines = []
    model.train(SCENES, tmp_path / "parts", report=lines.append, overwrite=cached, **options)
    assert "Resuming after step 2" in lines
    assert same_weights(tmp_path / "whole", tmp_path / "parts")
    assert same_weights(tmp_path / "whole", tmp_path / "parts", "best.safetensors")


def test_resuming_notices_other_objects_pixels_names_and_settings(tmp_path, config):
    options = {"config": config(checks=2, steps=2), "task": "boxes"}
    with pytest.raises(KeyboardInterrupt):
        model.train(SCENES, tmp_path / "run", report=stop_at("Step 2"), **options)
    images = [SCENES.image(index) for index in range(4)]
    for objects, pixels, names, seed in [
        ([one[1:] for one in SCENES], images, SCENES.class_names, None),
        (SCENES, images[::-1], SCENES.class_names, None),
        (SCENES, images, SCENES.class_names[::-1], None),
        (SCENES, images, SCENES.class_names, 1),
    ]:
        other = Annotations.from_objects(list(objects), images=pixels, class_names=names)
        with pytest.raises(ValueError, match="other data or settings"):
            model.train(other, tmp_path / "run", seed=seed, **options)
    same = Annotations.from_objects(list(SCENES), images=images, class_names=SCENES.class_names)
    model.train(same, tmp_path / "run", **options)


def test_the_cache_keeps_to_its_bound_and_every_view_is_learnt_from(tmp_path, config, transformer, monkeypatch):
    caches = []
    pick = _batches.Batches._pick
    monkeypatch.setattr(
        _batches.Batches, "_pick", lambda self, cache, *at: caches.append(cache) or pick(self, cache, *at)
    )
    settings = config(augment=[], encoder=transformer, cache_gb=6e-5, views=12, steps=12)
    model.train(SCENES, tmp_path / "run", task="boxes", config=settings)
    rounds = list({id(cache): cache for cache in caches}.values())
    sizes = [sum(view.pixels.nbytes + sum(stage.nbytes for stage in view.stages) for view in own) for own in rounds]
    assert len(rounds) > 1 and max(sizes) <= 6e-5 * 2**30 and sum(map(len, rounds)) == 12


def test_the_best_weights_are_those_that_scored_highest(tmp_path, config, monkeypatch):
    scores = iter([0.2, 0.5, 0.3])
    snapshots = []

    def validate(self, network, run=_validation.Validation.run):
        snapshots.append({name: weight.clone() for name, weight in network.state_dict().items()})
        return run(self, network)

    monkeypatch.setattr(_validation.Validation, "run", validate)
    monkeypatch.setattr(_loop, "main_figures", lambda _: {"ap": next(scores)})
    monkeypatch.setattr(_loop, "best_threshold", lambda *_: len(snapshots) / 10)
    trained = model.train(SCENES, tmp_path / "run", task="boxes", config=config(checks=3), steps=3)
    best = load_file(tmp_path / "run/best.safetensors")
    assert [all(torch.equal(best[name], own[name]) for name in best) for own in snapshots] == [False, True, False]
    assert trained.score_threshold == 0.2


def test_the_normalization_is_fixed_for_the_last_steps(tmp_path, config):
    model.train(SCENES, tmp_path / "run", task="boxes", config=config(), steps=10)
    assert load_file(tmp_path / "run/last.safetensors")["encoder.out.0.1.num_batches_tracked"] == 9


def test_budgets_in_epochs_and_minutes(tmp_path, config, monkeypatch):
    def steps_of(**budget):
        model.train(SCENES, tmp_path / "run", task="boxes", config=config(steps=1), overwrite=True, **budget)
        return len(json.loads((tmp_path / "run/history.json").read_text())["losses"])

    assert steps_of(epochs=2.5) == 5
    ticks = iter(range(10**6))  # a machine that turns out far slower than it was measured to be
    monkeypatch.setattr(_loop, "time", SimpleNamespace(monotonic=lambda: next(ticks), process_time=time.process_time))
    assert 5 < steps_of(minutes=0.5) <= 15
    with pytest.raises(ValueError, match="one budget"):
        steps_of(steps=3, minutes=1)


@pytest.mark.parametrize(
    ("scores", "words"),
    [([0.5, 0.8, 0.82], []), ([0.1, 0.1, 0.1], ["learnt little"]), ([0.2, 0.4, 0.6], ["still rising"])],
)
def test_the_last_lines_say_what_to_try(scores, words):
    history = History(losses=[1.0] * 3, checks=[{"score": score, "figures": {"ap50": score}} for score in scores])
    text = " ".join(_validation.advice(history, SCENES, Path("run")))
    assert [phrase for phrase in ("learnt little", "still rising") if phrase in text] == words


def test_nothing_is_overwritten_unasked(run, trained, config):
    command = ("train", trained, "--config", config(), "--steps", 1)
    before = Path("run/best.safetensors").read_bytes()
    assert "--overwrite" in run(*command, "--out", "run", fails=True).err
    Path("tokenizer.json").write_text("mine")
    assert "tokenizer.json would be replaced" in run(*command, "--out", ".", "--overwrite", fails=True).err
    assert Path("run/best.safetensors").read_bytes() == before
    run(*command, "--out", "run", "--overwrite")
    assert Path("run/best.safetensors").read_bytes() != before


def test_the_old_run_survives_until_the_new_one_has_weights(trained, config, monkeypatch):
    before = {path: path.read_bytes() for path in Path("run").iterdir()}
    monkeypatch.setattr(_loop, "_SAVE_SECONDS", -1)
    monkeypatch.setattr(_loop.Trainer, "_validate", lambda self: stop_at("")(""))
    with pytest.raises(KeyboardInterrupt):
        model.train(SCENES, "run", config=config(), steps=3, overwrite=True)
    assert Path("run/resume.safetensors").exists()
    assert all(path.read_bytes() == data for path, data in before.items())


def test_a_folder_has_one_writer_at_a_time(tmp_path, config):
    def meanwhile(line):
        model.train(SCENES, tmp_path / "run", config=config(), steps=1)

    with pytest.raises(FileExistsError, match="is being trained"):
        model.train(SCENES, tmp_path / "run", config=config(), steps=2, report=meanwhile)


def test_a_run_has_a_report_pictures_and_a_config_that_repeats_it(run, trained):
    assert Image.open("run/curves.png").width > 0 and Image.open("run/pictures/0.jpg").width > 0
    assert Config("run/config.yaml").tokenizer(readers.read(trained)) == model.load("run").tok
    result = run("train", trained, "--out", "again", "--config", "run/config.yaml")
    assert same_weights("run", "again")
    name = model.load("run").class_names[readers.read(trained)[0].labels[0]]
    assert any(line.startswith(name) for line in result.out.splitlines())
    assert name in Path("run/report.html").read_text()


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
        TRANSFORMER,
    ],
    ids=lambda encoder: encoder.model_type,
)
def test_a_moved_run_needs_neither_its_encoder_nor_code(tmp_path, config, encoder):
    saved = AutoModel.from_config(encoder)
    saved.save_pretrained(tmp_path / "encoder")
    first = model.train(SCENES, tmp_path / "run", task="boxes", config=config(), steps=2, encoder=tmp_path / "encoder")
    name, stem = next(iter(saved.state_dict().items()))
    assert torch.equal(load_file(tmp_path / "run/best.safetensors")[f"encoder.backbone.{name}"], stem)

    shutil.rmtree(tmp_path / "encoder")
    moved = (tmp_path / "run").rename(tmp_path / "moved")
    description = json.loads((moved / "run.json").read_text())
    description["encoder"]["auto_map"] = {"AutoBackbone": "own.Backbone", "AutoConfig": "own.Config"}
    (moved / "run.json").write_text(json.dumps(description))
    (moved / "own.py").write_text("raise SystemExit")
    (predicted,) = model.load(moved).predict([SCENES.image(0)], min_score=0)
    assert len(predicted) and [predicted] == first.predict([SCENES.image(0)], min_score=0)


def test_a_missing_encoder_or_device_names_the_ways_out(run, dataset, config):
    command = ("train", dataset, "--out", "run", "--config", config())
    assert "--encoder none" in run(*command, "--encoder", Path("absent").absolute(), fails=True).err
    assert "--device cpu" in run(*command, "--device", "cuda:99", fails=True).err


def test_a_damaged_or_newer_run_is_refused(trained):
    Path("run/last.safetensors").write_bytes(b"cut short")
    with pytest.raises(ValueError, match="last.safetensors is damaged"):
        model.load("run", weights="last")
    Path("run/run.json").write_text('{"version": 3}')
    with pytest.raises(ValueError, match="version 3.*Upgrade"):
        model.load("run")


def test_images_of_any_size_are_answered_in_their_own_pixels(trained):
    loaded = model.load("run")
    image = SCENES.image(0)
    Image.fromarray(image).save("image.png")
    images = [image, image.repeat(3, 0).repeat(3, 1), np.zeros((1, 900), np.uint8), Image.new("RGBA", (5, 7))]
    predicted = loaded.predict(images, min_score=0)
    assert [(one.width, one.height) for one in predicted] == [(64, 64), (192, 192), (900, 1), (5, 7)]
    assert len(predicted[0]) and np.allclose(predicted[1].boxes, predicted[0].boxes * 3)
    assert np.allclose(loaded.predict(["image.png"], min_score=0)[0].boxes, predicted[0].boxes)
    assert loaded.predict([]) == [] and len(loaded.predict([image], min_score=1)[0]) == 0
    with pytest.raises(ValueError, match=r"pass \[image\]"):
        loaded.predict(image)


def test_two_processes_end_with_equal_weights(tmp_path, labelled, config):
    script = tmp_path / "ranks.py"
    script.write_text(
        "import os, sys\n"
        "from pix2seq_tok.model import _loop, train\n"
        "def fit(self, *arguments, fit=_loop.Trainer.fit, **options):\n"
        "    fit(self, *arguments, **options)\n"
        "    open(os.environ['RANK'], 'w').write(str([weight.sum().item() for weight in self.network.parameters()]))\n"
        "_loop.Trainer.fit = fit\n"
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
    assert done.stdout.count("Steps: 3 of 4 crops") == 1
    assert (tmp_path / "0").read_text() == (tmp_path / "1").read_text()


def test_a_config_may_be_a_dict_and_overrides_the_layout(tmp_path, config):
    sections = yaml.safe_load(config(steps=1).read_text())
    sections["tokenizer"] = {"layout": [{"field": "point", "order": "yx"}, {"field": "label"}], "bins": 50}
    trained = model.train(SCENES, tmp_path / "run", config=sections)
    assert (trained.task, trained.tok.layout[0], trained.tok.bins) == ("points", Point("yx"), 50)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("steps: 5", "belongs in the section `train`"),
        ("train: {stepz: 5}", "unknown field `stepz`"),
        ("train: {image_size: [100, 100]}", "multiple of 16"),
        ("train: {max_tokens: 5}", "one object takes"),
        ("resize: [{Resize: {height: 64, width: 64}}]", "set `image_size`"),
        ("augment: [Flop]", "no transform 'Flop'"),
        ("sequence: {noise: {total: 9}}", "does not use sequence: noise"),
    ],
)
def test_a_wrong_config_is_refused(tmp_path, text, message):
    (tmp_path / "wrong.yaml").write_text(text)
    with pytest.raises(ValueError, match=message):
        model.train(SCENES, tmp_path / "run", config=tmp_path / "wrong.yaml")


SAVED = ROOT / "tests/saved"
SAVED_SCENES = scenes.generate(4, size=64, kind="shapes", seed=1)


def test_a_run_of_version_1_predicts_as_well_as_it_did_and_can_be_started_from(tmp_path):
    def ap_of(predictions):
        return metrics.evaluate(SAVED_SCENES, predictions, task="polygons").ap

    images = [SAVED_SCENES.image(index) for index in range(4)]
    released = ap_of(readers.read_predictions(SAVED / "run_v1_predictions.json", SAVED_SCENES))
    assert ap_of(model.load(SAVED / "run_v1").predict(images)) > released - 0.03 > 0.3
    settings = {"augment": [], "train": {"learning_rate": 1e-6, "checks": 1}}
    again = model.train(SAVED_SCENES, tmp_path, task="polygons", init=SAVED / "run_v1", config=settings, steps=1)
    assert ap_of(again.predict(images)) > released - 0.1


def test_a_stopped_run_of_version_1_resumes(tmp_path):
    folder = shutil.copytree(SAVED / "run_v1_stopped", tmp_path / "run")
    before = json.loads((folder / "history.json").read_text())["losses"]
    lines = []
    model.train(SAVED_SCENES, folder, task="polygons", steps=6, report=lines.append)
    after = json.loads((folder / "history.json").read_text())["losses"]
    assert "Resuming after step 2" in lines and len(after) == 6 and after[:2] == before[:2]
    assert len(model.load(folder, weights="last").predict([SAVED_SCENES.image(0)], min_score=0)[0])
