"""A run's folder, and predicting with it."""

import warnings
from collections.abc import Iterable
from functools import partial
from itertools import groupby, islice
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save

from .. import Objects, Problem, Tokenizer, tiling
from ..columns import Skeleton
from ..data import as_rgb
from ..geo import Raster, Scaling
from ._encoder import Encoder, described
from ._network import Network
from ._samples import letterboxed
from ._settings import Settings

VERSION = 1
MIN_SCORE, SHOWN_SCORE = 0.05, 0.3
_OVERLAP = 0.15  # of a tile
DESCRIPTION, TOKENIZER, BEST, LAST = "run.json", "tokenizer.json", "best.safetensors", "last.safetensors"


class Description(msgspec.Struct, kw_only=True):
    """run.json: with the tokenizer and the weights, all that predicting needs."""

    version: int = VERSION
    task: str
    class_names: list[str]
    category_ids: list[int | str]
    skeleton: Skeleton | None
    resize: str = "letterbox"  # to `settings.image_size`
    settings: Settings
    encoder: dict[str, Any]
    fingerprint: str  # of the config and the data, which a resumed run must share
    scaling: Scaling | None = None


class Model:
    """A trained model, from `load` or `train`. Its labels index `class_names`.

    `tile` is the size of the crops that it learnt from, and `scaling` that of its rasters; either may be None.
    """

    def __init__(self, network: Network, description: Description) -> None:
        self._network, self._description = network, description
        self.tok, self.task = network.tok, description.task
        self.class_names, self.category_ids = description.class_names, description.category_ids
        self.skeleton, self.tile, self.scaling = description.skeleton, description.settings.tile, description.scaling

    def predict(
        self,
        images: Iterable[Any],
        *,
        min_score: float = MIN_SCORE,
        batch_size: int = 16,
        max_tokens: int | None = None,
        tile: int | None = None,
        overlap: int | None = None,
    ) -> list[Objects]:
        """For each RGB or grey image, of any size, its objects in its own pixels, the highest score first.

        The low default `min_score` suits AP; 0.3 suits counting and looking. Where `max_tokens`, by default the
        run's, ends an image's sequence early, it warns and says so in that image's `.problems`.

        With a `tile`, by default the run's and 0 for none, images go through `tiling.predict`, at an `overlap` of
        15% unless one is given. Open a GeoTIFF with `geo.open_image(path, model.scaling)`.
        """
        if hasattr(images, "getbands") or getattr(images, "ndim", 4) != 4 or isinstance(images, str | PathLike):
            raise ValueError("predict takes a list of images. For one image, pass [image].")
        if batch_size < 1 or not 0 <= min_score <= 1:
            raise ValueError(f"batch_size must be 1 or more and min_score from 0 to 1; got {batch_size}, {min_score}.")
        tile = self.tile if tile is None else tile
        if overlap is not None and not tile:
            raise ValueError("An overlap needs a tile, and this run was trained without one. Pass both, or neither.")
        whole = partial(self._predict, min_score=min_score, batch_size=batch_size, max_tokens=max_tokens)
        if not tile:
            return whole(map(self._rgb, images))
        overlap, results = round(_OVERLAP * tile) if overlap is None else overlap, []
        for is_one_tile, some in groupby(map(self._rgb, images), lambda image: image.shape[:2] == (tile, tile)):
            if is_one_tile:
                results += whole(some)
            else:
                tiled = partial(tiling.predict, whole, tile=tile, overlap=overlap, batch_size=batch_size, pad=True)
                results += [_finished(tiled(image), min_score) for image in some]
        return results

    def _rgb(self, image: Any) -> Any:
        """A raster stays on disk. A deep array is scaled as the run's rasters were."""
        if isinstance(image, Raster):
            return image
        deep = (
            isinstance(image, np.ndarray) and image.dtype != np.uint8 and (image.dtype.kind != "f" or image.max() > 1)
        )
        return self.scaling.applied(image) if deep and self.scaling and max(self.scaling.high) != 255 else as_rgb(image)

    def _predict(
        self, images: Iterable[Any], *, min_score: float, batch_size: int, max_tokens: int | None
    ) -> list[Objects]:
        settings, results, waiting = self._description.settings, [], iter(images)
        limit, device = max_tokens or settings.max_tokens or 2, next(self._network.parameters()).device
        self._network.eval()
        while batch := [_prepared(image, settings.image_size) for image in islice(waiting, batch_size)]:
            pixels = torch.from_numpy(np.stack([canvas for canvas, _, _ in batch])).to(device)
            found, cut = self._network.find(pixels, limit, min_score)
            for objects, was_cut, (_, matrix, (height, width)) in zip(found, cut, batch, strict=True):
                objects = _finished(objects.moved(np.linalg.inv(matrix), width=width, height=height), min_score)
                if was_cut:
                    message = f"An image has more objects than fit in {limit} tokens. Raise max_tokens, or tile it."
                    objects.problems.append(Problem(limit, message))
                    warnings.warn(message, stacklevel=3)
                results.append(objects)
        return results


