"""The defaults that are chosen from the data. Each key that the user's config sets is kept, and the rest follow it."""

import math
from typing import Any

import msgspec
import numpy as np

from .._base.checks import Floats
from ..columns import Annotations, Polygons
from ..fields import Box, Label, Polygon
from ..task import Task
from ._settings import CELL, MARGIN, PADDING, STRIDE, Settings, settings_from

# The model's image has between these numbers of pixels, so that most objects are at least _SMALL_OBJECT across.
_MIN_PIXELS = 448 * 336
_MAX_PIXELS = 640 * 480
_SMALL_OBJECT = 36
_MAX_ENLARGEMENT = 1.75  # of an image's sides
_MAX_ASPECT = 8

_MIN_CROP = 256
_BATCH_PIXELS = 8 * _MIN_CROP**2
_MIN_BATCH = 4
_WINDOW_RANGE = (16, 64)  # in cells a side

_MAX_CORNERS = 16  # outlines with more vertices are traced curves
_OUTLINE_POINTS_RANGE = (16, 32)
_MAX_VERTICES = 64  # of a ring or a line; longer ones are simplified

# On a CPU, a dataset of _USUAL_IMAGES gets _USUAL_PIXELS of crops, and other sizes follow a power law.
_USUAL_IMAGES = 450
_USUAL_PIXELS = 1350 * _BATCH_PIXELS
_SIZE_EXPONENT = 1 / 6
_GPU_FACTOR = 6
_FINE_TUNING_FACTOR = 0.3  # such steps run the backbone too
_REUSE = 4.2  # how many times each cached pixel is learnt from; encoding then takes about half of a CPU's time
_SCALE_RANGE = (0.7, 1.1)


def choose_config(annotations: Annotations, task: Task, given: dict[str, Any]) -> dict[str, Any]:
    """A whole config, except for the budget and the limits on length."""
    train = _choose_sizes(annotations, task, given.get("train", {}))
    sequence = {"winding": "clockwise", "first_vertex": "top_left", "max_vertices": _MAX_VERTICES}
    tokenizer = given.get("tokenizer", {})
    if not isinstance(tokenizer, str):
        tokenizer = {"bins": max(train["image_size"])} | tokenizer
        if "layout" not in tokenizer:
            tokenizer["layout"] = _layout(task)

    field = task.field() if task.kind is Polygons else None
    if isinstance(field, Polygon) and "outline_points" not in train:
        train["outline_points"] = _outline_points(annotations.column(task.name))
    if train.get("outline_points"):
        sequence |= {"first_vertex": "given", "max_vertices": None}

    flip_pairs = given.get("flip_pairs", annotations.skeleton.flip_pairs if annotations.skeleton else None)
    return {
        "tokenizer": tokenizer,
        "augment": given.get("augment", _augmentation(annotations, task, bool(flip_pairs))),
        "min_visibility": given.get("min_visibility", 0.4),
        "flip_pairs": msgspec.to_builtins(flip_pairs),
        "sequence": sequence | given.get("sequence", {}),
        "train": train,
    }


def crops_per_image(settings: Settings) -> float:
    """How many crops have the area of one image."""
    return max(math.prod(settings.image_size) / math.prod(settings.crop_size), 1)


def crops_per_view(settings: Settings, cached: bool) -> float:
    """A view is one image under one draw of the augmentation. Only a cached one is used more than once."""
    return _REUSE * crops_per_image(settings) * np.mean(_SCALE_RANGE).item() ** 2 if cached else 1


def default_steps(settings: Settings, images: int, crops_per_step: int, cached: bool, on_cpu: bool) -> int:
    """More for more images and on a GPU, and always enough to show every image."""
    pixels = _USUAL_PIXELS * (images / _USUAL_IMAGES) ** _SIZE_EXPONENT
    pixels *= (1 if on_cpu else _GPU_FACTOR) * (1 if cached else _FINE_TUNING_FACTOR)
    crops = max(pixels / max(math.prod(settings.crop_size), _MIN_CROP**2), images * crops_per_view(settings, cached))
    return math.ceil(crops / crops_per_step / 10) * 10


