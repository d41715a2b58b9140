"""Pix2Seq's sequence augmentation: made-up boxes after the real ones."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np

from .._base import ragged, seeds
from .._base.checks import MAX_LENGTH, Bools, Floats, Ints, check_int
from .._base.jit import kernel
from .._base.padding import MAX_CELLS
from .._base.seeds import Seeds, below, draw, shuffle, uniform
from ..columns import Batch
from ..fields import ObjectSource
from ..grammar import CLASS, NOISE
from ..tokenizer import Plan, checked, encode_rows

_DUPLICATE, _SHIFTED, _RANDOM = range(3)

# Quantiles of a unit normal that is redrawn beyond 2. A look-up is several times faster than redrawing.
_TAIL = NormalDist().cdf(-2)
_QUANTILES = np.array([NormalDist().inv_cdf(p) for p in np.linspace(_TAIL, 1 - _TAIL, 1025)]).round(12)


@dataclass(frozen=True)
class Noise:
    """Fill each image to `total` objects with jittered duplicates, shifted boxes and random boxes.

    Args:
        total: The number of objects in each sequence, real and made up.
        true_class: The chance that an object's class stays true in the inputs.
        random_class: The chance that it becomes a random class there.
        noise_class: The chance that it becomes the noise class there.

    Raises:
        ValueError: If the three chances do not add up to 1.
    """

    total: int = 100
    true_class: float = 0.0
    random_class: float = 0.5
    noise_class: float = 0.5

    def __post_init__(self) -> None:
        check_int("Noise's total", self.total, 1)
        chances = (self.true_class, self.random_class, self.noise_class)
        if min(chances) < 0 or not abs(sum(chances) - 1) < 1e-6:
            raise ValueError(
                f"true_class, random_class and noise_class must add up to 1, got {chances}. Set all three."
            )


def noisy_records(
    plan: Plan, source: ObjectSource, row_seeds: Seeds, options: dict[str, Any], noise: Noise
) -> tuple[Ints, Ints, Bools]:
    """(rows, total, width) records, the corrupted class of each, and which are real."""
    rows = len(row_seeds)
    total = int(noise.total)
    width = plan.grammar.width
    options = checked(options)
    _check(plan, options["max_tokens"], rows, total)
    most = total if options["max_objects"] is None else min(options["max_objects"], total)
    encoded = encode_rows(plan, source, row_seeds, options | {"max_objects": most})
    kept = encoded.kept
    chosen = encoded.origins + np.repeat(source._offsets[:-1], kept)
    real = np.arange(total) < kept[:, None]

    boxes = np.zeros((0, 4))
    labels = np.zeros((rows, total), np.int64)
    if len(chosen):
        boxes = source.column("boxes").values[chosen]
        labels[real] = source.column("labels").values[chosen]
    boxes = _with_noise(boxes, ragged.offsets(kept), source._sizes, row_seeds, total).reshape(-1, 4)
    filled = Batch({"boxes": boxes, "labels": labels.ravel()}, np.arange(rows + 1) * total, source._sizes)
    records = plan.records.write(ObjectSource(filled))[0].reshape(rows, total, width)

    classes = records[:, :, label_position(plan)]
    noise_id = plan.book.first[NOISE]
    classes[~real] = noise_id
    chances = seeds.uniforms(row_seeds, seeds.CORRUPTION, np.full(rows, 2 * total)).reshape(rows, total, 2)
    other = plan.book.first[CLASS] + (chances[..., 1] * plan.book.length(CLASS)).astype(np.int64)
    other[chances[..., 0] >= noise.true_class + noise.random_class] = noise_id
    return records, np.where(chances[..., 0] < noise.true_class, classes, other), real


def label_position(plan: Plan) -> int:
    """Where the class token stands in a record of fixed width."""
    slot = next(i for i, slot in enumerate(plan.grammar.slots) if slot.role == "label")
    return int(plan.grammar.width - 1 - plan.grammar.table.left[slot])


def _check(plan: Plan, max_tokens: int | None, rows: int, total: int) -> None:
    if not plan.noise:
        raise ValueError("Noise objects need the noise class. Build the tokenizer with noise=True.")
    if set(plan.columns) != {"boxes", "labels"} or plan.single or not plan.grammar.width:
        raise ValueError("Noise makes up boxes, so the layout must be a Box and a Label, with any markers.")
    length = total * plan.grammar.width + 1
    if length > min(max_tokens or MAX_LENGTH, MAX_LENGTH) or rows * length > MAX_CELLS:
        raise ValueError(f"Noise(total={total}) makes {length:,} tokens a row, past max_tokens or the limit. Lower it.")


@kernel
def _normal(stream: Any, number: int) -> float:
    position = uniform(stream, number) * (len(_QUANTILES) - 1)
    i = int(position)
    return float(_QUANTILES[i] + (position - i) * (_QUANTILES[i + 1] - _QUANTILES[i]))


@kernel
def _plan_kinds(stream: Any, real: int, count: int) -> Ints:
    """What each of `count` noise boxes is. Without a real box to start from, all are random."""
    kinds = np.full(count, _RANDOM)
    if real:
        duplicates = below(stream, 0, count + 1)
        kinds[:duplicates] = _DUPLICATE
        # The others are drawn, without replacement, from as many shifted as random candidates.
        shifted = count - duplicates
        candidates = 2 * (count - duplicates)
        for i in range(duplicates, count):
            if below(stream, 1 + i, candidates) < shifted:
                kinds[i] = _SHIFTED
                shifted -= 1
            candidates -= 1
    return kinds


@kernel
def _with_noise(real: Floats, bounds: Ints, sizes: Floats, row_seeds: Seeds, total: int) -> Floats:
    boxes = np.empty((len(sizes), total, 4))
    for row in range(len(sizes)):
        out = boxes[row]
        count = bounds[row + 1] - bounds[row]
        for i in range(count):
            for k in range(4):
                out[i, k] = min(max(real[bounds[row] + i, k], 0.0), sizes[row, k % 2])

        streams = draw(row_seeds[row], seeds.NOISE)
        kinds = _plan_kinds(draw(streams, 0), count, total - count)
        # Each real box is a source about equally often.
        sources = np.arange(((total - count) // count + 1) * count if count else total) % max(count, 1)
        shuffle(sources, draw(streams, 1))
        targets = np.arange(count, total)
        shuffle(targets, draw(streams, 2))
        stream = draw(streams, 3)
        for i in range(total - count):
            for axis in range(2):
                side = sizes[row, axis]
                number = 4 * i + 2 * axis
                if kinds[i] == _RANDOM:
                    low = 0.0
                    high = abs(_normal(stream, number + 1)) * 0.5 * side
                else:
                    low = out[sources[i], axis]
                    high = out[sources[i], axis + 2]
                length = high - low
                if kinds[i] == _DUPLICATE:
                    low += _normal(stream, number) * 0.05 * length
                    high += _normal(stream, number + 1) * 0.05 * length
                else:
                    low = uniform(stream, number) * side - length / 2
                    high = low + length
                out[targets[i], axis] = min(max(low, 0.0), side)
                out[targets[i], axis + 2] = min(max(high, 0.0), side)
    return boxes
