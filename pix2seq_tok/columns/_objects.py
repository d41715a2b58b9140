"""The objects of one image, as columns."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np

from .._base.checks import Floats, Ints, as_array, image_side
from .._base.errors import Problem
from . import _bare as bare
from ._boxes import Boxes
from ._column import Column
from ._crop import cropped, movable
from ._rings import Rings
from ._store import BUILT_IN, SECONDS, Schema, Store, built_in_schema, joined, schema_for, second_name, stored, taken
from ._view import View

if TYPE_CHECKING:
    from ._batch import Batch

T = TypeVar("T")
_SHOWN_PROBLEMS = 3
_BUILT_IN_NAMES = frozenset([*BUILT_IN, *SECONDS])


class _Attribute(Generic[T]):
    """A built-in column, or None where the objects lack it."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name
        self.shown = BUILT_IN[SECONDS.get(name, name)].shown

    def __get__(self, objects: "Objects | None", owner: Any = None) -> T | None:
        values = None if objects is None else objects._columns.get(self.name)
        if objects is None or values is None:
            return None
        shown: T = objects.__dict__.setdefault(self.name, self.shown(values))  # found there from now on
        return shown


class Objects(Store):
    """What one image holds. Coordinates are float pixels, x before y, with edges at 0 and `width`.

    Each column is optional, is copied, and has one entry an object: `boxes` (N, 4) as corners; `points` (N, 2);
    `keypoints` (N, K, 2) with `visibility` (N, K), where 0 marks a missing joint; `polygons[i]` and `holes[i]`,
    sequences of (V, 2) rings; `rotated_boxes` (N, 5) as cx, cy, w, h and radians clockwise; `polylines[i]` (V, 2);
    `labels`, `texts` and `scores`. `mask_codes` (N, 16) carries PaliGemma's segmentation codes through `formats`,
    and `spans` (N, 2) says where in a model's answer each object stood.
    Any other keyword takes a typed value from `columns`, and its attribute is the plain array.

    >>> from pix2seq_tok.columns import Categories
    >>> pets = Objects(boxes=[[0, 0, 4, 4], [2, 2, 9, 8]], labels=[0, 1], colour=Categories([5, 3]), width=9, height=9)
    >>> pets[pets.labels == 1].colour.tolist()
    [3]
    """

    width: float
    height: float
    problems: list[Problem]
    _count: int

    boxes = _Attribute[Floats]()
    points = _Attribute[Floats]()
    keypoints = _Attribute[Floats]()
    visibility = _Attribute[Ints]()
    polygons = _Attribute[tuple[tuple[Floats, ...], ...]]()
    holes = _Attribute[tuple[tuple[Floats, ...], ...]]()
    rotated_boxes = _Attribute[Floats]()
    polylines = _Attribute[tuple[Floats, ...]]()
    labels = _Attribute[Ints]()
    texts = _Attribute[list[str]]()
    scores = _Attribute[Floats]()
    mask_codes = _Attribute[Ints]()
    spans = _Attribute[Ints]()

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
        rotated_boxes: Any = None,
        polylines: Any = None,
        holes: Any = None,
        spans: Any = None,
        **columns: Column | None,
    ) -> None:
        built_in = {
            "boxes": boxes,
            "points": points,
            "keypoints": keypoints,
            "polygons": polygons,
            "rotated_boxes": rotated_boxes,
            "polylines": polylines,
            "labels": labels,
            "texts": texts,
            "scores": scores,
            "mask_codes": mask_codes,
            "spans": spans,
        }
        second_arrays = {"keypoints": visibility, "polygons": holes}
        for name, second in second_arrays.items():
            if second is not None and built_in[name] is None:
                raise ValueError(f"{BUILT_IN[name].second_name} was given without {name}. Pass both.")

        typed = {}
        for name, values in built_in.items():
            if values is not None:
                typed[name] = _built_in(name, values, second_arrays.get(name))
        for name, column in columns.items():
            if column is not None:
                typed[name] = _further(name, column)
        schema, values = stored(typed)
        self._set(image_side("width", width), image_side("height", height), _common_length(typed), schema, values)

    def _set(self, width: float, height: float, count: int, schema: Schema, columns: dict[str, Any]) -> None:
        state = self.__dict__
        state["width"] = width
        state["height"] = height
        state["problems"] = []
        state["_count"] = count
        state["_schema"] = schema
        state["_columns"] = columns
        if not _BUILT_IN_NAMES.issuperset(schema):
            _show_further(state)

    @staticmethod
    def batch(*, width: Any, height: Any, **columns: Any) -> "Batch":
        """The objects of many images at once, stored flat: the quickest way from arrays to `encode_batch`.

        Args:
            width: The images' width, as one number or one an image.
            height: The images' height, likewise.
            **columns: As for `Objects`, but each with one entry an image.

        Returns:
            A sequence of `Objects`.

        Raises:
            ValueError: If the columns differ in length, or a value is wrong. The message names the image.

        >>> Objects.batch(points=[np.ones((2, 2)), np.ones((3, 2))], width=[9, 7], height=9)
        Batch(2 images, 5 objects with points)
        """
        from ._batch import from_columns

        return from_columns(width, height, columns)

    @staticmethod
    def concat(parts: Iterable["Objects"]) -> "Objects":
        """The objects of one image, given in parts.

        Raises:
            ValueError: If there is no part, or the parts differ in size or columns.
        """
        parts = list(parts)
        if not parts or not all(isinstance(part, Objects) for part in parts):
            raise ValueError("concat takes a list of one or more Objects.")
        sizes = dict.fromkeys((part.width, part.height) for part in parts)
        if len(sizes) > 1:
            listed = " and ".join(f"{width:g}x{height:g}" for width, height in list(sizes)[:2])
            raise ValueError(f"These objects are for {listed}. Put them in one image first, with moved or resized.")
        result = parts[0].with_columns(joined(parts, [len(part) for part in parts], "part"))[:]
        result.problems[:] = [problem for part in parts for problem in part.problems]
        return result

    def replace(self, **changes: Any) -> "Objects":
        """A copy with other columns or another size. None drops a column, and coordinates are not rescaled."""
        own = self[:]
        arguments = {name: own._columns[name] for name in [*BUILT_IN, *SECONDS] if name in own._columns}
        for second, name in SECONDS.items():
            if name in changes and (changes[name] is None or isinstance(changes[name], Column)):
                arguments.pop(second, None)
        for name, kind in self._schema.items():
            if name not in BUILT_IN:
                new = changes.pop(name, own.column(name))
                arguments[name] = new if new is None or isinstance(new, Column) else kind(new, name=name)
        result = Objects(**{"width": self.width, "height": self.height, **arguments, **changes})
        result.problems.extend(self.problems)
        return result

    def moved(self, matrix: Any, *, width: float, height: float) -> "Objects":
        """The objects after a 3x3 map of (x, y, 1), in an image of this size. None is cut or dropped: see `clipped`.

        Vertices and joints keep their numbers. `Augment` also swaps left and right in a mirror.

        Args:
            matrix: (3, 3), from the old pixels to the new.
            width: The new image's.
            height: The new image's.

        Raises:
            ValueError: If the matrix is not invertible, or a perspective's horizon runs through the objects.
        """
        matrix = as_array(matrix).astype(np.float64)
        if matrix.shape != (3, 3) or not np.isfinite(matrix).all() or not np.linalg.det(matrix):
            raise ValueError(f"matrix must be 3x3, finite and invertible, got {matrix.tolist()!r:.120}.")
        for column in self.geometry().values() if matrix[2, :2].any() else ():
            corners = Boxes.wrap(column.extents()[column.present()]).corners()
            depths = corners @ matrix[2, :2] + matrix[2, 2]
            if depths.size and depths.min() * depths.max() <= 0:
                raise ValueError("This perspective's horizon runs between or through the objects. Clip them first.")
        moved = {name: column.moved(matrix) for name, column in self.geometry().items()}
        return self.with_columns(movable(self.typed_columns()) | moved).replace(width=width, height=height)

    def resized(self, *, width: float, height: float) -> "Objects":
        """The same objects in the image stretched to another size."""
        scales = image_side("width", width) / self.width, image_side("height", height) / self.height
        return self.moved(np.diag([*scales, 1]), width=width, height=height)

    def clipped(self) -> "Objects":
        """The objects cut to the image as a crop cuts them, without those that are wholly outside it."""
        typed, kept = cropped(self, View((self.width, self.height)), 0.0)
        return self.with_columns(typed)[kept]

    def with_columns(self, typed: Mapping[str, Column], size: tuple[float, float] | None = None) -> "Objects":
        """Objects of these typed columns, which are neither copied nor checked. `replace` does both."""
        result = object.__new__(Objects)
        count = len(next(iter(typed.values()), ()))
        result._set(*(size or (self.width, self.height)), count, *stored(typed))
        result.problems.extend(self.problems)
        return result

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, key: Any) -> "Objects":
        """Select by integer, slice, mask or indices. The result is a copy, and always an `Objects`."""
        if not isinstance(key, slice):
            key = as_array(key)
            key = key if key.size else key.astype(np.int64)
        chosen = np.arange(self._count)[key].reshape(-1)
        result = object.__new__(Objects)
        result._set(self.width, self.height, len(chosen), self._schema, taken(self._columns, chosen))
        result.problems.extend(self.problems)
        return result

    def __iter__(self) -> Iterator["Objects"]:
        widths = [self.width] * self._count
        heights = [self.height] * self._count
        return iter(split(self._schema, self[:]._columns, range(self._count + 1), widths, heights))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Objects):
            return NotImplemented
        if (self.width, self.height) != (other.width, other.height):
            return False
        own_columns = self._compared_columns()
        other_columns = other._compared_columns()
        if own_columns.keys() != other_columns.keys():
            return False
        return all(bare.equal(values, other_columns[name]) for name, values in own_columns.items())

    def _compared_columns(self) -> dict[str, Any]:
        # A second array, such as visibility, has no type of its own.
        return {
            name: values for name, values in self._columns.items() if not self._schema.get(name, Column)._incidental
        }

    if TYPE_CHECKING:  # further columns are plain attributes: a real __getattr__ would slow down all the others

        def __getattr__(self, name: str) -> Any: ...

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"Objects is frozen. Use objects.replace({name}=...) for a changed copy.")

    def __getstate__(self) -> dict[str, Any]:
        # The cached rings are views, and would come back as copies that the tokenizer does not read.
        return {name: value for name, value in self.__dict__.items() if name not in self._columns}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_schema" not in state:  # the first release kept each column as an attribute
            columns = {name: state.pop(name) for name in [*BUILT_IN, *SECONDS, "_rings"] if name in state}
            state["_schema"], state["_columns"] = schema_for(columns)
        self.__dict__.update(state)
        _show_further(self.__dict__)

    def __repr__(self) -> str:
        head = f"Objects({self._count} in {self.width:g}x{self.height:g}"
        lines = [f"  {name}: {bare.summary(values)}" for name, values in self._columns.items()]
        lines += [f"  problem: {problem}" for problem in self.problems[:_SHOWN_PROBLEMS]]
        if len(self.problems) > _SHOWN_PROBLEMS:
            lines.append(f"  and {len(self.problems) - _SHOWN_PROBLEMS} more problems")
        return "\n".join([head, *lines]) + ")"


