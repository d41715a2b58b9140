"""Named, typed columns: what one image's objects and a batch of images have in common."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from .._base.checks import Floats
from . import _bare as bare
from ._boxes import Boxes
from ._column import Column
from ._geometry import Geometry
from ._keypoints import Keypoints
from ._plain import Categories, MaskCodes, Spans, Texts
from ._points import Points
from ._polygons import Polygons
from ._polylines import Polylines
from ._rotated_boxes import RotatedBoxes

Schema = Mapping[str, type[Column]]

# The names whose type goes without saying.
BUILT_IN: Schema = {
    "boxes": Boxes,
    "points": Points,
    "keypoints": Keypoints,
    "polygons": Polygons,
    "rotated_boxes": RotatedBoxes,
    "polylines": Polylines,
    "labels": Categories,
    "texts": Texts,
    "scores": Column,
    "mask_codes": MaskCodes,
    "spans": Spans,
}
# A type may keep a second array. These are the built-in ones, with their columns: visibility and holes.
SECONDS = {kind.second_name: name for name, kind in BUILT_IN.items() if kind.second_name}


class Store:
    """Keeps a column as its bare values, such as an array, and its type. `column` gives the two as one typed column."""

    _schema: Schema  # shared by rows, and never changed
    _columns: dict[str, Any]  # the bare values, with each second array under its own name

    def column(self, name: str) -> Any:
        """The column of this name with its type's operations. Its `values` are not a copy."""
        kind = self._schema.get(name)
        if kind is None:
            raise ValueError(f"There is no column {name!r}. There are: {', '.join(self._schema) or 'none'}.")
        return kind.wrap(self._columns[name], kind.second_name and self._columns.get(second_name(name, kind)))

    def geometry(self) -> dict[str, Geometry]:
        """The geometric columns by name, the most detailed first."""
        found = [(name, self.column(name)) for name, kind in self._schema.items() if issubclass(kind, Geometry)]
        return dict(sorted(found, key=lambda item: -item[1].detail))

    def extents(self) -> Floats | None:
        """Each object's box, or else the box round its most detailed geometry. None if there is no geometry."""
        if "boxes" in self._schema:
            return self._columns["boxes"]  # type: ignore[no-any-return]
        boxes = None
        for column in reversed(self.geometry().values()):
            if boxes is None:
                boxes = column.extents().copy()
            else:
                present = column.present()
                boxes[present] = column.extents()[present]
        return boxes

    @property
    def column_types(self) -> Schema:
        """The type of each column, by name."""
        return self._schema

    def typed_columns(self) -> dict[str, Any]:
        """Every column by name, as `column` gives it."""
        return {name: self.column(name) for name in self._schema}


def second_name(name: str, kind: type[Column]) -> str:
    """`visibility` for the column `keypoints`, and `hands_visibility` for a further column `hands` of that type."""
    return str(kind.second_name) if name in BUILT_IN else f"{name}_{kind.second_name}"


def stored(typed: Mapping[str, Column]) -> tuple[Schema, dict[str, Any]]:
    """The types and the bare values of columns."""
    schema = {}
    columns = {}
    for name, column in typed.items():
        schema[name] = type(column)
        columns[name] = column.values
        if column.second is not None:
            columns[second_name(name, type(column))] = column.second
    return schema, columns


@cache
def built_in_schema(names: tuple[str, ...]) -> Schema | None:
    """None unless all the names are built in."""
    return {name: BUILT_IN[name] for name in names if name in BUILT_IN} if {*names} <= {*BUILT_IN, *SECONDS} else None


def schema_for(columns: Mapping[str, Any]) -> tuple[Schema, dict[str, Any]]:
    """The same for valid values that are bare under a built-in name, or typed under any."""
    schema, values = stored({name: column for name, column in columns.items() if isinstance(column, Column)})
    # The first release kept polygons as `_rings`, in its pickles too.
    plain = {"polygons" if name == "_rings" else name: v for name, v in columns.items() if not isinstance(v, Column)}
    return {**{name: BUILT_IN[name] for name in plain if name not in SECONDS}, **schema}, plain | values


def joined(stores: Sequence[Store], counts: Sequence[int], what: str) -> dict[str, Any]:
    """The typed columns of all the stores, end to end. One without objects may lack columns."""
    filled = [i for i, count in enumerate(counts) if count]
    if not filled:
        return {name: column for store in stores for name, column in store.typed_columns().items()}
    schema = dict(stores[filled[0]]._schema)
    for i in filled:
        own = stores[i]._schema
        if own == schema:
            continue
        for name in sorted(name for name in {*own, *schema} if own.get(name) != schema.get(name)):
            if (own.get(name) or schema[name])._incidental:
                schema.pop(name, None)
                continue
            raise ValueError(
                f"{what}s {filled[0]} and {i} differ in the column {name}: one lacks it, or it is of another type. "
                f"Give all the same columns; objects.replace({name}=None) drops one."
            )
    try:
        return {name: kind.join([stores[i].column(name) for i in filled]) for name, kind in schema.items()}
    except ValueError as error:
        raise ValueError(f"The {what}s' columns differ in shape, as in the number of joints: {error}") from None


def taken(columns: Mapping[str, Any], chosen: Any) -> dict[str, Any]:
    return {name: bare.take(values, chosen) for name, values in columns.items()}
