"""Images at the model's size, and their objects as one record each.

A view is one training image under one draw of the augmentation. It depends on the seed and its number alone.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
import shapely
import torch
from numpy.typing import NDArray

from .._base.checks import Floats, Ints
from .._base.images import to_uint8
from .._base.seeds import derive, shuffle
from ..columns import Annotations, Objects
from ..data import TokenDataset
from ..fields import Polygon
from ..tokenizer import Tokenizer
from ..training import TrainingBatch, training_batch
from ._settings import CELL, MAX_SIDE, PADDING, Settings

Pixels = NDArray[np.uint8]

_SMALL_RING = 1 / 3  # a ring with less than this share of the longest one's length gets this share of the points
_MIN_POINT_DISTANCE = 3  # in pixels


class Placement(NamedTuple):
    """Where an image lies on the canvas that the network sees. Each is a width and a height, or an x and a y."""

    own: tuple[int, int]
    scaled: tuple[int, int]
    canvas: tuple[int, int]

    @staticmethod
    def of(width: float, height: float, settings: Settings, *, rescale: bool = True) -> "Placement":
        """An image keeps its shape and gets the area of `image_size`. In form 1 it is fitted into that size."""
        own = np.array([width, height])
        if settings.form == 1:
            scale = (settings.image_size / own).min()
        elif rescale:
            scale = min(math.sqrt(math.prod(settings.image_size) / own.prod()), MAX_SIDE / own.max())
        else:
            scale = 1
        scaled = np.rint(own * scale).clip(1).astype(int)
        canvas = np.array(settings.image_size) if settings.form == 1 else (-(-scaled // CELL) * CELL).clip(2 * CELL)
        return Placement((round(width), round(height)), tuple(scaled.tolist()), tuple(canvas.tolist()))

    @property
    def corner(self) -> list[int]:
        return [(outer - inner) // 2 for outer, inner in zip(self.canvas, self.scaled, strict=True)]

    @property
    def matrix(self) -> Floats:
        """From the image's pixels to the canvas's."""
        matrix = np.eye(3)
        matrix[[0, 1], [0, 1]] = np.divide(self.scaled, self.own)
        matrix[:2, 2] = self.corner
        return matrix

    def paint(self, pixels: Pixels) -> Pixels:
        interpolation = cv2.INTER_AREA if self.scaled < self.own else cv2.INTER_LINEAR
        left, top = self.corner
        width, height = self.scaled
        canvas = np.full((self.canvas[1], self.canvas[0], 3), PADDING, np.uint8)
        canvas[top : top + height, left : left + width] = cv2.resize(pixels, self.scaled, interpolation=interpolation)
        return canvas

    def move(self, objects: Objects) -> Objects:
        return objects.moved(self.matrix, width=self.canvas[0], height=self.canvas[1])

    def restore(self, objects: Objects) -> Objects:
        return objects.moved(np.linalg.inv(self.matrix), width=self.own[0], height=self.own[1])


def at_model_size(annotations: Annotations, settings: Settings) -> Annotations:
    """The dataset, scaled but not yet padded. Its images are read when they are needed."""
    placements = [Placement.of(width, height, settings) for width, height in annotations.sizes]
    if settings.form != 1:
        placements = [placement._replace(canvas=placement.scaled) for placement in placements]
    moved = [placement.move(objects) for placement, objects in zip(placements, annotations, strict=True)]
    return annotations.with_objects(moved, images=_PlacedImages(annotations, placements))


class _PlacedImages(Sequence[Pixels]):
    def __init__(self, annotations: Annotations, placements: list[Placement]) -> None:
        self.annotations = annotations
        self.placements = placements

    def __len__(self) -> int:
        return len(self.placements)

    def __getitem__(self, index: Any) -> Any:
        return self.placements[index].paint(to_uint8(self.annotations.image(index)))


class View(NamedTuple):
    pixels: Pixels  # (height, width, 3)
    boxes: Floats  # (objects, 4): cx, cy, width and height
    labels: Ints
    records: TrainingBatch  # one row an object
    stages: Sequence[torch.Tensor] = ()  # (height, width, channels) each, once the backbone has seen the pixels


class Views(torch.utils.data.Dataset[View]):
    """`views[number]`. Each run of as many numbers as there are images shows every image once."""

    def __init__(self, dataset: TokenDataset, settings: Settings) -> None:
        self.dataset = dataset
        self.settings = settings
        self._orders: dict[int, Ints] = {}

    def __getitem__(self, number: int) -> View:
        epoch, rank = divmod(number, len(self.dataset))
        if epoch not in self._orders:
            self._orders = {epoch: seeded_order(len(self.dataset), self.settings.seed, epoch)}
        sample = self.dataset[epoch, int(self._orders[epoch][rank])]

        placement = Placement.of(sample.objects.width, sample.objects.height, self.settings, rescale=False)
        objects = placement.move(sample.objects)
        corners = objects.extents()
        assert corners is not None
        boxes = np.hstack([(corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2]])
        labels = np.zeros(len(objects), int) if objects.labels is None else objects.labels
        return View(placement.paint(to_uint8(sample.image)), boxes, labels, self.records(objects, sample.seed))

    def records(self, objects: Objects, seed: int = 0) -> TrainingBatch:
        """Each object as a sequence of its own."""
        objects = with_even_outlines(objects, self.dataset.tok, self.settings.outline_points)
        singles = [objects[index : index + 1] for index in range(len(objects))]
        seeds = [derive(seed, index) for index in range(len(objects))]
        return training_batch(self.dataset.tok, singles, seeds=seeds, **self.dataset.options)


def seeded_order(count: int, seed: int, *path: int) -> Ints:
    order = np.arange(count)
    shuffle(order, np.uint64(derive(seed, *path)))
    return order


def with_even_outlines(objects: Objects, tok: Tokenizer, points: int | None) -> Objects:
    """With each ring as about `points` evenly spaced points. A layout of fixed vertices gets the longest ring alone."""
    field = next((field for field in tok.layout if isinstance(field, Polygon)), None)
    if field is None or objects.polygons is None or not (field.vertices or points) or not len(objects):
        return objects
    outlines = []
    holes: list[list[Floats]] = []
    for index, rings in enumerate(objects.polygons):
        longest = max(rings, key=lambda ring: _closed(ring).length)
        if field.vertices:
            outlines.append([longest if len(longest) == field.vertices else _spaced(longest, field.vertices)])
            holes.append([])
            continue
        assert points is not None
        own_holes = [] if objects.holes is None else objects.holes[index]
        by_length = sorted(rings, key=lambda ring: -_closed(ring).length)
        outlines.append([_spaced(ring, _point_count(ring, longest, points)) for ring in by_length])
        holes.append([_spaced(ring, _point_count(ring, longest, points)) for ring in own_holes])
    return objects.replace(polygons=outlines, holes=holes if any(holes) else None)


def _closed(ring: Floats) -> Any:
    return shapely.LineString([*ring, ring[0]])


def _point_count(ring: Floats, longest: Floats, points: int) -> int:
    length = _closed(ring).length
    is_small = length < max(_SMALL_RING * _closed(longest).length, points * _MIN_POINT_DISTANCE)
    return max(round(points * _SMALL_RING), 3) if is_small else points


def _spaced(ring: Floats, count: int) -> Floats:
    """Clockwise on the screen, from the point nearest to the middle of the top of the ring's box."""
    line = _closed(ring)
    if not shapely.is_ccw(line):  # y points down
        line = line.reverse()
    left, top, right, _ = line.bounds
    start = line.project(shapely.Point((left + right) / 2, top))
    distances = (start + np.arange(count) / count * line.length) % (line.length or 1)
    return shapely.get_coordinates(shapely.line_interpolate_point(line, distances))  # type: ignore[no-any-return]
