"""A CSV with a row an object and named columns, as DeepForest, TensorFlow's examples and makesense.ai write it."""

import math
import re
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from .._base.errors import naming
from ..columns import Annotations
from ._attributes import numbers_in_order
from ._drawings import Drawing, Shape, read_listed, splits_of
from ._files import head_of
from ._rle import Size
from ._shapes import number, rotated_corners
from ._source import Source
from ._spreadsheets import DELIMITERS, read_rows, refuse_thousands, unescaped, with_decimal_point

# The names that each column may have, the likeliest first, in lower case and with only letters and digits.
_NAMES = {
    "image": "imagepath filename imagename imagefile imagefilename filepath image img file path imgpath imgname "
    "imgfile fname imageid frame",
    "label": "label classname labelname categoryname class category name",
    "class_id": "classid categoryid labelid",
    "left": "xmin left bboxx xtl minx",
    "top": "ymin top bboxy ytl miny",
    "right": "xmax right xbr maxx",
    "bottom": "ymax bottom ybr maxy",
    "centre_x": "cx xcenter centerx xcentre centrex",
    "centre_y": "cy ycenter centery ycentre centrey",
    "x": "x",
    "y": "y",
    "box_width": "boxwidth bboxwidth bboxw w",
    "box_height": "boxheight bboxheight bboxh h",
    "image_width": "imagewidth imgwidth",
    "image_height": "imageheight imgheight",
    "width": "width",
    "height": "height",
    "degrees": "angledegrees",
    "angle": "angle rotation",
    "score": "score confidence conf",
    "text": "text",
    "split": "split subset",
}
_CORNERS = ("left", "top", "right", "bottom")
_QUAD = ("left", "top", "right", "bottom", "third_x", "third_y", "fourth_x", "fourth_y")  # x1, y1, ..., x4, y4
_SIDES = ("box_width", "box_height")
_XYWH = ("x", "y", *_SIDES)
# The columns that give a shape, in the order in which they are tried. With sides, x and y are the top left corner.
_LAYOUTS = (_QUAD, _CORNERS, ("left", "top", *_SIDES), ("centre_x", "centre_y", *_SIDES), _XYWH, ("x", "y"))
_ROTATED = ("centre_x", "centre_y", *_SIDES, "degrees")
_MAX_TITLE_ROWS = 10
_MAX_FRACTION = 1.5  # a box may reach out of its image
_EDGE_MARGIN = 0.01  # of the image's size, for rounding
_KIND_OF_LENGTH: dict[int, Any] = {2: "point", 4: "box", 8: "quad"}


class _Header(NamedTuple):
    columns: dict[str, int]  # by their keys in _NAMES
    layout: tuple[str, ...]

    @property
    def is_ours(self) -> bool:
        """Whether the table has the columns of `writers.write`, whose numbers are plain pixels however small."""
        return self.columns.keys() >= {"label", "class_id", "image_width", "image_height"}


def recognises(file: Path) -> bool:
    return file.suffix.lower() in (".csv", ".tsv") and bool(_headers(file))


def splits(source: Source) -> list[str]:
    return splits_of([drawing for file in source.every_file for drawing in _drawings(file, {})], source)


def read(source: Source) -> Annotations:
    class_ids: dict[str, str] = {}
    drawings = [drawing for file in source.every_file for drawing in _drawings(file, class_ids)]
    result = read_listed(drawings, source, sorted(class_ids, key=lambda name: numbers_in_order(class_ids[name])))
    if all(header.layout == _XYWH for file in source.every_file for header in _headers(file).values()):
        with naming(source.given):
            _refuse_centres(result)
    return result


def _headers(file: Path) -> dict[str, _Header]:
    """The header among the first lines, by each delimiter that gives one."""
    lines = [line for line in head_of(file).decode("latin-1").split("\n") if line.strip()][:_MAX_TITLE_ROWS]
    return {mark: header for line in lines for mark in DELIMITERS if (header := _header(line.split(mark)))}


