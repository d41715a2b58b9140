"""Telling our own output from a user's files: ours is never taken for input, and theirs is never replaced unasked."""

import hashlib
import os
import stat
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from .files import PathLike, replacing

GENERATOR = "pix2seq-tok"
HTML_MARK = f'<meta name="generator" content="{GENERATOR}">'

_PNG_MARK = b"tEXtSoftware\0" + GENERATOR.encode()
_JPEG_MARK = b"\xff\xfe" + (len(GENERATOR) + 2).to_bytes(2, "big") + GENERATOR.encode()  # a comment
_HEAD_BYTES = 512  # a mark stands this near the start of its file
_RUN_FILES = ("run.json", "tokenizer.json")


def save_picture(path: PathLike, picture: Any) -> None:
    """Write an RGB array or a PIL image as a PNG that `is_own_output` recognises."""
    from PIL import Image, PngImagePlugin

    mark = PngImagePlugin.PngInfo()
    mark.add_text("Software", GENERATOR)
    if not isinstance(picture, Image.Image):
        picture = Image.fromarray(picture)
    with replacing(path) as file:
        picture.save(file, "PNG", compress_level=3, pnginfo=mark)


def write_sealed_json(file: BinaryIO, pieces: Iterable[bytes]) -> None:
    """Write a JSON object, given without its closing brace, and end it with a checksum that any edit breaks."""
    checksum = hashlib.sha256()
    for piece in pieces:
        file.write(piece)
        checksum.update(piece)
    file.write(_seal(checksum))


def is_own_output(path: PathLike) -> bool:
    """Whether this is a run's folder, a picture or report that we drew, or a predicted map that nobody has edited.

    Whatever lists a folder passes over these. A path that the user names is read all the same.
    """
    name = os.fspath(path).lower()
    try:
        if name.endswith(".png") and _PNG_MARK in _head(Path(path)):
            return True
        if name.endswith((".jpg", ".jpeg")) and _JPEG_MARK in _head(Path(path)):
            return True
        if name.endswith(".html") and HTML_MARK.encode() in _head(Path(path)):
            return True
        if name.endswith(".geojson") and is_sealed(Path(path)):
            return True
        return all(Path(path, part).is_file() for part in _RUN_FILES)
    except OSError:
        return False


class Guard:
    """Refuses to write over an input and, without `overwrite`, over any file that may hold labels or images.

    An existing file is replaced unasked only if it is empty, `is_own_output`, or a list of scored COCO results.

    Args:
        inputs: What is being read: paths, iterables of paths, None, or datasets, which stand for their annotation
            files and their images. They are recognised under any name or link.
        overwrite: Whether files other than the inputs may be replaced.
    """

    def __init__(self, *inputs: Any, overwrite: bool = False) -> None:
        self._inputs = inputs
        self._overwrite = overwrite

    def check(self, *outputs: PathLike, replaceable: Callable[[Path], bool] | None = None) -> None:
        """Call this before the work starts. `replaceable` recognises the caller's own earlier output.

        Raises:
            ValueError: If an output is one of the inputs.
            FileExistsError: If an output exists and may be someone's work.
        """
        for output in outputs:
            path = Path(os.path.realpath(output))  # "new/../a.json" is a.json, once "new" is made
            identity = _identity(path)
            if identity is None:
                continue
            if identity in self._input_identities:
                raise ValueError(f"{output} is an input of this command. Write to another file.")
            if self._overwrite or _is_disposable(path) or (replaceable and replaceable(path)):
                continue
            raise FileExistsError(
                f"{output} exists, and may hold labels or images. Write elsewhere, or pass overwrite=True."
            )

    @cached_property
    def _input_identities(self) -> set[tuple[int, int] | None]:
        paths: list[PathLike] = []
        for given in self._inputs:
            if isinstance(given, str | os.PathLike):
                paths.append(given)
            elif hasattr(given, "image_paths"):
                paths += [*given.source_files, *given.image_paths]
            elif given is not None:
                paths += given
        return {_identity(Path(path)) for path in paths}


class _ScoredResult(msgspec.Struct):
    image_id: int | float | str
    score: float


def _is_disposable(path: Path) -> bool:
    head = _head(path)
    if not head or is_own_output(path):
        return True
    if not head.startswith(b"["):
        return False
    try:
        msgspec.json.decode(path.read_bytes(), type=list[_ScoredResult])
    except (ValueError, msgspec.DecodeError, RecursionError):
        return False
    return True


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)


def _seal(checksum: Any) -> bytes:
    return f',"unedited":"{GENERATOR} {checksum.hexdigest()[:16]}"}}\n'.encode()


def is_sealed(path: Path) -> bool:
    """Whether `write_sealed_json` wrote the file, and nobody has edited it since."""
    seal_length = len(_seal(hashlib.sha256()))
    body_length = max(path.stat().st_size - seal_length, 0)
    with path.open("rb") as file:
        file.seek(body_length)
        ending = file.read()
        if GENERATOR.encode() not in ending:
            return False
        file.seek(0)
        return ending == _seal(hashlib.sha256(file.read(body_length)))


def _identity(path: Path) -> tuple[int, int] | None:
    """What all the names of a regular file share. Anything else has None."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None
