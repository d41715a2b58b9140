"""The image that a line points to: the dataset's file, or a copy where a trainer would not see what was labelled."""

import os
from collections import Counter
from functools import cached_property
from pathlib import Path
from typing import Any

from ..._base.files import is_stream, replacing
from ..._base.image_files import ImageInfo, probe
from ..._base.images import to_uint8
from ..._base.outputs import GENERATOR, Guard, save_picture
from ...columns import Annotations

COPY_SUFFIX = ".png"  # added to the name of a copy that is neither a JPEG nor a PNG

_JPEG_SUFFIXES = (".jpg", ".jpeg")
_JPEG_QUALITY = 95


class ExportedImages:
    """Copies go in a folder beside `out`.

    Args:
        applies_exif: Whether the trainer turns an image as its EXIF tag says.
        needs_size: Whether the numbers fit only an image of the stated size, as pixels do.
    """

    def __init__(
        self, annotations: Annotations, out: Path, guard: Guard, *, applies_exif: bool, needs_size: bool
    ) -> None:
        self._annotations = annotations
        self._out = out
        self._folder = out.with_name(f"{out.name.removesuffix('.jsonl')}_images")
        self._guard = guard
        self._applies_exif = applies_exif
        self._needs_size = needs_size
        self._copied: Counter[str] = Counter()  # by reason
        self._missing = 0
        self._unreadable: list[Path] = []

    def path_of(self, index: int) -> Path:
        """The absolute path of the image, after saving a copy if it needs one."""
        path = self._annotations.image_path(index)
        try:
            reason = self._reason_to_copy(index, path)
            if reason:
                pixels = to_uint8(path if self._annotations.on_disk else self._annotations.image(index))
                path = self._save(index, pixels, reason)
        except FileNotFoundError:
            self._missing += 1
        return absolute(path)

    def notes(self) -> list[str]:
        notes = [
            f"{count} images {reason}, so the lines point to plain copies in {self._folder}."
            for reason, count in self._copied.items()
        ]
        if self._missing:
            notes.append(f"{self._missing} images were not found. Say where they are with images=FOLDER.")
        if self._unreadable:
            notes.append(
                f"warning: {len(self._unreadable)} images, such as {self._unreadable[0].name}, cannot be opened. "
                "Save them as JPEG or PNG."
            )
        return notes

    def _reason_to_copy(self, index: int, path: Path) -> str | None:
        if not self._annotations.on_disk or path.suffix.lower() == ".json":
            return "have no file of their own"
        try:
            header = probe(path)
        except ValueError:  # no trainer passes over that in silence
            self._unreadable.append(path)
            return None
        self._check_size(index, header)
        if header.is_deep or header.is_raster:
            return "have more bits or bands than a trainer reads"
        if header.orientation != 1 and not self._applies_exif:
            return "have an EXIF turn, which a trainer may ignore"
        return None

    def _check_size(self, index: int, header: ImageInfo) -> None:
        """Fractions of a side also fit a smaller or larger copy of the image."""
        width, height = self._annotations.sizes[index].tolist()
        if (round(width), round(height)) == (header.width, header.height):
            return
        has_same_shape = abs(width * header.height - height * header.width) <= max(width, height)  # within a pixel
        if not self._needs_size and (has_same_shape or width == height == 1):
            return
        turned = " once turned as its EXIF tag says" if header.orientation != 1 else ""
        raise ValueError(
            f"The image {self._annotations.image_path(index)} is {header.width}x{header.height}{turned}, but its "
            f"annotation says {width:g}x{height:g}. Use the image that was annotated, or correct the size."
        )

    def _save(self, index: int, pixels: Any, reason: str) -> Path:
        from PIL import Image

        if is_stream(self._out):
            raise ValueError(f"Some images {reason}, and their copies cannot lie beside {self._out}. Write to a file.")
        target = self._folder / self._copy_names[index]
        if target.suffix.lower() not in (*_JPEG_SUFFIXES, COPY_SUFFIX):
            target = target.with_name(target.name + COPY_SUFFIX)
        self._guard.check(target)
        if target.suffix.lower() in _JPEG_SUFFIXES:
            with replacing(target) as file:
                Image.fromarray(pixels).save(file, "JPEG", quality=_JPEG_QUALITY, subsampling=0, comment=GENERATOR)
        else:
            save_picture(target, pixels)
        self._copied[reason] += 1
        return target

    @cached_property
    def _copy_names(self) -> list[Path]:
        """A copy keeps the ending of its image's path, by which a trainer's results are traced to the image."""
        paths = [absolute(path) for path in self._annotations.image_paths]
        if not self._annotations.on_disk and len(set(paths)) < len(paths):  # the crops of one image
            return [Path(f"{index}_{path.stem}{COPY_SUFFIX}") for index, path in enumerate(paths)]
        root = os.path.commonpath([path.parent for path in paths])
        return [path.relative_to(root) for path in paths]


def absolute(image: Path) -> Path:
    """An image that is itself a link keeps its name."""
    return image.parent.resolve() / image.name
