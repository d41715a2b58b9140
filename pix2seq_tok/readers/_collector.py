"""Gathering objects one at a time, for the formats that have a file or a row an image."""

from array import array
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..columns._annotations import Annotations, Id
from ..columns._skeleton import Skeleton
from ._attributes import Attributes
from ._shapes import Chains, Flat, box_round, fitted, rotated_boxes


class Collector:
    """Call `image`, then `add` for each of its objects."""

    def __init__(self) -> None:
        self.left_out: Counter[str] = Counter()
        self.labels: list[Any] = []
        self.attributes = Attributes()
        self.sources: list[Path] = []
        self._files: list[Path] = []
        self._paths: list[str] = []
        self._sizes: list[tuple[float, float]] = []
        self._rows: list[int] = []
        self._boxes, self._joints = array("d"), array("d")
        self._rings, self._holes, self._lines, self._corners = Chains(), Chains(), Chains(), Chains()
        self._turned: dict[int, Flat] = {}
        self._masks: dict[int, bytes] = {}

    def image(self, named_after: Path, path: str, size: tuple[float, float]) -> None:
        self._files.append(named_after)
        self._paths.append(path)
        self._sizes.append(size)
        self._rows.append(len(self.labels))

    def add(
        self,
        label: Any,
        box: Flat,
        rings: Sequence[Flat] = (),
        joints: Sequence[float] = (),
        *,
        holes: Sequence[Flat] = (),
        line: Flat = (),
        turned: Flat | None = None,
        corners: Flat = (),
        mask: bytes = b"",
        attributes: Mapping[str, Any] | None = None,
    ) -> None:
        """`box` is points that it goes round, and `joints` flat x, y, visibility.

        A rotated box is given as `turned`, or as the `corners` that it goes round.
        """
        row = len(self.labels)
        self.labels.append(label)
        self._boxes.extend(box_round(box))
        self._joints.extend(joints)
        self._rings.add(row, rings)
        self._holes.add(row, holes)
        self._lines.add(row, [line] if line else [])
        self._corners.add(row, [corners] if corners else [])
        self.attributes.add(row, attributes or {})
        if turned is not None:
            self._turned[row] = turned
        if mask:
            self._masks[row] = mask

    def finish(
        self,
        classes: dict[Any, str],
        skeleton: Skeleton | None = None,
        *,
        also: Collection[str] = (),
        as_points: bool = False,
    ) -> Annotations:
        """`classes` names each label that `add` was given, in the order of the final labels.

        `also` names columns that the other splits have, and that this one gets even if no object fills them.
        """
        numbers, count = {label: i for i, label in enumerate(classes)}, len(self.labels)
        boxes = np.array(self._boxes).reshape(-1, 4)
        columns: dict[str, Any] = {"points": boxes[:, :2].copy()} if as_points else {"boxes": boxes}
        columns["labels"] = np.array([numbers[label] for label in self.labels], np.int64)
        if self._rings or "polygons" in also:
            columns["polygons"] = self._rings.rings(count, self.left_out)
        if self._holes:
            columns["holes"] = self._holes.rings(count, self.left_out)
        if self._corners:
            self._turned |= fitted(self._corners.lines(count))
        if self._turned or "rotated_boxes" in also:
            columns["rotated_boxes"] = rotated_boxes(boxes, self._turned)
        if self._lines or "polylines" in also:
            columns["polylines"] = self._lines.lines(count)
        if skeleton:
            joints = np.array(self._joints).reshape(count, len(skeleton.names), 3)
            columns["keypoints"], columns["visibility"] = joints[..., :2].copy(), joints[..., 2].astype(np.int64)
        further = self.attributes.finish(count, self.left_out)
        return Annotations(
            columns=columns | further.columns,
            rows=np.array([*self._rows, count], np.int64),
            sizes=np.array(self._sizes, np.float64).reshape(-1, 2),
            paths=self._paths,
            image_ids=_ids(self._files),
            class_names=list(classes.values()),
            category_ids=[label if isinstance(label, int) else i for i, label in enumerate(classes)],
            skeleton=skeleton,
            left_out=self.left_out,
            difficult=further.difficult,
            masks=[self._masks.get(row, b"") for row in range(count)] if self._masks else None,
            sources=self.sources,
            value_names=further.value_names,
        )


def _ids(files: list[Path]) -> list[Id]:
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
