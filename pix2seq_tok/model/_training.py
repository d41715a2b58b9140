"""`train`: from a dataset to a run's folder."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import torch
from torch import distributed

from .. import readers
from .._base.files import PathLike
from .._base.outputs import Guard
from ..columns import Annotations
from . import _budget as budget
from . import _folder as files
from ._batches import Batches
from ._device import choose_device, is_half
from ._encoder import Encoder, build_backbone, load_backbone
from ._loop import Trainer, loss_of
from ._model import Model, load
from ._network import Network
from ._plan import Data, RunPlan, at_most, divide, fingerprint, make_plan
from ._settings import read_config, settings_from
from ._transfer import inherited, transfer
from ._validation import Validation

_BUDGETS = ("steps", "epochs", "minutes")
_VALIDATION_CACHE = 0.2  # its share of the cache


@dataclass(frozen=True)
class _Processes:
    device: torch.device
    rank: int
    count: int

    def wait(self) -> None:
        if self.count > 1:
            distributed.barrier()


def train(
    dataset: Annotations | PathLike,
    out: PathLike,
    *,
    task: str | None = None,
    split: str | None = None,
    images: PathLike | None = None,
    validation: Annotations | PathLike | None = None,
    config: PathLike | Mapping[str, Any] | None = None,
    steps: int | None = None,
    epochs: float | None = None,
    minutes: float | None = None,
    init: PathLike | None = None,
    device: str | torch.device | None = None,
    seed: int | None = None,
    encoder: PathLike | None = None,
    tile: int | None = None,
    bands: Sequence[int] | None = None,
    overwrite: bool = False,
    report: Callable[[str], object] = print,
) -> Model:
    """Train a model. What neither the arguments nor the config set is chosen from the data.

    The same call resumes a run that was stopped.

    Args:
        dataset: A dataset or its path.
        out: The folder of the run.
        task: The geometry to learn. By default it is the richest that describes the dataset.
        split: The split to learn from, or "all". By default it is the training split.
        images: The folder of the images, if they are not in a usual place.
        validation: By default the dataset's validation split, or else a tenth that is held out.
        config: A YAML file or a dict, with only the keys to change.
        steps: The budget, in steps. By default it follows the dataset's size and the device.
        epochs: The budget, in passes over the training images.
        minutes: The budget, in minutes on this machine.
        init: An earlier run to start from. Its classes and its geometry may differ.
        device: Such as "cpu", "cuda" or "mps". By default it is a GPU if there is one.
        seed: Of everything that is random. By default it is 0.
        encoder: A backbone's name on the hub, its folder, or "none".
        tile: Learn from crops of this many pixels, for images that are too large to shrink.
        bands: A raster's red, green and blue bands, counted from 1.
        overwrite: Replace another run in the folder, once this one has weights of its own.
        report: Gets each line about the choices and the progress.

    Returns:
        The model, with the weights that scored best on the validation images.

    Raises:
        ValueError: If the data or the config cannot be used, or the folder holds a stopped run of other ones.
        FileExistsError: If the folder holds a finished run or other files of a run's names, or is being trained in.
    """
    folder = Path(out)
    arguments: dict[str, Any] = {"steps": steps, "epochs": epochs, "minutes": minutes, "seed": seed, "tile": tile}
    arguments |= {"encoder": encoder and os.fspath(encoder), "bands": None if bands is None else list(bands)}
    given = _merged(read_config({} if config is None else config), arguments)
    if not isinstance(config, Mapping):
        Guard(config, overwrite=True).check(folder / files.CONFIG)
    files.refuse_foreign_files(folder, overwrite)
    request = [task, given | {"train": given["train"] | {"workers": None}}, init and os.fspath(init)]
    if init is not None:
        given["train"] = inherited(files.read_description(Path(init)).settings, given["train"])

    masks: Any = "polygons" if task in (None, "polygons") else None
    splits = readers.read_splits(dataset, split=split, images=images, masks=masks, validation=validation)
    data = divide(splits, settings_from(given["train"]))
    with (
        _joined(device) as processes,
        files.locked(folder) if processes.rank == 0 else nullcontext(),
        torch.random.fork_rng(devices=[]),
    ):
        files.refuse_foreign_files(folder, overwrite)  # another run may have ended meanwhile
        digest = fingerprint(data, [*request, processes.count])
        stopped = _stopped_run(folder, data, digest, overwrite)
        plan = make_plan(data, task, stopped[0].config if stopped else given)
        say = report if processes.rank == 0 else lambda line: None
        _run(plan, data, folder, stopped, None if init is None else Path(init), digest, processes, say)
        processes.wait()
    return load(folder, device=processes.device)


def _run(
    plan: RunPlan,
    data: Data,
    folder: Path,
    stopped: tuple[files.State, dict[str, torch.Tensor]] | None,
    init: Path | None,
    digest: str,
    processes: _Processes,
    say: Callable[[str], object],
) -> None:
    settings = plan.settings
    for line in plan.summary:
        say(line)
    torch.manual_seed(settings.seed)
    network = _network(plan, data, stopped[0].description if stopped else None, init, say).placed(processes.device)
    precision = "bfloat16" if is_half(processes.device, settings.precision) else "float32"
    frozen = ", frozen" if network.encoder.cacheable else ""
    say(f"Encoder: {settings.encoder}{frozen}, in {precision} on {processes.device}")

    batches = Batches(plan.views, network.encoder, processes.rank, processes.count)
    paces = [budget.measure(network, batches, loss_of)]
    if processes.count > 1:  # all processes must take the same steps
        distributed.broadcast_object_list(paces)
    (pace,) = paces
    settings.validation_images = settings.validation_images or budget.validation_limit(settings, pace)
    images = at_most(data.validation, settings.validation_images or len(data.validation), settings.seed)
    if len(images) < len(data.validation):
        say(f"To keep to the time, only {len(images)} of the validation images are scored")
    budget.settle(batches, pace, len(images))

    description = files.Description(
        task=plan.task.name,
        class_names=data.training.class_names,
        category_ids=data.training.category_ids,
        skeleton=data.training.skeleton,
        settings=settings,
        encoder=msgspec.json.decode(network.encoder.backbone.config.to_json_string(use_diff=False)),
        scaling=data.scaling,
    )
    train_section = {key: value for key, value in msgspec.to_builtins(settings).items() if value is not None}
    config = msgspec.json.decode(msgspec.json.encode(plan.config | {"train": train_section}))  # of plain types
    state = files.State(description, config, stopped[0].history if stopped else files.History(), digest)
    say(budget.describe(batches, pace, len(images), state.history.progress))

    cache_bytes = settings.cache_gb * 2**30
    validation = Validation(images, plan.task, _VALIDATION_CACHE * cache_bytes)
    trainer = Trainer(network, batches, validation, state, folder, say)
    if stopped:
        description.score_threshold = stopped[0].description.score_threshold
        trainer.restore(stopped[1])
        say(f"Resuming after step {len(state.history.losses)}")
    processes.wait()  # every process has looked at the folder
    if processes.rank == 0 and not (folder / files.BEST).exists():
        files.publish(folder, state, network.tok, None)
    trainer.fit(
        (1 - _VALIDATION_CACHE) * cache_bytes, reserve=len(images) * pace.validation(settings) / settings.checks
    )


def _merged(given: dict[str, Any], arguments: dict[str, Any]) -> dict[str, Any]:
    """The config, with the arguments in place of its keys. A budget replaces the config's whole budget."""
    arguments = {key: value for key, value in arguments.items() if value is not None}
    budgets = [key for key in _BUDGETS if key in arguments]
    if len(budgets) > 1:
        raise ValueError(f"Give one budget, not both {budgets[0]}=N and {budgets[1]}=N.")
    replaced = (*_BUDGETS, "views") if budgets else ()
    train = {key: value for key, value in given.get("train", {}).items() if key not in replaced} | arguments
    settings_from(train)
    return given | {"train": train}


