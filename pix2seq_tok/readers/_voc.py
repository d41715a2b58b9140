"""Pascal VOC XML, with the polygons, rotations and attributes that annotation tools add to it."""

import math
import re
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

from .._base.errors import naming
from .._base.names import folded
from ..columns import Annotations
from ._attributes import count_unread
from ._collector import Collector, Instance
from ._files import child, entries, head_of, is_image, lines_of, parse_xml, parts_of
from ._finder import images_of
from ._shapes import box_round, corners_of, number, size_of, upright
from ._source import Source, named_splits
from ._splits import choose, names_of

_ATTRIBUTES = ("pose", "truncated", "occluded", "difficult")
_SHAPE_TAGS = ("bndbox", "robndbox", "type", "polygon", "part", "object")
_KNOWN_TAGS = {"name", "score", "attributes", "actions", *_SHAPE_TAGS, *_ATTRIBUTES}
_CLASS_LIST = re.compile(r".+_(train|val|trainval|test)")  # cat_train.txt says which images of train show a cat


class _File(NamedTuple):
    image: str
    sides: list[float]
    objects: list[Instance]


def recognises(file: Path) -> bool:
    if file.suffix.lower() != ".xml":
        return False
    return re.search(rb"<annotation[\s/>]", head_of(file)) is not None


def splits(source: Source) -> list[str]:
    return names_of(_lists(source)) or named_splits(source)


def read(source: Source) -> Annotations:
    collector = Collector()
    lists = _lists(source)
    collector.source_files += [listing for by_home in lists.values() for listing in by_home.values()]
    chosen = set(_in_split(source, lists) if lists and source.split is not None else source.files)
    # Classes, columns and the values of attributes come from every split, so that they mean the same in each.
    class_names: set[str] = set()
    columns: set[str] = set()
    documents = {}
    for file in source.every_file:
        with naming(file):
            root = parse_xml(file)
            if root.tag != "annotation":
                collector.left_out["XML files that are not annotations"] += 1
                continue
            class_names.update(map(_name, root.findall("object")))
            if file in chosen:
                documents[file] = _document(root, collector.left_out)
                continue
            for item in root.findall("object"):
                attributes, degrees = _attributes(item)
                collector.attributes.add(None, attributes)
                if re.search("[1-9]", degrees + _text(item, "robndbox/angle")):
                    columns.add("rotated_boxes")
    _refuse_inverted(documents)
    written_names = {file: document.image for file, document in documents.items()}
    for file, path in images_of(written_names, source, _image_folders).items():
        with naming(file):
            collector.add_image(file, path, size_of(path, *documents[file].sides), documents[file].objects)
    return collector.finish({name: name for name in sorted(class_names)}, also=columns)


def _home(folder: Path) -> Path:
    """The folder Annotations that this one is in, or else itself."""
    if child(folder.parent, "ImageSets").is_dir():
        return folder
    return next((above for above in (folder, *folder.parents[:3]) if folded(above.name) == "annotations"), folder)


def _image_folders(folder: Path) -> list[Path]:
    home, names = _home(folder), ("JPEGImages", "images")
    mirrored = [child(home.parent, name, *folder.relative_to(home).parts) for name in names]
    beside = [child(base, name) for base in (folder.parent, folder) for name in names]
    cousins = [child(folder.parent.parent, name, folder.name) for name in names]
    return [folder, *mirrored, *beside, *cousins, folder.parent]


def _lists(source: Source) -> dict[str, dict[Path, Path]]:
    """For each split, the list of its images for each folder of annotations."""
    lists: dict[str, dict[Path, Path]] = defaultdict(dict)
    for home in dict.fromkeys(map(_home, dict.fromkeys(file.parent for file in source.every_file))):
        sets = child(home.parent, "ImageSets")
        for listing in map(Path, entries(sets) + entries(child(sets, "Main"))):
            if listing.suffix.lower() == ".txt" and not _CLASS_LIST.fullmatch(listing.stem) and lines_of(listing):
                lists[folded(listing.stem)][home] = listing
    return dict(sorted(lists.items()))


def _in_split(source: Source, lists: dict[str, dict[Path, Path]]) -> set[Path]:
    homes = {folder: _home(folder) for folder in {file.parent for file in source.every_file}}
    by_name = {}
    for file in source.every_file:
        home = homes[file.parent]
        by_name[home, folded(file.relative_to(home).with_suffix("").as_posix())] = file

    def file_of(home: Path, line: str) -> Path | None:
        """A line may have an extension, and folders that the annotations lack."""
        parts = parts_of(folded(line.rpartition(".")[0] if is_image(line) else line).removesuffix(".xml"))
        tails = ("/".join(parts[i:]) for i in range(len(parts)))
        return next((by_name[home, tail] for tail in tails if (home, tail) in by_name), None)

    chosen = set()
    for home, listing in lists[choose(str(source.split), lists, source.root)].items():
        for line in lines_of(listing):
            found = file_of(home, line)
            if found is None:
                raise ValueError(
                    f"{listing}: it lists {line!r}, which has no XML file. Add the file or remove the line."
                )
            chosen.add(found)
    every_listing = [pair for by_home in lists.values() for pair in by_home.items()]
    listed = {file_of(home, line) for home, listing in every_listing for line in lines_of(listing)}
    source.left_out["annotation files in no split"] += len(set(source.every_file) - listed)
    return chosen


