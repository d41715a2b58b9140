"""Pictures of a dataset against its round trip, a model's output or its augmented samples."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, Literal

from .. import draw, formats, readers, scenes
from .._base.checks import check_int
from .._base.files import PathLike
from .._base.outputs import Guard, save_picture
from .._base.progress import progress
from ..columns import Annotations, Skeleton
from ..task import Task
from ..tokenizer import Tokenizer, with_bins
from . import _comparisons
from ._comparisons import Comparison
from ._images import ImageList, list_images

_DEFAULT_BINS = (64,)
_MAX_NAME_LENGTH = 60


@dataclass
class Shown:
    """What `show` did: the pictures that it wrote, in order, and sentences that the user should read."""

    pictures: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def show(
    dataset: PathLike | Annotations | None,
    out: PathLike,
    *,
    predictions: PathLike | None = None,
    tokens: PathLike | None = None,
    config: PathLike | None = None,
    tokenizer: PathLike | None = None,
    bins: Sequence[int] | None = None,
    task: str | None = None,
    count: int = 12,
    min_score: float | None = None,
    first_class: Any = None,
    order: bool = False,
    labels: bool = True,
    font: PathLike | None = None,
    split: str | None = None,
    images: PathLike | None = None,
    overwrite: bool = False,
) -> Shown:
    """Draw a dataset's images into a folder, each beside its round trip through a tokenizer, or as asked.

    Args:
        dataset: A dataset or its path, or None for generated scenes. With `predictions`, images need no labels.
        out: The folder for the pictures.
        predictions: A file of COCO results to draw, the images with the most errors first.
        tokens: A token file to draw.
        config: A YAML file whose augmented samples to draw.
        tokenizer: A saved tokenizer, for the round trip or the token file.
        bins: The counts of bins for the round trip. By default 64, or the tokenizer's.
        task: The geometry for the round trip, or by which predictions are judged.
        count: How many images to draw.
        min_score: The lowest score of a prediction to draw. By default it is the one with the best F1.
        first_class: 0 or 1, where the results leave that open: see `readers.read_predictions`.
        order: Whether to number and join the objects in sequence.
        labels: Whether to tag each object with its class and score.
        font: A font file for the tags.
        split: The split of the dataset. By default, all.
        images: The folder of the images, if they are not in a usual place.
        overwrite: Whether to replace files that are not our own pictures.

    Returns:
        The pictures' paths, and notes.

    Raises:
        ValueError: If arguments are given that do not go together.
        FileExistsError: If a picture would replace someone's image.
    """
    report = Shown()
    inputs: list[Any] = [dataset, predictions, tokenizer, config, font]

    def read(outlines: bool) -> Annotations:
        annotations = _read(dataset, split, images, "polygons" if outlines else None)
        inputs.append(annotations)
        return annotations

    if tokens is not None:
        _refuse_with("tokens=FILE", task=task, bins=bins, predictions=predictions, config=config)
        truth = None if dataset is None else read(outlines=False)
        lines = formats.read_lines(tokens, None if tokenizer is None else Path(tokenizer), truth, errors="skip")
        inputs.append(lines.files)
        report.notes += lines.notes
        comparisons = _comparisons.decoded(lines, truth, Path(images or Path(tokens).parent))
        skeleton = (lines.annotations if truth is None else truth).skeleton
    elif predictions is not None:
        _refuse_with("predictions=FILE", bins=bins, tokenizer=tokenizer, config=config)
        if dataset is None:
            raise ValueError("Results do not hold their images or sizes. Give the PATH of the dataset or the images.")
        if isinstance(dataset, Annotations):
            source = ImageList(dataset.image_paths, dataset.image_ids, dataset)
        else:
            source = list_images([Path(dataset)], split, images)
        inputs += [source.paths, source.dataset]
        report.notes += source.notes
        comparisons = _comparisons.predicted(Path(predictions), source, task, min_score, first_class, report.notes)
        skeleton = None if source.dataset is None else source.dataset.skeleton
    elif config is not None:
        _refuse_with("config=FILE", task=task, bins=bins, tokenizer=tokenizer)
        from ..data import Config

        recipe = Config(config)
        annotations = read(outlines=False)
        if "rle_masks" in annotations.ground_truth.column_types and _writes_outlines(recipe.tokenizer(annotations)):
            annotations = read(outlines=True)
        comparisons = _comparisons.augmented(recipe, annotations)
        skeleton = annotations.skeleton
    else:
        saved = None if tokenizer is None else Tokenizer.load(tokenizer)
        annotations = read(outlines=_writes_outlines(saved) if saved else task == "polygons")
        comparisons = _comparisons.round_trips(annotations, _tokenizers(annotations, saved, task, bins), task)
        skeleton = annotations.skeleton

    guard = Guard(*inputs, overwrite=overwrite)
    with progress("Drawing", check_int("count", count, 1)) as advance:
        for number, comparison in enumerate(islice(comparisons, count), 1):
            name = re.sub(r"[^\w-]+", "_", str(comparison.image_id))[:_MAX_NAME_LENGTH]
            path = Path(out, f"{number:03}_{name}.png")
            guard.check(path)
            save_picture(path, _sheet(comparison, skeleton, labels, order, font))
            report.pictures.append(path)
            advance()
    return report


def _read(
    dataset: PathLike | Annotations | None,
    split: str | None,
    images: PathLike | None,
    masks: Literal["polygons"] | None,
) -> Annotations:
    if isinstance(dataset, str | os.PathLike):
        return readers.read(dataset, split=split, images=images, masks=masks)
    if split:
        raise ValueError("Only a dataset that is read from files has splits. Give its PATH.")
    return scenes.generate() if dataset is None else dataset


def _refuse_with(mode: str, **others: object) -> None:
    for name, value in others.items():
        if value is not None:
            raise ValueError(f"{name}={name.upper()} cannot be used with {mode}. Leave one of them out.")


def _writes_outlines(tok: Tokenizer) -> bool:
    return "polygons" in Task.for_tokenizer(tok).columns


def _tokenizers(
    annotations: Annotations, saved: Tokenizer | None, task: str | None, bins: Sequence[int] | None
) -> list[Tokenizer]:
    if saved is not None:
        return [saved] if bins is None else [with_bins(saved, count) for count in bins]
    chosen = Task.infer(annotations, task, prefer="boxes")
    return [chosen.tokenizer(count) for count in bins or _DEFAULT_BINS]


def _sheet(comparison: Comparison, skeleton: Skeleton | None, labels: bool, order: bool, font: PathLike | None) -> Any:
    pixels = draw.legible(comparison.image)
    pictures = {}
    for panel in comparison.panels:
        objects = panel.objects
        further_columns = objects.column_types.keys() - objects.geometry().keys() - {"labels"}
        tags_say_something = len(comparison.class_names) > 1 or bool(further_columns)
        pictures[panel.title] = draw.objects(
            pixels,
            objects,
            class_names=comparison.class_names,
            skeleton=skeleton,
            labels=labels and tags_say_something,
            order=order,
            truth=panel.truth,
            match=panel.match,
            task=comparison.task,
            font=font,
        )
    has_outcomes = any(panel.truth is not None for panel in comparison.panels)
    return draw.sheet(pictures, draw.legend(pixels.shape[1]) if has_outcomes else None)