def _stopped_run(
    folder: Path, data: Data, digest: str, overwrite: bool
) -> tuple[files.State, dict[str, torch.Tensor]] | None:
    """The state of the run in the folder, if this call is the one that began it."""
    stopped = files.read_state(folder)
    if stopped is not None:
        state = stopped[0]
        if state.fingerprint == digest:
            return stopped
        if state.fingerprint is None and not overwrite and state.description.class_names == data.training.class_names:
            return stopped
    if not overwrite and (stopped is not None or (folder / files.BEST).exists()):
        raise ValueError(
            f"{folder} holds a run with other data or settings, or with another number of processes. "
            "Choose another folder, or pass overwrite=True to replace it."
        )
    return None


def _network(
    plan: RunPlan, data: Data, resumed: files.Description | None, init: Path | None, say: Callable[[str], object]
) -> Network:
    """The network to train. That of a stopped run gets its weights later."""
    settings = plan.settings
    tok = plan.views.dataset.tok
    if resumed is not None:
        return Network(tok, Encoder(build_backbone(resumed.encoder), settings), settings)
    if init is None:
        return Network(tok, Encoder(load_backbone(settings.encoder, settings.stages), settings), settings)

    earlier = files.read_description(init)
    network = Network(tok, Encoder(build_backbone(earlier.encoder), settings), settings)
    transfer(files.read_network(init, earlier, files.BEST), earlier.class_names, network, data.training.class_names)
    known = {name.casefold() for name in earlier.class_names}
    new = [name for name in data.training.class_names if name.casefold() not in known]
    say(f"Starting from: {init}" + (f", with the new classes {', '.join(new)}" if new else ""))
    return network


@contextmanager
def _joined(asked: str | torch.device | None) -> Iterator[_Processes]:
    """This process's device and rank, among those that torchrun started."""
    device = choose_device(asked)
    if device.type == "cuda":
        if device.index is None:
            device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(device)
    world_size = int(os.environ.get("WORLD_SIZE", 1))
    owns_group = world_size > 1 and not distributed.is_initialized()
    if owns_group:
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        if distributed.is_initialized():
            yield _Processes(device, distributed.get_rank(), distributed.get_world_size())
        else:
            yield _Processes(device, 0, 1)
    finally:
        if owns_group:
            distributed.destroy_process_group()
