"""YOLO datasets, as Ultralytics, Darknet and the tools that export for them lay them out."""

import re
from collections import Counter
from pathlib import Path

from .._base.errors import naming
from .._base.images import read_size
from .._base.names import folded
from ..columns import Annotations
from . import _dota, _unread
from ._collector import Collector
from ._files import entries, files_below, listed, nearest
from ._finder import ImageFinder
from ._source import Source
from ._splits import choose, in_split, names_of, split_named, split_paths, splits_in
from ._yolo_layout import Layout, Pair, Part, is_label, locate
from ._yolo_rows import instance_of, read_rows, refuse_poses
from ._yolo_settings import Settings, classes_of, is_names, is_settings, read_settings, skeleton_of


def recognises(file: Path) -> bool:
    return is_label(file) or is_settings(file)


def splits(source: Source) -> list[str]:
    dataset = _Dataset(source)
    if subsets := dataset.settings.subsets:
        return [name for name, key in zip(names_of(subsets), subsets, strict=True) if not dataset.absent([key])]
    return splits_in(dataset.split_paths(dataset.layout.part(dataset.home)).values())


def read(source: Source) -> Annotations:
    dataset = _Dataset(source)
    settings = dataset.settings
    pairs = dataset.pairs()
    name_files = dataset.name_files()
    classes = classes_of(settings, name_files)
    with naming(dataset.name):
        skeleton = skeleton_of(settings, classes)
    rows = {pair.label: read_rows(pair.label, classes, settings.kpt_shape) for pair in pairs if pair.labelled}
    every_row = [row for own in rows.values() for row in own]
    if not dataset.labels:
        _refuse_other_labels(dataset.home, pairs)
    if not skeleton and settings.task not in ("segment", "obb"):
        with naming(dataset.name):
            refuse_poses(every_row)
    oriented = not skeleton and settings.task != "segment" and all(len(row.values) == 8 for row in every_row)

    collector = Collector()
    for image, label, labelled in pairs:
        with naming(label if labelled else dataset.name):
            size = read_size(image)
        instances = [instance_of(row, size, bool(skeleton), oriented) for row in rows.get(label, [])]
        collector.add_image(image, str(image), size, instances)
    if every_row:
        unlabelled = {pair.image.parent for pair in pairs} - {pair.image.parent for pair in pairs if pair.labelled}
        collector.left_out["labels of image folders that have no label file"] = len(unlabelled)
    image_lists = [file for file in dataset.located.values() if file.is_file()]
    collector.source_files += [*dataset.labels, *name_files, *image_lists]
    return collector.finish(classes or _numbered_classes(collector.labels, dataset.labels - rows.keys()), skeleton)


def _numbered_classes(labels: list[int], other_files: set[Path]) -> dict[int, str]:
    """Up to the highest label of any split, so that the splits have the same classes."""
    others = [int(word) for file in other_files for word in re.findall(rb"(?m)^\s*(\d{1,4})\s", file.read_bytes())]
    return {label: str(label) for label in range(max([*labels, *others], default=-1) + 1)}


def _refuse_other_labels(home: Path, pairs: list[Pair]) -> None:
    """Many exports come with a data.yaml, whatever the form of their labels."""
    stems = {folded(pair.image.stem) for pair in pairs}
    files = [file for file in files_below(home, images=False) if not is_label(file) or _dota.recognises(file)]
    masks = [file for file in files_below(home, images=True) if re.search("mask|label|annot", folded(file.parent.name))]
    known_images = {pair.image for pair in pairs}
    namesakes = [file for file in files + masks if folded(file.stem) in stems and file not in known_images]
    if message := _unread.describe(namesakes or files):
        raise ValueError(message)
    if namesakes:
        raise ValueError(
            f"{home} has no YOLO label file, and {namesakes[0]} is named like an image. If it holds labels in a "
            "format that is read, pass the dataset's folder. Otherwise export them as COCO JSON or YOLO text."
        )


