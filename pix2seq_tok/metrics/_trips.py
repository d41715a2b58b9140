"""There and back: objects through a tokenizer or a format."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import formats
from .._base.checks import Ints
from .._base.errors import naming
from ..columns import Id, Objects, sizes_of
from ..fields import Box
from ..tokenizer import Tokenizer, there_and_back


class Trip(NamedTuple):
    """Images after encoding and decoding."""

    decoded: list[Objects]
    origins: list[Ints]  # for each image, which of its objects each decoded one is
    lengths: Ints  # of each sequence, in tokens or characters
    clipped: int
    bins: int | None
    bound: float | None  # how many pixels the rounding can move a coordinate


def through_tokenizer(tok: Tokenizer, images: list[Objects], task: str, max_tokens: int | None) -> Trip:
    decoded, origins, lengths, clipped = there_and_back(tok, images, max_tokens)
    return Trip(decoded, origins, lengths, clipped, tok.bins, _error_bound(tok, task, images))


def through_format(
    format: formats.Format, images: list[Objects], task: str, class_names: Sequence[str], image_ids: Sequence[Id]
) -> Trip:
    trips = []
    clipped = 0
    for image_id, objects in zip(image_ids, images, strict=True):
        geometry: dict[str, Any] = {task: objects.column(task).values if len(objects) else []}
        written = Objects(width=objects.width, height=objects.height, labels=objects.labels, **geometry)
        with naming(f"image {image_id}"):
            trips.append(formats.round_trip(written.replace(texts=objects.texts), format, class_names))
        corners = written.column(task).extents().reshape(-1, 2, 2)
        clipped += int(((corners < 0) | (corners > (objects.width, objects.height))).any(axis=(1, 2)).sum())
    return Trip(
        decoded=[trip.decoded for trip in trips],
        origins=[trip.order for trip in trips],
        lengths=np.array([trip.length for trip in trips], np.int64),
        clipped=clipped,
        bins=trips[0].bins if trips else None,
        bound=max((trip.max_error for trip in trips), default=0.0),
    )


def _error_bound(tok: Tokenizer, task: str, images: list[Objects]) -> float:
    """How far the quantizer can move a coordinate. One that comes from several tokens has the error of each."""
    sizes = sizes_of(images)
    slots = [slot for slot in tok.slots if slot.column == task and slot.role != "prompt"]
    bound = tok.quantizer.max_error(tok.bins, size=float(sizes.max(initial=0)))

    size_axes = {slot.axis for slot in slots if slot.measure == "size"}
    if None in size_axes:  # a length in any direction is a share of the diagonal
        bound += tok.quantizer.max_error(tok.bins, size=float(np.hypot(*sizes.T).max(initial=0)))
    elif size_axes:  # a corner is a centre and half a side, or another corner and a whole side
        bound *= 1.5 if Box("cxcywh") in tok.layout and task == "boxes" else 2

    angle_error = sum(slot.period / slot.count / 2 for slot in slots if slot.measure == "angle")
    if angle_error:
        boxes = np.vstack([np.zeros((1, 4)), *(image.column(task).extents() for image in images if len(image))])
        longest_radius = float(np.hypot(*(boxes[:, 2:] - boxes[:, :2]).T).max()) / 2
        bound += angle_error * longest_radius
    return bound
