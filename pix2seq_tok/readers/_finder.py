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

_ROLES = ("annotations", "labels", "images", "jpegimages")


class Wanted(NamedTuple):
    """A folder as an annotation writes it, and the names that the file may have, the likeliest first."""

    folder: str
    names: tuple[str, ...]
    stem: str = ""  # last, an image of this name with any extension

    @classmethod
    def at(cls, written: str, other_name: str = "") -> "Wanted":
        folder, _, name = written.strip().replace("\\", "/").rpartition("/")
        return cls(folder, (name, other_name) if other_name else (name,))


class _Listing(NamedTuple):
    files: dict[str, list[str]]  # by folded name; an image also by its name without the extension
    folders: dict[str, list[str]]
    twins: bool  # whether any name fits several files


class ImageFinder:
    """Looks below some roots, and below `others` if those hold nothing.

    Files that were written with one folder are taken from one folder: the one that holds most of them. The
    start of a written path may be another machine's, and is dropped as far as is needed to find that folder.
    """

    def __init__(self, roots: Sequence[Path], others: Sequence[Path] = (), *, after: "ImageFinder | None" = None):
        self._tiers = [list(dict.fromkeys(map(str, tier))) for tier in (roots, others) if tier]
        self._listings: dict[str, _Listing] = after._listings if after else {}

    def find(self, written: str) -> str | None:
        return self.find_all([Wanted.at(written)])[0]

    def find_all(self, wanted: Sequence[Wanted]) -> list[str | None]:
        return [path if there else None for path, there in self._locate(wanted)]

    def paths(self, wanted: Sequence[Wanted]) -> list[str]:
        """Where each file is, or else where it should be."""
        return [path for path, _ in self._locate(wanted)]

    def _locate(self, wanted: Sequence[Wanted]) -> list[tuple[str, bool]]:
        rows = defaultdict(list)
        for row, one in enumerate(wanted):
            rows[one.folder].append(row)
        found = [("", False)] * len(wanted)
        claims: dict[str, dict[str, int]] = defaultdict(dict)
        for written, chosen in rows.items():
            folder, dropped = self._folder(
                written, {folded(n) for row in chosen for n in (*wanted[row].names, wanted[row].stem)}
            )
            files = self._listing(folder).files
            # Where photos have masks of the same name, an absent photo's mask would pass for it.
            loose = not self._listing(folder).twins
            for row in chosen:
                name = _pick((*wanted[row].names, wanted[row].stem * loose), files, folder) if files else None
                found[row] = folder + os.sep + (name or wanted[row].names[0]), name is not None
                if name:
                    claims[found[row][0]]["/".join(parts_of(written))] = dropped
        # cam1/7.jpg and cam2/7.jpg are two images. One file goes to the path that fits it best, or to neither.
        disputed = {path: claim for path, claim in claims.items() if len(claim) > 1}
        for row, (path, _) in enumerate(found if disputed else []):
            if path in disputed:
                parts = parts_of(wanted[row].folder)
                own = disputed[path]["/".join(parts)]
                if own and sum(dropped <= own for dropped in disputed[path].values()) > 1:
                    found[row] = str(Path(self._tiers[0][0], *parts, wanted[row].names[0])), False
        return found

    def _folder(self, written: str, names: set[str]) -> tuple[str, int]:
        """The folder, and how many parts were dropped to find it."""
        parts = parts_of(written)
        if Path(written).is_absolute() and not names.isdisjoint(self._listing(written).files):
            return os.path.normpath(written), 0
        for dropped in range(len(parts) + 1):
            tiers = [[place for root in tier if (place := self._below(root, parts[dropped:]))] for tier in self._tiers]
            for places in tiers:
                held = [len(self._listing(place).files.keys() & names) for place in places]
                if any(held):
                    return places[held.index(max(held))], dropped
            # The folder is there and its files are not. Namesakes further up are other files.
            if dropped < len(parts) and any(not self._listing(place).folders for tier in tiers for place in tier):
                break
        return str(Path(self._tiers[0][0], *parts)), 0

    def _below(self, folder: str, parts: list[str]) -> str | None:
        for part in parts:
            if part != ".." and not part.startswith("."):
                if not (matches := self._listing(folder).folders.get(folded(part))):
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
    stems, files = defaultdict(set), defaultdict(list)
    for file in source.every_file:
        stems[file.parent].add(folded(file.stem))
    for file in written:
        files[file.parent].append(file)
    found: dict[Path, str] = {}
    finder = None
    for folder, some in files.items():
        places = places_in(source.images, folder, source.root)[:1] if source.images else roots(folder)
        finder = ImageFinder(places, [source.images] if source.images else [], after=finder)
        with naming(folder):
            found |= zip(some, finder.paths([_wanted(f, written[f], stems[folder]) for f in some]), strict=True)
    return {file: found[file] for file in written}


def _wanted(file: Path, written: str, stems: set[str]) -> Wanted:
    folder, (name,), _ = Wanted.at(written)
    stem, dot, suffix = name.rpartition(".") if is_image(name) else (name, "", "")
    stated = [name] if name and folded(stem) not in stems else []
    return Wanted(folder, (file.stem + dot + suffix, *stated), file.stem)


def _fit(tail: list[str]) -> tuple[int, int]:
    return sum(part != "images" for part in tail), len(tail)


def places_in(images: Path, folder: Path, root: Path) -> list[Path]:
    """Where the user's image folder may keep the images of a folder of annotations, the likeliest first."""
    parts = folder.parts[len(root.parts) - 1 :] if folder.is_relative_to(root) else folder.parts[-3:]
    plain = [part for part in parts if folded(part) not in _ROLES]
    mirrored = ["images" if folded(part) in _ROLES else part for part in parts]
    tails = sorted(
        (spelt[i:] for spelt in (mirrored, [*plain, "images"], plain) for i in range(len(spelt))),
        key=_fit,
        reverse=True,
    )
    return [*(place for tail in tails if (place := child(images, *tail)).is_dir()), images]
