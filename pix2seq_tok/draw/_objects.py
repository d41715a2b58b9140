"""The objects of one image, in their colours and with their names."""

import colorsys
import os
import zlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import cv2
import numpy as np
import shapely

from .._base.checks import Bools, Floats, Ints
from .._base.files import PathLike
from .._base.images import Image, to_uint8
from ..columns import OUTLINE, Categories, Colour, Objects, Skeleton, TrackIds
from ._canvas import WHITE, Canvas
from ._outcomes import FALSE_ALARM, HIT, MISS, WRONG_CLASS, Outcome
from ._tags import Tag, write_tags

if TYPE_CHECKING:
    from ..metrics import Match

_CROWD = 30  # objects; in a picture with more, only what matters most is drawn
_FEW = 8  # objects; in a picture with more, a tag is left out rather than cover one
_SMALL_SIDE = 16  # widths of the pen; a smaller object gets a smaller sign
_SMALL_OBJECT = 0.03  # of the image's area; a tag may stand inside a larger box
_GOLDEN = 0.618034  # steps round the colour wheel that keep any run of classes far apart


class _Group(NamedTuple):
    """Objects that are drawn in one way."""

    objects: Objects
    colours: list[Colour]
    texts: list[str]
    outcome: Outcome | None = None
    faint: bool = False


def objects(
    image: Any,
    objects: Objects,
    *,
    class_names: Sequence[str] = (),
    skeleton: Skeleton | None = None,
    labels: bool = True,
    order: bool = False,
    truth: Objects | None = None,
    match: "Match | Literal[False] | None" = None,
    task: str | None = None,
    beside: bool = False,
    font: PathLike | None = None,
) -> Image:
    """Draw objects on a copy of their image.

    A box is left out where its object has an outline. Tags keep off objects and one another, and among many objects
    those without a free place are left out.

    Args:
        image: An array, a CHW tensor, a PIL image or a path. The objects are stretched from their size to its.
        objects: What to draw. Each class has a colour.
        class_names: The names of the labels.
        skeleton: A dataset's. It gives the limbs and the sides: left is orange, and right is blue.
        labels: Whether to tag each object with its class and score.
        order: Whether to number and join the objects in sequence.
        truth: The ground truth. Objects are then drawn as hits, misses, false alarms and wrong classes: see `legend`.
        match: The pairing with the truth, by default that of `metrics.match`. Objects that it does not list are not
            drawn. With False there is none, and the truth goes under the objects in white.
        task: The geometry to draw and to pair by, such as "boxes". By default all of it is drawn.
        beside: Whether to draw the truth on a second copy of the image, to the left, and not to pair by default.
        font: A font file.

    Returns:
        A new (H, W, 3) uint8 RGB array, twice as wide with `beside`.

    >>> picture = objects(np.zeros((64, 64, 3), np.uint8), Objects(points=[[0.5, 0.5]], width=1, height=1))
    >>> picture.shape, bool(picture[32, 32].any())
    ((64, 64, 3), True)
    """
    pixels = to_uint8(image)
    shown = _fitted(objects, pixels)
    truth = None if truth is None else _fitted(truth, pixels)
    if truth is not None and match is None and not beside:
        match = _default_match(truth, shown, task)

    if truth is not None and match:
        panels = [_by_outcome(truth, shown, match, class_names)]
    elif truth is not None and not beside:
        panels = [[_underlay(truth), _by_class(shown, class_names)]]
    else:
        panels = [[_by_class(shown, class_names)]]
    if truth is not None and beside:
        panels.insert(0, [_by_class(truth, class_names)])

    pictures = []
    for groups in panels:
        canvas = Canvas(pixels.copy())
        canvas.skeleton = skeleton
        canvas.ordered = order
        count = sum(len(group.objects) for group in groups if not group.faint)
        crowded = count > _CROWD
        groups = [_only_task(group, task) for group in groups if not (crowded and group.faint and match)]
        for group in groups:
            _draw_group(canvas, group, crowded)
        occupied = _occupied(canvas, pixels, groups)
        tags = _tags(canvas, groups, count) if labels else []
        if order and (truth is None or not match):
            tags = _numbered(canvas, groups[-1], labels)
        pictures.append(write_tags(canvas, tags, occupied, None if font is None else os.fspath(font)))
    return np.hstack(pictures)


def _fitted(shown: Objects, pixels: Image) -> Objects:
    if not isinstance(shown, Objects):
        raise ValueError(f"Expected the Objects of one image, got {type(shown).__name__}.")
    return shown.resized(width=pixels.shape[1], height=pixels.shape[0])


