"""Beam search's logits. They are listed by beam, and a returned sequence may have been in another beam at each step."""

from typing import Any

import numpy as np

from .._base.checks import Floats, Ints, as_array

BEAM_REMEDY = "After beam search, pass the output's beam_indices as well."

# Shares of the logits' standard deviation. Rows of one batch with the same input differ by rounding at most.
_SAME = 1e-4
_DIFFERENT = 0.05
# Sampled rows give this much log evidence for beams by a chance of e^-12 for each step.
_ENOUGH_EVIDENCE = 12.0


def follow_beams(steps: Any, beam_indices: Any) -> Floats:
    """(rows, steps, ids): the logits of the beams that each returned row went through."""
    beams = as_array(beam_indices)  # (rows, steps), with -1 after a row's end
    fits = isinstance(steps, tuple | list) and beams.ndim == 2 and 0 < beams.shape[1] <= len(steps)
    if not fits or beams.dtype.kind != "i" or beams.max() >= len(steps[0]):
        raise ValueError("Pass logits and beam_indices as beam search returns them, both from the same output.")
    return np.stack([as_array(logits)[rows] for logits, rows in zip(steps, beams.T, strict=False)], axis=1)


def looks_like_beams(sequences: list[Ints], logits: Any, eos: int) -> bool:
    """Whether (rows, steps, ids) logits contradict the rows' ids in the way that beam search's do.

    Their shape does not tell, as sampling several sequences for an input gives the same one.
    """
    if not logits.size:
        return False
    first_step = logits[:, 0]
    spread = float(first_step[np.isfinite(first_step)].std())
    # The beams of one input are neighbours, and begin with the same logits.
    same_input = np.isclose(first_step[1:], first_step[:-1], rtol=0, atol=_SAME * spread).all(axis=1)
    for group in np.split(np.arange(len(logits)), np.flatnonzero(~same_input) + 1):
        tokens = [_up_to_eos(sequences[row][1:], eos) for row in group]
        if len(group) > 1 and (
            _same_ids_get_other_logits(tokens, logits[group], _DIFFERENT * spread)
            or _other_rows_predicted_the_ids(tokens, logits[group])
        ):
            return True
    return False


def _up_to_eos(tokens: Ints, eos: int) -> Ints:
    ends = np.flatnonzero(tokens == eos)
    return tokens[: ends[0] + 1] if len(ends) else tokens


def _same_ids_get_other_logits(tokens: list[Ints], logits: Any, tolerance: float) -> bool:
    """Returned rows mostly begin alike, while no two beams ever hold the same ids."""
    first_rows: dict[int, int] = {}  # by first token
    for row, own in enumerate(tokens):
        if len(own) > 1:
            twin = first_rows.setdefault(int(own[0]), row)
            if not np.allclose(logits[row, 1], logits[twin, 1], rtol=0, atol=tolerance):
                return True
    return False


def _other_rows_predicted_the_ids(tokens: list[Ints], logits: Any) -> bool:
    """A likelihood ratio: for some stretch, a row's ids are far likelier under all rows' logits than under its own."""
    largest = logits.max(axis=2)
    log_totals = largest + np.log(np.exp(logits - largest[..., None]).sum(axis=2))  # (rows, steps)
    for row, own in enumerate(tokens):
        steps = np.flatnonzero((own >= 0) & (own < logits.shape[2]))
        log_probs = logits[:, steps, own[steps]] - log_totals[:, steps]  # (rows, steps)
        log_means = np.logaddexp.reduce(log_probs, axis=0) - np.log(len(tokens))
        evidence = np.append(0, np.cumsum(log_means - log_probs[row]))
        if (evidence - np.minimum.accumulate(evidence)).max() > _ENOUGH_EVIDENCE:
            return True
    return False
