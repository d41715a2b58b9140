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
from itertools import count, islice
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


def load_data(path: Path | None, settings: Settings) -> list[readers.Annotations]:
    if path:
        return [readers.read(path, split=split) for split in (settings.train_split, settings.test_split)]
    counts = (settings.scene_count, min(settings.scene_count, 200))
    return [scenes.generate(n, size=settings.scene_size, kind=settings.scenes, seed=i) for i, n in enumerate(counts)]


def batches(dataset: TokenDataset, settings: Settings, first_step: int, rank: int, world: int) -> Iterator[Any]:
    """Endless batches from `first_step` on: the same ones whether or not the run was interrupted."""
    sampler = DistributedSampler(dataset, world, rank, seed=settings.seed)
    size = min(settings.batch_size, len(sampler))
    first_epoch, done = divmod(first_step, len(sampler) // size)
    for epoch in count(first_epoch):
        sampler.set_epoch(epoch)
        dataset.set_epoch(epoch)
        left = list(sampler)[done * size :] if epoch == first_epoch else list(sampler)
        yield from DataLoader(
            dataset, size, sampler=left, drop_last=True, collate_fn=dataset.collate, num_workers=settings.workers
        )


def train(model: Pix2Seq, dataset: TokenDataset, settings: Settings, checkpoint: Path, stop_at: int) -> None:
    rank, world = (distributed.get_rank(), distributed.get_world_size()) if distributed.is_initialized() else (0, 1)
    device = next(model.parameters()).device
    optimizer = torch.optim.AdamW(model.parameters(), betas=(0.9, 0.98), weight_decay=0.05, fused=True)
    done = 0
    if checkpoint.exists():
        saved = torch.load(checkpoint, map_location=device)
        if (
            saved["settings"] != asdict(settings)
            or p2s.Tokenizer.load(checkpoint.with_name("tokenizer.json")) != model.tok
        ):
            raise ValueError(f"{checkpoint} was made with other settings. Choose another --out.")
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        done = saved["step"]
    elif rank == 0:
        model.tok.save(checkpoint.with_name("tokenizer.json"))

    network = torch.nn.parallel.DistributedDataParallel(model) if world > 1 else model
    started, losses = time.monotonic(), []
    for step, batch in enumerate(
        islice(batches(dataset, settings, done, rank, world), max(stop_at - done, 0)), done + 1
    ):
        images, inputs, targets, weights = (batch[key].to(device) for key in ("images", "inputs", "targets", "weights"))
        loss = token_loss(network(images, inputs), targets, weights, tok=model.tok, soft_bins=settings.soft_bins)
        progress = step / settings.steps  # a short warm-up, a plateau, and a linear fall
        optimizer.param_groups[0]["lr"] = settings.learning_rate * min(progress / 0.04, 1, (1.005 - progress) / 0.4)
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        losses.append(loss.detach())
        if rank == 0 and (step % 100 == 0 or step == stop_at):
            mean = torch.stack(losses[-100:]).mean()
            print(f"step {step}/{settings.steps}  loss {mean:.3f}  {time.monotonic() - started:.0f} s", flush=True)
            state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
            torch.save({**state, "step": step, "settings": asdict(settings)}, checkpoint.with_suffix(".partial"))
            checkpoint.with_suffix(".partial").replace(checkpoint)


def predict(model: Pix2Seq, dataset: TokenDataset, min_objects: int = 0) -> list[p2s.Objects]:
    """Scored objects for each image, in its original pixels."""
    model.eval()
    predictions = []
    for batch in DataLoader(dataset, 32, collate_fn=dataset.collate):
        ids, logits = model.generate(batch["images"].to(next(model.parameters()).device), min_objects)
        decoded = p2s.decode_scored(model.tok, ids, logits, width=1, height=1)
        for index, found in zip(batch["indices"].tolist(), decoded, strict=True):
            truth = dataset.annotations[index]
            predictions.append(dataset.augment.restore(found, width=truth.width, height=truth.height))
    return predictions


def run(arguments: argparse.Namespace) -> None:
    config = Config(arguments.config)
    changes = {key: json.loads(value) for key, _, value in (item.partition("=") for item in arguments.set)}
    written = Settings(**config.train | changes)  # refuses unknown keys
    settings = msgspec.convert(asdict(written), Settings, strict=False)  # YAML reads 1e-3 as text
    training, testing = load_data(arguments.data, settings)
    dataset = config.dataset(training, seed=settings.seed)

    device = torch.device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if torch.cuda.is_available() else "cpu")
    if "RANK" in os.environ:
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    torch.manual_seed(settings.seed)
    model = Pix2Seq(dataset.tok, settings.max_tokens, settings.dim, settings.layers, settings.plain_embedding).to(
        device
    )
    train(model, dataset, settings, arguments.out / "checkpoint.pt", min(arguments.stop_at, settings.steps))
    if distributed.is_initialized():
        distributed.destroy_process_group()

    if os.environ.get("RANK", "0") == "0":
        results = coco.results(predict(model, config.dataset(testing, training=False), settings.min_objects), testing)
        metrics = coco.evaluate(testing, results)
        (arguments.out / "predictions.json").write_text(json.dumps(results))
        (arguments.out / "metrics.json").write_text(json.dumps(metrics, indent=2))
        print(
            f"{metrics['task']} on {len(testing)} held-out images: AP {metrics['ap']:.3f}, AP50 {metrics['ap50']:.3f}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("config", type=Path)
    parser.add_argument("--data", type=Path, help="a dataset with splits; without it, generated scenes")
    parser.add_argument("--out", type=Path, required=True, help="the folder for checkpoint, predictions and metrics")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=JSON", help="change a train setting")
    parser.add_argument("--stop-at", type=int, default=math.inf, metavar="STEP", help="stop early, to resume later")
    try:
        run(parser.parse_args())
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")
