"""How hits, misses, false alarms and wrong classes look. Each has a line and a sign of its own, as well as a colour."""

from typing import NamedTuple

import numpy as np
from PIL import Image as Pillow
from PIL import ImageDraw

from .._base.checks import Floats
from .._base.images import Image
from ..columns import Colour
from ._canvas import WHITE, Canvas
from ._fonts import font_for

PAPER = (24, 24, 24)

_ANGLES = np.linspace(0, 2 * np.pi, 17)
_RING = (np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)]),)
_CROSS = (np.array([[-0.8, -0.8], [0.8, 0.8]]), np.array([[-0.8, 0.8], [0.8, -0.8]]))
_TRIANGLE = (np.array([[0, -1.2], [1.1, 0.8], [-1.1, 0.8], [0, -1.2]]),)


class Outcome(NamedTuple):
    name: str
    colour: Colour
    dash: float  # see `Canvas.dash`
    sign: tuple[Floats, ...]  # strokes, drawn in the middle of the object


HIT = Outcome("hit", (60, 230, 140), 0, ())
MISS = Outcome("miss", (255, 225, 40), 2.5, _RING)
FALSE_ALARM = Outcome("false alarm", (255, 70, 70), 0, _CROSS)
WRONG_CLASS = Outcome("wrong class", (90, 190, 255), 1.2, _TRIANGLE)


def legend(width: int = 640) -> Image:
    """The key to a picture that has a truth: how a hit, a miss, a false alarm and a wrong class are drawn.

    Args:
        width: In pixels. The strip is a sixteenth as high.

    Returns:
        An (H, width, 3) uint8 RGB array.
    """
    outcomes = (HIT, MISS, FALSE_ALARM, WRONG_CLASS)
    height = max(width // 16, 16)
    canvas = Canvas(np.full((height, width, 3), PAPER, np.uint8))
    canvas.pen = max(1, round(height / 22))
    centres = [np.array([index * width / len(outcomes) + 0.8 * height, height / 2]) for index in range(len(outcomes))]
    corners = np.array([[-0.5, -0.34], [0.5, -0.34], [0.5, 0.34], [-0.5, 0.34]]) * height
    for outcome, centre in zip(outcomes, centres, strict=True):
        canvas.dash = outcome.dash
        canvas.line(centre + corners, outcome.colour, closed=True)
        canvas.symbol(outcome.sign, centre, outcome.colour)

    picture = Pillow.fromarray(canvas.pixels)
    for outcome, (x, y) in zip(outcomes, centres, strict=True):
        font = font_for(outcome.name, round(0.4 * height), None)
        ImageDraw.Draw(picture).text((x + 0.75 * height, y), outcome.name, WHITE, font, anchor="lm")
    return np.array(picture)
