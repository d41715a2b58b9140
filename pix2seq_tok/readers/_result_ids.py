"""Which of the ground truth's images and classes a model's results mean."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from .._base.names import Names
from ..columns import Annotations, Id, plain_id
from ._coco_file import Annotation, Category, Image
from ._files import parts_of
from ._yolo_layout import is_label

_FOLDERS_ABOVE = 4  # how far above a dataset's files the folder that was predicted may be
# Ultralytics writes COCO's own ids for a dataset of COCO's 80 classes.
_COCO_IDS = [number for number in range(1, 91) if number not in (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)]


class Result(Annotation, gc=False):
    """`id` is set to the result's position in the file."""

    category_name: Any = None  # from `predict`
    file_name: Any = None  # from Ultralytics, as is `rbox`
    rbox: Any = None

    def error(self, message: str) -> ValueError:
        return ValueError(f"result {self.id}, of image {self.image_id}: {message}.")


def without_unlabelled_images(results: list[Result], truth: Annotations) -> list[Result]:
    """`predict` gives an image that is in no dataset its path for an id, and names each class.

    Those on the truth's images get its ids. Those on the other images of a partly labelled folder are left out.
    """
    known_ids = set(map(plain_id, truth.image_ids))
    named = [result for result in results if result.category_name is not None and isinstance(result.image_id, str)]
    loose = [result for result in named if plain_id(result.image_id) not in known_ids]
    if not loose:
        return results
    row_of_path = {path: row for row, path in enumerate(truth.image_paths)}
    files = [*truth.source_files[:1], *truth.image_paths[:1]]
    folders = {folder for file in files for folder in file.parents[:_FOLDERS_ABOVE]}
    rows_by_name = defaultdict(list)
    for path, row in row_of_path.items():
        rows_by_name[path.name].append(row)

    unlabelled = set()
    true_ids = {}
    for written in {str(result.image_id) for result in loose}:
        parts = tuple(parts_of(written)) or ("",)
        rows = [row for row in rows_by_name[parts[-1]] if truth.image_paths[row].parts[-len(parts) :] == parts]
        others = [folder / written for folder in folders if folder / written not in row_of_path]
        # Where some results have the dataset's ids, `predict` knew the dataset, and these images are not in it.
        if len(loose) < len(results) or any(map(Path.is_file, others)):
            unlabelled.add(written)
        elif len(rows) == 1:
            true_ids[written] = truth.image_ids[rows[0]]
    for result in loose:
        if result.image_id in true_ids:
            result.image_id = true_ids[str(result.image_id)]
            result.category_id = truth.category_ids[truth.label_of(str(result.category_name))]
    if unlabelled:
        warnings.warn(f"Left out the results of {len(unlabelled)} images that have no labels.", stacklevel=4)
    return [result for result in results if result.image_id not in unlabelled]


def image_rows(results: list[Result], images: list[Image], truth: Annotations) -> dict[Any, int]:
    """The truth's row for each image id that the results use.

    A file name counts before an id, since another file may number the same images its own way.
    """
    by_id = {plain_id(image_id): row for row, image_id in enumerate(truth.image_ids)}
    by_name = unique([path.name for path in truth.image_paths])
    names = {plain_id(image.id): image.file_name for image in images}
    names |= {plain_id(result.image_id): result.file_name for result in results if isinstance(result.file_name, str)}
    names = {image_id: PureWindowsPath(name or "").name for image_id, name in names.items()}
    name_counts = Counter(names.values())
    by_id |= {own: by_name[name] for own, name in names.items() if name in by_name and name_counts[name] == 1}

    used = {result.image_id: plain_id(result.image_id) for result in results}
    # Ultralytics takes a file's stem for its id, and other programs take its name.
    by_stem = unique([plain_id(path.stem) for path in truth.image_paths])
    for table in by_id, by_stem, by_name:
        if all(image_id in table for image_id in used.values()):
            return {written: table[image_id] for written, image_id in used.items()}
    stranger = next(result for result in results if used[result.image_id] not in by_id)
    raise ValueError(
        f"result {stranger.id} has the image_id {stranger.image_id!r}, which the ground truth does not. "
        "Use the dataset that was predicted, with the same split=NAME."
    )


