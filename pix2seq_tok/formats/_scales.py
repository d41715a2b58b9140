"""Between pixels and the numbers of a text. Arrays are (pairs, 2), with x first."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._base.checks import Floats, Ints, whole
from ..grammar._quantizer import Quantizer

Size = tuple[float, float]

_PATCH = 28  # pixels: Qwen2.5-VL resizes each side to a multiple of it
_MIN_PIXELS = 4 * _PATCH**2


@dataclass(frozen=True)
class Scale:
    """`bins` along x and y. `limits` are the largest numbers that are read, where those go further."""

    quantizer: Quantizer
    bins: tuple[int, int]
    limits: tuple[int, int]

    def numbers(self, xy: Floats, size: Size) -> Ints:
        return np.column_stack([self.quantizer.quantize(xy[:, i], self.bins[i], size=size[i]) for i in range(2)])

    def pixels(self, numbers: Floats, size: Size) -> Floats:
        # In float64 for every rule: only the choice of a bin depends on the float type.
        steps = self.bins if self.quantizer.scale == "bins" else (self.bins[0] - 1, self.bins[1] - 1)
        return (numbers + self.quantizer.offset if self.quantizer.offset else numbers) / steps * size

    def max_error(self, size: Size) -> float:
        return max(self.quantizer.max_error(self.bins[i], size=size[i]) for i in range(2))

    def divided_by(self, divisor: int) -> "Scale":
        """For reading alone: k stands for `k / divisor` of the side."""
        divisor = whole("divisor", divisor, 1)
        limit = min(self.limits[0], divisor)
        return Scale(Quantizer(), (divisor + 1, divisor + 1), (limit, limit))


class Cells(Scale):
    """Kosmos-2: a box is the first and the last cell that it touches."""

    def numbers(self, xy: Floats, size: Size) -> Ints:
        cells = super().numbers(xy, size)
        far = np.ceil(np.clip(xy[1::2] / size, 0, 1) * self.bins - 1)
        cells[1::2] = np.maximum(far, cells[0::2])
        return cells

    def pixels(self, numbers: Floats, size: Size) -> Floats:
        boxes = numbers.reshape(-1, 2, 2)
        thin = (boxes[:, 0] == boxes[:, 1]).any(axis=1)  # centres would leave it no area, so it has the outer edges
        return super().pixels(boxes + thin[:, None, None] * np.array([[-0.5], [0.5]]), size).reshape(-1, 2)

    def max_error(self, size: Size) -> float:
        return 2 * super().max_error(size)


def even(quantizer: Quantizer, bins: int, kind: type[Scale] = Scale) -> Scale:
    return kind(quantizer, (bins, bins), (bins - 1, bins - 1))


def resized(scale: Scale, size: Size, width: Any, height: Any, min_pixels: Any, max_pixels: Any) -> Scale:
    """Qwen2.5-VL's numbers are pixels of the image as its processor resized it."""
    if (width is None) != (height is None) or (width is None) == (max_pixels is None):
        raise ValueError(
            "qwen2.5-vl writes pixels of the resized image, and processors differ in how they resize. Pass either "
            "resized_width and resized_height, or your processor's max_pixels (and min_pixels)."
        )
    if width is None:
        least = whole("min_pixels", _MIN_PIXELS if min_pixels is None else min_pixels, 1, 2**40)
        width, height = _fit(size, least, whole("max_pixels", max_pixels, least, 2**40))
    sides = whole("resized_width", width, 2), whole("resized_height", height, 2)
    return replace(scale, bins=sides, limits=sides)


def _fit(size: Size, min_pixels: int, max_pixels: int) -> list[int]:
    if max(size) > 200 * min(size):
        raise ValueError(f"Qwen's processor refuses a {size[0]:g}x{size[1]:g} image: its aspect is above 200.")
    sides = [round(side / _PATCH) * _PATCH for side in size]
    if math.prod(sides) > max_pixels:
        factor = math.sqrt(math.prod(size) / max_pixels)
        return [max(_PATCH, math.floor(side / factor / _PATCH) * _PATCH) for side in size]
    if math.prod(sides) < min_pixels:
        factor = math.sqrt(min_pixels / math.prod(size))
        return [math.ceil(side * factor / _PATCH) * _PATCH for side in size]
    return sides
