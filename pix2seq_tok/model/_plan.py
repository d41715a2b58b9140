"""All that comes before the network: which images to use, the whole config, and what to tell the user of them."""

import hashlib
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from .. import readers, tiling, writers
from .._base.errors import naming
from .._base.progress import progress
from ..columns import Annotations, Objects
from ..data import Config
from ..geo import Scaling
from ..task import Task
from ._defaults import choose_config
from ._settings import Settings, settings_from
from ._views import Views, at_model_size, seeded_order, with_even_outlines

_HELD_OUT = 0.1
_MAX_VALIDATION = 200  # images; scoring more would take much of the run
_MIN_IMAGES = 20  # of fewer, none can be spared
_PLENTY_OF_CROPS = 1000  # with fewer, those in between are used too
_LENGTH_MARGIN = 1.5  # the longest record that may be written, over the longest in training
_VERTEX_MARGIN = 2
_MAX_MEASURED = 200  # images on which the cost of even outlines is measured
_MAX_SHRINKING = 3


@dataclass
class Data:
    """The images of a run. With a tile, they are crops."""

    training: Annotations
    validation: Annotations
    origin: str  # of the validation images, in words
    scaling: Scaling | None
    notes: list[str]


@dataclass
class RunPlan:
    task: Task
    config: dict[str, Any]  # with every choice, except that `settings` is kept apart until the budget is known
    settings: Settings
    views: Views
    summary: list[str]


