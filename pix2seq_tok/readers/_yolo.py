"""YOLO text files: detection, segmentation, pose and oriented boxes."""

import os
from pathlib import Path
from typing import Any

import msgspec
import yaml

from .._base.images import read_size
from ..columns._annotations import Annotations
from ..columns._skeleton import COCO_PERSON, Skeleton
from ._collector import Collector, number
from ._files import (
    IMAGE_SUFFIXES,
    ImageFinder,
    child,
    files_below,
    folded,
    in_split,
    naming,
    no_such_split,
    parts_of,
    split_named,
    text_of,
)

NOT_LABELS = ("classes.txt", "labels.txt", "train.txt", "val.txt", "valid.txt", "test.txt")
_FURTHEST = 3  # image sizes from the origin; beyond it, a value is surely in pixels


class _Settings(msgspec.Struct):
    """The keys that are read. `download` holds a script, and is not one of them."""

    path: str | None = None
    train: str | list[str] | None = None
    val: str | list[str] | None = None
    valid: str | list[str] | None = None
    test: str | list[str] | None = None
    names: list[str] | dict[int, str] | None = None
    nc: int | None = None
    kpt_shape: tuple[int, int] | None = None
    flip_idx: list[int] | None = None
    kpt_oks_sigmas: tuple[float, ...] | None = None