def _text(element: Element, path: str) -> str:
    return (element.findtext(path) or "").strip()


def _name(item: Element) -> str:
    if not (name := _text(item, "name")):
        raise ValueError("an <object> has no <name>. Give it its class.")
    return name


def _attributes(item: Element) -> tuple[dict[str, Any], str]:
    """With CVAT's rotation, in degrees, apart."""
    values = {tag: item.findtext(tag) for tag in _ATTRIBUTES}
    values |= {action.tag: action.text for actions in item.findall("actions") for action in actions}
    values |= {_text(pair, "name"): pair.findtext("value") for pairs in item.findall("attributes") for pair in pairs}
    return values, (values.pop("rotation", None) or "").strip()


def _document(root: Element, left_out: Counter[str]) -> _File:
    items = root.findall("object")
    left_out["parts of objects"] += len([*root.iter("object"), *root.iter("part")]) - len(items)
    left_out["segmentation images"] += _text(root, "segmented") == "1"
    objects = []
    for index, item in enumerate(items):
        if _text(item, "deleted") == "1":
            left_out["deleted objects"] += 1
            continue
        with naming(f"object {index}"):
            instance = _instance(item, left_out)
        if instance.points:
            objects.append(instance)
        else:
            left_out["objects without a box"] += 1
    sides = [number(_text(root, f"size/{side}") or 0, f"<{side}>") for side in ("width", "height")]
    return _File(Path(*parts_of(_text(root, "filename"))[-1:]).name, sides, objects)


def _instance(item: Element, left_out: Counter[str]) -> Instance:
    attributes, degrees = _attributes(item)
    count_unread(left_out, {child.tag: "".join(child.itertext()) for child in item if child.tag not in _KNOWN_TAGS})
    rings = [_ring(polygon) for polygon in item.findall("polygon") if len(polygon)]
    points = [value for ring in rings for value in ring]
    instance = Instance(_name(item), points, rings, score=_text(item, "score") or None, attributes=attributes)
    boxes = item.findall("robndbox") + item.findall("bndbox")
    left_out["second boxes of one object"] += len(boxes[1:])
    if not boxes:
        return instance
    if boxes[0].tag == "robndbox":  # roLabelImg
        x, y, width, height, angle = _numbers(boxes[0], "cx", "cy", "w", "h", "angle")
        instance.points = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
    else:
        instance.points = _numbers(boxes[0], "xmin", "ymin", "xmax", "ymax")
        angle = math.radians(number(degrees or 0, "rotation"))
    if angle:
        box = box_round(instance.points)
        instance.rotated_box = upright(box, angle)
        instance.points = box_round(corners_of(box, angle))
    return instance


def _numbers(element: Element, *tags: str) -> list[float]:
    return [number(element.findtext(tag), f"<{tag}>") for tag in tags]


def _ring(polygon: Element) -> list[float]:
    """From <x1>, <y1>, <x2> and so on, or from <x> and <y> inside an element a vertex."""
    xs, ys = ([e for e in polygon.iter() if re.fullmatch(rf"{axis}\d*", e.tag)] for axis in "xy")
    if len(xs) != len(ys) or not xs:
        raise ValueError("its <polygon> needs an <x1> and a <y1>, and so on, for each vertex.")
    xs, ys = (sorted(values, key=lambda e: int(e.tag[1:] or 0)) for values in (xs, ys))
    return [number(e.text, f"<{e.tag}>") for pair in zip(xs, ys, strict=True) for e in pair]


def _refuse_inverted(documents: dict[Path, _File]) -> None:
    """A box here and there is dragged past its own corner. If most are, the numbers are not corners."""
    boxes = [
        (file, index, instance.points)
        for file, document in documents.items()
        for index, instance in enumerate(document.objects)
        if not instance.rings
    ]
    inverted = [(file, i, box) for file, i, box in boxes if box != box_round(box)]
    if 2 * len(inverted) > len(boxes):
        file, i, box = inverted[0]
        remedy = "Give its corners as left, top, right, bottom."
        raise ValueError(f"{file}: object {i}: the box {box} is inverted, as most of the boxes are. {remedy}")
