"""LabelMe JSON, which X-AnyLabeling writes too."""

import base64
import io
import math
from collections import Counter
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from ..columns._annotations import Annotations
from . import _masks
from ._attributes import count_stated
from ._collector import Collector
from ._files import is_json_with, naming, text_of
from ._finder import images_of
from ._shapes import box_round, corners_of, size_of
from ._source import Source

_OUTLINED = ("polygon", "rectangle", "oriented_rectangle")
_TURNED = ("oriented_rectangle", "rotation")
_LINES = ("line", "linestrip")
_READ = (*_OUTLINED, *_TURNED, *_LINES, "quadrilateral", "circle", "mask")
_POINTS = {"rectangle": (2, 4), "circle": (2,), "mask": (2,), "oriented_rectangle": (4,), "rotation": (4,)}
_CIRCLE_SIDES = 32


class _Shape(msgspec.Struct):
    label: str | int
    points: list[tuple[float, float]]
    shape_type: str | None = None  # files from before there were other shapes have none
    group_id: int | str | None = None
    flags: dict[str, Any] | None = None
    attributes: dict[str, Any] | None = None
    difficult: Any = None
    mask: str | None = None

    def __post_init__(self) -> None:
        self.label, self.shape_type = str(self.label), (self.shape_type or "polygon").strip().lower()
        if not all(math.isfinite(x + y) for x, y in self.points):
            raise ValueError("a shape needs finite points")

    def fault(self) -> str | None:
        """Why no dataset can hold it."""
        if self.label == "__ignore__":
            return "__ignore__ regions"
        count, least = len(self.points), 1 + (self.shape_type in _LINES)
        if count < least or count not in _POINTS.get(str(self.shape_type), (count,)):
            return f"{self.shape_type} shapes of {count} points"
        return None

    def stated(self) -> dict[str, Any]:
        return {**(self.flags or {}), "difficult": self.difficult, **(self.attributes or {})}


# The corners tell the direction, and colours belong to the tool.
_KNOWN = {*_Shape.__struct_fields__, "direction", "line_color", "fill_color"}


class _File(msgspec.Struct, rename="camel"):
    shapes: list[Any]
    flags: dict[str, Any] | None = None
    image_path: str | None = None
    image_data: Any = None
    image_width: float | None = None
    image_height: float | None = None


def recognises(file: Path) -> bool:
    return is_json_with(file, b"shapes")


def read(source: Source) -> Annotations:
    collector, chosen = Collector(), set(source.files)
    documents = {}
    for file in source.every_file:
        with naming(file):
            documents[file] = _parse(file, collector.left_out if file in chosen else Counter())

    # What the objects are, and their classes, is decided over every split.
    shapes = [shape for document in documents.values() for shape in document.shapes if not shape.fault()]
    kinds = Counter(shape.shape_type for shape in shapes)
    as_points = kinds.keys().isdisjoint(_OUTLINED) and kinds["point"] >= max(1, sum(kinds[kind] for kind in _READ))
    wanted = ("point",) if as_points else _READ
    shapes = [shape for shape in shapes if shape.shape_type in wanted]
    for shape in shapes:
        collector.attributes.add(None, shape.stated())
    # Drawing a line or a circle in a dataset of outlines changes none of its labels.
    outlined = {shape.label for shape in shapes if shape.shape_type in _OUTLINED}
    names = sorted({shape.label for shape in shapes}, key=lambda name: (name not in outlined, name))
    givers = {
        "polygons": ("polygon", "quadrilateral", "circle", *_TURNED, *["mask"] * bool(source.masks)),
        "rotated_boxes": _TURNED,
        "polylines": _LINES,
    }
    columns = {column for column, some in givers.items() if any(kinds[kind] for kind in some if kind in wanted)}

    paths = images_of({file: documents[file].image_path or "" for file in source.files}, source, _image_folders)
    for file, path in paths.items():
        with naming(file):
            document = documents[file]
            path = str(file) if document.image_data and not Path(path).is_file() else path
            size = size_of(path, document.image_width, document.image_height)
            collector.image(file, path, size)
            for group in _groups(document.shapes, wanted, collector.left_out):
                _add(collector, group, size, "polygons" in columns, bool(source.masks))
    return collector.finish({name: name for name in names}, also=columns, as_points=as_points)