def _header(cells: list[str]) -> _Header | None:
    """None unless the cells name an image and a shape."""
    names = [re.sub(r"[^a-z0-9]", "", cell.lower()) for cell in cells]
    columns = {}
    for key, spellings in _NAMES.items():
        present = [name for name in spellings.split() if name in names]
        if present:
            columns[key] = names.index(present[0])
    if "left" not in columns:
        columns |= _numbered_corners(names)
    # Plain "width" and "height" are the image's if other columns give the box's, and otherwise the box's.
    owner = "image" if "right" in columns or "box_width" in columns else "box"
    for side in ("width", "height"):
        if side in columns and f"{owner}_{side}" not in columns:
            columns[f"{owner}_{side}"] = columns.pop(side)
    layout = next((keys for keys in _LAYOUTS if columns.keys() >= set(keys)), None)
    return _Header(columns, layout) if layout and "image" in columns else None


def _numbered_corners(names: list[str]) -> dict[str, int]:
    """One, two or four corners, which count from x0, y0 or from x1, y1. Any other number may be joints."""
    if sum(bool(re.fullmatch(r"x\d+", name)) for name in names) not in (1, 2, 4):
        return {}
    first = 0 if "x0" in names else 1
    numbered = [f"{axis}{corner}" for corner in range(first, first + 4) for axis in "xy"]
    return {key: names.index(name) for key, name in zip(_QUAD, numbered, strict=True) if name in names}


def _drawings(file: Path, class_ids: dict[str, str]) -> list[Drawing]:
    """`class_ids` gets each class's number, where the table has both."""
    delimiter = next(iter(_headers(file)), ",")
    with naming(file):
        rows = read_rows(file, delimiter)
        found = next(((i, header) for i, (_, cells) in enumerate(rows) if (header := _header(cells))), None)
        if found is None:
            raise ValueError("its first row must name the columns, such as image_path, xmin, ymin, xmax, ymax, label.")
        start, header = found
        if delimiter != ",":  # then a spreadsheet saved it, with the marks of its user's country
            refuse_thousands(_pixel_cells(rows[start + 1 :], header))
    titles = [cell.strip() for cell in rows[start][1]]
    title_of = {key: titles[position] for key, position in header.columns.items()}
    used = {"image", "label", "class_id", "image_width", "image_height", "angle", "score", "text", "split"}
    used |= {*header.layout, *(_ROTATED if "degrees" in header.columns else ())}
    used_positions = {position for key, position in header.columns.items() if key in used}
    further = {title: i for i, title in enumerate(titles) if title and i not in used_positions}

    drawings: dict[tuple[str, str], Drawing] = {}
    for line, cells in rows[start + 1 :]:
        if [cell.strip() for cell in cells] == titles:  # as where files were joined
            continue
        with naming(f"{file}, line {line}"):
            if any(cell.strip() for cell in cells[len(titles) :]):
                raise ValueError("it has more values than the header has columns. Write decimals with a point.")
            cells = cells + [""] * (len(titles) - len(cells))
            row = _Row({key: cells[position] for key, position in header.columns.items()}, title_of, delimiter)
            if not row.text("image"):
                raise ValueError(f"it has no {title_of['image']}. Fill that in, or remove the row.")
            key = row.text("image"), row.text("split")
            if key not in drawings:
                sides = [row.number(side) if row.text(side) else None for side in ("image_width", "image_height")]
                drawings[key] = Drawing(file, key[0], sides[0], sides[1], [], key[1] or None)
            shape = _shape(row, header, drawings[key].left_out)
        if shape:
            shape.attributes = {title: unescaped(cells[position]) for title, position in further.items()}
            drawings[key].shapes.append(shape)
            if row.text("class_id"):
                class_ids.setdefault(shape.label, row.text("class_id"))
    if not header.is_ours:
        _mark_fractions(list(drawings.values()))
    return list(drawings.values())


