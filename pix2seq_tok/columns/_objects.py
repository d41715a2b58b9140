"""The objects of one image, as columns."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from .._base.checks import Bools, Floats, Ints, as_array, image_side
from .._base.errors import Problem
from ._rings import Rings

# The attributes that hold one entry an object. Polygons are stored flat, as `_rings`.
COLUMNS = ("boxes", "points", "keypoints", "visibility", "_rings", "labels", "texts", "scores", "mask_codes")
MASK_CODES = 16


class Objects:
    """What one image holds. Coordinates are float pixels, x before y, with edges at 0 and `width`.

    Each column is optional and is copied: `boxes` (N, 4) as corners, `points` (N, 2), `keypoints`
    (N, K, 2) with `visibility` (N, K) where 0 marks a missing joint, `polygons[i]` a sequence of
    (V, 2) rings, and one `labels`, `texts` and `scores` entry an object. `mask_codes` (N, 16) carries
    PaliGemma's segmentation codes through `formats`, with -1 for an object that has none.

    >>> pets = Objects(boxes=[[0, 0, 4, 4], [2, 2, 9, 8]], labels=[0, 1], width=10, height=10)
    >>> pets[pets.labels == 1].boxes.tolist()
    [[2.0, 2.0, 9.0, 8.0]]
    """

    width: float
    height: float
    boxes: Floats | None = None
    points: Floats | None = None
    keypoints: Floats | None = None
    visibility: Ints | None = None
    labels: Ints | None = None
    texts: list[str] | None = None
    scores: Floats | None = None
    mask_codes: Ints | None = None
    problems: list[Problem]
    _rings: Rings | None = None
    _count: int

    def __init__(
        self,
        *,
        width: float,
        height: float,
        boxes: Any = None,
        points: Any = None,
        keypoints: Any = None,
        visibility: Any = None,
        polygons: Any = None,
        labels: Any = None,
        texts: Any = None,
        scores: Any = None,
        mask_codes: Any = None,
    ) -> None:
        size = {"width": image_side("width", width), "height": image_side("height", height)}
        columns: dict[str, Any] = {}
        if boxes is not None:
            columns["boxes"] = _numbers("boxes", boxes, ("N", 4))
        if points is not None:
            columns["points"] = _numbers("points", points, ("N", 2))
        if keypoints is not None:
            columns["keypoints"], columns["visibility"] = _joints(keypoints, visibility)
        elif visibility is not None:
            raise ValueError("visibility was given without keypoints. Pass both.")
        if polygons is not None:
            columns["_rings"] = polygons if isinstance(polygons, Rings) else Rings.parse(polygons)
        if labels is not None:
            columns["labels"] = _counting_numbers("labels", _numbers("labels", labels, ("N",)))
        if texts is not None:
            columns["texts"] = _texts(texts)
        if scores is not None:
            columns["scores"] = _numbers("scores", scores, ("N",))
        if mask_codes is not None:
            columns["mask_codes"] = _mask_codes(_numbers("mask_codes", mask_codes, ("N", MASK_CODES)))
        self.__dict__.update(columns, **size, _count=_common_length(columns), problems=[])
        check_values(self)

    @cached_property
    def polygons(self) -> tuple[tuple[Floats, ...], ...] | None:
        return None if self._rings is None else self._rings.nested()

    def replace(self, **changes: Any) -> "Objects":
        """A copy with other columns or another size. Coordinates are not rescaled: see `resized`."""
        columns = {_public(name): column for name, column in columns_of(self[:]).items()}
        if "keypoints" in changes and changes["keypoints"] is None:
            columns.pop("visibility", None)
        result = Objects(**{"width": self.width, "height": self.height, **columns, **changes})
        result.problems.extend(self.problems)
        return result

    def resized(self, *, width: float, height: float) -> "Objects":
        """The same objects in the image stretched to another size."""
        size = np.array([image_side("width", width), image_side("height", height)])
        scale = size / (self.width, self.height)
        changes: dict[str, Any] = {}
        for name in ("boxes", "points", "keypoints"):
            if (column := getattr(self, name)) is not None:
                changes[name] = (column.reshape(-1, 2) * scale).reshape(column.shape)
        if self._rings is not None:
            changes["polygons"] = self._rings._replace(vertices=self._rings.vertices * scale)
        return self.replace(width=width, height=height, **changes)

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, key: Any) -> "Objects":
        """Select by integer, slice, mask or indices. The result is a copy, and always an `Objects`."""
        if not isinstance(key, slice):
            key = as_array(key)
            key = key if key.size else key.astype(np.int64)
        chosen = np.arange(self._count)[key].reshape(-1)
        columns = {name: _take(column, chosen) for name, column in columns_of(self).items()}
        result = unchecked(self.width, self.height, len(chosen), columns)
        result.problems.extend(self.problems)
        return result

    def __iter__(self) -> Iterator["Objects"]:
        columns = columns_of(self[:])
        sides = [self.width] * self._count, [self.height] * self._count
        return iter(split(columns, list(range(self._count + 1)), *sides))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Objects):
            return NotImplemented
        ours, theirs = columns_of(self), columns_of(other)
        return (
            (self.width, self.height, ours.keys()) == (other.width, other.height, theirs.keys())
            and all(_equal(ours[name], theirs[name]) for name in ours)
        )  # fmt: skip

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"Objects is frozen. Use objects.replace({name}=...) for a changed copy.")

    def __getstate__(self) -> dict[str, Any]:
        # The cached rings are views, and would come back as copies that the tokenizer does not read.
        return {name: value for name, value in self.__dict__.items() if name != "polygons"}

    def __repr__(self) -> str:
        head = f"Objects({self._count} in {self.width:g}x{self.height:g}"
        lines = [f"  {_public(name)}: {_summary(column)}" for name, column in columns_of(self).items()]
        lines += [f"  problem: {problem}" for problem in self.problems[:3]]
        lines += [f"  and {len(self.problems) - 3} more problems"] * (len(self.problems) > 3)
        return "\n".join([head, *lines]) + ")"


def columns_of(objects: Objects) -> dict[str, Any]:
    present = objects.__dict__
    return {name: present[name] for name in COLUMNS if name in present}


def unchecked(width: float, height: float, count: int, columns: Mapping[str, Any]) -> Objects:
    """Wrap columns that are known to be sound, without copying them."""
    objects = object.__new__(Objects)
    objects.__dict__.update(columns, width=width, height=height, _count=count, problems=[])
    return objects


def split(columns: Mapping[str, Any], bounds: list[int], widths: list[float], heights: list[float]) -> list[Objects]:
    """Cut sound columns into one `Objects` a row. Column by column, because this bounds decoding speed."""
    spans = list(pairwise(bounds))
    rows = [object.__new__(Objects) for _ in spans]
    states = [row.__dict__ for row in rows]
    for state, (start, stop), width, height in zip(states, spans, widths, heights, strict=True):
        state["width"], state["height"] = width, height
        state["_count"], state["problems"] = stop - start, []
    for name, column in columns.items():
        for state, (start, stop) in zip(states, spans, strict=True):
            state[name] = column.span(start, stop) if name == "_rings" else column[start:stop]
    return rows


def check_values(objects: Objects) -> None:
    """Refuse what cannot be a token: NaN, infinity and inverted boxes."""
    for name in ("boxes", "points", "keypoints", "scores"):
        column = getattr(objects, name)
        if column is not None and not np.isfinite(column).all():
            raise _not_finite(name, _first(~np.isfinite(column)))
    rings = objects._rings
    if rings is not None and not np.isfinite(rings.vertices).all():
        vertex = _first(~np.isfinite(rings.vertices))
        raise _not_finite("polygons", int(np.searchsorted(rings.vertex_bounds, vertex, "right")) - 1)
    boxes = objects.boxes
    if boxes is not None and (inverted := boxes[:, 2:] < boxes[:, :2]).any():
        i = _first(inverted)
        raise ValueError(
            f"object {i}: the box {boxes[i].tolist()} is inverted. Boxes are corners [x1, y1, x2, y2] with "
            "x1 <= x2 and y1 <= y2: if yours are [x, y, w, h], add x and y to the last two."
        )


def _first(faults: Bools) -> int:
    return int(np.argwhere(faults)[0, 0])


def _not_finite(name: str, number: int) -> ValueError:
    remedy = "Give a missing joint visibility 0." if name == "keypoints" else "Mend or remove the object."
    return ValueError(f"object {number}: {name} holds NaN or infinity. {remedy}")


def _numbers(name: str, values: Any, shape: tuple[int | str, ...]) -> Floats:
    wanted = f"({', '.join(map(str, shape))})"
    try:
        array = as_array(values).astype(np.float64, order="C")
    except (TypeError, ValueError):
        remedy = " Class names go in texts=." if name == "labels" else ""
        raise ValueError(f"{name} must be numbers of shape {wanted}, got {values!r:.60}.{remedy}") from None
    if array.shape == (0,):
        return array.reshape([size if isinstance(size, int) else 0 for size in shape])
    if array.ndim != len(shape) or (isinstance(shape[-1], int) and array.shape[-1] != shape[-1]):
        raise ValueError(f"{name} must have shape {wanted}, one row an object; got {array.shape}.")
    return array


def _counting_numbers(name: str, array: Floats) -> Ints:
    sound = (array >= 0) & (array < 2**53) & (array == np.floor(array))
    if not sound.all():
        i = _first(~sound)
        raise ValueError(f"object {i}: {name} must be whole numbers from 0, got {array[i]}. Map them to such.")
    return array.astype(np.int64)


def _mask_codes(codes: Floats) -> Ints:
    sound = np.isin(codes, np.arange(128)).all(axis=1) | (codes == -1).all(axis=1)
    if not sound.all():
        raise ValueError(f"object {_first(~sound)}: mask_codes must be whole numbers from 0 to 127, or all -1.")
    return codes.astype(np.int64)


def _joints(keypoints: Any, visibility: Any) -> tuple[Floats, Ints]:
    joints = _numbers("keypoints", keypoints, ("N", "K", 2))
    if visibility is None or not len(joints) + len(visibility):
        return joints, np.full(joints.shape[:2], 2, np.int64)
    flags = _counting_numbers("visibility", _numbers("visibility", visibility, ("N", "K")))
    if flags.shape != joints.shape[:2]:
        raise ValueError(f"visibility has shape {flags.shape} but keypoints {joints.shape}. Give one flag a joint.")
    joints[(flags == 0)[..., None] & ~np.isfinite(joints)] = 0
    return joints, flags


def _texts(texts: Any) -> list[str]:
    if isinstance(texts, str):
        raise ValueError("texts must hold one string an object. For one object, pass [text].")
    for i, text in enumerate(result := list(texts)):
        if not isinstance(text, str):
            raise ValueError(f"object {i}: texts must be strings, got {text!r}. Class numbers go in labels=.")
    return [str(text) for text in result]


def _common_length(columns: Mapping[str, Any]) -> int:
    lengths = {
        _public(name): len(column.object_bounds) - 1 if isinstance(column, Rings) else len(column)
        for name, column in columns.items()
    }
    if len(set(lengths.values())) > 1:
        listed = ", ".join(f"{length} {name}" for name, length in lengths.items())
        raise ValueError(f"The columns differ in length: {listed}. Give each column one entry an object.")
    return next(iter(lengths.values()), 0)


def _public(name: str) -> str:
    return "polygons" if name == "_rings" else name


def _take(column: Any, chosen: Ints) -> Any:
    if isinstance(column, list):
        return [column[i] for i in chosen]
    return column.take(chosen) if isinstance(column, Rings) else column[chosen]


def _equal(ours: Any, theirs: Any) -> bool:
    if isinstance(ours, Rings):
        return all(map(np.array_equal, ours, theirs))
    if isinstance(ours, list):
        return bool(ours == theirs)
    return np.array_equal(ours, theirs) or not len(ours) + len(theirs)


def _summary(column: Any) -> str:
    if isinstance(column, Rings):
        return f"{len(column.ring_bounds) - 1} rings, {len(column.vertices)} vertices"
    if isinstance(column, np.ndarray) and column.ndim > 1 and column[:1].size > 4:
        return f"shape {column.shape}"
    first = column[:4] if isinstance(column, list) else column[:4].round(2).tolist()
    return str(first) if len(column) <= 4 else f"{str(first)[:-1]}, ...]"
