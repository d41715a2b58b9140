"""Anti-aliased marks at sub-pixel positions, sized to the image."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from PIL import Image as Pillow
from PIL import ImageDraw

from .._base.checks import Floats
from .._base.images import Image, as_rgb
from ..columns import Skeleton
from ..columns._geometry import Colour
from ._fonts import font_for

WHITE, BLACK = (255, 255, 255), (0, 0, 0)

_SHIFT = 4  # bits after the point
_FURTHEST = 2**15  # pixels; OpenCV's fixed-point arithmetic overflows beyond
_LONGEST_TAG = 60  # characters


def displayable(image: Any) -> Image:
    """A uint8 copy. 16-bit levels, and floats that are in neither [0, 1] nor [0, 255], are stretched."""
    pixels = as_rgb(image)
    if pixels.dtype == np.uint8:
        return pixels.copy()
    pixels = np.nan_to_num(pixels)
    deep = "int16" in str(getattr(image, "dtype", "")) or str(getattr(image, "mode", "")).startswith("I")
    if deep or pixels.min() < -0.01 or pixels.max() > 255:
        return stretched(pixels)
    return np.asarray(np.rint(np.clip(pixels * (255 if pixels.max() < 2 else 1), 0, 255)), np.uint8)


def stretched(pixels: Image) -> Image:
    low, high = np.percentile(pixels, [0.1, 99.9])
    return np.asarray(np.clip((pixels - low) * (255 / (high - low or 1)), 0, 255), np.uint8)


class Canvas:
    """A `Pen`. Marks go straight on `pixels`. Tags wait for `finish`, so that no line crosses their text."""

    faint = ordered = False
    skeleton: Skeleton | None = None

    def __init__(self, pixels: Image, font: str | None) -> None:
        self.pixels, self._font = pixels, font
        self.height, self.width = pixels.shape[:2]
        side = (self.width * self.height) ** 0.5
        self.pen = max(1, round(side / 400 + 0.2))
        self.text_size = max(9, round(side / 50))
        self._tags: list[tuple[str, float, float, Colour]] = []

    def line(self, xy: Floats, colour: Colour, *, closed: bool = False) -> None:
        pen = (self.pen + 1) // 2 if self.faint else self.pen
        cv2.polylines(self.pixels, [_fixed(xy)], closed, colour, pen, cv2.LINE_AA, _SHIFT)

    def dot(self, xy: Floats, colour: Colour, *, scale: float = 1.0, hollow: bool = False) -> None:
        radius, centre = (0.8 + self.pen) * scale * (2 / 3 if self.faint else 1), _fixed(xy).tolist()
        circles = [(radius + 0.7, BLACK), (radius, colour), *[(radius * 0.45, BLACK)] * hollow]
        for size, fill in circles:
            cv2.circle(self.pixels, centre, round(size * 2**_SHIFT), fill, -1, cv2.LINE_AA, _SHIFT)

    def tint(self, areas: Sequence[tuple[Sequence[Floats], Colour]]) -> None:
        if self.faint or not areas:
            return
        layer = self.pixels.copy()
        for rings, colour in areas:
            cv2.fillPoly(layer, [_fixed(ring) for ring in rings], colour, cv2.LINE_AA, _SHIFT)
        cv2.addWeighted(layer, 0.22, self.pixels, 0.78, 0, self.pixels)

    def tag(self, text: str, x: float, y: float, colour: Colour) -> None:
        """Text that stands on (x, y), or near it, to stay in the image and clear of other tags."""
        text = " ".join(text.split())
        self._tags.append((text if len(text) <= _LONGEST_TAG else text[: _LONGEST_TAG - 3] + "...", x, y, colour))

    def finish(self) -> Image:
        if not self._tags:
            return self.pixels
        picture = Pillow.fromarray(self.pixels)
        pen, margin, height = ImageDraw.Draw(picture), self.text_size // 5, round(self.text_size * 1.2)
        taken = np.zeros((self.height, self.width), bool)
        for text, x, y, colour in self._tags:
            font = font_for(text, self.text_size, self._font)
            width = font.getlength(text) + 2 * margin
            left = int(max(min(x - self.pen / 2, self.width - width), 0))
            tops = [int(max(min(y + down * height, self.height) - height, 0)) for down in (0, 1, -1, 2)]
            top = min(tops, key=lambda top: taken[top : top + height, left : left + int(width)].sum())
            taken[top : top + height, left : left + int(width)] = True
            pen.rectangle((left, top, left + width - 1, top + height - 1), colour)
            ink = BLACK if np.dot(colour, (0.3, 0.6, 0.1)) > 120 else WHITE
            pen.text((left + margin, top + height / 2), text, ink, font, anchor="lm")
        return np.array(picture)


def _fixed(xy: Floats) -> Any:
    """OpenCV's whole numbers are pixel centres, and ours are edges."""
    return np.rint((np.clip(xy, -_FURTHEST, _FURTHEST) - 0.5) * 2**_SHIFT).astype(np.int32)
