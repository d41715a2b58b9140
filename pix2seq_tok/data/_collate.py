"""Samples of one or more tasks into one batch."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np

from .._base.images import Image
from .._base.seeds import derive
from ..columns._objects import Objects
from ..tokenizer._tokenizer import Tokenizer
from ..training._targets import training_batch


class Recipe(NamedTuple):
    """How a dataset's samples become sequences."""

    tok: Tokenizer
    per_instance: bool
    options: Mapping[str, Any]


class _Sample(NamedTuple):
    image: Image
    objects: Objects
    seed: int
    number: int


class Sample(_Sample):
    """Four values, which also know the dataset's recipe, so that any dataset's `collate` writes them rightly."""

    recipe: Recipe | None = None


def collated(samples: Sequence[Sample], default: Recipe) -> dict[str, Any]:
    recipes, rows = list[Recipe](), list[list[tuple[Objects, int, int]]]()  # rows: objects, seed and image, by recipe
    for place, sample in enumerate(samples):
        if (recipe := getattr(sample, "recipe", None) or default) not in recipes:
            recipes.append(recipe)
            rows.append([])
        own = (
            [(one, derive(sample.seed, i), place) for i, one in enumerate(sample.objects)]
            if recipe.per_instance
            else None
        )
        rows[recipes.index(recipe)] += [(sample.objects, sample.seed, place)] if own is None else own
    images, parts = _stacked(samples), list(map(_sequences, recipes, rows))
    arrays, places = parts[0], np.array([row[2] for group in rows for row in group], np.int64)
    if len(parts) > 1:
        _check_mixable(recipes)
        padding = {"padding": max(2, *(part["ids"].shape[1] for part in parts)), "pad_to_multiple_of": None}
        parts = [_sequences(recipe, group, **padding) for recipe, group in zip(recipes, rows, strict=True)]
        order = np.argsort(places, kind="stable")
        arrays, places = {name: np.concatenate([part[name] for part in parts])[order] for name in arrays}, places[order]
    indices = np.array([sample.number for sample in samples], np.int64)
    return {"images": images, **arrays, "indices": indices, "image_index": places}


def _sequences(recipe: Recipe, rows: list[tuple[Objects, int, int]], **changes: Any) -> dict[str, Any]:
    objects, seeds = [row[0] for row in rows], [row[1] for row in rows]
    prompts = objects if recipe.per_instance and recipe.tok.prompt else None  # an object is its own prompt
    return vars(training_batch(recipe.tok, objects, seeds=seeds, prompts=prompts, **{**recipe.options, **changes}))


def _check_mixable(recipes: list[Recipe]) -> None:
    tokenizers = {recipe.tok for recipe in recipes}
    shared = {(tok.vocab_size, tok.pad_id, tok.eos_id, tok.bins, tok.vocab.coord_start) for tok in tokenizers}
    if len(shared) > 1 or len({(tok.bos_id, tok.prompt) for tok in tokenizers}) < len(tokenizers):
        raise ValueError(
            "This batch mixes tasks whose tokenizers do not share a vocabulary, or start alike. "
            "Make them with share_vocabulary([...])."
        )
    if len({recipe.options.get("pad_side", "right") for recipe in recipes}) > 1:
        raise ValueError("This batch mixes datasets that pad on different sides. Give all the same pad_side.")


def _stacked(samples: Sequence[Sample]) -> Image:
    sizes = {sample.image.shape[:2] for sample in samples}
    if len(sizes) != 1:
        listed = ", ".join(f"{width}x{height}" for height, width in sorted(sizes)[:3])
        raise ValueError(
            f"The images of a batch differ in size: {listed}. End the augmentation with A.Resize(h, w), or "
            "with A.LongestMaxSize(n) and A.PadIfNeeded(n, n) to keep their shape."
        )
    images = np.empty((len(samples), 3, *sizes.pop()), np.float32)
    for out, sample in zip(images, samples, strict=True):
        scale = np.float32(255 if sample.image.dtype == np.uint8 else 1)
        for plane, channel in zip(out, cv2.split(sample.image), strict=True):  # far quicker than a transpose
            np.divide(channel, scale, out=plane)
    return images
