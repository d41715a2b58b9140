"""The generation loop."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from .._base.checks import Floats, Ints, as_array, check_int
from .._base.extras import needs
from ..columns import Categories, Column, Objects
from ..grammar import CLASS
from ..tokenizer import Tokenizer, find_records, many_rows, read_objects
from ._processor import LogitsProcessor
from ._scores import DIVERGED, record_tokens

if TYPE_CHECKING:
    from torch import Tensor


def generate(
    tok: Tokenizer,
    step: Callable[["Tensor"], "Tensor"],
    start: Any,
    *,
    width: Any,
    height: Any,
    max_new_tokens: int,
    device: Any = None,
    temperature: float = 0.0,
    top_p: float = 1.0,
    seed: int | None = None,
    min_objects: int = 0,
    max_vertices: int | None = None,
    max_repeats: int | None = None,
) -> list[Objects]:
    """Run any decoder under the grammar, greedily or by sampling, and return its objects with their scores.

    Scores are those of `decode_scored`. An object whose class is in the prompt gets its new tokens' mean probability.

    Args:
        tok: The tokenizer.
        step: Takes all (rows, tokens) ids so far, and returns the (rows, ids) logits of the next token. Of
            (rows, steps, ids) logits, with no more steps than tokens, the last step is taken. It runs without
            gradients, and may keep a cache.
        start: The number of rows, which then start from BOS; or (rows, tokens) ids with BOS in each row, such as
            `tok.encode_prompts(prompts).ids`.
        width: The images' width, as one number or one a row.
        height: The images' height, likewise.
        max_new_tokens: The most tokens that a row gets, EOS included.
        device: Where `step` wants its ids. By default that is where `start` is, or the CPU.
        temperature: 0 takes the likeliest token. Above 0, tokens are sampled at this temperature.
        top_p: Sampling keeps to the likeliest allowed tokens that together have this probability.
        seed: An integer, which sampling needs.
        min_objects: As in `LogitsProcessor`.
        max_vertices: As in `LogitsProcessor`.
        max_repeats: As in `LogitsProcessor`.

    Returns:
        One `Objects` a row, with `.scores`.

    Raises:
        ValueError: If an argument is out of range, or the logits have another shape or are not finite.
    """
    with needs("torch"):
        import torch

    if not temperature >= 0 or not 0 < top_p <= 1:
        raise ValueError(f"temperature must be 0 or more, and top_p above 0 and at most 1; got {temperature}, {top_p}.")
    if (temperature > 0 and seed is None) or (temperature == 0 and top_p < 1):
        raise ValueError("Sampling needs both a temperature above 0 and a seed, such as temperature=1.0, seed=0.")
    prompt = _prompt(tok, start)
    if device is None and isinstance(start, torch.Tensor):
        device = start.device
    ids = torch.tensor(prompt, device=device)
    generator = torch.Generator(ids.device).manual_seed(seed or 0)
    limits: dict[str, Any] = {"min_objects": min_objects, "max_vertices": max_vertices, "max_repeats": max_repeats}
    grammar = LogitsProcessor(tok, max_new_tokens=max_new_tokens, prompt_length=prompt.shape[1], **limits)
    classes = tok._plan.book.span(CLASS) if "labels" in tok._plan.columns else slice(0, 1)

    # Three numbers a step are all that scores need, where a language model's logits would take gigabytes.
    summaries = []
    finished = torch.zeros(len(ids), dtype=torch.bool, device=ids.device)
    with torch.no_grad():
        for _ in range(max_new_tokens):
            logits = _next_logits(step(ids), ids)
            if not (logits.amax(-1).isfinite() | finished).all():
                raise ValueError(DIVERGED)
            masked = grammar(ids, logits.nan_to_num(neginf=-torch.inf))
            chosen = _sample(masked / temperature, top_p, generator) if temperature else masked.argmax(1, keepdim=True)
            probabilities = logits.softmax(1)
            best_class = logits[:, classes].argmax(1, keepdim=True)
            picked = probabilities.gather(1, torch.cat([chosen, best_class + classes.start], 1))
            summaries.append(torch.cat([picked, best_class], 1))  # (rows, 3)
            ids = torch.cat([ids, chosen], 1)
            finished |= chosen[:, 0] == tok.eos_id
            if finished.all():
                break
    return _scored(tok, as_array(ids), as_array(torch.stack(summaries, 1)), width, height)


def _prompt(tok: Tokenizer, start: Any) -> Ints:
    prompt = as_array(start)
    if prompt.ndim == 0:
        return np.full((check_int("start", prompt.item(), 0), 1), tok.bos_id, np.int64)
    if prompt.ndim != 2 or prompt.dtype.kind not in "iu" or not (prompt == tok.bos_id).any(axis=1).all():
        raise ValueError(
            f"start must be a number of rows, or (rows, tokens) ids with BOS ({tok.bos_id}) in every row, as "
            "tok.encode_prompts(prompts).ids are."
        )
    return prompt.astype(np.int64)


def _next_logits(output: Any, ids: "Tensor") -> "Tensor":
    """(rows, ids) floats, from what `step` returned for these ids."""
    import torch

    if not isinstance(output, torch.Tensor):
        raise ValueError(f"step must return a tensor, got {type(output).__name__}. Of a model's output, take .logits.")
    if output.ndim not in (2, 3) or len(output) != len(ids):
        raise ValueError(
            f"step must return (rows, ids) or (rows, steps, ids) logits for {len(ids)} rows, got {tuple(output.shape)}."
        )
    if output.ndim == 2:
        return output.float()
    if output.shape[1] > ids.shape[1]:
        raise ValueError(
            f"step returned {output.shape[1]} steps for {ids.shape[1]} ids, so it is not clear which predicts the next "
            "token. Return logits[:, ids.shape[1] - 1] if the decoder pads its input, or logits[:, -1] if an image's "
            "tokens come first."
        )
    return output[:, -1].float()


def _sample(logits: "Tensor", top_p: float, generator: Any) -> "Tensor":
    """(rows, 1) ids by nucleus sampling (Holtzman et al., 2020)."""
    probabilities, order = logits.softmax(1).sort(1, descending=True)
    if top_p < 1:
        likelier = probabilities.cumsum(1) - probabilities
        probabilities = probabilities.masked_fill(likelier >= top_p, 0)
    return order.gather(1, probabilities.multinomial(1, generator=generator))


def _scored(tok: Tokenizer, ids: Ints, summaries: Floats, width: Any, height: Any) -> list[Objects]:
    """`summaries` are (rows, new tokens, 3): the token's probability, the best class's, and that class."""
    prompt_length = ids.shape[1] - summaries.shape[1]
    summaries = np.pad(summaries.astype(np.float64), ((0, 0), (prompt_length, 0), (0, 0)))
    token_probabilities, class_probabilities, best_classes = summaries.reshape(-1, 3).T
    is_new = np.tile(np.arange(ids.shape[1]) >= prompt_length, len(ids))

    # A prompt may hold anything, EOS included, so decoding starts at its last BOS.
    positions = np.arange(ids.shape[1])
    last_bos = (positions * (ids == tok.bos_id)).max(axis=1, keepdims=True)
    responses = np.where(positions < last_bos, tok.pad_id, ids)
    parsed = find_records(tok._plan, *many_rows(responses), "skip", named=True)
    tokens = record_tokens(tok, parsed)
    sums = np.add.reduceat(token_probabilities[tokens.indices], tokens.offsets[:-1])
    counts = np.add.reduceat(is_new[tokens.indices].astype(np.int64), tokens.offsets[:-1])
    scores = np.where(counts > 0, sums / np.maximum(counts, 1), 1.0)  # an object that the prompt gave whole is certain
    columns: dict[str, Column] = {}
    if tokens.labels is not None:
        given = parsed.ids[tokens.labels] - tok._plan.book.first[CLASS]
        labels = np.where(is_new[tokens.labels], best_classes[tokens.labels], given)
        columns["labels"] = Categories.wrap(labels.astype(np.int64))
        scores = np.where(is_new[tokens.labels], class_probabilities[tokens.labels], scores)
    return read_objects(tok._plan, parsed, width, height, scores=Column.wrap(scores), **columns)
