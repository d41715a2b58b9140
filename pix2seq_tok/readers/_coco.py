"""COCO datasets: their files, splits, images and categories."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from .._base import ragged
from ..columns._annotations import Annotations, Id, plain_id
from ..columns._skeleton import Skeleton, pairs_by_name
from ._coco_columns import Columns
from ._coco_file import Category, File, Image, parse
from ._files import child, is_json_with, listed, naming, nearest
from ._finder import ImageFinder, Wanted
from ._shapes import size_of
from ._source import Source
from ._splits import in_split, place_of, split_named


def recognises(file: Path) -> bool:
    return is_json_with(file, b"images")


def splits(source: Source) -> list[str]:
    return sorted({name for file in nearest(source.every_file) if (name := _split_of(file, source.root))})


def read(source: Source) -> Annotations:
    files, every_file = _chosen(source), nearest(source.every_file)
    source.left_out["COCO files in deeper folders"] += len(source.every_file) - len(every_file)
    documents = {file: parse(file, source.left_out) for file in files}
    categories = _categories(documents)
    images, columns = _Images(), Columns(list(categories), source.left_out, trace=bool(source.masks))
    for file, document in documents.items():
        for key in ("neg_category_ids", "not_exhaustive_category_ids"):
            source.left_out[f"values of {key!r}"] += sum(bool(getattr(image, key)) for image in document.images)
        with naming(file):
            rows = images.add(document.images, _finder(file, source.images), _split_of(file, source.root) or file.stem)
            columns.add(document.annotations, rows, images.sizes)
    if columns.attributes:  # their codes must agree with the other splits'
        for file in (file for file in every_file if file not in documents):
            columns.learn(parse(file, Counter()).annotations)

    whole, further = columns.finish()
    named = {tuple(map(str, category.keypoints)) for category in categories.values() if category.keypoints}
    source.left_out["lists of joint names that differ between classes"] += len(named) * (len(named) > 1)
    rows, areas = whole.pop("rows"), whole.pop("areas")
    return Annotations(
        columns=whole | further.columns,
        rows=ragged.offsets(np.bincount(rows, minlength=len(images.paths))),
        sizes=np.array(images.sizes, np.float64).reshape(-1, 2),
        paths=images.paths,
        image_ids=images.distinct_ids(),
        class_names=[category.name for category in categories.values()],
        category_ids=list(categories),
        skeleton=_skeleton(list(categories.values()), whole["keypoints"].shape[1]) if "keypoints" in whole else None,
        areas=areas,
        crowds=msgspec.json.encode(columns.crowds),
        difficult=further.difficult,
        masks=[columns.masks.get(row, b"") for row in range(len(rows))] if columns.masks else None,
        value_names=further.value_names,
    )


def _subset_of(file: Path) -> str | None:
    """COCO and CVAT name a file for its task and then for the folder of its images."""
    named = re.fullmatch(r"(?:instances|person_keypoints)_(.+)", file.stem)
    return named[1] if named else None


def _split_of(file: Path, root: Path) -> str | None:
    return split_named(place_of(file, root)) or _subset_of(file)


def _chosen(source: Source) -> list[Path]:
    files, root = nearest(source.every_file), source.root
    if source.split is not None:
        places = {file: place_of(file, root) for file in files}
        named = [file for file in files if _subset_of(file) == source.split]
        files = named or in_split(places, root, source.split, splits(source))
        source.left_out["annotation files in no split"] += sum(not _split_of(f, root) for f in places.keys() - files)
    names = [_split_of(file, root) for file in files]
    if len(files) > 1 and (None in names or len(set(names)) < len(names)):
        raise ValueError(f"{root} holds COCO files that are not one a split: {listed(files, root)}. Pass one of them.")
    return files


def _categories(documents: dict[Path, File]) -> dict[Id, Category]:
    found: dict[Id, Category] = {}
    for file, document in documents.items():
        used = () if document.categories else {annotation.category_id for annotation in document.annotations}
        for category in document.categories or map(Category, used):
            category.id = plain_id(category.id)
            category.name = str(category.id if category.name is None else category.name)
            if (known := found.setdefault(category.id, category)).name != category.name:
                raise ValueError(
                    f"{file}: category {category.id} is both {known.name!r} and {category.name!r}. "
                    "Give each its own id, or read one file at a time."
                )
    return dict(sorted(found.items(), key=lambda item: (isinstance(item[0], str), item[0])))


def _finder(file: Path, images: Path | None) -> ImageFinder:
    bases = [file.parent, file.parent.parent]
    roots = [images] if images else [r for b in bases for r in (b, child(b, "images"), child(b, "JPEGImages"))]
    # The images of instances_val2017.json are in val2017.
    names = list(filter(None, [_subset_of(file), file.stem.rpartition("_")[2], file.stem, split_named(file.stem)]))
    return ImageFinder([folder for root in roots for name in names if (folder := child(root, name)).is_dir()], roots)


class _Images:
    """The images of one or more files."""

    def __init__(self) -> None:
        self.paths: list[str] = []
        self.sizes: list[tuple[float, float]] = []
        self._ids: list[Id] = []
        self._splits: list[str] = []

    def add(self, images: list[Image], finder: ImageFinder, split: str) -> dict[Any, int]:
        """The row of each id."""
        rows: dict[Any, int] = {}
        for image, path in zip(images, finder.paths([Wanted.at(i.written_path()) for i in images]), strict=True):
            image_id, size = plain_id(image.id), size_of(path, image.width, image.height)
            if image_id not in rows:
                rows[image_id] = len(self.paths)
                self._ids.append(image_id)
                self._splits.append(split)
                self.paths.append(path)
                self.sizes.append(size)
            elif (self.paths[rows[image_id]], self.sizes[rows[image_id]]) != (path, size):
                raise ValueError(f"two different images have the id {image_id}. Give each its own.")
        return rows

    def distinct_ids(self) -> list[Id]:
        if len(set(self._ids)) == len(self._ids):
            return self._ids
        return [f"{split}/{i}" for split, i in zip(self._splits, self._ids, strict=True)]  # each counts from 1


def _skeleton(categories: list[Category], count: int) -> Skeleton:
    described = {tuple(map(str, c.keypoints)): c.skeleton or [] for c in categories if c.keypoints}
    if len(described) != 1 or len(next(iter(described))) != count:
        return Skeleton(tuple(map(str, range(count))))
    [(names, limbs)] = described.items()
    first = 0 if any(0 in limb for limb in limbs) else 1  # COCO counts joints from 1, and some tools from 0
    sound = tuple((a - first, b - first) for a, b in limbs if min(a, b) >= 0 and max(a, b) - first < count)
    return Skeleton(names, sound, pairs_by_name(names))