def _pixel_cells(rows: list[tuple[int, list[str]]], header: _Header) -> list[tuple[int, str]]:
    """The coordinates and the images' sizes, each with the number of its line."""
    keys = [key for key in (*header.layout, "image_width", "image_height") if key in header.columns]
    positions = [header.columns[key] for key in keys]
    return [(line, cells[position]) for line, cells in rows for position in positions if position < len(cells)]


class _Row(NamedTuple):
    cells: dict[str, str]
    titles: dict[str, str]
    delimiter: str

    def text(self, key: str) -> str:
        return unescaped(self.cells.get(key, "").strip())

    def number(self, key: str) -> float:
        return number(with_decimal_point(self.text(key), self.delimiter), f"its {self.titles[key]}")


def _shape(row: _Row, header: _Header, left_out: Counter[str]) -> Shape | None:
    """None for a row that only lists an image without objects."""
    if all(row.text(key).lower() in ("", "nan", "na") for key in header.layout):
        left_out["labels without a shape"] += bool(row.text("label"))
        return None
    if row.text("angle") and row.number("angle"):
        raise ValueError("it has an angle of unknown unit. If that is degrees clockwise, call it angle_degrees.")
    values = [row.number(key) for key in header.layout]
    if len(values) == 4 and not any(values) and not header.is_ours:  # DeepForest's mark for an empty image
        left_out["boxes of four zeros"] += 1
        return None
    shape = Shape(row.text("label") or row.text("class_id") or "object", _KIND_OF_LENGTH[len(values)], values)
    shape.score = with_decimal_point(row.text("score"), row.delimiter) or None
    shape.text = unescaped(row.cells["text"]) if "text" in row.cells else None
    if header.layout[2:] == _SIDES:
        x, y, width, height = values
        if header.layout[0] == "centre_x":
            x -= width / 2
            y -= height / 2
        shape.points = [x, y, x + width, y + height]
    if row.text("degrees") and shape.kind == "box":
        angle = math.radians(row.number("degrees"))
        if not header.columns.keys() >= set(_ROTATED):
            raise ValueError("a box with angle_degrees needs the columns cx, cy, box_width and box_height.")
        shape.kind = "rotated"
        shape.rotated_box = [
            *(row.number(key) for key in _ROTATED[:2]),
            *(abs(row.number(key)) for key in _SIDES),
            angle,
        ]
        shape.points = rotated_corners(shape.rotated_box)
    return shape


def _mark_fractions(drawings: list[Drawing]) -> None:
    """Open Images and some tools write fractions of the image's size. No real dataset lies within one pixel."""
    shapes = [shape for drawing in drawings for shape in drawing.shapes]
    has_fraction = any(value % 1 for shape in shapes for value in shape.points)
    if has_fraction and all(shape.kind != "rotated" and max(shape.points) <= _MAX_FRACTION for shape in shapes):
        for drawing in drawings:
            drawing.shapes_at = partial(_scaled, drawing.shapes)


def _scaled(shapes: list[Shape], size: Size) -> list[Shape]:
    return [
        msgspec.structs.replace(shape, points=[value * size[axis % 2] for axis, value in enumerate(shape.points)])
        for shape in shapes
    ]


def _refuse_centres(annotations: Annotations) -> None:
    """Some tools mean a box's centre by x and y. Their boxes give that away by reaching out of the images."""
    if not annotations.offsets[-1]:
        return
    sizes = np.repeat(annotations.sizes, np.diff(annotations.offsets), axis=0)
    as_corners = annotations.column("boxes").values / np.tile(sizes, 2)  # (N, 4)
    as_centres = as_corners - np.tile(as_corners[:, 2:] - as_corners[:, :2], 2) / 2
    outside, outside_as_centres = (
        ((boxes < -_EDGE_MARGIN) | (boxes > 1 + _EDGE_MARGIN)).any(axis=1).sum() for boxes in (as_corners, as_centres)
    )
    if outside > 2 * outside_as_centres:
        raise ValueError(
            f"{outside} of its boxes reach out of their images if x and y are the top left corner. If they are "
            "the centre, call them cx and cy, and otherwise xmin and ymin."
        )
