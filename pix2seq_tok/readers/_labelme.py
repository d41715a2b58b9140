"""LabelMe JSON."""

import math
from pathlib import Path
from typing import Any

import msgspec

from ..columns._annotations import Annotations
from ._collector import Collector, size_of
from ._files import ImageFinder, in_split, naming, text_of

_OUTLINED = ("polygon", "rectangle", "oriented_rectangle")


class _Shape(msgspec.Struct):
    label: str | int
    points: list[tuple[float, float]]
    shape_type: str | None = None  # files from before there were other shapes have none
    group_id: int | str | None = None

    def __post_init__(self) -> None:
        self.label, self.shape_type = str(self.label), self.shape_type or "polygon"
        if not self.points or not all(math.isfinite(x + y) for x, y in self.points):
            raise ValueError("a shape needs points, and finite ones")


class _File(msgspec.Struct, rename="camel"):
    shapes: list[_Shape]
    image_path: str | None = None
    image_data: Any = None
    image_width: float | None = None
    image_height: float | None = None


def read_labelme(files: list[Path], root: Path, split: str | None, images: Path | None) -> Annotations:
    documents = {}
    for file in files:
        with naming(file):
            documents[file] = document = msgspec.json.decode(text_of(file), type=_File, strict=False)
            document.image_data = bool(document.image_data)

    # What the objects are, and their classes, is decided over every split.
    shapes = [shape for document in documents.values() for shape in document.shapes if shape.label != "__ignore__"]
    kinds = {shape.shape_type for shape in shapes}
    as_points = "point" in kinds and kinds.isdisjoint(_OUTLINED)
    wanted = ("point",) if as_points else _OUTLINED
    names = sorted({str(shape.label) for shape in shapes if shape.shape_type in wanted})

    collector = Collector()
    collector.sources += files
    finders = {folder: ImageFinder([images or folder]) for folder in {file.parent for file in files}}
    for file in in_split(files, root, split):
        with naming(file):
            _add(collector, file, documents[file], finders[file.parent], wanted)
    polygons = not kinds.isdisjoint(("polygon", "oriented_rectangle"))
    return collector.finish({name: name for name in names}, polygons=polygons, as_points=as_points)


def _add(collector: Collector, file: Path, document: _File, finder: ImageFinder, wanted: tuple[str, ...]) -> None:
    written = document.image_path or file.stem
    path = finder.find(written) or finder.find(file.stem)
    path = path or (str(file) if document.image_data else finder.find_or_guess(written))
    collector.image(file, path, size_of(path, document.image_width, document.image_height))

    groups: dict[Any, list[_Shape]] = {}
    for place, shape in enumerate(document.shapes):
        if shape.label == "__ignore__":
            collector.left_out["__ignore__ regions"] += 1
        elif shape.shape_type not in wanted:
            collector.left_out[f"{shape.shape_type} shapes"] += 1
        else:
            alone = shape.group_id is None or shape.shape_type == "point"
            groups.setdefault(place if alone else (shape.label, str(shape.group_id)), []).append(shape)
    for group in groups.values():
        rings = [_ring(shape) for shape in group]
        xs, ys = ([value for ring in rings for value in ring[axis::2]] for axis in (0, 1))
        collector.add(group[0].label, (min(xs), min(ys), max(xs), max(ys)), rings)


def _ring(shape: _Shape) -> list[float]:
    if shape.shape_type == "rectangle" and len(shape.points) == 2:  # any two opposite corners
        (left, right), (top, bottom) = (sorted(values) for values in zip(*shape.points, strict=True))
        return [left, top, right, top, right, bottom, left, bottom]
    return [value for point in shape.points for value in point]
