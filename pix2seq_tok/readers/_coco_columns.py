"""COCO's annotations as columns. This is the one parser for datasets and for results."""

import math
import struct
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import chain, repeat
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
import numpy as np

from .._base import ragged
from .._base.checks import Bools, Floats, Ints
from ..columns import Id, Keypoints, Rings, plain_id
from . import _masks, _rle
from ._attributes import Attributes, as_score, count_unread, score_column
from ._coco_file import NULL, Annotation
from ._shapes import Chains, Flat, box_round, corners_of, number, open_rings, rotated_boxes, rotated_corners, upright

_CHUNK = 4096  # annotations whose numbers are Python floats at one time

_decode_segmentation = msgspec.json.Decoder(
    list[list[float] | float] | dict[str, msgspec.Raw] | None, strict=False
).decode
_decode_keypoints = msgspec.json.Decoder(list[float | tuple[float, float, float]] | None, strict=False).decode


class Parsed(NamedTuple):
    """The objects in the order of their images. All but `value_names` have one entry an object."""

    columns: dict[str, Any]
    image_rows: Ints
    areas: Floats  # NaN where none is stated
    masks: list[bytes] | None
    difficult: Bools | None
    value_names: dict[str, list[str]]


class _Extras(NamedTuple):
    """What few annotations have."""

    holes: list[list[float]]
    point: Flat
    line: Flat
    rotated_box: Flat


