"""Which geometry of a dataset is worked on. Every workflow picks it here, and derives what it implies."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import shapely

from ._base import ragged
from ._base.checks import Bools, Floats, Ints
from .columns import BUILT_IN, OUTLINE, Annotations, Batch, Boxes, Geometry, Objects, Points, solid_shapes
from .fields import Box, Field, Label, fields_for
from .tokenizer import Tokenizer

__all__ = ["Task"]

# A geometry is a default only if this share of the objects has it, so that a few faulty outlines do not rule it out.
_MIN_SHARE = 0.9
# The share that it needs in every class. It is also all that joints need, since they can be written as missing.
_MIN_CLASS_SHARE = 0.5
_IMPLIED: dict[str, type[Geometry]] = {"boxes": Boxes, "points": Points}


@dataclasses.dataclass(frozen=True)
class Task:
    """The geometry that is encoded, learnt or scored, and how a dataset's objects are fitted to it.

    Attributes:
        name: The name of the geometry's column, such as "polygons", or that of a column of your own.
        kind: The column's type.
        columns: All the columns that `prepare` provides.
        required: The geometry without which an object is left out.
        class_names: The dataset's, from which texts are derived.
        vertices: Whether each vertex of an outline is a point of its own, as in Pix2Poly. Otherwise each object
            gives one point.
        left_out: How many of the dataset's objects `prepare` leaves out.

    >>> roof = Objects(polygons=[[[(0, 0), (4, 0), (4, 2)]]], labels=[0], width=8, height=8)
    >>> Task.infer([roof]).layout()
    [Polygon(), Label()]
    >>> Task.infer([roof], "points").prepare(roof).points.tolist()
    [[2.0, 1.0]]
    """

    name: str
    kind: type[Geometry]
    columns: tuple[str, ...]
    required: tuple[str, ...]
    class_names: tuple[str, ...] = ()
    vertices: bool = False
    left_out: int = 0
    _num_classes: int = dataclasses.field(default=0, repr=False)
    _field_settings: dict[str, Any] = dataclasses.field(default_factory=dict, repr=False, compare=False)

    @staticmethod
    def infer(
        dataset: Sequence[Objects],
        name: str | None = None,
        *,
        columns: Iterable[str] | None = None,
        prefer: str | None = None,
    ) -> "Task":
        """The task that is asked for, or else the richest geometry that describes the whole dataset.

        A geometry is chosen only if nine in ten objects have it, and half of every class. Joints need only half of
        the objects, because the others stay as boxes whose joints are missing. Any geometry implies boxes and points.

        Args:
            dataset: `Annotations`, or one `Objects` an image.
            name: The geometry to work on.
            columns: The columns to choose among, such as those that a format can write.
            prefer: A geometry that is chosen before the others if the dataset holds it.

        Raises:
            ValueError: If the dataset has no such geometry, or none among `columns`.
        """
        contents = _Contents(dataset)
        allowed = None if columns is None else list(columns)
        chosen = name or contents.default(allowed, prefer)
        contents.require(chosen)
        if allowed is not None and chosen not in allowed:
            raise ValueError(f"The task {chosen} is not among {' and '.join(allowed)}. Choose one of those.")

        geometry = [chosen]
        required = [chosen]
        if name is None and allowed is None and contents.has_joints(chosen) and not contents.present[chosen].all():
            geometry = ["boxes", chosen]
            required = ["boxes"]
        others = ["labels"] if contents.num_classes else []
        if allowed is not None:
            others += [column for column in allowed if column == "texts"]
        kind = contents.kinds.get(chosen) or _IMPLIED[chosen]
        return contents.completed(Task(chosen, kind, (*geometry, *others), tuple(required)))

    @staticmethod
    def for_tokenizer(
        tok: Tokenizer, dataset: Sequence[Objects] = (), name: str | None = None, *, allow_text_only: bool = False
    ) -> "Task":
        """The task of a tokenizer, which needs all the columns of its layout and its prompt.

        Args:
            tok: The tokenizer.
            dataset: `Annotations`, or one `Objects` an image. It gives the class names and the count `left_out`.
            name: The geometry to go by. By default it is the most detailed one in the layout.
            allow_text_only: Whether a layout without geometry, as for captions, gives a task with an empty name.

        Raises:
            ValueError: If the layout does not write `name` or any geometry, or the dataset does not have it.
        """
        # Decoding an empty sequence gives each column that the layout writes, with its type.
        written = tok.decode([tok.bos_id, tok.eos_id], width=1, height=1).geometry()
        columns = tuple(dict.fromkeys(field.column for field in (*tok.layout, *tok.prompt) if field.column))
        contents = _Contents(dataset)
        if not written and allow_text_only:
            return contents.completed(Task("", Geometry, columns, ()))
        if not written:
            raise ValueError("The layout has no geometry. Add a Box, Point, Keypoints or Polygon.")
        if name is not None and name not in written:
            raise ValueError(f"This is a tokenizer for {' and '.join(written)}, not {name}. Leave the task out.")
        most_detailed = next(iter(written))
        chosen = name or most_detailed
        if contents.count:
            contents.require(chosen)

        # Joints can be written as missing, which is worth it where the record says something else about the object.
        joints_are_all = len(written) == 1 or tok.single
        required = [
            column
            for column, values in written.items()
            if values.parts_seen() is None or (joints_are_all and column == most_detailed)
        ]
        # A layout of bare points on a dataset of outlines is Pix2Poly's, and so writes their vertices.
        vertices = columns == ("points",) and "points" not in contents.kinds
        vertices &= "polygons" in contents.kinds or not contents.count
        return contents.completed(Task(chosen, type(written[chosen]), columns, tuple(required), vertices=vertices))

    def keeps(self, objects: Objects) -> Bools:
        """Which of the objects `prepare` keeps."""
        return self._keeps(objects, len(objects))

    def origins(self, objects: Objects) -> Ints:
        """For each object that `prepare` returns, the index of the one that it comes from."""
        if self._gives_vertices(objects):
            return ragged.owners(objects.column("polygons").all_rings().vertex_bounds)
        return np.flatnonzero(self.keeps(objects))

    def prepare(self, objects: Objects) -> Objects:
        """The objects that have the task's geometry, with the columns that they only imply.

        A box is the extent of its object, and a text is the name of the class. A point is the centre of the box, or
        another point on the object where the centre is not. In a dataset of one class, every label is 0. Columns that
        the task does not need stay.
        """
        if self._gives_vertices(objects):
            return self._as_vertices(objects)
        lacking = set(self.columns) - objects.column_types.keys()
        derived: dict[str, Any] = {}
        boxes = objects.extents() if lacking & _IMPLIED.keys() else None
        if "boxes" in lacking and boxes is not None:
            derived["boxes"] = boxes
        if "points" in lacking and boxes is not None:
            derived["points"] = _points_on(objects, boxes)
        if "texts" in lacking and self.class_names and objects.labels is not None:
            derived["texts"] = [self.class_names[label] for label in objects.labels]
        if "labels" in lacking and len(self.class_names) == 1:
            derived["labels"] = np.zeros(len(objects))

        kept = self.keeps(objects)
        if derived:
            objects = objects.replace(**derived)
        return objects if kept.all() else objects[kept]

    def field(self) -> Field:
        """The field that writes the task's geometry, with the dataset's number of joints, or holes where it has any.

        For a geometry of your own, it is the `Field` class whose `column` is the task's name.

        Raises:
            ValueError: If the program has defined no such class, or several.
        """
        classes = fields_for(self.name)
        if not classes:
            raise ValueError(
                f"There is no field for {self.name}. Import the module that defines a Field with "
                f'`column: str = "{self.name}"`, or pass a tokenizer that writes them.'
            )
        if len(classes) > 1:
            names = " and ".join(kind.__name__ for kind in classes)
            raise ValueError(f"The fields {names} both write {self.name}. Pass a tokenizer with the one to use.")
        try:
            return classes[0](**self._field_settings)
        except TypeError as error:
            raise ValueError(f"{classes[0].__name__} needs settings ({error}). Pass a tokenizer with it.") from None

    def layout(self) -> list[Field]:
        """The default layout: the task's field and the label, after a box where only some objects have joints."""
        layout = [self.field()]
        if self.name not in self.required:
            layout.insert(0, Box())
        if "labels" in self.columns:
            layout.append(Label())
        return layout

    def tokenizer(self, bins: int) -> Tokenizer:
        """A tokenizer of the default layout, with the dataset's number of classes."""
        return Tokenizer(self.layout(), bins=bins, num_classes=self._num_classes)

    def _keeps(self, objects: Objects | Batch, count: int) -> Bools:
        kept = np.ones(count, bool)
        for name in ["polygons"] if self._gives_vertices(objects) else self.required:
            present = _present(objects, name)
            if present is not None:  # where the whole column is lacking, its reader says so in an error
                kept &= present
        return kept

    def _gives_vertices(self, objects: Objects | Batch) -> bool:
        return self.vertices and "polygons" in objects.column_types and "points" not in objects.column_types

    def _as_vertices(self, objects: Objects) -> Objects:
        origins = self.origins(objects)
        columns = {
            name: column.take(origins)
            for name, column in objects.typed_columns().items()
            if not isinstance(column, Geometry)
        }
        points = objects.column("polygons").all_rings().vertices
        return Objects(points=points, width=objects.width, height=objects.height, **columns)


