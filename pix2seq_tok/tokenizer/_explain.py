"""A sequence of ids, spelt out for a person."""

import html
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from .._base.checks import image_side
from ..grammar import CLASS, COORD, NO_WAY, OTHER, PAD, START, TEXT, parse
from . import _decode as decode
from ._plan import Plan

# For each kind of token: its colour in a terminal, and in a page.
_COLOURS = {COORD: ("cyan", "#2f81f7"), CLASS: ("green", "#2da44e"), TEXT: ("magenta", "#a371f7")}
_PLAIN = ("dim", "#8c959f")
_FAULT = ("bold red", "#e5484d")
_MOST_SHOWN = 8  # of the ids after EOS or in a run of padding


class _Token(NamedTuple):
    id: int
    meaning: str
    colour: tuple[str, str]


class _Line(NamedTuple):
    position: int
    title: str
    tokens: list[_Token]
    faults: list[str]


@dataclass(frozen=True, repr=False)
class Explanation:
    """Text when printed, coloured if the output is a terminal, and HTML in a notebook."""

    _lines: list[_Line]

    def __rich__(self) -> Any:
        from rich.text import Text

        lines = []
        for line in self._lines:
            text = Text()
            text.append(f"{line.position:>4}  {line.title:<10}", "bold")
            for token in line.tokens:
                text.append(f" {token.meaning}", token.colour[0])
                text.append(f" [{token.id}] ", "dim")
            for fault in line.faults:
                text.append(f"\n      ^ {fault}", _FAULT[0])
            text.rstrip()
            lines.append(text)
        return Text("\n").join(lines)

    def __repr__(self) -> str:
        if not sys.stdout.isatty():
            return str(self.__rich__().plain)
        from rich.console import Console

        console = Console(soft_wrap=True)
        with console.capture() as capture:
            console.print(self, end="")
        return capture.get()

    def _repr_html_(self) -> str:
        rows = []
        for line in self._lines:
            cells = "".join(
                f'<span style="display:inline-block;margin:2px;padding:1px 6px;border-radius:4px;'
                f"border:1px solid {token.colour[1]};background:{token.colour[1]}22;text-align:center;"
                f'line-height:1.3"><b>{token.id}</b><br>{html.escape(token.meaning)}</span>'
                for token in line.tokens
            )
            cells += "".join(f'<div style="color:{_FAULT[1]}">{html.escape(fault)}</div>' for fault in line.faults)
            rows.append(
                f'<tr><td>{line.position}</td><th style="text-align:left;white-space:nowrap">{line.title}</th>'
                f'<td style="text-align:left">{cells}</td></tr>'
            )
        return f'<table style="font:12px monospace">{"".join(rows)}</table>'


def explain(plan: Plan, ids: Any, width: Any, height: Any, class_names: Sequence[str]) -> Explanation:
    if (width is None) != (height is None):
        raise ValueError("Pass both width and height, or neither.")
    size = (1, 1) if width is None else (image_side("width", width), image_side("height", height))
    speller = _Speller(plan, size, class_names)
    parsed = decode.find_records(plan, *decode.one_row(ids), "skip", named=False)
    tokens = parsed.ids.tolist()
    vocab = plan.book.vocab
    start, stop, ended = parse.body(
        parse.kinds_of(parsed.ids, plan.book.kinds), vocab.pad == vocab.eos, bool(plan.prompt)
    )

    complete = set(parsed.records[:, 0].tolist())
    faults = {problem.position for _, problem in parsed.problems}
    cuts = sorted({0, start, stop, stop + ended, len(tokens), *parsed.records.ravel().tolist()})
    lines = []
    number = 0
    for a, b in pairwise(cuts):
        if start <= a < stop:
            title = f"object {number}" if a in complete else "broken"
            number += 1 if a in complete else max(len(faults.intersection(range(a, b))), 1)
            spelt = speller.record(tokens[a:b])
            spelt = [t._replace(colour=_FAULT) if a + i in faults else t for i, t in enumerate(spelt)]
        else:
            title = "start" if a < start else "end" if a == stop and ended else f"{b - a} unread"
            padding = sum(token in (vocab.pad, parse.IGNORE) for token in tokens[a:b])
            shown = tokens[a:b][max(padding - _MOST_SHOWN, 0) :] if a < start else tokens[a:b][:_MOST_SHOWN]
            spelt = [speller.token(token, None, closing=title == "end") for token in shown]
        lines.append(_Line(a, title, spelt, []))

    lines = lines or [_Line(0, "empty", [], [])]
    firsts = [line.position for line in lines]
    for _, problem in parsed.problems:
        lines[int(np.searchsorted(firsts, problem.position, "right")) - 1].faults.append(problem.message)
    return Explanation(lines)


@dataclass
class _Speller:
    plan: Plan
    size: tuple[float, float]
    class_names: Sequence[str]

    def record(self, tokens: list[int]) -> list[_Token]:
        """Tokens with the roles that they have from the start of a record, for as long as they fit it."""
        state = START
        spelt = []
        for token in tokens:
            if state != NO_WAY:
                state = int(self.plan.grammar.chained[state, self.plan.book.kind_of(token)])
            spelt.append(self.token(token, None if state == NO_WAY else state))
        return spelt

    def token(self, token: int, state: int | None, closing: bool = False) -> _Token:
        book = self.plan.book
        slot = None if state is None else self.plan.grammar.slots[state]
        kind = PAD if token in (book.vocab.pad, parse.IGNORE) and not closing else book.kind_of(token)
        offset = token - book.first.get(kind, 0)
        if slot and slot.measure in ("position", "size", "angle"):
            field, number, _ = self.plan.grammar.state_slots[state]
            value = self.plan.records.value(field, number, token, self.size)
            shown = f"{np.degrees(value):.1f} deg" if slot.period else f"{value:.{3 if self.size == (1, 1) else 1}f}"
            meaning = f"{slot.name}={shown}"
        elif slot and slot.source == "own":
            meaning = f"{slot.name}={offset}"
        elif kind == COORD:
            meaning = f"bin {offset}"
        elif kind == CLASS:
            meaning = f"label={offset}" + (f" {self.class_names[offset]!r}" if offset < len(self.class_names) else "")
        elif kind == TEXT and self.plan.text:
            meaning = f"text={self.plan.text._backend.decode([offset])!r}"
        elif kind == OTHER:
            meaning = "unknown"
        else:
            meaning = (f"{slot.name}=" if slot and slot.axis else "") + book.name(kind).removeprefix("the ")
        return _Token(token, meaning, _COLOURS.get(kind, _PLAIN))
