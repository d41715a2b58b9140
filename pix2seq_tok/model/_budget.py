"""How long a run trains: its steps and views, from the user's wish or the dataset, and the time that they take."""

import copy
import math
import time
from collections.abc import Callable
from typing import NamedTuple

import torch

from ._batches import Batches
from ._defaults import crops_per_image, crops_per_view, default_steps
from ._network import Network
from ._settings import Settings

_SAMPLED_VIEWS = 2
_VALIDATION_SHARE = 0.15  # of a budget in minutes, at most
_MIN_VALIDATION = 10  # images
_PREDICTION_COST = 0.6  # of predicting from cached features, over that of training on as many pixels


class Pace(NamedTuple):
    """Seconds on this machine."""

    view: float  # to read, augment and encode one view
    step: float

    def validation(self, settings: Settings) -> float:
        """For one validation image, over the whole run."""
        prediction = _PREDICTION_COST * self.step * crops_per_image(settings) / (settings.batch_size or 1)
        return self.view + settings.checks * prediction


def measure(network: Network, batches: Batches, loss_of: Callable[..., torch.Tensor]) -> Pace:
    """Time a few views and steps, and leave the network as it was. The first of each only warms up."""
    views = []
    view_seconds = []
    for number in range(_SAMPLED_VIEWS + 1):
        start = time.perf_counter()
        views.append(batches.load(batches.views[number]))
        view_seconds.append(time.perf_counter() - start)

    buffers = copy.deepcopy(dict(network.named_buffers()))
    batch_size = batches.settings.batch_size or 1
    step_seconds = []
    network.train()
    for step in range(2):
        start = time.perf_counter()
        loss = loss_of(network, batches.crop([views[index % len(views)] for index in range(batch_size)], step))
        loss.backward()  # type: ignore[no-untyped-call]
        loss.item()  # which waits for a GPU
        step_seconds.append(time.perf_counter() - start)
    network.zero_grad()
    for name, buffer in network.named_buffers():
        buffer.copy_(buffers[name])
    return Pace(sum(view_seconds[1:]) / _SAMPLED_VIEWS, min(step_seconds))


def validation_limit(settings: Settings, pace: Pace) -> int | None:
    """How many validation images a budget in minutes can afford."""
    if not settings.minutes:
        return None
    return max(int(_VALIDATION_SHARE * 60 * settings.minutes / pace.validation(settings)), _MIN_VALIDATION)


def settle(batches: Batches, pace: Pace, validation_images: int) -> None:
    """Fill in the steps and the views of the settings."""
    settings = batches.settings
    images = len(batches.views.dataset)
    cached = batches.encoder.cacheable
    crops_per_step = (settings.batch_size or 1) * batches.world_size
    reuse = crops_per_view(settings, cached)
    if settings.steps is None and settings.epochs:
        settings.steps = math.ceil(settings.epochs * images * crops_per_image(settings) / crops_per_step)
    elif settings.steps is None and settings.minutes:
        seconds = 60 * settings.minutes - validation_images * pace.validation(settings)
        settings.steps = max(int(seconds / (pace.step + pace.view * (settings.batch_size or 1) / reuse)), 1)
    elif settings.steps is None:
        settings.steps = default_steps(settings, images, crops_per_step, cached, batches.on_cpu)

    # Every image is shown if the steps allow it. Where time is short, fewer images that are learnt serve better.
    crops = settings.steps * crops_per_step
    least = crops_per_step if settings.minutes else images
    settings.views = min(settings.views or max(math.ceil(crops / reuse), least), crops)


def describe(batches: Batches, pace: Pace, validation_images: int, progress: float) -> str:
    settings = batches.settings
    steps = settings.steps or 0
    views = settings.views or 0
    images = len(batches.views.dataset)
    crops_per_step = (settings.batch_size or 1) * batches.world_size
    epochs = steps * crops_per_step / crops_per_image(settings) / images
    shown = f"{views} augmented views of the {images} images" if views >= images else f"{views} of the {images} images"
    seconds = (1 - progress) * steps * pace.step + views / batches.world_size * pace.view
    seconds += validation_images * pace.validation(settings)
    minutes = min(seconds / 60, settings.minutes or math.inf)
    return (
        f"Steps: {steps} of {crops_per_step} crops, or {epochs:.1f} epochs, from {shown}. "
        f"That will take about {math.ceil(minutes)} min"
    )
