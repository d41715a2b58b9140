"""Finding the files that annotations name."""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from .._base.errors import naming
from .._base.names import folded
from ._files import IMAGE_SUFFIXES, child, entries, is_image, parts_of
from ._source import Source

_USUAL_FOLDERS = ("annotations", "labels", "images", "jpegimages")


class Wanted(NamedTuple):
    """A folder as an annotation writes it, and the names that the file may have, the likeliest first."""

    folder: str
    names: tuple[str, ...]
    stem: str = ""  # tried last: an image of this name with any extension

    @classmethod
    def at(cls, written: str, other_name: str = "") -> "Wanted":
        folder, _, name = written.strip().replace("\\", "/").rpartition("/")
        return cls(folder, (name, other_name) if other_name else (name,))


class _Listing(NamedTuple):
    files: dict[str, list[str]]  # by folded name; an image also by its name without the extension
    folders: dict[str, list[str]]
    is_ambiguous: bool  # whether any name fits several files


class _Located(NamedTuple):
    path: str
    exists: bool
    dropped: int = 0  # the number of folders that were dropped from the start of the written path


class ImageFinder:
    """Looks below some roots, and below `others` if those hold nothing. With `after`, it reuses that one's listings.

    Files that were written with one folder are taken from one folder: the one that holds most of them. The
    start of a written path may be another machine's, and is dropped as far as is needed to find that folder.
    """

    def __init__(self, roots: Sequence[Path], others: Sequence[Path] = (), *, after: "ImageFinder | None" = None):
        self._tiers = [list(dict.fromkeys(map(str, tier))) for tier in (roots, others) if tier]
        self._listings: dict[str, _Listing] = after._listings if after else {}

    def find(self, written: str) -> str | None:
        return self.find_all([Wanted.at(written)])[0]

    def find_all(self, wanted: Sequence[Wanted]) -> list[str | None]:
        return [located.path if located.exists else None for located in self._locate(wanted)]

    def paths(self, wanted: Sequence[Wanted]) -> list[str]:
        """Where each file is, or else where it should be."""
        return [located.path for located in self._locate(wanted)]

    def _locate(self, wanted: Sequence[Wanted]) -> list[_Located]:
        by_folder = defaultdict(list)
        for index, one in enumerate(wanted):
            by_folder[one.folder].append(index)
        located = [_Located("", False)] * len(wanted)
        for written, indices in by_folder.items():
            names = {folded(name) for index in indices for name in (*wanted[index].names, wanted[index].stem)}
            folder, dropped = self._folder(written, names)
            listing = self._listing(folder)
            for index in indices:
                # Where photos have masks of the same name, an absent photo's mask would pass for it.
                stem = "" if listing.is_ambiguous else wanted[index].stem
                name = _pick((*wanted[index].names, stem), listing.files, folder) if listing.files else None
                located[index] = _Located(folder + os.sep + (name or wanted[index].names[0]), name is not None, dropped)
        return self._settle_disputes(wanted, located) if len(by_folder) > 1 else located

    def _settle_disputes(self, wanted: Sequence[Wanted], located: list[_Located]) -> list[_Located]:
        """cam1/7.jpg and cam2/7.jpg are two images. One file goes to the path that fits it best, or to neither."""
        claims: dict[str, dict[tuple[str, ...], int]] = defaultdict(dict)  # by file, and then by written folder
        for one, found in zip(wanted, located, strict=True):
            if found.exists:
                claims[found.path][tuple(parts_of(one.folder))] = found.dropped
        settled = []
        for one, found in zip(wanted, located, strict=True):
            equal_or_better = sum(dropped <= found.dropped for dropped in claims.get(found.path, {}).values())
            if found.dropped and equal_or_better > 1:
                found = _Located(str(Path(self._tiers[0][0], *parts_of(one.folder), one.names[0])), False)
            settled.append(found)
        return settled

    def _folder(self, written: str, names: set[str]) -> tuple[str, int]:
        """The folder that holds most of the names, and how many parts were dropped to find it."""
        parts = parts_of(written)
        if Path(written).is_absolute() and not names.isdisjoint(self._listing(written).files):
            return os.path.normpath(written), 0
        for dropped in range(len(parts) + 1):
            tiers = [list(filter(None, (self._below(root, parts[dropped:]) for root in tier))) for tier in self._tiers]
            for folders in tiers:
                counts = [len(self._listing(folder).files.keys() & names) for folder in folders]
                if any(counts):
                    return folders[counts.index(max(counts))], dropped
            # The folder is there and its files are not. Files of those names further up are other files.
            if dropped < len(parts) and any(not self._listing(folder).folders for tier in tiers for folder in tier):
                break
        return str(Path(self._tiers[0][0], *parts)), 0

    def _below(self, folder: str, parts: list[str]) -> str | None:
        for part in parts:
            if not part.startswith("."):  # listings have neither ".." nor hidden folders
                matches = self._listing(folder).folders.get(folded(part))
                if not matches:
                    return None
                part = part if part in matches else matches[0]
            folder = os.path.normpath(folder + os.sep + part)
        return folder

    def _listing(self, folder: str) -> _Listing:
        if folder not in self._listings:
            files: dict[str, list[str]] = {}
            folders: dict[str, list[str]] = {}
            for entry in entries(folder):
                key = folded(entry.name)
                (folders if entry.is_dir() else files).setdefault(key, []).append(entry.name)
                if key.endswith(IMAGE_SUFFIXES):
                    files.setdefault(key.rpartition(".")[0], []).append(entry.name)
            self._listings[folder] = _Listing(files, folders, any(len(names) > 1 for names in files.values()))
        return self._listings[folder]


