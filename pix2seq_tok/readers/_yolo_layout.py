"""Where a YOLO dataset's images are, and which label file is each one's."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from .._base.errors import naming
from .._base.names import folded
from ._files import IMAGE_SUFFIXES, child, entries, files_below, head_of, images_in, is_image, lines_of, parts_of
from ._finder import ImageFinder, Wanted, places_in
from ._splits import split_named
from ._yolo_settings import Settings, is_names

_IMAGE_FOLDERS = ("images", "JPEGImages")
_ROW = re.compile(rb"[-+]?[\d.]+([eE][-+]?\d+)?([ \t]+[-+]?[\d.]+([eE][-+]?\d+)?){4}")


class Pair(NamedTuple):
    image: Path
    label: Path  # where its label file is, or would be
    labelled: bool


class Part(NamedTuple):
    """What a folder or a list of images holds."""

    pairs: list[Pair]
    labels: set[Path]  # its label files, with an image or without
    absent: int = 0  # images that it lists and that are not there


def is_label(file: Path) -> bool:
    """For telling the format, and counting label files that have no image. An image's own is read by its name."""
    if file.suffix.lower() != ".txt":
        return False
    other = is_names(file.name) or split_named(file.stem) or file.name.lower().startswith(("readme", "licen"))
    if "labels" in map(folded, file.parts[-3:-1]) and not other:
        return True
    head = head_of(file, 512)
    if head:
        return _ROW.match(head) is not None
    return any(file.with_suffix(case(suffix)).exists() for suffix in IMAGE_SUFFIXES for case in (str, str.upper))


class Layout:
    """`home` is the dataset's folder, and `images` the user's folder of images, if they are not in it."""

    def __init__(self, home: Path, settings: Settings, images: Path | None) -> None:
        self._home, self._images = home, images
        self._roots = [home / (settings.path or ""), home]
        self._several = len(settings.subsets) > 1
        self._finder = ImageFinder([home])
        self._texts: dict[Path, dict[str, Path]] = {}
        self._mirrors: dict[Path, Path] = {}
        self.seen: set[Path] = set()  # label files beside those of listed images

    def part(self, place: Path) -> Part:
        """Of an image, of a list, or of the images or labels at any depth in a folder."""
        if place.is_file():
            return Part([self._pair(place)], set()) if is_image(place.name) else self._listed(place)
        labels = list(filter(is_label, files_below(_mirror(place, "labels"), images=False)))
        if self._images:
            folders = dict.fromkeys(file.parent for file in labels) or [place]
            pairs = [pair for folder in folders for pair in self._elsewhere(self._images, folder, len(folders) > 1)]
        else:
            mirror = next((other for name in _IMAGE_FOLDERS if (other := _mirror(place, name)) != place), place)
            pairs = [self._pair(image) for image in files_below(mirror, images=True)]
        return Part(pairs, set(labels))

    def _pair(self, image: Path) -> Pair:
        """images/x.jpg has labels/x.txt, or else x.txt beside it."""
        if (folder := image.parent) not in self._mirrors:
            self._mirrors[folder] = _mirror(folder, "labels")
        return self._pair_in(image, self._mirrors[folder], folder)

    def _pair_in(self, image: Path, *folders: Path) -> Pair:
        for folder in folders:
            if label := self._texts_in(folder).get(folded(image.stem)):
                return Pair(image, label, True)
        return Pair(image, folders[0] / f"{image.stem}.txt", False)

    def _texts_in(self, folder: Path) -> dict[str, Path]:
        if folder not in self._texts:
            names = (entry.name for entry in entries(folder) if entry.name.lower().endswith(".txt"))
            self._texts[folder] = {folded(name[:-4]): folder / name for name in names}
        return self._texts[folder]

    def _elsewhere(self, images: Path, folder: Path, several: bool) -> list[Pair]:
        """The user's folder is laid out like the labels, or holds all the images itself."""
        place = places_in(images, folder, self._home)[0]
        pairs = [self._pair_in(image, folder) for image in images_in(place)]
        # In a folder that splits share, an image without labels may be another split's.
        return [pair for pair in pairs if pair.labelled or place != images or not (several or self._several)]

    def _listed(self, listing: Path) -> Part:
        wanted, roots = [Wanted.at(line) for line in lines_of(listing)], [listing.parent, *self._roots]
        with naming(listing):
            images = ImageFinder([self._images] if self._images else roots, roots, after=self._finder).find_all(wanted)
            # Where the images are elsewhere or absent, the list still tells where the labels are.
            written = ImageFinder(roots, after=self._finder).find_all(list(map(_label_of, wanted)))
        pairs = [
            Pair(Path(image), Path(label), True) if label and self._images else self._pair(Path(image))
            for image, label in zip(images, written, strict=True)
            if image
        ]
        labels = {Path(label) for label in written if label} | {pair.label for pair in pairs if pair.labelled}
        for folder in {label.parent for label in labels}:
            self.seen.update(file for file in self._texts_in(folder).values() if file in labels or is_label(file))
        return Part(pairs, labels, images.count(None))


