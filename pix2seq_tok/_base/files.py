"""The one way to write a file: a write that fails or is interrupted never replaces a good file."""

import errno
import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

PathLike = str | os.PathLike[str]

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def is_stream(path: Path) -> bool:
    """Whether the path is a pipe or a device, such as /dev/stdout, which can be written to but not replaced."""
    return path.exists() and not path.is_file() and not path.is_dir()


def path_as_text(path: PathLike) -> str:
    """A path for a JSON or CSV file: with forward slashes, and with any bytes that are not UTF-8 spelt out."""
    return os.fsencode(Path(path).as_posix()).decode("utf-8", "backslashreplace")


def write_bytes(path: PathLike, data: bytes) -> None:
    """Write a whole file, as `replacing` does."""
    with replacing(path) as file:
        file.write(data)


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """Open a partial file beside `path`, which takes its place only when the block has finished.

    Missing folders are made. A link keeps leading to its target, and a file keeps its permissions.

    Raises:
        OSError: If the file cannot be written. The message names it, and no partial file is left.
    """
    with replacing_all([path]) as [file]:
        yield file


@contextmanager
def replacing_all(paths: Sequence[PathLike]) -> Iterator[list[BinaryIO]]:
    """As `replacing`, for files that belong together: either all take their places, or none does."""
    partials: dict[Path, Path] = {}  # by target
    try:
        with _naming_a_full_disk(paths), ExitStack() as stack:
            files: list[BinaryIO] = []
            for path in map(Path, paths):
                if is_stream(path):
                    files.append(stack.enter_context(path.open("wb")))
                    continue
                target = _writable_target(path)
                if target in partials:
                    raise ValueError(f"Two of the files to write are {target}. Choose another name.")
                partials[target] = _temporary_name(target)
                files.append(stack.enter_context(_open_partial(partials[target], target)))
            yield files
        _move_into_place(partials)
    finally:
        for partial in partials.values():
            partial.unlink(missing_ok=True)


@contextmanager
def replacing_by_name(path: PathLike) -> Iterator[Path]:
    """As `replacing`, for a library that opens the file itself. The name that it is given has the same suffix."""
    target = _writable_target(Path(path))
    partial = _temporary_name(target, suffix=Path(path).suffix)
    try:
        with _naming_a_full_disk([path]), _open_partial(partial, target):
            yield partial
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def _naming_a_full_disk(paths: Sequence[PathLike]) -> Iterator[None]:
    """The system's own error names no file, or else the partial one."""
    try:
        yield
    except OSError as error:
        if error.errno not in _NO_ROOM or isinstance(error.__cause__, OSError):  # an inner block has named its file
            raise
        names = " and ".join(os.fspath(path) for path in paths)
        message = f"{names} could not be written: {error.strerror}. Free some space, or write elsewhere."
        raise OSError(error.errno, message) from error


def _writable_target(path: Path) -> Path:
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Give the name of the file to write.")
    target = Path(os.path.realpath(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    for needed in (target, target.parent):
        if needed.exists() and not os.access(needed, os.W_OK):
            raise PermissionError(f"{needed} is read-only. Change its permissions, or write elsewhere.")
    return target


def _temporary_name(target: Path, suffix: str = "") -> Path:
    return target.with_name(f".{target.name[:40]}.{os.urandom(6).hex()}.partial{suffix}")


@contextmanager
def _open_partial(partial: Path, target: Path) -> Iterator[BinaryIO]:
    with partial.open("xb") as file:
        if target.exists():
            old = target.stat()
            with suppress(OSError):  # not every file system has permissions, and not every user may give a file away
                partial.chmod(stat.S_IMODE(old.st_mode))
                if hasattr(os, "chown"):
                    os.chown(partial, old.st_uid, old.st_gid)
        yield file
        file.flush()
        os.fsync(file.fileno())


def _move_into_place(partials: dict[Path, Path]) -> None:
    """The last move decides. Until then the older files are kept aside, to be put back."""
    backups = []
    with ExitStack() as undo:
        for number, (target, partial) in enumerate(partials.items(), 1):
            if not target.exists():
                undo.callback(target.unlink, missing_ok=True)
            elif number < len(partials):
                backup = target.replace(_temporary_name(target))
                backups.append(backup)
                undo.callback(backup.replace, target)
            partial.replace(target)
        undo.pop_all()
    for backup in backups:
        backup.unlink()
