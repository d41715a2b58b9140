"""A score for each decoded object."""

from typing import Any

import numpy as np

from .._base import ragged
from .._base.checks import Floats, Ints, as_array
from .._base.errors import Errors
from ..columns import Categories, Column
from ..columns._objects import Objects
from ..grammar import CLASS
from ..tokenizer import Parsed, Tokenizer, find_records, many_rows, read_objects

_CELLS = 2**22  # logits fetched from the device at a time


def decode_scored(
    tok: Tokenizer, ids: Any, logits: Any, *, width: Any, height: Any, errors: Errors = "skip"
) -> list[Objects]:
    """One `Objects` a row, with `.scores`. `logits[:, t]` predicted `ids[:, t + 1]`, before any mask or filter.

    As in Pix2Seq, an object gets the most likely real class at its label's step, even where the noise class
    was sampled, and that class's probability. Without a Label, the score is its tokens' mean probability.
    Malformed objects are skipped and listed in `.problems`, unless `errors="raise"`. A tuple of logits is
    taken as `generate(output_logits=True)` returns it, with one (rows, ids) tensor a step.
    """
    plan, book = tok._plan, tok._plan.book
    parsed = find_records(plan, *many_rows(ids), errors, named=True)
    longest, rows = int(np.diff(parsed.bounds).max(initial=1)), len(parsed.bounds) - 1
    by_step = (
        isinstance(logits, tuple) and len(logits) in (longest - 1, longest) and all(len(s) == rows for s in logits)
    )
    logits = logits if hasattr(logits, "detach") else as_array(logits)
    logits = logits.swapaxes(0, 1) if by_step and logits.ndim == 3 else logits
    shape = tuple(logits.shape)
    if len(shape) != 3 or shape[0] != rows or shape[1] not in (longest - 1, longest) or shape[2] < book.size:
        raise ValueError(
            f"logits must have the shape ({rows}, {longest - 1}, at least {book.size}), one step for each id after "
            f"the first; got {shape}. After a longer prompt, pass ids from its last token on."
        )

    places, bounds = ragged.take(parsed.records.ravel(), np.arange(0, parsed.records.size, 2))
    if "labels" in plan.columns:
        is_class = np.array([slot.column == "labels" for slot in tok.slots])
        at = places[is_class[tok.slots.walk(np.append(tok.bos_id, parsed.ids[places]))[1:]]]
        labels, scores = _probabilities(logits, parsed, at, book.span(CLASS))
        return read_objects(plan, parsed, width, height, labels=Categories.wrap(labels), scores=Column.wrap(scores))
    _, chances = _probabilities(logits, parsed, places, None)
    scores = np.add.reduceat(chances, bounds[:-1]) / np.diff(bounds)
    return read_objects(plan, parsed, width, height, scores=Column.wrap(scores))


def _probabilities(logits: Any, parsed: Parsed, places: Ints, classes: slice | None) -> tuple[Ints, Floats]:
    """At each place in the flat ids: the best of `classes`, or else the token there, and its probability."""
    rows = np.searchsorted(parsed.bounds, places, "right") - 1
    steps = places - parsed.bounds[rows] - 1
    if len(steps) and steps.min() < 0:
        raise ValueError(f"row {rows[steps.argmin()]} starts with an object's token. Pass ids from BOS on.")
    chosen, chances = parsed.ids[places], np.empty(len(places))
    size = max(_CELLS // logits.shape[2], 1)
    for part in (slice(start, start + size) for start in range(0, len(places), size)):
        values = as_array(logits[rows[part], steps[part]]).astype(np.float64)
        if not np.isfinite(top := values.max(axis=1, keepdims=True)).all():
            raise ValueError("The logits hold NaN or infinity. The model may have diverged.")
        odds = np.exp(values - top)
        candidates = odds if classes is None else odds[:, classes]
        if classes is not None:
            chosen[part] = values[:, classes].argmax(axis=1)
        chances[part] = candidates[np.arange(len(odds)), chosen[part]] / odds.sum(axis=1)
    return chosen, chances
