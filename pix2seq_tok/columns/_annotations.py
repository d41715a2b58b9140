"""A dataset's annotations, as columns."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from .._base import ragged
from .._base.checks import MAX_VOCAB, Bools, Floats, Ints
from .._base.images import Image, as_rgb, read_image
from .._base.seeds import SPLIT, as_seeds, draw, shuffle
from ._batch import Batch, from_images
from ._objects import Objects
from ._plain import Categories
from ._skeleton import Skeleton
from ._store import schema_for

if TYPE_CHECKING:
    from typing_extensions import Self

Id = int | str


def plain_id(written: int | float | str) -> Id:
    """7, 7.0 and "7" are one id."""
    if isinstance(written, float):
        return int(written) if written.is_integer() else str(written)
    return int(written) if isinstance(written, str) and re.fullmatch(r"\s*-?\d+\s*", written) else written


class Annotations(Batch):
    """One `Objects` an image: `len(annotations)`, `annotations[i]`, and `annotations.image(i)` for its pixels.

    Labels count from 0 and index `class_names` and `category_ids`, the ids in the file; `value_names` names the
    codes of further categories in the same way. `left_out` counts, by reason, what the files hold and this does not.
    A slice, indices or a mask select images, and give a dataset again. Everything that a loader worker reads is in a
    few arrays, so forked workers share it.
    """

    # For scores, one entry an object: whether it may be missed, and its run-length mask as JSON, or b"".
    _difficult: Bools | None = None
    _masks: Sequence[bytes] | None = None
    _sources: Sequence[Path] = ()  # the files that were read, which no command may overwrite
    _pixels: Sequence[Any] | None = None  # the images, where they are in memory
    _origins: Ints | None = None  # after a selection: each image's place in the whole dataset

    def __init__(
        self,
        *,
        columns: dict[str, Any],
        rows: Ints,
        sizes: Floats,
        paths: Sequence[str],
        image_ids: list[Id],
        class_names: list[str],
        category_ids: list[Id],
        skeleton: Skeleton | None = None,
        left_out: dict[str, int] | None = None,
        areas: Floats | None = None,
        crowds: bytes = b"[]",
        difficult: Bools | None = None,
        masks: Sequence[bytes] | None = None,
        sources: Sequence[Path] = (),
        value_names: dict[str, list[str]] | None = None,
    ) -> None:
        self.image_ids, self.class_names, self.category_ids = image_ids, class_names, category_ids
        self.skeleton, self.value_names = skeleton, value_names or {}
        self.left_out = {reason: count for reason, count in (left_out or {}).items() if count}
        super().__init__(columns, rows, sizes)
        self._set_paths(paths)
        # COCO's AP needs the file's own areas, and the crowd regions: JSON, with rows and labels for ids.
        self._areas, self._crowds = areas, crowds
        self._difficult, self._masks, self._sources = difficult, masks, sources

    @staticmethod
    def from_objects(
        objects: Iterable[Objects],
        *,
        images: Sequence[Any] | None = None,
        class_names: Sequence[str] | None = None,
        skeleton: Skeleton | None = None,
    ) -> "Annotations":
        """A dataset from one `Objects` an image, which goes wherever one that was read goes.

        `images` are paths, or arrays, tensors or PIL images, which are fetched from the sequence only when needed.
        Without `class_names`, a class is named by its label. With them, objects that have only texts get labels.
        Image ids count from 0, and a category's id is its label.

        >>> Annotations.from_objects([Objects(points=[[2, 7]], labels=[1], width=9, height=9)] * 5).split(0.2)[0]
        Annotations(4 images, 4 objects with points, 2 classes)
        """
        batch = from_images(objects)
        typed, count = batch._typed(), len(batch)
        if isinstance(images, Iterator):
            images = list(images)
        if images is not None and (isinstance(images, str | os.PathLike) or len(images) != count):
            raise ValueError(f"images must hold one path or array for each of the {count} images.")
        names = _class_names(typed, class_names)
        if "keypoints" in typed:
            joints = typed["keypoints"].values.shape[1]
            skeleton = skeleton or Skeleton(tuple(map(str, range(joints))))
            if len(skeleton.names) != joints:
                raise ValueError(f"The skeleton has {len(skeleton.names)} joints, but the objects have {joints}.")
        on_disk = images is not None and all(isinstance(image, str | os.PathLike) for image in images)
        paths = [str(Path(path).absolute()) for path in images] if images is not None and on_disk else None
        result = Annotations(
            columns=typed,
            rows=batch._rows,
            sizes=batch._sizes,
            paths=paths or [f"image_{i:05}.png" for i in range(count)],
            image_ids=list(range(count)),
            class_names=names,
            category_ids=list(range(len(names))),
            skeleton=skeleton,
        )
        result._pixels = None if on_disk else () if images is None else images
        return result

    def split(self, share: float, *, seed: int = 0) -> tuple["Self", "Self"]:
        """The rest, and a seeded `share` of the images that is held out. Each has an image or more, in order."""
        if not 0 < share < 1 or len(self) < 2:
            raise ValueError(f"A split needs a share between 0 and 1, and two images; got {share} and {len(self)}.")
        order, count = np.arange(len(self)), min(max(round(share * len(self)), 1), len(self) - 1)
        shuffle(order, np.uint64(draw(as_seeds([seed], 1)[0], SPLIT)))
        return self._select(np.sort(order[count:])), self._select(np.sort(order[:count]))

    @cached_property
    def image_paths(self) -> list[Path]:
        """Where each image is or, if it was not found, where it was first looked for."""
        return [self._path(i) for i in range(len(self))]

    def image(self, index: int) -> Image:
        """The (H, W, 3) RGB pixels: uint8, or for a 16-bit file float32 in [0, 1]."""
        row = self._row(index)
        if self._pixels is not None and not len(self._pixels):
            raise FileNotFoundError("This dataset has no images. Pass images= to Annotations.from_objects.")
        source = self._path(row) if self._pixels is None else self._pixels[self._origin(row)]
        pixels = read_image(Path(source)) if isinstance(source, str | os.PathLike) else as_rgb(source).copy()
        (height, width), stated = pixels.shape[:2], self._sizes[row].tolist()
        if [width, height] != np.rint(stated).tolist() and stated != [1, 1]:  # normalized objects fit any image
            turned = " once turned as its EXIF tag says" if [height, width] == stated and self._pixels is None else ""
            raise ValueError(
                f"The image {self._path(row)} is {width}x{height}{turned}, but its annotation says "
                f"{stated[0]:g}x{stated[1]:g}. Use the image that was annotated, or correct the size."
            )
        return pixels

    def __repr__(self) -> str:
        held = [name for name in self._schema if name != "labels"]
        left_out = ", ".join(f"{count} {reason}" for reason, count in self.left_out.items())
        return (
            f"Annotations({len(self)} images, {self._rows[-1]} objects with {', '.join(held)}, "
            f"{len(self.class_names)} classes{left_out and '; left out: '}{left_out})"
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        if "_schema" not in state:  # pickled by the first release
            (self._schema, self._columns), self.value_names = schema_for(self._columns), {}

    def _select(self, rows: Ints) -> "Self":
        """`left_out` stays that of the files."""
        result, chosen, listed = super()._select(rows), ragged.take(self._rows, rows)[0], rows.tolist()
        result.__dict__.pop("image_paths", None)
        result._set_paths([self._path(row) for row in listed])
        result._origins = rows if self._origins is None else self._origins[rows]
        result._areas = None if self._areas is None else self._areas[chosen]
        result._difficult = None if self._difficult is None else self._difficult[chosen]
        result._masks = None if self._masks is None else [self._masks[i] for i in chosen.tolist()]
        crowds: dict[int, list[Any]] = {}
        for crowd in msgspec.json.decode(self._crowds):
            crowds.setdefault(crowd["image_id"], []).append(crowd)
        result._crowds = msgspec.json.encode(
            [crowd | {"image_id": new} for new, old in enumerate(listed) for crowd in crowds.get(old, ())]
        )
        seen: Counter[int] = Counter()
        result.image_ids = []
        for row in listed:  # an image that is chosen again needs an id of its own, for results to tell them apart
            seen[row] += 1
            result.image_ids.append(self.image_ids[row] if seen[row] == 1 else f"{self.image_ids[row]}#{seen[row]}")
        return result

    def _origin(self, row: int) -> int:
        return row if self._origins is None else int(self._origins[row])

    def _set_paths(self, paths: Sequence[str | Path]) -> None:
        encoded = [os.fsencode(path) for path in paths]
        self._paths, self._path_bounds = b"".join(encoded), ragged.offsets([len(path) for path in encoded])

    def _path(self, row: int) -> Path:
        return Path(os.fsdecode(self._paths[self._path_bounds[row] : self._path_bounds[row + 1]]))


def _class_names(typed: dict[str, Any], given: Sequence[str] | None) -> list[str]:
    """Labels are added to `typed` where its texts are the given names."""
    listed = [] if given is None else list(given)
    if isinstance(given, str | Mapping | set | frozenset) or not all(isinstance(name, str) for name in listed):
        raise ValueError(f"class_names must be a list of strings, in the order of the labels; got {given!r:.60}.")
    names = None if given is None else [str(name) for name in listed]
    if "labels" not in typed and "texts" in typed and names is not None:
        labels = {name: label for label, name in enumerate(names)}
        if unknown := set(typed["texts"].values) - labels.keys():
            raise ValueError(f"The text {min(unknown)!r} is not one of class_names. Add it, or give labels.")
        typed["labels"] = Categories([labels[text] for text in typed["texts"].values])
    if "labels" not in typed:
        return ["object"] if names is None else names
    count = int(typed["labels"].values.max(initial=0)) + 1
    if count > (MAX_VOCAB if names is None else len(names)):
        raise ValueError(f"Label {count - 1} has no name. Number the classes from 0, and give class_names for all.")
    return [str(label) for label in range(count)] if names is None else names
