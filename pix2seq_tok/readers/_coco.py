"""COCO JSON."""

import struct
from collections import Counter
from collections.abc import Callable
from functools import lru_cache
from itertools import chain, repeat
from operator import attrgetter
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from .._base import ragged
from .._base.checks import Bools, Floats, Ints
from ..columns._annotations import Annotations, Id, plain_id
from ..columns._extent import joint_boxes
from ..columns._rings import Rings
from ..columns._skeleton import Skeleton, pairs_by_name
from ._collector import open_rings, size_of
from ._files import ImageFinder, child, naming, split_named, text_of

_WrittenId = int | float | str
_NULL = msgspec.Raw(b"null")
_CHUNK = 4096  # annotations whose numbers are Python floats at one time


class _Image(msgspec.Struct, gc=False):
    id: _WrittenId
    file_name: str | None = None
    width: float | None = None
    height: float | None = None


class _Category(msgspec.Struct):
    id: _WrittenId
    name: Any = None
    keypoints: list[Any] | None = None
    skeleton: list[tuple[int, int]] | None = None


class _Annotation(msgspec.Struct, gc=False):
    image_id: _WrittenId
    category_id: _WrittenId
    id: Any = None
    bbox: tuple[float, ...] | None = None
    area: float | None = None
    iscrowd: bool | float | None = None
    segmentation: msgspec.Raw = _NULL
    keypoints: msgspec.Raw = _NULL
    holes: list[msgspec.Raw] | None = None


class _File(msgspec.Struct):
    images: list[_Image]
    annotations: list[_Annotation] = []
    categories: list[_Category] = []


_parse = msgspec.json.Decoder(_File, strict=False).decode
_outline = msgspec.json.Decoder(list[list[float] | float] | dict[str, Any] | None, strict=False).decode
_numbers = msgspec.json.Decoder(list[float] | None, strict=False).decode


def read_coco(files: list[Path], images: Path | None) -> Annotations:
    """One file, or one for each split."""
    documents = []
    for file in files:
        with naming(file):
            documents.append(_parse(text_of(file)))
    return _gather(files, documents, images)


def read_if_coco(file: Path, images: Path | None) -> Annotations | None:
    """None unless the file has COCO's shape. This spares a large file a second parse to tell its format."""
    with naming(file):
        try:
            document = _parse(text_of(file))
        except msgspec.ValidationError:
            return None
    return _gather([file], [document], images)


def _gather(files: list[Path], documents: list[_File], images: Path | None) -> Annotations:
    categories = _categories(files, documents)
    dataset = _Dataset(categories)
    for file, document in zip(files, documents, strict=True):
        with naming(file):
            dataset.add(file, document, ImageFinder(_image_folders(file, images)))
    return dataset.finish()


def _categories(files: list[Path], documents: list[_File]) -> dict[Id, _Category]:
    found: dict[Id, _Category] = {}
    for file, document in zip(files, documents, strict=True):
        used = () if document.categories else {annotation.category_id for annotation in document.annotations}
        for category in document.categories or map(_Category, used):
            category.id = plain_id(category.id)
            category.name = str(category.id if category.name is None else category.name)
            if (known := found.setdefault(category.id, category)).name != category.name:
                raise ValueError(
                    f"{file}: category {category.id} is both {known.name!r} and {category.name!r}. "
                    "Give each its own id, or read one file at a time."
                )
    return dict(sorted(found.items(), key=lambda item: (isinstance(item[0], str), item[0])))


def _image_folders(file: Path, images: Path | None) -> list[Path]:
    # The images of instances_val2017.json are in val2017.
    names = [file.stem.rpartition("_")[2], file.stem, split_named(file.stem) or "."]
    if images:
        return [*(child(images, name) for name in names if child(images, name).is_dir()), images]
    bases = [file.parent, file.parent.parent]
    roots = [root for base in bases for root in (base, child(base, "images"), child(base, "JPEGImages"))]
    named = [folder for root in roots for name in names if (folder := child(root, name)).is_dir() and name != "."]
    return [*named, *roots]