def parse_yaml(file: Path) -> Any:
    try:
        # BaseLoader builds only strings, lists and dicts, so a class called "no" or "010" keeps its name.
        return yaml.load(text_of(file), yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise ValueError(f"it is not valid YAML: {' '.join(str(error).split())}") from None


def read_yolo_yaml(file: Path, split: str | None, images: Path | None) -> Annotations:
    with naming(file):
        document = parse_yaml(file)
        if not isinstance(document, dict):
            raise ValueError("it is not a YOLO dataset's YAML, which has the keys train, val and names.")
        stated = {key: value for key, value in document.items() if value not in ("", "~", "null")}
        settings = msgspec.convert(stated, _Settings, strict=False)
        classes, skeleton = _classes(settings), _skeleton(settings)
    entries = {"train": settings.train, "val": settings.val or settings.valid, "test": settings.test}
    splits = {name: [entry] if isinstance(entry, str) else entry for name, entry in entries.items() if entry}
    if not splits:
        return _read(_folder_pairs(file.parent, split, images), file, classes, skeleton, settings.kpt_shape)
    if split is not None:
        if (name := split_named(split)) not in splits:
            raise no_such_split(file, split, list(splits))
        splits = {name: splits[name]}

    pairs = _Pairs()
    for entry in dict.fromkeys(entry for listed in splits.values() for entry in listed):
        place = _locate(file.parent, settings.path, entry)
        if place is None:
            pairs.absent.append(entry)
        elif place.is_file():
            pairs.add_listed(place, images)
        else:
            pairs.add_folder(place, images)
    return _read(pairs, file, classes, skeleton, settings.kpt_shape)


def read_yolo_folder(root: Path, split: str | None, images: Path | None) -> Annotations:
    """A dataset without YAML. Its class names are in classes.txt, or else are numbers."""
    classes = None
    for place in (root, child(root, "labels"), root.parent if folded(root.name) == "labels" else root):
        if (listing := child(place, "classes.txt")).is_file():
            with naming(listing):
                classes = dict(enumerate(line.strip() for line in text_of(listing).splitlines() if line.strip()))
    return _read(_folder_pairs(root, split, images), root, classes, None, None)


class _Pairs:
    """Images with their label files, where they have one."""

    def __init__(self) -> None:
        self.labels: dict[Path, Path | None] = {}
        self.seen_labels: set[Path] = set()
        self.absent: list[str] = []
        self._by_stem: dict[Path, dict[str, Path]] = {}

    def add_folder(self, folder: Path, images: Path | None) -> None:
        labels = _label_files(_mirror(folder, "images", "labels"))
        self.seen_labels.update(labels)
        if images:
            finder = ImageFinder([child(images, folder.name), images])
            self.labels |= {Path(found): label for label in labels if (found := finder.find(label.stem))}
            return
        for image in files_below(_mirror(folder, "labels", "images"), IMAGE_SUFFIXES):
            self._add(image)

    def add_listed(self, listing: Path, images: Path | None) -> None:
        finder = ImageFinder([listing.parent, *([images] if images else [])])
        with naming(listing):
            for line in filter(str.strip, text_of(listing).splitlines()):
                self._add(Path(finder.find_or_guess(line.strip())))

    def _add(self, image: Path) -> None:
        if image.parent not in self._by_stem:
            labels = _label_files(image.parent) + _label_files(folder := _mirror(image.parent, "images", "labels"))
            self._by_stem[image.parent] = {folded(f.stem): f for f in labels if f.parent in (folder, image.parent)}
        self.labels[image] = self._by_stem[image.parent].get(folded(image.stem))


def _label_files(folder: Path) -> list[Path]:
    files = files_below(folder, (".txt",))
    return [
        file for file in files if file.name.lower() not in NOT_LABELS and not file.name.lower().startswith("readme")
    ]


def _mirror(folder: Path, name: str, other: str) -> Path:
    """The folder with its last part called `name` changed to `other`, if there is such a folder."""
    parts = folder.parts
    for i in reversed(range(len(parts))):
        if folded(parts[i]) == name and (mirrored := child(Path(*parts[:i]), other, *parts[i + 1 :])).is_dir():
            return mirrored
    return folder


def _folder_pairs(root: Path, split: str | None, images: Path | None) -> _Pairs:
    pairs = _Pairs()
    pairs.add_folder(root, images)
    if split is not None:
        pairs.seen_labels = set(in_split(sorted(pairs.seen_labels), root, split))
        folders = {_mirror(label.parent, "labels", "images") for label in pairs.seen_labels}
        pairs.labels = {
            image: label
            for image, label in pairs.labels.items()
            if (label in pairs.seen_labels if label else image.parent in folders)
        }
    return pairs


def _locate(beside: Path, base: str | None, entry: str) -> Path | None:
    """Roboflow writes ../train/images for a folder beside the YAML, and other paths are from another machine."""
    parts = parts_of(entry)
    stated = [beside / (base or "").replace("\\", "/") / entry.replace("\\", "/")]
    tails = [parts[i:] for i in range(len(parts))]
    if len(parts) > 1 and folded(parts[-1]) == "images" and split_named(parts[-2]):
        tails.pop()  # test/images is not the folder "images"
    for place in stated + [child(beside, *tail) for tail in tails]:
        place = Path(os.path.normpath(place))
        if place.exists():
            return place
        if (labels := _mirror(place, "images", "labels")) != place:
            return labels
    return None


def _classes(settings: _Settings) -> dict[int, str] | None:
    if settings.names is None:
        return {i: str(i) for i in range(min(settings.nc, 2**16))} if settings.nc else None
    return dict(sorted(settings.names.items()) if isinstance(settings.names, dict) else enumerate(settings.names))


def _skeleton(settings: _Settings) -> Skeleton | None:
    if settings.kpt_shape is None:
        return None
    (count, values), flips = settings.kpt_shape, settings.flip_idx or None
    if not 0 < count <= 2**12 or values not in (2, 3):
        raise ValueError(f"kpt_shape is {list(settings.kpt_shape)}. It must be [joints, 2] or [joints, 3].")
    if flips is not None and (sorted(flips) != list(range(count)) or any(flips[j] != i for i, j in enumerate(flips))):
        raise ValueError(f"flip_idx must name the mirror twin of each of the {count} joints, got {flips}.")
    pairs = None if flips is None else tuple((i, j) for i, j in enumerate(flips) if i < j)
    people = [name.lower() for name in (_classes(settings) or {}).values()] == ["person"]
    if people and count == len(COCO_PERSON.names) and pairs == COCO_PERSON.flip_pairs:
        return Skeleton(COCO_PERSON.names, COCO_PERSON.limbs, pairs, settings.kpt_oks_sigmas)
    return Skeleton(tuple(map(str, range(count))), (), pairs, settings.kpt_oks_sigmas)


def _read(
    pairs: _Pairs,
    source: Path,
    classes: dict[int, str] | None,
    skeleton: Skeleton | None,
    shape: tuple[int, int] | None,
) -> Annotations:
    if not pairs.labels:
        looked = f" in {', '.join(pairs.absent)}" if pairs.absent else ""
        raise ValueError(f"{source}: found no image{looked}, and YOLO labels need each one's size. Pass images=FOLDER.")
    collector = Collector()
    collector.left_out["label files without an image"] = len(pairs.seen_labels - set(pairs.labels.values()))
    collector.left_out["split folders that are not there"] = len(pairs.absent)
    collector.sources += [source, *filter(None, pairs.labels.values())]
    owners: dict[Path | None, Path] = {}
    for image, label in pairs.labels.items():
        with naming(label or source):
            if label and owners.setdefault(label, image) != image:
                raise ValueError(f"it could belong to {owners[label].name} or {image.name}. Remove one.")
            size = read_size(image)
            lines = text_of(label).splitlines() if label else []
        collector.image(image, str(image), size)
        for line_number, line in enumerate(lines, 1):
            if line.strip():
                with naming(f"{label}, line {line_number}"):
                    _add_row(collector, line.split(), size, classes, shape)
    numbered = {i: str(i) for i in range(max(collector.labels, default=-1) + 1)}
    return collector.finish(classes or numbered, skeleton)


def _add_row(
    collector: Collector,
    words: list[str],
    size: tuple[int, int],
    classes: dict[int, str] | None,
    shape: tuple[int, int] | None,
) -> None:
    label, *values = (number(word, "a value") for word in words)
    if not label.is_integer() or label not in (classes or range(2**16)):
        raise ValueError(f"the class {words[0]} is not one of the dataset's. Add it to names.")
    if shape and len(values) != 4 + shape[0] * shape[1]:
        raise ValueError(f"it has {len(words)} values, but kpt_shape makes that {5 + shape[0] * shape[1]}.")
    if not shape and (len(values) < 4 or len(values) % 2):
        raise ValueError(
            f"it has {len(words)} values: a class and then neither a box nor x, y pairs. "
            "Keypoints need kpt_shape in the YAML, and a confidence column must be removed."
        )
    geometry = values[:4] if shape else values
    if max(map(abs, geometry)) > _FURTHEST:
        raise ValueError("its coordinates look like pixels. YOLO's are divided by the image's width and height.")
    pixels = [value * size[i % 2] for i, value in enumerate(geometry)]
    if len(pixels) > 4:
        xs, ys = pixels[0::2], pixels[1::2]
        collector.add(int(label), (min(xs), min(ys), max(xs), max(ys)), [pixels])
        return
    x, y, width, height = pixels
    joints = _joints(values[4:], shape[1], size) if shape else []
    collector.add(int(label), (x - width / 2, y - height / 2, x + width / 2, y + height / 2), joints=joints)


def _joints(values: list[float], stride: int, size: tuple[int, int]) -> list[float]:
    joints = []
    for at in range(0, len(values), stride):
        x, y = values[at : at + 2]
        # Without a flag, a missing joint is written as (0, 0) or below.
        flag = values[at + 2] if stride == 3 else 2 * (min(x, y) >= 0 and max(x, y) > 0)
        if flag not in (0, 1, 2) or (flag and max(abs(x), abs(y)) > _FURTHEST):
            raise ValueError(f"joint {at // stride} needs x and y from 0 to 1, and a visibility of 0, 1 or 2.")
        joints += [x * size[0], y * size[1], flag]
    return joints