def _label_of(image: Wanted) -> Wanted:
    folder = re.sub(r"(?i)(^|.*/)(?:jpeg)?images(?=/|$)", r"\1labels", image.folder)
    name = image.names[0]
    return Wanted(folder, ((name.rpartition(".")[0] if is_image(name) else name) + ".txt",))


def _mirror(folder: Path, name: str) -> Path:
    """From images to labels or back: the folder with the last such part changed to `name`, if there is one."""
    parts, others = folder.parts, tuple(map(folded, _IMAGE_FOLDERS)) if name == "labels" else ("labels",)
    for i in reversed(range(len(parts))):
        if folded(parts[i]) in others and (mirrored := child(Path(*parts[:i]), name, *parts[i + 1 :])).is_dir():
            return mirrored
    return folder


def locate(home: Path, settings: Settings) -> dict[str, Path]:
    """The folder or list that each entry of the settings means, where it is there."""

    def at(base: Path, parts: list[str]) -> Path | None:
        place = Path(os.path.normpath(child(base, *parts)))
        return place if place.exists() else labels if (labels := _mirror(place, "labels")) != place else None

    written = dict.fromkeys(entry for listed in settings.subsets.values() for entry in listed)
    bases = [home / (settings.path or "").replace("\\", "/"), home]
    found: dict[str, tuple[int, Path]] = {}
    for entry in written:
        parts = parts_of(entry)
        # Roboflow writes ../train/images for a folder beside the YAML, and Ultralytics takes that.
        places = [at(Path(entry), [])] if Path(entry).is_absolute() else [at(base, parts) for base in bases]
        places += [at(base, parts[1:]) for base in bases if parts[:1] == [".."]]
        if place := next(filter(None, places), None):
            found[entry] = 0, place

    # A path from another machine loses its start, but never so as to become another entry's folder.
    moved = not any(".." not in entry for entry in found)
    for entry in written.keys() - found.keys():
        parts = parts_of(entry)
        if moved or re.match(r"[/\\~]|\w:|\.\.", entry):
            keep = 2 if len(parts) > 1 and split_named(parts[-2]) else 1  # test/images is not the folder "images"
            tails = ((i, at(home, parts[i:])) for i in range(1, len(parts) - keep + 1))
            if tail := next(((i, place) for i, place in tails if place), None):
                found[entry] = tail

    def disputed(entry: str) -> bool:
        dropped, place = found[entry]
        rivals = [theirs for other, (fewer, theirs) in found.items() if other != entry and fewer <= dropped]
        return dropped > 0 and any(place.is_relative_to(theirs) or theirs.is_relative_to(place) for theirs in rivals)

    return {entry: place for entry, (_, place) in found.items() if not disputed(entry)}
