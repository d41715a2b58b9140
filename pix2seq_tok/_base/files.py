"""Writing files so that a run which fails or is interrupted never replaces a good one."""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

PathLike = str | os.PathLike[str]


def is_stream(path: Path) -> bool:
    """A pipe or a device, such as /dev/stdout: it can be written to, but not replaced."""
    return path.exists() and not path.is_file() and not path.is_dir()


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """Write beside `path`, and take its place only when the block has finished."""
    with replacing_all([path]) as [file]:
        yield file


@contextmanager
def replacing_all(paths: Sequence[PathLike]) -> Iterator[list[BinaryIO]]:
    """Files that belong together: either all take their places, or none does.

    A link keeps leading to its target, and a file keeps its permissions.
    """
    moves: dict[Path, Path] = {}
    try:
        with ExitStack() as stack:
            files: list[BinaryIO] = []
            for path in map(Path, paths):
                if is_stream(path):
                    files.append(stack.enter_context(path.open("wb")))
                    continue
                if (target := _target(path)) in moves:
                    raise ValueError(f"Two of the files to write are {target}. Choose another name.")
                moves[target] = _spare(target)
                files.append(stack.enter_context(_written(moves[target], target)))
            yield files
        _move(moves)
    finally:
        for partial in moves.values():
            partial.unlink(missing_ok=True)


def _target(path: Path) -> Path:
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Give the name of the file to write.")
    target = Path(os.path.realpath(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    for place in (target, target.parent):
        if place.exists() and not os.access(place, os.W_OK):
            raise PermissionError(f"{place} is read-only. Change its permissions, or write elsewhere.")
    return target


def _spare(target: Path) -> Path:
    return target.with_name(f".{target.name[:40]}.{os.urandom(6).hex()}.partial")


@contextmanager
def _written(partial: Path, target: Path) -> Iterator[BinaryIO]:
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


def _move(moves: dict[Path, Path]) -> None:
    """The last move decides. Until then the older files are kept aside, to be put back."""
    kept = []
    with ExitStack() as undo:
        for count, (target, partial) in enumerate(moves.items(), 1):
            if not target.exists():
                undo.callback(target.unlink, missing_ok=True)
            elif count < len(moves):
                kept.append(target.replace(_spare(target)))
                undo.callback(kept[-1].replace, target)
            partial.replace(target)
        undo.pop_all()
    for old in kept:
        old.unlink()
