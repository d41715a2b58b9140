"""From a dataset to batches, each of which depends on the seed and its number alone."""

import copy
from collections.abc import Iterable
from typing import Any

import cv2
import numpy as np
import shapely
import torch
from numpy.typing import NDArray

from .. import Objects, Polygon, Tokenizer, training_batch
from ..data import Augment, as_rgb
from ..readers import Annotations
from ._settings import PADDING, Settings

Pixels = NDArray[np.uint8]
_CACHE_BYTES = 2**30  # images past it are read again each time


def letterboxed(image: Any, size: tuple[int, int]) -> tuple[Pixels, NDArray[np.float64]]:
    """The image scaled to fit the middle of `size`, and the 3x3 map from its pixels to those."""
    pixels = as_rgb(image)
    own = np.array(pixels.shape[1::-1])
    if pixels.dtype != np.uint8:
        if not (pixels.min() >= 0 and pixels.max() <= 1):
            raise ValueError("An image of floats must lie between 0 and 1. Scale it, or convert it to uint8.")
        pixels = np.rint(pixels * 255).astype(np.uint8)
    scale = (size / own).min()
    width, height = fitted = np.rint(own * scale).clip(1).astype(int)
    left, top = (size - fitted) // 2
    canvas = np.full((size[1], size[0], 3), PADDING, np.uint8)
    canvas[top : top + height, left : left + width] = cv2.resize(
        pixels, (width, height), interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    )
    return canvas, np.array([[width / own[0], 0, left], [0, height / own[1], top], [0, 0, 1]])


def columns_of(tok: Tokenizer) -> list[str]:
    return list(dict.fromkeys(slot.column for slot in tok.slots if slot.column))


def fixed_vertices(tok: Tokenizer) -> list[int]:
    """The number of vertices of every outline, if the layout fixes it."""
    return [field.vertices for field in tok.layout if isinstance(field, Polygon) and field.vertices]


def writable(objects: Objects, tok: Tokenizer) -> Objects:
    """The objects that have the layout's geometry, with the boxes, points and labels that they only imply."""
    wanted, geometry = columns_of(tok), objects.geometry()
    for name in geometry.keys() & wanted:
        objects = objects[objects.geometry()[name].present()]
    if (boxes := objects.extents()) is not None:
        implied = {"boxes": boxes, "points": (boxes[:, :2] + boxes[:, 2:]) / 2, "labels": np.zeros(len(boxes), int)}
        objects = objects.replace(**{n: v for n, v in implied.items() if n in wanted and getattr(objects, n) is None})
    for count in fixed_vertices(tok):
        if objects.polygons is not None:
            objects = objects.replace(polygons=[[_evenly(rings, count)] for rings in objects.polygons], holes=None)
    return objects


def _evenly(rings: Iterable[Any], count: int) -> Any:
    """The largest ring as `count` points at equal distances, clockwise from the middle of its top.

    A traced outline has no corners for a model to find, but it can learn where the k-th of these lies.
    """
    ring = max(map(shapely.Polygon, rings), key=lambda shape: shape.area).exterior
    if len(ring.coords) == count + 1:
        return shapely.get_coordinates(ring)[:-1]
    ring, (left, top, right, _) = ring if ring.is_ccw else ring.reverse(), ring.bounds
    start = ring.project(shapely.Point((left + right) / 2, top))
    distances = (start + np.arange(count) / count * ring.length) % (ring.length or 1)
    return shapely.get_coordinates(shapely.line_interpolate_point(ring, distances))


class Batches(torch.utils.data.Dataset[Any]):
    """`batches[number]` is the images, inputs, targets and weights of one step of one process."""

    def __init__(
        self, annotations: Annotations, tok: Tokenizer, augment: Augment, options: dict[str, Any], settings: Settings
    ) -> None:
        self.annotations, self.tok, self.options, self.settings = annotations, tok, options, settings
        self.augment = copy.copy(augment)
        self.augment.clip_polygons = True  # also where their count of vertices is fixed: `writable` restores it
        self._cache: dict[int, tuple[Pixels, Objects]] = {}

    def shrunk(self, row: int) -> tuple[Pixels, Objects]:
        """An image and its objects at the model's size."""
        sample = self._cache.get(row) or self._fitted(self.annotations.image(row), self.annotations[row])
        if len(self._cache) * sample[0].nbytes < _CACHE_BYTES:
            self._cache[row] = sample
        return sample

    def __getitem__(self, number: int) -> tuple[torch.Tensor, ...]:
        size, seed = self.settings.batch_size, self.settings.seed
        images, samples, seeds = [], [], []
        for place in range(number * size, (number + 1) * size):
            epoch, index = divmod(place, len(self.annotations))
            row = np.random.default_rng([seed, epoch]).permutation(len(self.annotations))[index]
            seeds.append(seed << 31 | place)
            image, objects = self._fitted(*self.augment(*self.shrunk(int(row)), seed=seeds[-1]))
            images.append(image)
            samples.append(writable(objects, self.tok))
        batch = training_batch(self.tok, samples, seeds=seeds, max_tokens=self.settings.max_tokens, **self.options)
        return tuple(map(torch.from_numpy, (np.stack(images), batch.inputs, batch.targets, batch.weights)))

    def _fitted(self, image: Any, objects: Objects) -> tuple[Pixels, Objects]:
        width, height = self.settings.image_size
        pixels, matrix = letterboxed(image, (width, height))
        return pixels, objects.moved(matrix, width=width, height=height)
