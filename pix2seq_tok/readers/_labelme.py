"""LabelMe JSON, which X-AnyLabeling writes too."""

import math
from collections import Counter
from pathlib import Path
from typing import Any

import msgspec

from .._base.errors import naming
from ..columns import Annotations, Skeleton
from ._attributes import count_unread
from ._drawings import Drawing, Shape, assemble
from ._files import is_json_with, text_of
from ._finder import images_of
from ._masks import png_mask
from ._rle import Patch
from ._shapes import box_round, corners_of, ellipse
from ._source import Source

_KINDS: dict[str, Any] = {
    "polygon": "polygon",
    "quadrilateral": "polygon",
    "circle": "polygon",
    "rectangle": "box",
    "oriented_rectangle": "quad",
    "rotation": "quad",
    "line": "line",
    "linestrip": "line",
    "point": "point",
    "mask": "mask",
}
_POINT_COUNTS = {"rectangle": (2, 4), "circle": (2,), "mask": (2,), "oriented_rectangle": (4,), "rotation": (4,)}
_FIRST_CLASSES = ("polygon", "rectangle", "oriented_rectangle")


class _Shape(msgspec.Struct):
    label: str | int
    points: list[tuple[float, float]]
    shape_type: str | None = None  # files from before there were other shapes have none
    group_id: int | str | None = None
    flags: dict[str, Any] | None = None
    attributes: dict[str, Any] | None = None
    difficult: Any = None
    mask: str | None = None
    score: Any = None
    text: str | None = None

    def __post_init__(self) -> None:
        self.label = str(self.label).strip()
        self.shape_type = (self.shape_type or "polygon").strip().lower()
        if not all(math.isfinite(x + y) for x, y in self.points):
            raise ValueError("a shape needs finite points")

    def why_unread(self) -> str | None:
        if self.label == "__ignore__":
            return "__ignore__ regions"
        count = len(self.points)
        least = 2 if _KINDS.get(str(self.shape_type)) == "line" else 1
        if count < least or count not in _POINT_COUNTS.get(str(self.shape_type), (count,)):
            return f"{self.shape_type} shapes of {count} points"
        return None if self.shape_type in _KINDS else f"{self.shape_type} shapes"


# The corners tell the direction, and the others are settings of the tool.
_KNOWN_KEYS = {*_Shape.__struct_fields__, "direction", "line_color", "fill_color", "locked"}


class _Declared(msgspec.Struct):
    """What `writers.write` adds to each file, and LabelMe keeps: LabelMe itself lists no classes or joints."""

    class_names: list[str] = []
    skeleton: Skeleton | None = None


class _File(msgspec.Struct, rename="camel"):
    shapes: list[Any]
    flags: dict[str, Any] | None = None
    image_path: str | None = None
    image_data: Any = None
    image_width: float | None = None
    image_height: float | None = None
    declared: _Declared | None = msgspec.field(default=None, name="pix2seq_tok")


def recognises(file: Path) -> bool:
    return is_json_with(file, b"shapes")


def read(source: Source) -> Annotations:
    documents: dict[Path, _File] = {}
    drawings: dict[Path, Drawing] = {}
    for file in source.every_file:
        with naming(file):
            documents[file], drawings[file] = _parse(file)

    every_shape = [shape for drawing in drawings.values() for shape in drawing.shapes]
    if any(shape.kind in ("polygon", "quad") or (shape.patch and source.masks) for shape in every_shape):
        for shape in every_shape:  # LabelMe's own converters take a rectangle among outlines for one
            shape.kind = "polygon" if shape.kind == "box" else shape.kind

    images = []
    written_names = {file: drawings[file].image for file in source.files}
    for file, path in images_of(written_names, source, _image_folders).items():
        is_embedded = documents[file].image_data and not Path(path).is_file()
        images.append((drawings[file], file, str(file) if is_embedded else path))

    declared = [document.declared for document in documents.values() if document.declared]
    class_names = list(dict.fromkeys(name.strip() for one in declared for name in one.class_names))
    skeleton = next((one.skeleton for one in declared if one.skeleton), None)
    # Drawing a line or a circle in a dataset of outlines changes none of its labels.
    first = {s.label for document in documents.values() for s in document.shapes if s.shape_type in _FIRST_CLASSES}
    return assemble(images, drawings.values(), source, class_names, skeleton, lambda name: (name not in first, name))


def _parse(file: Path) -> tuple[_File, Drawing]:
    document = msgspec.json.decode(text_of(file), type=_File, strict=False)
    document.image_data = bool(document.image_data)
    shapes = msgspec.convert(document.shapes, list[_Shape], strict=False)
    left_out = Counter(filter(None, (shape.why_unread() for shape in shapes)))
    left_out["flags of whole images"] += sum(map(bool, (document.flags or {}).values()))
    for written in document.shapes:
        count_unread(left_out, {key: value for key, value in written.items() if key not in _KNOWN_KEYS})
    document.shapes = [shape for shape in shapes if not shape.why_unread()]
    drawn = list(map(_drawn, document.shapes))
    size = document.image_width, document.image_height
    return document, Drawing(file, document.image_path or "", *size, drawn, left_out=left_out)


def _image_folders(folder: Path) -> list[Path]:
    """X-AnyLabeling writes only the image's name, also where it saves into a folder beside the images'."""
    return [folder, folder.parent / "images"]


def _drawn(written: _Shape) -> Shape:
    points = [value for point in written.points for value in point]
    shape = Shape(
        str(written.label),
        _KINDS[str(written.shape_type)],
        points,
        group=None if written.group_id is None else str(written.group_id),
        score=written.score,
        text=written.text or None,
        attributes={**(written.flags or {}), "difficult": written.difficult, **(written.attributes or {})},
    )
    if shape.kind == "box" and len(points) == 4:  # any two opposite corners
        shape.points = corners_of(box_round(points))
    elif written.shape_type == "circle":  # the centre, and a point on the rim
        radius = math.dist(*written.points)
        shape.points = ellipse(*written.points[0], radius, radius)
    elif shape.kind == "mask":
        left, top, _, _ = box_round(points)
        shape.points = ()
        shape.patch = lambda: Patch(png_mask(written.mask or ""), round(left), round(top))
    return shape
