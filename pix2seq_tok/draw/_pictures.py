"""A dataset's images made fit to look at, for the commands and the reports."""

import math
from typing import Any

import cv2
import numpy as np
from PIL import Image as Pillow
from PIL import ImageDraw

from .._base.images import Image, to_uint8
from ..columns import Annotations
from ._fonts import font_for
from ._outcomes import PAPER

_BLANK_GREY = 48
_MIN_SIDE = 640  # of a panel's longer side
_MAX_SIDE = 2048


def blank(width: float, height: float) -> Image:
    """A dark canvas of this shape, in place of an image."""
    shrink = min(1, _MAX_SIDE / max(width, height))
    return np.full((max(round(height * shrink), 1), max(round(width * shrink), 1), 3), _BLANK_GREY, np.uint8)


def backdrop(annotations: Annotations, index: int) -> Image:
    """An image of a dataset as uint8, or a blank canvas of its shape if it is absent."""
    try:
        pixels = annotations.image(index)
    except FileNotFoundError:
        return blank(*annotations.sizes[index])
    if pixels.dtype != np.uint8 and pixels.min() >= 0 and pixels.max() <= 1:
        pixels = np.rint(pixels * 65535).astype(np.uint16)  # these stand for 16 bits, which may be dim
    return to_uint8(pixels)


def legible(image: Any) -> Image:
    """Shrink a large image, or enlarge a small one by a whole factor, so that its pixels stay as they are."""
    pixels = to_uint8(image)
    longer = max(pixels.shape[:2])
    if longer > _MAX_SIDE:
        size = [max(round(side * _MAX_SIDE / longer), 1) for side in pixels.shape[1::-1]]
        return np.asarray(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA))
    factor = max(math.ceil(0.9 * _MIN_SIDE / longer), 1)
    return pixels.repeat(factor, axis=0).repeat(factor, axis=1)


def sheet(panels: dict[str, Image], footer: Image | None = None) -> Pillow.Image:
    """Lay out panels of one size in rows, each under its title, with a strip such as the legend below."""
    height, width = next(iter(panels.values())).shape[:2]
    text_size = max(14, max(width, height) // 40)
    gap = text_size // 2
    title_height = 2 * text_size
    columns = len(panels) if len(panels) <= 3 else math.ceil(len(panels) / 2)
    rows = math.ceil(len(panels) / columns)
    title_widths = [math.ceil(font_for(title, text_size, None).getlength(title)) for title in panels]
    column_width = max(width, *title_widths) + gap
    panels_height = rows * (height + title_height) + gap
    footer_height = 0 if footer is None else len(footer) + gap

    picture = Pillow.new("RGB", (columns * column_width + gap, panels_height + footer_height), PAPER)
    for index, (title, panel) in enumerate(panels.items()):
        row, column = divmod(index, columns)
        left = gap + column * column_width
        top = row * (height + title_height)
        font = font_for(title, text_size, None)
        ImageDraw.Draw(picture).text((left, top + title_height / 2), title, "white", font, anchor="lm")
        picture.paste(Pillow.fromarray(panel), (left, top + title_height))
    if footer is not None:
        picture.paste(Pillow.fromarray(footer), (picture.width - gap - footer.shape[1], panels_height))
    return picture
