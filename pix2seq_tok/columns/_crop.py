"""The rules that span columns when objects pass through a view: who survives, and what a box follows."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from .._base.checks import Bools
from ._column import Column
from ._geometry import OUTLINE, clamp
from ._store import Store
from ._view import View


def movable(typed: Mapping[str, Column]) -> dict[str, Any]:
    """The columns that stay true when their objects are moved or cut."""
    return {name: column for name, column in typed.items() if not column._fixed_in_place}


def cropped(
    objects: Store, view: View, min_visibility: float, whole: Collection[str] = (), dropped: Collection[str] = ()
) -> tuple[dict[str, Any], Bools]:
    """The typed columns after the view, and which of their rows survive.

    An object's most detailed geometry says how much of it is in view, and its box follows that if it is an
    outline. It also goes when any other part is wholly out of view, except joints, which can go missing. Columns
    in `whole` are moved and not cut. Those in `dropped` only guide the box.
    """
    typed = movable(objects.typed_columns())
    count = len(next(iter(typed.values()), ()))
    survives = np.ones(count, bool)
    judged = np.zeros(count, bool)  # whether a more detailed geometry has already said how much is in view
    outline_boxes = np.zeros((count, 4))
    has_outline = np.zeros(count, bool)

    geometry = objects.geometry()
    has_joints = {name: column.parts_seen() is not None for name, column in geometry.items()}
    for name in sorted(geometry, key=has_joints.__getitem__):  # the most detailed first, and joints last
        column = typed[name]
        clipped, shares, origins = column.clipped_extents(view) if name in dropped else column.clipped(view)
        if origins is not None:  # each piece is an object, with a copy of the other columns
            typed = {key: values.take(origins) for key, values in typed.items()}
            survives = survives[origins]
            judged = judged[origins]
            outline_boxes = outline_boxes[origins]
            has_outline = has_outline[origins]

        present = typed[name].present()
        may_leave_view = name == "boxes" or has_joints[name]
        survives &= ~present | np.where(judged, may_leave_view | (shares >= 0), shares >= min_visibility)
        if column.detail >= OUTLINE and "boxes" in typed:
            leading = present & ~judged
            extents = clipped if name in dropped else clipped.extents()
            outline_boxes[leading] = extents[leading]
            has_outline |= leading
        if column.detail > 0:  # a point cannot vouch for the rest
            judged = judged | present

        if name in dropped:
            del typed[name]
        else:
            typed[name] = typed[name].moved(view.matrix) if name in whole else clipped

    if has_outline.any():
        boxes = np.where(has_outline[:, None], clamp(outline_boxes, *view.size), typed["boxes"].values)
        typed["boxes"] = typed["boxes"].wrap(boxes)
    return typed, survives
