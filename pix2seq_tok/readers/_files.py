"""Finding a dataset's files, whatever their case and whichever machine wrote their paths."""

import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp")

_SPLIT = re.compile(r"(?<![a-z])(trainval|train|val|test)(?:ing|id|idation)?(?![a-z])")


@contextmanager
def naming(place: Path | str) -> Iterator[None]:
    """Put the file or line in front of any complaint about it."""
    try:
        yield
    except UnicodeDecodeError as error:
        raise ValueError(f"{place}: it is not UTF-8 text (byte {error.start}). Save it as UTF-8.") from None
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from None


def text_of(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig")


def folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def parts_of(written: str) -> list[str]:
    """The parts of a path that any system may have written."""
    return [part for part in written.strip().replace("\\", "/").split("/") if part not in ("", ".")]


def children(folder: Path) -> list[Path]:
    """What a folder holds, without the hidden files that editors and archivers leave."""
    if not folder.is_dir():
        return []
    return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX")))


def child(folder: Path, *names: str) -> Path:
    """`folder / names...`, spelt as it is on disk if it is there."""
    for name in names:
        if not (folder / name).exists():
            name = next((path.name for path in children(folder) if folded(path.name) == folded(name)), name)
        folder = folder / name
    return folder


def files_below(folder: Path, suffixes: Sequence[str]) -> list[Path]:
    found = []
    for path in children(folder):
        if path.suffix.lower() in suffixes:
            found.append(path)
        elif path.is_dir() and not folder.resolve().is_relative_to(path.resolve()):  # a link may point back up
            found += files_below(path, suffixes)
    return found


def split_named(name: str) -> str | None:
    """The split that a name or path mentions last: "val" for "valid" and for "instances_val2017.json"."""
    mentions = _SPLIT.findall(name.lower())
    return mentions[-1] if mentions else None


def in_split(files: list[Path], root: Path, split: str | None) -> list[Path]:
    """The files whose path from `root` names the split."""
    if split is None:
        return files
    places = [str(file.relative_to(root.parent)) for file in files]
    word = re.compile(rf"(?<![a-z0-9]){re.escape(split.lower())}(?![a-z0-9])")
    plain = _SPLIT.fullmatch(split.lower())
    chosen = [
        file
        for file, place in zip(files, places, strict=True)
        if (split_named(place) == plain[1] if plain else word.search(place.lower()))
    ]
    if not chosen:
        raise no_such_split(root, split, sorted({name for place in places if (name := split_named(place))}))
    return chosen


def no_such_split(place: Path, split: str, known: Sequence[str]) -> ValueError:
    remedy = f"It has: {', '.join(known)}." if known else "It has no splits: leave split out."
    return ValueError(f"{place}: there is no split {split!r}. {remedy}")


class ImageFinder:
    """Looks for files by name in some folders, first to last, listing each folder once."""

    def __init__(self, folders: Sequence[Path]) -> None:
        self._roots = list(dict.fromkeys(folders))
        self._folders: dict[str, list[str]] = {}
        self._listings: dict[str, dict[str, list[str]]] = {}

    def find(self, written: str) -> str | None:
        """The file that an annotation means. Its folders may be stale, and its extension absent."""
        *folders, name = parts_of(written) or [""]
        key = "/".join(folders)
        if key not in self._folders:
            tails = [folders[i:] for i in range(len(folders) + 1)]
            places = [child(root, *tail) for tail in tails for root in self._roots]
            places = [Path(written).parent] * Path(written).is_absolute() + places
            self._folders[key] = [os.path.normpath(place) for place in places if place.is_dir()]
        for folder in self._folders[key]:
            matches = self._listing(folder).get(folded(name), [])
            if len(matches) > 1 and name not in matches:
                raise ValueError(f"{name} could be {' or '.join(sorted(matches))} in {folder}. Remove one.")
            if matches:
                return folder + os.sep + (name if name in matches else matches[0])
        return None

    def find_or_guess(self, written: str) -> str:
        return self.find(written) or os.sep.join([str(self._roots[0]), *parts_of(written)])  # noqa: PTH118 - speed

    def _listing(self, folder: str) -> dict[str, list[str]]:
        if folder not in self._listings:
            listing = self._listings[folder] = {}
            for name in os.listdir(folder):  # noqa: PTH208 - a Path for each of 100,000 images is slow
                key = folded(name)
                listing.setdefault(key, []).append(name)
                if key.endswith(IMAGE_SUFFIXES):
                    listing.setdefault(key.rpartition(".")[0], []).append(name)
        return self._listings[folder]
