"""A reward for the answers of a vision-language model, as TRL's GRPO calls it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from .._base import ragged
from .._base.checks import MAX_LENGTH, Floats, image_side
from .._base.names import numbered
from ..columns import Boxes
from ..columns._objects import Objects, unchecked
from ..formats import Format, get
from ..formats._convert import look_up
from ..formats._found import Found
from ..formats._read import columns_of, scan
from ..formats._write import write
from ._overlaps import candidates
from ._pairing import FEW_PAIRS, Candidates, one_to_one

_TRUTH_COLUMNS = ("solution", "suffix", "completion")
_ANY_SIDE = 1000
_AT_ONCE = 64  # answers: enough to share NumPy's overhead, and few enough to stay in the cache
_THICKER = np.array([0, 0, 1e-9, 1e-9])  # so that a box without area still matches itself
_MIX = np.sqrt([2, 3, 5, 7])  # makes one number of a box, which no other box is likely to share


class _Row(NamedTuple):
    number: int
    weight: float  # of each pair's overlap
    truth: Found
    found: Found
    true_classes: list[int]
    found_classes: list[int]


@dataclass(frozen=True)
class Reward:
    """A function for `reward_funcs`: F1 from 0 to 1, in which a pair counts as much as it overlaps.

    Pairs are as in `match`, except that a found object may claim only the true one that it fits best, so a copy
    cannot take a neighbour. Each fault in the text counts as a wrong object. A flood, of more than twice the true
    objects and two, gets 0. With a `tokenizer`, answers are decoded again from their ids, keeping special tokens.

    >>> cat = '{"box_2d": [0, 0, 500, 500], "label": "cat"}'
    >>> Reward("gemini")(completions=[f"[{cat}]", f"[{cat}, {cat}, {cat}]", "A cat."], solution=[f"[{cat}]"] * 3)
    [1.0, 0.5, 0.0]
    """

    format: str | Format
    _: KW_ONLY
    iou: float = 0.5
    tokenizer: Any = None
    min_pixels: int | None = None
    max_pixels: int | None = None

    def __post_init__(self) -> None:
        if not 0 < self.iou <= 1:
            raise ValueError(f"iou must be above 0 and at most 1, got {self.iou}.")
        object.__setattr__(self, "format", get(self.format))  # another process would not know a registered name
        look_up(self.format, _ANY_SIDE, _ANY_SIDE, None, None, None, self.min_pixels, self.max_pixels)

    def __call__(self, completions: Sequence[Any], **columns: Any) -> list[float]:
        """One reward a completion, which is text or a list of messages. No text of a model raises.

        The truth is the column `solution`, `suffix` or `completion`: text in the format, or `Objects`. Columns `width`
        and `height` are needed where the format's numbers depend on them. Other columns are passed over.
        """
        spec, rewards = get(self.format), np.zeros(len(completions))
        rows = self._rows(spec, self._inputs(spec, completions, columns))
        while some := list(islice(rows, _AT_ONCE)):
            simple = []
            for row in some:
                if not row.true_classes:
                    said = row.found.says_none or not spec.syntax._empty
                    rewards[row.number] = said and not row.found.labels and not row.found.problems
                elif _is_simple(row):
                    simple.append(row)
                else:
                    rewards[row.number] = row.weight * _shapes_earn(row, spec, self.iou)
            if simple:
                rewards[[row.number for row in simple]] = _boxes_earn(simple, self.iou) * [row.weight for row in simple]
        result: list[float] = rewards.round(9).tolist()
        return result

    def _rows(self, spec: Format, inputs: Iterable[tuple[Any, ...]]) -> Iterator[_Row]:
        """Those that can earn anything."""
        syntaxes, last, truth = (spec.syntax, *spec.also_reads), None, None
        for number, (completion, solution, width, height) in enumerate(inputs):
            if truth is None or last != (solution, width, height):  # a group of completions shares one truth
                last, truth = (solution, width, height), self._truth(spec, solution, width, height, number)
            if len(text := _text_of(completion)) <= MAX_LENGTH:
                found = scan(text, syntaxes, truth.scale)
                wanted, given = len(truth.labels), len(found.labels) + len(found.problems)
                if not wanted or (found.labels and given <= 2 * wanted + 2):
                    weight = 2 / (wanted + given or 1)
                    yield _Row(number, weight, truth, found, *numbered(truth.labels, found.labels))

    def _inputs(self, spec: Format, completions: Sequence[Any], columns: dict[str, Any]) -> Iterable[tuple[Any, ...]]:
        if (key := next((key for key in _TRUTH_COLUMNS if key in columns), None)) is None:
            raise ValueError('The reward needs the true answers. Give the dataset a column "solution".')
        if "width" not in columns and "height" not in columns:
            if spec.numbers.frame not in ("image", "cells") and not all(isinstance(x, Objects) for x in columns[key]):
                raise ValueError(f'The numbers of {spec} depend on the image. Add the columns "width" and "height".')
            columns["width"] = columns["height"] = [_ANY_SIDE] * len(completions)
        needed = [key, "width", "height"] + ["completion_ids"] * (self.tokenizer is not None)
        for name in needed:
            if isinstance(column := columns.get(name, ()), str) or len(column) != len(completions):
                raise ValueError(f"{name} must be a list with one entry for each of {len(completions)} completions.")
        if self.tokenizer is not None:
            completions = [self.tokenizer.decode(ids, skip_special_tokens=False) for ids in columns["completion_ids"]]
        return zip(completions, *(columns[name] for name in needed[:3]), strict=True)

    def _truth(self, spec: Format, solution: Any, width: Any, height: Any, number: int) -> Found:
        try:
            if isinstance(solution, Objects):
                width, height = solution.width, solution.height
            sides = image_side("width", width), image_side("height", height)
            _, scale = look_up(spec, *sides, None, None, None, self.min_pixels, self.max_pixels)
            if solution is None:
                raise ValueError("it is None.")
            text = write(solution, spec, scale, None)[0] if isinstance(solution, Objects) else _text_of(solution)
            truth = scan(text, (spec.syntax, *spec.also_reads), scale, spec.name)
            if truth.problems:
                raise ValueError(f"{truth.problems[0]}.")
        except ValueError as error:
            raise ValueError(f"The truth for completion {number} cannot be read: {error}") from None
        return truth


def _text_of(completion: Any) -> str:
    """Of a conversation, the assistant's last message."""
    if isinstance(completion, str):
        return completion
    if not isinstance(completion, Sequence) or not all(isinstance(message, Mapping) for message in completion):
        raise ValueError(f"Expected text or a list of messages, got {completion!r:.60}.")
    said = [message.get("content") for message in completion if message.get("role", "assistant") == "assistant"]
    content = (said[-1] if said else "") or ""
    return content if isinstance(content, str) else "".join(part.get("text") or "" for part in content)


