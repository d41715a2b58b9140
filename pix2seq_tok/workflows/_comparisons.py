"""What `show` draws for each image, in each of its modes."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
import numpy as np

from .. import draw, metrics, readers
from .._base.errors import naming
from .._base.images import Image, probe
from ..columns import Annotations, Id, Objects
from ..formats import Decoded
from ..readers import ImageFinder
from ..task import Task
from ..tokenizer import Tokenizer, there_and_back
from ._images import ImageList

if TYPE_CHECKING:
    from ..data import Config

_MIN_SCORE_WITHOUT_TRUTH = 0.3
_BLANK_GREY = 48


class Panel(NamedTuple):
    """With a `truth`, the objects are drawn as hits and errors."""

    title: str
    objects: Objects
    truth: Objects | None = None
    match: metrics.Match | None = None


class Comparison(NamedTuple):
    """One picture: panels over the same image. `task` is the geometry to draw, or None for all."""

    image_id: Id
    image: Any
    class_names: Sequence[str]
    panels: list[Panel]
    task: str | None = None


def round_trips(annotations: Annotations, tokenizers: list[Tokenizer], task_name: str | None) -> Iterator[Comparison]:
    task = Task.for_tokenizer(tokenizers[0], annotations, task_name)
    for index, image_id in enumerate(annotations.image_ids):
        original = task.prepare(annotations[index])
        panels = []
        for tok in tokenizers:
            with naming(f"image {image_id}"):
                [decoded], _, lengths, _ = there_and_back(tok, [original], None)
            panels.append(Panel(f"{tok.bins} bins, {lengths.sum()} tokens", decoded))
        panels.insert(0, Panel("original", _like(original, panels[0].objects)))
        yield Comparison(image_id, draw.backdrop(annotations, index), annotations.class_names, panels)


def decoded(lines: Decoded, dataset: Annotations | None, image_folder: Path) -> Iterator[Comparison]:
    """In the order of the lines."""
    finder = ImageFinder([image_folder])
    with_dataset_labels = [] if dataset is None else lines.for_each_image(dataset)
    for position, (objects, index) in enumerate(zip(lines.objects, lines.indices, strict=True)):
        image_id = lines.annotations.image_ids[position]
        title = f"decoded (objects: {len(objects)}, faults: {len(objects.problems)})"
        if dataset is not None and index is not None:
            truth = _truth(dataset.ground_truth[index], objects)
            panels = [Panel("truth", truth), Panel(title, with_dataset_labels[index], truth)]
            yield Comparison(image_id, draw.backdrop(dataset, index), dataset.class_names, panels)
        else:
            file = finder.find(str(lines.annotations.image_path(position)))
            image = file or draw.blank(objects.width, objects.height)
            yield Comparison(image_id, image, lines.annotations.class_names, [Panel(title, objects)])


def predicted(
    path: Path, source: ImageList, task: str | None, min_score: float | None, first_class: Any, notes: list[str]
) -> Iterator[Comparison]:
    """The labelled images, those with the most errors first, and then any others."""
    has_unlabelled = len(source.paths) > source.labelled_count
    if source.dataset is not None:
        dataset = source.dataset
        predictions = readers.read_predictions(path, dataset, first_class=first_class)
        # A folder's few labelled images are not what results for all the others are about.
        if dataset.offsets[-1] and (any(map(len, predictions)) or not has_unlabelled):
            truth, scored, split_notes = readers.predicted_split(dataset, predictions)
            notes += split_notes
            evaluation = metrics.evaluate(truth, scored, task=task, min_score=min_score)
            min_score = evaluation.score_threshold
            yield from _against_truth(truth, scored, evaluation)
        elif not dataset.offsets[-1]:
            yield from _without_truth(dataset, predictions, min_score)
    if has_unlabelled:
        yield from _without_truth(*_unlabelled_predictions(path, source), min_score)


def _against_truth(
    dataset: Annotations, predictions: Sequence[Objects], evaluation: metrics.Evaluation
) -> Iterator[Comparison]:
    ground_truth = dataset.ground_truth
    for index in evaluation.worst(len(dataset)):
        objects = _drawable(predictions[index])
        truth = _truth(ground_truth[index], objects)
        match = evaluation.match(index)
        title = (
            f"{len(match.pairs)} hit, {len(match.missed)} missed, {len(match.false_alarms)} false, "
            f"{len(match.wrong_class)} wrong class"
        )
        if objects.scores is not None:
            title += f"; scores from {evaluation.score_threshold:.2f}"
        panels = [Panel(f"truth: {dataset.image_path(index).name:.40}", truth), Panel(title, objects, truth, match)]
        image = draw.backdrop(dataset, index)
        yield Comparison(dataset.image_ids[index], image, dataset.class_names, panels, evaluation.task)


def _without_truth(images: Annotations, predictions: list[Objects], min_score: float | None) -> Iterator[Comparison]:
    """Images with predictions come first."""
    min_score = _MIN_SCORE_WITHOUT_TRUTH if min_score is None else min_score
    for index in sorted(range(len(images)), key=lambda index: not len(predictions[index])):
        objects = _drawable(predictions[index])
        shown = objects if objects.scores is None else objects[objects.scores >= min_score]
        title = f"predicted: {len(shown)} of {len(objects)} score {min_score:.2f} or more"
        image = draw.backdrop(images, index)
        yield Comparison(images.image_ids[index], image, images.class_names, [Panel(title, shown)])


class _Named(msgspec.Struct):
    id: Id
    name: Any = None
    file_name: str = ""


class _Document(msgspec.Struct):
    annotations: list[dict[str, Any]]
    images: list[_Named] = []
    categories: list[_Named] = []


def _unlabelled_predictions(path: Path, source: ImageList) -> tuple[Annotations, list[Objects]]:
    """The results that name an image without labels, and a dataset of those images with the results' classes."""
    with naming(path):
        document = msgspec.json.decode(path.read_text(encoding="utf-8-sig"), type=list[dict[str, Any]] | _Document)
    if isinstance(document, list):
        document = _Document(document)
    file_names = {image.id: str(path.parent / image.file_name) for image in document.images}
    class_names = {category.id: str(category.name) for category in document.categories}

    # `predict` names an image by its path, from the folder that it was given or from where it ran.
    unlabelled = range(source.labelled_count, len(source.paths))
    by_id = {source.ids[index]: index for index in unlabelled}
    by_file = {os.path.realpath(source.paths[index]): index for index in unlabelled}
    records: dict[int, list[dict[str, Any]]] = {}
    for record in document.annotations:
        image_id = record.get("image_id")
        name = file_names.get(image_id, str(image_id)) if isinstance(image_id, int | str) else ""
        index = by_id.get(name, by_file.get(os.path.realpath(name)))
        if index is not None:
            records.setdefault(index, []).append(record)
    if not records:
        if source.dataset is None and document.annotations:
            first_id = document.annotations[0].get("image_id")
            raise ValueError(
                f"{path} names none of these images: its first image_id is {first_id!r}. "
                "Give the folder or the dataset that was predicted."
            )
        records = {index: [] for index in unlabelled if source.dataset is None}

    labels: dict[str, int] = {}
    renumbered = []
    for position, own in enumerate(records.values()):
        for record in own:
            category = record.get("category_id")
            name = str(record.get("category_name") or class_names.get(category) or f"class {category}")  # type: ignore[arg-type]
            renumbered.append(record | {"image_id": position, "category_id": labels.setdefault(name, len(labels))})
    paths = [source.paths[index] for index in records]
    empty = [Objects(boxes=[], labels=[], width=info.width, height=info.height) for info in map(probe, paths)]
    images = Annotations.from_objects(empty, images=paths, class_names=list(labels) or None)
    with naming(path):
        predictions = readers.read_predictions(renumbered, images)
    images.image_ids = [source.ids[index] for index in records]
    return images, predictions


