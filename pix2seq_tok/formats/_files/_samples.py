"""A dataset as prompts and answers: which classes a prompt names, and which objects its answer holds."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np

from ..._base.errors import naming
from ..._base.seeds import derive
from ...columns import Annotations, Column, Objects, Polygons, plain_id, solid_shapes
from ...task import Task
from ...tokenizer import Order, Tokenizer
from .._convert import to_text
from .._format import Format
from ._dataset import Written, count_filled_holes, image_seed

Classes = Literal["all", "present", "each"]
Prompts = str | Sequence[str] | Mapping[Any, str]

_ORDERING_BINS = 1000


class Sample(NamedTuple):
    image_index: int
    prompt: str
    answer: str
    class_name: str | None  # where the prompt asks for one class or one text
    click_targets: str | None


def share_with_texts(spec: Format | Tokenizer, annotations: Annotations) -> float:
    """The share of objects that go by a text of their own, such as a transcription or a referring expression."""
    writes_labels = isinstance(spec, Tokenizer) and any(part.column == "labels" for part in spec.layout)
    if writes_labels or "texts" not in annotations.column_types:
        return 0
    texts = annotations.column("texts").values
    class_names = {"", *annotations.class_names}
    return sum(text not in class_names for text in texts) / max(len(texts), 1)


def answer_objects(objects: Objects, spec: Format | Tokenizer, task: Task, *, own_texts: bool) -> Objects:
    """An image's objects as an answer holds them. Each has a text: its own, or else the name of its class."""
    objects = task.prepare(objects)
    texts = objects.texts
    if texts is None or (not own_texts and objects.labels is not None):
        texts = [""] * len(objects)
    if objects.labels is not None:
        texts = [text or task.class_names[label] for text, label in zip(texts, objects.labels, strict=True)]
    if isinstance(spec, Tokenizer) or not len(objects):
        return objects.replace(texts=texts)
    # A format writes the first of its shapes that the objects have, so they get only the task's.
    geometry: dict[str, Any] = {task.name: objects.column(task.name).values}
    return Objects(width=objects.width, height=objects.height, texts=texts, **geometry)


def templates_for(annotations: Annotations, prompts: Prompts | None, default: str | None) -> list[str]:
    """The prompt of each image, before its classes are filled in. Only a mapping may leave an image to `default`."""
    if isinstance(prompts, Mapping):
        templates = _looked_up(annotations, prompts, default)
    elif prompts is None or isinstance(prompts, str):
        templates = [default if prompts is None else prompts] * len(annotations)
    else:
        templates = list(prompts)
    if len(templates) != len(annotations):
        raise ValueError(f"Got {len(templates)} prompts for {len(annotations)} images. Pass one for each, in order.")
    for image_id, template in zip(annotations.image_ids, templates, strict=True):
        if not isinstance(template, str):
            raise ValueError(f"Image {image_id} has no prompt as text. Give it one, or pass a default as prefix=TEXT.")
    return templates


def _looked_up(annotations: Annotations, prompts: Mapping[Any, str], default: str | None) -> list[Any]:
    """Each image's prompt by its id, or else by the name of its file."""
    by_key = {plain_id(key): prompt for key, prompt in prompts.items()}
    images = list(zip(map(plain_id, annotations.image_ids), annotations.image_paths, strict=True))
    if images and not any(image_id in by_key or path.name in by_key for image_id, path in images):
        raise ValueError(f"No key of the prompts is the id or file name of an image, such as {images[0][0]!r}.")
    return [by_key.get(image_id, by_key.get(path.name, default)) for image_id, path in images]


