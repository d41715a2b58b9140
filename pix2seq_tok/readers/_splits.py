"""The names of splits."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from .._base.names import folded

ALL = "all"  # as a split's name, it asks for every image with no split held out
_SPLIT = re.compile(r"(?<![a-z])(trainval|train|val|test)(?:ing|id|idation)?(?![a-z])")


def split_named(name: str) -> str | None:
    """The split that a name or path mentions last: "val" for "valid" and for "instances_val2017.json"."""
    mentions = _SPLIT.findall(name.lower())
    return mentions[-1] if mentions else None


def usual(name: str) -> str | None:
    """Which of the usual splits this whole name is a spelling of."""
    spelling = _SPLIT.fullmatch(name.lower())
    return spelling[1] if spelling else None


def names_of(written: Collection[str]) -> list[str]:
    """Splits as `readers.splits` gives them: "Validation" is "val", unless another is too."""
    short_names = [usual(name) or name for name in written]
    pairs = zip(written, short_names, strict=True)
    return [short if short_names.count(short) == 1 else name for name, short in pairs]


def choose(split: str, known: Collection[str], dataset: Path) -> str:
    """The dataset's own spelling of a split."""
    for spell in (str, folded, lambda name: usual(name) or name):
        for name in known:
            if spell(name) == spell(split):
                return name
    raise _no_such_split(dataset, split, names_of(known))


def split_path(path: Path, root: Path) -> str:
    """The part of a path that may name a split. The root may be one, as val2017 is, but test_data is not."""
    root_is_split = usual(root.name.rstrip("0123456789")) is not None
    return "/".join(path.parts[len(root.parts) - root_is_split :])


def split_paths(files: Sequence[Path], root: Path) -> dict[Path, str]:
    """That part of each file's path. Where folders name splits, a file that is called test.xml is in its folder's."""
    folders = {folder: split_path(folder, root) for folder in {file.parent for file in files}}
    if any(map(split_named, folders.values())):
        return {file: folders[file.parent] for file in files}
    return {file: f"{folders[file.parent]}/{file.stem}" for file in files}


def splits_in(paths: Collection[str]) -> list[str]:
    return sorted(set(filter(None, map(split_named, set(paths)))))


def in_split(paths: dict[Path, str], root: Path, split: str, known: Sequence[str] = ()) -> list[Path]:
    """The files whose part of a path names the split."""
    if usual(split):
        chosen = [file for file, path in paths.items() if split_named(path) == usual(split)]
    else:
        word = re.compile(rf"(?<![a-z0-9]){re.escape(split.lower())}(?![a-z0-9])")
        chosen = [file for file, path in paths.items() if word.search(path.lower())]
    if not chosen:
        raise _no_such_split(root, split, known or splits_in(paths.values()))
    return chosen


def _no_such_split(dataset: Path, split: str, known: Sequence[str]) -> ValueError:
    remedy = f"It has: {', '.join(known)}." if known else "It has no splits: leave split out."
    return ValueError(f"{dataset}: there is no split {split!r}. {remedy}")
