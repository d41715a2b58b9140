"""Where each of albumentations' transforms moves the pixels, as a matrix.

Its own box and keypoint code disagrees with itself by up to a pixel, so none of it is used. Each rule reads
the parameters that were applied to the image, and gives a 3x3 map of coordinates with edges at 0 and width.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._base.checks import Floats
from ._albumentations import A

Size = tuple[float, float]  # width, height


class Applied(NamedTuple):
    transform: Any
    params: dict[str, Any]
    before: Size
    after: Size


Rule = Callable[[Applied], Floats]


def _affine(a: float, b: float, c: float, d: float, e: float, f: float) -> Floats:
    return np.array(((a, b, c), (d, e, f), (0, 0, 1)), np.float64)


def _shift(x: float, y: float) -> Floats:
    return _affine(1, 0, x, 0, 1, y)


def _window(left: float, top: float, size: Size, after: Size) -> Floats:
    """This part of the image, stretched to the output."""
    x = after[0] / size[0]
    y = after[1] / size[1]
    return _affine(x, 0, -left * x, 0, y, -top * y)


def _from_centres(matrix: Floats) -> Floats:
    """OpenCV's warps put whole numbers at pixel centres."""
    return _shift(0.5, 0.5) @ matrix @ _shift(-0.5, -0.5)


def _symmetry(name: str, size: Size) -> Floats:
    w, h = size
    return _affine(
        *{
            "e": (1, 0, 0, 0, 1, 0),
            "h": (-1, 0, w, 0, 1, 0),
            "v": (1, 0, 0, 0, -1, h),
            "t": (0, 1, 0, 1, 0, 0),
            "hvt": (0, -1, h, -1, 0, w),
            "r90": (0, 1, 0, -1, 0, w),
            "r180": (-1, 0, w, 0, -1, h),
            "r270": (0, -1, h, 1, 0, 0),
        }[name]
    )


def _resize(applied: Applied) -> Floats:
    return _window(0, 0, applied.before, applied.after)


def _crop(applied: Applied) -> Floats:
    left, top, right, bottom = applied.params["crop_coords"]
    pad = applied.params.get("pad_params") or {"pad_left": 0, "pad_top": 0}
    return _window(left - pad["pad_left"], top - pad["pad_top"], (right - left, bottom - top), applied.after)


def _rotate(applied: Applied) -> Floats:
    matrix = _from_centres(applied.params["matrix"])
    if applied.transform.crop_border:
        return _shift(-applied.params["x_min"], -applied.params["y_min"]) @ matrix
    return matrix


def _perspective(applied: Applied) -> Floats:
    warped = applied.params["max_width"], applied.params["max_height"]
    matrix = _from_centres(_window(0, 0, warped, applied.after) @ applied.params["matrix"])
    depth: float = matrix[2] @ (applied.before[0] / 2, applied.before[1] / 2, 1)
    return matrix / depth  # the test for being inside needs a positive depth


def _crop_and_pad(applied: Applied) -> Floats:
    left, top, _, _ = applied.params["crop_params"] or (0, 0, 0, 0)
    pad_top, _, pad_left, _ = applied.params["pad_params"] or (0, 0, 0, 0)
    return _window(left - pad_left, top - pad_top, applied.params["result_shape"][::-1], applied.after)


def _for(names: str, rule: Rule) -> dict[type, Rule]:
    return {getattr(A, name): rule for name in names.split()}


BOX_AWARE = (A.BBoxSafeRandomCrop, A.RandomSizedBBoxSafeCrop, A.AtLeastOneBBoxRandomCrop)

# By exact class: a subclass may move pixels in a way of its own.
RULES: dict[type, Rule] = {
    **_for("HorizontalFlip", lambda applied: _symmetry("h", applied.before)),
    **_for("VerticalFlip", lambda applied: _symmetry("v", applied.before)),
    **_for("Transpose", lambda applied: _symmetry("t", applied.before)),
    **_for("D4 SquareSymmetry", lambda applied: _symmetry(applied.params["group_element"], applied.before)),
    **_for("RandomRotate90", lambda a: _symmetry(("e", "r90", "r180", "r270")[a.params["factor"]], a.before)),
    **_for("Resize LongestMaxSize SmallestMaxSize RandomScale", _resize),
    **_for("Crop CenterCrop RandomCrop RandomCropFromBorders RandomResizedCrop RandomSizedCrop", _crop),
    **dict.fromkeys(BOX_AWARE, _crop),
    **_for("Pad PadIfNeeded", lambda applied: _shift(applied.params["pad_left"], applied.params["pad_top"])),
    **_for("Affine SafeRotate ShiftScaleRotate", lambda applied: _from_centres(applied.params["matrix"])),
    **_for("Rotate", _rotate),
    **_for("Perspective", _perspective),
    **_for("CropAndPad", _crop_and_pad),
}
