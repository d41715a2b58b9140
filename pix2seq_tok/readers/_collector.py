"""Gathering objects one at a time, for the formats that have a file or a row an image."""

import math
from array import array
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from .._base.names import as_seen
from ..columns import Annotations, Id, Skeleton
from ._attributes import Attributes, as_score, score_column
from ._shapes import Chains, Flat, box_round, fitted, rotated_boxes


class Instance(msgspec.Struct, gc=False):
    """One object, in pixels. Its box goes round `points`."""

    label: Any
    points: Flat
    rings: Sequence[Flat] = ()
    holes: Sequence[Flat] = ()
    line: Flat = ()
    rotated_box: Flat = ()
    corners: Flat = ()  # in place of `rotated_box`: the points that it goes round
    joints: Sequence[float] = ()  # x, y, visibility, x, y, ...
    mask: bytes = b""  # COCO's run lengths, as JSON
    area: float = math.nan
    score: Any = None
    text: str | None = None
    attributes: Mapping[str, Any] = {}


class Collector:
    """Call `add_image` for each image, and then `finish`."""

    def __init__(self) -> None:
        self.left_out: Counter[str] = Counter()
        self.labels: list[Any] = []
        self.attributes = Attributes()
        self.source_files: list[Path] = []
        self._id_files: list[Path] = []
        self._paths: list[str] = []
        self._sizes: list[tuple[float, float]] = []
        self._offsets = [0]
        self._boxes = array("d")
        self._joints = array("d")
        self._areas = array("d")
        self._scores = array("d")
        self._rings = Chains()
        self._holes = Chains()
        self._lines = Chains()
        self._corners = Chains()
        # These are kept by the object's index.
        self._rotated_boxes: dict[int, Flat] = {}
        self._masks: dict[int, bytes] = {}
        self._texts: dict[int, str] = {}

    def add_image(self, id_file: Path, path: str, size: tuple[float, float], instances: Sequence[Instance]) -> None:
        """The image's id comes from the name of `id_file`. An object that is there twice is added once."""
        distinct = {repr(instance): instance for instance in instances} if _may_repeat(instances) else None
        if distinct is not None:
            self.left_out["objects that are listed twice"] += len(instances) - len(distinct)
        for instance in instances if distinct is None else distinct.values():
            self._add(instance)
        self._id_files.append(id_file)
        self._paths.append(path)
        self._sizes.append(size)
        self._offsets.append(len(self.labels))

    def _add(self, instance: Instance) -> None:
        index = len(self.labels)
        self.labels.append(instance.label)
        self._boxes.extend(box_round(instance.points))
        self._joints.extend(instance.joints)
        self._areas.append(instance.area)
        self._scores.append(as_score(instance.score, self.left_out))
        self._rings.add(index, instance.rings)
        self._holes.add(index, instance.holes)
        self.attributes.add(index, instance.attributes)
        if instance.line:
            self._lines.add(index, [instance.line])
        if instance.corners:
            self._corners.add(index, [instance.corners])
        if instance.rotated_box:
            self._rotated_boxes[index] = instance.rotated_box
        if instance.mask:
            self._masks[index] = instance.mask
        if instance.text is not None:
            self._texts[index] = instance.text

    def finish(
        self,
        classes: dict[Any, str],
        skeleton: Skeleton | None = None,
        *,
        also: Collection[str] = (),
        as_points: bool = False,
    ) -> Annotations:
        """Make the dataset.

        Args:
            classes: The name of each instance's `label`, in the order of the final labels.
            skeleton: The joints that every instance has.
            also: Columns that other splits have, and that this one gets even if no object fills them.
            as_points: The objects are points, and have no boxes.
        """
        count = len(self.labels)
        classes, label_numbers = _merge_spellings(classes)
        columns = self._geometry(count, also, as_points)
        columns["labels"] = np.array([label_numbers[label] for label in self.labels], np.int64)
        if skeleton:
            joints = np.array(self._joints).reshape(count, len(skeleton.names), 3)
            columns["keypoints"] = joints[..., :2].copy()
            columns["visibility"] = joints[..., 2].astype(np.int64)
        if self._texts:
            columns["texts"] = [self._texts.get(index, "") for index in range(count)]
        columns |= score_column(np.array(self._scores), self.left_out)
        attributes = self.attributes.finish(count, self.left_out)
        areas = np.array(self._areas)
        return Annotations(
            columns=columns | attributes.columns,
            rows=np.array(self._offsets, np.int64),
            sizes=np.array(self._sizes, np.float64).reshape(-1, 2),
            paths=self._paths,
            image_ids=ids_from_names(self._id_files),
            class_names=list(classes.values()),
            category_ids=[label if isinstance(label, int) else i for i, label in enumerate(classes)],
            skeleton=skeleton,
            left_out=self.left_out,
            areas=None if np.isnan(areas).all() else areas,
            difficult=attributes.difficult,
            masks=[self._masks.get(index, b"") for index in range(count)] if self._masks else None,
            sources=self.source_files,
            value_names=attributes.value_names,
        )

    def _geometry(self, count: int, also: Collection[str], as_points: bool) -> dict[str, Any]:
        boxes = np.array(self._boxes).reshape(-1, 4)
        columns: dict[str, Any] = {"points": boxes[:, :2].copy()} if as_points else {"boxes": boxes}
        if self._rings or "polygons" in also:
            columns["polygons"] = self._rings.rings(count, self.left_out)
        if self._holes:
            columns["holes"] = self._holes.rings(count, self.left_out)
        if self._corners:
            self._rotated_boxes |= fitted(self._corners.lines(count))
        if self._rotated_boxes or "rotated_boxes" in also:
            columns["rotated_boxes"] = rotated_boxes(boxes, self._rotated_boxes)
        if self._lines or "polylines" in also:
            columns["polylines"] = self._lines.lines(count)
        return columns


def _merge_spellings(classes: dict[Any, str]) -> tuple[dict[Any, str], dict[Any, int]]:
    """The distinct classes, and each label's index among them.

    Names that look the same are one class, spelt as the first. Classes that a file numbers stay apart.
    """
    distinct: dict[Any, str] = {}
    index_of_key: dict[Any, int] = {}
    label_numbers = {}
    for label, name in classes.items():
        key = as_seen(label) if isinstance(label, str) else label
        if key not in index_of_key:
            index_of_key[key] = len(distinct)
            distinct[label] = name
        label_numbers[label] = index_of_key[key]
    return distinct, label_numbers


def _may_repeat(instances: Sequence[Instance]) -> bool:
    """A quick test that spares most images the comparison of whole objects."""
    return len({tuple(instance.points[:4]) for instance in instances}) < len(instances)


def ids_from_names(files: list[Path]) -> list[Id]:
    """File stems, as numbers if all are, and with as many folders as it takes to tell them apart."""
    if all(file.stem.isdecimal() for file in files):
        numbers: list[Id] = [int(file.stem) for file in files]
        if len(set(numbers)) == len(files):
            return numbers
    for depth in range(1, max(len(file.parts) for file in files)):
        names: list[Id] = ["/".join(file.with_suffix("").parts[-depth:]) for file in files]
        if len(set(names)) == len(files):
            return names
    return [file.as_posix() for file in files]
