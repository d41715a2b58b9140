"""A file of a model's ids or answers, as the objects of each line."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from .. import formats
from .._base.checks import one_of
from .._base.errors import Errors
from ..columns._annotations import Annotations, Id, plain_id
from ..columns._objects import Objects
from ..formats._convert import Resizing
from ..readers._files import naming, parts_of, text_of
from ..tokenizer._tokenizer import Tokenizer
from ._lines import Category, Line, beside, categories_of, fingerprint, read_categories, read_lines
from ._terminal import counted, note


class Output(NamedTuple):
    image_id: Id
    file_name: str
    row: int | None  # in the dataset, if there is one
    objects: Objects  # their labels are places in `Outputs.categories`


class Outputs:
    """What a line leaves out comes from `dataset`. `source` is a format's name, or the tokenizer's file."""

    def __init__(
        self, path: Path, source: str | Path | None, dataset: Annotations | None, errors: Errors, resizing: Resizing
    ) -> None:
        if not path.is_file():
            raise FileNotFoundError(f"{path} does not exist.")
        self._path, self._dataset, self._errors, self._resizing = path, dataset, errors, resizing
        self._format, self._tok, self._fingerprint = "", None, None
        if isinstance(source, str):
            one_of("The format", source, formats.NAMES)
            self._format = source
        elif source:
            self._tok = Tokenizer.load(source)
        elif (own := beside(path, "tokenizer")).is_file():
            self._tok, self._fingerprint = Tokenizer.load(own), fingerprint(text_of(own))
        else:
            raise ValueError(f"There is no {own.name} beside {path}. Pass --tokenizer, or --format for text.")

        # Ids mean what they meant when they were written, whereas names can be looked up in any dataset.
        own_categories = None if dataset and self._format else read_categories(path)
        self.categories = own_categories or (categories_of(dataset) if dataset else [])
        self._invents = not self.categories
        self._places: dict[int | str, int] = {c.name.casefold(): i for i, c in enumerate(self.categories)}
        self._places |= {key: i for i, c in enumerate(self.categories) for key in (c.label, c.name)}

        self._rows: dict[Id, int] = {}
        if dataset:
            names = Counter(image.name for image in dataset.image_paths)
            self._rows = {plain_id(image_id): row for row, image_id in enumerate(dataset.image_ids)}
            self._named = {image.name: row for row, image in enumerate(dataset.image_paths) if names[image.name] == 1}
        self._unknown: Counter[str] = Counter()
        self._faults, self._first_fault = 0, ""

    def __iter__(self) -> Iterator[Output]:
        for place, line in read_lines(self._path):
            with naming(place):
                output = self._read(line)
            if problems := output.objects.problems:
                self._faults += len(problems)
                self._first_fault = self._first_fault or f"{place}: {problems[0]}"
            yield output

    def report(self) -> None:
        """Say what was left out or made up."""
        if self._faults:
            note(f"Skipped {self._faults} faults. The first is in {self._first_fault}")
        if self._unknown:
            commonest = counted(dict(self._unknown.most_common(5)))
            note(f"Left out {self._unknown.total()} objects whose class is not a category, such as {commonest}")
        if self._invents and self.categories:
            note("No categories are known, so their ids are not the dataset's. Pass the dataset to get those.")

    def _read(self, line: Line) -> Output:
        name, row = line.file_name or line.image or "", self._row(line)
        image_id, size = name if line.image_id is None else plain_id(line.image_id), (line.width, line.height)
        if self._dataset and row is not None:
            image_id, own = self._dataset.image_ids[row], tuple(self._dataset._sizes[row].tolist())
            if None not in size and size != own:
                raise ValueError(f"it is for {size[0]}x{size[1]}, but image {image_id} is {own[0]:g}x{own[1]:g}.")
            name, size = name or self._dataset.image_paths[row].name, own
        if image_id == "" or size[0] is None or size[1] is None:
            raise ValueError("it needs an image_id, a width and a height. Add them, or pass the dataset.")
        return Output(image_id, name, row, self._classified(self._decoded(line, size[0], size[1])))

    def _row(self, line: Line) -> int | None:
        if not self._dataset:
            return None
        name = (parts_of(line.file_name or line.image or "") or [""])[-1]
        row = self._named.get(name) if line.image_id is None else self._rows.get(plain_id(line.image_id))
        if row is None:
            raise ValueError(f"the dataset has no image {name if line.image_id is None else line.image_id!r}.")
        return row

    def _decoded(self, line: Line, width: float, height: float) -> Objects:
        if self._tok is None:
            text = next((text for text in (line.answer, line.text, line.suffix) if text is not None), None)
            if text is None:
                raise ValueError('it has no "answer", "text" or "suffix".')
            limits = self._resizing._asdict()
            return formats.from_text(text, self._format, width=width, height=height, errors=self._errors, **limits)
        if line.ids is None:
            raise ValueError('it has no "ids". For a model\'s text, pass --format.')
        if self._fingerprint and line.tokenizer not in (None, self._fingerprint):
            raise ValueError(f"it was not written by {beside(self._path, 'tokenizer')}. Pass the right --tokenizer.")
        return self._tok.decode(line.ids, width=width, height=height, errors=self._errors)

    def _classified(self, objects: Objects) -> Objects:
        keys = (objects.texts or [""] * len(objects)) if objects.labels is None else objects.labels.tolist()
        places = [self._place(key) for key in keys]
        return objects[[place >= 0 for place in places]].replace(labels=[place for place in places if place >= 0])

    def _place(self, key: int | str) -> int:
        """The category of a label or a name, or -1."""
        for spelling in (key, key.casefold()) if isinstance(key, str) else (key,):
            if spelling in self._places:
                return self._places[spelling]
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