@dataclass
class Sampler:
    """Makes the samples of each image in turn, and counts in `report` what they hold and leave out."""

    annotations: Annotations
    spec: Format | Tokenizer
    task: Task
    report: Written
    templates: list[str]
    own_texts: bool
    classes: Classes
    absent: float
    order: Order
    seed: int
    max_objects: int | None
    max_tokens: int | None
    count_tokens: Callable[[str], int]
    with_click_targets: bool
    present_lines: int = 0
    absent_lines: int = 0

    def __post_init__(self) -> None:
        self._class_names = list(dict.fromkeys(self.annotations.class_names))
        self._ranks = {name: rank for rank, name in enumerate(self._class_names)}
        self._crowds = self.annotations.crowds
        self._separator = self.spec.class_separator if isinstance(self.spec, Format) else ", "
        # Any tokenizer of this geometry orders objects alike.
        is_tokenizer = isinstance(self.spec, Tokenizer)
        self._orderer: Any = self.spec if is_tokenizer else Tokenizer([self.task.field()], bins=_ORDERING_BINS)

    def samples_of(self, index: int) -> Iterator[Sample]:
        original = self.annotations[index]
        seed = image_seed(self.seed, index)
        with naming(f"image {self.annotations.image_ids[index]}"):
            objects = answer_objects(original, self.spec, self.task, own_texts=self.own_texts)
            objects = objects.replace(origins=Column.wrap(self.task.origins(original)))
            self.report.left_out["holes, which the format fills"] += count_filled_holes(self.spec, self.task, original)
            if self.order != "given" and len(objects):
                objects = objects[self._orderer.encode(objects, order=self.order, seed=seed).index]
            if self.classes != "each":
                yield self._sample(index, objects, None)
                return
            texts = np.array(objects.texts, object)
            present = self._present_names(objects)
            self.present_lines += len(present)
            for name in self._in_order([*present, *self._absent_names(index, present, seed)]):
                yield self._sample(index, objects[texts == name], name)

    def _sample(self, index: int, objects: Objects, class_name: str | None) -> Sample:
        objects = self._capped(objects)
        names = self._class_names
        if class_name is not None:
            names = [class_name]
        elif self.classes == "present":
            names = self._present_names(objects) or names
        self.report.lines += 1
        self.report.objects += len(objects)
        self.report.clipped += _count_outside(objects)
        prompt = self.templates[index].replace("{}", self._separator.join(names))
        click_targets = self._click_targets(index, objects) if self.with_click_targets else None
        return Sample(index, prompt, to_text(objects, self.spec), class_name, click_targets)

    def _click_targets(self, index: int, objects: Objects) -> str:
        """The shapes that an answer's points stand for, within which `metrics.Reward` takes a click as a hit.

        They are the arguments of `Objects` as JSON in a string, since `datasets` cannot tell an empty list's type.
        """
        arguments: dict[str, Any] = {"boxes": [], "width": objects.width, "height": objects.height}
        if len(objects):
            originals = self.annotations[index][objects.column("origins").values]
            arguments |= {"boxes": originals.extents(), "labels": objects.labels, "texts": objects.texts}
            if list(originals.geometry()) != ["boxes"]:
                outlines = Objects(polygons=Polygons.from_shapes(solid_shapes(originals)), width=1, height=1)
                arguments |= {"polygons": outlines.polygons, "holes": outlines.holes}
        return msgspec.json.encode(arguments, enc_hook=np.ndarray.tolist).decode()

    def _present_names(self, objects: Objects) -> list[str]:
        return self._in_order(objects.texts or [])

    def _in_order(self, names: list[str]) -> list[str]:
        """The dataset's order, and texts by the alphabet, so that a prompt does not give away its answer's order."""
        return sorted(set(names), key=lambda name: (self._ranks.get(name, len(self._ranks)), name))

    def _absent_names(self, index: int, present: list[str], seed: int) -> set[str]:
        """As many classes that the image lacks as keep the share of such lines at `absent`."""
        # A class is not absent where it has a crowd region, or an object that this format cannot hold.
        seen = {name for name in present if name in self._ranks}
        for objects in (self.annotations[index], self._crowds[index]):
            labels = [0] * len(objects) if objects.labels is None else objects.labels.tolist()
            seen.update(self.annotations.class_names[label] for label in labels)

        count = round(self.present_lines * self.absent / (1 - self.absent)) - self.absent_lines
        if self.absent and not seen:  # an image with nothing in it still gets a line
            count = max(count, 1)
        count = min(count, len(self._class_names) - len(seen))
        drawn: set[str] = set()
        while len(drawn) < count:
            seed = derive(seed, 0)
            drawn |= {self._class_names[seed % len(self._class_names)]} - seen
        self.absent_lines += len(drawn)
        return drawn

    def _capped(self, objects: Objects) -> Objects:
        """The first objects that fit, as the tokenizer keeps them."""

        def length(count: int) -> int:
            return self.count_tokens(to_text(objects[:count], self.spec))

        allowed = len(objects) if self.max_objects is None else min(len(objects), self.max_objects)
        fitting = allowed
        if self.max_tokens is not None and length(allowed) > self.max_tokens:
            fitting = bisect_right(range(1, allowed), self.max_tokens, key=length)
        self.report.left_out[f"objects past max_objects={self.max_objects}"] += len(objects) - allowed
        self.report.left_out[f"objects past max_tokens={self.max_tokens}"] += allowed - fitting
        return objects[:fitting]


def _count_outside(objects: Objects) -> int:
    boxes = objects.extents()
    if boxes is None:
        return 0
    limits = (objects.width, objects.height) * 2
    return int(((boxes < 0) | (boxes > limits)).any(axis=1).sum())