class _Dataset:
    """The columns of one or more files, gathered a chunk of annotations at a time."""

    def __init__(self, categories: dict[Id, _Category]) -> None:
        self.categories = categories
        self.labels: dict[Any, int] = {category_id: label for label, category_id in enumerate(categories)}
        self.left_out: Counter[str] = Counter()
        self.image_ids: list[Id] = []
        self.sources: list[str] = []
        self.paths: list[str] = []
        self.sizes: list[tuple[float, float]] = []
        self.files: list[Path] = []
        self.crowds: list[dict[str, Any]] = []
        self.chunks: list[dict[str, Any]] = []

    def add(self, file: Path, document: _File, finder: ImageFinder) -> None:
        self.files.append(file)
        annotations = document.annotations
        rows = _look_up(annotations, "image_id", self._add_images(file, document.images, finder))
        order = np.argsort(rows, kind="stable")  # cheaper than sorting vertices
        for start in range(0, len(annotations) or 1, _CHUNK):
            chosen = order[start : start + _CHUNK]
            self._add_chunk([annotations[i] for i in chosen.tolist()], rows[chosen])
        annotations.clear()

    def _add_images(self, file: Path, images: list[_Image], finder: ImageFinder) -> dict[Any, int]:
        rows: dict[Any, int] = {}
        source = split_named(f"{file.parent.name}/{file.name}") or file.stem
        for image in images:
            image_id = plain_id(image.id)
            path = finder.find_or_guess(image.file_name or str(image_id))
            size = size_of(path, image.width, image.height)
            if image_id not in rows:
                rows[image_id] = len(self.paths)
                self.image_ids.append(image_id)
                self.sources.append(source)
                self.paths.append(path)
                self.sizes.append(size)
            elif (self.paths[rows[image_id]], self.sizes[rows[image_id]]) != (path, size):
                raise ValueError(f"two different images have the id {image_id}. Give each its own.")
        return rows

    def _add_chunk(self, annotations: list[_Annotation], rows: Ints) -> None:
        crowded = np.array([bool(annotation.iscrowd) for annotation in annotations], bool)
        for i in np.flatnonzero(crowded):
            crowd = annotations[i]
            self.left_out["crowd regions"] += 1
            label = _look_up([crowd], "category_id", self.labels)[0]
            region = {"bbox": crowd.bbox, "area": crowd.area, "segmentation": crowd.segmentation.copy()}
            self.crowds.append({"image_id": int(rows[i]), "category_id": int(label), **region})
        annotations = [annotation for annotation in annotations if not annotation.iscrowd]
        self.left_out["holes in polygons"] += sum(len(a.holes) for a in annotations if a.holes)

        rings, joints = self._rings(annotations), _joints(annotations)
        boxes, placed = _boxes(annotations, rings, joints)
        chunk = {
            "rows": rows[~crowded],
            "labels": _look_up(annotations, "category_id", self.labels),
            "areas": np.array([annotation.area for annotation in annotations], np.float64),
            "masks": np.array([_mask(annotation) for annotation in annotations], object),
            "boxes": boxes,
            "joints": joints,
        }
        if not placed.all():
            self.left_out["annotations without a box, polygon or joint"] += int((~placed).sum())
            chunk, rings = {name: column[placed] for name, column in chunk.items()}, rings.take(np.flatnonzero(placed))
        self.chunks.append({**chunk, "rings": rings})

    def _rings(self, annotations: list[_Annotation]) -> Rings:
        packed: list[bytes] = []  # a ring at a time, while its floats are still in the cache
        counts = []
        for annotation in annotations:
            try:
                rings: Any = _outline(annotation.segmentation) or []
            except msgspec.ValidationError as error:
                raise _fault(annotation, f"its segmentation is not lists of x, y numbers: {error}") from None
            if isinstance(rings, dict):
                self.left_out["run-length masks, whose boxes are kept"] += 1
                rings = []
            elif rings and isinstance(rings[0], float):
                rings = [rings]  # written without the outer list
            try:
                for ring in rings:
                    packed.append(_packer(len(ring))(*ring))
            except (TypeError, struct.error):
                raise _fault(annotation, "its segmentation mixes numbers and lists. Write one list a ring") from None
            counts.append(len(rings))
        lengths, values = np.fromiter(map(len, packed), np.int64) // 8, np.frombuffer(b"".join(packed))
        if (lengths % 2).any() or not np.isfinite(values).all():
            sound = [len(ring) % 2 == 0 and np.isfinite(ring).all() for ring in map(np.frombuffer, packed)]
            culprit = annotations[ragged.owners(ragged.offsets(counts))[sound.index(False)]]
            raise _fault(culprit, "a ring is not pairs of finite x, y numbers")
        result, short = open_rings(values, lengths // 2, counts)
        self.left_out["rings of under three vertices"] += short - int((lengths == 0).sum())
        return result

    def finish(self) -> Annotations:
        count = max(chunk["joints"].shape[1] for chunk in self.chunks)
        for chunk in self.chunks:
            chunk["joints"] = np.pad(chunk["joints"], ((0, 0), (0, count - chunk["joints"].shape[1]), (0, 0)))
        rings = Rings.join([chunk.pop("rings") for chunk in self.chunks])
        whole = {name: np.concatenate([chunk[name] for chunk in self.chunks]) for name in self.chunks[0]}
        self.chunks.clear()

        columns: dict[str, Any] = {"boxes": whole["boxes"], "labels": whole["labels"]}
        if count:
            columns["keypoints"] = whole["joints"][..., :2].copy()
            columns["visibility"] = whole["joints"][..., 2].astype(np.int64)
        if len(rings.vertices):
            columns["_rings"] = rings
        if len(set(self.image_ids)) < len(self.image_ids):  # each split counts from the same start
            self.image_ids = [f"{source}/{i}" for source, i in zip(self.sources, self.image_ids, strict=True)]
        return Annotations(
            columns=columns,
            rows=ragged.offsets(np.bincount(whole["rows"], minlength=len(self.paths))),
            sizes=np.array(self.sizes, np.float64).reshape(-1, 2),
            paths=self.paths,
            image_ids=self.image_ids,
            class_names=[category.name for category in self.categories.values()],
            category_ids=list(self.categories),
            skeleton=_skeleton(list(self.categories.values()), count),
            left_out=self.left_out,
            areas=whole["areas"],
            masks=whole["masks"].tolist() if whole["masks"].any() else None,
            sources=self.files,
            crowds=msgspec.json.encode(self.crowds),
        )


def _mask(annotation: _Annotation) -> bytes:
    return bytes(annotation.segmentation) if memoryview(annotation.segmentation)[:1] == b"{" else b""


@lru_cache(maxsize=1024)
def _packer(count: int) -> Callable[..., bytes]:
    return struct.Struct(f"{count}d").pack


def _fault(annotation: _Annotation, message: str) -> ValueError:
    return ValueError(f"annotation {annotation.id} of image {annotation.image_id}: {message}.")


def _look_up(annotations: list[_Annotation], key: str, table: dict[Any, int]) -> Ints:
    found = np.fromiter(map(table.get, map(attrgetter(key), annotations), repeat(-1)), np.int64, len(annotations))
    for i in np.flatnonzero(found < 0).tolist():
        written = getattr(annotations[i], key)
        if plain_id(written) not in table:
            raise _fault(annotations[i], f"the file does not list its {key} {written!r}. Add that, or remove this")
        found[i] = table[plain_id(written)]
    return found


def _joints(annotations: list[_Annotation]) -> Floats:
    """(N, K, 3). An object with fewer joints than K has the others missing."""
    if all(annotation.keypoints is _NULL for annotation in annotations):
        return np.zeros((len(annotations), 0, 3))
    listed = []
    for annotation in annotations:
        try:
            listed.append((annotation.keypoints is not _NULL and _numbers(annotation.keypoints)) or [])
        except msgspec.ValidationError as error:
            raise _fault(annotation, f"its keypoints are not a list of numbers: {error}") from None
        if len(listed[-1]) % 3:
            raise _fault(annotation, "its keypoints are not x, y, visibility triples")
    joints = np.zeros((len(listed), max(map(len, listed), default=0)))
    for row, values in zip(joints, listed if joints.size else [], strict=False):
        row[: len(values)] = values
    flags = joints[:, 2::3]
    sound = np.isfinite(joints).all(axis=1) & ((flags >= 0) & (flags == np.floor(flags))).all(axis=1)
    if not sound.all():
        raise _fault(annotations[sound.argmin()], "its keypoints need finite x and y, and a visibility of 0, 1 or 2")
    return joints.reshape(len(listed), joints.shape[1] // 3, 3)


def _boxes(annotations: list[_Annotation], rings: Rings, joints: Floats) -> tuple[Floats, Bools]:
    """Corners, from the polygon or the joints where there is no bbox, and which objects have any of them."""
    for annotation in annotations:
        if annotation.bbox and len(annotation.bbox) != 4:
            raise _fault(annotation, f"its bbox has {len(annotation.bbox)} numbers, not x, y, width, height")
    written = chain.from_iterable(annotation.bbox or (0, 0, 0, 0) for annotation in annotations)
    boxes = np.fromiter(written, np.float64).reshape(-1, 4)
    sound = np.isfinite(boxes).all(axis=1) & (boxes[:, 2:] >= 0).all(axis=1)
    if not sound.all():
        culprit = annotations[sound.argmin()]
        raise _fault(culprit, f"its bbox {culprit.bbox} needs finite numbers, and a width and height of 0 or more")
    boxes[:, 2:] += boxes[:, :2]
    stated = np.array([bool(annotation.bbox) for annotation in annotations], bool)
    if stated.all():
        return boxes, stated
    outlined, flags = np.diff(rings.object_bounds) > 0, joints[..., 2].astype(np.int64)
    derived = np.where(outlined[:, None], rings.boxes(), joint_boxes(joints[..., :2], flags))
    return np.where(stated[:, None], boxes, derived), stated | outlined | flags.any(axis=1)


def _skeleton(categories: list[_Category], count: int) -> Skeleton | None:
    described = {tuple(map(str, c.keypoints)): c.skeleton or [] for c in categories if c.keypoints}
    if len(described) != 1 or len(next(iter(described))) != count:
        return Skeleton(tuple(map(str, range(count)))) if count else None
    [(names, limbs)] = described.items()
    first = 0 if any(0 in limb for limb in limbs) else 1  # COCO counts joints from 1, and some tools from 0
    sound = tuple((a - first, b - first) for a, b in limbs if min(a, b) >= 0 and max(a, b) - first < count)
    return Skeleton(names, sound, pairs_by_name(names))
