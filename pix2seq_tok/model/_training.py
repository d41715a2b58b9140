"""The training loop."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
import torch
from rich.console import Console
from rich.progress import track
from torch import distributed

from ..geo import Scaling
from ..readers import Annotations
from . import _checks as checks
from . import _data as data
from . import _run as run
from ._encoder import UNTRAINED, Encoder, described, pretrained
from ._network import Network
from ._plan import Plan, make_plan
from ._settings import checked_train, read_config
from ._tiles import divide_crops

CONFIG, HISTORY, STATE = "config.yaml", "history.json", "resume.safetensors"
FILES = (run.LAST, run.BEST, STATE, run.TOKENIZER, CONFIG, HISTORY, checks.CURVES, checks.PICTURES, run.DESCRIPTION)
_SAVE_SECONDS = 30
_SETTLED = 0.9  # the share of the steps after which the normalization is fixed
_MOST_SHRUNK = 4
Place = str | os.PathLike[str]


class _History(msgspec.Struct):
    losses: list[float] = []
    checks: list[dict[str, Any]] = []
    cpu_seconds: float = 0.0


def train(
    dataset: Annotations | Place,
    out: Place,
    *,
    task: str | None = None,
    split: str | None = None,
    images: Place | None = None,
    validation: Annotations | None = None,
    config: Place | None = None,
    steps: int | None = None,
    seed: int | None = None,
    encoder: Place | None = None,
    tile: int | None = None,
    bands: Sequence[int] | None = None,
    overwrite: bool = False,
    report: Callable[[str], object] = print,
) -> run.Model:
    """Train on a dataset or its path, write the run to the folder `out`, and return the best model.

    What neither the arguments nor the `config` file set is chosen from the data, and told to `report` line by line.
    With `tile` it learns from crops of that many pixels. `bands`, from 1, are a raster's red, green and blue.
    The same call resumes a run that was stopped. A finished or different run is replaced only with `overwrite`.
    """
    folder, given = Path(out), read_config(Path(config)) if config else {}
    asked: dict[str, Any] = {"steps": steps, "seed": seed, "encoder": encoder and os.fspath(encoder)}
    asked |= {"tile": tile, "bands": None if bands is None else list(bands)}
    given["train"] = given.get("train", {}) | {key: value for key, value in asked.items() if value is not None}
    resumed = _unfinished(folder, overwrite)

    training, own_validation = data.read(dataset, split, images, outlines=task in (None, "polygons"))
    settings, validation = checked_train(given), own_validation if validation is None else validation
    scaling = resumed.scaling if resumed else Scaling.of(training.image_paths, bands=settings.bands)
    parts = divide_crops(training, validation, settings.seed, settings.tile, scaling)
    plan = make_plan(*parts, task, given)
    if resumed and resumed.fingerprint != plan.fingerprint:
        raise ValueError(f"{folder} holds a run with other data or settings. Choose another --out, or --overwrite.")

    with _processes() as (device, rank, world), torch.random.fork_rng(devices=[]):
        say = report if rank == 0 else lambda _: None
        settings, half = plan.settings, plan.settings.precision == "auto" and _has_bfloat16(device)
        passes = settings.steps * settings.batch_size * world / len(parts[0])
        for line in plan.summary:
            say(line)
        if settings.tile:
            say(f"Tiles: the images above are crops of {settings.tile} px, from {len(training)} whole ones")
        elif (shrunk := min(objects.width for objects in training) / settings.image_size[0]) > _MOST_SHRUNK:
            say(f"Images are shrunk {shrunk:.0f} times or more. If objects are small, pass --tile 224")
        if scaling:
            say(f"Scaling: {scaling}")
        say(f"Encoder: {settings.encoder}, in {'bfloat16' if half else 'float32'} on {device}")
        say(f"Steps: {settings.steps} of {settings.batch_size * world} images, or {passes:.1f} passes over the data")
        _open_all(plan, rank)

        torch.manual_seed(settings.seed)
        backbone = described(resumed.encoder) if resumed and (folder / STATE).exists() else None
        backbone = backbone or pretrained(settings.encoder, settings.stages)
        eyes = Encoder(backbone, settings.dim, 0 if settings.encoder == UNTRAINED else settings.frozen_stages)
        network = Network(plan.tok, eyes, settings.dim, settings.layers, half)
        description = run.Description(
            task=plan.task,
            class_names=training.class_names,
            category_ids=training.category_ids,
            skeleton=training.skeleton,
            settings=settings,
            encoder=msgspec.json.decode(backbone.config.to_json_string(use_diff=False)),
            fingerprint=plan.fingerprint,
            scaling=scaling,
        )
        if world > 1:
            distributed.barrier()  # every process has looked at the folder
        if rank == 0 and not (resumed and (folder / STATE).exists()):
            _begin(folder, plan, description)
        if world > 1:
            distributed.barrier()
        _fit(run.placed(network, device), description, plan, folder, rank, world, say)
        if world > 1:
            distributed.barrier()
    return run.load(folder, device=device)


def _fit(
    network: Network,
    description: run.Description,
    plan: Plan,
    folder: Path,
    rank: int,
    world: int,
    say: Callable[[str], object],
) -> None:
    settings, device = plan.settings, next(network.parameters()).device
    weights = {name: weight for name, weight in network.named_parameters() if weight.requires_grad}
    groups = [[w for name, w in weights.items() if (".backbone." in name) == inside] for inside in (True, False)]
    rates = (1 if settings.encoder == UNTRAINED else settings.encoder_rate, 1)
    optimizer = torch.optim.AdamW([{"params": g} for g in groups], betas=(0.9, 0.98), weight_decay=0.05, fused=True)
    history = _restore(folder, network, optimizer) if (folder / STATE).exists() else _History()
    if done := len(history.losses):
        say(f"Resuming after step {done}")

    shared = torch.nn.parallel.DistributedDataParallel(network, find_unused_parameters=True) if world > 1 else network
    workers = (0 if device.type == "cpu" else 4) if settings.workers is None else settings.workers
    numbers = range(done * world + rank, settings.steps * world, world)
    loader = torch.utils.data.DataLoader(plan.batches, None, sampler=numbers, num_workers=workers)
    check_steps = {settings.steps * (i + 1) // settings.checks for i in range(settings.checks)}
    cpu_before = history.cpu_seconds - time.process_time()
    started = saved = time.monotonic()
    for step, batch in enumerate(_shown(loader, "Training", rank), done + 1):
        torch.manual_seed(settings.seed << 31 | numbers[step - done - 1])
        shared.train()
        if step > _SETTLED * settings.steps:
            network.encoder.eval()  # a small batch's statistics are not those that it will predict with
        loss = shared(*(tensor.to(device) for tensor in batch))
        if not loss.isfinite():
            raise ValueError(f"The loss is {loss.item()} at step {step}. Lower the config's learning_rate.")
        # A short warm-up, a plateau, and a long linear fall.
        share = min(step / (0.05 * settings.steps), 1, (settings.steps + 1 - step) / (0.7 * settings.steps))
        for group, rate in zip(optimizer.param_groups, rates, strict=True):
            group["lr"] = settings.learning_rate * rate * share
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(weights.values(), 1.0, foreach=True)
        optimizer.step()
        history.losses.append(round(loss.item(), 4))
        history.cpu_seconds = round(cpu_before + time.process_time(), 1)

        if rank == 0 and step in check_steps:
            figures = _check(run.Model(network, description), network, plan, folder, history)
            left = (time.monotonic() - started) / (step - done) * (settings.steps - step)
            say(f"Step {step}: {figures}" + (f"; {left / 60:.1f} min left" if left else ""))
        if rank == 0 and step < settings.steps and (step in check_steps or time.monotonic() > saved + _SAVE_SECONDS):
            _save(folder, network, optimizer, history)
            saved = time.monotonic()
    if rank == 0:
        run.write_tensors(folder / run.LAST, network.state_dict())  # which marks the run as finished
        (folder / STATE).unlink(missing_ok=True)


def _check(model: run.Model, network: Network, plan: Plan, folder: Path, history: _History) -> str:
    """Score the held-out images, and keep the weights if none did better."""
    figures, found = checks.check(model, plan.validation)
    score = next(iter(figures.values()), 0)
    if all(score >= earlier["score"] for earlier in history.checks):
        run.write_tensors(folder / run.BEST, network.state_dict())
        checks.draw_pictures(folder, model, plan.validation, found)
    step = len(history.losses)
    history.checks.append({"step": step, "cpu_seconds": history.cpu_seconds, "score": score, "figures": figures})
    run.write(folder / HISTORY, msgspec.json.encode(history))
    checks.draw_curves(folder, history.losses, history.checks)
    return ", ".join(f"{name} {value:.3f}" for name, value in {"loss": history.losses[-1], **figures}.items())


def _unfinished(folder: Path, overwrite: bool) -> run.Description | None:
    """The run to resume, if there is one. Only a run is ever replaced, and only when that is asked for."""
    if not (folder / run.DESCRIPTION).exists():
        if taken := [name for name in FILES if (folder / name).exists()]:
            raise FileExistsError(
                f"{folder / taken[0]} would be replaced, and is no part of a run. Choose another --out."
            )
        return None
    description = run.read_description(folder)
    if (folder / run.LAST).exists() and not overwrite:
        raise FileExistsError(f"{folder} holds a finished run. Choose another --out, or replace it with --overwrite.")
    return None if overwrite else description


def _begin(folder: Path, plan: Plan, description: run.Description) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for file in (*(folder / name for name in FILES), *(folder / checks.PICTURES).glob("[0-9].jpg")):
        if file.is_file() and file.name != run.DESCRIPTION:
            file.unlink()
    run.write(folder / run.DESCRIPTION, msgspec.json.format(msgspec.json.encode(description)))
    run.write(folder / CONFIG, plan.config.encode())
    plan.tok.save(folder / run.TOKENIZER)


def _save(folder: Path, network: Network, optimizer: torch.optim.Optimizer, history: _History) -> None:
    """One file, so that its parts always belong to the same step."""
    moments = optimizer.state_dict()["state"]
    tensors = {f"optimizer/{i}/{key}": value for i, state in moments.items() for key, value in state.items()}
    tensors["history"] = torch.frombuffer(bytearray(msgspec.json.encode(history)), dtype=torch.uint8)
    run.write_tensors(folder / STATE, network.state_dict() | tensors)


def _restore(folder: Path, network: Network, optimizer: torch.optim.Optimizer) -> _History:
    tensors, state = run.read_tensors(folder / STATE), optimizer.state_dict()
    history = msgspec.json.decode(tensors.pop("history").numpy().tobytes(), type=_History)
    weights = [weight for group in optimizer.param_groups for weight in group["params"]]
    for name in [name for name in tensors if name.startswith("optimizer/")]:
        (_, number, key), value = name.split("/"), tensors.pop(name)
        # The fused optimizer needs each moment laid out in memory as its weight is.
        value = value if key == "step" else torch.empty_like(weights[int(number)]).copy_(value)
        state["state"].setdefault(int(number), {})[key] = value
    network.load_state_dict(tensors)
    optimizer.load_state_dict(state)
    return history


def _open_all(plan: Plan, rank: int) -> None:
    """An image that is missing or corrupt stops the run now, and not an hour into it."""
    for row in _shown(range(len(plan.batches.annotations)), "Reading images", rank):
        plan.batches.shrunk(row)
    for row in range(len(plan.validation)):
        plan.validation.image(row)
    plan.batches[0]


def _shown(items: Any, title: str, rank: int) -> Any:
    console = Console(stderr=True)
    return track(items, title, console=console, transient=True, disable=rank > 0 or not console.is_terminal)


@contextmanager
def _processes() -> Iterator[tuple[torch.device, int, int]]:
    """This process's device and rank, and how many processes torchrun started."""
    device = torch.device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if torch.cuda.is_available() else "cpu")
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if joins := int(os.environ.get("WORLD_SIZE", 1)) > 1 and not distributed.is_initialized():
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield (
            (device, distributed.get_rank(), distributed.get_world_size())
            if distributed.is_initialized()
            else (device, 0, 1)
        )
    finally:
        if joins:
            distributed.destroy_process_group()


def _has_bfloat16(device: torch.device) -> bool:
    """In hardware: emulated, it is several times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    abilities: dict[str, bool] = getattr(torch.cpu, "get_capabilities", dict)()
    return bool(abilities.get("avx512_bf16"))
