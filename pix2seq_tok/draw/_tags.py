"""Words beside objects, placed where they hide neither an object nor one another."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import shapely
from PIL import Image as Pillow
from PIL import ImageDraw

from .._base.checks import Bools, Floats
from .._base.images import Image
from ..columns import Colour
from ._canvas import BLACK, WHITE, Canvas
from ._fonts import font_for

_MAX_CHARACTERS = 60
_FREE_ENOUGH = 0.06  # the share of a tag that may lie on objects: it stands on its own object's line
_LUMINANCE = (0.3, 0.6, 0.1)


class Tag(NamedTuple):
    """`anchor` is where its lower left corner would best be, `box` is round its object, and `shape` is the object."""

    text: str
    colour: Colour
    anchor: Floats
    box: Floats
    shape: Any
    optional: bool  # whether it is left out where it would cover an object


def write_tags(canvas: Canvas, tags: Sequence[Tag], occupied: Bools, font_file: str | None) -> Image:
    """The canvas with the tags, of which the first choose first. `occupied` marks the pixels of objects.

    A tag that could only stand on another is left out.
    """
    if not tags:
        return canvas.pixels
    picture = Pillow.fromarray(canvas.pixels)
    pen = ImageDraw.Draw(picture)
    margin = canvas.text_size // 5
    height = round(canvas.text_size * 1.2)
    tagged = np.zeros_like(occupied)
    for tag in tags:
        text = _shortened(tag.text)
        font = font_for(text, canvas.text_size, font_file)
        width = int(font.getlength(text)) + 2 * margin

        choices = []
        for left, top in _corners(tag, width, height, canvas):
            region = np.s_[top : top + height, left : left + width]
            # A corner of the box may be far from a slanting outline, and a tag there would seem to be another's.
            gap = shapely.distance(tag.shape, shapely.box(left, top, left + width, top + height))
            if not tagged[region].any() and not (tag.optional and gap > height / 2):
                choices.append((max(occupied[region].mean(), _FREE_ENOUGH), left, top))
        if not choices:
            continue
        covered, left, top = min(choices, key=lambda choice: choice[0])
        if tag.optional and covered > _FREE_ENOUGH:
            continue

        tagged[top : top + height, left : left + width] = True
        pen.rectangle((left, top, left + width - 1, top + height - 1), tag.colour)
        ink = BLACK if np.dot(tag.colour, _LUMINANCE) > 120 else WHITE
        pen.text((left + margin, top + height / 2), text, ink, font, anchor="lm")
    return np.array(picture)


def _shortened(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= _MAX_CHARACTERS else text[: _MAX_CHARACTERS - 3] + "..."


def _corners(tag: Tag, width: int, height: int, canvas: Canvas) -> Iterator[tuple[int, int]]:
    """Where the tag's top left could be, the best first: at its anchor, and then round its object."""
    x, y = tag.anchor
    x1, y1, x2, y2 = tag.box + np.array([-1, -1, 1, 1]) * canvas.pen
    corners = [
        (x - canvas.pen / 2, y - height - canvas.pen / 2),
        (x - width, y - height - canvas.pen / 2),
        (x2 - width, y1 - height),  # above
        (x1, y2),  # below
        (x2 - width, y2),
        (x2, y1),  # beside
        (x1 - width, y1),
        (x2, y2 - height),
        (x1 - width, y2 - height),
        (x + canvas.pen, y + canvas.pen),  # inside
    ]
    if not tag.optional:
        corners += [(x, y - 2 * height - canvas.pen), (x1, y2 + height), (x1, y2 + 2 * height)]
    for left, top in corners:
        yield int(max(min(left, canvas.width - width), 0)), int(max(min(top, canvas.height - height), 0))