def _prepared(image: Any, size: tuple[int, int]) -> tuple[Any, Any, Any]:
    pixels = as_rgb(image)
    return *letterboxed(pixels, size), pixels.shape[:2]


def _finished(objects: Objects, min_score: float) -> Objects:
    objects = objects.clipped()
    assert objects.scores is not None
    order = np.argsort(-objects.scores, kind="stable")
    return objects[order[objects.scores[order] >= min_score]]


def load(run: str | PathLike[str], *, weights: str = "best", device: str | torch.device | None = None) -> Model:
    """The model in a run's folder, with its "best" or "last" weights, on `device` or else a GPU if there is one.

    It needs no network, and runs no code from the folder.
    """
    if weights not in ("best", "last"):
        raise ValueError(f'weights must be "best" or "last", got {weights!r}.')
    folder = Path(run)
    description, file = read_description(folder), folder / (BEST if weights == "best" else LAST)
    if not file.is_file():
        raise FileNotFoundError(f"{file} is not there. If training was stopped early, run its command again.")
    settings = description.settings
    with torch.random.fork_rng(devices=[]):
        encoder = Encoder(described(description.encoder), settings.dim)
        network = Network(Tokenizer.load(folder / TOKENIZER), encoder, settings.dim, settings.layers)
    try:
        network.load_state_dict(read_tensors(file))
    except RuntimeError as error:
        raise ValueError(f"{file} does not fit the rest of the folder. Copy the run again, as a whole.") from error
    return Model(placed(network, device or ("cuda" if torch.cuda.is_available() else "cpu")), description)


def placed(network: Network, device: str | torch.device) -> Network:
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload, no-any-return]


class _Version(msgspec.Struct):
    version: int


def read_description(folder: Path) -> Description:
    if not (file := folder / DESCRIPTION).is_file():
        raise FileNotFoundError(f"{folder} has no {DESCRIPTION}. Give the folder that `pix2seq-tok train` wrote.")
    try:
        if (version := msgspec.json.decode(file.read_bytes(), type=_Version).version) != VERSION:
            raise ValueError(f"{file} has version {version}, and this release reads {VERSION}. Upgrade pix2seq-tok.")
        return msgspec.json.decode(file.read_bytes(), type=Description)
    except msgspec.DecodeError as error:
        raise ValueError(f"{file} is damaged: {error}. Copy the run again.") from None


def read_tensors(file: Path) -> dict[str, torch.Tensor]:
    try:
        return load_file(file)
    except SafetensorError as error:
        raise ValueError(f"{file} is damaged: {error}. Copy the run again.") from None


def write_tensors(file: Path, tensors: dict[str, torch.Tensor]) -> None:
    write(file, save({name: tensor.contiguous() for name, tensor in tensors.items()}))


def write(file: Path, data: bytes) -> None:
    """A run that is killed leaves the old file or the new one."""
    partial = file.with_name(f".{file.name}.partial")
    partial.write_bytes(data)
    partial.replace(file)
