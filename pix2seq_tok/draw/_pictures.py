"""A dataset's images made fit to look at, for the command and the report."""

import math
from typing import Any

import cv2
import numpy as np
from PIL import Image as Pillow
from PIL import ImageDraw

from .._base.images import Image
from ..columns._annotations import Annotations
from ._canvas import displayable, stretched
from ._fonts import font_for

_GREY, _PAPER = 48, 24
_SMALLEST, _LARGEST = 640, 2048  # the longer side of a panel


def blank(width: float, height: float) -> Image:
    shrink = min(1, _LARGEST / max(width, height))
    return np.full((max(round(height * shrink), 1), max(round(width * shrink), 1), 3), _GREY, np.uint8)


def backdrop(annotations: Annotations, row: int) -> Image:
    """The image as uint8, or a blank canvas of its shape if it is absent."""
    try:
        return viewable(annotations.image(row))
    except FileNotFoundError:
        return blank(*annotations._sizes[row])


def viewable(pixels: Image) -> Image:
    """An image from a file, where floats stand for 16-bit levels, of which few are ever used."""
    return pixels if pixels.dtype == np.uint8 else stretched(pixels)


def legible(image: Any) -> Image:
    """Small images are enlarged by a whole factor, so that their pixels stay as they are."""
    pixels = displayable(image)
    longer = max(pixels.shape[:2])
    if longer > _LARGEST:
        size = [max(round(side * _LARGEST / longer), 1) for side in pixels.shape[1::-1]]
        return np.asarray(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA))
    factor = max(round(_SMALLEST / longer), 1)
    return pixels.repeat(factor, axis=0).repeat(factor, axis=1)


def sheet(panels: dict[str, Image]) -> Pillow.Image:
    """Panels of one size, each under its title, in rows."""
    height, width = next(iter(panels.values())).shape[:2]
    size, columns = max(14, max(width, height) // 40), len(panels) if len(panels) <= 3 else math.ceil(len(panels) / 2)
    gap, bar = size // 2, 2 * size
    step = max(width, *(math.ceil(font_for(title, size, None).getlength(title)) for title in panels)) + gap
    rows = math.ceil(len(panels) / columns)
    picture = Pillow.new("RGB", (columns * step + gap, rows * (height + bar) + gap), (_PAPER,) * 3)
    for i, (title, panel) in enumerate(panels.items()):
        left, top = gap + i % columns * step, i // columns * (height + bar)
        ImageDraw.Draw(picture).text((left, top + bar / 2), title, "white", font_for(title, size, None), anchor="lm")
        picture.paste(Pillow.fromarray(panel), (left, top + bar))
    return picture
