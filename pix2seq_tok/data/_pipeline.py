"""A user's transforms, checked and copied, with each one that moves pixels reporting where to."""

import copy
import random
from typing import Any

import cv2
import numpy as np

from .._base.checks import Floats
from .._base.images import Image
from .._base.seeds import derive
from ..columns import Boxes, View
from ._albumentations import A
from ._rules import BOX_AWARE, RULES, Applied

_CONTAINERS = (A.Sequential, A.OneOf, A.SomeOf, A.RandomOrder, A.OneOrOther)
_STILL = (A.NoOp, A.CoarseDropout, A.GridDropout, A.PixelDropout, A.Erasing, A.XYMasking, A.ToTensorV2)
_REPEATABLE = (A.Resize, A.LongestMaxSize, A.SmallestMaxSize, A.Pad, A.PadIfNeeded, A.Crop, A.CenterCrop)


class Pipeline:
    """`run` gives the transformed image, and the `View` that says where its pixels came from."""

    def __init__(self, transforms: Any) -> None:
        # Geometry has random numbers of its own, so it is the same whatever the pixels or the colour transforms.
        self._placing: list[Any] = []
        self._colouring: list[Any] = []
        self.repeatable = True  # the geometry is the same for every seed
        self.reads_boxes = False
        listed = transforms if isinstance(transforms, list | tuple) else [transforms]
        self._steps = [self._adopt(copy.deepcopy(transform), certain=True) for transform in listed]

    def run(self, image: Image, boxes: Floats | None, seed: int) -> tuple[Any, View]:
        # A transform holds its generator and its last parameters, so each thread at work needs a copy of its own.
        idle = self.__dict__.setdefault("_idle", [])
        try:
            private_copy = idle.pop()
        except IndexError:
            private_copy = copy.deepcopy((self._steps, self._placing, self._colouring))
        steps, *groups = private_copy
        for number, group in enumerate(groups):
            if group:
                # One stream for all: given one seed each, as Compose does it, they would all toss the same coin.
                numpy_seed = derive(seed, number, 0)
                python_seed = derive(seed, number, 1)
                generator = np.random.default_rng(numpy_seed)
                python_generator = random.Random(python_seed)
                for transform in group:
                    transform.random_generator = generator
                    transform.py_random = python_generator
        view = View(_size(image))
        data: dict[str, Any] = {"image": image, "view": view, "source_boxes": boxes}
        for step in steps:
            data = step(**data)
        idle.append(private_copy)
        _check_size(data["image"], view)
        return data["image"], view

    def _adopt(self, transform: Any, certain: bool) -> Any:
        kind = type(transform)
        if getattr(transform, "invalid_args", None):
            raise _refusal(transform, f"it ignores the argument {', '.join(transform.invalid_args)}. Correct the name")
        if kind is A.Compose:
            transform = A.Sequential(transform.transforms, p=transform.p)
            kind = A.Sequential
        if kind in _CONTAINERS:
            certain = certain and kind is A.Sequential and transform.p >= 1
            transform = copy.copy(transform)  # one container may stand in two places
            transform.transforms = [self._adopt(inner, certain) for inner in transform.transforms]
            self._placing.append(transform)
            return transform
        if kind in RULES:
            _check_settings(transform)
            sizes = getattr(transform, "max_size", None)
            position = getattr(transform, "position", None) or getattr(transform, "pad_position", None)
            varies = position == "random" or (isinstance(sizes, list | tuple) and len(sizes) > 1)
            self.repeatable &= certain and transform.p >= 1 and kind in _REPEATABLE and not varies
            self.reads_boxes |= kind in BOX_AWARE
            self._placing.append(transform)
            return _Followed(transform)
        if kind is A.SelectiveChannelTransform:
            inner = [self._adopt(inner, certain) for inner in transform.transforms]
            if not all(isinstance(step, A.ImageOnlyTransform) for step in inner):
                raise _refusal(transform, "it may move some channels and not others. Give it colour transforms alone")
        elif kind not in _STILL and not isinstance(transform, A.ImageOnlyTransform):
            raise _refusal(
                transform,
                "where it moves the pixels cannot be followed exactly. Use flips, turns, Affine, Perspective, "
                "crops, pads and resizes; a transform of your own that moves nothing can be an ImageOnlyTransform",
            )
        needed = set(getattr(transform, "targets_as_params", ())) - {"image"}
        if needed:
            raise _refusal(transform, f"it needs {min(needed)} at each call. Apply it to the images beforehand")
        self._colouring.append(transform)
        return transform


