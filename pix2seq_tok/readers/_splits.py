"""The names of splits."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from .._base.names import folded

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
    plain = [usual(name) or name for name in written]
    return [short if plain.count(short) == 1 else name for name, short in zip(written, plain, strict=True)]


def choose(split: str, known: Collection[str], place: Path) -> str:
    """The dataset's own spelling of a split."""
    for spell in (str, folded, lambda name: usual(name) or name):
        for name in known:
            if spell(name) == spell(split):
                return name
    raise no_such_split(place, split, names_of(known))


def no_such_split(place: Path, split: str, known: Sequence[str]) -> ValueError:
    remedy = f"It has: {', '.join(known)}." if known else "It has no splits: leave split out."
    return ValueError(f"{place}: there is no split {split!r}. {remedy}")


def split_path(path: Path, root: Path) -> str:
    """The part of a path that may name a split. The root may be one, as val2017 is, but test_data is not."""
    return "/".join(path.parts[len(root.parts) - bool(usual(root.name.rstrip("0123456789"))) :])


def split_paths(files: Sequence[Path], root: Path) -> dict[Path, str]:
    """Where folders name splits, a file that is called test.xml is in its folder's."""
    folders = {folder: split_path(folder, root) for folder in {file.parent for file in files}}
    if any(map(split_named, folders.values())):
        return {file: folders[file.parent] for file in files}
    return {file: f"{folders[file.parent]}/{file.stem}" for file in files}


def splits_in(places: Collection[str]) -> list[str]:
    return sorted({name for place in set(places) if (name := split_named(place))})


def in_split(places: dict[Path, str], root: Path, split: str, known: Sequence[str] = ()) -> list[Path]:
    """The files whose place names the split."""
    word, plain = re.compile(rf"(?<![a-z0-9]){re.escape(split.lower())}(?![a-z0-9])"), usual(split)
    chosen = [
        f for f, place in places.items() if (split_named(place) == plain if plain else word.search(place.lower()))
    ]
    if not chosen:
        raise no_such_split(root, split, known or splits_in(places.values()))
    return chosen
