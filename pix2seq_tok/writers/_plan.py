"""The files of a dataset, gathered before any is written."""

import io
import os
import shutil
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from .._base.files import replacing, write_bytes
from .._base.images import to_uint8
from .._base.names import folded
from ..columns import Annotations, Geometry
from ..readers import is_image

_MAX_STEPS_UP = 2  # an image that is further away gets its absolute path
_BOX_TOLERANCE = 1  # pixels by which a box may differ from the one round its outline, and not count as lost


class Plan:
    """A format puts its files into `files`, and counts in `left_out` what it cannot hold.

    `splits` names each image's split, or holds None.
    """

    def __init__(self, annotations: Annotations, path: Path, splits: Sequence[str | None]) -> None:
        self.annotations = annotations
        self.objects = annotations.ground_truth  # with masks, areas and `difficult`
        self.path = path
        self.splits = splits
        self.files: dict[Path, bytes] = {}
        self.images: dict[Path, int] = {}  # the row of each image to copy or save
        self.left_out: Counter[str] = Counter()
        self.notes: list[str] = []

    @property
    def split_names(self) -> list[str]:
        return sorted(set(filter(None, self.splits)))

    def place_images(self, folder_of: Callable[[str | None], Path], rows: Sequence[int] | None = None) -> list[Path]:
        """Put the images into the folder of their split, under stems that differ. Return where each will be."""
        rows = range(len(self.annotations)) if rows is None else rows
        wanted = [folder_of(self.splits[row]) / self._file_name(row) for row in rows]
        counts = Counter((path.parent, folded(path.stem)) for path in wanted)
        taken = set(counts)
        targets = []
        for row, target in zip(rows, wanted, strict=True):
            source = self.annotations.image_paths[row]
            if counts[target.parent, folded(target.stem)] > 1:
                while (target.parent, folded(target.stem)) in taken:
                    target = target.with_stem(f"{target.stem}_{row}")
                taken.add((target.parent, folded(target.stem)))
            if not self._has_pixels(row):
                self.left_out["images that are not there"] += 1
            elif not (self._is_file(row) and target.exists() and target.samefile(source)):
                self.images[target] = row
            targets.append(target)
        return targets

    def refer_to_images(self, file: Path) -> list[str]:
        """Each image's path as `file` gives it. Images that have no file of their own are saved beside that."""
        paths = list(self.annotations.image_paths)
        unsaved = [
            row
            for row, path in enumerate(paths)
            if not (self._is_file(row) and _is_text(path)) and self._has_pixels(row)
        ]
        saved = self.place_images(lambda split: file.with_name(f"{file.stem}_images"), unsaved)
        for row, path in zip(unsaved, saved, strict=True):
            paths[row] = path
        return [path_from(file.parent, path) for path in paths]

    def count_all_but(self, kept: Collection[str]) -> None:
        """Count the crowd regions, and the objects that have a value in any other column."""
        self.left_out["crowd regions"] += int(self.annotations.crowds.offsets[-1])
        for name, column in self.objects.typed_columns().items():
            if name in (*kept, "labels", "file_areas", "spans"):
                continue
            if isinstance(column, Geometry) or name == "rle_masks":
                self.left_out[name.replace("rle_", "").replace("_", " ")] += int(column.present().sum())
            elif name in ("texts", "difficult", *self.annotations.value_names):
                self.left_out[f"values of {name!r}"] += sum(map(bool, column.values))
            else:
                count = (column.values >= 0).sum() if name == "track_ids" else len(column)
                self.left_out[f"values of {name!r}"] += int(count)

    def count_boxes_lost(self, box: Sequence[float], points: np.ndarray) -> None:
        """A format that holds only the (V, 2) points gives back the box round them."""
        extent = np.concatenate([points.min(axis=0), points.max(axis=0)])
        self.left_out["boxes that differ from their shape's"] += bool(np.abs(extent - box).max() > _BOX_TOLERANCE)

    def write_image(self, target: Path) -> None:
        """A file is copied as it is, and any other image is saved as a PNG."""
        row = self.images[target]
        if self._is_file(row):
            with self.annotations.image_paths[row].open("rb") as source, replacing(target) as file:
                shutil.copyfileobj(source, file)
            return
        from PIL import Image

        png = io.BytesIO()
        Image.fromarray(to_uint8(self.annotations.image(row))).save(png, "PNG", compress_level=3)
        write_bytes(target, png.getvalue())

    def _is_file(self, row: int) -> bool:
        """A LabelMe file may hold its image, and is then that image's path."""
        return self.annotations.on_disk and self.annotations.image_paths[row].suffix.lower() != ".json"

    def _has_pixels(self, row: int) -> bool:
        if self.annotations.on_disk:
            return self.annotations.image_paths[row].is_file()
        return self._has_images_in_memory

    @cached_property
    def _has_images_in_memory(self) -> bool:
        try:
            self.annotations.image(0)
        except FileNotFoundError:
            return False
        return True

    def _file_name(self, row: int) -> str:
        path = self.annotations.image_paths[row]
        name = path.name if self._is_file(row) else f"{path.stem}.png"
        name = os.fsencode(name).decode(errors="replace").lstrip(".")  # readers pass over hidden files
        return name if is_image(name) else f"{name}.png"


def path_from(folder: Path, path: Path) -> str:
    """A relative path is that of an image without a file, and stays as it is."""
    if not path.is_absolute():
        return path.as_posix()
    for steps, above in enumerate([folder, *folder.parents][: _MAX_STEPS_UP + 1]):
        if path.is_relative_to(above):
            return "../" * steps + path.relative_to(above).as_posix()
    return path.as_posix()


def _is_text(path: Path) -> bool:
    """A name's bytes need not be UTF-8, and a JSON file's must be."""
    return os.fsencode(path).decode(errors="replace") == str(path)
