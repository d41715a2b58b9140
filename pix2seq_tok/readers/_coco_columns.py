"""COCO's annotations as columns."""

import math
import struct
from collections import Counter
from collections.abc import Callable
from functools import lru_cache
from itertools import chain, repeat
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from .._base import ragged
from .._base.checks import Bools, Floats, Ints
from ..columns._annotations import Id, plain_id
from ..columns._keypoints import Keypoints
from ..columns._rings import Rings
from . import _masks
from ._attributes import Attributes, Further, count_stated
from ._coco_file import NULL, Annotation
from ._shapes import Chains, Flat, box_round, corners_of, number, open_rings, rotated_boxes, upright

_CHUNK = 4096  # annotations whose numbers are Python floats at one time

_outline = msgspec.json.Decoder(list[list[float] | float] | dict[str, msgspec.Raw] | None, strict=False).decode
_numbers = msgspec.json.Decoder(list[float] | None, strict=False).decode


class Columns:
    """The annotations of one or more files, gathered a chunk at a time. Few have the rest, so that is kept by row."""

    def __init__(self, category_ids: list[Id], left_out: Counter[str], *, trace: bool) -> None:
        self.crowds: list[dict[str, Any]] = []
        self.masks: dict[int, bytes] = {}
        self.attributes = Attributes()
        self._labels: dict[Any, int] = {category_id: label for label, category_id in enumerate(category_ids)}
        self._left_out, self._trace = left_out, trace
        self._chunks: list[dict[str, Any]] = []
        self._count = 0
        self._holes, self._lines = Chains(), Chains()
        self._turned: dict[int, Flat] = {}
        self._points: list[Flat] = []
        self._turned_elsewhere = False

    def add(self, annotations: list[Annotation], image_rows: dict[Any, int], sizes: list[tuple[float, float]]) -> None:
        rows = _look_up(annotations, "image_id", image_rows)
        order = np.argsort(rows, kind="stable")  # cheaper than sorting vertices
        for start in range(0, len(annotations) or 1, _CHUNK):
            chosen = order[start : start + _CHUNK]
            self._add_chunk([annotations[i] for i in chosen.tolist()], rows[chosen], sizes)
        annotations.clear()

    def learn(self, annotations: list[Annotation]) -> None:
        """The attributes of a split that is not read."""
        for stated in (annotation.stated() for annotation in annotations if not annotation.iscrowd):
            self._turned_elsewhere |= bool(stated.pop("rotation", None))
            self.attributes.add(None, stated)

    def _add_chunk(self, annotations: list[Annotation], rows: Ints, sizes: list[tuple[float, float]]) -> None:
        crowded = np.array([bool(annotation.iscrowd) for annotation in annotations], bool)
        for i in np.flatnonzero(crowded).tolist():
            crowd = annotations[i]
            self._left_out["crowd regions"] += 1
            label = _look_up([crowd], "category_id", self._labels)[0]
            region = {"bbox": crowd.bbox, "area": crowd.area, "segmentation": crowd.segmentation.copy()}
            self.crowds.append({"image_id": int(rows[i]), "category_id": int(label), **region})
        annotations, rows = [annotation for annotation in annotations if not annotation.iscrowd], rows[~crowded]

        (rings, masks), joints = self._rings(annotations, rows, sizes), _joints(annotations)
        boxes, placed = _boxes(annotations, rings, joints)
        outlined, places = ragged.lengths(rings.object_bounds) > 0, self._count + np.cumsum(placed) - 1
        self.masks |= {int(places[i]): mask for i, mask in masks.items() if placed[i]}
        for i in [i for i, a in enumerate(annotations) if a.has_more()]:
            if placed[i]:
                self._add_rest(annotations[i], int(places[i]), boxes[i], outlined[i], i in masks)
        chunk = {
            "rows": rows,
            "labels": _look_up(annotations, "category_id", self._labels),
            "areas": np.array([annotation.area for annotation in annotations], np.float64),
            "boxes": boxes,
            "joints": joints,
        }
        if not placed.all():
            self._left_out["annotations without a box, polygon or joint"] += int((~placed).sum())
            chunk, rings = {name: column[placed] for name, column in chunk.items()}, rings.take(np.flatnonzero(placed))
        self._chunks.append({**chunk, "rings": rings})
        self._count += int(placed.sum())

    def _add_rest(self, annotation: Annotation, row: int, box: Floats, outlined: bool, masked: bool) -> None:
        """Holes, further geometry and attributes. A rotation changes `box`."""
        keys, stated = ("holes", "points", "polylines", "rotated_boxes"), annotation.stated()
        holes, point, line, turned = (annotation.further(key, self._left_out) or [] for key in keys)
        if any(len(hole) % 2 for hole in holes) or len(line) == 1:
            raise annotation.fault("a hole needs x, y pairs, and a polyline two vertices or more")
        if outlined:
            self._holes.add(row, holes)
        else:
            self._left_out["holes without an outline"] += len(holes)
        if line:
            self._lines.add(row, [[value for xy in line for value in xy]])
        if point:
            self._points.append(point)
        if not masked:
            count_stated(self._left_out, {"polygons": annotation.polygons})
        if turned:
            self._turned[row] = turned
        # CVAT writes the rectangle before it is turned, and the degrees about its centre beside it.
        if degrees := stated.pop("rotation", None):
            try:
                angle = math.radians(number(degrees, "its rotation"))
            except ValueError:
                angle = None
            if angle is None or outlined or masked:
                count_stated(self._left_out, {"rotation": degrees})
            elif angle:
                self._turned[row] = upright(box.tolist(), angle)
                box[:] = box_round(corners_of(box.tolist(), angle))
        self.attributes.add(row, stated)

    def _rings(
        self, annotations: list[Annotation], rows: Ints, sizes: list[tuple[float, float]]
    ) -> tuple[Rings, dict[int, bytes]]:
        """With the run-length masks, by their annotation's place."""
        packed: list[bytes] = []  # a ring at a time, while its floats are still in the cache
        counts: list[int] = []
        masks = {}
        for annotation in annotations:
            try:
                rings: Any = _outline(annotation.segmentation) or []
            except msgspec.ValidationError as error:
                raise annotation.fault(f"its segmentation is not lists of x, y numbers: {error}") from None
            if isinstance(rings, dict):
                masks[len(counts)] = mask = bytes(annotation.segmentation)
                rings = self._unmasked(annotation, mask, sizes[rows[len(counts)]])
            elif rings and isinstance(rings[0], float):
                rings = [rings]  # written without the outer list
            try:
                for ring in rings:
                    packed.append(_packer(len(ring))(*ring))
            except (TypeError, struct.error):
                raise annotation.fault("its segmentation mixes numbers and lists. Write one list a ring") from None
            counts.append(len(rings))
        lengths, values = np.fromiter(map(len, packed), np.int64) // 8, np.frombuffer(b"".join(packed))
        if (lengths % 2).any() or not np.isfinite(values).all():
            sound = [len(ring) % 2 == 0 and np.isfinite(ring).all() for ring in map(np.frombuffer, packed)]
            culprit = annotations[ragged.owners(ragged.offsets(counts))[sound.index(False)]]
            raise culprit.fault("a ring is not pairs of finite x, y numbers")
        return open_rings(values, lengths // 2, counts, self._left_out), masks

    def _unmasked(self, annotation: Annotation, mask: bytes, size: tuple[float, float]) -> list[list[float]]:
        """The outlines of a run-length mask, if they are wanted. The annotation gets its holes, and a box."""
        if exact := annotation.further("polygons", self._left_out):
            return list(exact)
        try:
            if not annotation.bbox and any(box := _masks.box_of(mask)):
                annotation.bbox = box
            if self._trace:
                outlines, annotation.holes = _masks.flat_rings(_masks.decoded(mask, size))
                return outlines
        except ValueError as error:
            raise annotation.fault(str(error).rstrip(".")) from None
        self._left_out["run-length masks, whose boxes are kept"] += 1
        return []

    def finish(self) -> tuple[dict[str, Any], Further]:
        """The columns, with each object's `rows` and `areas` among them."""
        chunks, self._chunks = self._chunks, []
        count = max(chunk["joints"].shape[1] for chunk in chunks)
        for chunk in chunks:
            chunk["joints"] = np.pad(chunk["joints"], ((0, 0), (0, count - chunk["joints"].shape[1]), (0, 0)))
        rings = Rings.join([chunk.pop("rings") for chunk in chunks])
        whole: dict[str, Any] = {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}
        joints = whole.pop("joints")
        if count:
            whole["keypoints"], whole["visibility"] = joints[..., :2].copy(), joints[..., 2].astype(np.int64)
        if len(rings.vertices):
            whole["polygons"] = rings
        if self._holes:
            whole["holes"] = self._holes.rings(self._count, self._left_out)
        if self._points and len(self._points) == self._count:
            whole["points"] = np.array(self._points, np.float64)
        else:
            self._left_out["values of 'points'"] += len(self._points)
        if self._lines:
            whole["polylines"] = self._lines.lines(self._count)
        if self._turned or self._turned_elsewhere:
            whole["rotated_boxes"] = rotated_boxes(whole["boxes"], self._turned)
        return whole, self.attributes.finish(self._count, self._left_out)


@lru_cache(maxsize=1024)
def _packer(count: int) -> Callable[..., bytes]:
    return struct.Struct(f"{count}d").pack


def _look_up(annotations: list[Annotation], key: str, table: dict[Any, int]) -> Ints:
    found = np.fromiter(map(table.get, map(attrgetter(key), annotations), repeat(-1)), np.int64, len(annotations))
    for i in np.flatnonzero(found < 0).tolist():
        written = getattr(annotations[i], key)
        if plain_id(written) not in table:
            raise annotations[i].fault(f"the file does not list its {key} {written!r}. Add that, or remove this")
        found[i] = table[plain_id(written)]
    return found


def _joints(annotations: list[Annotation]) -> Floats:
    """(N, K, 3). An object with fewer joints than K has the others missing."""
    if all(annotation.keypoints is NULL for annotation in annotations):
        return np.zeros((len(annotations), 0, 3))
    listed = []
    for annotation in annotations:
        try:
            listed.append((annotation.keypoints is not NULL and _numbers(annotation.keypoints)) or [])
        except msgspec.ValidationError as error:
            raise annotation.fault(f"its keypoints are not a list of numbers: {error}") from None
        if len(listed[-1]) % 3:
            raise annotation.fault("its keypoints are not x, y, visibility triples")
    joints = np.zeros((len(listed), max(map(len, listed), default=0)))
    for row, values in zip(joints, listed if joints.size else [], strict=False):
        row[: len(values)] = values
    flags = joints[:, 2::3]
    sound = np.isfinite(joints).all(axis=1) & ((flags >= 0) & (flags == np.floor(flags))).all(axis=1)
    if not sound.all():
        raise annotations[sound.argmin()].fault("its keypoints need finite x and y, and a visibility of 0, 1 or 2")
    return joints.reshape(len(listed), joints.shape[1] // 3, 3)


def _boxes(annotations: list[Annotation], rings: Rings, joints: Floats) -> tuple[Floats, Bools]:
    """Corners, from the polygon or the joints where there is no bbox, and which objects have any of them."""
    written = [annotation.bbox or () for annotation in annotations]
    lengths = np.fromiter(map(len, written), np.int64, len(written))
    if (odd := (stated := lengths > 0) & (lengths != 4)).any():
        raise annotations[odd.argmax()].fault(f"its bbox has {lengths[odd][0]} numbers, not x, y, width, height")
    boxes = np.zeros((len(written), 4))
    boxes[stated] = np.fromiter(chain.from_iterable(written), np.float64, lengths.sum()).reshape(-1, 4)
    sound = np.isfinite(boxes).all(axis=1)
    if not sound.all():
        culprit = annotations[sound.argmin()]
        raise culprit.fault(f"its bbox {culprit.bbox} needs finite numbers")
    boxes[:, 2:] += boxes[:, :2]
    # A box that was dragged past its own corner has a negative side.
    boxes = np.hstack([np.minimum(boxes[:, :2], boxes[:, 2:]), np.maximum(boxes[:, :2], boxes[:, 2:])])
    if stated.all():
        return boxes, stated
    outlined, flags = np.diff(rings.object_bounds) > 0, joints[..., 2].astype(np.int64)
    derived = np.where(outlined[:, None], rings.boxes(), Keypoints.wrap(joints[..., :2], flags).extents())
    return np.where(stated[:, None], boxes, derived), stated | outlined | flags.any(axis=1)
