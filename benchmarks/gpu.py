"""Check the torch parts and the packaged model on a GPU against the CPU's results, and time both.

    python -m benchmarks.gpu [--device cuda] [--compile inductor]

It needs no download. The exit status is 1 if a result differs, or if a part waits for a CUDA device.
"""

import argparse
import copy
import json
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

import pix2seq_tok as p2s
from pix2seq_tok.nn import PointerHead, TokenEmbedding, token_loss

DIM = 64
CELLS = 16  # along each side of the feature map
IMAGE_SIZE = 64
PART_TOLERANCE = 1e-3  # as a share of a result's largest value
TRAINING_TOLERANCE = 0.1  # rounding grows with each step, and dropout draws other numbers on a GPU
PREDICTION_TOLERANCE = 0.1  # the share of objects that may differ, as rounding can tip a token
BEST_OBJECTS = 5  # of each image, which are compared
SCORE_TOLERANCE = 0.02


class Check(NamedTuple):
    name: str
    difference: float
    tolerance: float
    cpu_seconds: float
    device_seconds: float

    @property
    def passed(self) -> bool:
        return self.difference <= self.tolerance  # NaN fails

    def __str__(self) -> str:
        return (
            f"{self.name:26}{'ok' if self.passed else 'FAILED':8}{self.difference:12.1e}{self.tolerance:10.0e}"
            f"{self.cpu_seconds * 1e3:12.2f}{self.device_seconds * 1e3:12.2f}"
        )


class Part(nn.Module):
    """A function of a batch, with the module whose weights it uses."""

    def __init__(self, function: Callable[[Any, dict[str, Tensor]], Tensor], module: nn.Module | None = None) -> None:
        super().__init__()
        self.function = function
        self.module = module

    def forward(self, batch: dict[str, Tensor]) -> Tensor:
        return self.function(self.module, batch)