class _Followed:
    """Stands in for a transform that moves pixels."""

    def __init__(self, transform: Any) -> None:
        self.transform = transform

    def __call__(self, *, image: Image, view: View, source_boxes: Any, force_apply: bool = False) -> dict[str, Any]:
        transform = self.transform
        _check_size(image, view)
        boxes = {"bboxes": _unit_boxes(source_boxes, view)} if isinstance(transform, BOX_AWARE) else {}
        result = transform(image=image, force_apply=force_apply, **boxes)["image"]
        if transform.params:  # empty where it was skipped
            applied = Applied(transform, transform.params, _size(image), _size(result))
            if isinstance(transform, A.CropAndPad) and transform.params["crop_params"]:
                view.narrow(*transform.params["crop_params"])  # its padding may cover what it has cut off
            matrix = RULES[type(transform)](applied)
            view.extend(matrix, applied.after)
            if _averages(transform) and (matrix[0, 0] - 1) * (matrix[1, 1] - 1) < 0:
                result = _redone_linearly(transform, image)
        return {"image": result, "view": view, "source_boxes": source_boxes}


def _unit_boxes(boxes: Floats | None, view: View) -> Floats:
    """The boxes still in view, as fractions of the present frame: what box-aware crops ask for."""
    moved, shares, _ = Boxes.wrap(np.zeros((0, 4)) if boxes is None else boxes).clipped(view)
    return np.asarray(moved.values[(shares > 0) & (moved.areas() > 0)] / np.tile(view.size, 2))


def _averages(transform: Any) -> bool:
    """OpenCV's area resize shifts pixels by up to 0.3 where one axis shrinks and the other grows."""
    chosen = getattr(transform, "interpolation", None) == cv2.INTER_AREA
    return chosen or bool(getattr(transform, "area_for_downscale", None))


def _redone_linearly(transform: Any, image: Image) -> Any:
    linear = copy.copy(transform)
    linear.interpolation = cv2.INTER_LINEAR
    linear.area_for_downscale = None
    return linear.apply(image, **transform.params | {"interpolation": cv2.INTER_LINEAR})


def _size(image: Any) -> tuple[int, int]:
    height, width = image.shape[:2] if isinstance(image, np.ndarray) else image.shape[1:]
    return width, height


def _check_size(image: Any, view: View) -> None:
    if _size(image) != view.size:
        raise ValueError("An image-only transform changed the image's size. Use Resize or a crop for that.")


def _check_settings(transform: Any) -> None:
    border = getattr(transform, "border_mode", cv2.BORDER_CONSTANT)
    if border not in (cv2.BORDER_CONSTANT, cv2.BORDER_REPLICATE) and getattr(transform, "pad_if_needed", True):
        raise _refusal(transform, "its border shows copies of the objects. Pass border_mode=cv2.BORDER_CONSTANT")
    if getattr(transform, "interpolation", None) in (cv2.INTER_NEAREST, cv2.INTER_NEAREST_EXACT):
        raise _refusal(transform, "nearest-neighbour sampling shifts pixels. Pass interpolation=cv2.INTER_LINEAR")


def _refusal(transform: Any, reason: str) -> ValueError:
    return ValueError(f"Augment cannot use {type(transform).__name__}: {reason}.")
