"""Where a YOLO dataset's images are, and which label file is each one's."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from .._base.errors import naming
from .._base.names import folded
from ._files import IMAGE_SUFFIXES, child, entries, files_below, head_of, images_in, is_image, lines_of, parts_of
from ._finder import ImageFinder, Wanted, image_folder_for
from ._splits import split_named
from ._yolo_settings import Settings, is_names

_IMAGE_FOLDERS = ("images", "JPEGImages")
_FOREIGN_START = re.compile(r"[/\\~]|\w:|\.\.")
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
    is_other_text = is_names(file.name) or split_named(file.stem) or file.name.lower().startswith(("readme", "licen"))
    if "labels" in map(folded, file.parts[-3:-1]) and not is_other_text:
        return True
    head = head_of(file, 512)
    if head:
        return _ROW.match(head) is not None
    return any(file.with_suffix(case(suffix)).exists() for suffix in IMAGE_SUFFIXES for case in (str, str.upper))


class Layout:
    """`home` is the dataset's folder, and `images` the user's folder of images, if they are not in it."""

    def __init__(self, home: Path, settings: Settings, images: Path | None) -> None:
        self.seen: set[Path] = set()  # label files beside those of listed images
        self._home = home
        self._images = images
        self._roots = [home / (settings.path or ""), home]
        self._has_splits = len(settings.subsets) > 1
        self._finder = ImageFinder([home])
        self._text_files: dict[Path, dict[str, Path]] = {}  # by folder and folded stem
        self._label_folders: dict[Path, Path] = {}  # by folder of images

    def part(self, path: Path) -> Part:
        """Of an image, of a list, or of the images or labels at any depth in a folder."""
        if path.is_file():
            return Part([self._pair(path)], set()) if is_image(path.name) else self._listed(path)
        labels = list(filter(is_label, files_below(_mirror(path, "labels"), images=False)))
        if self._images:
            folders = dict.fromkeys(file.parent for file in labels) or [path]
            pairs = [pair for folder in folders for pair in self._elsewhere(self._images, folder, len(folders) > 1)]
        else:
            mirrors = (_mirror(path, name) for name in _IMAGE_FOLDERS)
            image_folder = next((mirror for mirror in mirrors if mirror != path), path)
            pairs = [self._pair(image) for image in files_below(image_folder, images=True)]
        return Part(pairs, set(labels))

    def _pair(self, image: Path) -> Pair:
        """images/x.jpg has labels/x.txt, or else x.txt beside it."""
        folder = image.parent
        if folder not in self._label_folders:
            self._label_folders[folder] = _mirror(folder, "labels")
        return self._pair_in(image, self._label_folders[folder], folder)

    def _pair_in(self, image: Path, *folders: Path) -> Pair:
        for folder in folders:
            label = self._text_files_in(folder).get(folded(image.stem))
            if label:
                return Pair(image, label, True)
        return Pair(image, folders[0] / f"{image.stem}.txt", False)

    def _text_files_in(self, folder: Path) -> dict[str, Path]:
        if folder not in self._text_files:
            files = (folder / entry.name for entry in entries(folder) if entry.name.lower().endswith(".txt"))
            self._text_files[folder] = {folded(file.stem): file for file in files}
        return self._text_files[folder]

    def _elsewhere(self, images: Path, label_folder: Path, has_siblings: bool) -> list[Pair]:
        """The user's folder is laid out like the labels, or holds all the images itself."""
        image_folder = image_folder_for(label_folder, images, self._home)
        pairs = [self._pair_in(image, label_folder) for image in images_in(image_folder)]
        # In a folder that splits share, an image without labels may be another split's.
        is_shared = image_folder == images and (has_siblings or self._has_splits)
        return [pair for pair in pairs if pair.labelled or not is_shared]

    def _listed(self, listing: Path) -> Part:
        wanted = [Wanted.at(line) for line in lines_of(listing)]
        roots = [listing.parent, *self._roots]
        with naming(listing):
            images = ImageFinder([self._images] if self._images else roots, roots, after=self._finder).find_all(wanted)
            # Where the images are elsewhere or absent, the list still tells where the labels are.
            listed_labels = ImageFinder(roots, after=self._finder).find_all(list(map(_label_of, wanted)))
        pairs = [
            Pair(Path(image), Path(label), True) if label and self._images else self._pair(Path(image))
            for image, label in zip(images, listed_labels, strict=True)
            if image
        ]
        labels = {Path(label) for label in listed_labels if label} | {pair.label for pair in pairs if pair.labelled}
        for folder in {label.parent for label in labels}:
            self.seen.update(file for file in self._text_files_in(folder).values() if file in labels or is_label(file))
        return Part(pairs, labels, images.count(None))


def _label_of(image: Wanted) -> Wanted:
    folder = re.sub(r"(?i)(^|.*/)(?:jpeg)?images(?=/|$)", r"\1labels", image.folder)
    name = image.names[0]
    return Wanted(folder, ((name.rpartition(".")[0] if is_image(name) else name) + ".txt",))


def _mirror(folder: Path, name: str) -> Path:
    """From images to labels or back: the folder with the last such part changed to `name`, if there is one."""
    parts = folder.parts
    counterparts = tuple(map(folded, _IMAGE_FOLDERS)) if name == "labels" else ("labels",)
    for i in reversed(range(len(parts))):
        if folded(parts[i]) in counterparts:
            mirrored = child(Path(*parts[:i]), name, *parts[i + 1 :])
            if mirrored.is_dir():
                return mirrored
    return folder


def locate(home: Path, settings: Settings) -> dict[str, Path]:
    """The folder or list that each entry of the settings means, where it is there."""
    written = dict.fromkeys(entry for subset in settings.subsets.values() for entry in subset)
    bases = [home / (settings.path or "").replace("\\", "/"), home]
    found: dict[str, Path] = {}
    for entry in written:
        parts = parts_of(entry)
        candidates = [(Path(entry), [])] if Path(entry).is_absolute() else [(base, parts) for base in bases]
        if parts[:1] == [".."]:  # Roboflow writes ../train/images for a folder beside the YAML, as Ultralytics allows
            candidates += [(base, parts[1:]) for base in bases]
        path = next(filter(None, (_existing(*candidate) for candidate in candidates)), None)
        if path:
            found[entry] = path

    # A path from another machine loses its start, but never so as to become another entry's folder.
    was_moved = all(".." in entry for entry in found)
    dropped = dict.fromkeys(found, 0)
    for entry in written.keys() - found.keys():
        if not was_moved and not _FOREIGN_START.match(entry):
            continue
        parts = parts_of(entry)
        shortest = 2 if len(parts) > 1 and split_named(parts[-2]) else 1  # test/images is not the folder "images"
        for count in range(1, len(parts) - shortest + 1):
            path = _existing(home, parts[count:])
            if path:
                found[entry] = path
                dropped[entry] = count
                break

    def is_disputed(entry: str) -> bool:
        rivals = [found[other] for other in found if other != entry and dropped[other] <= dropped[entry]]
        path = found[entry]
        return dropped[entry] > 0 and any(path.is_relative_to(rival) or rival.is_relative_to(path) for rival in rivals)

    return {entry: path for entry, path in found.items() if not is_disputed(entry)}


def _existing(base: Path, parts: list[str]) -> Path | None:
    """The path, or where the images are elsewhere the folder of their labels."""
    path = Path(os.path.normpath(child(base, *parts)))
    if path.exists():
        return path
    labels = _mirror(path, "labels")
    return labels if labels != path else None
