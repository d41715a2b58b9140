"""A trained model, and predicting with it."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import groupby, islice
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import torch

from .. import tiling
from .._base.images import open_image, to_uint8
from ..columns import Objects
from ._device import choose_device, training_precision
from ._folder import BEST, LAST, Description, description_from, network_from, read_description, read_network
from ._network import Network
from ._settings import MAX_SIDE, Settings
from ._views import Pixels, Placement

MIN_SCORE = 0.05
_TILE_OVERLAP = 0.15


class Prepared(NamedTuple):
    """An image on the network's canvas."""

    pixels: Pixels
    placement: Placement
    stages: Sequence[torch.Tensor] = ()  # the backbone's, if they are cached

    @staticmethod
    def of(image: Any, settings: Settings) -> "Prepared":
        pixels = to_uint8(image)
        placement = Placement.of(pixels.shape[1], pixels.shape[0], settings)
        return Prepared(placement.paint(pixels), placement)


class Model:
    """A trained model, from `load` or `train`.

    Attributes:
        tok: The tokenizer whose ids it writes.
        task: The geometry that it finds.
        class_names: What its labels stand for.
        category_ids: The id of each class in the training set.
        skeleton: The names and pairs of its joints, or None.
        score_threshold: The score that gave the best F1 on the validation images. It suits counting and labelling.
        tile: The size of the crops that it learnt from, or None.
        scaling: That of its deep images, or None.
    """

    def __init__(self, network: Network, description: Description) -> None:
        self._network = network
        self.tok = network.tok
        self.task = description.task
        self.class_names = description.class_names
        self.category_ids = description.category_ids
        self.skeleton = description.skeleton
        self.score_threshold = description.score_threshold
        self.tile = description.settings.tile
        self.scaling = description.scaling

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
        """Find the objects of each image, however many there are.

        Args:
            images: Paths, arrays, PIL images or rasters, of any size.
            min_score: The default is low, which suits AP. To count objects, pass `score_threshold`.
            batch_size: How many images are decoded together.
            max_tokens: The length of one object's record. By default it is 1.5 times the longest in training.
            tile: Predict in tiles of this many pixels. By default it is the run's, and 0 is none.
            overlap: Of the tiles, in pixels. By default it is 15% of a tile.

        Returns:
            For each image, its objects in its own pixels, the highest score first.

        Raises:
            ValueError: If `images` is one image, or an image cannot be read.
        """
        if hasattr(images, "getbands") or getattr(images, "ndim", 4) != 4 or isinstance(images, str | PathLike):
            raise ValueError("predict takes a list of images or paths. For one image, pass [image].")
        if batch_size < 1 or not 0 <= min_score <= 1:
            raise ValueError(f"batch_size must be 1 or more and min_score from 0 to 1; got {batch_size}, {min_score}.")
        tile = self.tile if tile is None else tile
        if overlap is not None and not tile:
            raise ValueError("An overlap needs a tile, and this run was trained without one. Pass both, or neither.")
        if tile and tile > MAX_SIDE:
            raise ValueError(f"A tile can have at most {MAX_SIDE} pixels a side, got {tile}. Choose a smaller one.")

        predict_whole = partial(self._predict, min_score=min_score, batch_size=batch_size, max_tokens=max_tokens)
        opened = (open_image(image, self.scaling) for image in images)
        if not tile:
            return predict_whole(opened)
        overlap = round(_TILE_OVERLAP * tile) if overlap is None else overlap
        in_tiles = partial(tiling.predict, predict_whole, tile=tile, overlap=overlap, batch_size=batch_size, pad=True)
        predictions = []
        for is_one_tile, some in groupby(opened, lambda image: image.shape[:2] == (tile, tile)):
            if is_one_tile:
                predictions += predict_whole(some)
            else:
                predictions += [_ranked(in_tiles(image), min_score) for image in some]
        return predictions

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A model that version 0.1 pickled is built again from its weights, as its run's folder would be."""
        if "score_threshold" in state:
            vars(self).update(state)
            return
        description = description_from(msgspec.json.decode(msgspec.json.encode(state["_description"])))
        network = network_from(description, state["tok"], state["_network"].state_dict())
        Model.__init__(self, network.placed(next(state["_network"].parameters()).device), description)

    def _predict(self, images: Iterable[Any], **options: Any) -> list[Objects]:
        prepared = (Prepared.of(image, self._network.settings) for image in images)
        return predict_prepared(self._network, prepared, **options)


@torch.no_grad()
def predict_prepared(
    network: Network,
    images: Iterable[Prepared],
    min_score: float = MIN_SCORE,
    batch_size: int = 16,
    max_tokens: int | None = None,
) -> list[Objects]:
    network.eval()
    device = next(network.parameters()).device
    predictions = []
    waiting = iter(images)
    while batch := list(islice(waiting, batch_size)):
        features = []
        # A GPU gains from images of one size going together. On a CPU, one at a time stays in the processor's cache.
        for _, group in groupby(batch, lambda image: id(image) if device.type == "cpu" else image.pixels.shape):
            pixels, _, stages = zip(*group, strict=True)
            canvases = torch.from_numpy(np.stack(pixels)).to(device)
            stacked = [torch.stack(stage).permute(0, 3, 1, 2).to(device) for stage in zip(*stages, strict=True)]
            if not stacked and network.encoder.cacheable:
                with training_precision(device, network.settings.precision):  # as for the cache that it learnt from
                    stacked = network.encoder.stages(canvases)
            features += network.encoder(canvases, stacked).unbind()
        for image, objects in zip(batch, network.detect(features, min_score, max_tokens), strict=True):
            predictions.append(_ranked(image.placement.restore(objects), min_score))
    return predictions


def _ranked(objects: Objects, min_score: float) -> Objects:
    objects = objects.clipped()
    assert objects.scores is not None
    order = np.argsort(-objects.scores, kind="stable")
    return objects[order[objects.scores[order] >= min_score]]


def load(run: str | PathLike[str], *, weights: str = "best", device: str | torch.device | None = None) -> Model:
    """Open the model in a run's folder. It needs no network, and runs no code from the folder.

    Args:
        run: The folder that `train` wrote, in this release or an earlier one.
        weights: "best" for those that scored highest on the validation images, or "last".
        device: Such as "cpu", "cuda:1" or "mps". By default it is a GPU if there is one.

    Raises:
        FileNotFoundError: If the folder holds no run, or no such weights yet.
        ValueError: If a file is damaged or from a later release, or the device is not there.
    """
    if weights not in ("best", "last"):
        raise ValueError(f'weights must be "best" or "last", got {weights!r}.')
    folder = Path(run)
    description = read_description(folder)
    network = read_network(folder, description, BEST if weights == "best" else LAST)
    return Model(network.placed(choose_device(device)), description)
