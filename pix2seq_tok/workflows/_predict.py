"""A trained model over images, a dataset or a video: to COCO results, labels, a map and pictures."""

import math
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
import numpy as np

from .. import draw, geo, readers, writers
from .._base.files import PathLike, is_stream, replacing
from .._base.images import Image
from .._base.names import Names, folded
from .._base.outputs import Guard, save_picture
from .._base.progress import progress
from ..columns import Annotations, Categories, Id, Objects
from ._images import ImageList, list_images
from ._video import Frames, Video, is_video, writing_video

if TYPE_CHECKING:
    from ..model import Model

_RESULTS = "results"
_MAP = "map"
_MIN_SCORE_FOR_AP = 0.05
_BATCH_SIZE = 16
_MAX_BATCH_BYTES = 2**28
_MAX_DRAWN_PIXELS = 10_000**2


@dataclass
class Predicted:
    """What `predict` did.

    Attributes:
        images: How many images, or frames of a video, were predicted.
        objects: How many objects were written.
        min_score: The lowest score that was kept.
        unread: For each image that could not be read, why not. The results of the others are kept.
        notes: Sentences that the user should read.
    """

    images: int = 0
    objects: int = 0
    min_score: float = 0.0
    unread: dict[Path, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


class _Prediction(NamedTuple):
    position: int  # the image's index in the list, or the frame's number
    objects: Objects


def predict(
    run: "PathLike | Model",
    inputs: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    format: str | None = None,
    split: str | None = None,
    images: PathLike | None = None,
    draw: PathLike | None = None,
    min_score: float | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Predicted:
    """Find objects with a trained model, and write them as results, labels or a map.

    Args:
        run: The folder that `train` wrote, or a loaded model.
        inputs: Images, folders, one dataset or one video. A folder means all its images, labelled or not.
        out: Without a `format`, `.json` gives COCO results, `.geojson` a map and `.csv` a table.
        format: "coco", "yolo", "labelme" or "csv", for labels that can be corrected and trained on.
        split: The split of a dataset to predict. By default, all.
        images: The folder of a dataset's images, if they are not in a usual place.
        draw: A folder for a picture of each image, or for a copy of the video with the objects on it.
        min_score: The lowest score to keep. By default it is the run's best threshold, but 0.05 in COCO results,
            whose AP needs the low scores too.
        overwrite: Whether to replace files that may hold labels or images.
        options: For `Model.predict`, such as `tile` and `overlap`.

    Returns:
        The counts, the images that could not be read, and notes.

    Raises:
        FileExistsError: If an output may hold someone's work. Outputs are checked before the model runs.
        ValueError: If the suffix of `out` is unknown, or if no image can be read.
    """
    paths = [Path(inputs)] if isinstance(inputs, str | os.PathLike) else list(map(Path, inputs))
    if not paths:
        raise ValueError("There is nothing to predict. Give images, a folder, a dataset or a video.")
    kind = _kind_of(Path(out), format)
    model = _load(run) if isinstance(run, str | os.PathLike) else run
    run_files = list(Path(run).iterdir()) if isinstance(run, str | os.PathLike) else []

    threshold = model.score_threshold if min_score is None else min_score
    report = Predicted(min_score=threshold)
    if kind == _RESULTS and min_score is None:
        report.min_score = min(_MIN_SCORE_FOR_AP, threshold)
    find = partial(model.predict, min_score=report.min_score, **options)
    job = _Job(model, find, Path(out), kind, threshold, overwrite, report)

    if len(paths) == 1 and is_video(paths[0]):
        if split is not None or images is not None:
            raise ValueError("A video has no splits and no folder of images. Leave them out.")
        _predict_video(job, Video(paths[0]), draw, Guard(run_files, paths, overwrite=overwrite))
    else:
        source = list_images(paths, split, images)
        report.notes += source.notes
        _predict_images(job, source, draw, Guard(run_files, source.paths, source.dataset, overwrite=overwrite))
    return report


def _load(run: PathLike) -> "Model":
    from ..model import load

    return load(run)


def _kind_of(out: Path, format: str | None) -> str:
    """Results, a map, or a format of labels."""
    if format is not None:
        return format
    kinds = {".json": _RESULTS, ".geojson": _MAP, ".csv": "csv"}
    kind = _RESULTS if is_stream(out) else kinds.get(out.suffix.lower())
    if kind is None:
        raise ValueError(
            f"The name {out} does not say what to write. End it in .json for COCO results, .geojson for a map or "
            '.csv for a table, or pass format="coco", format="yolo" or format="labelme" for labels.'
        )
    return kind


@dataclass
class _Job:
    """What images and videos share."""

    model: "Model"
    find: Callable[[list[Any]], list[Objects]]
    out: Path
    kind: str
    threshold: float  # for pictures
    overwrite: bool
    report: Predicted

    def predictions(
        self, images: Iterable[tuple[int, Any]], total: int | None, on_each: Callable[[int, Any, Objects], None] | None
    ) -> Iterator[_Prediction]:
        """Predict numbered images a batch at a time, and pass each to `on_each` before it is let go."""
        with progress("Predicting", total) as advance:
            for batch in _batches(images):
                for (position, image), objects in zip(batch.items(), self.find(list(batch.values())), strict=True):
                    if on_each:
                        on_each(position, image, objects)
                    self.report.images += 1
                    advance()
                    yield _Prediction(position, objects)
        if not self.report.images:
            reason = next(iter(self.report.unread.values()), "")
            raise ValueError(f"No image could be read, so nothing was written. {reason}")

    def picture(self, image: Any, objects: Objects, truth: Objects | None = None, names: Sequence[str] = ()) -> Image:
        confident = objects if objects.scores is None else objects[objects.scores >= self.threshold]
        class_names = names or self.model.class_names
        return draw.objects(image, confident, class_names=class_names, skeleton=self.model.skeleton, truth=truth)

    def write_results(self, records: Iterable[dict[str, Any]]) -> None:
        """Write each as it comes, so that a long video takes no more memory than a short one."""
        with replacing(self.out) as file:
            file.write(b"[")
            for record in records:
                file.write((b",\n" if self.report.objects else b"\n") + msgspec.json.encode(record))
                self.report.objects += 1
            file.write(b"\n]\n")

    def labels(self, objects: list[Objects], paths: list[Path]) -> Annotations:
        model = self.model
        labels = Annotations.from_objects(
            objects, images=paths, class_names=model.class_names or None, skeleton=model.skeleton
        )
        labels.category_ids = list(model.category_ids) or labels.category_ids
        return labels

    def write_labels(self, labels: Annotations, splits: Sequence[str | None] | None = None) -> None:
        written = writers.write(labels, self.out, format=self.kind, overwrite=self.overwrite, splits=splits)
        self.report.notes += written.notes
        self.report.objects = written.objects
        if written.left_out:
            counts = ", ".join(f"{count} {what}" for what, count in written.left_out.items())
            self.report.notes.append(f"Left out, as the format cannot hold them: {counts}.")


def _batches(images: Iterable[tuple[int, Any]]) -> Iterator[dict[int, Any]]:
    batch = {}
    for position, image in images:
        batch[position] = image
        size = sum(math.prod(each.shape) for each in batch.values())
        if len(batch) == _BATCH_SIZE or size > _MAX_BATCH_BYTES:
            yield batch
            batch = {}
    if batch:
        yield batch


def _predict_images(job: _Job, source: ImageList, picture_folder: PathLike | None, guard: Guard) -> None:
    pictures = [] if picture_folder is None else [Path(picture_folder, name) for name in _picture_names(source.paths)]
    guard.check(job.out, *pictures)
    wanted = _not_yet_labelled(job, source) if job.kind == "labelme" else range(len(source.paths))
    if job.kind == _MAP:
        geo.frames_of([path for path in source.paths if path.is_file()])
    elif job.kind != _RESULTS:
        writers.check(job.out, format=job.kind, overwrite=job.overwrite)
    classes = _SharedClasses(job.model, source.dataset)
    if job.kind == _RESULTS and len(source.paths) == source.labelled_count:
        classes.require_some()

    def draw_picture(index: int, image: Any, objects: Objects) -> None:
        if math.prod(image.shape[:2]) > _MAX_DRAWN_PIXELS:
            job.report.notes.append(f"{source.paths[index]} is too large to draw. Open a .geojson map in a GIS.")
            return
        truth = classes.truth(index) if index < source.labelled_count else None
        save_picture(pictures[index], job.picture(image, objects, truth, classes.names))

    predictions = job.predictions(_readable(job, source, wanted), len(wanted), draw_picture if pictures else None)
    if job.kind == _RESULTS:
        job.write_results(_image_records(job, source, classes, predictions))
        return
    indices, objects = map(list, zip(*predictions, strict=True))
    paths = [source.paths[index] for index in indices]
    if job.kind == _MAP:
        names = job.model.class_names or None
        if not geo.write_geojson(job.out, objects, images=paths, class_names=names, predicted=True):
            job.report.notes.append(geo.PIXELS_NOTE)
        job.report.objects = sum(map(len, objects))
    else:
        labels = job.labels(objects, paths)
        if len(source.paths) == source.labelled_count:
            labels.image_ids = [source.ids[index] for index in indices]
        splits = [] if source.dataset is None else readers.split_of_each(source.dataset)
        job.write_labels(labels, [splits[index] if index < len(splits) else None for index in indices])


def _not_yet_labelled(job: _Job, source: ImageList) -> Sequence[int]:
    """LabelMe's files lie beside their images, so a folder can be labelled in place, round the labels that it has."""
    indices = range(len(source.paths))
    if job.overwrite:
        return indices
    folder = job.out.resolve()
    if not all(path.parent.resolve().is_relative_to(folder) for path in source.paths):
        Guard().check(*(folder / f"{path.stem}.json" for path in source.paths))
        return indices
    wanted = [index for index in indices if not source.paths[index].with_suffix(".json").exists()]
    if not wanted:
        raise FileExistsError(f"Every image in {job.out} has its labels. Write elsewhere, or pass overwrite=True.")
    if len(wanted) < len(indices):
        job.report.notes.append(f"{len(indices) - len(wanted)} images have labels already, which stay as they are.")
    return wanted


def _readable(job: _Job, source: ImageList, indices: Iterable[int]) -> Iterator[tuple[int, Any]]:
    scaling = job.model.scaling
    for index in indices:
        path = source.paths[index]
        try:
            image = source.open(index, scaling)
        except (OSError, ValueError) as error:
            job.report.unread[path] = str(error)
            continue
        if isinstance(image, geo.Raster) and scaling is None and not image.scaling.is_for_8_bits:
            job.report.notes.append(f"The run has no scaling, so {path.name} gets its own: {image.scaling}")
        yield index, image


def _picture_names(paths: list[Path]) -> list[str]:
    """Numbered, if two images have one name."""
    unique = len({folded(path.stem) for path in paths}) == len(paths)
    return [f"{path.stem}.png" if unique else f"{index}_{path.stem}.png" for index, path in enumerate(paths)]


class _SharedClasses:
    """The model's classes against a dataset's, by name.

    Attributes:
        names: The model's classes, and then those that only the dataset has.
        dataset_ids: For each of the model's labels, the category id in the dataset, or None.
    """

    def __init__(self, model: "Model", dataset: Annotations | None) -> None:
        self.names = list(model.class_names)
        self.dataset_ids: list[Id | None] = [*model.category_ids] or [0]
        self._dataset = dataset
        self._labels = np.zeros(0, np.int64)  # for each of the dataset's labels, its index in `names`
        if dataset is None or not dataset.class_names or not model.class_names:
            return
        same = dataset.class_names == self.names
        lookup = Names(dataset.class_names)
        in_dataset = [label if same else lookup.index(name) for label, name in enumerate(self.names)]
        self.dataset_ids = [dataset.category_ids[label] if label >= 0 else None for label in in_dataset]
        labels = {dataset_label: label for label, dataset_label in enumerate(in_dataset)}
        for dataset_label, name in enumerate(dataset.class_names):
            if dataset_label not in labels:
                labels[dataset_label] = len(self.names)
                self.names.append(name)
        self._labels = np.array([labels[label] for label in range(len(dataset.class_names))])

    def require_some(self) -> None:
        if all(category_id is None for category_id in self.dataset_ids):
            raise ValueError(
                f"The dataset has none of the model's classes, such as {', '.join(self.names[:3])}. "
                'Rename its classes, or write labels with format="coco".'
            )

    def truth(self, index: int) -> Objects | None:
        """An image's true objects, labelled as in `names`. None for a dataset that only lists images."""
        if self._dataset is None or not self._dataset.offsets[-1]:
            return None
        truth = self._dataset[index]
        has_labels = truth.labels is not None and len(self._labels)
        return truth.replace(labels=self._labels[truth.labels] if has_labels else None)


def _image_records(
    job: _Job, source: ImageList, classes: _SharedClasses, predictions: Iterable[_Prediction]
) -> Iterator[dict[str, Any]]:
    """Results have the dataset's ids, so that they can be scored. Those of other images name their class too."""
    foreign = Counter[str]()
    for index, objects in predictions:
        for record in writers.coco_records(objects, source.ids[index]):
            label = record["category_id"]
            name = classes.names[label] if classes.names else "object"
            category_id = classes.dataset_ids[label]
            if index >= source.labelled_count:
                yield record | {"category_id": name if category_id is None else category_id, "category_name": name}
            elif category_id is None:
                foreign[name] += 1
            else:
                yield record | {"category_id": category_id}
    if foreign:
        counts = ", ".join(f"{count} {name}" for name, count in foreign.items())
        job.report.notes.append(f"Left out objects of classes that the dataset does not have: {counts}.")


def _predict_video(job: _Job, video: Video, destination: PathLike | None, guard: Guard) -> None:
    if job.kind == _MAP:
        raise ValueError("A video has no place on a map. Write a .json or a .csv file.")
    drawn = None if destination is None else Path(destination)
    if drawn and not is_video(drawn):
        drawn /= f"{video.path.stem}.mp4"
    guard.check(job.out, *([drawn] if drawn else []))
    if job.kind != _RESULTS:
        writers.check(job.out, format=job.kind, overwrite=job.overwrite)

    with ExitStack() as stack:
        add_frame = stack.enter_context(writing_video(drawn, video.rate)) if drawn else None

        def draw_frame(_: int, frame: Image, objects: Objects) -> None:
            if add_frame:
                add_frame(job.picture(frame, objects))

        predictions = job.predictions(enumerate(video), video.stated_length, draw_frame)
        if job.kind == _RESULTS:
            job.write_results(_frame_records(job.model, predictions))
        else:
            job.write_labels(_frame_labels(job, video, [prediction.objects for prediction in predictions]))
    if job.report.images < (video.stated_length or 0) - 1:
        job.report.notes.append(
            f"{video.path} states {video.stated_length} frames, and {job.report.images} could be read. "
            "It may be cut short."
        )


def _frame_labels(job: _Job, video: Video, objects: list[Objects]) -> Annotations:
    """Each frame is an image whose id and name have its number. A table needs no pixels, and labels to correct do."""
    count = len(objects)
    labels = job.labels(objects, [job.out.with_name(f"{video.path.stem}_{number:06}.png") for number in range(count)])
    if job.kind != "csv":
        return labels.with_objects(labels, images=Frames(video, count))
    if "keypoints" in labels.column_types:  # DeepLabCut's table has a row a frame, and no further columns
        return labels
    numbered = [own.replace(frame=Categories([number] * len(own))) for number, own in enumerate(objects)]
    labels.value_names = {"frame": list(map(str, range(count)))}
    return labels.with_objects(numbered)


def _frame_records(model: "Model", predictions: Iterable[_Prediction]) -> Iterator[dict[str, Any]]:
    category_ids = model.category_ids or [0]
    names = model.class_names or ["object"]
    for number, objects in predictions:
        for record in writers.coco_records(objects, number):
            label = record["category_id"]
            yield record | {"category_id": category_ids[label], "category_name": names[label], "frame": number}
