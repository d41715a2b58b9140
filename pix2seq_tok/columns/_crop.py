"""The rules that span columns when objects pass through a view: who survives, and what a box follows."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from .._base.checks import Bools
from ._column import Column
from ._geometry import OUTLINE, clamp
from ._keypoints import Keypoints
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
    alive, judged = np.ones(count, bool), np.zeros(count, bool)
    boxes, followed = np.zeros((count, 4)), np.zeros(count, bool)
    for name in sorted(geometry := objects.geometry(), key=lambda name: isinstance(geometry[name], Keypoints)):
        column = typed[name]
        left, shares, pieces = column.clipped_extents(view) if name in dropped else column.clipped(view)
        if pieces is not None:  # each piece is an object, with a copy of the other columns
            typed = {key: values.take(pieces) for key, values in typed.items()}
            alive, judged, boxes, followed = (a[pieces] for a in (alive, judged, boxes, followed))
        present = typed[name].present()
        optional = name == "boxes" or isinstance(column, Keypoints)
        alive &= ~present | np.where(judged, optional | (shares >= 0), shares >= min_visibility)
        if column.detail >= OUTLINE and "boxes" in typed:
            leads = present & ~judged
            boxes[leads], followed = (left if name in dropped else left.extents())[leads], followed | leads
        judged = judged | (present & (column.detail > 0))  # a point cannot vouch for the rest

        if name in dropped:
            del typed[name]
        else:
            typed[name] = typed[name].moved(view.matrix) if name in whole else left
    if followed.any():
        boxes = np.where(followed[:, None], clamp(boxes, *view.size), typed["boxes"].values)
        typed["boxes"] = typed["boxes"].wrap(boxes)
    return typed, alive
