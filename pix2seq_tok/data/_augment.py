"""Augmentation that keeps the geometry exact."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.checks import Bools, Ints, as_array, check_int
from .._base.images import as_rgb
from .._base.seeds import as_seeds
from ..columns import Objects, View, cropped, moved_points
from ._pipeline import Pipeline

FlipPairs = Sequence[Sequence[int]]

_ROUNDING = 1e-9  # a pixel's centre that maps onto a boundary goes to the same side whatever the float error


class Augment:
    """Albumentations' transforms, applied to an image and its objects. Threads may share one.

    Args:
        transforms: A list or a `Compose`, whose own seed and box and keypoint parameters are not used.
        flip_pairs: The (left, right) joints that trade places in a mirror, or `[]` for a skeleton without sides. They
            serve every column of joints with as many as `keypoints`. A dict gives each column its own.
        min_visibility: An object is dropped when less than this share of its area is in view.
        clip_polygons: With False, rings keep their vertices, as quads must, and may reach outside the image.

    Raises:
        ValueError: For a transform whose effect on the geometry cannot be followed exactly.
    """

    def __init__(
        self,
        transforms: Any,
        *,
        flip_pairs: FlipPairs | Mapping[str, FlipPairs] | None = None,
        min_visibility: float = 0.1,
        clip_polygons: bool = True,
    ) -> None:
        if not 0 <= min_visibility <= 1:
            raise ValueError(f"min_visibility must be from 0 to 1, got {min_visibility}.")
        for pairs in flip_pairs.values() if isinstance(flip_pairs, Mapping) else [flip_pairs]:
            if pairs is not None:
                _check_pairs(pairs)
        self.flip_pairs = flip_pairs
        self.min_visibility = min_visibility
        self.clip_polygons = clip_polygons
        self._pipeline = Pipeline(transforms)

    def __call__(self, image: Any, objects: Objects, *, seed: int) -> tuple[Any, Objects]:
        """The augmented image and objects, as a function of the arguments alone, which stay unchanged.

        Args:
            image: An (H, W, C) array, a tensor or a PIL image.
            objects: Its objects, in its pixels.
            seed: Fixes every random choice.

        Raises:
            ValueError: If the objects are for another size, or joints are mirrored whose `flip_pairs` are unknown.
        """
        result, view = self.move_pixels(image, objects, seed)
        return result, self.move_objects(objects, view)

    def with_masks(
        self, image: Any, objects: Objects, masks: Any, *, seed: int, fill: float = 0
    ) -> tuple[Any, Objects, Any]:
        """As a call, and label images move with the pixels. Their values are never mixed or recoloured.

        Args:
            image: The image.
            objects: Its objects.
            masks: An (H, W), (N, H, W) or (H, W, C) array of any type, or a list or dict of such arrays. They belong
                to the image and not to its objects, so none is dropped with an object.
            seed: The same seed gives the image and objects that a call gives.
            fill: The value of padding, such as the label that your loss ignores.

        Returns:
            The image, the objects, and the masks as NumPy arrays in the form in which they came.

        Raises:
            ValueError: If a mask has another size than the image, or a type that cannot hold `fill`.
        """
        result, view = self.move_pixels(image, objects, seed)
        sampler = _MaskSampler(view, fill)
        moved: Any
        if isinstance(masks, Mapping):
            moved = {name: sampler.moved(mask) for name, mask in masks.items()}
        elif isinstance(masks, list | tuple):
            moved = [sampler.moved(mask) for mask in masks]
        else:
            moved = sampler.moved(masks)
        return result, self.move_objects(objects, view), moved

    def restore(self, predictions: Objects, *, width: float, height: float, seed: int | None = None) -> Objects:
        """Objects found in the augmented image, in the pixels of the original.

        Args:
            predictions: They may have been decoded at any size, such as 1 by 1; rotated boxes only at their image's
                aspect.
            width: The original's.
            height: The original's.
            seed: The one that random transforms were called with. Resizing and letterboxing need none.

        Raises:
            ValueError: If the transforms are random and there is no seed, or if they crop by the boxes.
        """
        if self._pipeline.reads_boxes or (seed is None and not self._pipeline.repeatable):
            raise ValueError("These transforms are random. Pass the seed that was used, and use no box-aware crop.")
        blank = np.zeros((check_int("height", round(height), 1), check_int("width", round(width), 1), 3), np.uint8)
        _, view = self._pipeline.run(blank, None, int(as_seeds([seed or 0], 1)[0]))
        shown = predictions.resized(width=view.size[0], height=view.size[1])
        inverse = np.linalg.inv(view.matrix).astype(np.float64)
        restored = {name: column.moved(inverse).clamped(*view.source) for name, column in shown.geometry().items()}
        result = shown.with_columns(shown.typed_columns() | restored)
        return self._with_sides_swapped(result, view).replace(width=width, height=height)

    def move_pixels(self, image: Any, objects: Objects, seed: int) -> tuple[Any, View]:
        """The first half of a call: the augmented image, and the `View` that says where its pixels came from."""
        if not isinstance(objects, Objects):
            raise ValueError(f"Expected Objects, got {type(objects).__name__}. Wrap it: Objects(boxes=..., ...).")
        pixels = image if isinstance(image, np.ndarray) and image.dtype in (np.uint8, np.float32) else as_rgb(image)
        height, width = pixels.shape[:2]
        if (round(objects.width), round(objects.height)) != (width, height):
            raise ValueError(
                f"The image is {width}x{height}, but its objects are for {objects.width:g}x{objects.height:g}. "
                f"Pass an (H, W, C) image, and if they are normalized, objects.resized(width={width}, "
                f"height={height})."
            )
        boxes = objects.extents() if self._pipeline.reads_boxes else None
        result, view = self._pipeline.run(pixels, boxes, int(as_seeds([seed], 1)[0]))
        if isinstance(result, np.ndarray) and np.may_share_memory(result, pixels):
            result = result.copy()
        return result, view

    def move_objects(self, objects: Objects, view: View, *, guides: Collection[str] = ()) -> Objects:
        """The second half: the objects in that view. The outlines named in `guides` only steer the boxes, and go."""
        uncut = () if self.clip_polygons else ("polygons",)
        typed, kept = cropped(objects, view, self.min_visibility, uncut, guides)
        typed.pop("mask_codes", None)  # they describe the box's old pixels
        return self._with_sides_swapped(objects.with_columns(typed, view.size)[kept], view)

    def unknown_sides(self, objects: Objects) -> list[str]:
        """The columns of joints that a mirror would get wrong, because `flip_pairs` says nothing about them."""
        return [name for name, pairs in self._pairs_by_column(objects).items() if pairs is None]

    def _pairs_by_column(self, objects: Objects) -> dict[str, FlipPairs | None]:
        """For each column of joints in which there is something to swap."""
        seen = {name: column.parts_seen() for name, column in objects.geometry().items()}
        joints = {name: flags for name, flags in seen.items() if flags is not None}
        sided = {name: flags for name, flags in joints.items() if flags.any() and flags.shape[1] > 1}
        if isinstance(self.flip_pairs, Mapping):
            return {name: self.flip_pairs.get(name) for name in sided}
        if not sided or self.flip_pairs is None or not len(self.flip_pairs):
            return dict.fromkeys(sided, self.flip_pairs)
        count = joints.get("keypoints", next(iter(joints.values()))).shape[1]
        return {name: self.flip_pairs if flags.shape[1] == count else None for name, flags in sided.items()}

    def _with_sides_swapped(self, objects: Objects, view: View) -> Objects:
        if not view.mirrored:
            return objects
        unknown = self.unknown_sides(objects)
        if unknown:
            raise ValueError(
                f"The image was mirrored, but it is not known which of its {unknown[0]} are left and right. Pass "
                f'Augment(flip_pairs={{"{unknown[0]}": [(left, right), ...]}}), with [] if they have no sides.'
            )
        pairs = self._pairs_by_column(objects)
        swapped = {name: column.mirrored(pairs.get(name)) for name, column in objects.geometry().items()}
        return objects.with_columns(objects.typed_columns() | swapped)


class _MaskSampler:
    """Gives each pixel of the augmented image the label of the source pixel under its centre."""

    def __init__(self, view: View, fill: float) -> None:
        self.fill = fill
        self.source_shape = (int(view.source[1]), int(view.source[0]))
        width, height = map(int, view.size)
        centres = np.dstack(np.meshgrid(np.arange(width) + 0.5, np.arange(height) + 0.5))  # (h, w, 2)
        sources = moved_points(centres, np.linalg.inv(view.matrix).astype(np.float64))
        sources = np.nan_to_num(sources, nan=-1.0, posinf=-1.0, neginf=-1.0)  # on a perspective's horizon
        self.in_view: Bools = view.follow(sources.reshape(-1, 2))[1].reshape(height, width)
        pixels = np.floor(sources + _ROUNDING).clip(0, np.array(view.source) - 1).astype(np.int64)
        self.columns: Ints = pixels[..., 0]
        self.rows: Ints = pixels[..., 1]

    def moved(self, mask: Any) -> NDArray[Any]:
        values = as_array(mask)
        if values.dtype.kind in "biu" and not _holds(values.dtype, self.fill):
            raise ValueError(f"A mask of type {values.dtype} cannot hold fill={self.fill}. Convert it to one that can.")
        if values.shape[-2:] == self.source_shape:
            result = values[..., self.rows, self.columns]
            result[..., ~self.in_view] = self.fill
        elif values.shape[:2] == self.source_shape:
            result = values[self.rows, self.columns]
            result[~self.in_view] = self.fill
        else:
            height, width = self.source_shape
            raise ValueError(f"The image is {width}x{height}, but a mask has the shape {values.shape}.")
        return np.ascontiguousarray(result)


def _holds(dtype: np.dtype[Any], value: float) -> bool:
    with np.errstate(invalid="ignore"):
        return bool(np.array(value).astype(dtype).item() == value)


def _check_pairs(pairs: FlipPairs) -> None:
    joints = as_array(pairs)
    if not joints.size:
        return
    are_pairs = joints.ndim == 2 and joints.shape[1] == 2 and joints.dtype.kind in "iu" and joints.min() >= 0
    if not are_pairs or len(np.unique(joints)) != joints.size:
        raise ValueError(f"flip_pairs must be (left, right) joint numbers, each used once; got {pairs}.")
