"""Which images a user means by some files, folders or a dataset."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from .. import geo, readers
from .._base.files import PathLike, path_as_text
from ..columns import Annotations, Id
from ._video import is_video


@dataclass
class ImageList:
    """The images of `dataset` come first, in its order. Those after them have no labels."""

    paths: list[Path] = field(default_factory=list)
    ids: list[Id] = field(default_factory=list)
    dataset: Annotations | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def labelled_count(self) -> int:
        return 0 if self.dataset is None else len(self.dataset)

    def open(self, index: int, scaling: geo.Scaling | None) -> Any:
        """The pixels as a model takes them.

        Raises:
            ValueError: If the file cannot be read, or has another size than the dataset says.
        """
        image = geo.open_image(self.paths[index], scaling)
        if self.dataset is not None and index < self.labelled_count:
            width, height = np.rint(self.dataset.sizes[index])
            if image.shape[:2] != (height, width):
                raise ValueError(
                    f"The image {self.paths[index]} is {image.shape[1]}x{image.shape[0]}, but its annotation says "
                    f"{width:g}x{height:g}. Use the image that was annotated, or correct the size."
                )
        return image


def list_images(
    inputs: Sequence[Path], split: str | None, images: PathLike | None, masks: Literal["polygons"] | None = None
) -> ImageList:
    """List each image once. A folder means all its images, labelled or not, unless a split is chosen.

    An image of a dataset has its id there. Any other has its path for an id, from the folder if one was given.
    """
    for path in inputs:
        if not path.exists():
            raise FileNotFoundError(f"{path} does not exist.")
        if is_video(path):
            raise ValueError(f"{path} is a video, which `predict` takes only alone, and draws itself.")
    result = ImageList()
    only = inputs[0] if len(inputs) == 1 else None
    dataset_is_meant = split is not None or images is not None
    if only and only.is_dir() and not dataset_is_meant:
        result.dataset = _labels_in(only, masks, result.notes)
    elif only and (dataset_is_meant or not readers.is_image(only.name)):
        result.dataset = readers.read(only, split=split, images=images, masks=masks)
    elif dataset_is_meant:
        raise ValueError("A split or a folder of images can be chosen only for one dataset. Leave it out.")
    if result.dataset is not None:
        result.paths += result.dataset.image_paths
        result.ids += result.dataset.image_ids

    if result.dataset is None or (only and only.is_dir() and not dataset_is_meant):
        _add_files(result, inputs, root=only if only and only.is_dir() else None)
    if not result.paths:
        raise ValueError(f"There are no images in {inputs[0]}. For a video, give the file itself.")
    return result


def _labels_in(folder: Path, masks: Literal["polygons"] | None, notes: list[str]) -> Annotations | None:
    try:
        return readers.read(folder, masks=masks)
    except ValueError as error:
        if _has_labels(folder):
            notes.append(f"The labels in {folder} were not read, so each image's id is its path there. {error}")
        return None


def _has_labels(folder: Path) -> bool:
    try:
        readers.splits(folder)
    except ValueError:
        return False
    return True


def _add_files(result: ImageList, inputs: Sequence[Path], root: Path | None) -> None:
    seen = set(map(os.path.realpath, result.paths))
    for given in inputs:
        for path in readers.find_images(given) if given.is_dir() else [given]:
            real_path = os.path.realpath(path)
            if real_path not in seen:
                seen.add(real_path)
                result.paths.append(path)
                result.ids.append(path_as_text(path.relative_to(root) if root else path))
