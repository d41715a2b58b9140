"""A file of a model's answers, or of token ids, as the objects of each image."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from ... import writers
from ..._base.checks import one_of
from ..._base.errors import Errors, naming
from ..._base.files import PathLike, replacing
from ..._base.names import Names
from ..._base.outputs import Guard, is_sealed, write_sealed_json
from ..._base.progress import progress
from ...columns import MASK_CODES, Annotations, Id, Objects, Skeleton, from_images, pairs_by_name
from ...tokenizer import Tokenizer
from .._registry import AnyFormat
from ._answer_keys import NO_ANSWER, AnswerReader, with_problem
from ._classes import Classifier
from ._dataset import file_of, opened, writes_names
from ._line_images import LineImage, LineImages
from ._lines import ANY_CLASS, Category, fingerprint, meta_of, read_meta, read_records, side_file


@dataclass(frozen=True)
class Decoded:
    """What `read_lines` found. Each image that the lines name comes once, in the order of its first line.

    Attributes:
        annotations: Those images with their decoded objects, ids and classes, and file names as the lines give them.
        objects: The same objects, one `Objects` an image, with the faults in `.problems`.
        indices: Each image's index in the dataset that was passed, or None without one.
        notes: Sentences for the user on which key was read, and what was skipped or left out.
        files: The files that were read or looked for, and those of the dataset. No output may replace them.
    """

    annotations: Annotations
    objects: list[Objects]
    indices: list[int | None]
    notes: list[str]
    files: list[Path]

    def for_each_image(self, annotations: Annotations) -> list[Objects]:
        """One `Objects` for each image of the dataset that was passed, with its labels: see `read_answers`."""
        decoded = dict(zip(self.indices, self.objects, strict=True))
        no_objects = self.objects[0][:0] if self.objects else Objects(boxes=[], labels=[], width=1, height=1)
        labels = _dataset_labels(self.annotations, annotations)
        predictions = []
        for index, (width, height) in enumerate(annotations.sizes.tolist()):
            objects = decoded.get(index)
            if objects is None:
                objects = no_objects.replace(width=width, height=height)
                objects.problems.clear()
                with_problem(objects, "no line answers this image")
            predictions.append(objects.replace(labels=None if labels is None else labels[objects.labels]))
        return predictions

    def to_coco(self, path: PathLike, *, results: bool = False, overwrite: bool = False) -> None:
        """Write the objects as a COCO dataset.

        Args:
            path: The file, which may have any suffix, or a pipe.
            results: Write a list of results instead, in which an object without a score gets 1.
            overwrite: Whether to replace a file that is not an earlier, unedited output of ours.

        Raises:
            ValueError: If `path` is one of the files that were read.
            FileExistsError: If it may hold someone's labels.
        """
        Guard(self.files, overwrite=overwrite).check(path, replaceable=is_sealed)
        document = writers.coco_bytes(self.annotations)
        with replacing(path) as file:
            if not results:
                write_sealed_json(file, [document.rstrip().removesuffix(b"}")])
                return
            records = msgspec.json.decode(document)["annotations"]
            for record in records:
                del record["id"], record["iscrowd"]
                record.setdefault("score", 1.0)
            file.write(b"[\n" + b",\n".join(map(msgspec.json.encode, records)) + b"\n]\n")


def read_answers(
    path: PathLike,
    format: AnyFormat | PathLike | None,
    annotations: Annotations,
    *,
    key: str | None = None,
    exported: PathLike | None = None,
    errors: Errors = "skip",
    min_pixels: int | None = None,
    max_pixels: int | None = None,
) -> list[Objects]:
    """A model's answers as one `Objects` for each image of a dataset, ready for `metrics.evaluate`.

    The arguments and errors are those of `read_lines`.

    Returns:
        Objects whose labels index the dataset's classes, unless the answers name none. The lines of one image
        are joined. An image without a line, each fault in a text and each unknown class is listed in `.problems`.
    """
    decoded = read_lines(
        path,
        format,
        annotations,
        key=key,
        exported=exported,
        errors=errors,
        min_pixels=min_pixels,
        max_pixels=max_pixels,
    )
    return decoded.for_each_image(annotations)


def read_lines(
    path: PathLike,
    format: AnyFormat | PathLike | None = None,
    annotations: Annotations | None = None,
    *,
    key: str | None = None,
    exported: PathLike | None = None,
    errors: Errors | None = None,
    min_pixels: int | None = None,
    max_pixels: int | None = None,
) -> Decoded:
    """Read a token file, or a model's answers as ids or text.

    Args:
        path: JSON lines. Each names its image by `image_id`, or by the path in `image` or `images`.
        format: A format's name, a `Format`, a `Tokenizer`, or the file of either. By default it is the tokenizer
            that was saved beside the file.
        annotations: The dataset, which gives the sizes and classes that the file does not.
        key: The key of the answer. By default it is "answer", "response", "predict" or "text". Where there is none,
            it is "ids", or the truth in an export.
        exported: The lines that were answered, in order, for answers that do not name their images.
        errors: "skip" keeps what can be read. By default a model's answers are skipped and a token file's ids raise.
        min_pixels: For qwen2.5-vl: the processor's lower limit on an image's area.
        max_pixels: Its upper limit.

    Returns:
        The images that the lines name, with their objects.

    Raises:
        ValueError: If a line is not JSON, names no image of the dataset, or may have its answer under another key.
    """
    path = Path(path)
    exported = None if exported is None else Path(exported)
    if errors is not None:
        one_of("errors", errors, ("raise", "skip"))
    if annotations is not None and not isinstance(annotations, Annotations):
        raise ValueError(f"Expected Annotations, got {type(annotations).__name__}. Pass readers.read(path).")
    if not path.is_file():
        raise FileNotFoundError(f"{path} is not a file." if path.exists() else f"{path} does not exist.")
    own_tokenizer = side_file(path, "tokenizer")
    if format is None and not own_tokenizer.is_file():
        raise ValueError(
            f"There is no {own_tokenizer.name} beside {path}. Pass its tokenizer or format as format=FILE."
        )
    spec = opened(own_tokenizer if format is None else format, min_pixels, max_pixels)
    expected_mark = fingerprint(own_tokenizer.read_bytes()) if format is None else None

    # Labels mean what they meant when they were written, whereas names can be looked up in any dataset.
    meta = read_meta(exported or path) if annotations is None or isinstance(spec, Tokenizer) else None
    categories = meta.categories if meta else []
    value_names = meta.value_names if meta else {}
    if annotations is not None:
        categories = categories or meta_of(annotations).categories
        value_names = value_names or annotations.value_names
    notes = []
    if len(categories) > 1 and not writes_names(spec) and not _asks_by_class(exported or path):
        categories = [ANY_CLASS]
        notes.append(f"Nothing in these lines tells the classes apart, so every object is an {ANY_CLASS.name!r}.")

    reader = AnswerReader(path, spec, key, errors)
    classifier = Classifier(categories, annotations, reader.errors)
    images: dict[Id, LineImage] = {}
    answers: dict[Id, list[Objects]] = {}
    faults: list[str] = []
    with progress("Decoding") as advance:
        for source, record, image in LineImages(path, spec, annotations, exported):
            with naming(source):
                if expected_mark and record.get("tokenizer") not in (None, expected_mark):
                    raise ValueError(f"it was not written by {own_tokenizer}. Pass the right tokenizer as format=FILE.")
                _check_same_image(images.setdefault(image.image_id, image), image)
                objects = reader.objects(record, width=image.width, height=image.height)
                faults += [f"{source}: {problem}" for problem in objects.problems if problem != NO_ANSWER]
                answers.setdefault(image.image_id, []).append(classifier.classified(objects, image))
            advance()

    notes += reader.notes() + classifier.notes()
    if faults:
        notes.append(f"Skipped {len(faults)} faults. The first is in {faults[0]}.")
    if not images:
        notes.append(f"warning: {path} has no lines.")
    elif annotations is not None and len(images) < len(annotations):
        notes.append(f"The lines answer {len(images)} of the dataset's {len(annotations)} images.")
    files = [path, side_file(path, "meta"), own_tokenizer]
    if exported:
        files += [exported, side_file(exported, "meta")]
    if format_file := file_of(format):
        files.append(format_file)
    if annotations is not None:
        files += [*annotations.source_files, *annotations.image_paths]
    joined = _joined(list(answers.values()))
    decoded = _as_dataset(joined, list(images.values()), classifier.categories, value_names)
    return Decoded(decoded, joined, [image.dataset_index for image in images.values()], notes, files)


def _asks_by_class(path: Path) -> bool:
    return any(record.get("class_name") is not None for _, record in read_records(path))


def _check_same_image(first: LineImage, image: LineImage) -> None:
    names_differ = image.dataset_index is None and first.file_name != image.file_name
    if names_differ or (first.width, first.height) != (image.width, image.height):
        raise ValueError(f"two different images have the id {image.image_id}. Give each its own.")


def _joined(answers: list[list[Objects]]) -> list[Objects]:
    """For each image the objects of all its lines, with the same columns in every image."""
    every = [objects for lines in answers for objects in lines]
    if not every:
        return []
    columns = {name for objects in every if len(objects) for name in objects.column_types}
    fullest = max(every, key=lambda objects: (len(objects) > 0, len(objects.column_types)))
    no_objects = _completed(fullest, columns)[:0]
    no_objects.problems.clear()

    joined = []
    for lines in answers:
        empty = no_objects.replace(width=lines[0].width, height=lines[0].height)
        objects = Objects.concat([empty, *(_completed(objects, columns) for objects in lines if len(objects))])
        objects.problems[:] = [problem for objects in lines for problem in objects.problems]
        joined.append(objects)
    return joined


def _completed(objects: Objects, columns: set[str]) -> Objects:
    """The objects with the columns that only other answers have, filled as where one answer mixes shapes."""
    lacking = columns - objects.column_types.keys()
    count = len(objects)
    boxes = objects.extents()
    changes: dict[str, Any] = {"spans": None}  # they belong to one text
    if "boxes" in lacking:
        changes["boxes"] = boxes
    if "points" in lacking and boxes is not None:
        changes["points"] = (boxes[:, :2] + boxes[:, 2:]) / 2
    if "polygons" in lacking:
        changes["polygons"] = [[]] * count
    if "texts" in lacking:
        changes["texts"] = [""] * count
    if "scores" in lacking:
        changes["scores"] = np.zeros(count)
    if "mask_codes" in lacking:
        changes["mask_codes"] = np.full((count, MASK_CODES), -1)
    return objects.replace(**changes)


def _as_dataset(
    objects: list[Objects], images: list[LineImage], categories: list[Category], value_names: dict[str, list[str]]
) -> Annotations:
    batch = from_images(objects)
    columns = batch.typed_columns()
    return Annotations(
        columns=columns,
        rows=batch.offsets,
        sizes=batch.sizes,
        paths=[image.file_name for image in images],
        image_ids=[image.image_id for image in images],
        class_names=[category.name for category in categories],
        category_ids=[category.id for category in categories],
        skeleton=_skeleton(categories, columns["keypoints"].values.shape[1]) if "keypoints" in columns else None,
        value_names={column: names for column, names in value_names.items() if column in columns},
    )


def _skeleton(categories: list[Category], joint_count: int) -> Skeleton:
    for category in categories:
        if len(category.keypoints) == joint_count:
            limbs = tuple((start - 1, end - 1) for start, end in category.skeleton)
            return Skeleton(category.keypoints, limbs, pairs_by_name(category.keypoints))
    return Skeleton(tuple(map(str, range(joint_count))))


def _dataset_labels(decoded: Annotations, dataset: Annotations) -> Any:
    """For each label of a file, the dataset's label of that name. None where the file tells no classes apart."""
    if decoded.class_names == dataset.class_names:
        return np.arange(len(dataset.class_names))
    if decoded.class_names == [ANY_CLASS.name]:
        return None
    labels = np.array(list(map(Names(dataset.class_names).index, decoded.class_names)), np.int64)
    used = decoded.column("labels").values if "labels" in decoded.column_types else []
    for label in np.unique(used).tolist():
        if labels[label] < 0:
            raise ValueError(
                f"The file was written with the class {decoded.class_names[label]!r}, which the dataset lacks."
            )
    return labels
