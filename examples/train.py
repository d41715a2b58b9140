"""Train a small Pix2Seq model, and score it on held-out images.

    python examples/train.py configs/scenes_boxes.yaml --out runs/boxes
    torchrun --nproc-per-node 2 examples/train.py configs/bccd.yaml --data bccd --out runs/bccd

Run the same command again to resume.
"""

import argparse
import json
import math
import os
import sys
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from itertools import count
from pathlib import Path
from typing import Any

import msgspec
import torch
from model import Pix2Seq
from torch import distributed
from torch.utils.data import DataLoader, DistributedSampler

import pix2seq_tok as p2s
from pix2seq_tok import coco, readers, scenes
from pix2seq_tok.data import Config, TokenDataset
from pix2seq_tok.nn import token_loss

CHECKPOINT_EVERY = 100  # steps
WARM_UP = 0.04  # the share of the steps in which the learning rate rises
COOL_DOWN = 0.4  # the share in which it falls
VALIDATION_SCENES = 200


@dataclass
class Settings:
    """The `train` section of a config."""

    steps: int = 1000
    batch_size: int = 16  # for each process
    learning_rate: float = 1e-3
    soft_bins: float = 1.0
    dim: int = 128
    layers: int = 3
    max_tokens: int = 256
    min_objects: int = 0
    plain_embedding: bool = False
    workers: int = 0
    seed: int = 0
    train_split: str = "train"
    test_split: str = "val"
    scenes: str = "mixed"  # without --data: their kind, size and number
    scene_size: int = 96
    scene_count: int = 4000


def read_settings(config: Config, changes: list[str]) -> Settings:
    """The config's settings, with each KEY=JSON of `changes`."""
    values = dict(config.train)
    for change in changes:
        key, _, value = change.partition("=")
        values[key] = json.loads(value)
    unknown = values.keys() - asdict(Settings()).keys()
    if unknown:
        raise ValueError(f"There is no setting {min(unknown)!r}. There are: {', '.join(asdict(Settings()))}.")
    return msgspec.convert(values, Settings, strict=False)  # YAML reads 1e-3 as text


def load_data(path: Path | None, settings: Settings) -> tuple[p2s.Annotations, p2s.Annotations]:
    """The training images, and the held-out ones."""
    if path:
        return readers.read(path, split=settings.train_split), readers.read(path, split=settings.test_split)
    options = {"size": settings.scene_size, "kind": settings.scenes}
    training = scenes.generate(settings.scene_count, seed=0, **options)
    held_out = scenes.generate(min(settings.scene_count, VALIDATION_SCENES), seed=1, **options)
    return training, held_out


