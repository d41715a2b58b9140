"""Which image each line of a model's output is about: by its id, by its path, or else by its place in the file."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import msgspec

from .. import formats
from ..columns._annotations import Annotations, Id, plain_id
from ..formats._convert import Resizing
from ..readers._files import naming, parts_of
from ._answers import TRUTHS, text_in
from ._format_data import reduced, task_for
from ._lines import Line, Record, read_records
from ._terminal import note

_ORDER = "Pass the lines that were answered, in their order, with --exported FILE."


class Subject(NamedTuple):
    image_id: Id
    file_name: str
    row: int | None  # in the dataset, if there is one
    width: float
    height: float
    class_name: str | None


class Subjects:
    """Yields each line's place, its keys and its subject."""

    def __init__(
        self,
        path: Path,
        dataset: Annotations | None,
        exported: Path | None,
        spec: formats.Format | None,
        resizing: Resizing,
    ) -> None:
        self._path, self._dataset, self._exported = path, dataset, exported
        self._format, self._limits = spec, resizing._asdict()
        self._rows = {plain_id(image_id): row for row, image_id in enumerate(dataset.image_ids if dataset else ())}

    def __iter__(self) -> Iterator[tuple[str, Record, Subject]]:
        questions = self._questions()
        for place, record in read_records(self._path):
            with naming(place):
                line = _line(record)
                if questions:
                    line = _answered(line, record, next(questions))
                subject = self._subject(line)
            yield place, record, subject

    def _questions(self) -> Iterator[Record] | None:
        """The lines that were answered, where the answers go by their order alone, as LLaMA-Factory's do."""
        first = next((record for _, record in read_records(self._path)), None)
        if first is None:
            note(f"warning: {self._path} has no lines.")
        if self._exported:
            count, source = sum(1 for _ in read_records(self._exported)), f"lines of {self._exported}"
            questions: Iterator[Record] = (record for _, record in read_records(self._exported))
        elif self._dataset and self._format and first and "predict" in first and _line(first) == Line():
            count, source = len(self._dataset), "images of the dataset"
            questions = self._as_exported(self._dataset, self._format)
        else:
            return None
        if (answers := sum(1 for _ in read_records(self._path))) != count:
            raise ValueError(f"{self._path} has {answers} answers for the {count} {source}. {_ORDER}")
        return questions

    def _as_exported(self, dataset: Annotations, spec: formats.Format) -> Iterator[Record]:
        task = task_for(spec, dataset, None)
        for image_id, original in zip(dataset.image_ids, dataset, strict=True):
            objects = reduced(original, task, dataset.class_names)[0]
            yield {"image_id": image_id, "suffix": formats.to_text(objects, spec, **self._limits)}

    def _subject(self, line: Line) -> Subject:
        name, row, size = line.file_name or line.image or "", None, (line.width, line.height)
        image_id = name if line.image_id is None else plain_id(line.image_id)
        if self._dataset and image_id != "":
            row = self._row_of(name) if line.image_id is None else self._rows.get(image_id)
            if row is None:
                raise ValueError(f"the dataset has no image {image_id!r}.")
            image_id, own = self._dataset.image_ids[row], tuple(self._dataset._sizes[row].tolist())
            if None not in size and size != own:
                raise ValueError(f"it is for {size[0]}x{size[1]}, but image {image_id} is {own[0]:g}x{own[1]:g}.")
            name, size = name or self._dataset.image_paths[row].name, own
        if image_id == "":
            raise ValueError(f"it names no image. Add an image_id. Or: {_ORDER}")
        if size[0] is None or size[1] is None:
            raise ValueError("it needs a width and a height. Add them, or pass the dataset.")
        return Subject(image_id, name, row, size[0], size[1], line.class_name)

    def _row_of(self, name: str) -> int | None:
        """The image whose path ends most like this one, which another machine may have written."""
        parts = parts_of(name)
        rows = next((rows for i in range(len(parts)) if (rows := self._endings.get(tuple(parts[i:])))), [])
        if len(rows) > 1:
            raise ValueError(f"{len(rows)} images of the dataset could be {name!r}. Give its folder or its image_id.")
        return rows[0] if rows else None

    @cached_property
    def _endings(self) -> dict[tuple[str, ...], list[int]]:
        endings: dict[tuple[str, ...], list[int]] = {}
        for row, image in enumerate(self._dataset.image_paths if self._dataset else ()):
            parts = parts_of(str(absolute(image)))
            for i in range(len(parts)):
                endings.setdefault(tuple(parts[i:]), []).append(row)
        return endings


def absolute(image: Path) -> Path:
    """An image that is itself a link keeps its name."""
    return image.parent.resolve() / image.name


def _line(record: Record) -> Line:
    """The keys that say what a line is about."""
    known = {key: record.get(key) for key in ("image_id", "file_name", "image", "width", "height", "class_name")}
    match record.get("images"):
        case [str(path) | {"path": str(path)}] | str(path):
            known["image"] = known["image"] or path
    return msgspec.convert(known, Line, strict=False)


def _answered(line: Line, record: Record, question: Record) -> Line:
    """The line that was asked. Trainers repeat its truth beside the answer, which shows whether the order held."""
    asked = _line(question)
    truth = next((text_in(question, key) for key in TRUTHS if key in question), None)
    repeated = record.get("label", record.get("labels"))
    other_truth = truth is not None and isinstance(repeated, str) and bool(_numbers(repeated) - _numbers(truth))
    other_image = line.image and asked.image and parts_of(line.image)[-1:] != parts_of(asked.image)[-1:]
    other_id = None not in (line.image_id, asked.image_id) and str(line.image_id) != str(asked.image_id)
    if other_truth or other_image or other_id:
        raise ValueError(f"by its place it answers image {asked.image_id}, but its image or truth is another. {_ORDER}")
    return asked


def _numbers(text: str) -> Counter[str]:
    return Counter(re.findall(r"\d+(?=\D)", text))  # not one at the very end, which the trainer may have cut
