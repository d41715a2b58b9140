import json
import os
import subprocess
import sys

import pytest
import torch

from pix2seq_tok import Tokenizer, coco, scenes
from pix2seq_tok.data import Config
from tests.support import ROOT, load_module

example = load_module(ROOT / "examples" / "train.py")
SMALL = [f"--set={setting}" for setting in ("steps=6", "batch_size=4", "scene_count=16", "dim=32", "layers=1")]


def train(out, *arguments, launcher=()):
    script = [ROOT / "examples/train.py", ROOT / "configs/scenes_boxes.yaml", "--out", out, *SMALL, *arguments]
    environment = os.environ | {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": "", "GLOO_SOCKET_IFNAME": "lo"}
    return subprocess.run([sys.executable, *launcher, *script], env=environment, capture_output=True, text=True)


def weights(out):
    return torch.load(out / "checkpoint.pt")["model"]


@pytest.fixture(scope="module")
def whole_run(tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    result = train(out)
    assert result.returncode == 0, result.stderr
    return out


@pytest.mark.parametrize("task", ["boxes", "keypoints", "polygons"])
def test_a_few_images_are_learned_by_heart(task, tmp_path):
    config = Config(ROOT / "configs" / f"scenes_{task}.yaml")
    settings = example.Settings(**config.train | {"steps": 250, "learning_rate": 3e-3, "soft_bins": 0.0})
    images = scenes.generate(3, size=96, kind=settings.scenes)
    dataset = config.dataset(images, training=False)
    torch.manual_seed(0)
    model = example.Pix2Seq(dataset.tok, settings.max_tokens, 64, 2, False)
    example.train(model, dataset, settings, tmp_path / "checkpoint.pt", settings.steps)

    predictions = example.predict(model, dataset)
    assert [sorted(found.labels) for found in predictions] == [sorted(truth.labels) for truth in images]
    metrics = coco.evaluate(images, coco.results(predictions, images))
    assert metrics["task"] == task
    assert metrics["ap50"] > 0.99


def test_a_run_writes_metrics_predictions_and_tokenizer(whole_run):
    assert {"ap", "ap50"} <= json.loads((whole_run / "metrics.json").read_text()).keys()
    assert isinstance(json.loads((whole_run / "predictions.json").read_text()), list)
    assert Tokenizer.load(whole_run / "tokenizer.json").bins == 96


def test_a_number_that_yaml_reads_as_text_is_a_number(whole_run, tmp_path):
    result = train(tmp_path, '--set=steps="6"')
    assert result.returncode == 0, result.stderr
    torch.testing.assert_close(weights(tmp_path), weights(whole_run), rtol=0, atol=0)


def test_a_resumed_run_ends_where_a_whole_one_does(whole_run, tmp_path):
    train(tmp_path, "--stop-at", "3")
    assert torch.load(tmp_path / "checkpoint.pt")["step"] == 3
    assert "other settings" in train(tmp_path, "--set=dim=64").stderr
    train(tmp_path)
    torch.testing.assert_close(weights(tmp_path), weights(whole_run), rtol=0, atol=0)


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
    result = train(tmp_path, launcher=launcher)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("held-out images") == 1
    assert torch.equal(torch.load(tmp_path / "rank0.pt"), torch.load(tmp_path / "rank1.pt"))
    assert not torch.equal(weights(tmp_path)["steps"], weights(whole_run)["steps"])