def _pick(names: Sequence[str], files: dict[str, list[str]], folder: str) -> str | None:
    for name in names:
        matches = files.get(folded(name), [])
        if len(matches) > 1 and name not in matches:
            raise ValueError(f"{name} could be {' or '.join(sorted(matches))} in {folder}. Remove one.")
        if matches:
            return name if name in matches else matches[0]
    return None


def images_of(written: dict[Path, str], source: Source, roots: Callable[[Path], list[Path]]) -> dict[Path, str]:
    """The image of each file that annotates one, given the name that it writes and where to look from its folder.

    That name goes stale when files are renamed or copied. So the image named like the file comes first, and
    one named like another annotation file is that file's.
    """
    stems_by_folder = defaultdict(set)
    for file in source.every_file:
        stems_by_folder[file.parent].add(folded(file.stem))
    files_by_folder = defaultdict(list)
    for file in written:
        files_by_folder[file.parent].append(file)

    found: dict[Path, str] = {}
    finder = None
    for folder, files in files_by_folder.items():
        if source.images:
            finder = ImageFinder([image_folder_for(folder, source.images, source.root)], [source.images], after=finder)
        else:
            finder = ImageFinder(roots(folder), after=finder)
        wanted = [_wanted(file, written[file], stems_by_folder[folder]) for file in files]
        with naming(folder):
            found |= zip(files, finder.paths(wanted), strict=True)
    return {file: found[file] for file in written}


def _wanted(file: Path, written: str, annotation_stems: set[str]) -> Wanted:
    folder, (name,), _ = Wanted.at(written)
    stem, dot, suffix = name.rpartition(".") if is_image(name) else (name, "", "")
    written_names = [name] if name and folded(stem) not in annotation_stems else []
    return Wanted(folder, (file.stem + dot + suffix, *written_names), file.stem)


def image_folder_for(folder: Path, images: Path, root: Path) -> Path:
    """Where the user's image folder keeps the images of a folder of annotations: in a like subfolder, or in itself."""
    parts = folder.parts[len(root.parts) - 1 :] if folder.is_relative_to(root) else folder.parts[-3:]
    plain = [part for part in parts if folded(part) not in _USUAL_FOLDERS]
    mirrored = ["images" if folded(part) in _USUAL_FOLDERS else part for part in parts]
    tails = [path[i:] for path in (mirrored, [*plain, "images"], plain) for i in range(len(path))]
    # The more of a path's own names a subfolder repeats, the likelier it is.
    tails.sort(key=lambda tail: (len(tail) - tail.count("images"), len(tail)), reverse=True)
    subfolders = (child(images, *tail) for tail in tails)
    return next((subfolder for subfolder in subfolders if subfolder.is_dir()), images)
