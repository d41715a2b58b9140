"""Which image each line of a model's output is about: by its id, by its path, or else by the order of the lines."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import msgspec

from ..._base.errors import naming
from ...columns import Annotations, Id, plain_id
from ...readers import parts_of
from ...tokenizer import Tokenizer
from .._answer import message_text
from .._convert import to_text
from .._format import Format
from ._answer_keys import TRUTH_KEYS
from ._dataset import task_for
from ._images import COPY_SUFFIX, absolute
from ._lines import Line, Record, read_records
from ._samples import answer_objects, share_with_texts

_IMAGE_KEYS = ("image_id", "file_name", "image", "width", "height", "class_name")
_PASS_EXPORT = "Pass the lines that were answered, in their order, as exported=FILE."


class LineImage(NamedTuple):
    image_id: Id
    file_name: str
    dataset_index: int | None
    width: float
    height: float
    class_name: str | None  # what the line's prompt asked for, if that was one class or text


class LineImages:
    """Yields each line's file and number, its keys, and its image."""

    def __init__(self, path: Path, spec: Format | Tokenizer, dataset: Annotations | None, exported: Path | None):
        self._path = path
        self._spec = spec
        self._dataset = dataset
        self._exported = exported
        image_ids = [] if dataset is None else dataset.image_ids
        self._index_of_id = {plain_id(image_id): index for index, image_id in enumerate(image_ids)}

    def __iter__(self) -> Iterator[tuple[str, Record, LineImage]]:
        questions = self._questions()
        for source, record in read_records(self._path):
            with naming(source):
                line = _image_keys(record)
                if questions:
                    line = _confirmed_question(line, record, next(questions))
                image = self._image_of(line)
            yield source, record, image

    def _questions(self) -> Iterator[Record] | None:
        """The lines that were answered, where the answers go by their order alone, as LLaMA-Factory's do."""
        first = next((record for _, record in read_records(self._path)), {})
        questions: Iterator[Record]
        if self._exported:
            count = _count_lines(self._exported)
            origin = f"lines of {self._exported}"
            questions = (record for _, record in read_records(self._exported))
        elif self._dataset and "predict" in first and _image_keys(first) == Line():
            count = len(self._dataset)
            origin = "images of the dataset"
            questions = self._default_export(self._dataset)
        else:
            return None
        answers = _count_lines(self._path)
        if answers != count:
            raise ValueError(f"{self._path} has {answers} answers for the {count} {origin}. {_PASS_EXPORT}")
        return questions

    def _default_export(self, dataset: Annotations) -> Iterator[Record]:
        task = task_for(self._spec, dataset)
        own_texts = share_with_texts(self._spec, dataset) > 0
        for image_id, original in zip(dataset.image_ids, dataset, strict=True):
            objects = answer_objects(original, self._spec, task, own_texts=own_texts)
            yield {"image_id": image_id, "suffix": to_text(objects, self._spec)}

    def _image_of(self, line: Line) -> LineImage:
        name = line.file_name or line.image or ""
        image_id = name if line.image_id is None else plain_id(line.image_id)
        if image_id == "":
            raise ValueError(f"it names no image. Add an image_id. Or: {_PASS_EXPORT}")
        if self._dataset is None:
            if line.width is None or line.height is None:
                raise ValueError("it needs a width and a height. Add them, or pass the dataset.")
            return LineImage(image_id, name, None, line.width, line.height, line.class_name)

        index = self._find(None if line.image_id is None else image_id, name)
        image_id = self._dataset.image_ids[index]
        width, height = self._dataset.sizes[index].tolist()
        if line.width is not None and line.height is not None and (line.width, line.height) != (width, height):
            raise ValueError(f"it is for {line.width}x{line.height}, but image {image_id} is {width:g}x{height:g}.")
        name = name or self._dataset.image_path(index).name
        return LineImage(image_id, name, index, width, height, line.class_name)

    def _find(self, image_id: Id | None, name: str) -> int:
        """The image with this id, unless the path names another: one split's ids may not be the whole dataset's."""
        by_id = None if image_id is None else self._index_of_id.get(image_id)
        by_path = self._with_ending(name) or self._with_ending(name.removesuffix(COPY_SUFFIX))
        if by_id is not None and (by_id in by_path or not by_path):
            return by_id
        if len(by_path) > 1:
            raise ValueError(
                f"{len(by_path)} images of the dataset could be {name!r}. Give its folder or its image_id, or read "
                "only the split that it is in, with split=NAME."
            )
        if not by_path:
            raise ValueError(f"the dataset has no image {name if image_id is None else image_id!r}.")
        return next(iter(by_path))

    def _with_ending(self, name: str) -> set[int]:
        """The images whose paths end most like this one, which another machine may have written."""
        parts = tuple(parts_of(name))
        for start in range(len(parts)):
            if parts[start:] in self._endings:
                return self._endings[parts[start:]]
        return set()

    @cached_property
    def _endings(self) -> dict[tuple[str, ...], set[int]]:
        endings: dict[tuple[str, ...], set[int]] = {}
        for index, image in enumerate(self._dataset.image_paths if self._dataset else ()):
            parts = tuple(parts_of(str(absolute(image))))
            for start in range(len(parts)):
                endings.setdefault(parts[start:], set()).add(index)
        return endings


def _count_lines(path: Path) -> int:
    return sum(1 for _ in read_records(path))


def _image_keys(record: Record) -> Line:
    """The keys that say what a line is about."""
    known = {key: record.get(key) for key in _IMAGE_KEYS}
    match record.get("images"):
        case [str(path) | {"path": str(path)}] | str(path):
            known["image"] = known["image"] or path
    return msgspec.convert(known, Line, strict=False)


def _confirmed_question(line: Line, record: Record, question: Record) -> Line:
    """The line that was asked. Trainers repeat its truth beside the answer, which shows whether the order held."""
    asked = _image_keys(question)
    truth = next((message_text(question[key]) for key in TRUTH_KEYS if key in question), None)
    repeated = record.get("label", record.get("labels"))
    difference = None
    if line.image_id is not None and asked.image_id is not None and str(line.image_id) != str(asked.image_id):
        difference = f"names image {line.image_id}"
    elif line.image and asked.image and parts_of(line.image)[-1:] != parts_of(asked.image)[-1:]:
        difference = f"names {line.image}"
    elif truth is not None and isinstance(repeated, str) and _numbers_in(repeated) - _numbers_in(truth):
        difference = "repeats another truth"
    if difference:
        raise ValueError(f"it should answer image {asked.image_id}, but {difference}. {_PASS_EXPORT}")
    return asked


def _numbers_in(text: str) -> Counter[str]:
    return Counter(re.findall(r"\d+(?=\D)", text))  # not one at the very end, which the trainer may have cut
