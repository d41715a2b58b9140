"""What each kind of geometry looks like."""

import colorsys
import os
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._base.checks import Floats, Ints
from .._base.files import PathLike
from .._base.images import Image
from ..columns._extent import box_corners, extents
from ..columns._objects import Objects, columns_of
from ..columns._skeleton import COCO_PERSON, Skeleton
from ._canvas import WHITE, Canvas, Colour, displayable

_LEFT, _RIGHT = (255, 150, 20), (40, 170, 255)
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
        if truth is not None and not beside:
            _geometry(canvas, _fitted(truth, canvas), [WHITE] * len(truth), skeleton, faint=True)
        shown = _fitted(shown, canvas)
        colours = _colours(shown, class_names)
        _geometry(canvas, shown, colours, skeleton, faint=False)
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
        names = [str(class_names[label] if label < len(class_names) else label) for label in shown.labels]
    if shown.scores is not None:
        return [f"{name} {score:.2f}" for name, score in zip(names, shown.scores, strict=True)]
    if len(names) <= _CROWD:
        return names
    first = {name: i for i, name in reversed(list(enumerate(names)))}
    return [name if first[name] == i else "" for i, name in enumerate(names)]


def _geometry(canvas: Canvas, shown: Objects, colours: list[Colour], skeleton: Skeleton | None, faint: bool) -> None:
    rings = [(ring, colours[i]) for i, polygon in enumerate(shown.polygons or ()) for ring in polygon]
    if rings and not faint:
        canvas.tint(rings)
    for ring, colour in rings:
        canvas.line(ring, colour, closed=True, thin=faint)
    for i, colour in enumerate(colours):
        if shown.boxes is not None:
            outlined = bool(shown.polygons and shown.polygons[i])
            canvas.line(box_corners(shown.boxes[i : i + 1])[0], colour, closed=True, thin=faint or outlined)
        if shown.keypoints is not None and shown.visibility is not None:
            _pose(canvas, shown.keypoints[i], shown.visibility[i], colour, skeleton, faint)
        if shown.points is not None:
            canvas.dot(shown.points[i], colour, scale=0.8 if faint else 1.2)


def _pose(canvas: Canvas, joints: Floats, flags: Ints, colour: Colour, skeleton: Skeleton | None, faint: bool) -> None:
    skeleton = skeleton or (COCO_PERSON if len(joints) == len(COCO_PERSON.names) else Skeleton(()))
    if skeleton.names and len(skeleton.names) != len(joints):
        raise ValueError(f"The skeleton has {len(skeleton.names)} joints, but the objects have {len(joints)}.")
    pairs = () if faint else skeleton.flip_pairs or ()
    sides = {left: _LEFT for left, _ in pairs} | {right: _RIGHT for _, right in pairs}
    for limb in skeleton.limbs:
        if flags[list(limb)].all():
            own = {sides[joint] for joint in limb if joint in sides}
            canvas.line(joints[list(limb)], own.pop() if len(own) == 1 else colour, thin=faint)
    for joint in np.flatnonzero(flags).tolist():
        canvas.dot(joints[joint], sides.get(joint, colour), scale=0.6 if faint else 0.9, hollow=bool(flags[joint] == 1))


def _captions(canvas: Canvas, shown: Objects, colours: list[Colour], names: list[str], order: bool) -> None:
    boxes = extents(columns_of(shown))
    if boxes is None:  # captions, one under the other
        boxes = np.outer(np.arange(1, len(shown) + 1), (0, 1.3, 0, 1.3)) * canvas.text_size
    corners = boxes[:, :2].copy()
    if shown.points is not None and shown.boxes is None:
        corners += (2 * canvas.pen + 2, -2 * canvas.pen - 2)  # clear of the dot
    for i, polygon in enumerate(shown.polygons or () if shown.boxes is None else ()):
        if polygon:  # the corner of its box may be far from it
            corners[i] = polygon[0][polygon[0][:, 1].argmin()]
    if order and len(shown):
        centres = (boxes[:, :2] + boxes[:, 2:]) / 2
        canvas.line(centres, WHITE, thin=True)
        for centre in centres:
            canvas.dot(centre, WHITE, scale=0.6)
        for i, polygon in enumerate(shown.polygons or ()):
            for ring in polygon:  # a large dot and then a small one show where a ring starts, and its direction
                canvas.dot(ring[0], colours[i], scale=1.3)
                canvas.dot(ring[1], colours[i], scale=0.7)
        names = [f"#{i} {name}" for i, name in enumerate(names)]
    for name, (x, y), colour in zip(names, corners.tolist(), colours, strict=True):
        if name.strip():
            canvas.tag(name, x, y, colour)
