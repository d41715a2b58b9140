"""The command that checks a GPU, with the CPU in the GPU's place."""

import pytest
import torch

from benchmarks import gpu
from pix2seq_tok import Objects


def test_every_check_runs_and_passes(capsys):
    assert gpu.main(["--device=cpu", "--compile=none", "--rows=2", "--steps=2", "--repeats=1"]) == 0
    names = [line.split("  ")[0] for line in capsys.readouterr().out.splitlines()[2:]]
    assert names == ["loss", "embedding", "pointer head", "grammar", "train", "predict"]


def test_a_part_that_gives_other_results_when_compiled_fails():
    part = gpu.Part(lambda _, batch: batch["logits"] * (1.01 if torch.compiler.is_compiling() else 1))
    batch = {name: torch.ones(2) for name in ("logits", "hidden", "features")}
    checks = gpu.check_part("part", part, batch, torch.device("cpu"), "eager", 1)
    assert [(check.name, check.passed) for check in checks] == [("part", True), ("part, compiled", False)]


@pytest.mark.parametrize(
    "change", [{"boxes": [[0, 0, 4, 4], [5, 5, 7, 9]]}, {"labels": [0, 0]}, {"scores": [0.9, 0.4]}]
)
def test_other_predictions_are_noticed(change):
    expected = Objects(boxes=[[0, 0, 4, 4], [5, 5, 9, 9]], labels=[0, 1], scores=[0.9, 0.5], width=9, height=9)
    assert gpu.share_that_differs([expected[::-1]], [expected]) == 0
    assert gpu.share_that_differs([expected.replace(**change)], [expected]) == 0.5
