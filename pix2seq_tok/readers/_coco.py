"""COCO datasets: their files, splits, images and categories."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from .._base import ragged
from .._base.errors import naming
from ..columns import Annotations, Id, Skeleton, pairs_by_name, plain_id
from ._coco_columns import Columns
from ._coco_file import Category, File, Image, parse
from ._files import child, head_of, is_json_with, listed, nearest
from ._finder import ImageFinder, Wanted
from ._shapes import size_of
from ._source import Source
from ._splits import choose, in_split, split_named, split_path

_SPLITS_IN_INFO = re.compile(rb'"generator":\s*"pix2seq-tok",\s*"splits":\s*(\[[^\]]*\])')


def recognises(file: Path) -> bool:
    return is_json_with(file, b"images")


def splits(source: Source) -> list[str]:
    names = {_split_of(file, source.root) for file in nearest(source.every_file)}
    return _splits_inside(source) or sorted(filter(None, names))


def read(source: Source) -> Annotations:
    every_file = nearest(source.every_file)
    source.left_out["COCO files in deeper folders"] += len(source.every_file) - len(every_file)
    splits_inside = _splits_inside(source)
    files = every_file if splits_inside else _files_of_split(source)
    documents = {file: parse(file, source.left_out) for file in files}
    categories = _categories(documents)

    images = _Images()
    columns = Columns(list(categories), source.left_out, trace=bool(source.masks))
    for file, document in documents.items():
        for key in ("neg_category_ids", "not_exhaustive_category_ids"):
            source.left_out[f"values of {key!r}"] += sum(bool(getattr(image, key)) for image in document.images)
        with naming(file):
            split = _split_of(file, source.root) or file.stem
            row_of_id = images.add(document.images, _finder(file, source.images), split)
            columns.add(document.annotations, row_of_id, images.sizes)
        document.annotations.clear()  # they take more memory than the columns
    if columns.attributes:
        for file in every_file:
            if file not in documents:
                columns.note_other_split(parse(file, Counter()).annotations)

    parsed = columns.finish()
    skeleton = None
    if "keypoints" in parsed.columns:
        skeleton = _skeleton(list(categories.values()), parsed.columns["keypoints"].shape[1], source.left_out)
    result = Annotations(
        columns=parsed.columns,
        rows=ragged.offsets(np.bincount(parsed.image_rows, minlength=len(images.paths))),
        sizes=np.array(images.sizes, np.float64).reshape(-1, 2),
        paths=images.paths,
        image_ids=images.distinct_ids(),
        class_names=[category.name for category in categories.values()],
        category_ids=list(categories),
        skeleton=skeleton,
        areas=parsed.areas,
        crowds=msgspec.json.encode(columns.crowds) if columns.crowds else None,
        difficult=parsed.difficult,
        masks=parsed.masks,
        value_names=parsed.value_names,
    )
    if splits_inside and source.split is not None:
        wanted = choose(source.split, splits_inside, files[0])
        return result[[row for row, split in enumerate(images.own_splits) if split == wanted]]
    return result


def _splits_inside(source: Source) -> list[str]:
    """Those that `writers.convert` put into one file. It lists them at the start, where they are quick to find."""
    files = nearest(source.every_file)
    found = _SPLITS_IN_INFO.search(head_of(files[0])) if len(files) == 1 else None
    return msgspec.json.decode(found[1], type=list[str]) if found else []


def _subset_of(file: Path) -> str | None:
    """COCO and CVAT name a file for its task and then for the folder of its images."""
    named = re.fullmatch(r"(?:instances|person_keypoints)_(.+)", file.stem)
    return named[1] if named else None


def _split_of(file: Path, root: Path) -> str | None:
    return split_named(split_path(file, root)) or _subset_of(file)


def _files_of_split(source: Source) -> list[Path]:
    every_file = nearest(source.every_file)
    root = source.root
    files = every_file
    if source.split is not None:
        paths = {file: split_path(file, root) for file in every_file}
        named_exactly = [file for file in every_file if _subset_of(file) == source.split]
        files = named_exactly or in_split(paths, root, source.split, splits(source))
        others = [file for file in every_file if file not in files]
        source.left_out["annotation files in no split"] += sum(not _split_of(file, root) for file in others)
    names = [_split_of(file, root) for file in files]
    if len(files) > 1 and (None in names or len(set(names)) < len(names)):
        raise ValueError(f"{root} holds COCO files that are not one a split: {listed(files, root)}. Pass one of them.")
    return files


def _categories(documents: dict[Path, File]) -> dict[Id, Category]:
    """By their ids, in order. A file that lists none has those that its annotations use."""
    found: dict[Id, Category] = {}
    for file, document in documents.items():
        used_ids = () if document.categories else {annotation.category_id for annotation in document.annotations}
        for category in document.categories or map(Category, used_ids):
            category.id = plain_id(category.id)
            category.name = str(category.id if category.name is None else category.name)
            known = found.setdefault(category.id, category)
            if known.name != category.name:
                raise ValueError(
                    f"{file}: category {category.id} is both {known.name!r} and {category.name!r}. "
                    "Give each its own id, or read one file at a time."
                )
    return dict(sorted(found.items(), key=lambda item: (isinstance(item[0], str), item[0])))


def _finder(file: Path, images: Path | None) -> ImageFinder:
    if images:
        roots = [images]
    else:
        bases = [file.parent, file.parent.parent]
        roots = [root for base in bases for root in (base, child(base, "images"), child(base, "JPEGImages"))]
    # The images of instances_val2017.json are in val2017.
    names = list(filter(None, [_subset_of(file), file.stem.rpartition("_")[2], file.stem, split_named(file.stem)]))
    named_folders = [child(root, name) for root in roots for name in names]
    return ImageFinder([folder for folder in named_folders if folder.is_dir()], roots)


class _Images:
    """The images of one or more files."""

    def __init__(self) -> None:
        self.paths: list[str] = []
        self.sizes: list[tuple[float, float]] = []
        self.own_splits: list[Any] = []
        self._ids: list[Id] = []
        self._file_splits: list[str] = []

    def add(self, images: list[Image], finder: ImageFinder, split: str) -> dict[Any, int]:
        """Add one file's images, and return the row of each id."""
        row_of_id: dict[Any, int] = {}
        paths = finder.paths([Wanted.at(image.written_path()) for image in images])
        for image, path in zip(images, paths, strict=True):
            image_id = plain_id(image.id)
            size = size_of(path, image.width, image.height)
            if image_id in row_of_id:
                row = row_of_id[image_id]
                if (self.paths[row], self.sizes[row]) != (path, size):
                    raise ValueError(f"two different images have the id {image_id}. Give each its own.")
                continue
            row_of_id[image_id] = len(self.paths)
            self.paths.append(path)
            self.sizes.append(size)
            self.own_splits.append(image.split)
            self._ids.append(image_id)
            self._file_splits.append(split)
        return row_of_id

    def distinct_ids(self) -> list[Id]:
        """Each split's file may count from 1."""
        if len(set(self._ids)) == len(self._ids):
            return self._ids
        return [f"{split}/{image_id}" for split, image_id in zip(self._file_splits, self._ids, strict=True)]


def _skeleton(categories: list[Category], count: int, left_out: Counter[str]) -> Skeleton:
    """Joints are numbered unless the categories agree on one name for each."""
    described = {tuple(map(str, category.keypoints)): category for category in categories if category.keypoints}
    numbered = Skeleton(tuple(map(str, range(count))))
    if len(described) != 1:
        left_out["lists of joint names that differ between classes"] += len(described)
        return numbered
    [(names, category)] = described.items()
    if len(names) != count:
        left_out[f"joint names, as the objects have {count} joints"] += len(names)
        return numbered
    written_limbs = category.skeleton or []
    first = 0 if any(0 in limb for limb in written_limbs) else 1  # COCO counts joints from 1, and some tools from 0
    limbs = tuple((a - first, b - first) for a, b in written_limbs if min(a, b) >= 0 and max(a, b) - first < count)
    flip_pairs = pairs_by_name(names) if category.keypoint_flip_pairs is None else category.keypoint_flip_pairs
    return Skeleton(names, limbs, flip_pairs, category.keypoint_oks_sigmas)
