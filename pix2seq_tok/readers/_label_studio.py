"""Label Studio's export "JSON": a list of tasks, whose regions are in percent of the image's size."""

import math
import re
from collections import Counter, defaultdict
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

import msgspec
import numpy as np

from .._base.errors import naming
from ..columns import Annotations
from ._drawings import Drawing, Shape, read_listed
from ._files import head_of, is_image, text_of
from ._masks import png_mask, tight_patch
from ._rle import MAX_PIXELS, Patch, Size
from ._shapes import ellipse, number, rotated_corners
from ._source import Source

_SHAPE_TYPES = ("rectangle", "polygon", "ellipse", "keypoint", "brush", "bitmask", "vector")
_ANY_SIZE = (100, 100)  # which shapes an image has does not depend on its size
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")  # what Label Studio puts before the name of an uploaded file


class _Result(msgspec.Struct):
    """A region has one result for each control, such as its shape, its label and its text. They share an id."""

    type: str = ""
    id: Any = None
    parent_id: Any = msgspec.field(default=None, name="parentID")
    from_name: str = ""
    to_name: str = ""
    item_index: int | None = None
    original_width: float | None = None
    original_height: float | None = None
    value: dict[str, Any] = {}
    score: Any = None

    @property
    def kind(self) -> str:
        return self.type.strip().lower().removesuffix("labels")


class _Annotation(msgspec.Struct):
    result: list[_Result] = []
    was_cancelled: bool = False
    ground_truth: bool = False
    updated_at: Any = None


class _Task(msgspec.Struct):
    data: dict[str, Any]
    id: Any = None
    annotations: list[_Annotation] = []
    completions: list[_Annotation] = []  # their name before version 1


def recognises(file: Path) -> bool:
    head = head_of(file, 2**16) if file.suffix.lower() == ".json" else b""
    has_results = re.search(rb'"(annotations|completions)"\s*:\s*\[\s*(\]|{[\s\S]*?"result")', head)
    return head.startswith(b"[") and bool(has_results) and re.search(rb'"(data|result)"\s*:', head) is not None


def read(source: Source) -> Annotations:
    drawings = []
    for file in source.every_file:
        with naming(file):
            tasks = msgspec.json.decode(text_of(file), type=list[_Task], strict=False)
        own = []
        for position, task in enumerate(tasks):
            with naming(f"{file}, task {position if task.id is None else task.id}"):
                own.append(_drawing(file, task))
        labelled = [drawing for drawing in own if drawing]
        if file in source.files:
            source.left_out["tasks that nobody labelled"] += len(own) - len(labelled)
        # Two uploads of one name cannot both be the file of that name.
        counts = Counter(drawing.other_name for drawing in labelled)
        for drawing in labelled:
            drawing.other_name = drawing.other_name if counts[drawing.other_name] == 1 else ""
        drawings += labelled
    if not drawings:
        raise ValueError(f"{source.given}: no task has an annotation. Submit them in Label Studio, and export again.")
    return read_listed(drawings, source)


def _drawing(file: Path, task: _Task) -> Drawing | None:
    """Of several annotations, the one marked as ground truth counts, or else the latest."""
    annotations = [one for one in task.annotations + task.completions if not one.was_cancelled]
    if not annotations:
        return None
    results = max(reversed(annotations), key=lambda one: (one.ground_truth, str(one.updated_at or ""))).result
    left_out = Counter({"further annotations of one task": len(annotations) - 1})
    drawn = [result for result in results if result.kind in _SHAPE_TYPES]
    if len({(result.to_name, result.item_index) for result in drawn}) > 1:
        raise ValueError("it has regions on several images, and one image a task is read.")

    # A region that was pasted from another task keeps that one's size, and one that a program uploaded has none.
    sizes = Counter((result.original_width, result.original_height) for result in drawn if result.original_width)
    width, height = max(sizes, key=sizes.__getitem__, default=(None, None))
    image = _image_path(task.data)
    return Drawing(
        file,
        image,
        width,
        height,
        _shapes(results, _ANY_SIZE, left_out),
        other_name=_UPLOAD_PREFIX.sub("", Path(image).name),
        shapes_at=lambda size: _shapes(results, size, Counter()),
        left_out=left_out,
    )


def _shapes(results: list[_Result], size: Size, left_out: Counter[str]) -> list[Shape]:
    regions = defaultdict(list)
    for position, result in enumerate(results):
        regions[result.id or position].append(result)
    parents = {result.parent_id for result in results if result.kind == "keypoint"}
    shapes = []
    for region_id, region in regions.items():
        shape = _shape(region, size, left_out)
        if shape is None:
            left_out[f"{region[0].type} results"] += 1
            continue
        # A keypoint that was dragged under a region is one of its joints.
        shape.group = region[0].parent_id if shape.kind == "point" else region_id if region_id in parents else None
        shapes.append(shape)
    return shapes


def _image_path(data: dict[str, Any]) -> str:
    """The path in an address, such as /data/upload/1/a.jpg, /data/local-files/?d=a.jpg or s3://bucket/a.jpg."""
    paths = {}
    for key, value in data.items():
        if isinstance(value, str):
            address = urlsplit(value)
            is_address = "://" in value or value.startswith("/data/")
            paths[key] = parse_qs(address.query).get("d", [unquote(address.path)])[0] if is_address else value
    candidates = [paths["image"]] if "image" in paths else list(filter(is_image, paths.values()))
    if len(candidates) != 1:
        raise ValueError(f'its data has {len(candidates)} images. Put the labelled one under the key "image".')
    return candidates[0]


