"""A reward for the answers of a vision-language model, as TRL's GRPO calls it."""

import json
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import numpy as np

from .. import formats
from .._base.checks import MAX_LENGTH, one_of
from ..columns import Objects
from ..task import Task
from ..tokenizer import Tokenizer
from ._credit import credits
from ._match import having

_TRUTH_COLUMNS = ("solution", "suffix", "completion")
_DEFAULT_SIDE = 1000  # of the image, where the format's numbers do not depend on it
# An answer is a flood if its objects and problems are more than this many times the true objects, plus the spare ones.
_FLOOD_FACTOR = 2
_FLOOD_SPARE = 2
_SEPARATOR_LENGTH = 3  # characters that a format may need between two objects, as in "],["
_MAX_JUNK_PENALTY = 0.5
_HALF_PENALTY_LENGTH = 500  # characters of junk that cost half of that penalty


class _Answer(NamedTuple):
    objects: Objects
    problem_count: int
    other_length: int  # the characters that are neither objects nor reasoning, spaces or control tokens
    task: str | None = None  # of a truth whose objects are not what an answer should write


@dataclass(frozen=True)
class Reward:
    """A function for TRL's `reward_funcs`: F1 from 0 to 1, in which each object counts as much as it is right.

    A hit, as `match` judges it, counts as much as it overlaps. A miss of the right class counts less the further off
    it is, so there is a slope all the way to the truth. Copies and faults in the text count as wrong objects, and junk
    round the objects costs up to half of the reward. A flood of objects, or reasoning that never ends, gets 0.

    Args:
        format: A format's name, a `Format`, or the `Tokenizer` that `text.add_tokens` returned.
        iou: The least overlap of a hit.
        task: The geometry to compare, as in `match`. With "boxes", a click is a box of no size, and so a miss.
        tokenizer: The model's own tokenizer, with which answers are decoded again from their ids. It is needed where
            the format is written in special tokens, because TRL leaves those out.
        min_pixels: The processor's lower limit, for a format that writes pixels of the resized image.
        max_pixels: Its upper limit.

    Raises:
        ValueError: If `iou` is out of range, or the format does not write `task` or lacks the limits that it needs.

    >>> cat = '{"box_2d": [0, 0, 500, 500], "label": "cat"}'
    >>> Reward("gemini")(completions=[f"[{cat}]", f"[{cat}, {cat}, {cat}]", "A cat."], solution=[f"[{cat}]"] * 3)
    [1.0, 0.5, 0.0]
    """

    format: formats.AnyFormat
    _: KW_ONLY
    iou: float = 0.5
    task: str | None = None
    tokenizer: Any = None
    min_pixels: int | None = None
    max_pixels: int | None = None

    def __post_init__(self) -> None:
        if not 0 < self.iou <= 1:
            raise ValueError(f"iou must be above 0 and at most 1, got {self.iou}.")
        # The format itself is kept, since another process would not know a registered name.
        spec = formats.get(self.format, min_pixels=self.min_pixels, max_pixels=self.max_pixels)
        object.__setattr__(self, "format", spec)
        geometry = self._geometry()
        if not geometry:
            raise ValueError("The reward needs a layout with geometry. Add a Box, Point, Keypoints or Polygon.")
        if self.task is not None:
            one_of("task", self.task, dict.fromkeys([*geometry, "boxes"]))
        self._read("", _DEFAULT_SIDE, _DEFAULT_SIDE)  # so that a wrong setup is refused before training starts

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self.__post_init__()  # in a pickle from version 0.1, the limits are not yet part of the format

    def __call__(self, completions: Sequence[Any], **columns: Any) -> list[float]:
        """Score a batch of answers.

        Args:
            completions: Each answer, as text or as a list of messages.
            **columns: The dataset's columns, with one entry a completion. The truth is `solution`, `suffix` or
                `completion`: text in the format, or `Objects`. `width` and `height` are needed where the format's
                numbers depend on them, and `completion_ids` with a `tokenizer`. Clicks are judged by the shapes in
                `click_targets`, where `formats.export` wrote that. Other columns are passed over.

        Returns:
            One reward a completion.

        Raises:
            ValueError: If a column is missing or a truth cannot be read. No text of a model raises.
        """
        texts = self._texts(completions, columns)
        rewards = []
        last_source = None
        for index, (text, source) in enumerate(zip(texts, self._truth_sources(columns, len(texts)), strict=True)):
            if source != last_source:  # the completions of a group share one truth
                try:
                    truth = self._truth(*source)
                except ValueError as error:
                    raise ValueError(f"The truth for completion {index} cannot be read: {error}") from None
                last_source = source
            rewards.append(round(self._score(text, truth), 9))
        return rewards

    def _score(self, text: str, truth: _Answer) -> float:
        if len(text) > MAX_LENGTH:
            return 0.0
        without_reasoning, unclosed_at = formats.answer_of(text)
        if unclosed_at is not None:
            return 0.0
        answer = self._read(text, truth.objects.width, truth.objects.height)
        true_count = len(truth.objects)
        given_count = len(answer.objects) + answer.problem_count

        if not true_count:
            f1 = float(not given_count and self._says_none(without_reasoning, truth.objects))
        elif not len(answer.objects) or given_count > _FLOOD_FACTOR * true_count + _FLOOD_SPARE:
            f1 = 0.0
        else:
            earned = credits(truth.objects, answer.objects, self.iou, self.task or truth.task).sum()
            f1 = float(2 * earned / (true_count + given_count))

        junk = max(answer.other_length - truth.other_length - _SEPARATOR_LENGTH * len(answer.objects), 0)
        return f1 * (1 - _MAX_JUNK_PENALTY * junk / (junk + _HALF_PENALTY_LENGTH))

    def _says_none(self, text: str, no_objects: Objects) -> bool:
        """Silence is an answer only in a format that has no other way to say that there is nothing."""
        return bool(_visible_length(text)) or not _visible_length(formats.to_text(no_objects, self.format))

    def _read(self, text: str, width: float, height: float, *, strict: bool = False) -> _Answer:
        objects = formats.from_text(text, self.format, width=width, height=height, errors="raise" if strict else "skip")
        problem_count = len(objects.problems)
        has_geometry = having(objects, list(objects.geometry()))
        if not has_geometry.all():  # such as a pose without a joint, which `match` does not count either
            objects = objects[has_geometry]

        answer = formats.answer_of(text)[0]
        bounds = [0, *np.sort(objects.column("spans").values, axis=None).tolist(), len(answer)]
        between = [answer[start:stop] for start, stop in zip(bounds[0::2], bounds[1::2], strict=True)]
        return _Answer(objects, problem_count, _visible_length(" ".join(between)))

    def _truth(self, solution: Any, width: float, height: float, click_targets: str | None) -> _Answer:
        """Objects are written and read back, so that the best answer that the format allows earns 1."""
        if not isinstance(solution, Objects):
            text = formats.message_text(solution)
            if text is None:
                raise ValueError("it is None.")
            expected = self._read(text, width, height, strict=True)
            if click_targets is None:
                return expected
            shapes = Objects(**json.loads(click_targets)).resized(width=width, height=height)
            return expected._replace(objects=shapes, task="points")

        size = (solution.width, solution.height)
        if self._geometry() != ["points"] or solution.points is not None or not len(solution):
            return self._read(formats.to_text(solution, self.format), *size, strict=True)
        # The answers are clicks, and these are judged by the true shapes. Their centres show only what text to expect.
        centres = Task.infer([solution], "points").prepare(solution)
        expected = self._read(formats.to_text(centres, self.format), *size, strict=True)
        return expected._replace(objects=solution.replace(spans=None))

    def _geometry(self) -> list[str]:
        """The columns of geometry that the format writes."""
        spec = formats.get(self.format)
        if isinstance(spec, formats.Format):
            return ["polygons" if shape == "quads" else shape for shape in spec.shapes]
        return list(self._read("", _DEFAULT_SIDE, _DEFAULT_SIDE).objects.geometry())

    def _texts(self, completions: Sequence[Any], columns: dict[str, Any]) -> list[str]:
        if self.tokenizer is not None:
            rows = _column(columns, "completion_ids", len(completions))
            return [self.tokenizer.decode(ids, skip_special_tokens=False) for ids in rows]
        texts = [formats.message_text(completion) or "" for completion in completions]
        if isinstance(self.format, Tokenizer):
            for text, ids in zip(texts, columns.get("completion_ids", ()), strict=False):
                if self.format.eos_id in ids and "<p2s_" not in text:
                    raise ValueError(
                        "The answers were decoded without their special tokens, so every reward would be 0. "
                        "Pass the model's own tokenizer to Reward as tokenizer=."
                    )
        return texts

    def _truth_sources(self, columns: dict[str, Any], count: int) -> list[tuple[Any, ...]]:
        """The arguments of `_truth` for each completion."""
        name = next((name for name in _TRUTH_COLUMNS if name in columns), None)
        if name is None:
            raise ValueError('The reward needs the true answers. Give the dataset a column "solution".')
        solutions = _column(columns, name, count)
        targets = _column(columns, "click_targets", count) if "click_targets" in columns else [None] * count
        if "width" in columns or "height" in columns:
            widths = _column(columns, "width", count)
            heights = _column(columns, "height", count)
            return list(zip(solutions, widths, heights, targets, strict=True))
        if formats.needs_size(self.format) and not all(isinstance(solution, Objects) for solution in solutions):
            raise ValueError(f'The numbers of {self.format} depend on the image. Add the columns "width" and "height".')
        sides = [_DEFAULT_SIDE] * count
        return list(zip(solutions, sides, sides, targets, strict=True))


def _column(columns: dict[str, Any], name: str, count: int) -> Sequence[Any]:
    column: Sequence[Any] = columns.get(name, ())
    if isinstance(column, str) or len(column) != count:
        raise ValueError(f"{name} must be a list with one entry for each of {count} completions.")
    return column


def _visible_length(text: str) -> int:
    """The number of characters, without spaces, code fences and the tokens that start and end an answer."""
    return sum(map(len, formats.without_control(text).split()))