class _Dataset:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.labels = {file for file in source.every_file if file.suffix.lower() == ".txt"}
        if self.labels == {source.given}:
            raise ValueError(f"{source.given} is one label file. For YOLO, pass the dataset's folder or YAML.")
        files = [file for file in nearest(source.every_file) if file not in self.labels]
        source.left_out["settings in deeper folders"] += len(source.every_file) - len(self.labels) - len(files)
        files = [file for file in files if file.suffix.lower() != ".data"] or files
        if len(files) > 1:
            raise ValueError(f"{source.root} holds several datasets: {listed(files, source.root)}. Pass one of them.")
        self.name = files[0] if files else source.root  # for messages
        self.home = files[0].parent if files else source.root
        self.settings = read_settings(self.name) if files else Settings()
        self.located = locate(self.home, self.settings)
        if self.name.suffix.lower() == ".data" and not self.located:  # Darknet's lists are made before training
            self.settings.subsets = {}
        self.layout = Layout(self.home, self.settings, source.images)

    def absent(self, keys: list[str]) -> list[str]:
        return list(dict.fromkeys(e for key in keys for e in self.settings.subsets[key] if e not in self.located))

    def split_paths(self, part: Part) -> dict[Path, str]:
        return split_paths([*part.labels, *(pair.label for pair in part.pairs)], self.home)

    def pairs(self) -> list[Pair]:
        """Those of the split that was asked for. Label files that are no image's are counted."""
        own, others = self._stated_split() if self.settings.subsets else self._named_split()
        pairs = list(dict.fromkeys(pair for part in own for pair in part.pairs))
        read = {pair.label for pair in pairs if pair.labelled}
        held = {file for part in own for file in part.labels}
        self.labels |= read | held | others | self.layout.seen
        self.source.left_out["label files without an image"] += len(held - read)
        self.source.left_out["label files in no split"] += len(self.labels - read - held - others)
        self.source.left_out["listed images that are not there"] += sum(part.absent for part in own)
        if not pairs:
            looked = [str(self.source.images)] if self.source.images else self.absent(list(self.settings.subsets))
            raise ValueError(
                f"{self.name}: found no image{' in ' * bool(looked)}{', '.join(looked)}, and YOLO labels need each "
                "one's size. Pass images=FOLDER, with images named like the label files."
            )
        _refuse_sharing(pairs)
        return pairs

    def _stated_split(self) -> tuple[list[Part], set[Path]]:
        """The split's parts, and the label files of the other splits."""
        split = self.source.split
        subsets = self.settings.subsets
        keys = list(subsets) if split is None else [choose(split, subsets, self.name)]
        absent = self.absent(keys)
        if absent and split is not None:
            raise ValueError(f"{self.name}: its {keys[0]} is {absent[0]}, which is not there. Correct the path.")
        self.source.left_out["split folders that are not there"] += len(absent)
        parts = {path: self.layout.part(path) for path in set(self.located.values())}
        own = dict.fromkeys(self.located[entry] for key in keys for entry in subsets[key] if entry not in absent)
        return [parts.pop(path) for path in own], {file for part in parts.values() for file in part.labels}

    def _named_split(self) -> tuple[list[Part], set[Path]]:
        """The same, where only the names of folders or files tell the splits."""
        whole = self.layout.part(self.home)
        if self.source.split is None:
            return [whole], set()
        paths = self.split_paths(whole)
        kept = set(in_split(paths, self.home, self.source.split))
        own = Part([pair for pair in whole.pairs if pair.label in kept], whole.labels & kept)
        return [own], {file for file in whole.labels if split_named(paths[file])}

    def name_files(self) -> list[Path]:
        """Lists of class names: the one that the settings name, or else those from the labels' folders up."""
        names = self.settings.names
        named_file = ImageFinder([self.home]).find(names) if isinstance(names, str) else None
        if named_file:
            return [Path(named_file)]
        is_labels = [folder for folder in (self.home, self.home.parent) if folded(folder.name) == "labels"]
        top = is_labels[0].parent if is_labels else self.home
        folders = {file.parent for file in self.labels}
        folders = {above for folder in folders for above in (folder, *folder.parents) if above.is_relative_to(top)}
        files = (Path(entry) for folder in sorted({top, *folders}) for entry in entries(folder) if is_names(entry.name))
        lists = [file for file in files if file.is_file() and not is_label(file)]
        self.source.left_out["lists of class names that are not there"] += isinstance(names, str) and not lists
        return lists


def _refuse_sharing(pairs: list[Pair]) -> None:
    labels = Counter(pair.label for pair in pairs if pair.labelled)
    images = Counter(pair.image for pair in pairs)
    for image, label, _ in pairs:
        if labels[label] > 1:
            both = " or ".join(pair.image.name for pair in pairs if pair.label == label)
            raise ValueError(f"{label}: it could belong to {both}. Remove one.")
        if images[image] > 1:
            both = " and ".join(str(pair.label) for pair in pairs if pair.image == image)
            raise ValueError(f"{both} both fit {image}. Lay the images out in folders like the labels.")
