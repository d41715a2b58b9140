"""A dataset as prompts and answers: which classes a prompt names, and which objects its answer holds."""

import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from .._base.seeds import as_seeds, derive
from ..columns._annotations import Annotations, Id
from ..columns._objects import Objects
from ..readers._files import naming
from ..tokenizer._options import Order
from ..tokenizer._tasks import Task, default_tokenizer
from ._format_data import count_outside, reduced

Classes = Literal["all", "present", "each"]

# Most language models give a token to a tag, a digit or a mark, and one to about four letters.
_TOKEN = re.compile(r"<[^<>\s]+>| ?[A-Za-z]{1,4}| ?[^\w\s]{1,2}|.", re.DOTALL)


class Question(NamedTuple):
    image_id: Id
    image: Path
    width: float
    height: float
    prompt: str
    answer: str
    class_name: str | None


def estimated_tokens(text: str) -> int:
    return len(_TOKEN.findall(text))


@dataclass
class Questions:
    """`counts` and `left_out` grow as the questions are made."""

    annotations: Annotations
    task: Task
    prompt: Callable[[list[str]], str]
    answer: Callable[[Objects], str]
    count_tokens: Callable[[str], int]
    classes: Classes
    absent: float
    order: Order
    seed: int
    max_objects: int | None
    max_tokens: int | None
    counts: Counter[str] = field(default_factory=Counter)
    left_out: Counter[str] = field(default_factory=Counter)

    def __post_init__(self) -> None:
        self._names = list(dict.fromkeys(self.annotations.class_names))
        self._ranks = {name: rank for rank, name in enumerate(self._names)}
        self._crowded: dict[int, set[str]] = defaultdict(set)
        for crowd in msgspec.json.decode(self.annotations._crowds) if self.classes == "each" else ():
            self._crowded[crowd["image_id"]].add(self.annotations.class_names[crowd["category_id"]])
        self._orderer = default_tokenizer(self.annotations, self.task, 1000)

    def of(self, row: int) -> Iterator[Question]:
        image_id, original = self.annotations.image_ids[row], self.annotations[row]
        seed = derive(int(as_seeds([self.seed], 1)[0]), row)
        objects, kept = reduced(original, self.task, self.annotations.class_names)
        self.left_out["objects without this geometry"] += int((~kept).sum())
        if self.task == "polygons":
            self.left_out["holes, which the format fills"] += sum(map(len, original.holes or ()))
        with naming(f"image {image_id}"):
            if self.order != "given":
                objects = objects[self._orderer.encode(objects, order=self.order, seed=seed).index]
            for name, asked in self._by_class(objects, original, row, seed):
                written = self._capped(asked)
                named = self._present(written) if self.classes == "present" else [] if name is None else [name]
                self.counts.update(lines=1, objects=len(written), clipped=count_outside(written))
                size, texts = (objects.width, objects.height), (self.prompt(named or self._names), self.answer(written))
                yield Question(image_id, self.annotations.image_paths[row], *size, *texts, name)

    def _present(self, objects: Objects) -> list[str]:
        """In the dataset's order, so that a prompt does not give away the order of its answer."""
        return sorted(set(objects.texts or ()), key=self._ranks.__getitem__)

    def _by_class(self, objects: Objects, original: Objects, row: int, seed: int) -> list[tuple[str | None, Objects]]:
        if self.classes != "each":
            return [(None, objects)]
        present, texts = self._present(objects), np.array(objects.texts or [], object)
        self.counts["present"] += len(present)
        owed = round(self.counts["present"] * self.absent / (1 - self.absent)) - self.counts["absent"]
        # A class is not absent where it has a crowd region, or an object that this format cannot hold.
        labels = () if original.labels is None else original.labels.tolist()
        seen = {self.annotations.class_names[label] for label in labels} | self._crowded.get(row, set())
        count = max(owed, int(self.absent > 0 and not seen))  # an image with nothing in it still gets a line
        absent = self._drawn(seen, min(count, len(self._names) - len(seen)), seed)
        self.counts["absent"] += len(absent)
        return [(name, objects[texts == name]) for name in sorted([*present, *absent], key=self._ranks.__getitem__)]

    def _drawn(self, seen: set[str], count: int, seed: int) -> set[str]:
        drawn: set[str] = set()
        while len(drawn) < count:
            seed = derive(seed, 0)
            drawn |= {self._names[seed % len(self._names)]} - seen
        return drawn

    def _capped(self, objects: Objects) -> Objects:
        """The first objects that fit, as the tokenizer keeps them."""
        count = len(objects[: self.max_objects])
        self.left_out["objects past --max-objects"] += len(objects) - count
        if self.max_tokens is None or self.count_tokens(self.answer(objects[:count])) <= self.max_tokens:
            return objects[:count]
        fitting = bisect_right(
            range(1, count), self.max_tokens, key=lambda n: self.count_tokens(self.answer(objects[:n]))
        )
        self.left_out["objects past --max-tokens"] += count - fitting
        return objects[:fitting]
