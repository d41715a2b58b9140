"""Pascal VOC XML."""

from collections import Counter
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from ..columns._annotations import Annotations
from ._collector import Collector, number, size_of
from ._files import (
    IMAGE_SUFFIXES,
    ImageFinder,
    child,
    children,
    folded,
    in_split,
    naming,
    no_such_split,
    parts_of,
    split_named,
    text_of,
)


def parse_xml(file: Path) -> Element:
    try:
        # From bytes, so that the parser follows the file's own declaration of its encoding.
        root: Element = ElementTree.fromstring(file.read_bytes().lstrip())
    except DefusedXmlException:
        raise ValueError("it declares an XML entity, and those are never resolved. Write the text out.") from None
    except (ParseError, LookupError) as error:
        raise ValueError(f"it is not well-formed XML: {error}.") from None
    return root


def read_voc(files: list[Path], root: Path, split: str | None, images: Path | None) -> Annotations:
    chosen = set(_in_split(files, root, split))
    collector, names = Collector(), set()
    collector.sources += files
    finders: dict[Path, ImageFinder] = {}
    for file in files:
        with naming(file):
            document = parse_xml(file)
            if document.tag != "annotation":
                collector.left_out["XML files that are not annotations"] += 1
                continue
            # Classes come from every split, so that a label means the same in each.
            names |= {_name(item) for item in document.findall("object")}
            if file in chosen:
                if file.parent not in finders:
                    finders[file.parent] = ImageFinder([images] if images else _image_folders(file.parent))
                _add(collector, file, document, finders[file.parent])
    return collector.finish({name: name for name in sorted(names)})


def _image_folders(folder: Path) -> list[Path]:
    beside = [child(base, name) for base in (folder.parent, folder) for name in ("JPEGImages", "images")]
    mirrored = [child(folder.parent.parent, name, folder.name) for name in ("JPEGImages", "images")]
    return [place for place in (folder, *beside, *mirrored, folder.parent) if place.is_dir()]


def _in_split(files: list[Path], root: Path, split: str | None) -> list[Path]:
    if split is None:
        return files
    chosen: list[Path] = []
    known: Counter[str] = Counter()
    for folder in dict.fromkeys(file.parent for file in files):
        sets = child(folder.parent, "ImageSets")
        lists = {
            folded(p.stem): p for p in children(sets) + children(child(sets, "Main")) if p.suffix.lower() == ".txt"
        }
        known.update(name for name in lists if "_" not in name)
        listing = lists.get(folded(split)) or lists.get(split_named(split) or "")
        if listing:
            with naming(listing):
                chosen += _listed(listing, {folded(file.stem): file for file in files if file.parent == folder})
    if known and not chosen:
        raise no_such_split(root, split, sorted(known))
    return chosen or in_split(files, root, split)


def _listed(listing: Path, by_stem: dict[str, Path]) -> list[Path]:
    files = []
    for line in filter(str.strip, text_of(listing).splitlines()):
        name = Path(folded(parts_of(line)[-1]))
        stem = name.stem if name.suffix in (*IMAGE_SUFFIXES, ".xml") else name.name
        if stem not in by_stem:
            raise ValueError(f"it lists {line.strip()!r}, which has no XML file. Add the file or remove the line.")
        files.append(by_stem[stem])
    return files


def _name(item: Element) -> str:
    if not (name := (item.findtext("name") or "").strip()):
        raise ValueError("an <object> has no <name>. Give it its class.")
    return name


def _add(collector: Collector, file: Path, document: Element, finder: ImageFinder) -> None:
    # <filename> goes stale when files are renamed, so an image named like the XML file comes first.
    path = finder.find(file.stem) or finder.find_or_guess((document.findtext("filename") or "").strip() or file.stem)
    sides = [
        number((document.findtext(f"size/{side}") or "").strip() or 0, f"<{side}>") for side in ("width", "height")
    ]
    collector.image(file, path, size_of(path, *sides))
    for place, item in enumerate(document.findall("object")):
        collector.left_out["parts of objects"] += len(item.findall("part"))
        if (box := item.find("bndbox")) is None:
            collector.left_out["objects without a box"] += 1
            continue
        with naming(f"object {place}"):
            collector.add(_name(item), [number(box.findtext(t), f"<{t}>") for t in ("xmin", "ymin", "xmax", "ymax")])
        collector.difficult.append((item.findtext("difficult") or "").strip().lower() in ("1", "true"))