def _parse(file: Path, left_out: Counter[str]) -> _File:
    document = msgspec.json.decode(text_of(file), type=_File, strict=False)
    written, document.image_data = document.shapes, bool(document.image_data)
    document.shapes = msgspec.convert(written, list[_Shape], strict=False)
    for shape in written:
        count_stated(left_out, {key: value for key, value in shape.items() if key not in _KNOWN})
    left_out["flags of whole images"] += sum(map(bool, (document.flags or {}).values()))
    return document


def _image_folders(folder: Path) -> list[Path]:
    """X-AnyLabeling writes only the image's name, also where it saves into a folder beside the images'."""
    return [folder, folder.parent / "images"]


def _groups(shapes: list[_Shape], wanted: tuple[str, ...], left_out: Counter[str]) -> list[list[_Shape]]:
    """Areas of one label and group are one object."""
    groups: dict[Any, list[_Shape]] = {}
    for place, shape in enumerate(shapes):
        if shape.fault() or shape.shape_type not in wanted:
            left_out[shape.fault() or f"{shape.shape_type} shapes"] += 1
        else:
            alone = shape.group_id is None or shape.shape_type in ("point", *_LINES)
            groups.setdefault(place if alone else (shape.label, str(shape.group_id)), []).append(shape)
    return list(groups.values())


def _add(collector: Collector, group: list[_Shape], size: tuple[float, float], outlines: bool, trace: bool) -> None:
    reach: list[float] = []
    rings: list[list[float]] = []
    holes: list[list[float]] = []
    more: dict[str, Any] = {}
    for shape in group:
        points = _points(shape)
        if shape.shape_type == "mask":
            pixels, (x, y) = _pixels(shape), map(int, box_round(points)[:2])
            points = [x, y, x + pixels.shape[1], y + pixels.shape[0]]
            if len(group) == 1:
                more["mask"] = _masks.encoded(pixels, x, y, size)
            if trace:
                outer, inner = _masks.flat_rings(_masks.traced(pixels, x, y))
                rings, holes = rings + outer, holes + inner
            else:
                collector.left_out["masks, whose boxes are kept"] += 1
        elif shape.shape_type in _LINES:
            more["line"] = points
        elif outlines:
            rings.append(points)
        reach += points
    if any(shape.shape_type in _TURNED for shape in group):
        more["corners"] = reach
    attributes = {name: value for shape in group for name, value in shape.stated().items() if value}
    collector.add(group[0].label, reach, rings, holes=holes, attributes=group[0].stated() | attributes, **more)


def _points(shape: _Shape) -> list[float]:
    points = [value for point in shape.points for value in point]
    if shape.shape_type == "rectangle" and len(points) == 4:  # any two opposite corners
        return corners_of(box_round(points))
    if shape.shape_type == "circle":  # the centre, and a place on the rim
        angles = np.arange(_CIRCLE_SIDES) * (2 * np.pi / _CIRCLE_SIDES)
        rim = math.dist(*shape.points) * np.column_stack([np.cos(angles), np.sin(angles)]) + points[:2]
        return list(rim.round(9).ravel().tolist())
    return points


def _pixels(shape: _Shape) -> Any:
    from PIL import Image

    try:
        with Image.open(io.BytesIO(base64.b64decode(shape.mask or ""))) as image:
            return np.asarray(image.convert("L")) > 0
    except (OSError, Image.DecompressionBombError):
        raise ValueError(f"the mask of {shape.label!r} is not a PNG image. Draw it again.") from None