def augmented(config: "Config", annotations: Annotations) -> Iterator[Comparison]:
    """The image tensor of a real batch, and the objects that its ids decode to."""
    dataset = config.dataset(annotations.with_objects(annotations, images=_ImagesOrBlanks(annotations)))
    for index, image_id in enumerate(annotations.image_ids):
        batch = dataset.collate([dataset[index]])
        image = batch["images"][0]
        _, height, width = image.shape
        sequences = dataset.tok.decode_batch(batch["ids"], width=width, height=height)
        objects = Objects.concat(sequences or [Objects(width=width, height=height)])
        title = f"{width}x{height} input, {int(batch['mask'].sum())} tokens"
        yield Comparison(image_id, image, annotations.class_names, [Panel(title, objects)])


class _ImagesOrBlanks(Sequence[Image]):
    def __init__(self, annotations: Annotations) -> None:
        self._annotations = annotations

    def __len__(self) -> int:
        return len(self._annotations)

    def __getitem__(self, index: Any) -> Any:
        try:
            return self._annotations.image(index)
        except FileNotFoundError:
            width, height = np.rint(self._annotations.sizes[index]).astype(int)
            return np.full((height, width, 3), _BLANK_GREY, np.uint8)


def _drawable(objects: Objects) -> Objects:
    """With run-length masks as outlines, and without scores that are all 1, as those of results without any are."""
    objects = readers.with_traced_masks(objects).replace(rle_masks=None, file_areas=None)
    return objects.replace(scores=None) if objects.scores is not None and (objects.scores == 1).all() else objects


def _truth(truth: Objects, other: Objects) -> Objects:
    return _like(truth if other.polygons is None else readers.with_traced_masks(truth), other)


def _like(objects: Objects, other: Objects) -> Objects:
    """Without the further columns that the other lacks, and the kinds of geometry unless that would leave none."""
    geometry = objects.geometry().keys()
    dropped = objects.column_types.keys() - other.column_types.keys() - {"labels", "texts"}
    if geometry.isdisjoint(other.geometry()):
        dropped -= geometry
    return objects.replace(**dict.fromkeys(dropped))
