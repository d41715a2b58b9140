"""Tables on stdout; notes and progress on stderr."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table

from .._base.files import is_stream

# What a terminal obeys rather than shows: control codes, changes of direction, and bytes of a name that are not text.
_OBEYED = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")

_IN_PYTHON = {
    'errors="skip"': "--errors skip",
    "images=FOLDER": "--images FOLDER",
    "either resized_width and resized_height, or your processor's max_pixels (and min_pixels)": (
        "your processor's --max-pixels (and --min-pixels)"
    ),
}


def plain(text: str) -> str:
    r"""Names from a user's files are shown, and never steer the terminal.

    >>> print(plain("a\x1b[2J"))
    a\u001b[2J
    """
    return _OBEYED.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def say(message: str) -> None:
    """One line of a command's result."""
    print(plain(message))


def wrote(what: str, out: Path) -> None:
    """Kept out of stdout where that may be the file itself."""
    (note if is_stream(out) else say)(f"Wrote {what} to {out}")


def note(message: str) -> None:
    """One line, with a remedy spelt as the command's option."""
    for argument, option in _IN_PYTHON.items():
        message = message.replace(argument, option)
    print(plain(" ".join(message.split())), file=sys.stderr)


def counted(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {what}" for what, count in counts.items() if count)


def print_json(value: Any) -> None:
    print(json.dumps(msgspec.json.decode(msgspec.json.encode(value)), indent=2))  # all ASCII, and so plain


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for i, title in enumerate(header):
        table.add_column(plain(title), justify="right" if i else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(plain, row))
    # Names from a user's files are text, and not Rich's markup.
    Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 200).print(table)


@contextmanager
def progress(title: str, total: int | None = None) -> Iterator[Callable[[], None]]:
    """Yields the function that counts a step. The bar shows in a terminal only, and leaves nothing behind."""
    if not sys.stderr.isatty():
        yield lambda: None
        return
    columns = (TextColumn(plain(title), markup=False), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(title, total=total)
        yield lambda: bar.advance(task)
