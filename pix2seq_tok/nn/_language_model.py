"""A good start for the embedding rows that a language model gains for a tokenizer's bins."""

import math
from typing import Any

from .._base.extras import needs
from ..tokenizer import Tokenizer
from ._sinusoids import sinusoids

with needs("torch"):
    import torch
    from torch import Tensor


def order_embeddings(model: Any, tok: Tokenizer) -> None:
    """Start a language model's rows for `tok`'s bins so that neighbouring bins are alike and distant ones differ.

    `resize_token_embeddings` makes all new rows almost the same, so a model must learn each bin on its own. This
    writes the sinusoids of `TokenEmbedding` into the rows of coordinates and angles, with the mean and the spread of
    the model's other rows. Call it once, after resizing and before training. It changes no other row.

    Args:
        model: A `transformers` model. Its output layer, tied or not, is set as well as its input embedding.
        tok: The tokenizer that `text.add_tokens` returned.

    Raises:
        ValueError: If the model has not been resized, if `tok` has no bins, or if it is not inside the model's
            vocabulary, so that the rows of ordinary words would be overwritten.
    """
    ordered = {slot.ids: slot.measure == "angle" for slot in tok.slots if slot.measure in ("position", "size", "angle")}
    if not ordered:
        raise ValueError("order_embeddings needs a layout with coordinates.")
    if min(ids.start for ids in ordered) == 0:
        raise ValueError(
            "This tokenizer's bins start at id 0, where a language model keeps its own tokens. "
            "Pass the tokenizer that text.add_tokens returned."
        )

    layers = [model.get_input_embeddings(), model.get_output_embeddings()]
    weights = [layer.weight for layer in layers if layer is not None]
    row_count = min(len(weight) for weight in weights)
    if row_count < tok.vocab_size:
        raise ValueError(
            f"The model has {row_count} embedding rows, but the tokenizer has {tok.vocab_size} ids. "
            "Call model.resize_token_embeddings(tok.vocab_size) first."
        )

    first_bin = min(ids.start for ids in ordered)
    with torch.no_grad():
        for weight in weights:  # a tied weight gets the same rows twice
            spread, mean = torch.std_mean(weight[:first_bin].float(), dim=0)  # (dim,) each
            for ids, wraps in ordered.items():
                waves = _standard_waves(len(ids), weight.shape[1], wraps).to(weight.device)
                weight[ids.start : ids.stop] = mean + spread * waves


def _standard_waves(bins: int, dim: int, wraps: bool) -> Tensor:
    """(bins, dim) sinusoids with a mean of 0 in each feature, and a deviation of 1 over all."""
    positions = (torch.arange(bins, dtype=torch.float32, device="cpu") + 0.5) / bins
    if wraps:  # the last bin is a neighbour of the first, so an angle is a point on a circle, with an x and a y
        turns = 2 * math.pi * positions
        radius = 1 / (2 * math.pi)  # neighbours are then as far apart as on a line
        halves = [sinusoids(radius * axis, bins, dim // 2) for axis in (turns.cos(), turns.sin())]
        waves = torch.cat(halves, -1)
    else:
        waves = sinusoids(positions, bins, dim)
    waves = torch.nn.functional.pad(waves, (0, dim - waves.shape[1]))  # sinusoids come in pairs, and dim may be odd
    waves = waves - waves.mean(0)
    return waves / waves.std()
