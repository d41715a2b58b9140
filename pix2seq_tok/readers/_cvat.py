"""CVAT's own XML, as its export "CVAT for images 1.1" writes it."""

import math
import re
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from .._base.errors import naming
from ..columns import Annotations, Skeleton, pairs_by_name
from ._drawings import Drawing, Shape, read_listed, splits_of
from ._files import head_of, parse_xml
from ._rle import MAX_PIXELS, Patch
from ._shapes import box_round, corners_of, ellipse, number, upright
from ._source import Source


def recognises(file: Path) -> bool:
    if file.suffix.lower() != ".xml":
        return False
    return re.search(rb"(?s)<annotations[\s>].*<(version|meta|image|track)[\s/>]", head_of(file)) is not None


def splits(source: Source) -> list[str]:
    return splits_of(_drawings({file: _parse(file) for file in source.every_file}), source)


def read(source: Source) -> Annotations:
    roots = {file: _parse(file) for file in source.every_file}
    labels = [label for root in roots.values() for label in root.iterfind("meta/*/labels/label")]
    classes = [label for label in labels if not _text(label, "parent") and _text(label, "type") != "tag"]
    class_names = list(dict.fromkeys(_text(label, "name") for label in classes))
    return read_listed(_drawings(roots), source, class_names, _skeleton(labels))


def _parse(file: Path) -> Element:
    with naming(file):
        root = parse_xml(file)
        if root.find("track") is not None:
            raise ValueError('it is in the format "CVAT for video", which is not read. Export as "CVAT for images".')
    return root


def _text(element: Element, path: str) -> str:
    return (element.findtext(path) or "").strip()


def _drawings(roots: dict[Path, Element]) -> list[Drawing]:
    drawings = []
    for file, root in roots.items():
        task_subset = _text(root, "meta/task/subset") or _text(root, "meta/job/subset")
        for image in root.iterfind("image"):
            name = image.get("name", "")
            subset = image.get("subset") or (None if task_subset == "default" else task_subset)
            left_out: Counter[str] = Counter()
            with naming(f"{file}, image {name}"):
                width, height = (number(image.get(side) or 0, f"its {side}") for side in ("width", "height"))
                shapes = [shape for element in image for shape in _shapes(element, left_out)]
            drawings.append(Drawing(file, name, width, height, shapes, subset, left_out=left_out))
    return drawings


def _shapes(element: Element, left_out: Counter[str]) -> list[Shape]:
    """One, except that <points> may hold several."""
    if element.tag not in ("box", "ellipse", "polygon", "polyline", "points", "mask", "skeleton"):
        left_out["tags of whole images" if element.tag == "tag" else f"{element.tag} shapes"] += 1
        return []
    label = element.get("label", "").strip()
    if not label:
        raise ValueError(f"a <{element.tag}> has no label. Give it its class.")
    attributes = {child.get("name", ""): child.text for child in element.iterfind("attribute")}
    common: dict[str, Any] = {
        "group": None if element.get("group_id") in (None, "0") else element.get("group_id"),
        "score": element.get("score"),
        "text": attributes.pop("text", None),  # the name that CVAT's formats for OCR give to what is written
        "attributes": {"occluded": element.get("occluded"), **attributes},
    }
    angle = math.radians(number(element.get("rotation") or 0, "a rotation"))  # clockwise, about the centre

    if element.tag == "box":
        box = box_round(_numbers(element, "xtl", "ytl", "xbr", "ybr"))
        if angle:
            return [Shape(label, "rotated", corners_of(box, angle), upright(box, angle), **common)]
        return [Shape(label, "box", box, **common)]
    if element.tag == "ellipse":
        x, y, radius_x, radius_y = _numbers(element, "cx", "cy", "rx", "ry")
        return [Shape(label, "polygon", ellipse(x, y, radius_x, radius_y, angle), **common)]
    if element.tag == "mask":
        return [Shape(label, "mask", patch=partial(_patch, element), **common)]
    if element.tag == "skeleton":
        shown = [joint for joint in element.iterfind("points") if joint.get("outside") != "1"]
        joints: Any = {j.get("label", ""): (*_points(j)[:2], 1 if j.get("occluded") == "1" else 2) for j in shown}
        return [
            Shape(label, "pose", [value for joint in joints.values() for value in joint[:2]], joints=joints, **common)
        ]

    points = _points(element)
    if element.tag == "points":
        is_pose = len(points) > 2 and common["group"]  # the joints of the box that they are grouped with
        names = [f"{label}_{i}" if is_pose else label for i in range(len(points) // 2)]
        return [Shape(name, "point", points[2 * i : 2 * i + 2], **common) for i, name in enumerate(names)]
    if element.tag == "polyline" and len(points) < 4:
        left_out["lines of one vertex"] += 1
        return []
    return [Shape(label, "line" if element.tag == "polyline" else "polygon", points, **common)]


def _numbers(element: Element, *names: str) -> list[float]:
    return [number(element.get(name), f"the {name} of a <{element.tag}>") for name in names]


def _points(element: Element) -> list[float]:
    pairs = [pair.split(",") for pair in element.get("points", "").strip().rstrip(";").split(";")]
    if any(len(pair) != 2 for pair in pairs):
        raise ValueError(f'the points of a <{element.tag}> must be written as "x,y;x,y".')
    return [number(value, f"a coordinate of a <{element.tag}>") for pair in pairs for value in pair]


def _patch(element: Element) -> Patch:
    """The runs go along the rows of the mask's box, and start with the background."""
    left, top, width, height = map(int, _numbers(element, "left", "top", "width", "height"))
    runs = [int(number(run, "a run of a <mask>")) for run in element.get("rle", "").split(",")]
    if sum(runs) == (width + 1) * (height + 1):  # older versions wrote a width and a height that are one too small
        width += 1
        height += 1
    if sum(runs) != width * height or min(*runs, width, height) < 0 or width * height > MAX_PIXELS:
        raise ValueError(f"the run lengths of a <mask> of {element.get('label')!r} do not add up to its size.")
    return Patch(np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(height, width), left, top)


def _skeleton(labels: list[Element]) -> Skeleton | None:
    """A joint is a label with a parent. The parent's drawing, in SVG, has a circle a joint and a line a limb."""
    names = tuple(dict.fromkeys(_text(label, "name") for label in labels if _text(label, "parent")))
    limbs = []
    for label in labels:
        tags = re.findall(r"<(?:line|circle)\b[^>]*>", _text(label, "svg"))
        parts = [dict(re.findall(r'data-([\w-]+)="([^"]*)"', tag)) for tag in tags]
        joint_of = {
            part.get("node-id"): names.index(part["label-name"]) for part in parts if part.get("label-name") in names
        }
        ends = [(part["node-from"], part.get("node-to")) for part in parts if "node-from" in part]
        limbs += [(joint_of[start], joint_of[end]) for start, end in ends if start in joint_of and end in joint_of]
    return Skeleton(names, tuple(dict.fromkeys(limbs)), pairs_by_name(names)) if names else None
