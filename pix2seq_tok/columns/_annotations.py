"""A dataset's annotations, as columns."""

import copy
import dataclasses
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from .._base import ragged
from .._base.checks import MAX_VOCAB, Bools, Floats, Ints
from .._base.images import Image, as_rgb
from .._base.names import SEVERAL, UNKNOWN, Names
from .._base.seeds import SPLIT, as_seeds, draw, shuffle
from ._batch import Batch, from_images
from ._column import Column
from ._images import ImageSource
from ._objects import Objects
from ._plain import Categories, Difficult, FileAreas, RleMasks
from ._rings import Rings
from ._skeleton import Skeleton
from ._store import schema_for

if TYPE_CHECKING:
    from typing_extensions import Self

Id = int | str

_FOR_SCORES = (FileAreas, Difficult, RleMasks)  # the columns that only `Annotations.ground_truth` shows
_NORMALIZED = [1, 1]  # the size of objects that fit any image


def plain_id(written: int | float | str) -> Id:
    """7, 7.0 and "7" are one id."""
    if isinstance(written, float):
        return int(written) if written.is_integer() else str(written)
    return int(written) if isinstance(written, str) and re.fullmatch(r"\s*-?\d+\s*", written) else written


class Annotations(Batch):
    """A dataset. `annotations[i]` is the `Objects` of an image, and `annotations.image(i)` is its pixels.

    A slice, indices or a mask select images, and give a dataset again. Everything that a loader worker reads is in a
    few arrays, so forked workers share it.

    Attributes:
        image_ids: Each image's id in the files.
        class_names: The name of each label. Labels count from 0.
        category_ids: The id of each label in the files.
        skeleton: The joints' names, limbs and sides, where there are joints.
        value_names: For each further column of categories, the names of its values.
        left_out: How many things the files hold and the dataset does not, by reason.
        source_files: The annotation files that were read.
        read_from: The path and the folder of images, if every split was read. A selection of images has None.
        split_from: The same, if one split was read.
    """

    read_from: tuple[Path, Path | None] | None = None
    split_from: tuple[Path, Path | None] | None = None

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
        crowds: Batch | bytes | None = None,
        difficult: Bools | None = None,
        masks: Sequence[bytes] | None = None,
        sources: Sequence[Path] = (),
        value_names: dict[str, list[str]] | None = None,
    ) -> None:
        """For readers, whose columns are valid already. `from_objects` is the way to a dataset of your own.

        `rows` are the offsets: image i has the objects from `rows[i]` up to `rows[i + 1]`. `areas`, `difficult` and
        `masks` have one entry an object, and become the columns that only `ground_truth` shows.
        """
        self.image_ids = image_ids
        self.class_names = class_names
        self.category_ids = category_ids
        self.skeleton = skeleton
        self.value_names = value_names or {}
        self.left_out = {reason: count for reason, count in (left_out or {}).items() if count}
        self.source_files = list(sources)
        self._images = ImageSource.of(paths)
        self._set_objects(columns | _score_columns(areas, difficult, masks), rows, sizes)
        self._crowd_regions = _crowd_batch(crowds, sizes) if isinstance(crowds, bytes) else crowds

    @staticmethod
    def from_objects(
        objects: Iterable[Objects],
        *,
        images: Sequence[Any] | None = None,
        class_names: Sequence[str] | None = None,
        skeleton: Skeleton | None = None,
    ) -> "Annotations":
        """A dataset from one `Objects` an image, which goes wherever one that was read goes.

        Image ids count from 0, and a category's id is its label.

        Args:
            objects: One `Objects` an image, all with the same columns.
            images: Paths, or arrays, tensors or PIL images, which are fetched from the sequence only when needed.
            class_names: By default a class is named by its label. With names, objects that have only texts get labels.
            skeleton: By default the joints are named by their numbers.

        Raises:
            ValueError: If the objects do not fit the images, the names or the skeleton.

        >>> Annotations.from_objects([Objects(points=[[2, 7]], labels=[1], width=9, height=9)] * 5).split(0.2)[0]
        Annotations(4 images, 4 objects with points, 2 classes)
        """
        batch = from_images(objects)
        typed = batch.typed_columns()
        names = _class_names(typed, class_names)
        result = Annotations(
            columns=typed,
            rows=batch.offsets,
            sizes=batch.sizes,
            paths=[f"image_{i:05}.png" for i in range(len(batch))],
            image_ids=list(range(len(batch))),
            class_names=names,
            category_ids=list(range(len(names))),
            skeleton=_skeleton(typed, skeleton),
        )
        if images is None:
            result._images = dataclasses.replace(result._images, pixels=())
        else:
            result._set_images(images)
        return result

    def with_objects(
        self,
        objects: Iterable[Objects],
        *,
        images: Sequence[Any] | None = None,
        image_ids: Sequence[Id] | None = None,
        crowds: Iterable[Objects] | None = None,
    ) -> "Self":
        """The same images, ids and names with other objects, such as predictions or corrected labels.

        Args:
            objects: One `Objects` an image, in that image's pixels. Where the dataset has labels and the objects have
                only texts, the texts must be class names, and give the labels.
            images: Other pixels, as `from_objects` takes them. The objects may then have any size.
            image_ids: Other ids.
            crowds: One `Objects` of crowd regions an image, such as `self.crowds`. By default there are none.

        Raises:
            ValueError: If the objects do not fit the images in number or size, or a label has no class.
        """
        batch = from_images(objects)
        crowd_regions = None if crowds is None else from_images(crowds)
        for name, given in (("Objects", batch), ("image_ids", image_ids), ("crowds", crowd_regions)):
            if given is not None and len(given) != len(self):
                raise ValueError(f"Got {len(given)} {name} for {len(self)} images. Pass one for each image, in order.")
        if images is None:
            self._check_sizes(batch.sizes)

        typed = batch.typed_columns()
        if "labels" in typed:
            _class_names(typed, self.class_names)
        elif "texts" in typed and "labels" in self.column_types:
            typed["labels"] = Categories([self.label_of(text) for text in typed["texts"].values])

        result = copy.copy(self)
        result._set_objects(typed, batch.offsets, batch.sizes)
        result._crowd_regions = crowd_regions
        result.image_ids = list(self.image_ids if image_ids is None else image_ids)
        result.skeleton = _skeleton(typed, self.skeleton)
        if images is not None:
            result._set_images(images)
        return result

    def split(self, share: float, *, seed: int = 0) -> tuple["Self", "Self"]:
        """The rest, and a seeded `share` of the images that is held out. Each has an image or more, in order.

        The repeats of an image stay on one side.

        Raises:
            ValueError: If the share is not between 0 and 1, or there are fewer than two different images.
        """
        identities = self._images.identities()
        count = int(identities.max(initial=-1)) + 1
        if not 0 < share < 1 or count < 2:
            raise ValueError(f"A split needs a share between 0 and 1, and two images; got {share} and {count}.")
        order = np.arange(count)
        shuffle(order, np.uint64(draw(as_seeds([seed], 1)[0], SPLIT)))
        held_out_count = min(max(round(share * count), 1), count - 1)
        held_out = np.isin(identities, order[:held_out_count])
        return self._select(np.flatnonzero(~held_out)), self._select(np.flatnonzero(held_out))

    def label_of(self, name: str) -> int:
        """The label of the class with this name. Case and surrounding spaces matter only to tell classes apart.

        Raises:
            ValueError: If no class has the name, or several do.
        """
        if name == "" and len(self.class_names) == 1:  # the only class needs no name
            return 0
        label = _lookup(tuple(self.class_names)).index(name)
        if label == SEVERAL:
            raise ValueError(f"Several of the dataset's classes are called {name!r}. Give labels in place of names.")
        if label == UNKNOWN:
            raise ValueError(f"The dataset has no class {name!r}. Its classes are {self.class_names!r:.200}.")
        return label

    @property
    def ground_truth(self) -> Batch:
        """The same objects with the columns that only scores need, where the files have them.

        These are `file_areas`, `difficult` and `rle_masks`.
        """
        return Batch(self.typed_columns() | self._score_columns, self.offsets, self.sizes)

    @property
    def crowds(self) -> Batch:
        """Each image's crowd regions, which are no objects to learn, and in which a prediction is no false alarm."""
        return _crowd_batch(b"[]", self.sizes) if self._crowd_regions is None else self._crowd_regions

    @property
    def on_disk(self) -> bool:
        """Whether the images are the files at `image_paths`, and not arrays, crops or absent."""
        return self._images.pixels is None

    @cached_property
    def image_paths(self) -> list[Path]:
        """Where each image is or, if it was not found, where it was first looked for."""
        return [self._images.path(i) for i in range(len(self))]

    def image_path(self, index: int) -> Path:
        """One of `image_paths`, without building the list."""
        return self._images.path(self._row(index))

    def image_source(self, index: int) -> Any:
        """The image as it was given: a path, an array, a tensor or a PIL image."""
        return self._images.fetch(self._row(index))

    def image(self, index: int) -> Image:
        """The (H, W, 3) RGB pixels: uint8, or for a 16-bit file float32 in [0, 1].

        Raises:
            FileNotFoundError: If the image is missing.
            ValueError: If it has another size than its annotation says.
        """
        row = self._row(index)
        source = self.image_source(row)
        pixels = as_rgb(source)
        if not isinstance(source, str | os.PathLike):
            pixels = pixels.copy()  # it may be the caller's own array
        height, width = pixels.shape[:2]
        stated = self.sizes[row].tolist()
        if [width, height] != np.rint(stated).tolist() and stated != _NORMALIZED:
            turned = " once turned as its EXIF tag says" if [height, width] == stated and self.on_disk else ""
            raise ValueError(
                f"The image {self.image_path(row)} is {width}x{height}{turned}, but its annotation says "
                f"{stated[0]:g}x{stated[1]:g}. Use the image that was annotated, or correct the size."
            )
        return pixels

    def __repr__(self) -> str:
        held = ", ".join(name for name in self.column_types if name != "labels")
        text = f"{len(self)} images, {self.offsets[-1]} objects with {held}, {len(self.class_names)} classes"
        if self.left_out:
            text += "; left out: " + ", ".join(f"{count} {reason}" for reason, count in self.left_out.items())
        return f"Annotations({text})"

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state if "_images" in state else _migrated(state))

    def _set_objects(self, columns: Mapping[str, Any], offsets: Ints, sizes: Floats) -> None:
        self._score_columns = {name: column for name, column in columns.items() if isinstance(column, _FOR_SCORES)}
        shown = {name: column for name, column in columns.items() if name not in self._score_columns}
        Batch.__init__(self, shown, offsets, sizes)

    def _set_images(self, images: Sequence[Any]) -> None:
        self._images = self._images.with_pixels(list(images) if isinstance(images, Iterator) else images)
        self.__dict__.pop("image_paths", None)

    def _check_sizes(self, sizes: Floats) -> None:
        differs = (sizes != self.sizes).any(axis=1) & (self.sizes != _NORMALIZED).any(axis=1)
        if differs.any():
            row = int(differs.argmax())
            raise ValueError(
                "image {} is {:g}x{:g}, but its objects are for {:g}x{:g}. Map them back with Augment.restore or "
                "Objects.resized.".format(self.image_ids[row], *self.sizes[row], *sizes[row])
            )

    def _select(self, rows: Ints) -> "Self":
        """`left_out` stays that of the files."""
        result = super()._select(rows)
        result.__dict__.pop("image_paths", None)
        result._images = self._images.take(rows)
        result.read_from = None  # whoever selects images has made a split of their own
        result.split_from = None
        chosen = ragged.take(self.offsets, rows)[0]
        result._score_columns = {name: column.take(chosen) for name, column in self._score_columns.items()}
        result._crowd_regions = None if self._crowd_regions is None else self._crowd_regions._select(rows)

        # An image that is chosen again needs an id of its own, for results to tell the two apart.
        seen: Counter[int] = Counter()
        result.image_ids = []
        for row in rows.tolist():
            seen[row] += 1
            result.image_ids.append(self.image_ids[row] if seen[row] == 1 else f"{self.image_ids[row]}#{seen[row]}")
        return result