def batches(dataset: TokenDataset, settings: Settings, first_step: int, rank: int, world_size: int) -> Iterator[Any]:
    """Endless batches from `first_step` on: the same ones whether or not the run was interrupted."""
    sampler = DistributedSampler(dataset, world_size, rank, seed=settings.seed)
    batch_size = min(settings.batch_size, len(sampler))
    first_epoch, batches_done = divmod(first_step, len(sampler) // batch_size)
    for epoch in count(first_epoch):
        sampler.set_epoch(epoch)
        dataset.set_epoch(epoch)
        indices = list(sampler)
        if epoch == first_epoch:
            indices = indices[batches_done * batch_size :]
        yield from DataLoader(
            dataset,
            batch_size,
            sampler=indices,
            drop_last=True,
            collate_fn=dataset.collate,
            num_workers=settings.workers,
        )


def learning_rate(step: int, settings: Settings) -> float:
    """A short warm-up, a plateau, and a linear fall to just above 0."""
    progress = step / settings.steps
    return settings.learning_rate * min(progress / WARM_UP, 1, (1.005 - progress) / COOL_DOWN)


def save(checkpoint: Path, model: Pix2Seq, optimizer: torch.optim.Optimizer, settings: Settings, step: int) -> None:
    state = {
        "model": model.state_dict(),
        "optimizer": optimizer.state_dict(),
        "step": step,
        "settings": asdict(settings),
    }
    partial = checkpoint.with_suffix(".partial")  # an interrupted save leaves the last checkpoint whole
    torch.save(state, partial)
    partial.replace(checkpoint)


def resume(checkpoint: Path, model: Pix2Seq, optimizer: torch.optim.Optimizer, settings: Settings) -> int:
    """Load the checkpoint, and return the number of steps that it has done."""
    saved = torch.load(checkpoint, map_location="cpu")
    saved_tok = p2s.Tokenizer.load(checkpoint.with_name("tokenizer.json"))
    if saved["settings"] != asdict(settings) or saved_tok != model.tok:
        raise ValueError(f"{checkpoint} was made with other settings. Choose another --out.")
    model.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    return saved["step"]


def train(model: Pix2Seq, dataset: TokenDataset, settings: Settings, checkpoint: Path, stop_at: int) -> None:
    rank = distributed.get_rank() if distributed.is_initialized() else 0
    world_size = distributed.get_world_size() if distributed.is_initialized() else 1
    device = next(model.parameters()).device
    optimizer = torch.optim.AdamW(model.parameters(), betas=(0.9, 0.98), weight_decay=0.05, fused=True)
    steps_done = 0
    if checkpoint.exists():
        steps_done = resume(checkpoint, model, optimizer, settings)
    elif rank == 0:
        model.tok.save(checkpoint.with_name("tokenizer.json"))

    network = torch.nn.parallel.DistributedDataParallel(model) if world_size > 1 else model
    started = time.monotonic()
    losses = []
    steps = range(steps_done + 1, stop_at + 1)
    for step, batch in zip(steps, batches(dataset, settings, steps_done, rank, world_size), strict=False):
        batch = {name: tensor.to(device) for name, tensor in batch.items()}
        logits = network(batch["images"], batch["inputs"])
        loss = token_loss(logits, batch["targets"], batch["weights"], tok=model.tok, soft_bins=settings.soft_bins)
        optimizer.param_groups[0]["lr"] = learning_rate(step, settings)
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        losses.append(loss.detach())
        if rank == 0 and (step % CHECKPOINT_EVERY == 0 or step == stop_at):
            mean_loss = torch.stack(losses[-CHECKPOINT_EVERY:]).mean()
            print(f"step {step}/{settings.steps}  loss {mean_loss:.3f}  {time.monotonic() - started:.0f} s", flush=True)
            save(checkpoint, model, optimizer, settings, step)


def predict(model: Pix2Seq, dataset: TokenDataset, min_objects: int = 0) -> list[p2s.Objects]:
    """Scored objects for each image, in its original pixels."""
    model.eval()
    device = next(model.parameters()).device
    predictions = []
    for batch in DataLoader(dataset, 32, collate_fn=dataset.collate):
        decoded = model.predict(batch["images"].to(device), min_objects)
        for index, objects in zip(batch["indices"].tolist(), decoded, strict=True):
            truth = dataset.annotations[index]
            predictions.append(dataset.augment.restore(objects, width=truth.width, height=truth.height))
    return predictions


def run(arguments: argparse.Namespace) -> None:
    config = Config(arguments.config)
    settings = read_settings(config, arguments.set)
    training, held_out = load_data(arguments.data, settings)
    dataset = config.dataset(training, seed=settings.seed)

    device = torch.device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if torch.cuda.is_available() else "cpu")
    if "RANK" in os.environ:
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    torch.manual_seed(settings.seed)
    model = Pix2Seq(dataset.tok, settings.max_tokens, settings.dim, settings.layers, settings.plain_embedding)
    model.to(device)
    train(model, dataset, settings, arguments.out / "checkpoint.pt", min(arguments.stop_at, settings.steps))
    if distributed.is_initialized():
        distributed.destroy_process_group()
    if os.environ.get("RANK", "0") != "0":
        return

    predictions = predict(model, config.dataset(held_out, training=False), settings.min_objects)
    results = coco.results(predictions, held_out)
    metrics = p2s.metrics.evaluate(held_out, predictions, task=dataset.task.name).as_dict()
    (arguments.out / "predictions.json").write_text(json.dumps(results))
    (arguments.out / "metrics.json").write_text(json.dumps(metrics, indent=2))
    print(f"{metrics['task']} on {len(held_out)} held-out images: AP {metrics['ap']:.3f}, AP50 {metrics['ap50']:.3f}")


def main(words: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("config", type=Path)
    parser.add_argument("--data", type=Path, help="a dataset with splits; without it, generated scenes")
    parser.add_argument("--out", type=Path, required=True, help="the folder for checkpoint, predictions and metrics")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=JSON", help="change a train setting")
    parser.add_argument("--stop-at", type=int, default=math.inf, metavar="STEP", help="stop early, to resume later")
    try:
        run(parser.parse_args(words))
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main(sys.argv[1:])
