"""The objects of one image, in their colours and with their names."""

import colorsys
import os
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._base.files import PathLike
from .._base.images import Image
from ..columns import Categories, Skeleton, TrackIds
from ..columns._geometry import OUTLINE, Colour
from ..columns._objects import Objects
from ._canvas import WHITE, Canvas, displayable

_CROWD = 30  # objects; past it, tags would hide them, so a class is named once and then known by its colour
_GOLDEN = 0.618034  # steps round the colour wheel that keep any run of classes far apart


def objects(
    image: Any,
    objects: Objects,
    *,
    class_names: Sequence[str] = (),
    skeleton: Skeleton | None = None,
    labels: bool = True,
    order: bool = False,
    truth: Objects | None = None,
    beside: bool = False,
    font: PathLike | None = None,
) -> Image:
    """A new (H, W, 3) uint8 RGB array from an array, a CHW tensor or a PIL image, with the objects on it.

    Objects are stretched from their own size to the image's. `skeleton` is a dataset's, and gives the limbs
    and sides: left is orange and right blue. `order` numbers and joins the objects in sequence. `truth` goes
    under them in white or, with `beside`, on a copy of the image to the left. `font` is a font file.

    >>> picture = objects(np.zeros((64, 64, 3), np.uint8), Objects(points=[[0.5, 0.5]], width=1, height=1))
    >>> picture.shape, bool(picture[32, 32].any())
    ((64, 64, 3), True)
    """
    pixels = displayable(image)
    panels = []
    for shown in [truth, objects] if beside and truth is not None else [objects]:
        canvas = Canvas(pixels.copy(), None if font is None else os.fspath(font))
        canvas.skeleton = skeleton
        if truth is not None and not beside:
            _geometry(canvas, _fitted(truth, canvas), [WHITE] * len(truth), faint=True)
        shown = _fitted(shown, canvas)
        if geometry := shown.geometry().values():  # an object with none of it has no place for a tag
            shown = shown[np.any([column.present() for column in geometry], axis=0)]
        colours = _colours(shown, class_names)
        canvas.ordered = order
        _geometry(canvas, shown, colours, faint=False)
        _captions(canvas, shown, colours, _names(shown, class_names) if labels else [""] * len(shown), order)
        panels.append(canvas.finish())
    return np.hstack(panels)


def _fitted(shown: Objects, canvas: Canvas) -> Objects:
    if not isinstance(shown, Objects):
        raise ValueError(f"Expected the Objects of one image, got {type(shown).__name__}.")
    return shown.resized(width=canvas.width, height=canvas.height)


def _colours(shown: Objects, class_names: Sequence[str]) -> list[Colour]:
    """By class, or by text. A text that is a class's name has that class's colour."""
    keys = [0] * len(shown)
    if shown.labels is not None:
        keys = shown.labels.tolist()
    elif shown.texts is not None:
        known = {name: label for label, name in enumerate(class_names)}
        keys = [known.get(text, zlib.crc32(text.encode(errors="replace")) % 997) for text in shown.texts]
    shades = (colorsys.hsv_to_rgb((0.36 + key * _GOLDEN) % 1, (0.85, 0.6)[key // 5 % 2], 255) for key in keys)
    return [(round(red), round(green), round(blue)) for red, green, blue in shades]


def _names(shown: Objects, class_names: Sequence[str]) -> list[str]:
    names = shown.texts or [""] * len(shown)
    if shown.texts is None and shown.labels is not None:
        names = [str(class_names[label]) if label < len(class_names) else f"class {label}" for label in shown.labels]
    for column, kind in shown._schema.items():
        if kind in (Categories, TrackIds) and column != "labels":
            values = zip(names, getattr(shown, column).tolist(), strict=True)
            names = [f"{name}, {column} {value}".removeprefix(", ") if value >= 0 else name for name, value in values]
    if shown.scores is not None:
        return [
            f"{name}: {score:.2f}" if name else f"{score:.2f}" for name, score in zip(names, shown.scores, strict=True)
        ]
    if len(names) <= _CROWD:
        return names
    first = {name: i for i, name in reversed(list(enumerate(names)))}
    return [name if first[name] == i else "" for i, name in enumerate(names)]


def _geometry(canvas: Canvas, shown: Objects, colours: list[Colour], faint: bool) -> None:
    outlined = np.zeros(len(shown), bool)
    for name, column in shown.geometry().items():
        thin = faint | (outlined & (name == "boxes"))  # a box is thin where an outline says more
        for style in (True, False):
            chosen, canvas.faint = np.flatnonzero(thin == style), style
            column.take(chosen).draw(canvas, [colours[i] for i in chosen])
        outlined |= column.present() & (column.detail >= OUTLINE)


def _captions(canvas: Canvas, shown: Objects, colours: list[Colour], names: list[str], order: bool) -> None:
    geometry, boxes = shown.geometry(), shown.extents()
    if boxes is None:  # captions, one under the other
        boxes = np.outer(np.arange(1, len(shown) + 1), (0, 1.3, 0, 1.3)) * canvas.text_size
    places = boxes[:, :2].copy()
    for column in () if "boxes" in geometry else reversed(geometry.values()):
        places[column.present()] = column.tag_places(2 * canvas.pen + 2)[column.present()]
    if order and len(shown):
        centres, canvas.faint = (boxes[:, :2] + boxes[:, 2:]) / 2, True
        canvas.line(centres, WHITE)
        for centre in centres:
            canvas.dot(centre, WHITE, scale=0.9)
        names = [f"#{i}, {name}" if name else f"#{i}" for i, name in enumerate(names)]
    for name, (x, y), colour in zip(names, places.tolist(), colours, strict=True):
        if name.strip():
            canvas.tag(name, x, y, colour)
