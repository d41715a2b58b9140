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
    return filled("{}".join(map(literal, template.split("{}"))), *patterns)


def either(patterns: Iterable[str]) -> str:
    return f"({'|'.join(patterns)})"


def label(labels: Labels, excluded: str = "") -> str:
    """One of the labels, or for None any text on one line without a tag, a space at either end or these characters."""
    if labels is not None:
        return either(map(literal, labels))
    never = r"<\r\n" + literal(excluded).replace("-", r"\-")
    return rf"[^ \t{never}]([^{never}]*[^ \t{never}])?"


def several(pattern: str, between: str, least: int = 1) -> str:
    more = "*" if least == 1 else f"{{{least - 1},}}"
    return f"{pattern}({literal(between)}{pattern}){more}"


def coordinates(scale: Scale, digits: int = 1) -> tuple[str, str]:
    """A pair of numbers, as `Scale.spell` writes those inside the image."""
    first, second = (
        between(low, high, digits, scale.rule.decimals) for low, high in zip(scale.low, scale.high, strict=True)
    )
    return first, second


def between(low: int, high: int, digits: int = 1, decimals: int = 0) -> str:
    options = []
    while low <= high:  # the largest block of numbers that differ in one digit, and freely in those after it
        text, free = str(low).zfill(digits + decimals), 0
        while free + 1 < len(text) and low % 10 ** (free + 1) == 0 and low + 10 ** (free + 1) - 1 <= high:
            free += 1
        first = int(text[-free - 1])
        last = min(9, first + (high - low + 1) // 10**free - 1)
        places = [*text[: -free - 1], f"[{first}-{last}]" if last > first else str(first), *["[0-9]"] * free]
        if decimals:
            places.insert(-decimals, r"\.")
        options.append("".join(places))
        low += (last - first + 1) * 10**free
    return either(options)