class Columns:
    """The annotations of one or more files, gathered a chunk at a time.

    With `trace`, run-length masks become outlines. With `results`, the records are a model's: each one is kept,
    whatever its geometry, and a joint's third value may be any confidence.
    """

    def __init__(self, category_ids: Sequence[Id], left_out: Counter[str], *, trace: bool, results: bool = False):
        self.crowds: list[dict[str, Any]] = []
        self.attributes = Attributes()
        self._labels: dict[Any, int] = {category_id: label for label, category_id in enumerate(category_ids)}
        self._left_out = left_out
        self._trace = trace
        self._results = results
        self._chunks: list[dict[str, Any]] = []
        self._count = 0
        self._other_splits_rotate = False
        # These are kept by the object's index.
        self._masks: dict[int, bytes] = {}
        self._texts: dict[int, str] = {}
        self._rotated_boxes: dict[int, Flat] = {}
        self._points: dict[int, Flat] = {}
        self._holes = Chains()
        self._lines = Chains()

    def add(self, annotations: Sequence[Annotation], row_of_id: dict[Any, int], sizes: Sequence[_rle.Size]) -> None:
        """Add one file's annotations. `row_of_id` gives each image's index into `sizes`."""
        rows = _look_up(annotations, "image_id", row_of_id)
        order = np.argsort(rows, kind="stable")  # cheaper than sorting the vertices afterwards
        for start in range(0, len(annotations) or 1, _CHUNK):
            chosen = order[start : start + _CHUNK]
            chunk = [annotations[i] for i in chosen.tolist()]
            crowded = np.array([annotation.iscrowd and annotation.is_crowd() for annotation in chunk], bool)
            for i in np.flatnonzero(crowded).tolist():
                self._add_crowd(chunk[i], int(rows[chosen[i]]))
            self._add_objects([chunk[i] for i in np.flatnonzero(~crowded).tolist()], rows[chosen[~crowded]], sizes)

    def note_other_split(self, annotations: list[Annotation]) -> None:
        """Take in the attributes of a split that is not read, so that codes and columns agree between splits."""
        for annotation in annotations:
            if not annotation.is_crowd():
                attributes = annotation.all_attributes()
                self._other_splits_rotate |= bool(attributes.pop("rotation", None))
                self.attributes.add(None, attributes)

    def finish(self) -> Parsed:
        chunks = self._chunks
        self._chunks = []
        joint_count = max(chunk["joints"].shape[1] for chunk in chunks)
        for chunk in chunks:
            chunk["joints"] = np.pad(chunk["joints"], ((0, 0), (0, joint_count - chunk["joints"].shape[1]), (0, 0)))
        rings = Rings.join([chunk.pop("rings") for chunk in chunks])
        arrays = {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}

        columns: dict[str, Any] = {"labels": arrays["labels"], "boxes": arrays["boxes"]}
        if joint_count:
            columns["keypoints"] = arrays["joints"][..., :2].copy()
            columns["visibility"] = arrays["joints"][..., 2].astype(np.int64)
        if len(rings.vertices):
            columns["polygons"] = rings
        self._finish_extras(columns)
        if self._results:
            columns["scores"] = np.nan_to_num(arrays["scores"], nan=1.0)
        else:
            columns |= score_column(arrays["scores"], self._left_out)
        attributes = self.attributes.finish(self._count, self._left_out)
        masks = [self._masks.get(index, b"") for index in range(self._count)] if self._masks else None
        columns |= attributes.columns
        return Parsed(columns, arrays["rows"], arrays["areas"], masks, attributes.difficult, attributes.value_names)

    def _finish_extras(self, columns: dict[str, Any]) -> None:
        boxes = columns["boxes"]
        if self._holes:
            columns["holes"] = self._holes.rings(self._count, self._left_out)
        if self._lines:
            columns["polylines"] = self._lines.lines(self._count)
        if self._rotated_boxes or self._other_splits_rotate:
            columns["rotated_boxes"] = rotated_boxes(boxes, self._rotated_boxes)
        if self._texts:
            columns["texts"] = [self._texts.get(index, "") for index in range(self._count)]
        if self._points and len(self._points) == self._count:
            columns["points"] = np.array(list(self._points.values()), np.float64)
            if np.array_equal(boxes[:, :2], boxes[:, 2:]):  # written only because COCO needs a bbox
                del columns["boxes"]
        else:
            self._left_out["values of 'points'"] += len(self._points)

    def _add_crowd(self, crowd: Annotation, image_row: int) -> None:
        self._left_out["crowd regions"] += 1
        label = int(_look_up([crowd], "category_id", self._labels)[0])
        region = {"bbox": crowd.bbox, "area": crowd.area, "segmentation": crowd.segmentation.copy()}
        self.crowds.append({"image_id": image_row, "category_id": label, **region})

    def _add_objects(self, annotations: list[Annotation], rows: Ints, sizes: Sequence[_rle.Size]) -> None:
        rings, masks = self._rings(annotations, rows, sizes)
        extras = {i: self._extras(annotation) for i, annotation in enumerate(annotations) if annotation.has_extras()}
        joints = _joints(annotations, self._results)
        boxes, has_geometry = _boxes(annotations, rings, joints)
        kept = has_geometry | self._results
        indices = self._count + np.cumsum(kept) - 1
        outlined = ragged.lengths(rings.object_bounds) > 0

        self._masks |= {int(indices[i]): mask for i, mask in masks.items() if kept[i]}
        for i, own in extras.items():
            if kept[i]:
                self._add_extras(annotations[i], own, int(indices[i]), outlined[i], i in masks)
                self._add_attributes(annotations[i], int(indices[i]), boxes[i], outlined[i] or i in masks)
        chunk = {
            "rows": rows,
            "labels": _look_up(annotations, "category_id", self._labels),
            "areas": np.array([annotation.area for annotation in annotations], np.float64),
            "scores": self._scores(annotations),
            "boxes": boxes,
            "joints": joints,
        }
        if not kept.all():
            self._left_out["annotations without a box, polygon or joint"] += int((~kept).sum())
            chunk = {name: column[kept] for name, column in chunk.items()}
            rings = rings.take(np.flatnonzero(kept))
        self._chunks.append({**chunk, "rings": rings})
        self._count += int(kept.sum())

    def _scores(self, annotations: list[Annotation]) -> Floats:
        """NaN where there is none."""
        written = [annotation.score for annotation in annotations]
        return np.array([None if score is None else as_score(score, self._left_out) for score in written], np.float64)

    def _extras(self, annotation: Annotation) -> _Extras:
        """An annotation without a bbox gets the box round them."""
        holes = annotation.further("holes", self._left_out) or []
        point = annotation.further("points", self._left_out) or ()
        line = list(chain.from_iterable(annotation.further("polylines", self._left_out) or ()))
        rotated_box = annotation.further("rotated_boxes", self._left_out) or ()
        if any(len(hole) % 2 for hole in holes) or len(line) == 2:
            raise annotation.error("a hole needs x, y pairs, and a polyline two vertices or more")
        if not annotation.bbox and (point or line or rotated_box):
            left, top, right, bottom = box_round(rotated_corners(rotated_box) if rotated_box else line or point)
            annotation.bbox = left, top, right - left, bottom - top
        return _Extras(holes, point, line, rotated_box)

    def _add_extras(self, annotation: Annotation, extras: _Extras, index: int, outlined: bool, masked: bool) -> None:
        if outlined:
            self._holes.add(index, extras.holes)
        else:
            self._left_out["holes without an outline"] += len(extras.holes)
        if extras.line:
            self._lines.add(index, [extras.line])
        if extras.point:
            self._points[index] = extras.point
        if extras.rotated_box:
            self._rotated_boxes[index] = extras.rotated_box
        if isinstance(annotation.text, str | int):
            self._texts[index] = str(annotation.text)
        else:
            count_unread(self._left_out, {"text": annotation.text})
        if not masked:
            count_unread(self._left_out, {"polygons": annotation.polygons})

    def _add_attributes(self, annotation: Annotation, index: int, box: Floats, has_segmentation: bool) -> None:
        """CVAT writes a rectangle before it is turned, and the degrees about its centre. That changes `box`."""
        attributes = annotation.all_attributes()
        degrees = attributes.pop("rotation", None)
        self.attributes.add(index, attributes)
        try:
            angle = math.radians(number(degrees or 0, "its rotation"))
        except ValueError:
            angle = None
        if angle is None or has_segmentation:
            count_unread(self._left_out, {"rotation": degrees})
        elif angle:
            self._rotated_boxes[index] = upright(box.tolist(), angle)
            box[:] = box_round(corners_of(box.tolist(), angle))

    def _rings(
        self, annotations: list[Annotation], rows: Ints, sizes: Sequence[_rle.Size]
    ) -> tuple[Rings, dict[int, bytes]]:
        """The outlines, and the run-length masks by their annotation's index."""
        packed: list[bytes] = []  # a ring at a time, while its floats are still in the cache
        ring_counts: list[int] = []
        masks = {}
        for index, annotation in enumerate(annotations):
            try:
                rings: Any = _decode_segmentation(annotation.segmentation) or []
            except msgspec.ValidationError as error:
                raise annotation.error(f"its segmentation is not lists of x, y numbers: {error}") from None
            if isinstance(rings, dict):
                masks[index] = bytes(annotation.segmentation)
                rings = self._outlines_of_mask(annotation, masks[index], sizes[rows[index]])
            elif rings and isinstance(rings[0], float):
                rings = [rings]  # written without the outer list
            try:
                for ring in rings:
                    packed.append(_packer(len(ring))(*ring))
            except (TypeError, struct.error):
                raise annotation.error("its segmentation mixes numbers and lists. Write one list a ring") from None
            ring_counts.append(len(rings))

        values = np.frombuffer(b"".join(packed))
        lengths = np.fromiter(map(len, packed), np.int64) // values.itemsize
        if (lengths % 2).any() or not np.isfinite(values).all():
            valid = [len(ring) % 2 == 0 and np.isfinite(ring).all() for ring in map(np.frombuffer, packed)]
            culprit = annotations[ragged.owners(ragged.offsets(ring_counts))[valid.index(False)]]
            raise culprit.error("a ring is not pairs of finite x, y numbers")
        return open_rings(values, lengths // 2, ring_counts, self._left_out), masks

    def _outlines_of_mask(self, annotation: Annotation, mask: bytes, size: _rle.Size) -> list[list[float]]:
        """None unless they are wanted. The annotation gets their holes, and a box if it has none."""
        exact_outlines = annotation.further("polygons", self._left_out)
        try:
            if self._results:
                _rle.checked(mask, size)
            if exact_outlines:
                return list(exact_outlines)
            if not annotation.bbox:
                pixels, x, y = _rle.patch_of(mask)
                annotation.bbox = (x, y, pixels.shape[1], pixels.shape[0]) if pixels.size else None
            if self._trace:
                outlines, annotation.holes = _masks.flat_rings(_masks.decoded(mask, size))
                return outlines
        except ValueError as error:
            raise annotation.error(str(error).rstrip(".")) from None
        self._left_out["run-length masks, whose boxes are kept"] += 1
        return []


@lru_cache(maxsize=1024)
def _packer(count: int) -> Callable[..., bytes]:
    return struct.Struct(f"{count}d").pack


def _look_up(annotations: Sequence[Annotation], key: str, table: dict[Any, int]) -> Ints:
    """The table's value for each annotation's `key`. Only ids that are not found as written are made plain."""
    found = np.fromiter(map(table.get, map(attrgetter(key), annotations), repeat(-1)), np.int64, len(annotations))
    for i in np.flatnonzero(found < 0).tolist():
        written = getattr(annotations[i], key)
        if plain_id(written) not in table:
            raise annotations[i].error(f"the file does not list its {key} {written!r}. Add that, or remove this")
        found[i] = table[plain_id(written)]
    return found


def _joints(annotations: list[Annotation], results: bool) -> Floats:
    """(N, K, 3) as x, y and visibility. An object with fewer joints than K has the others missing."""
    if all(annotation.keypoints is NULL for annotation in annotations):
        return np.zeros((len(annotations), 0, 3))
    poses = [joint_values(annotation) for annotation in annotations]
    flat = np.zeros((len(poses), max(map(len, poses))))
    for row, values in zip(flat, poses, strict=True):
        row[: len(values)] = values
    joints = flat.reshape(len(poses), flat.shape[1] // 3, 3)
    flags = joints[..., 2]
    valid = np.isfinite(flat).all(axis=1) & (results | (flags >= 0).all(axis=1))
    if not valid.all():
        raise annotations[valid.argmin()].error("its keypoints need finite x and y, and a visibility of 0, 1 or 2")

    # A confidence in the flag's place marks a joint that is there. Some programs write 0 for every predicted joint.
    confident = (flags != np.floor(flags)).any(axis=1)
    flags[confident] = 2 * (flags[confident] > 0)
    if results:
        flags[flags < 0] = 0
        unflagged = ~flags.any(axis=1)
        flags[unflagged] = 2 * joints[unflagged, :, :2].any(axis=2)
    return joints


def joint_values(annotation: Annotation) -> list[float]:
    """Flat x, y, visibility triples, also where the file has a list for each joint."""
    try:
        values: list[Any] = _decode_keypoints(annotation.keypoints) or []
    except msgspec.ValidationError as error:
        raise annotation.error(f"its keypoints are not a list of numbers: {error}") from None
    kinds = set(map(type, values))
    if kinds == {tuple}:
        return list(chain.from_iterable(values))
    if tuple in kinds or len(values) % 3:
        raise annotation.error("its keypoints are not x, y, visibility triples")
    return values


def _boxes(annotations: list[Annotation], rings: Rings, joints: Floats) -> tuple[Floats, Bools]:
    """Corners, from the polygon or the joints where there is no bbox, and which objects have any of the three."""
    written = [annotation.bbox or () for annotation in annotations]
    lengths = np.fromiter(map(len, written), np.int64, len(written))
    has_box = lengths > 0
    malformed = has_box & (lengths != 4)
    if malformed.any():
        culprit = annotations[malformed.argmax()]
        raise culprit.error(f"its bbox has {lengths[malformed][0]} numbers, not x, y, width, height")
    boxes = np.zeros((len(written), 4))
    boxes[has_box] = np.fromiter(chain.from_iterable(written), np.float64, lengths.sum()).reshape(-1, 4)
    finite = np.isfinite(boxes).all(axis=1)
    if not finite.all():
        culprit = annotations[finite.argmin()]
        raise culprit.error(f"its bbox {culprit.bbox} needs finite numbers")
    boxes[:, 2:] += boxes[:, :2]
    # A box that was dragged past its own corner has a negative side.
    boxes = np.hstack([np.minimum(boxes[:, :2], boxes[:, 2:]), np.maximum(boxes[:, :2], boxes[:, 2:])])
    if has_box.all():
        return boxes, has_box
    outlined = ragged.lengths(rings.object_bounds) > 0
    flags = joints[..., 2].astype(np.int64)
    derived = np.where(outlined[:, None], rings.boxes(), Keypoints.wrap(joints[..., :2], flags).extents())
    return np.where(has_box[:, None], boxes, derived), has_box | outlined | flags.any(axis=1)
