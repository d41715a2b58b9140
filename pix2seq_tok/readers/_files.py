"""Listing and opening a dataset's files, whatever their case and whichever machine wrote their paths."""

import mmap
import os
import re
from functools import lru_cache
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError

import yaml
from defusedxml import DefusedXmlException, ElementTree

from .._base.errors import naming
from .._base.files import PathLike
from .._base.names import folded
from .._base.outputs import is_own_output

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".avif", ".jp2", ".mpo")

_LABEL_SUFFIXES = (".txt", ".xml", ".json")  # never our own output, and too many to ask about
_HIDDEN = (".", "__MACOSX")  # what editors and archivers leave
_MAX_CHECKED_BYTES = 2**20  # a key further into a file is taken for the outer object's, as checking would be slow
_JSON_STRING = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*"')


def text_of(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig")


def lines_of(path: Path) -> list[str]:
    """Without blank ones, and without the spaces round each."""
    with naming(path):
        return [line.strip() for line in text_of(path).splitlines() if line.strip()]


def head_of(path: Path, size: int = 4096) -> bytes:
    """The first bytes after a BOM and blank lines. UTF-16 loses its zeros, to be recognised and not passed over."""
    with path.open("rb") as file:
        return file.read(size).replace(b"\0", b"").replace(b"\r", b"\n").lstrip(b"\xef\xbb\xbf\xff\xfe \t\n")


def parts_of(written: str) -> list[str]:
    """The parts of a path that any system may have written."""
    return [part for part in written.strip().replace("\\", "/").split("/") if part not in ("", ".")]


def is_image(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def entries(folder: Path | str) -> list[os.DirEntry[str]]:
    """What a folder holds, in order. One that is not there, or is closed as lost+found is, holds nothing."""
    try:
        with os.scandir(folder) as found:
            return sorted((entry for entry in found if not entry.name.startswith(_HIDDEN)), key=lambda e: e.name)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return []


@lru_cache(maxsize=64)
def spellings(folder: Path) -> dict[str, str]:
    """Kept for the length of one read, in which each of many folders may ask about their parent."""
    return {folded(entry.name): entry.name for entry in reversed(entries(folder))}


def child(folder: Path, *names: str) -> Path:
    """`folder / names...`, spelt as it is on disk if it is there."""
    for name in names:
        if not (folder / name).exists():
            name = spellings(folder).get(folded(name), name)
        folder = folder / name
    return folder


def find_images(folder: PathLike) -> list[Path]:
    """List the images in a folder at any depth, labelled or not, in the order of their names.

    Hidden files, the pictures that this library drew and the folders of its training runs are left out.

    Raises:
        NotADirectoryError: If there is no such folder.
    """
    if not Path(folder).is_dir():
        raise NotADirectoryError(f"{folder} is not a folder.")
    return files_below(Path(folder), images=True)


def images_in(folder: Path) -> list[Path]:
    """The user's images in the folder itself."""
    paths = [folder / entry.name for entry in entries(folder) if is_image(entry.name) and entry.is_file()]
    return [path for path in paths if not is_own_output(path)]


def files_below(folder: Path, *, images: bool, _above: tuple[Path, ...] = ()) -> list[Path]:
    """The user's images at any depth, or all the other files."""
    found = []
    above = (*_above, folder.resolve())
    for entry in entries(folder):
        path = folder / entry.name
        if entry.is_dir():
            links_back_up = entry.is_symlink() and any(parent.is_relative_to(path.resolve()) for parent in above)
            if not links_back_up and not is_own_output(path):
                found += files_below(path, images=images, _above=above)
        elif is_image(entry.name) == images and entry.is_file():
            is_ours = not entry.name.endswith(_LABEL_SUFFIXES) and is_own_output(path)
            if not is_ours:
                found.append(path)
    return found


def nearest(files: list[Path]) -> list[Path]:
    """Those in the fewest folders."""
    depth = min((len(file.parts) for file in files), default=0)
    return [file for file in files if len(file.parts) == depth]


def listed(files: list[Path], root: Path) -> str:
    """For a message."""
    return ", ".join(os.path.relpath(file, root) for file in files[:6]) + ", ..." * (len(files) > 6)


def is_json_with(file: Path, key: bytes) -> bool:
    """Whether one JSON object has the key, with a list of objects. It is not parsed, so this is quick at any size."""
    head = head_of(file) if file.suffix.lower() == ".json" else b""
    is_json_lines = re.search(rb"}\n+{", head)
    if not head.startswith(b"{") or is_json_lines:
        return False
    pattern = re.compile(rb'"%b"\s*:\s*\[\s*[{\]]' % key)
    depth = 0  # of braces, at `position`
    position = 0
    with file.open("rb") as opened, mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as data:
        while found := pattern.search(data, position + 1):
            if found.start() > _MAX_CHECKED_BYTES:
                return True
            outside_strings = _JSON_STRING.sub(b"", data[position : found.start()])
            depth += outside_strings.count(b"{") - outside_strings.count(b"}")
            position = found.start()
            if depth == 1:
                return True
    return False


def parse_yaml(file: Path) -> Any:
    try:
        # BaseLoader builds only strings, lists and dicts, so a class called "no" or "010" keeps its name.
        return yaml.load(text_of(file), yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise ValueError(f"it is not valid YAML: {' '.join(str(error).split())}") from None


def parse_xml(file: Path) -> Element:
    try:
        # From bytes, so that the parser follows the file's own declaration of its encoding.
        root: Element = ElementTree.fromstring(file.read_bytes().lstrip())
    except DefusedXmlException:
        raise ValueError("it declares an XML entity, and those are never resolved. Write the text out.") from None
    except (ParseError, LookupError) as error:
        raise ValueError(f"it is not well-formed XML: {error}.") from None
    return root
