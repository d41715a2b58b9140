"""The joints of a pose."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely

from .._base import ragged
from .._base.checks import Bools, Floats, Ints
from ._column import first, whole_numbers
from ._geometry import Clipped, Colour, Geometry, Pen, Tolerance, clamp
from ._seams import Seams, clearance
from ._skeleton import COCO_PERSON, Skeleton
from ._view import View, moved_points

_HIDDEN = 1  # COCO's flags: 0 is not labelled, 1 is labelled but hidden, and 2 is visible
_VISIBLE = 2
_LEFT_COLOUR = (255, 150, 20)
_RIGHT_COLOUR = (40, 170, 255)


class Keypoints(Geometry):
    """(N, K, 2), with `visibility` (N, K) as the second array: 0 marks a missing joint, and the default is 2."""

    shape = ("K", 2)
    second_name = "visibility"
    detail = 2
    task_rank = 6
    similarity_name = "OKS"

    def __init__(self, values: Any, visibility: Any = None, *, name: str | None = None) -> None:
        name = name or "Keypoints"
        joints = self.parse(name, values)
        flags = np.full(joints.shape[:2], _VISIBLE, np.int64)
        if visibility is not None and len(joints) + len(visibility):
            flags = whole_numbers("visibility", visibility, ("K",))
            if flags.shape != joints.shape[:2]:
                raise ValueError(
                    f"visibility has shape {flags.shape} but {name} {joints.shape}. Give one flag a joint."
                )
            joints[(flags == 0)[..., None] & ~np.isfinite(joints)] = 0
        self.values = joints
        self.second = flags
        self.check(name)

    def check(self, name: str) -> None:
        valid = np.isfinite(self.values)
        if not valid.all():
            raise ValueError(
                f"object {first(~valid)}: {name} holds NaN or infinity. Give a missing joint visibility 0."
            )

    def moved(self, matrix: Floats) -> "Keypoints":
        """Joints keep their numbers, also in a mirror: `mirrored` swaps left and right."""
        placed = (self.second > 0) | self.values.any(axis=2)  # a missing joint at (0, 0) stays there
        return self.wrap(np.where(placed[..., None], moved_points(self.values, matrix), 0.0), self.second)

    def shapes(self) -> Any:
        xy, offsets = self.vertices()
        shapes = np.full(len(self), shapely.MultiPoint())
        return shapely.multipoints(xy, indices=ragged.owners(offsets), out=shapes) if len(xy) else shapes

    def present(self) -> Bools:
        return np.asarray(self.second.any(axis=1))

    def extents(self) -> Floats:
        shown = (self.second > 0)[..., None]
        low = np.where(shown, self.values, np.inf).min(axis=1, initial=np.inf)
        high = np.where(shown, self.values, -np.inf).max(axis=1, initial=-np.inf)
        return np.where(shown.any(axis=1), np.hstack([low, high]), 0.0)

    def similarity(self, other: "Keypoints", tolerance: Tolerance) -> Floats:
        """COCO's object keypoint similarity, over the truth's joints. The prediction's flags do not count."""
        if self.values.shape[1] != other.values.shape[1] and len(self):
            raise ValueError(
                f"The truth has {self.values.shape[1]} joints, and the predictions have {other.values.shape[1]}."
            )
        if not len(self):
            return np.zeros(0)
        squared_distances = ((self.values - other.values) ** 2).sum(axis=2)  # (N, K)
        variances = (2 * self._sigmas(tolerance)) ** 2 * (tolerance.areas[:, None] + np.spacing(1))
        terms = np.exp(-squared_distances / (2 * variances))
        labelled = self.second > 0
        return np.asarray((terms * labelled).sum(axis=1) / labelled.sum(axis=1).clip(1))

    def search_margins(self, tolerance: Tolerance, min_similarity: float) -> Floats:
        if min_similarity <= 0:
            return np.full(len(self), np.inf)
        widest = self._sigmas(tolerance).max(initial=0)
        return np.asarray(widest * np.sqrt(-8 * np.log(min_similarity) * tolerance.areas))

    def _sigmas(self, tolerance: Tolerance) -> Floats:
        count = self.values.shape[1]
        return np.full(count, 1 / max(count, 1)) if tolerance.sigmas is None else np.asarray(tolerance.sigmas)

    def field_settings(self) -> dict[str, Any]:
        return {"count": self.values.shape[1]}

    def vertices(self) -> tuple[Floats, Ints]:
        return self.values[self.second > 0], ragged.offsets(np.count_nonzero(self.second, axis=1))

    def clipped(self, view: View) -> Clipped:
        """A joint that leaves the view goes missing."""
        moved, inside = view.follow(self.values.reshape(-1, 2))
        left = self.wrap(moved.reshape(self.values.shape), self.second * inside.reshape(self.second.shape))
        return Clipped(left.clamped(*view.size), np.where(left.present(), 1.0, -1.0))

    def merged(self, seams: Seams) -> "Keypoints":
        """Each joint from the tile in which it was furthest from a seam."""
        room = np.where(self.second > 0, clearance(self.values, self.values, seams.views[:, None]), -np.inf)
        best = np.array([rows.start + room[rows].argmax(axis=0) for rows, _ in seams.each()])
        joints = np.arange(self.values.shape[1])
        return self.wrap(self.values[best, joints], self.second[best, joints])

    def parts_seen(self) -> Bools:
        return np.asarray(self.second > 0)

    def clamped(self, width: float, height: float) -> "Keypoints":
        return self.wrap(np.where(self.second[..., None] > 0, clamp(self.values, width, height), 0.0), self.second)

    def mirrored(self, flip_pairs: Sequence[Sequence[int]] | None) -> "Keypoints":
        swap = np.arange(self.values.shape[1])
        for left, right in () if flip_pairs is None or not len(self) else flip_pairs:
            if max(left, right) >= len(swap):
                raise ValueError(f"flip_pairs names joint {max(left, right)}, but the objects have {len(swap)} joints.")
            swap[left] = right
            swap[right] = left
        return self.wrap(self.values.take(swap, axis=1), self.second.take(swap, axis=1))

    def draw(self, pen: Pen, colours: Sequence[Colour]) -> None:
        count = self.values.shape[1]
        skeleton = pen.skeleton or (COCO_PERSON if count == len(COCO_PERSON.names) else Skeleton(()))
        if len(self) and skeleton.names and len(skeleton.names) != count:
            raise ValueError(f"The skeleton has {len(skeleton.names)} joints, but the objects have {count}.")
        pairs = () if pen.faint else skeleton.flip_pairs or ()
        sides = {left: _LEFT_COLOUR for left, _ in pairs} | {right: _RIGHT_COLOUR for _, right in pairs}
        for joints, flags, colour in zip(self.values, self.second, colours, strict=True):
            for limb in skeleton.limbs:
                if flags[list(limb)].all():
                    own = {sides[joint] for joint in limb if joint in sides}
                    pen.line(joints[list(limb)], own.pop() if len(own) == 1 else colour)
            for joint in np.flatnonzero(flags).tolist():
                pen.dot(joints[joint], sides.get(joint, colour), scale=0.9, hollow=bool(flags[joint] == _HIDDEN))
