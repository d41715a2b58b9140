"""Inputs, targets and weights for next-token training."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base import ragged
from .._base.checks import Bools, Ints, one_of
from .._base.seeds import MASKING, TEXT_DROPOUT, Seeds, as_seeds, uniforms
from ..columns import Objects
from ..fields import ObjectSource
from ..grammar import MISSING, NOISE, TEXT
from ..tokenizer import BatchOptions, Plan, Tokenizer, encode_rows, padder_from, prompt_rows, spelt_out
from ._noise import Noise, label_position, noisy_records

if TYPE_CHECKING:
    from typing_extensions import Unpack

Weights = NDArray[np.float32]

# A layout's own roles count too. These may be named whatever the layout, so that one config serves several.
_TAUGHT = "point box rotated_box keypoint missing polygon polyline separator label noise marker text end eos"
_DEFAULT_WEIGHTS = dict.fromkeys(_TAUGHT.split(), 1.0) | dict.fromkeys(("noise_box", "prompt", "pad"), 0.0)


class TrainingOptions(BatchOptions, total=False):
    """The options of `training_batch` that hold for a whole dataset."""

    noise: Noise | None
    weights: Mapping[str, float] | None
    mask_keypoints: bool
    text_dropout: float


@dataclass(frozen=True, eq=False)
class TrainingBatch:
    """The model reads `inputs[:, t]` and is scored on `targets[:, t]` with `weights[:, t]`.

    `ids` are the whole sequences, one token longer, so that `targets` is `ids[:, 1:]`. `mask` is False on
    their padding, and `type_ids` is 1 from BOS on and 0 on prompts and padding.
    """

    inputs: Ints
    targets: Ints
    weights: Weights
    ids: Ints
    mask: Bools
    type_ids: NDArray[np.uint8]


class _Rows(NamedTuple):
    """Sequences end to end."""

    ids: Ints
    inputs: Ints  # the ids after corruption
    weights: Weights
    lengths: Ints


@spelt_out(BatchOptions, order="random")
def training_batch(
    tok: Tokenizer,
    objects: Iterable[Objects],
    *,
    seeds: Any,
    noise: Noise | None = None,
    weights: Mapping[str, float] | None = None,
    prompts: Sequence[Any] | None = None,
    mask_keypoints: bool = False,
    text_dropout: float = 0.0,
    **options: "Unpack[BatchOptions]",
) -> TrainingBatch:
    """Encode a batch for training, by default in random order. Row i depends only on `objects[i]` and `seeds[i]`.

    Args:
        tok: The tokenizer.
        objects: One `Objects` an image.
        seeds: One integer an image.
        noise: Fills each image with Pix2Seq's noise objects.
        weights: Overrides the loss weight of roles, as in `{"eos": 0.1}`.
        prompts: What goes before each row's BOS, as in `Tokenizer.encode_prompts`.
        mask_keypoints: In the inputs alone, turns joints' tokens into MISSING at a random rate.
        text_dropout: In the inputs alone, the chance that a text token becomes NOISE.
        **options: Those of `Tokenizer.encode_batch`.

    Returns:
        The shifted inputs, targets and weights, and the whole sequences.

    Raises:
        ValueError: If an object cannot be written, or an option does not fit the layout.

    >>> from pix2seq_tok import Point
    >>> dot = Objects(points=[[2, 7]], width=9, height=9)
    >>> batch = training_batch(Tokenizer([Point()], bins=10), [dot], seeds=[0], weights={"eos": 0.5})
    >>> batch.inputs.tolist(), batch.targets.tolist(), batch.weights.tolist()
    ([[10, 2, 7]], [[2, 7, 11]], [[1.0, 1.0, 0.5]])
    """
    plan = tok._plan
    padder = padder_from(options)
    by_role = _weights(tok, weights or {})
    source = ObjectSource(objects)
    choices = {"order": "random", **options}
    row_seeds = as_seeds(seeds, len(source._sizes))
    if noise is None:
        rows = _plain_rows(plan, source, row_seeds, choices, by_role, mask_keypoints, text_dropout)
    else:
        rows = _noisy_rows(plan, source, row_seeds, choices, by_role, noise)

    responses = None
    if prompts is not None or plan.prompt:
        before = prompt_rows(plan, [None] * len(row_seeds) if prompts is None else prompts)
        rows, responses = _prompted(rows, before, by_role["prompt"])
    ids, mask = padder.matrix(rows.ids, rows.lengths, tok.pad_id)
    inputs = ids if rows.inputs is rows.ids else padder.matrix(rows.inputs, rows.lengths, tok.pad_id)[0]
    scale, _ = padder.matrix(rows.weights, rows.lengths, 0.0 if padder.left else by_role["pad"])
    type_ids = mask if responses is None else padder.matrix(responses, rows.lengths, False)[0]
    if padder.left:  # a row's first token is never predicted
        scale[np.arange(len(scale)), scale.shape[1] - rows.lengths] = 0
    return TrainingBatch(
        inputs[:, :-1].copy(), ids[:, 1:].copy(), scale[:, 1:].copy(), ids, mask, type_ids.astype(np.uint8)
    )


def _weights(tok: Tokenizer, overrides: Mapping[str, float]) -> dict[str, float]:
    defaults = {slot.role: 1.0 for slot in tok.slots if slot.role} | _DEFAULT_WEIGHTS
    for role, weight in overrides.items():
        one_of("A weight's role", role, defaults)
        if not 0 <= weight < math.inf:
            raise ValueError(f"The weight of {role!r} must be finite and 0 or more, got {weight}.")
    return defaults | {role: float(weight) for role, weight in overrides.items()}


def _plain_rows(
    plan: Plan,
    source: ObjectSource,
    seeds: Seeds,
    options: dict[str, Any],
    by_role: dict[str, float],
    mask_keypoints: bool,
    text_dropout: float,
) -> _Rows:
    encoded = encode_rows(plan, source, seeds, options)
    ids = encoded.ids
    lengths = encoded.lengths
    bounds = ragged.offsets(lengths)
    grammar = plan.grammar
    book = plan.book

    roles = [slot.role for slot in plan.slots]
    slots = plan.slots.walk(ids)  # each BOS starts the walk afresh
    weights = np.array([by_role.get(role, 0.0) for role in roles], np.float32)[slots]
    weights[bounds[1:] - 1] = by_role["eos"]

    inputs = ids
    if mask_keypoints:
        if MISSING not in grammar.used:
            raise ValueError("mask_keypoints needs Keypoints in the layout.")
        chances = uniforms(seeds, MASKING, lengths)
        rates = np.repeat(chances[bounds[:-1]], lengths)  # the draw that falls on BOS is the row's rate
        inputs = np.where((np.array(roles) == "keypoint")[slots] & (chances < rates), book.first[MISSING], inputs)
    if text_dropout:
        if not 0 <= text_dropout <= 1 or TEXT not in grammar.used or NOISE not in book.first:
            raise ValueError("text_dropout is a chance from 0 to 1, and needs Text and a tokenizer with noise=True.")
        dropped = (book.kinds[ids] == TEXT) & (uniforms(seeds, TEXT_DROPOUT, lengths) < text_dropout)
        inputs = np.where(dropped, book.first[NOISE], inputs)
    return _Rows(ids, inputs, weights, lengths)


def _noisy_rows(
    plan: Plan, source: ObjectSource, seeds: Seeds, options: dict[str, Any], by_role: dict[str, float], noise: Noise
) -> _Rows:
    """Every slot is full, so as in Pix2Seq there is no EOS."""
    records, corrupted, real = noisy_records(plan, source, seeds, options, noise)
    rows, total, width = records.shape
    ids = np.empty((rows, total * width + 1), np.int64)
    ids[:, 0] = plan.book.vocab.bos
    ids[:, 1:] = records.reshape(rows, total * width)
    inputs = ids.copy()
    inputs[:, 1 + label_position(plan) :: width] = corrupted

    roles = [slot.role for slot in plan.grammar.slots[1:] if slot.role != "noise"]
    of_noise = [by_role["noise" if role == "label" else "noise_box"] for role in roles]
    by_reality = np.array([of_noise, [by_role[role] for role in roles]], np.float32)
    weights = np.zeros(ids.shape, np.float32)
    weights[:, 1:] = by_reality.take(real.view(np.uint8), axis=0).reshape(rows, total * width)
    return _Rows(ids.ravel(), inputs.ravel(), weights.ravel(), np.full(rows, ids.shape[1]))


def _prompted(rows: _Rows, prompts: list[Ints], weight: float) -> tuple[_Rows, Bools]:
    """The rows with a prompt before each, and which tokens are not a prompt's."""
    if len(prompts) != len(rows.lengths):
        raise ValueError(f"Got {len(prompts)} prompts for {len(rows.lengths)} rows. Pass one prompt a row.")
    lengths = np.array([len(prompt) for prompt in prompts], np.int64)
    insertions = np.repeat(ragged.offsets(rows.lengths)[:-1], lengths)
    tokens = np.concatenate([insertions[:0], *prompts])
    joined = _Rows(
        np.insert(rows.ids, insertions, tokens),
        np.insert(rows.inputs, insertions, tokens),
        np.insert(rows.weights, insertions, weight),
        rows.lengths + lengths,
    )
    return joined, np.insert(np.ones(len(rows.ids), bool), insertions, False)
