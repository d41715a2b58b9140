"""Grammars of location tokens in runs, with labels between the runs: Florence-2 and PaliGemma."""

import re
from dataclasses import dataclass
from itertools import pairwise, repeat
from typing import Literal

from ..columns._objects import MASK_CODES
from ._items import Found, Item, check_labels, without_control


class _Token:
    """Tokens like `<loc_7>`. A damaged one still takes its place, so that it shifts nothing and joins no label."""

    def __init__(self, opening: str, digits: int) -> None:
        self._template = f"{opening}{{:0{digits}}}>"
        self._find = re.compile(rf"{opening}(?:([0-9]+)>|)").findall
        self.pattern = rf"{opening}[^<>\s]*>?"

    def read(self, run: str) -> list[float]:
        return [float(digits or "nan") for digits in self._find(run)]

    def write(self, values: list[int]) -> str:
        return "".join(map(self._template.format, values))


_FLORENCE, _LOC, _SEG = _Token("<loc_", 1), _Token("<loc", 4), _Token("<seg", 3)
_FLORENCE_RUN = re.compile(rf"(?:(?:{_FLORENCE.pattern}|</?poly>|<sep>) *)+")
# Location tokens, segmentation codes and label. A "<" that the text ends in is a token cut short.
_GEMMA_RUN = re.compile(
    rf"(?=<loc|<seg)((?:{_LOC.pattern} *)*)((?:{_SEG.pattern} *)*)([^<;\n]*(?:<(?!loc|seg|\w*$)[^<;\n]*)*)"
)
_GEMMA_PLAIN = re.compile(r"<loc([0-9]{4})>" * 4 + r"([^<;\n`]*)(?:; ?|<eos>\Z|\Z)")


@dataclass(frozen=True)
class LabelFirst:
    """A label, and then the tokens of every object that has it."""

    shape: Literal["box", "quad", "polygon"]
    empty = ""

    def read(self, text: str, found: Found) -> None:
        end, label = 0, ""
        for run in _FLORENCE_RUN.finditer(text):
            gap = without_control(text[end : run.start()]).strip()
            label = (gap or label) if end else gap.rpartition("\n")[2].strip()  # earlier lines are prose
            end = run.end()
            if self.shape == "polygon":
                self._read_polygons(run, label, found)
            elif "poly>" in run[0] or "<sep>" in run[0]:
                found.fault(run.start(), "expected location tokens alone, got a polygon. Try florence2-polygons")
            else:
                self._read_groups(run, label, found)
        if end and (rest := without_control(text[end:]).partition("\n")[0].strip()):
            found.fault(end, f"{rest!r:.60} has no coordinates, so the text may be cut short")

    def _read_groups(self, run: re.Match[str], label: str, found: Found) -> None:
        values, size = _FLORENCE.read(run[0]), 4 if self.shape == "box" else 8
        for start, stop in pairwise(range(0, len(values) + 1, size)):
            if self.shape == "box":
                found.box(run.start(), values[start:stop], label)
            else:
                found.polygon(run.start(), [values[start:stop]], label)
        if len(values) % size:
            doubt = ", so those before may be shifted" if len(values) > size else ""
            found.fault(run.start(), f"expected {size} numbers for each {self.shape}, got {len(values)}{doubt}")

    def _read_polygons(self, run: re.Match[str], label: str, found: Found) -> None:
        for number, part in enumerate(run[0].split("<poly>")):
            instances = part.split("</poly>")
            if number and len(instances) == 1:
                found.fault(run.start(), "<poly> is not closed, so the polygon may be cut short")
                continue
            for instance in filter(str.strip, instances):
                found.polygon(run.start(), [_FLORENCE.read(ring) for ring in instance.split("<sep>")], label)

    def write(self, items: list[Item]) -> str:
        check_labels(items)
        parts, previous = [], ""
        for i, (label, rings, _) in enumerate(items):
            if previous and not label:
                raise ValueError(f"object {i} has no label, and would be read as {previous!r}. Give it one.")
            tokens = "<sep>".join(map(_FLORENCE.write, rings))
            if self.shape == "polygon" and (label or len(items) > 1):
                tokens = f"<poly>{tokens}</poly>"
            parts.append(tokens if label == previous and self.shape == "box" else label + tokens)
            previous = label
        return "".join(parts)


@dataclass(frozen=True)
class LabelLast:
    """Four location tokens, any segmentation codes and a label, with " ; " between objects."""

    empty = ""

    def read(self, text: str, found: Found) -> None:
        if not self._read_plain(text, found):
            found.reset()
            self._scan(text, found)

    def _read_plain(self, text: str, found: Found) -> bool:
        """The usual answer, sound boxes and nothing else, twice as fast as a scan."""
        parts = _GEMMA_PLAIN.split(text)  # for each box: what stands before it, four numbers and the label
        boxes = zip(*(map(float, parts[i::6]) for i in range(1, 5)), strict=True)
        return not any(parts[::6]) and all(map(found.box, repeat(0), boxes, map(str.strip, parts[5::6])))

    def _scan(self, text: str, found: Found) -> None:
        end = 0
        for run in _GEMMA_RUN.finditer(text):
            locations, segments, label = run.groups()
            if end and text[end : run.start()] != "; ":
                self._read_gap(text[end : run.start()], end, found)
            end, label = run.end(), without_control(label).strip()
            if not segments:
                found.box(run.start(), _LOC.read(locations), label)
            elif len(codes := _SEG.read(segments)) != MASK_CODES or not all(code < 128 for code in codes):
                found.fault(run.start(), f"expected {MASK_CODES} segmentation codes from 0 to 127 after a box")
            elif found.box(run.start(), _LOC.read(locations), label):
                found.mask_codes[len(found.labels) - 1] = codes
        if end:
            self._read_gap(text[end:], end, found)

    def _read_gap(self, gap: str, position: int, found: Found) -> None:
        if rest := without_control(gap).partition("\n")[0].strip("; \r"):  # later lines are prose
            found.fault(position, f"{rest!r:.60} has no coordinates, so the text may be cut short")

    def write(self, items: list[Item]) -> str:
        check_labels(items, separator=";")
        parts = []
        for label, (box,), codes in items:
            words = [_LOC.write(box), _SEG.write(codes or []), label]
            parts.append((" " if label else "").join(filter(None, words)))
        return " ; ".join(parts)