def _default_match(truth: Objects, predicted: Objects, task: str | None) -> "Match | Literal[False]":
    from ..metrics import match

    try:
        return match(truth, predicted, task=task)
    except ValueError:  # they have no geometry or classes in common, and can still be looked at together
        return False


def _by_class(shown: Objects, class_names: Sequence[str]) -> _Group:
    return _Group(shown, _class_colours(shown, class_names), _captions(shown, class_names))


def _underlay(truth: Objects) -> _Group:
    return _Group(truth, [WHITE] * len(truth), [""] * len(truth), faint=True)


def _by_outcome(truth: Objects, predicted: Objects, match: "Match", class_names: Sequence[str]) -> list[_Group]:
    """From the bottom up, so that errors lie on top."""

    def group(outcome: Outcome, source: Objects, indices: Ints, texts: list[str]) -> _Group:
        return _Group(source[indices], [outcome.colour] * len(indices), texts, outcome)

    true_names = _names(truth, class_names)
    captions = _captions(predicted, class_names)
    hits = match.pairs[:, 1]
    missed = ["missed" if len(class_names) == 1 else f"missed {true_names[index]}" for index in match.missed]
    confusions = [f"{captions[index]}, but is {true_names[true]}" for true, index in match.wrong_class]
    return [
        _underlay(truth[np.concatenate([match.pairs[:, 0], match.wrong_class[:, 0]])]),
        group(HIT, predicted, hits, [captions[index] for index in hits]),
        group(FALSE_ALARM, predicted, match.false_alarms, [captions[index] for index in match.false_alarms]),
        group(MISS, truth, match.missed, missed),
        group(WRONG_CLASS, predicted, match.wrong_class[:, 1], confusions),
    ]


def _class_colours(shown: Objects, class_names: Sequence[str]) -> list[Colour]:
    """By class, or by text. A text that is a class's name has that class's colour."""
    keys = [0] * len(shown)
    if shown.labels is not None:
        keys = shown.labels.tolist()
    elif shown.texts is not None:
        known = {name: label for label, name in enumerate(class_names)}
        keys = [known.get(text, zlib.crc32(text.encode(errors="replace")) % 997) for text in shown.texts]
    colours = []
    for key in keys:
        hue = (0.36 + key * _GOLDEN) % 1
        saturation = 0.6 if key // 5 % 2 else 0.85
        red, green, blue = colorsys.hsv_to_rgb(hue, saturation, 255)
        colours.append((round(red), round(green), round(blue)))
    return colours


def _names(shown: Objects, class_names: Sequence[str]) -> list[str]:
    """Each object's text, or else its class."""
    names = [""] * len(shown)
    if shown.labels is not None:
        names = [str(class_names[label]) if label < len(class_names) else f"class {label}" for label in shown.labels]
    return names if shown.texts is None else [text or name for text, name in zip(shown.texts, names, strict=True)]


def _captions(shown: Objects, class_names: Sequence[str]) -> list[str]:
    """Such as "cat, colour 3: 0.93": the name, any further categories and track ids, and the score."""
    captions = _names(shown, class_names)
    if len(class_names) == 1 and shown.scores is not None and shown.texts is None:  # the only class needs no name
        captions = [""] * len(shown)
    for column, kind in shown.column_types.items():
        if kind in (Categories, TrackIds) and column != "labels":
            for index, value in enumerate(shown.column(column).values.tolist()):
                if value >= 0:
                    captions[index] = f"{captions[index]}, {column} {value}".removeprefix(", ")
    if shown.scores is None:
        return captions
    return [f"{text}: {score:.2f}".removeprefix(": ") for text, score in zip(captions, shown.scores, strict=True)]


def _only_task(group: _Group, task: str | None) -> _Group:
    geometry = group.objects.geometry()
    if task not in geometry or not geometry[task].present().all():
        return group
    return group._replace(objects=group.objects.replace(**dict.fromkeys(geometry.keys() - {task})))