def unchecked(width: float, height: float, count: int, columns: Mapping[str, Any]) -> Objects:
    """Objects of columns that are known to be valid, with no copy: bare under a built-in name, or else typed."""
    objects = object.__new__(Objects)
    schema = built_in_schema(tuple(columns))
    objects._set(width, height, count, *((schema, dict(columns)) if schema else schema_for(columns)))
    return objects


def split(
    schema: Schema, columns: Mapping[str, Any], bounds: Sequence[int], widths: list[float], heights: list[float]
) -> list[Objects]:
    """Cut valid columns into one `Objects` a row. Column by column, because this bounds decoding speed."""
    spans = list(pairwise(bounds))
    rows = [object.__new__(Objects) for _ in spans]
    stores: list[dict[str, Any]] = [{} for _ in spans]
    for row, store, (start, stop), width, height in zip(rows, stores, spans, widths, heights, strict=True):
        state = row.__dict__
        state["width"] = width
        state["height"] = height
        state["problems"] = []
        state["_count"] = stop - start
        state["_schema"] = schema
        state["_columns"] = store
    for name, values in columns.items():
        cut = [values.span(a, b) for a, b in spans] if isinstance(values, Rings) else [values[a:b] for a, b in spans]
        for store, part in zip(stores, cut, strict=True):
            store[name] = part
    if not _BUILT_IN_NAMES.issuperset(schema):
        for row in rows:
            _show_further(row.__dict__)
    return rows


