"""A file of a model's ids or answers, as the objects of each line."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from .. import formats
from .._base.errors import Errors
from .._base.names import Names
from ..columns._annotations import Annotations, Id
from ..columns._objects import Objects
from ..formats._convert import Resizing
from ..readers._files import naming, text_of
from ..tokenizer._tokenizer import Tokenizer
from ._answers import Answers
from ._lines import Category, Record, beside, categories_of, fingerprint, read_meta
from ._subjects import Subject, Subjects
from ._terminal import counted, note


class Output(NamedTuple):
    image_id: Id
    file_name: str
    row: int | None  # in the dataset, if there is one
    objects: Objects  # their labels are places in `Outputs.categories`


class Outputs:
    """What a line leaves out comes from `dataset`. `source` is a format, or the tokenizer's file."""

    def __init__(
        self,
        path: Path,
        source: formats.Format | Path | None,
        dataset: Annotations | None,
        errors: Errors,
        resizing: Resizing,
        *,
        key: str | None = None,
        exported: Path | None = None,
    ) -> None:
        if not path.is_file():
            raise FileNotFoundError(f"{path} is not a file." if path.exists() else f"{path} does not exist.")
        self._path, self._errors, self._key = path, errors, key
        self.files = [path, beside(path, "meta"), beside(path, "tokenizer")]
        self.files += [exported, beside(exported, "meta")] if exported else []
        self.files += [source] if isinstance(source, Path) else []
        self._format, self._tok, self._fingerprint = None, None, None
        if isinstance(source, formats.Format):
            self._format = source
        elif source:
            self._tok = Tokenizer.load(source)
        elif (file := beside(path, "tokenizer")).is_file():
            self._tok, self._fingerprint = Tokenizer.load(file), fingerprint(text_of(file))
        else:
            raise ValueError(f"There is no {file.name} beside {path}. Pass --tokenizer, or --format for text.")

        # Ids mean what they meant when they were written, whereas names can be looked up in any dataset.
        own = None if dataset and self._format else read_meta(exported or path)
        self.categories = (own and own.categories) or (categories_of(dataset) if dataset else [])
        self.value_names = (own and own.value_names) or (dataset.value_names if dataset else {})
        self._invents = not self.categories
        self._names = Names(c.name for c in self.categories)
        self._places: dict[int | str, int] = {c.label: i for i, c in enumerate(self.categories)}

        self._subjects = Subjects(path, dataset, exported, self._format, resizing)
        self._answers = Answers(path, key, self._format, resizing) if self._format else None
        self._unknown: Counter[str] = Counter()
        self._faults, self._first_fault = 0, ""

    def __iter__(self) -> Iterator[Output]:
        for place, record, subject in self._subjects:
            with naming(place):
                objects = self._classified(self._decoded(record, subject), subject.class_name)
            if problems := objects.problems:
                self._faults += len(problems)
                self._first_fault = self._first_fault or f"{place}: {problems[0]}"
            yield Output(subject.image_id, subject.file_name, subject.row, objects)

    def report(self) -> None:
        """Say what was left out or made up."""
        if self._answers:
            self._answers.report()
        if self._faults:
            note(f"Skipped {self._faults} faults. The first is in {self._first_fault}")
        if self._unknown:
            commonest = counted(dict(self._unknown.most_common(5)))
            note(f"Left out {self._unknown.total()} objects whose class is not a category, such as {commonest}")
        if self._invents and self.categories:
            note("No categories are known, so their ids are not the dataset's. Pass the dataset to get those.")

    def _decoded(self, record: Record, subject: Subject) -> Objects:
        size: dict[str, Any] = {"width": subject.width, "height": subject.height}
        if self._answers:
            return self._answers.objects(record, self._errors, **size)
        ids = msgspec.convert(record.get(self._key or "ids"), list[int] | None, strict=False)
        if ids is None or self._tok is None:
            raise ValueError(f'it has no "{self._key or "ids"}". For a model\'s text, pass --format.')
        if self._fingerprint and record.get("tokenizer") not in (None, self._fingerprint):
            raise ValueError(f"it was not written by {beside(self._path, 'tokenizer')}. Pass the right --tokenizer.")
        return self._tok.decode(ids, errors=self._errors, **size)

    def _classified(self, objects: Objects, asked: str | None) -> Objects:
        """An object without a name is of the class that its prompt asked for, if that was one."""
        texts = [text or asked or "" for text in objects.texts or [""] * len(objects)]
        keys = texts if objects.labels is None else objects.labels.tolist()
        places = [self._place(key) for key in keys]
        return objects[[place >= 0 for place in places]].replace(labels=[place for place in places if place >= 0])

    def _place(self, key: int | str) -> int:
        """The category of a label or a name, or -1."""
        if (place := self._places.get(key, self._names.place(key) if isinstance(key, str) else -1)) >= 0:
            return place
        if self._invents:
            place = self._places[key] = len(self.categories)
            self.categories.append(Category(key if isinstance(key, int) else place, str(key) or "object", place))
            return place
        if key == "" and len(self.categories) == 1:
            return 0
        if self._errors == "raise":
            raise ValueError(f'the class {key!r} is not a category. Pass errors="skip" to leave such objects out.')
        self._unknown[repr(key)] += 1
        return -1