def _draw_group(canvas: Canvas, group: _Group, crowded: bool) -> None:
    canvas.dash = group.outcome.dash if group.outcome else 0
    outlined = np.zeros(len(group.objects), bool)
    drawn = np.zeros(len(group.objects), bool)
    for name, column in group.objects.geometry().items():  # the most detailed first
        wanted = column.present()
        if name == "boxes":
            wanted = wanted & ~(drawn if crowded else outlined)
        canvas.faint = group.faint or (name == "boxes" and bool(drawn.all()))
        indices = np.flatnonzero(wanted)
        column.take(indices).draw(canvas, [group.colours[index] for index in indices])
        drawn |= wanted
        outlined |= wanted & (column.detail >= OUTLINE)
    canvas.dash = 0
    boxes = group.objects.extents()
    if group.outcome and boxes is not None:
        for box in boxes[drawn].clip(0, [canvas.width, canvas.height] * 2):  # the sign goes on the part that is seen
            small = 0 < min(box[2:] - box[:2]) < _SMALL_SIDE * canvas.pen  # a point has its sign round it
            canvas.symbol(group.outcome.sign, (box[:2] + box[2:]) / 2, group.outcome.colour, small=small)


def _occupied(canvas: Canvas, original: Image, groups: list[_Group]) -> Bools:
    """The pixels that a tag should not cover: all that were drawn on, and the insides of outlines and small boxes."""
    occupied = (canvas.pixels != original).any(axis=2).astype(np.uint8)
    limit = 2 * max(occupied.shape)
    for group in groups:
        for shape, is_outline in zip(*_shapes(group.objects), strict=True):
            if shape is not None and (is_outline or shape.area < _SMALL_OBJECT * occupied.size):
                for ring in shapely.get_rings(shapely.get_parts(shape)):
                    corners = shapely.get_coordinates(ring).clip(-limit, limit).astype(np.int32)
                    cv2.fillPoly(occupied, [corners], (1,))
    return np.asarray(occupied, bool)


def _shapes(shown: Objects) -> tuple[Any, Bools]:
    """Each object's outline, or else its box, or None if it has no geometry; and which of them are outlines."""
    shapes = np.full(len(shown), None)
    is_outline = np.zeros(len(shown), bool)
    for column in reversed(shown.geometry().values()):  # the most detailed comes last, and wins
        present = column.present()
        if column.detail >= OUTLINE:
            shapes[present] = column.shapes()[present]
            is_outline |= present
        else:
            shapes[present] = shapely.box(*shown.extents()[present].T)  # type: ignore[index]
    return shapes, is_outline


def _tags(canvas: Canvas, groups: list[_Group], count: int) -> list[Tag]:
    """Errors choose their places first. In a crowd, hits have no tag, and a tag that repeats another is left out."""
    tags = []
    for group in reversed(groups):
        if count > _CROWD and group.outcome is HIT:
            continue
        may_be_left_out = count > _FEW and bool(group.objects.geometry())
        own = [tag._replace(optional=may_be_left_out) for tag in _group_tags(canvas, group) if tag.text.strip()]
        if count > _CROWD:
            own = list({tag.text: tag for tag in own}.values())
        last_of_colour = {tag.colour: index for index, tag in enumerate(own)}
        if len(last_of_colour) > 1:  # one tag a class stays whatever it covers, to say what its colour means
            for index in last_of_colour.values():
                own[index] = own[index]._replace(optional=False)
        tags += sorted(own, key=lambda tag: tag.optional)
    return tags


def _group_tags(canvas: Canvas, group: _Group) -> list[Tag]:
    """One for each object, but for those without a geometry where others have one."""
    shown = group.objects
    boxes = shown.extents()
    if boxes is None:  # captions, one under the other
        boxes = np.outer(np.arange(1, len(shown) + 1), (0, 1.4, 0, 1.4)) * canvas.text_size
        shapes = shapely.points(boxes[:, :2])
    else:
        shapes = _shapes(shown)[0]
    anchors: Floats = boxes[:, :2].copy()
    for column in reversed(shown.geometry().values()):
        if shown.boxes is None or column.detail >= OUTLINE:
            anchors[column.present()] = column.tag_places(2 * canvas.pen + 2)[column.present()]
    rows = zip(group.texts, group.colours, anchors, boxes, shapes, strict=True)
    return [Tag(*row, optional=False) for row in rows if row[-1] is not None]


def _numbered(canvas: Canvas, group: _Group, labels: bool) -> list[Tag]:
    """Join the objects' centres in sequence, and give tags that begin with their numbers."""
    tags = _group_tags(canvas, group)
    if not tags:
        return []
    centres = np.array([(tag.box[:2] + tag.box[2:]) / 2 for tag in tags])
    canvas.faint = True
    canvas.line(centres, WHITE)
    for centre in centres:
        canvas.dot(centre, WHITE, scale=0.9)
    return [tag._replace(text=f"#{i}, {tag.text}" if labels and tag.text else f"#{i}") for i, tag in enumerate(tags)]
