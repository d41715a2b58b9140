import hashlib
import json
import os
import subprocess
import sys
from dataclasses import asdict

import pytest
import torch

from pix2seq_tok import Box, Label, Tokenizer, coco, scenes
from pix2seq_tok.data import Config
from tests.support import ROOT, load_module

example = load_module(ROOT / "examples" / "train.py")
SMALL = [f"--set={setting}" for setting in ("steps=4", "batch_size=2", "scene_count=6", "dim=16", "layers=1")]


def words(out, *arguments, task="boxes"):
    return [str(ROOT / f"configs/scenes_{task}.yaml"), "--out", str(out), *SMALL, *arguments]


def weights(out):
    return torch.load(out / "checkpoint.pt")["model"]


@pytest.fixture(scope="module", autouse=True)
def on_the_cpu():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.cuda, "is_available", lambda: False)
        yield


@pytest.fixture(scope="module")
def whole_run(tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    example.main(words(out))
    return out


def test_a_few_images_are_learned_by_heart(tmp_path):
    config = Config(ROOT / "configs/scenes_boxes.yaml")
    settings = example.Settings(**config.train | {"steps": 120, "learning_rate": 5e-3, "soft_bins": 0.0})
    images = scenes.generate(2, size=96)
    dataset = config.dataset(images, training=False)
    torch.manual_seed(0)
    model = example.Pix2Seq(dataset.tok, settings.max_tokens, 64, 1, False)
    example.train(model, dataset, settings, tmp_path / "checkpoint.pt", settings.steps)

    predictions = example.predict(model, dataset)
    assert [sorted(found.labels) for found in predictions] == [sorted(truth.labels) for truth in images]
    assert coco.evaluate(images, coco.results(predictions, images))["ap50"] > 0.99


@pytest.mark.parametrize("task", ["boxes", "keypoints", "polygons"])
def test_a_run_writes_metrics_predictions_and_tokenizer(task, tmp_path):
    example.main(words(tmp_path, "--set=min_objects=1", task=task))
    assert json.loads((tmp_path / "metrics.json").read_text())["task"] == task
    assert len({result["image_id"] for result in json.loads((tmp_path / "predictions.json").read_text())}) == 6
    assert Tokenizer.load(tmp_path / "tokenizer.json").bins == 96


def test_settings_are_checked_and_read_as_numbers(tmp_path):
    assert example.read_settings(Config(ROOT / "configs/scenes_boxes.yaml"), ['steps="6"']).steps == 6
    with pytest.raises(SystemExit, match="no setting 'step'"):
        example.main(words(tmp_path, "--set=step=6"))


def test_a_resumed_run_ends_where_a_whole_one_does(whole_run, tmp_path):
    example.main(words(tmp_path, "--stop-at", "2"))
    assert torch.load(tmp_path / "checkpoint.pt")["step"] == 2
    with pytest.raises(SystemExit, match="other settings"):
        example.main(words(tmp_path, "--set=dim=32"))
    example.main(words(tmp_path))
    torch.testing.assert_close(weights(tmp_path), weights(whole_run), rtol=0, atol=0)


def fingerprint(example, plain):
    """All that decides whether a checkpoint loads, and some logits of weights that depend on their order alone."""
    model = example.Pix2Seq(Tokenizer([Box("cxcywh"), Label()], bins=8, num_classes=2), 8, 16, 1, plain).eval()
    shapes = [(name, tuple(value.shape)) for name, value in model.state_dict().items()]
    layout = json.dumps([shapes, asdict(example.Settings())])
    with torch.no_grad():
        for number, weight in enumerate(model.parameters()):
            weight.copy_(0.3 * torch.arange(number, number + weight.numel()).sin().view_as(weight))
        images = torch.arange(3 * 32 * 32).cos().view(1, 3, 32, 32)
        logits = model(images, torch.tensor([[8, 1, 6, 3, 2, 11, 5]]))
    return hashlib.sha256(layout.encode()).hexdigest()[:12], logits[0, -1, :3].tolist()


@pytest.mark.parametrize(
    ("plain", "digest", "logits"),
    [(False, "26c497c5bb10", [-2.2488, -2.23998, -2.24876]), (True, "f61ed1e6d3d8", [0.15874, 0.07569, 0.17182])],
)
def test_a_checkpoint_of_the_last_release_means_the_same(plain, digest, logits):
    assert fingerprint(example, plain) == (digest, pytest.approx(logits, abs=1e-4))


# Runs a script, and after each step saves the weights that this process holds.
WATCHER = """
import os, runpy, sys, torch
from torch.optim.optimizer import register_optimizer_step_post_hook

def save(optimizer, *_):
    held = [weight.detach().flatten() for group in optimizer.param_groups for weight in group["params"]]
    torch.save(torch.cat(held), os.path.join(os.path.dirname(__file__), f"rank{os.environ['RANK']}.pt"))

register_optimizer_step_post_hook(save)
del sys.argv[0]
sys.path.insert(0, os.path.dirname(sys.argv[0]))
runpy.run_path(sys.argv[0], run_name="__main__")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
def test_two_processes_train_one_model(whole_run, tmp_path):
    (tmp_path / "watcher.py").write_text(WATCHER)
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    launcher += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1", tmp_path / "watcher.py"]
    environment = os.environ | {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": "", "GLOO_SOCKET_IFNAME": "lo"}
    command = [sys.executable, *launcher, ROOT / "examples/train.py", *words(tmp_path)]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("held-out images") == 1
    assert torch.equal(torch.load(tmp_path / "rank0.pt"), torch.load(tmp_path / "rank1.pt"))
    assert not torch.equal(weights(tmp_path)["steps"], weights(whole_run)["steps"])