def _choose_sizes(annotations: Annotations, task: Task, given: dict[str, Any]) -> dict[str, Any]:
    shares = _object_shares(annotations, task)
    train = dict(given)
    if train.get("tile"):
        train.setdefault("image_size", [_multiple(train["tile"] * _enlargement_of_tile(train["tile"]), CELL)] * 2)
    train.setdefault("image_size", _image_size(annotations.sizes, shares))
    settings = settings_from(train)
    sizes = shares.max(1) * math.sqrt(math.prod(settings.image_size))  # the longer sides, in the model's pixels

    # A crop has room for the windows of most objects.
    side = max(_multiple(np.percentile(sizes, 90) * MARGIN, CELL), _MIN_CROP)
    whole = settings.form == 1
    crop_size = train.setdefault("crop_size", [own if whole else min(side, own) for own in settings.image_size])
    train.setdefault("batch_size", int(np.clip(round(_BATCH_PIXELS / math.prod(crop_size)), _MIN_BATCH, 16)))

    # A window has about the resolution of the feature map for most objects. A box alone needs less.
    cells = np.percentile(sizes, 75) * MARGIN / STRIDE if task.name != "boxes" else 0
    if not settings.window and not whole:
        train["window"] = int(np.clip(_multiple(cells, 8), *_WINDOW_RANGE))
    return train


def _object_shares(annotations: Annotations, task: Task) -> Floats:
    """(objects, 2): each width and height, over the side of a square that has its image's area."""
    shares = []
    for objects in annotations:
        boxes = task.prepare(objects).extents()
        if boxes is not None:
            shares.append((boxes[:, 2:] - boxes[:, :2]) / math.sqrt(objects.width * objects.height))
    return np.concatenate(shares)


def _image_size(image_sizes: Floats, shares: Floats) -> list[int]:
    """The usual shape of the images, with more pixels where objects are small."""
    small = np.percentile(shares.mean(1), 25)
    pixels = np.clip((_SMALL_OBJECT / small) ** 2, _MIN_PIXELS, _MAX_PIXELS) if small else _MAX_PIXELS
    pixels = min(pixels, _MAX_ENLARGEMENT**2 * np.median(image_sizes.prod(1)))
    aspect = np.clip(np.median(image_sizes[:, 0] / image_sizes[:, 1]), 1 / _MAX_ASPECT, _MAX_ASPECT)
    return [max(_multiple(math.sqrt(pixels * ratio), CELL), 4 * CELL) for ratio in (aspect, 1 / aspect)]


def _enlargement_of_tile(tile: int) -> float:
    """A tile is chosen to keep small objects, so it is never shrunk."""
    return float(np.clip(math.sqrt(_MIN_PIXELS) / tile, 1, _MAX_ENLARGEMENT))


def _multiple(value: float, step: int) -> int:
    return round(value / step) * step


def _layout(task: Task) -> list[Any]:
    """The box comes first, so that the rest is looked for within it. A point or a rotated box needs none."""
    field = task.field()
    needs_box = task.name not in ("boxes", "points", "rotated_boxes")
    layout = [Box("cxcywh"), Label(), field] if needs_box else [field, Label()]
    return msgspec.to_builtins(layout)  # type: ignore[no-any-return]


def _outline_points(outlines: Polygons) -> int | None:
    """A traced outline has no corners for a model to find, but it can learn points at even distances."""
    counts = np.diff(outlines.vertices()[1])[outlines.present()]
    if np.percentile(counts, 75) <= _MAX_CORNERS:
        return None
    return int(np.clip(np.median(counts), *_OUTLINE_POINTS_RANGE))


def _augmentation(annotations: Annotations, task: Task, has_flip_pairs: bool) -> list[Any]:
    has_joints = task.name == "keypoints"
    transforms: list[Any] = ["HorizontalFlip"] if has_flip_pairs or not has_joints else []
    if has_joints:  # poses vary more than boxes do, and joints are often hidden
        warp = {"scale": [0.8, 1.2], "keep_ratio": False, "rotate": [-20, 20], "shear": [-8, 8]}
        warp |= {"fill": PADDING, "p": 0.8}
        sides = [0.05, 0.2]
        patches = {"num_holes_range": [1, 10], "hole_height_range": sides, "hole_width_range": sides, "p": 0.8}
        transforms += [{"Affine": warp}, {"CoarseDropout": patches}]
    scale = {"scale_limit": [round(limit - 1, 2) for limit in _SCALE_RANGE], "p": 1}
    brightness = {"brightness_limit": 0.15, "contrast_limit": 0.2}
    return [*transforms, {"RandomScale": scale}, {"RandomBrightnessContrast": brightness}]
