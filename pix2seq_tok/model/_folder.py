"""A run's folder: its files, their versions, and the rules that keep two runs apart."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec
import torch
import yaml
from filelock import FileLock, Timeout
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from .._base.files import replacing_all, write_bytes
from ..columns import Skeleton
from ..geo import Scaling
from ..tokenizer import Tokenizer, tokenizer_json
from ._encoder import Encoder, build_backbone
from ._network import Network
from ._settings import Settings

VERSION = 2
DESCRIPTION = "run.json"
TOKENIZER = "tokenizer.json"
CONFIG = "config.yaml"
BEST = "best.safetensors"
LAST = "last.safetensors"  # it marks the run as finished
STATE = "resume.safetensors"
HISTORY = "history.json"
CURVES = "curves.png"
REPORT = "report.html"
PICTURES = "pictures"
_LOCK = ".lock"
_RESULTS = (LAST, BEST, HISTORY, CURVES, REPORT)

# Version 1 had the heat map inside the head, and a penalty that only a sequence of all objects needs.
_VERSION_1_PREFIXES = {
    "head.dense.": "heat_map.",
    "encoder.": "encoder.",
    "head.radius.": None,
    "head.log_penalty": None,
}
_VERSION_1_MAX_VERTICES = 64


class Description(msgspec.Struct, kw_only=True):
    """run.json. With the tokenizer and the weights, it is all that predicting needs."""

    version: int = VERSION
    task: str
    class_names: list[str]
    category_ids: list[int | str]
    skeleton: Skeleton | None
    settings: Settings
    encoder: dict[str, Any]
    scaling: Scaling | None = None
    score_threshold: float = 0.3


class History(msgspec.Struct):
    """history.json. `checks` has an entry for each validation."""

    losses: list[float] = []
    checks: list[dict[str, Any]] = []
    cpu_seconds: float = 0.0
    seconds: float = 0.0
    progress: float = 0.0  # the share of the budget that is spent


class State(msgspec.Struct):
    """All that resuming needs, besides tensors. It shares one file with them, so both are of the same step."""

    description: Description
    config: dict[str, Any]
    history: History
    fingerprint: str | None  # of the data and of what was asked for; a run of version 1 has none


def read_description(folder: Path) -> Description:
    file = folder / DESCRIPTION
    if not file.is_file():
        raise FileNotFoundError(f"{folder} has no {DESCRIPTION}. Give the folder that `pix2seq-tok train` wrote.")
    try:
        document = msgspec.json.decode(file.read_bytes(), type=dict[str, Any])
        version = msgspec.convert(document.get("version"), int)
        if version > VERSION:
            raise ValueError(f"{file} has version {version}, and this release reads {VERSION}. Upgrade pix2seq-tok.")
        return description_from(document)
    except msgspec.DecodeError as error:
        raise ValueError(f"{file} is damaged: {error}. Copy the run again.") from None


def description_from(document: dict[str, Any]) -> Description:
    """From the JSON of any version."""
    if document["version"] == 1:
        settings = msgspec.convert(document.get("settings"), dict[str, Any])
        document = document | {"settings": _upgraded_settings(settings)}
    return msgspec.convert(document, Description)


@torch.inference_mode(False)  # an encoder finds its frozen weights by their gradients, also when loaded under no_grad
def network_from(description: Description, tok: Tokenizer, weights: dict[str, Tensor]) -> Network:
    """The network with weights of any version, on the CPU."""
    with torch.random.fork_rng(devices=[]):
        encoder = Encoder(build_backbone(description.encoder), description.settings)
        network = Network(tok, encoder, description.settings)
    network.load_state_dict(_upgraded_weights(weights))
    return network


def read_network(folder: Path, description: Description, name: str) -> Network:
    """The network with the weights of the file `name`, on the CPU."""
    file = folder / name
    if not file.is_file():
        raise FileNotFoundError(f"{file} is not there. If training was stopped early, run its command again.")
    try:
        return network_from(description, Tokenizer.load(folder / TOKENIZER), _read_tensors(file)[0])
    except RuntimeError as error:
        raise ValueError(f"{file} does not fit the rest of the folder. Copy the run again, as a whole.") from error


def read_state(folder: Path) -> tuple[State, dict[str, Tensor]] | None:
    """What a stopped run left: its state, and the tensors of its network and its optimizer."""
    if not (folder / STATE).is_file():
        return None
    tensors, metadata = _read_tensors(folder / STATE)
    if "state" in metadata:
        return msgspec.json.decode(metadata["state"], type=State), tensors

    # Version 1. Its optimizer numbered other weights, so that starts afresh.
    description = read_description(folder)
    history = msgspec.json.decode(tensors.pop("history").numpy().tobytes(), type=History)
    history.progress = len(history.losses) / (description.settings.steps or 1)
    config = yaml.safe_load((folder / CONFIG).read_text(encoding="utf-8"))
    config["train"] = _upgraded_settings(config["train"])
    weights = {name: tensor for name, tensor in tensors.items() if not name.startswith("optimizer/")}
    return State(description, config, history, None), _upgraded_weights(weights)


def write_state(folder: Path, state: State, tensors: Mapping[str, Tensor]) -> None:
    write_bytes(folder / STATE, _saved(tensors, {"state": msgspec.json.encode(state).decode()}))


def write_weights(folder: Path, name: str, network: Network) -> None:
    write_bytes(folder / name, _saved(network.state_dict()))


def publish(folder: Path, state: State, tok: Tokenizer, best: Network | None) -> None:
    """Write the files that describe the run, and its best weights if it has any. They change together or not at all."""
    description = msgspec.structs.replace(state.description, version=VERSION)
    files = {
        CONFIG: yaml.safe_dump(state.config, sort_keys=False, default_flow_style=None).encode(),
        TOKENIZER: tokenizer_json(tok),
        DESCRIPTION: msgspec.json.format(msgspec.json.encode(description)),
    }
    if best is not None:
        files[BEST] = _saved(best.state_dict())
    with replacing_all([folder / name for name in files]) as opened:
        for file, data in zip(opened, files.values(), strict=True):
            file.write(data)


def remove_results(folder: Path) -> None:
    """Those of the run that was replaced, once the new one has its own best weights."""
    for file in (*(folder / name for name in _RESULTS if name != BEST), *(folder / PICTURES).glob("[0-9].jpg")):
        file.unlink(missing_ok=True)


def refuse_foreign_files(folder: Path, overwrite: bool) -> None:
    """Only a run is ever replaced, and a finished one only when that is asked for."""
    if not (folder / DESCRIPTION).exists():
        for name in (*_RESULTS, STATE, TOKENIZER, CONFIG, PICTURES):
            if (folder / name).exists():
                raise FileExistsError(
                    f"{folder / name} would be replaced, and is no part of a run. Choose another folder."
                )
        return
    read_description(folder)
    if (folder / LAST).exists() and not overwrite:
        raise FileExistsError(
            f"{folder} holds a finished run. Choose another folder, or pass overwrite=True to replace it."
        )


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """One writer at a time. The system drops the lock if the process is killed."""
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / _LOCK)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise FileExistsError(f"Another run is being trained in {folder}. Wait, or choose another folder.") from None
    try:
        yield
    finally:
        lock.release()
        with suppress(OSError):  # a folder that holds anything stays
            (folder / _LOCK).unlink(missing_ok=True)
            if is_new:
                folder.rmdir()


def _upgraded_settings(settings: dict[str, Any]) -> dict[str, Any]:
    return settings | {"form": 1, "crop_size": settings.get("image_size"), "max_vertices": _VERSION_1_MAX_VERTICES}


def _upgraded_weights(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    if "head.dense.weight" not in weights:
        return weights
    upgraded = {}
    for name, weight in weights.items():
        old = next((prefix for prefix in _VERSION_1_PREFIXES if name.startswith(prefix)), "")
        new = _VERSION_1_PREFIXES.get(old, "decoder.")
        if new is not None:
            upgraded[new + name.removeprefix(old)] = weight
    return upgraded


def _read_tensors(file: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    try:
        with safe_open(file, framework="pt") as opened:
            names = opened.keys()
            return {name: opened.get_tensor(name) for name in names}, opened.metadata() or {}
    except SafetensorError as error:
        raise ValueError(f"{file} is damaged: {error}. Copy the run again.") from None


def _saved(tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> bytes:
    return save({name: tensor.contiguous() for name, tensor in tensors.items()}, metadata)
