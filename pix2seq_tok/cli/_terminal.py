"""Tables on stdout; notes and progress on stderr."""

import json
import re
import shlex
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
from rich import box
from rich.console import Console
from rich.table import Table

from .._base.files import is_stream

# What a terminal obeys rather than shows: control codes, changes of direction, and bytes of a name that are not text.
_OBEYED = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")

# An argument as a message advises it: overwrite=True, split="val", tile=224 or images=FOLDER. A path is not one.
_ARGUMENT = re.compile(r"""(?<![^\s(])([a-z_]+)=("[^"]*"|[A-Z]+|True|False|\d+(?:\.\d+)?)(?=[.,;:)]*(?:\s|$))""")

_options: dict[str, Any] = {}  # the running command's, by the name of the argument that each stands for


def use_flags_of(command: Any) -> None:
    """From now on, `note` shows each `argument=value` that is an option of this Typer command as its flag."""
    _options.clear()
    for option in getattr(command, "params", ()):
        if option.opts[0].startswith("--"):
            _options[option.name] = option
            _options[option.opts[0].removeprefix("--").replace("-", "_")] = option


def _as_flag(argument: re.Match[str]) -> str:
    name, value = argument.groups()
    option = _options.get(name)
    if option is None:
        return argument[0]
    if value == "True":
        return str(option.opts[0])
    if value == "False":
        return str(option.secondary_opts[0]) if option.secondary_opts else f"no {option.opts[0]}"
    unquoted = value.strip('"')
    return f"{option.opts[0]} {shlex.quote(unquoted)}"


def plain(text: str) -> str:
    r"""Names from a user's files are shown, and never steer the terminal.

    >>> print(plain("a\x1b[2J"))
    a\u001b[2J
    """
    return _OBEYED.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def say(message: str) -> None:
    """One line of a command's result, with any argument spelt as its flag."""
    print(plain(_ARGUMENT.sub(_as_flag, message)))


def wrote(what: str, out: Path) -> None:
    """Kept out of stdout where that may be the file itself."""
    (note if is_stream(out) else say)(f"Wrote {what} to {out}")


def note(message: str) -> None:
    """One line, with a remedy spelt as the command's option."""
    message = _ARGUMENT.sub(_as_flag, message)
    print(plain(" ".join(message.split())), file=sys.stderr)


def amount(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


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
