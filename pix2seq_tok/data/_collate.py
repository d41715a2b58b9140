"""Samples of one or more tasks into one batch."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from .._base.images import Image
from .._base.seeds import derive
from ..columns import Objects
from ..tokenizer import Tokenizer
from ..training import training_batch


class Recipe(NamedTuple):
    """How a dataset's samples become sequences."""

    tok: Tokenizer
    per_instance: bool
    options: Mapping[str, Any]

    @property
    def is_prompted(self) -> bool:
        """Whether the prompt holds something of the objects, such as a phrase, and not only a marker."""
        return any(field.column for field in self.tok.prompt)


class _Sample(NamedTuple):
    image: Image
    objects: Objects
    seed: int
    number: int


class Sample(_Sample):
    """An augmented image, its objects, the seed of its tokens and its index in the dataset.

    It also knows the dataset's recipe, so that any dataset's `collate` writes it rightly, and may have further
    arrays in `extras`, which `collate` stacks.
    """

    recipe: Recipe | None = None
    extras: Mapping[str, NDArray[Any]] = {}


class _Row(NamedTuple):
    """What one sequence is made from."""

    objects: Objects
    seed: int
    image_index: int


def collated(samples: Sequence[Sample], default: Recipe) -> dict[str, Any]:
    recipes: list[Recipe] = []
    rows_by_recipe: list[list[_Row]] = []
    for image_index, sample in enumerate(samples):
        recipe = getattr(sample, "recipe", None) or default
        if recipe not in recipes:
            recipes.append(recipe)
            rows_by_recipe.append([])
        rows_by_recipe[recipes.index(recipe)] += _rows(sample, recipe, image_index)

    images = _stacked_images(samples)
    parts = list(map(_sequences, recipes, rows_by_recipe))
    image_indices = np.array([row.image_index for rows in rows_by_recipe for row in rows], np.int64)
    arrays = parts[0]
    if len(parts) > 1:  # they are written again at one length, and put back in the order of their images
        _check_mixable(recipes)
        length = max(2, *(part["ids"].shape[1] for part in parts))
        parts = [
            _sequences(recipe, rows, padding=length, pad_to_multiple_of=None)
            for recipe, rows in zip(recipes, rows_by_recipe, strict=True)
        ]
        order = np.argsort(image_indices, kind="stable")
        arrays = {name: np.concatenate([part[name] for part in parts])[order] for name in arrays}
        image_indices = image_indices[order]
    indices = np.array([sample.number for sample in samples], np.int64)
    return {"images": images, **arrays, "indices": indices, "image_index": image_indices, **_stacked_extras(samples)}


def _rows(sample: Sample, recipe: Recipe, image_index: int) -> list[_Row]:
    """One for the image, or one for each object, or one for each prompt with all the objects that share it."""
    if recipe.per_instance:
        groups = list(sample.objects)
    elif recipe.is_prompted:
        members: dict[bytes, list[int]] = {}
        for index, prompt in enumerate(recipe.tok.encode_prompts(list(sample.objects)).ids):
            members.setdefault(prompt.tobytes(), []).append(index)
        groups = [sample.objects[indices] for indices in members.values()]
    else:
        return [_Row(sample.objects, sample.seed, image_index)]
    return [_Row(objects, derive(sample.seed, i), image_index) for i, objects in enumerate(groups)]


def _sequences(recipe: Recipe, rows: list[_Row], **changes: Any) -> dict[str, Any]:
    objects = [row.objects for row in rows]
    seeds = [row.seed for row in rows]
    prompts = [group[0] for group in objects] if recipe.is_prompted else None
    return vars(training_batch(recipe.tok, objects, seeds=seeds, prompts=prompts, **{**recipe.options, **changes}))


def _check_mixable(recipes: list[Recipe]) -> None:
    tokenizers = {recipe.tok for recipe in recipes}
    vocabularies = {(tok.vocab_size, tok.pad_id, tok.eos_id, tok.bins, tok.vocab.coord_start) for tok in tokenizers}
    beginnings = {(tok.bos_id, tok.prompt) for tok in tokenizers}
    if len(vocabularies) > 1 or len(beginnings) < len(tokenizers):
        raise ValueError(
            "This batch mixes tasks whose tokenizers do not share a vocabulary, or start alike. "
            "Make them with share_vocabulary([...])."
        )
    if len({recipe.options.get("pad_side", "right") for recipe in recipes}) > 1:
        raise ValueError("This batch mixes datasets that pad on different sides. Give all the same pad_side.")


def _stacked_images(samples: Sequence[Sample]) -> Image:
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


def _stacked_extras(samples: Sequence[Sample]) -> dict[str, NDArray[Any]]:
    extras = [getattr(sample, "extras", {}) for sample in samples]
    if len({tuple((name, array.shape) for name, array in own.items()) for own in extras}) > 1:
        raise ValueError("This batch mixes datasets that differ in `permutation`. Give all the same.")
    return {name: np.stack([own[name] for own in extras]) for name in extras[0]}