@lru_cache(maxsize=4)
def _lookup(class_names: tuple[str, ...]) -> Names:
    return Names(class_names)


def _score_columns(areas: Floats | None, difficult: Bools | None, masks: Sequence[bytes] | None) -> dict[str, Column]:
    columns: dict[str, Column] = {}
    if areas is not None:
        columns["file_areas"] = FileAreas.wrap(areas)
    if difficult is not None:
        columns["difficult"] = Difficult.wrap(difficult)
    if masks is not None:
        columns["rle_masks"] = RleMasks.wrap(list(masks))
    return columns


def _crowd_batch(document: bytes, sizes: Floats) -> Batch:
    """From JSON records as COCO's, whose `image_id` is an image's index and whose `category_id` is a label."""
    records = sorted(msgspec.json.decode(document), key=lambda record: record["image_id"])
    rings: list[Floats] = []
    ring_counts = []
    masks = []
    for record in records:
        segmentation = record["segmentation"]
        masks.append(msgspec.json.encode(segmentation) if isinstance(segmentation, dict) else b"")
        flat_rings = segmentation if isinstance(segmentation, list) else []
        own = [ring for ring in flat_rings if isinstance(ring, list) and len(ring) >= 6 and len(ring) % 2 == 0]
        rings += [np.array(ring, np.float64).reshape(-1, 2) for ring in own]
        ring_counts.append(len(own))
    polygons = Rings.of(rings, ring_counts)

    boxes = polygons.boxes()
    for i, record in enumerate(records):
        if len(record["bbox"] or ()) == 4:
            x, y, width, height = record["bbox"]
            boxes[i] = x, y, x + width, y + height
    columns = {
        "boxes": boxes,
        "polygons": polygons,
        "labels": np.array([record["category_id"] for record in records], np.int64),
        **_score_columns(np.array([record["area"] for record in records], np.float64), None, masks),
    }
    image_indices = np.array([record["image_id"] for record in records], np.int64)
    return Batch(columns, ragged.offsets(np.bincount(image_indices, minlength=len(sizes))), sizes)


