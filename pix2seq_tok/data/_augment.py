"""Augmentation that keeps the geometry exact."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from .._base.checks import as_array, whole
from .._base.images import as_rgb
from .._base.seeds import as_seeds
from ..columns import Geometry, View
from ..columns._crop import cropped
from ..columns._objects import Objects
from ._pipeline import Pipeline


class Augment:
    """Albumentations' transforms, as a list or a `Compose`, applied to an image and its objects.

    `flip_pairs` are the (left, right) joints that trade places in a mirror; pass `[]` for a skeleton
    without sides. An object goes when less than `min_visibility` of its area is in view. With
    `clip_polygons=False`, rings keep their vertices, as quads must, and may reach outside the image.
    A `Compose`'s own seed and its box and keypoint parameters are not used.
    """

    def __init__(
        self,
        transforms: Any,
        *,
        flip_pairs: Sequence[Sequence[int]] | None = None,
        min_visibility: float = 0.1,
        clip_polygons: bool = True,
    ) -> None:
        if not 0 <= min_visibility <= 1:
            raise ValueError(f"min_visibility must be from 0 to 1, got {min_visibility}.")
        if flip_pairs is not None:
            joints = as_array(flip_pairs)
            paired = joints.ndim == 2 and joints.shape[1] == 2 and joints.dtype.kind in "iu" and joints.min() >= 0
            if joints.size and (not paired or len(np.unique(joints)) != joints.size):
                raise ValueError(f"flip_pairs must be (left, right) joint numbers, each used once; got {flip_pairs}.")
        self.flip_pairs, self.min_visibility, self.clip_polygons = flip_pairs, min_visibility, clip_polygons
        self._pipeline = Pipeline(transforms)

    def __call__(self, image: Any, objects: Objects, *, seed: int) -> tuple[Any, Objects]:
        """The augmented image and objects, as a function of the arguments alone, which stay unchanged."""
        return self._apply(image, objects, seed, ())

    def _apply(self, image: Any, objects: Objects, seed: int, dropped: Collection[str]) -> tuple[Any, Objects]:
        if not isinstance(objects, Objects):
            raise ValueError(f"Expected Objects, got {type(objects).__name__}. Wrap it: Objects(boxes=..., ...).")
        pixels = image if isinstance(image, np.ndarray) and image.dtype in (np.uint8, np.float32) else as_rgb(image)
        height, width = pixels.shape[:2]
        if (objects.width, objects.height) != (width, height):
            if (round(objects.width), round(objects.height)) != (width, height):
                raise ValueError(
                    f"The image is {width}x{height}, but its objects are for {objects.width:g}x{objects.height:g}. "
                    f"Pass an (H, W, C) image, and if they are normalized, objects.resized(width={width}, "
                    f"height={height})."
                )
            objects = objects.replace(width=width, height=height)
        boxes = objects.extents() if self._pipeline.reads_boxes else None
        result, view = self._pipeline.run(pixels, boxes, int(as_seeds([seed], 1)[0]))
        if isinstance(result, np.ndarray) and np.may_share_memory(result, pixels):
            result = result.copy()
        typed, kept = cropped(objects, view, self.min_visibility, () if self.clip_polygons else ("polygons",), dropped)
        typed.pop("mask_codes", None)  # they describe the box's old pixels
        return result, objects._with(self._unmirrored(typed, view), view.size)[kept]

    def restore(self, predictions: Objects, *, width: float, height: float, seed: int | None = None) -> Objects:
        """Objects found in the augmented image, in the pixels of the original of this size.

        Resizing and letterboxing need no `seed`; random transforms need the one that they were called with.
        The predictions may have been decoded at any size, such as 1 by 1; rotated boxes only at their image's aspect.
        """
        if self._pipeline.reads_boxes or (seed is None and not self._pipeline.repeatable):
            raise ValueError("These transforms are random. Pass the seed that was used, and use no box-aware crop.")
        blank = np.zeros((whole("height", round(height), 1), whole("width", round(width), 1), 3), np.uint8)
        _, view = self._pipeline.run(blank, None, int(as_seeds([seed or 0], 1)[0]))
        shown, inverse = (
            predictions.resized(width=view.size[0], height=view.size[1]),
            np.linalg.inv(view.matrix).astype(np.float64),
        )
        back = {name: column.moved(inverse).clamped(*view.source) for name, column in shown.geometry().items()}
        return shown._with(self._unmirrored(shown._typed() | back, view)).replace(width=width, height=height)

    def _unmirrored(self, typed: dict[str, Any], view: View) -> dict[str, Any]:
        if not view.mirrored:
            return typed
        pairs = {"keypoints": self.flip_pairs}  # they say nothing of a further column's joints
        return {name: c.mirrored(pairs.get(name)) if isinstance(c, Geometry) else c for name, c in typed.items()}