def divide(splits: readers.Splits, settings: Settings) -> Data:
    """Hold images out where there is no validation set, and cut tiles. Of a few large images, places are held out."""
    training, validation, _, notes = splits
    if not training.offsets[-1]:
        raise ValueError("The dataset has no objects to learn from. Check its path and its split.")
    sources = (training.image_source(index) for index in range(len(training)))
    scaling = Scaling.of(sources, bands=settings.bands)
    origin = "of the validation split"
    if validation is None or not len(validation):
        origin = "held out at random"
        validation = training[:0]
        if len(training) >= _MIN_IMAGES:
            training, validation = _hold_out(training, settings.seed)

    whole_count = len(training)
    if settings.tile or scaling:
        validation = tiling.crops(validation, tile=settings.tile, scaling=scaling)
        apart = tiling.crops(training, tile=settings.tile, scaling=scaling)
        crops = apart
        if settings.tile and len(apart) < _PLENTY_OF_CROPS:
            crops = tiling.crops(training, tile=settings.tile, overlap=settings.tile // 2, scaling=scaling)
        if not len(validation) and len(apart) >= _MIN_IMAGES:
            validation = held_out = apart[_seeded_part(len(apart), _held_out_count(len(apart)), settings.seed)]
            crops = crops[_clear_of(crops, held_out)]
            origin = "held out at random, which no other crop overlaps"
        training = crops
    if not len(validation):
        validation = training
        origin = "that it also learns from, as there are too few to hold any out"
    if settings.tile:
        notes = [*notes, f"Tiles: the images below are crops of {settings.tile} px, from {whole_count} whole ones"]
    return Data(training, at_most(validation, _MAX_VALIDATION, settings.seed), origin, scaling, notes)


def at_most(annotations: Annotations, count: int, seed: int) -> Annotations:
    return annotations[_seeded_part(len(annotations), count, seed)] if len(annotations) > count else annotations


def fingerprint(data: Data, request: Any) -> str:
    """A digest of the pixels, the objects, the names and the `request`. A corrupt image fails here, at the start."""
    digest = hashlib.sha256(msgspec.json.encode([request, data.training.class_names], order="sorted"))
    with progress("Reading images", len(data.training) + len(data.validation)) as advance:
        for annotations in (data.training, data.validation):
            for index, objects in enumerate(annotations):
                digest.update(annotations.image(index).tobytes())
                digest.update(msgspec.json.encode(writers.coco_records(objects, index)))
                advance()
    return digest.hexdigest()


def make_plan(data: Data, task_name: str | None, given: dict[str, Any]) -> RunPlan:
    """`given` holds the keys that the user's config and arguments set."""
    training = data.training
    config = choose_config(training, _task(training, task_name, given.get("tokenizer")), given)
    unused = config["sequence"].keys() & {"noise", "max_objects", "max_tokens", "padding", "pad_side"}
    if unused:
        raise ValueError(f"The model does not use sequence: {min(unused)}, as it writes each object apart. Remove it.")
    settings = settings_from(config["train"])
    dataset = Config.from_dict(config).dataset(at_model_size(training, settings), seed=settings.seed)
    tok = dataset.tok
    if not tok.slots.first_position or tok.prompt or tok.single or tok.noise:
        raise ValueError("The model needs a layout with a position, and without a prompt, `single` or `noise`.")
    task = Task.for_tokenizer(tok, training, task_name)
    views = Views(dataset, settings)
    assert isinstance(dataset.annotations, Annotations)
    images = [task.prepare(objects) for objects in dataset.annotations]
    _limit_records(views, images, training)

    width, height = settings.image_size
    summary = [
        *data.notes,
        f"Task: {task.name}, {sum(map(len, images))} objects in {len(training)} images",
        f"Validation: {len(data.validation)} images {data.origin}",
        f"Image size: about {width} x {height}, keeping each image's shape",
        *_shrinking(training, settings),
        *([f"Scaling: {data.scaling}"] if data.scaling else []),
        f"Layout: {', '.join(map(str, tok.layout))}, with {tok.bins} bins",
        *_simplified(images, task, views),
        f"Augmentation: {', '.join(_transform_names(config['augment'])) or 'none'}",
    ]
    left_out = training.left_out | {f"objects without {task.name}": task.left_out}
    if any(left_out.values()):
        summary.append(f"Left out: {', '.join(f'{count} {what}' for what, count in left_out.items() if count)}")
    return RunPlan(task, config, settings, views, summary)


def _task(training: Annotations, name: str | None, tokenizer: Any) -> Task:
    """The task of the config's layout if it has one, and otherwise the dataset's."""
    if isinstance(tokenizer, dict) and "layout" in tokenizer:
        tokenizer = {"bins": 2} | tokenizer
    elif not isinstance(tokenizer, str):
        return Task.infer(training, name)
    return Task.for_tokenizer(Config.from_dict({"tokenizer": tokenizer}).tokenizer(training), training, name)


def _limit_records(views: Views, images: list[Objects], training: Annotations) -> None:
    """Set the limits that end a record which would never end, unless the config has."""
    settings = views.settings
    tok = views.dataset.tok
    bins = tok.slots[tok.slots.first_position[0]].ids
    longest = 0
    longest_run = 0  # of bins: a ring or a line
    for index, objects in enumerate(images):
        with naming(training.image_path(index)):
            ids = views.records(objects).ids
        if len(ids):
            longest = max(longest, ids.shape[1])
            others = np.flatnonzero((ids < bins.start) | (ids >= bins.stop))  # each row begins with BOS
            longest_run = max(longest_run, int(np.diff(others).max()) - 1)
    if not longest:
        raise ValueError("The dataset has no objects to learn from. Check its path and its split.")
    if settings.max_tokens and settings.max_tokens < longest:
        raise ValueError(
            f"max_tokens is {settings.max_tokens}, but one object takes {longest}. Raise it, or remove it."
        )
    settings.max_tokens = settings.max_tokens or round(_LENGTH_MARGIN * longest)
    settings.max_vertices = settings.max_vertices or max(longest_run // 2 + _VERTEX_MARGIN, 3)


def _simplified(images: list[Objects], task: Task, views: Views) -> Iterator[str]:
    """What is lost of outlines and lines."""
    overlaps: list[float] = []
    for objects in images[:_MAX_MEASURED]:
        even = with_even_outlines(objects, views.dataset.tok, views.settings.outline_points)
        if even is not objects:
            overlaps += objects.column("polygons").overlaps(even.column("polygons")).tolist()
    if overlaps:
        yield f"Outlines: evenly spaced points along each ring, which keep a mean IoU of {np.mean(overlaps):.3f}"
        return
    limit = views.dataset.options.get("max_vertices")
    if limit and task.name in ("polygons", "polylines"):
        count = sum(int((np.diff(objects.column(task.name).vertices()[1]) > limit).sum()) for objects in images)
        if count:
            yield f"Simplified: {count} objects have more than {limit} vertices, the limit for a ring or a line"


def _shrinking(training: Annotations, settings: Settings) -> Iterator[str]:
    times = math.sqrt(np.median(training.sizes.prod(1)) / math.prod(settings.image_size))
    if times > _MAX_SHRINKING:
        yield f"Images are shrunk {times:.0f} times. If objects are small, pass tile=448"


def _transform_names(transforms: list[Any]) -> Iterator[str]:
    for entry in transforms:
        yield from [entry] if isinstance(entry, str) else entry


def _held_out_count(count: int) -> int:
    return min(round(_HELD_OUT * count), _MAX_VALIDATION)


def _hold_out(annotations: Annotations, seed: int) -> tuple[Annotations, Annotations]:
    return readers.hold_out(annotations, _held_out_count(len(annotations)) / len(annotations), seed=seed)


def _seeded_part(total: int, count: int, seed: int) -> Any:
    return np.sort(seeded_order(total, seed)[:count])


def _clear_of(crops: tiling.Crops, held_out: tiling.Crops) -> Any:
    """Which crops overlap none of those that are held out."""
    clear = np.ones(len(crops), bool)
    for source, window in zip(held_out.source_indices, held_out.windows, strict=True):
        overlaps = (crops.windows[:, :2] < window[2:]).all(1) & (crops.windows[:, 2:] > window[:2]).all(1)
        clear &= ~(overlaps & (crops.source_indices == source))
    return clear
