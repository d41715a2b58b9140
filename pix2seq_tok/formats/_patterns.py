"""Pieces of regular expressions, in the dialect that Python and the engines of constrained decoding share."""

import re
from collections.abc import Iterable

from ._numbers import Scale
from ._syntax import Labels, filled

_SPECIAL = re.compile(r"[\\.^$|?*+()\[\]{}]")


def literal(text: str) -> str:
    """re.escape also escapes spaces and signs, which other engines refuse."""
    return _SPECIAL.sub(r"\\\g<0>", text).replace("\n", r"\n").replace("\r", r"\r").replace("\t", r"\t")


def around(template: str, *patterns: str) -> str:
    """The template as it stands, with a pattern for each `{}`."""
    return filled("{}".join(map(literal, template.split("{}"))), *patterns)


def either(patterns: Iterable[str]) -> str:
    return f"({'|'.join(patterns)})"


def label(labels: Labels, excluded: str = "") -> str:
    """One of the labels, or for None any text on one line without a tag, a space at either end or these characters."""
    if labels is not None:
        return either(map(literal, labels))
    never = r"<\r\n" + literal(excluded).replace("-", r"\-")
    return rf"[^ \t{never}]([^{never}]*[^ \t{never}])?"


def several(pattern: str, separator: str) -> str:
    """The pattern once or more."""
    return f"{pattern}({literal(separator)}{pattern})*"


def coordinates(scale: Scale, digits: int = 1) -> tuple[str, str]:
    """A pair of numbers, as `Scale.spell` writes those inside the image."""
    first = between(scale.low[0], scale.high[0], digits, scale.rule.decimals)
    second = between(scale.low[1], scale.high[1], digits, scale.rule.decimals)
    return first, second


def between(low: int, high: int, digits: int = 1, decimals: int = 0) -> str:
    """The bins from `low` to `high`, as `Scale.spell` writes them.

    >>> between(8, 120)
    '([8-9]|[1-9][0-9]|1[0-1][0-9]|120)'
    """
    options = []
    while low <= high:
        # Take the largest block of numbers from `low` that differ in one digit, and freely in those after it.
        text = str(low).zfill(digits + decimals)
        free_digits = 0
        block = 1
        while free_digits + 1 < len(text) and low % (10 * block) == 0 and low + 10 * block - 1 <= high:
            free_digits += 1
            block *= 10
        first = int(text[-free_digits - 1])
        last = min(9, first + (high - low + 1) // block - 1)
        varying = f"[{first}-{last}]" if last > first else str(first)
        characters = [*text[: -free_digits - 1], varying, *["[0-9]"] * free_digits]
        if decimals:
            characters.insert(-decimals, r"\.")
        options.append("".join(characters))
        low += (last - first + 1) * block
    return either(options)
