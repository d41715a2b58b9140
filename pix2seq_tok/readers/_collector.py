"""Gathering objects one at a time, for the formats that have a file an image."""

import math
from array import array
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .._base import ragged
from .._base.images import read_size
from ..columns._annotations import Annotations, Id
from ..columns._rings import Rings
from ..columns._skeleton import Skeleton


def number(text: Any, name: str) -> float:
    try:
        value = float(text)
    except (TypeError, ValueError):
        value = math.nan
    if not math.isfinite(value):
        raise ValueError(f"{name} is {text!r}, which is not a finite number.")
    return value


def size_of(image: str, width: float | None, height: float | None) -> tuple[float, float]:
    """The stated size, or the image's own where none is stated."""
    if not width or not height:
        return read_size(Path(image))
    if not (0 < width < math.inf and 0 < height < math.inf):
        raise ValueError(f"the size of {Path(image).name} is {width}x{height}. Correct it, or set it to 0.")
    return width, height


def open_rings(values: Any, lengths: Any, counts: Any) -> tuple[Rings, int]:
    """Rings from flat x, y values, the number of vertices in each and of rings in each object.

    Closing vertices are dropped. So are rings of fewer than three, and the count of those is returned.
    """
    vertices = np.asarray(values, np.float64).reshape(-1, 2)
    lengths = np.asarray(lengths, np.int64)
    bounds = ragged.offsets(lengths)
    closed = np.flatnonzero(lengths > 3)
    closed = closed[(vertices[bounds[closed]] == vertices[bounds[closed + 1] - 1]).all(axis=1)]
    sound = lengths >= 3
    kept = np.repeat(sound, lengths)
    kept[bounds[closed + 1] - 1] = False
    lengths = lengths - np.bincount(closed, minlength=len(lengths))
    object_bounds = ragged.offsets(sound.astype(np.int64))[ragged.offsets(counts)]
    rings = Rings(vertices.compress(kept, axis=0), ragged.offsets(lengths[sound]), object_bounds)
    return rings, int((~sound).sum())


class Collector:
    """Call `image`, then `add` for each of its objects."""

    def __init__(self) -> None:
        self.left_out: Counter[str] = Counter()
        self.labels: list[Any] = []
        self.sources: list[Path] = []
        self.difficult: list[bool] = []
        self._files: list[Path] = []
        self._paths: list[str] = []
        self._sizes: list[tuple[float, float]] = []
        self._rows: list[int] = []
        self._boxes, self._joints, self._vertices = array("d"), array("d"), array("d")
        self._ring_lengths, self._ring_counts = array("q"), array("q")

    def image(self, named_after: Path, path: str, size: tuple[float, float]) -> None:
        self._files.append(named_after)
        self._paths.append(path)
        self._sizes.append(size)
        self._rows.append(len(self.labels))

    def add(
        self, label: Any, box: Sequence[float], rings: Sequence[Sequence[float]] = (), joints: Sequence[float] = ()
    ) -> None:
        """`rings` are flat x, y values, and `joints` flat x, y, visibility."""
        if box[2] < box[0] or box[3] < box[1]:
            raise ValueError(f"the box {list(box)} is inverted. Give its corners as left, top, right, bottom.")
        self.labels.append(label)
        self._boxes.extend(box)
        self._joints.extend(joints)
        self._ring_counts.append(len(rings))
        for ring in rings:
            self._vertices.extend(ring)
            self._ring_lengths.append(len(ring) // 2)

    def finish(
        self,
        classes: dict[Any, str],
        skeleton: Skeleton | None = None,
        *,
        polygons: bool = True,
        as_points: bool = False,
    ) -> Annotations:
        """`classes` names each label that `add` was given, in the order of the final labels."""
        numbers = {label: i for i, label in enumerate(classes)}
        boxes = np.array(self._boxes).reshape(-1, 4)
        columns: dict[str, Any] = {"points": boxes[:, :2].copy()} if as_points else {"boxes": boxes}
        columns["labels"] = np.array([numbers[label] for label in self.labels], np.int64)
        if polygons and self._vertices:
            columns["_rings"], short = open_rings(self._vertices, self._ring_lengths, self._ring_counts)
            self.left_out["rings of under three vertices"] += short
        if skeleton:
            joints = np.array(self._joints).reshape(len(boxes), len(skeleton.names), 3)
            columns["keypoints"], columns["visibility"] = joints[..., :2].copy(), joints[..., 2].astype(np.int64)
        return Annotations(
            columns=columns,
            rows=np.array([*self._rows, len(boxes)], np.int64),
            sizes=np.array(self._sizes, np.float64).reshape(-1, 2),
            paths=self._paths,
            image_ids=_ids(self._files),
            class_names=list(classes.values()),
            category_ids=[label if isinstance(label, int) else i for i, label in enumerate(classes)],
            skeleton=skeleton,
            left_out=self.left_out,
            difficult=np.array(self.difficult) if any(self.difficult) else None,
            sources=self.sources,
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
