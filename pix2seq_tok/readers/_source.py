"""What a reader is given."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from ._splits import in_split, split_named, split_paths, splits_in


@dataclass(frozen=True)
class Source:
    """A dataset to read, with the arguments of `readers.read`.

    `given` is the file or folder that was passed. `every_file` holds the annotation files that the reader
    recognised there, and `files` those of the split. Take class names from the first, so that a label means
    the same in each split. Count in `left_out`, by reason, whatever is not read.
    """

    given: Path
    every_file: list[Path]
    split: str | None = None
    images: Path | None = None
    masks: str | None = None
    left_out: Counter[str] = field(default_factory=Counter)
    class_property: str | None = None

    @cached_property
    def root(self) -> Path:
        """The folder that was passed, or the file's folder."""
        return self.given if self.given.is_dir() else self.given.parent

    @cached_property
    def files(self) -> list[Path]:
        """The files whose folder, or else whose name, mentions the split."""
        if self.split is None:
            return self.every_file
        paths = split_paths(self.every_file, self.root)
        chosen = in_split(paths, self.root, self.split)
        others = paths.keys() - set(chosen)
        self.left_out["annotation files in no split"] += sum(not split_named(paths[file]) for file in others)
        return chosen


def named_splits(source: Source) -> list[str]:
    return splits_in(split_paths(source.every_file, source.root).values())