def _show_further(state: dict[str, Any]) -> None:
    for name, kind in state["_schema"].items():
        for key in {name, second_name(name, kind)} & state["_columns"].keys() - _BUILT_IN_NAMES:
            state[key] = kind.shown(state["_columns"][key])


def check_values(objects: Objects) -> None:
    """Refuse values that were changed in place, after they had been checked, into what cannot be."""
    for name, column in objects.typed_columns().items():
        column.check(name)


def _built_in(name: str, values: Any, second: Any) -> Column:
    kind: Any = BUILT_IN[name]
    if isinstance(values, Column):
        if type(values) is not kind:
            raise ValueError(f"{name} are {kind.__name__}, got {type(values).__name__}. Give that column another name.")
        if second is None:
            second = values.second
        values = values.values
    column: Column = kind(values, name=name) if second is None else kind(values, second, name=name)
    return column


def _further(name: str, column: Any) -> Column:
    if not isinstance(column, Column):
        raise ValueError(
            f"Objects has no column {name!r}. It has {', '.join([*BUILT_IN, *SECONDS])}. A further one needs a type, "
            f"as in {name}=columns.{'TrackIds' if name == 'track_ids' else 'Categories'}([...])."
        )
    if hasattr(Objects, name) or name in ("problems", "width", "height") or name.startswith("_"):
        raise ValueError(f"A column cannot be called {name!r}: Objects uses that name. Choose another.")
    column.check(name)
    return column.take(np.arange(len(column)))


def _common_length(typed: Mapping[str, Column]) -> int:
    counts = {bare.count(column.values) for column in typed.values()}
    if len(counts) > 1:
        listed = ", ".join(f"{len(column)} {name}" for name, column in typed.items())
        raise ValueError(f"The columns differ in length: {listed}. Give each column one entry an object.")
    return counts.pop() if counts else 0