def _is_simple(row: _Row) -> bool:
    """A few boxes, whose overlap is the same in bins as in pixels."""
    _, _, truth, found, ours, theirs = row
    other_shapes = truth.points or truth.rings or found.points or found.rings
    return not other_shapes and len(ours) * len(theirs) <= FEW_PAIRS and truth.scale.rule.frame != "cells"


def _boxes_earn(rows: list[_Row], least: float) -> Floats:
    """The summed overlap of each row's pairs. They go at once, as one call a row would cost more than parsing."""
    ours = np.concatenate([row.truth.boxes for row in rows], None, dtype=np.float64).reshape(-1, 4)
    theirs = np.concatenate([row.found.boxes for row in rows], None, dtype=np.float64).reshape(-1, 4)
    true_bounds = ragged.offsets([len(row.true_classes) for row in rows])
    owners = ragged.owners(ragged.offsets([len(row.found_classes) for row in rows]))
    true, bounds = ragged.take(true_bounds, owners)
    found = ragged.owners(bounds)
    true_classes = np.array([one for row in rows for one in row.true_classes])
    found_classes = np.array([one for row in rows for one in row.found_classes])
    near = true_classes[true] == found_classes[found]
    for axis in (0, 1):
        true, found = true[near], found[near]
        near = (ours[:, axis][true] <= theirs[:, axis + 2][found]) & (theirs[:, axis][found] <= ours[:, axis + 2][true])
    true, found = true[near], found[near]
    a, b = (Boxes.wrap(boxes + _THICKER) for boxes in (ours.take(true, 0), theirs.take(found, 0)))
    pairs = Candidates(true, found, a.overlaps(b)).reaching(least)
    return np.asarray(np.bincount(owners, _earned(pairs, ours, len(theirs)), len(rows)), np.float64)


def _shapes_earn(row: _Row, spec: Format, least: float) -> float:
    earned = 0.0
    ours, theirs = _by_shape(row.truth, row.true_classes, spec), _by_shape(row.found, row.found_classes, spec)
    for task in ours.keys() & theirs.keys():
        truth, found = ours[task], theirs[task]
        pairs = candidates(truth, found, task, least)
        earned += _earned(pairs, truth.geometry()[task].extents(), len(found)).sum()
    return earned


def _by_shape(found: Found, classes: list[int], spec: Format) -> dict[str, Objects]:
    """Each object under the shape that it was written as."""
    columns, boxed = columns_of(found, spec), ~np.isnan(np.reshape(found.boxes, (-1, 4))[:, 0])
    chosen: dict[str, Any] = {
        "boxes": np.flatnonzero(boxed),
        "points": [i for i in found.points if not boxed[i]],
        "polygons": [*found.rings],
    }
    return {
        task: unchecked(*found.scale.size, len(classes), {task: columns[task], "labels": np.array(classes)})[numbers]
        for task, numbers in chosen.items()
        if len(numbers)
    }


def _earned(pairs: Candidates, true_boxes: Floats, count: int) -> Floats:
    """For each found object, its overlap if it is paired. It has one choice, or several that are the same shape."""
    for second in (False, True):
        merits = (true_boxes.take(pairs.true, 0) * _MIX).sum(axis=1) if second else pairs.overlaps
        best = np.full(count, -np.inf)
        np.maximum.at(best, pairs.found, merits)
        pairs = pairs.only(merits == best[pairs.found])
    rivals = (np.bincount(pairs.true)[pairs.true] > 1) | (np.bincount(pairs.found)[pairs.found] > 1)
    earned, paired = np.zeros(count), np.zeros(count, bool)
    earned[pairs.found], paired[pairs.found[~rivals]] = pairs.overlaps, True
    paired[list(one_to_one(pairs.only(rivals)).values())] = True
    return earned * paired
