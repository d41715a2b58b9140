"""Anti-aliased marks at sub-pixel positions, sized to the image."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from .._base.checks import Floats
from .._base.images import Image
from ..columns import Colour, Skeleton

WHITE = (255, 255, 255)
BLACK = (0, 0, 0)

_SHIFT = 4  # bits after the point
_FURTHEST = 2**15  # pixels; OpenCV's fixed-point arithmetic overflows beyond
_TINT = 0.22  # the opacity of a filled area
_MAX_DASHES = 2000  # of one line


class Canvas:
    """A `Pen` that draws straight on `pixels`.

    Attributes:
        faint: Lines are thin, and areas are not filled.
        dash: The length of a dash in widths of the pen, or 0 for unbroken lines.
    """

    faint = False
    ordered = False
    dash = 0.0
    skeleton: Skeleton | None = None

    def __init__(self, pixels: Image) -> None:
        self.pixels = pixels
        self.height, self.width = pixels.shape[:2]
        side = (self.width * self.height) ** 0.5
        self.pen = max(1, round(side / 400 + 0.2))
        self.text_size = max(9, round(side / 50))

    def line(self, xy: Floats, colour: Colour, *, closed: bool = False) -> None:
        pen = (self.pen + 1) // 2 if self.faint else self.pen
        if self.dash:
            self._strokes(_dashes(np.vstack([xy, xy[:1]]) if closed else xy, self.dash * (pen + 1)), colour, pen)
        else:
            self._strokes([xy], colour, pen, closed)

    def dot(self, xy: Floats, colour: Colour, *, scale: float = 1.0, hollow: bool = False) -> None:
        radius = (0.8 + self.pen) * scale * (2 / 3 if self.faint else 1)
        discs = [(radius + 0.7, BLACK), (radius, colour)]
        if hollow:
            discs.append((radius * 0.45, BLACK))
        for size, fill in discs:
            cv2.circle(self.pixels, _fixed(xy).tolist(), round(size * 2**_SHIFT), fill, -1, cv2.LINE_AA, _SHIFT)

    def tint(self, areas: Sequence[tuple[Sequence[Floats], Colour]]) -> None:
        if self.faint or self.dash or not areas:
            return
        layer = self.pixels.copy()
        for rings, colour in areas:
            cv2.fillPoly(layer, [_fixed(ring) for ring in rings], colour, cv2.LINE_AA, _SHIFT)
        cv2.addWeighted(layer, _TINT, self.pixels, 1 - _TINT, 0, self.pixels)

    def symbol(self, strokes: Sequence[Floats], centre: Floats, colour: Colour, *, small: bool = False) -> None:
        """Draw a sign, whose strokes lie between -1 and 1, with a black edge that shows on any ground."""
        radius = self.pen + 1.5 if small else 2 * self.pen + 4
        pen = (self.pen + 1) // 2 if small else self.pen
        placed = [centre + stroke * radius for stroke in strokes]
        self._strokes(placed, BLACK, pen + 1 if small else pen + 2)
        self._strokes(placed, colour, pen)

    def _strokes(self, lines: Sequence[Floats], colour: Colour, pen: int, closed: bool = False) -> None:
        cv2.polylines(self.pixels, [_fixed(line) for line in lines], closed, colour, pen, cv2.LINE_AA, _SHIFT)


def _dashes(xy: Floats, length: float) -> list[Floats]:
    """A line cut into dashes, with gaps as long. Each dash has a middle point, so that it can follow a corner."""
    xy = np.clip(xy, -_FURTHEST, _FURTHEST)
    along = np.concatenate([[0], np.linalg.norm(np.diff(xy, axis=0), axis=1).cumsum()])
    count = int(np.clip(round(along[-1] / (2 * length)), 2, _MAX_DASHES))
    stops = (np.arange(count)[:, None] + [0, 0.25, 0.5]) * along[-1] / count  # (dashes, 3)
    return list(np.stack([np.interp(stops, along, xy[:, 0]), np.interp(stops, along, xy[:, 1])], axis=-1))


def _fixed(xy: Floats) -> Any:
    """OpenCV's whole numbers are pixel centres, and ours are edges."""
    return np.rint((np.clip(xy, -_FURTHEST, _FURTHEST) - 0.5) * 2**_SHIFT).astype(np.int32)
