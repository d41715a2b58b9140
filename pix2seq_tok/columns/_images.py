"""Where a dataset's images are."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from .._base import ragged
from .._base.checks import Ints


@dataclass(frozen=True, eq=False)
class ImageSource:
    """A path for each image and, where the pixels are not those of the files, a sequence that gives them.

    The paths are one string of bytes, because forked loader workers would each copy a list of strings.
    """

    packed_paths: bytes
    path_offsets: Ints
    origins: Ints  # each image's index before any selection, and so in `pixels`
    pixels: Sequence[Any] | None = None  # empty for a dataset that has no images at all

    @staticmethod
    def of(paths: Sequence[str | Path], pixels: Sequence[Any] | None = None) -> "ImageSource":
        encoded = [os.fsencode(path) for path in paths]
        offsets = ragged.offsets([len(path) for path in encoded])
        return ImageSource(b"".join(encoded), offsets, np.arange(len(paths)), pixels)

    def path(self, index: int) -> Path:
        return Path(os.fsdecode(self.packed_paths[self.path_offsets[index] : self.path_offsets[index + 1]]))

    def fetch(self, index: int) -> Any:
        """The image as it was given: a path, an array, a tensor or a PIL image."""
        if self.pixels is None:
            return self.path(index)
        if not len(self.pixels):
            raise FileNotFoundError("This dataset has no images. Pass images= to Annotations.from_objects.")
        return self.pixels[int(self.origins[index])]

    def take(self, indices: Ints) -> "ImageSource":
        chosen = ImageSource.of([self.path(index) for index in indices.tolist()], self.pixels)
        return replace(chosen, origins=self.origins[indices])

    def with_pixels(self, images: Sequence[Any]) -> "ImageSource":
        """With other images, one for each path. A list of files replaces the paths."""
        count = len(self.origins)
        if isinstance(images, str | os.PathLike) or len(images) != count:
            raise ValueError(f"images must hold one path or array for each of the {count} images.")
        # A lazy sequence is not looked into, since it would have to load an image to show its type.
        lazy = isinstance(images, Sequence) and not isinstance(images, list | tuple)
        if not lazy and all(isinstance(image, str | os.PathLike) for image in images):
            return ImageSource.of([Path(image).absolute() for image in images])
        return replace(self, origins=np.arange(count), pixels=images)

    def identities(self) -> Ints:
        """A number for each image, which its repeats share. They count up in the order of first appearance."""
        keys = self.origins.tolist() if self.pixels is not None else map(self.path, range(len(self.origins)))
        numbers: dict[Any, int] = {}
        return np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int64)