def _shape(region: list[_Result], size: Size, left_out: Counter[str]) -> Shape | None:
    drawn = next((result for result in region if result.kind in _SHAPE_TYPES), None)
    shape = _geometry(drawn, size) if drawn else None
    if shape is None:
        return None
    label_lists = [names for result in region for key, names in result.value.items() if key.endswith("labels")]
    labels = [str(name) for names in label_lists for name in (names if isinstance(names, list) else [names])]
    left_out["further labels of one region"] += len(set(labels) - set(labels[:1]))
    shape.label = labels[0] if labels else "object"
    shape.score = next((result.score for result in region if result.score is not None), None)
    attributes = {}
    for result in region:
        if result.kind == "textarea":
            text = result.value.get("text") or []
            shape.text = text if isinstance(text, str) else "\n".join(map(str, text))
        elif result.kind not in (*_SHAPE_TYPES, ""):
            value = result.value.get(result.kind)
            attributes[result.from_name] = value[0] if isinstance(value, list) and len(value) == 1 else value
    shape.attributes = attributes
    return shape


def _geometry(result: _Result, size: Size) -> Shape | None:
    """None for a shape that no column holds."""
    value = result.value
    percent = size[0] / 100, size[1] / 100

    def pixels(pair: Any, x: Any, y: Any) -> list[float]:
        try:
            return [number(pair[x], f"its {x}") * percent[0], number(pair[y], f"its {y}") * percent[1]]
        except (LookupError, TypeError):
            raise ValueError(f"a region of the type {result.type} lacks a coordinate.") from None

    angle = math.radians(number(value.get("rotation") or 0, "a rotation"))
    if result.kind == "rectangle":  # it turns about its first corner
        x, y = pixels(value, "x", "y")
        width, height = pixels(value, "width", "height")
        if not angle:
            return Shape("", "box", [x, y, x + width, y + height])
        centre = complex(x, y) + complex(width, height) / 2 * complex(math.cos(angle), math.sin(angle))
        rotated_box = [centre.real, centre.imag, abs(width), abs(height), angle]
        return Shape("", "rotated", rotated_corners(rotated_box), rotated_box)
    if result.kind == "ellipse":  # x and y are its centre
        x, y = pixels(value, "x", "y")
        radius_x, radius_y = pixels(value, "radiusX", "radiusY")
        return Shape("", "polygon", ellipse(x, y, radius_x, radius_y, angle))
    if result.kind == "keypoint":
        return Shape("", "point", pixels(value, "x", "y"))
    if result.kind == "polygon":
        return Shape("", "polygon", [v for point in value.get("points") or () for v in pixels(point, 0, 1)])
    if result.kind == "brush":
        return (
            Shape("", "mask", patch=partial(_brush_patch, value["rle"], *map(round, size))) if "rle" in value else None
        )
    if result.kind == "bitmask":
        return Shape("", "mask", patch=partial(_bitmask_patch, str(value.get("imageDataURL")), *map(round, size)))

    vertices = msgspec.convert(value.get("vertices") or [], list[dict[str, Any]])
    points = [v for vertex in vertices for v in pixels(vertex, "x", "y")]
    previous_ids = [vertex.get("id") for vertex in vertices[:-1]]
    is_chain = all(v.get("prevPointId") in (None, own) for v, own in zip(vertices[1:], previous_ids, strict=True))
    if not is_chain or any(vertex.get("isBezier") for vertex in vertices):
        return None
    return Shape("", "point" if len(vertices) == 1 else "polygon" if value.get("closed") else "line", points)


def _bitmask_patch(data_url: str, width: int, height: int) -> Patch:
    """A PNG of the image's size, which is transparent outside the mask."""
    mask = png_mask(data_url.partition(",")[2], by_alpha=True)
    if mask.shape != (height, width):
        raise ValueError(f"a bitmask region is not a mask of {width}x{height}. Use the image that was labelled.")
    return tight_patch(mask)


def _brush_patch(rle: Any, width: int, height: int) -> Patch:
    """A brush's pixels are RGBA, row by row, packed as bits: a header, and then runs of one value or of several."""
    try:
        bits = "".join(f"{byte:08b}" for byte in bytes(list(rle)))
        position = 0

        def take(count: int) -> int:
            nonlocal position
            position += count
            return int(bits[position - count : position], 2)

        total = take(32)
        value_bits = take(5) + 1
        length_bits = [take(4) + 1 for _ in range(4)]
        if total != 4 * width * height or total > MAX_PIXELS:
            raise ValueError
        channels = np.zeros(total, np.uint8)
        start = 0
        while start < total:
            is_repeated = take(1)
            length = take(length_bits[take(2)]) + 1
            channels[start : start + length] = [take(value_bits) for _ in range(1 if is_repeated else length)]
            start += length
    except (ValueError, TypeError, OverflowError):
        raise ValueError(f"the rle of a brush region is not a mask of {width}x{height}. Export it again.") from None
    return tight_patch(channels.reshape(height, width, 4)[..., 3] > 0)
