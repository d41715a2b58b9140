"""What every geometric column can do. A new type needs only `moved` and `shapes`."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

import numpy as np
import shapely

from .._base import ragged
from .._base.checks import Bools, Floats, Ints
from ._column import Column
from ._seams import Seams, joined_area
from ._skeleton import Skeleton
from ._view import View

if TYPE_CHECKING:
    from typing_extensions import Self

Colour = tuple[int, int, int]
_LINE_REACH = 0.01  # a line is widened on each side by this share of the image's diagonal, about as in CULane
OUTLINE = 3  # from this `detail` on, a geometry says where the object's box is


class Pen(Protocol):
    """What a column draws with. `faint` is set for ground truth, and `ordered` where the order is shown."""

    faint: bool
    ordered: bool
    skeleton: Skeleton | None

    def line(self, xy: Floats, colour: Colour, *, closed: bool = False) -> None:
        """A line through (M, 2) points."""

    def dot(self, xy: Floats, colour: Colour, *, scale: float = 1.0, hollow: bool = False) -> None:
        """A dot, `scale` times the usual size."""

    def tint(self, areas: Sequence[tuple[Sequence[Floats], Colour]]) -> None:
        """Fill areas, each given as its outline and holes, so that the image shows through."""


class Clipped(NamedTuple):
    """A column after a `View`: what is left, and the share of each entry that is in view, or -1 for nothing.

    A type whose entries can fall into pieces gives a row a piece, at least one an entry, and their `origins`.
    """

    column: Any
    shares: Floats
    origins: Ints | None = None


class Tolerance(NamedTuple):
    """What distances are measured against in `Geometry.similarity`. The arrays have one entry a true object.

    Attributes:
        areas: The objects' areas, by which OKS is scaled.
        diagonals: The diagonals of their images, of which a point's or a line's reach is a share.
        sigmas: One for each of the K joints. None means 1 / K, as in Ultralytics.
        distance: A reach in pixels, in place of the share of the diagonal.
    """

    areas: Floats
    diagonals: Floats
    sigmas: Floats | None = None
    distance: float | None = None

    def take(self, chosen: Ints) -> "Tolerance":
        """The tolerance of the objects at these indices."""
        return self._replace(areas=self.areas[chosen], diagonals=self.diagonals[chosen])

    def reach(self, share: float) -> Floats:
        """In pixels: the given distance, or else this share of each diagonal."""
        return share * self.diagonals if self.distance is None else np.full(len(self.diagonals), float(self.distance))


class Geometry(Column):
    """A column of shapes in pixels.

    Attributes:
        detail: Of an object's geometries, the one with the most detail stands for it in a crop or a picture.
        task_rank: Of a dataset's geometries, the one with the highest rank is the default task. A geometry that is
            labelled on purpose ranks above the outline and the box, which files often derive from it.
        similarity_name: What `similarity` is called in scores, or None where it is no overlap and there is no AP.
    """

    detail: ClassVar[int] = OUTLINE
    task_rank: ClassVar[int] = 3
    similarity_name: ClassVar[str | None] = "IoU"

    def moved(self, matrix: Floats) -> "Self":
        """After a 3x3 map. The docstring says what a type does where it cannot follow the map exactly."""
        raise NotImplementedError(f"{type(self).__name__} needs a method moved(matrix).")

    def shapes(self) -> Any:
        """An array with one valid shapely geometry an entry."""
        raise NotImplementedError(f"{type(self).__name__} needs a method shapes().")

    def present(self) -> Bools:
        """Which objects have this geometry."""
        return np.ones(len(self), bool)

    def extents(self) -> Floats:
        """(N, 4): the upright box round each entry, or zeros where it is not present."""
        return np.asarray(np.nan_to_num(shapely.bounds(self.shapes()))).reshape(-1, 4)

    def areas(self) -> Floats:
        """In square pixels. Points and lines have none."""
        return np.asarray(shapely.area(self.shapes()), np.float64)

    def magnitudes(self) -> Floats:
        """What `order="area"` sorts by: by default, the areas."""
        return self.areas()

    def overlaps(self, other: "Self") -> Floats:
        """The IoU of each entry with the other column's at the same index. It is 0 where neither has area."""
        return _shape_iou(self.shapes(), other.shapes())

    def similarity(self, other: "Self", tolerance: Tolerance) -> Floats:
        """How well each predicted entry of `other` agrees with the true one at the same index, from 0 to 1.

        Every score goes by this. By default it is the IoU. Where the truth has no area, as a line has none, both are
        widened first.
        """
        result = self.overlaps(other)
        apart = np.flatnonzero(result == 0)
        thin = apart[shapely.area(self.take(apart).shapes()) == 0]
        if len(thin):
            reach = tolerance.reach(_LINE_REACH)[thin]
            true_bands = shapely.buffer(self.take(thin).shapes(), reach)
            predicted_bands = shapely.buffer(other.take(thin).shapes(), reach)
            result[thin] = _shape_iou(true_bands, predicted_bands)
        return result

    def search_margins(self, tolerance: Tolerance, min_similarity: float) -> Floats:
        """How many pixels outside each entry's extent a prediction can lie, and still reach `min_similarity`."""
        return np.where(shapely.area(self.shapes()) == 0, 2 * tolerance.reach(_LINE_REACH), 0.0)

    def field_settings(self) -> dict[str, Any]:
        """The arguments that the default field needs to write this column whole, such as the number of joints."""
        return {}

    def vertices(self) -> tuple[Floats, Ints]:
        """The (x, y) pairs that make up the entries, and the offsets at which each entry's start."""
        shapes = self.shapes()
        return shapely.get_coordinates(shapes), ragged.offsets(shapely.get_num_coordinates(shapes))

    def errors(self, other: "Self") -> tuple[Floats, Ints]:
        """How far in x and y each vertex is from a slightly moved copy, and the offsets of the entries' vertices.

        A type with `vertices` of its own is measured vertex by vertex. Any other is measured to the copy's outline,
        because one shape may have several spellings, as an ellipse has after half a turn.
        """
        vertices, offsets = self.vertices()
        if type(self).vertices is not Geometry.vertices:
            return np.abs(other.vertices()[0] - vertices), offsets
        shapes = other.shapes()
        outlines = shapes.copy()
        solid = shapely.get_dimensions(shapes) == 2
        outlines[solid] = shapely.boundary(shapes[solid])
        vanished = shapely.is_missing(outlines) | shapely.is_empty(outlines)  # rounding has left it no size
        outlines[vanished] = shapely.centroid(self.shapes()[vanished])
        gaps = shapely.shortest_line(shapely.points(vertices), outlines[ragged.owners(offsets)])
        ends = shapely.get_coordinates(gaps).reshape(-1, 2, 2)
        return np.abs(ends[:, 1] - ends[:, 0]), offsets

    def clipped(self, view: View) -> Clipped:
        """What is in view, moved by the view's matrix. By default an entry is not cut, but stays whole."""
        shapes = self.shapes()
        parts = shapely.intersection(shapes, view.shape)
        seen = np.where(shapely.is_empty(parts), -1.0, shapely.area(parts))
        in_source = shapely.area(shapely.intersection(shapes, shapely.box(0, 0, *view.source)))
        return Clipped(self.moved(view.matrix), view.shares(seen, np.where(in_source, in_source, self.areas())))

    def clipped_extents(self, view: View) -> Clipped:
        """As `clipped`, with only the extents for a column. A type may know a quicker way to them."""
        clipped = self.clipped(view)
        return clipped._replace(column=clipped.column.extents())

    def merged(self, seams: Seams) -> "Self":
        """One entry for each object that tiles have cut into these.

        By default a type that has `from_shapes` gets the union of the pieces, and any other keeps the best piece.
        """
        if not hasattr(self, "from_shapes"):
            return self.take(seams.bounds[:-1])
        shapes = self.shapes()
        unions = np.empty(len(seams.bounds) - 1, object)
        unions[:] = [joined_area(shapes[rows], own) for rows, own in seams.each()]
        return self.from_shapes(unions)  # type: ignore[no-any-return]

    def parts_seen(self) -> Bools | None:
        """(N, K), for a type whose entries are K parts that can each be missing: which are there."""
        return None

    def clamped(self, width: float, height: float) -> "Self":
        """With vertices beyond the image moved onto its edge, where the type can do that."""
        return self

    def mirrored(self, flip_pairs: Sequence[Sequence[int]] | None) -> "Self":
        """After a move that mirrors: with the sides swapped back, for a type that has sides."""
        return self

    def reformed(self, winding: str, first_vertex: str, max_vertices: int | None, draws: "Draws") -> "Self":
        """As these options of `Tokenizer.encode` ask, for a type that has vertices to choose from."""
        return self

    def draw(self, pen: Pen, colours: Sequence[Colour]) -> None:
        """By default, the outline of each shape."""
        parts, owners = shapely.get_parts(self.shapes(), return_index=True)
        for part, owner in zip(parts, owners, strict=True):
            if part.is_empty:
                continue
            for line in shapely.get_rings(part) if part.area else [part]:
                pen.line(shapely.get_coordinates(line), colours[owner])

    def tag_places(self, gap: float) -> Floats:
        """(N, 2): where each entry's name goes. `gap` pixels keep it clear of a dot."""
        return self.extents()[:, :2]


# Seeded floats in [0, 1), for items of which each object has some: it takes the offsets of the objects' items.
Draws = Callable[[Ints], Floats]


def iou(intersection: Any, areas1: Any, areas2: Any) -> Floats:
    union = areas1 + areas2 - intersection
    return np.asarray(intersection / np.where(union > 0, union, 1), np.float64)


def _shape_iou(shapes1: Any, shapes2: Any) -> Floats:
    intersection = shapely.area(shapely.intersection(shapes1, shapes2))
    return iou(intersection, shapely.area(shapes1), shapely.area(shapes2))


def clamp(xy: Floats, width: float, height: float) -> Floats:
    """A copy of any array of (x, y) pairs."""
    clamped = np.maximum(xy, 0.0, order="C")
    for values, limit in zip(clamped.reshape(-1, 2).T, (width, height), strict=True):
        np.minimum(values, limit, out=values)  # NumPy is slow to broadcast along rows of two
    return clamped