class _Contents:
    """What a dataset holds: for each geometry its type, and which of the objects have it."""

    def __init__(self, dataset: Sequence[Objects]) -> None:
        # A batch is one group. The images of a list may differ in their columns.
        self.groups: list[tuple[Objects | Batch, int]]
        if isinstance(dataset, Batch):
            self.groups = [(dataset, int(dataset.offsets[-1]))]
        else:
            images = [dataset] if isinstance(dataset, Objects) else dataset
            self.groups = [(objects, len(objects)) for objects in images]
        self.count = sum(count for _, count in self.groups)

        self.columns: dict[str, list[Geometry]] = {}
        for group, count in self.groups:
            for name, column in group.geometry().items() if count or not self.count else ():
                self.columns.setdefault(name, []).append(column)
        self.kinds = {name: type(columns[0]) for name, columns in self.columns.items()}
        if any("rle_masks" in group.column_types for group, _ in self.groups):
            self.kinds.setdefault("polygons", BUILT_IN["polygons"])  # type: ignore[arg-type]
        self.present = {name: self._present(name) for name in self.kinds}

        labelled = any("labels" in group.column_types for group, _ in self.groups)
        labels = [
            group.column("labels").values if "labels" in group.column_types else np.zeros(count, np.int64)
            for group, count in self.groups
        ]
        self.labels = np.concatenate([np.zeros(0, np.int64), *labels])
        self.class_names = tuple(dataset.class_names) if isinstance(dataset, Annotations) else ()
        if isinstance(dataset, Annotations):
            self.num_classes = max(len(self.class_names), 1)
        else:
            self.num_classes = int(self.labels.max(initial=0)) + 1 if labelled else 0

    def held(self) -> list[str]:
        """The geometry that some object has, the richest first."""
        names = [name for name, present in self.present.items() if present.any() or not self.count]
        return sorted(names, key=lambda name: (-self.kinds[name].task_rank, name not in BUILT_IN))

    def available(self) -> list[str]:
        """That, and then the geometry that it implies."""
        held = self.held()
        if self.count and not held:
            return []
        implied = ["points"] if held == ["points"] else list(_IMPLIED)
        return list(dict.fromkeys([*held, *implied]))

    def require(self, name: str) -> None:
        available = self.available()
        if not available:
            raise ValueError("The dataset's objects have no geometry. Give them boxes, points, joints or outlines.")
        if name not in available:
            raise ValueError(f"The dataset has no {name}. Choose the task {' or '.join(available)}.")

    def has_joints(self, name: str) -> bool:
        return name in self.columns and self.columns[name][0].parts_seen() is not None

    def default(self, allowed: list[str] | None, prefer: str | None) -> str:
        def stands_for_object(name: str) -> bool:
            """A further column of hands or heads is only a part of its object."""
            return bool(fields_for(name)) or (allowed is not None and self.kinds[name].detail >= OUTLINE)

        names = [name for name in self.available() if allowed is None or name in allowed]
        if not names:
            self.require(allowed[0] if allowed else "boxes")
            raise ValueError("There is no geometry to choose from. Pass at least one column.")
        # The sort is stable: the preferred one, and then the richest that stands for its object or is all there is.
        only = len(self.kinds) == 1
        names.sort(key=lambda name: name in self.kinds and not only and not stands_for_object(name))
        names.sort(key=lambda name: name != prefer or name not in self.kinds)
        return next((name for name in names if self._describes_dataset(name)), names[0])

    def completed(self, task: Task) -> Task:
        """The task with what it needs to know of the dataset."""
        settings: dict[str, Any] = {}
        for column in self.columns.get(task.name, ()):
            settings |= column.field_settings()
        kept = sum(int(task._keeps(group, count).sum()) for group, count in self.groups)
        return dataclasses.replace(
            task,
            class_names=self.class_names,
            left_out=self.count - kept,
            _num_classes=self.num_classes,
            _field_settings=settings,
        )

    def _describes_dataset(self, name: str) -> bool:
        if name not in self.present or not self.count:
            return True
        present = self.present[name]
        if self.has_joints(name):
            return bool(present.mean() >= _MIN_CLASS_SHARE)
        classes = np.unique(self.labels, return_inverse=True)[1]
        class_shares = np.bincount(classes, present) / np.bincount(classes)
        return bool(present.mean() >= _MIN_SHARE and class_shares.min() >= _MIN_CLASS_SHARE)

    def _present(self, name: str) -> Bools:
        flags = [np.zeros(0, bool)]
        for group, count in self.groups:
            present = _present(group, name)
            flags.append(np.zeros(count, bool) if present is None else present)
        return np.concatenate(flags)


def _points_on(objects: Objects, boxes: Floats) -> Floats:
    """(N, 2): the boxes' centres. One that is off its shape, as in a ring or an L, would count as a miss, and moves."""
    points: Floats = (boxes[:, :2] + boxes[:, 2:]) / 2
    if any(column.detail >= OUTLINE for column in objects.geometry().values()):
        shapes = solid_shapes(objects)
        is_off = (shapely.area(shapes) > 0) & ~shapely.intersects_xy(shapes, *points.T)
        points[is_off] = shapely.get_coordinates(shapely.point_on_surface(shapes[is_off]))
    return points


def _present(objects: Objects | Batch, name: str) -> Bools | None:
    """Which objects have or imply this geometry. None where no column gives it."""
    sources = [name] if name in objects.column_types else []
    if not sources and name in _IMPLIED:
        sources = list(objects.geometry())
    if name == "polygons" and "rle_masks" in objects.column_types:  # scores take a mask in place of an outline
        sources.append("rle_masks")
    if not sources:
        return None
    return np.asarray(np.any([objects.column(source).present() for source in sources], axis=0))
