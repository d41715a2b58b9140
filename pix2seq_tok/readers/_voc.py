"""Pascal VOC XML, with the polygons, rotations and attributes that annotation tools add to it."""

import math
import re
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from .._base.names import folded
from ..columns._annotations import Annotations
from ._attributes import count_stated
from ._collector import Collector
from ._files import child, entries, head_of, is_image, lines_of, naming, parts_of
from ._finder import images_of
from ._shapes import box_round, corners_of, number, size_of, upright
from ._source import Source, named_splits
from ._splits import choose, names_of

_ATTRIBUTES = ("pose", "truncated", "occluded", "difficult")
_KNOWN = {"name", "bndbox", "robndbox", "type", "polygon", "part", "attributes", "actions", "object", *_ATTRIBUTES}
_CLASS_LIST = re.compile(r".+_(train|val|trainval|test)")  # cat_train.txt says which images of train show a cat


class _Object(NamedTuple):
    name: str
    points: list[float]
    rings: list[list[float]]
    turned: list[float] | None
    attributes: dict[str, Any]


class _File(NamedTuple):
    image: str
    sides: list[float]
    objects: list[_Object]


def recognises(file: Path) -> bool:
    if file.suffix.lower() != ".xml":
        return False
    return re.search(rb"<annotation[\s/>]", head_of(file)) is not None


def splits(source: Source) -> list[str]:
    return names_of(_lists(source)) or named_splits(source)


def read(source: Source) -> Annotations:
    collector, names = Collector(), set[str]()
    lists = _lists(source)
    collector.sources += [listing for by_home in lists.values() for listing in by_home.values()]
    chosen = set(_in_split(source, lists) if lists and source.split is not None else source.files)
    documents, turned = {}, False
    for file in source.every_file:
        with naming(file):
            root = _parse(file)
            if root.tag != "annotation":
                collector.left_out["XML files that are not annotations"] += 1
                continue
            # Classes and the values of attributes come from every split, so that a code means the same in each.
            names.update(map(_name, root.findall("object")))
            if file in chosen:
                documents[file] = _document(root, collector.left_out)
            else:
                for item in root.findall("object"):
                    stated, degrees = _attributes(item)
                    collector.attributes.add(None, stated)
                    turned |= bool(re.search("[1-9]", degrees + _text(item, "robndbox/angle")))
    _refuse_inverted(documents)
    for file, path in images_of({f: d.image for f, d in documents.items()}, source, _image_folders).items():
        with naming(file):
            collector.image(file, path, size_of(path, *documents[file].sides))
        for one in documents[file].objects:
            collector.add(one.name, one.points, one.rings, turned=one.turned, attributes=one.attributes)
    return collector.finish({name: name for name in sorted(names)}, also=["rotated_boxes"] * turned)


def _parse(file: Path) -> Element:
    try:
        # From bytes, so that the parser follows the file's own declaration of its encoding.
        root: Element = ElementTree.fromstring(file.read_bytes().lstrip())
    except DefusedXmlException:
        raise ValueError("it declares an XML entity, and those are never resolved. Write the text out.") from None
    except (ParseError, LookupError) as error:
        raise ValueError(f"it is not well-formed XML: {error}.") from None
    return root


def _home(folder: Path) -> Path:
    """The folder Annotations that this one is in, or else itself."""
    if child(folder.parent, "ImageSets").is_dir():
        return folder
    return next((place for place in (folder, *folder.parents[:3]) if folded(place.name) == "annotations"), folder)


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
    by_id = {(homes[f.parent], folded(f.relative_to(homes[f.parent]).as_posix()[:-4])): f for f in source.every_file}
    wanted, chosen, listed = choose(str(source.split), lists, source.root), set(), set()
    for split, by_home in lists.items():
        for home, listing in by_home.items():
            for line in lines_of(listing):
                parts = parts_of(folded(line.rpartition(".")[0] if is_image(line) else line).removesuffix(".xml"))
                file = next(filter(None, (by_id.get((home, "/".join(parts[i:]))) for i in range(len(parts)))), None)
                listed.add(file)
                if split == wanted and file:
                    chosen.add(file)
                elif split == wanted:
                    remedy = "Add the file or remove the line."
                    raise ValueError(f"{listing}: it lists {line!r}, which has no XML file. {remedy}")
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
    stated = {tag: item.findtext(tag) for tag in _ATTRIBUTES}
    stated |= {action.tag: action.text for actions in item.findall("actions") for action in actions}
    stated |= {_text(pair, "name"): pair.findtext("value") for pairs in item.findall("attributes") for pair in pairs}
    return stated, (stated.pop("rotation", None) or "").strip()


def _document(root: Element, left_out: Counter[str]) -> _File:
    objects, items = [], root.findall("object")
    left_out["parts of objects"] += len([*root.iter("object"), *root.iter("part")]) - len(items)
    left_out["segmentation images"] += _text(root, "segmented") == "1"
    for place, item in enumerate(items):
        with naming(f"object {place}"):
            if _text(item, "deleted") == "1":
                left_out["deleted objects"] += 1
            elif (found := _object(item, left_out)).points:
                objects.append(found)
            else:
                left_out["objects without a box"] += 1
    sides = [number(_text(root, f"size/{side}") or 0, f"<{side}>") for side in ("width", "height")]
    return _File(Path(*parts_of(_text(root, "filename"))[-1:]).name, sides, objects)


def _object(item: Element, left_out: Counter[str]) -> _Object:
    attributes, degrees = _attributes(item)
    count_stated(left_out, {e.tag: "".join(e.itertext()) for e in item if e.tag not in _KNOWN})
    rings = [_ring(polygon) for polygon in item.findall("polygon") if len(polygon)]
    boxes = item.findall("robndbox") + item.findall("bndbox")
    left_out["second boxes of one object"] += len(boxes[1:])
    if not boxes:
        return _Object(_name(item), [value for ring in rings for value in ring], rings, None, attributes)
    if boxes[0].tag == "robndbox":  # roLabelImg
        x, y, width, height, angle = _numbers(boxes[0], "cx", "cy", "w", "h", "angle")
        box = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
    else:
        box, angle = _numbers(boxes[0], "xmin", "ymin", "xmax", "ymax"), math.radians(number(degrees or 0, "rotation"))
    if not angle:
        return _Object(_name(item), box, rings, None, attributes)
    box = box_round(box)
    return _Object(_name(item), box_round(corners_of(box, angle)), rings, upright(box, angle), attributes)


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
    boxes = [(f, i, one.points) for f, d in documents.items() for i, one in enumerate(d.objects) if not one.rings]
    inverted = [(file, i, box) for file, i, box in boxes if box != box_round(box)]
    if 2 * len(inverted) > len(boxes):
        file, i, box = inverted[0]
        remedy = "Give its corners as left, top, right, bottom."
        raise ValueError(f"{file}: object {i}: the box {box} is inverted, as most of the boxes are. {remedy}")