def parts(tok: p2s.Tokenizer, length: int) -> dict[str, Part]:
    grammar = p2s.LogitsProcessor(tok, max_new_tokens=length + 16, min_objects=1, max_vertices=32, max_repeats=2)

    def loss(_: None, batch: dict[str, Tensor]) -> Tensor:
        return token_loss(batch["logits"], batch["targets"], batch["weights"], tok=tok, soft_bins=1.0)

    def embedding(module: TokenEmbedding, batch: dict[str, Tensor]) -> Tensor:
        return module.logits(module(batch["ids"]) + batch["hidden"], batch["ids"])

    def pointer(head: PointerHead, batch: dict[str, Tensor]) -> Tensor:
        hidden = batch["hidden"] + head.glimpse(batch["features"], batch["ids"])
        return head(hidden, batch["features"], batch["ids"])

    def mask(_: None, batch: dict[str, Tensor]) -> Tensor:
        steps = range(1, length, max(length // 3, 1))
        masked = [grammar(batch["ids"][:, :step], batch["logits"][:, step]) for step in steps]
        return torch.stack(masked).nan_to_num(neginf=-10.0)

    return {
        "loss": Part(loss),
        "embedding": Part(embedding, TokenEmbedding(tok, DIM)),
        "pointer head": Part(pointer, PointerHead(tok, DIM)),
        "grammar": Part(mask),
    }


def random_batch(tok: p2s.Tokenizer, rows: int) -> dict[str, Tensor]:
    """True sequences, with random logits, decoder states and features."""
    sequences = p2s.training_batch(tok, p2s.scenes.generate(rows, size=IMAGE_SIZE), seeds=range(rows))
    length = sequences.inputs.shape[1]
    return {
        "ids": torch.from_numpy(sequences.inputs),
        "targets": torch.from_numpy(sequences.targets),
        "weights": torch.from_numpy(sequences.weights),
        "logits": torch.randn(rows, length, tok.vocab_size),
        "hidden": torch.randn(rows, length, DIM),
        "features": torch.randn(rows, DIM, CELLS, CELLS),
    }


def forward_and_backward(part: Callable[..., Tensor], batch: dict[str, Tensor]) -> list[Tensor]:
    """The output, and the gradient of each float input that it depends on."""
    inputs = {name: batch[name].detach().requires_grad_() for name in ("logits", "hidden", "features")}
    output = part(batch | inputs)
    gradients = torch.autograd.grad(output.square().mean(), list(inputs.values()), allow_unused=True)
    return [output.detach(), *(gradient for gradient in gradients if gradient is not None)]


def timed(job: Callable[[], Any], device: torch.device, repeats: int = 1) -> tuple[Any, float]:
    """The job's result, and its least time in seconds with the device's queue emptied."""
    times = []
    for _ in range(repeats):
        torch.get_device_module(device).synchronize()
        start = time.perf_counter()
        result = job()
        torch.get_device_module(device).synchronize()
        times.append(time.perf_counter() - start)
    return result, min(times)


@contextmanager
def no_waiting(device: torch.device) -> Iterator[None]:
    """On CUDA, an operation that waits for the device raises."""
    if device.type == "cuda":
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        if device.type == "cuda":
            torch.cuda.set_sync_debug_mode("default")


def relative_difference(results: list[Tensor], expected: list[Tensor]) -> float:
    pairs = zip(results, expected, strict=True)
    return float(np.max([((result.cpu() - truth).abs().max() / truth.abs().max()).item() for result, truth in pairs]))


def check_part(
    name: str, part: Part, batch: dict[str, Tensor], device: torch.device, backend: str | None, repeats: int
) -> Iterator[Check]:
    expected, cpu_seconds = timed(lambda: forward_and_backward(part, batch), torch.device("cpu"), repeats)
    moved = copy.deepcopy(part).to(device)
    moved_batch = {key: tensor.to(device) for key, tensor in batch.items()}
    forms: dict[str, Callable[..., Tensor]] = {name: moved}
    if backend:
        forms[f"{name}, compiled"] = torch.compile(moved, backend=backend, fullgraph=True, dynamic=False)
    for title, form in forms.items():
        forward_and_backward(form, moved_batch)  # the first call compiles
        with no_waiting(device):
            form(moved_batch)
        results, seconds = timed(lambda form=form: forward_and_backward(form, moved_batch), device, repeats)
        yield Check(title, relative_difference(results, expected), PART_TOLERANCE, cpu_seconds, seconds)


def check_parts(device: torch.device, backend: str | None, rows: int, repeats: int) -> Iterator[Check]:
    torch.manual_seed(0)
    tok = p2s.Tokenizer([p2s.Box(), p2s.Polygon(), p2s.Label()], bins=128, num_classes=4)
    batch = random_batch(tok, rows)
    for name, part in parts(tok, batch["ids"].shape[1]).items():
        yield from check_part(name, part, batch, device, backend, repeats)


def final_loss(scenes: p2s.Annotations, run: Path, device: torch.device, steps: int) -> float:
    """Train, and return the mean loss of the last quarter of the steps."""
    config = {
        "train": {"image_size": [IMAGE_SIZE] * 2, "batch_size": 4, "dim": 32, "checks": 1, "precision": "float32"}
    }
    p2s.model.train(
        scenes, run, task="boxes", config=config, encoder="none", steps=steps, device=device, report=lambda line: None
    )
    losses = json.loads((run / "history.json").read_text())["losses"]
    return float(np.mean(losses[-max(steps // 4, 1) :]))


def share_that_differs(predictions: list[p2s.Objects], expected: list[p2s.Objects]) -> float:
    """Of each image's best expected objects, the share that no prediction equals in position, class and score."""
    found = 0
    total = 0
    for predicted, reference in zip(predictions, expected, strict=True):
        best = reference[np.argsort(-reference.scores)[:BEST_OBJECTS]]
        total += len(best)
        for box, label, score in zip(best.boxes, best.labels, best.scores, strict=True):
            same_box = np.abs(predicted.boxes - box).max(axis=1) <= 1  # pixels
            found += np.any(same_box & (predicted.labels == label) & (abs(predicted.scores - score) <= SCORE_TOLERANCE))
    return 1 - found / total if total else float("nan")


def check_model(device: torch.device, rows: int, steps: int) -> Iterator[Check]:
    cpu = torch.device("cpu")
    scenes = p2s.scenes.generate(4 * rows, size=IMAGE_SIZE)
    with tempfile.TemporaryDirectory() as folder:
        final_loss(scenes, Path(folder, "warm-up"), device, 1)  # so that neither time holds imports and compiling
        expected_loss, cpu_seconds = timed(lambda: final_loss(scenes, Path(folder, "cpu"), cpu, steps), cpu)
        loss, seconds = timed(lambda: final_loss(scenes, Path(folder, "device"), device, steps), device)
        yield Check("train", abs(loss / expected_loss - 1), TRAINING_TOLERANCE, cpu_seconds, seconds)

        # Both devices get the weights that were trained on the device, so that only the prediction differs.
        on_cpu = p2s.model.load(Path(folder, "device"), device=cpu)
        on_device = p2s.model.load(Path(folder, "device"), device=device)
    images = [scenes.image(i) for i in range(rows)]
    expected, cpu_seconds = timed(lambda: on_cpu.predict(images, min_score=0), cpu, repeats=2)
    predictions, seconds = timed(lambda: on_device.predict(images, min_score=0), device, repeats=2)
    yield Check("predict", share_that_differs(predictions, expected), PREDICTION_TOLERANCE, cpu_seconds, seconds)


def main(words: list[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", help='such as "cuda:1" or "mps"; by default the GPU')
    parser.add_argument("--compile", default="inductor", metavar="BACKEND", help='of torch.compile, or "none"')
    parser.add_argument("--rows", type=int, default=16, help="images in a batch")
    parser.add_argument("--steps", type=int, default=100, help="of training")
    parser.add_argument("--repeats", type=int, default=10, help="of each part, of which the quickest counts")
    arguments = parser.parse_args(words)
    if arguments.device is None and not torch.accelerator.is_available():
        parser.error("torch finds no GPU. To try this command without one, pass --device cpu.")
    device = torch.device(arguments.device or torch.accelerator.current_accelerator())
    if device.type == "cuda":
        torch.cuda.set_device(device.index or 0)
        torch.backends.cudnn.allow_tf32 = False  # it rounds far more than the CPU does

    name = torch.cuda.get_device_name(device) if device.type == "cuda" else str(device)
    print(f"torch {torch.__version__} on {name}, against {torch.get_num_threads()} CPU thread(s)")
    print(f"{'':34}{'difference':>12}{'allowed':>10}{'CPU ms':>12}{'device ms':>12}")
    backend = None if arguments.compile == "none" else arguments.compile
    part_checks = check_parts(device, backend, arguments.rows, arguments.repeats)
    passed = True
    for check in chain(part_checks, check_model(device, arguments.rows, arguments.steps)):
        print(check, flush=True)
        passed = passed and check.passed
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
