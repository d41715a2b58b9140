"""A font that has the letters of a text."""

import warnings
from functools import cache, lru_cache
from typing import Any

from PIL import ImageFont

# Pillow's own font has ASCII alone. It looks these up in the font folders of Linux, macOS and Windows.
_SYSTEM_FONTS = (
    "DejaVuSans.ttf",
    "NotoSans-Regular.ttf",
    "NotoSansCJK-Regular.ttc",
    "Arial Unicode.ttf",
    "arial.ttf",
    "msyh.ttc",
    "malgun.ttf",
)


@lru_cache(maxsize=1024)
def font_for(text: str, size: int, chosen: str | None) -> Any:
    if chosen is not None:
        if (font := _load(chosen, size)) is None:
            raise ValueError(f"The font {chosen} cannot be opened. Give the path of a .ttf, .otf or .ttc file.")
        return font
    for name in () if text.isascii() else _SYSTEM_FONTS:
        if (font := _load(name, size)) and _covers(font, text):
            return font
    if not text.isascii():
        warnings.warn(f"No font was found for {text!r}. Install Noto Sans CJK, or pass font=FILE.", stacklevel=2)
    return ImageFont.load_default(size)


@cache
def _load(name: str, size: int) -> Any:
    try:
        return ImageFont.truetype(name, size)
    except OSError:
        return None


def _covers(font: Any, text: str) -> bool:
    absent = bytes(font.getmask("\uffff"))  # not a character, so it gets the font's sign for a missing one
    return all(bytes(font.getmask(letter)) != absent for letter in set(text) if not letter.isspace())
