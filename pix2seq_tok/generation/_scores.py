"""A score for each decoded object."""

from typing import Any, NamedTuple

import numpy as np

from .._base import ragged
from .._base.checks import Floats, Ints, as_array
from .._base.errors import Errors
from ..columns import Categories, Column, Objects
from ..grammar import CLASS
from ..tokenizer import Parsed, Tokenizer, find_records, many_rows, read_objects
from ._beams import BEAM_REMEDY, follow_beams, looks_like_beams

_CHUNK = 2**22  # logits fetched from the device at a time
DIVERGED = "The logits hold NaN or infinity. The model may have diverged."


class RecordTokens(NamedTuple):
    """Where the tokens of the complete records are, as indices into the flat ids."""

    indices: Ints  # of all their tokens, record by record
    offsets: Ints  # (records + 1,): where each record starts in `indices`
    labels: Ints | None  # (records,): of each one's class token, if the layout has a Label


def decode_scored(
    tok: Tokenizer, ids: Any, logits: Any, *, width: Any, height: Any, errors: Errors = "skip", beam_indices: Any = None
) -> list[Objects]:
    """Decode generated ids, and give each object a score.

    As in Pix2Seq, an object gets the most likely real class at its label's step, even where the noise class
    was sampled, and that class's probability. Without a Label, the score is its tokens' mean probability.

    Args:
        tok: The tokenizer.
        ids: (rows, tokens), from BOS on.
        logits: (rows, tokens - 1, ids), before any mask or filter: `logits[:, t]` predicted `ids[:, t + 1]`. A tuple
            is taken as `generate(output_logits=True)` returns it, with one (rows, ids) tensor a step.
        width: The images' width, as one number or one a row.
        height: The images' height, likewise.
        errors: With "skip", malformed objects are left out and listed in `.problems`. With "raise", they raise.
        beam_indices: After beam search, the `beam_indices` of its output, since its logits are listed by beam.

    Returns:
        One `Objects` a row, with `.scores`.

    Raises:
        DecodeError: For a malformed object, with `errors="raise"`.
        ValueError: If the logits do not fit the ids, are not finite, or are a beam search's without `beam_indices`.
    """
    plan = tok._plan
    parsed = find_records(plan, *many_rows(ids), errors, named=True)
    logits = _by_row(tok, parsed, logits, beam_indices)
    tokens = record_tokens(tok, parsed)
    if tokens.labels is not None:
        labels, scores = _probabilities(logits, parsed, tokens.labels, plan.book.span(CLASS))
        return read_objects(plan, parsed, width, height, labels=Categories.wrap(labels), scores=Column.wrap(scores))
    _, probabilities = _probabilities(logits, parsed, tokens.indices, None)
    scores = np.add.reduceat(probabilities, tokens.offsets[:-1]) / np.diff(tokens.offsets)
    return read_objects(plan, parsed, width, height, scores=Column.wrap(scores))


def record_tokens(tok: Tokenizer, parsed: Parsed) -> RecordTokens:
    indices, offsets = ragged.take(parsed.records.ravel(), np.arange(0, parsed.records.size, 2))
    if "labels" not in tok._plan.columns:
        return RecordTokens(indices, offsets, None)
    slots = tok.slots.walk(np.append(tok.bos_id, parsed.ids[indices]))[1:]
    is_label = np.array([slot.column == "labels" for slot in tok.slots])
    return RecordTokens(indices, offsets, indices[is_label[slots]])


def _by_row(tok: Tokenizer, parsed: Parsed, logits: Any, beam_indices: Any) -> Any:
    """The logits as one checked (rows, steps, ids) array or tensor."""
    rows = len(parsed.bounds) - 1
    steps = int(np.diff(parsed.bounds).max(initial=1)) - 1
    by_step = False
    if beam_indices is not None:
        logits = follow_beams(logits, beam_indices)
    elif isinstance(logits, tuple):
        by_step = len(logits) in (steps, steps + 1) and all(len(step) == rows for step in logits)
    if not hasattr(logits, "detach"):
        logits = as_array(logits)
    if by_step and logits.ndim == 3:
        logits = logits.swapaxes(0, 1)

    shape = tuple(logits.shape)
    if len(shape) != 3 or shape[0] != rows or shape[1] not in (steps, steps + 1) or shape[2] < tok.vocab_size:
        raise ValueError(
            f"logits must have the shape ({rows}, {steps}, at least {tok.vocab_size}), one step for each id after "
            f"the first; got {shape}. After a longer prompt, pass ids from its last token on. {BEAM_REMEDY}"
        )
    if by_step and looks_like_beams(np.split(parsed.ids, parsed.bounds[1:-1]), logits, tok.eos_id):
        raise ValueError(
            f"These logits are not those of the rows of ids, but of beams that changed rows. {BEAM_REMEDY}"
        )
    return logits


def _probabilities(logits: Any, parsed: Parsed, indices: Ints, classes: slice | None) -> tuple[Ints, Floats]:
    """At each index into the flat ids: the best of `classes`, or else the token there, and its probability."""
    rows = np.searchsorted(parsed.bounds, indices, "right") - 1
    steps = indices - parsed.bounds[rows] - 1
    if len(steps) and steps.min() < 0:
        raise ValueError(f"row {rows[steps.argmin()]} starts with an object's token. Pass ids from BOS on.")
    chosen = parsed.ids[indices]
    probabilities = np.empty(len(indices))
    chunk_size = max(_CHUNK // logits.shape[2], 1)
    for start in range(0, len(indices), chunk_size):
        chunk = slice(start, start + chunk_size)
        values = as_array(logits[rows[chunk], steps[chunk]]).astype(np.float64)  # (tokens, ids)
        largest = values.max(axis=1, keepdims=True)
        if not np.isfinite(largest).all():
            raise ValueError(DIVERGED)
        odds = np.exp(values - largest)
        totals = odds.sum(axis=1)
        if classes is not None:
            chosen[chunk] = values[:, classes].argmax(axis=1)
            odds = odds[:, classes]
        probabilities[chunk] = odds[np.arange(len(odds)), chosen[chunk]] / totals
    return chosen, probabilities