def _migrated(state: dict[str, Any]) -> dict[str, Any]:
    """The state of a dataset that was pickled before version 0.2."""
    state = dict(state)
    if "_schema" not in state:  # the first release had only built-in columns
        state["_schema"], state["_columns"] = schema_for(state["_columns"])
        state["value_names"] = {}
    origins = state.pop("_origins", None)
    if origins is None:
        origins = np.arange(len(state["_sizes"]))
    state["_images"] = ImageSource(state.pop("_paths"), state.pop("_path_bounds"), origins, state.pop("_pixels", None))
    state["_score_columns"] = _score_columns(*(state.pop(name, None) for name in ("_areas", "_difficult", "_masks")))
    state["_crowd_regions"] = _crowd_batch(state.pop("_crowds"), state["_sizes"])
    state["source_files"] = list(state.pop("_sources", ()))
    return state


def _skeleton(typed: Mapping[str, Any], given: Skeleton | None) -> Skeleton | None:
    if "keypoints" not in typed:
        return given
    count = typed["keypoints"].values.shape[1]
    if given is None:
        return Skeleton(tuple(map(str, range(count))))
    if len(given.names) != count and len(typed["keypoints"]):
        raise ValueError(f"The skeleton has {len(given.names)} joints, but the objects have {count}.")
    return given


def _class_names(typed: dict[str, Any], given: Sequence[str] | None) -> list[str]:
    """Labels are added to `typed` where its texts are the given names."""
    listed = [] if given is None else list(given)
    if isinstance(given, str | Mapping | set | frozenset) or not all(isinstance(name, str) for name in listed):
        raise ValueError(f"class_names must be a list of strings, in the order of the labels; got {given!r:.60}.")
    names = None if given is None else [str(name) for name in listed]
    if "labels" not in typed and "texts" in typed and names is not None:
        labels = {name: label for label, name in enumerate(names)}
        unknown = set(typed["texts"].values) - labels.keys()
        if unknown:
            raise ValueError(f"The text {min(unknown)!r} is not one of class_names. Add it, or give labels.")
        typed["labels"] = Categories([labels[text] for text in typed["texts"].values])
    if "labels" not in typed:
        return ["object"] if names is None else names
    count = int(typed["labels"].values.max(initial=0)) + 1
    if len(typed["labels"]) and count > (MAX_VOCAB if names is None else len(names)):
        raise ValueError(f"Label {count - 1} has no name. Number the classes from 0, and give class_names for all.")
    return [str(label) for label in range(count)] if names is None else names