def unique(keys: Sequence[Any]) -> dict[Any, int]:
    counts = Counter(keys)
    return {key: row for row, key in enumerate(keys) if counts[key] == 1}


def labels_by_id(
    results: list[Result],
    categories: list[Category],
    truth: Annotations,
    first_class: int | None,
    row_of_id: dict[Any, int],
) -> dict[Id, int]:
    """The truth's label for each category id that the results may use."""
    ids: Sequence[Id] = [plain_id(category_id) for category_id in truth.category_ids]
    if first_class is not None:
        ids = range(first_class, first_class + len(ids))
    elif not categories and results and truth.source_files and is_label(truth.source_files[0]):
        ids = _ids_for_yolo(results, ids, truth, row_of_id)
    label_of_id = {category_id: label for label, category_id in enumerate(ids)}
    return label_of_id | _labels_by_name(results, categories, truth, label_of_id)


def _labels_by_name(
    results: list[Result], categories: list[Category], truth: Annotations, label_of_id: dict[Id, int]
) -> dict[Id, int]:
    """A class that has only a number for its name, on either side, goes by its id."""
    names = Names(truth.class_names)
    used = {plain_id(result.category_id) for result in results}
    found = {}
    for category in categories:
        category_id = plain_id(category.id)
        name = str(category.name)
        true_name = truth.class_names[label_of_id[category_id]] if category_id in label_of_id else ""
        if category.name is None or name in (true_name, str(category_id), "object"):
            continue
        label = names.index(name)
        if label >= 0:
            found[category_id] = label
        elif category_id in used and not true_name.isdecimal() and true_name != "object":
            raise ValueError(f"it has objects of the class {name!r}, and the truth does not. Rename or remove them.")
    return found


def _ids_for_yolo(
    results: list[Result], ids: Sequence[Id], truth: Annotations, row_of_id: dict[Any, int]
) -> Sequence[Id]:
    """A YOLO dataset counts its classes from 0. Ultralytics' validator once did too, and now counts them from 1."""
    used = {plain_id(result.category_id) for result in results}
    from_one = range(1, len(ids) + 1)
    is_ours = any(result.area is not None for result in results)
    if is_ours or 0 in used or list(ids) != list(range(len(ids))):
        return ids
    if not used <= set(from_one):
        return _COCO_IDS if len(ids) == len(_COCO_IDS) else ids
    # Only versions that count from 1 write file_name.
    if len(ids) in used or any(result.file_name for result in results):
        return from_one
    offsets = _class_offsets(results, truth, row_of_id)
    if offsets[1] > offsets[0]:
        raise ValueError(
            "its classes seem to count from 1, as Ultralytics' do, and the dataset's count from 0. "
            "Say which it is with first_class=1 or first_class=0."
        )
    return ids


def _class_offsets(results: list[Result], truth: Annotations, row_of_id: dict[Any, int]) -> Counter[int]:
    """Count by how much each result's category id exceeds the label of the true object with the nearest centre."""
    by_row = defaultdict(list)
    for result in results:
        by_row[row_of_id[result.image_id]].append(result)
    offsets: Counter[int] = Counter()
    for row, own in by_row.items():
        objects = truth[row]
        if not len(objects) or objects.boxes is None or objects.labels is None:
            continue
        true_centres = (objects.boxes[:, :2] + objects.boxes[:, 2:]) / 2
        for result in own:
            if result.bbox and len(result.bbox) == 4:
                centre = np.add(result.bbox[:2], np.divide(result.bbox[2:], 2))
            else:
                centre = np.resize(result.rbox or 0.0, 2)
            nearest = np.abs(true_centres - centre).sum(axis=1).argmin()
            offsets[int(result.category_id) - int(objects.labels[nearest])] += 1
    return offsets
