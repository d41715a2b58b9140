"""Between pixels and the numbers of a text."""

import math
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np

from .._base.checks import MAX_VOCAB, Floats, Ints, one_of, whole
from ..grammar._quantizer import Quantizer

Size = tuple[float, float]

_PATCH = 28  # pixels: Qwen2.5-VL resizes each side to a multiple of it
_MIN_PIXELS = 4 * _PATCH**2
_SWAP = np.array([1, 0, 3, 2])


class Numbers(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A format's number rule: `quantizer`, or its name, puts a coordinate in one of `bins` along a side of `frame`.

    The frame is the "image"; the "square" that the image is centred in; or "cells", where a box is the first and the
    last bin that it touches. In "pixels" and "resized" (by Qwen's rule) a bin is a pixel, and only the quantizer's
    rounding counts. Bin k is written as `k / 10**decimals`. Coordinates stop `inset` pixels short of the far edges.
    """

    bins: int = 1001
    quantizer: Quantizer | str = "default"
    frame: Literal["image", "square", "cells", "pixels", "resized"] = "image"
    decimals: int = 0
    inset: int = 0

    def __post_init__(self) -> None:
        whole("bins", self.bins, 2, MAX_VOCAB)
        whole("decimals", self.decimals, 0, 6)
        whole("inset", self.inset, 0)
        one_of("frame", self.frame, ("image", "square", "cells", "pixels", "resized"))
        rule = self.quantizer if isinstance(self.quantizer, Quantizer) else Quantizer.named(self.quantizer)
        if self.frame == "cells" and (rule.rounding, rule.offset) != ("floor", 0.5):
            raise ValueError('frame="cells" reads a bin as its centre. Pass quantizer="centered".')


class Resizing(NamedTuple):
    resized_width: int | None = None
    resized_height: int | None = None
    min_pixels: int | None = None
    max_pixels: int | None = None


@dataclass(slots=True)
class Scale:
    """A number rule at one image size. Pixels are (pairs, 2) with x first; bins are in the text's order of axes."""

    rule: Numbers
    quantizer: Quantizer
    y_first: bool
    size: Size
    bins: tuple[int, int]
    frame: Size
    pad: Size
    steps: Floats  # for each side of a box, this many bins...
    length: Floats  # ...make this many pixels
    low: tuple[int, int] = (0, 0)  # the bins that are read
    high: tuple[int, int] = (0, 0)

    def numbers(self, xy: Floats, *, boxes: bool = False) -> Ints:
        inside = np.clip(xy, 0, np.subtract(self.size, self.rule.inset)) + self.pad
        bins = np.column_stack(
            [self.quantizer.quantize(inside[:, i], self.bins[i], size=self.frame[i]) for i in (0, 1)]
        )
        if boxes and self.rule.frame == "cells":
            bins[1::2] = np.maximum(np.ceil(inside[1::2] / self.frame * self.bins - 1), bins[0::2])
        return bins[:, ::-1] if self.y_first else bins

    def pixels(self, numbers: Any, *, boxes: bool = False) -> Floats:
        """Flat bins as (N, 2) pixels, or as (N, 4) for boxes."""
        # In float64 for every rule: only the choice of a bin depends on the float type.
        bins = np.asarray(numbers, np.float64).reshape(-1, 4 if boxes else 2)
        steps, length, swap = (
            (self.steps, self.length, _SWAP) if boxes else (self.steps[:2], self.length[:2], _SWAP[:2])
        )
        if boxes and self.rule.frame == "cells":
            thin = (bins[:, :2] == bins[:, 2:]).any(axis=1)  # centres would leave it no area, so it has the edges
            bins = bins + thin[:, None] * np.array([-0.5, -0.5, 0.5, 0.5])
        if self.y_first:
            bins = bins.take(swap, 1)
        xy: Floats = (bins + self.quantizer.offset if self.quantizer.offset else bins) / steps
        xy *= length
        if self.frame != self.size:
            xy = np.clip(xy.reshape(-1, 2) - self.pad, 0, self.size).reshape(xy.shape)
        return xy

    def max_error(self) -> float:
        error = max(self.quantizer.max_error(self.bins[i], size=self.frame[i]) for i in (0, 1))
        return error * (2 if self.rule.frame == "cells" else 1) + self.rule.inset

    def spell(self, number: int, digits: int = 1) -> str:
        """With at least `digits` before any decimal point."""
        decimals = self.rule.decimals
        text = str(number).zfill(digits + decimals)
        return f"{text[:-decimals]}.{text[-decimals:]}" if decimals else text


def scale_of(rule: Numbers, size: Size, resizing: Resizing, y_first: bool = False, divisor: int | None = None) -> Scale:
    width, height = frame = size
    if rule.inset and min(size) <= rule.inset:
        raise ValueError(f"These numbers count pixels, so they need the image's real size, not {width:g}x{height:g}.")
    quantizer = rule.quantizer if isinstance(rule.quantizer, Quantizer) else Quantizer.named(rule.quantizer)
    bins, pad, unit = (rule.bins, rule.bins), (0.0, 0.0), 10**rule.decimals
    if rule.frame == "square":
        frame = (max(size),) * 2
        pad = (frame[0] - width) // 2, (frame[1] - height) // 2
    elif rule.frame == "pixels":
        frame = math.ceil(width), math.ceil(height)
        bins = int(frame[0]) * unit + 1, int(frame[1]) * unit + 1
        quantizer = Quantizer(rounding=quantizer.rounding, arithmetic="ratio")
    elif rule.frame == "resized":
        across, down = _resized(size, *resizing)
        bins, quantizer = (
            (across * unit, down * unit),
            Quantizer(scale="bins", rounding=quantizer.rounding, arithmetic="ratio"),
        )
    high = bins if rule.frame == "resized" else (bins[0] - 1, bins[1] - 1)
    if divisor is not None:  # for reading alone
        bins, quantizer = (whole("divisor", divisor, 1) + 1,) * 2, Quantizer()
        high = (min(high[0], bins[0] - 1),) * 2
    steps, length = np.array(bins * 2, np.float64) - (quantizer.scale != "bins"), np.array(frame * 2, np.float64)
    if rule.frame == "pixels":  # so that whole pixels come back exactly
        steps, length = steps / length, np.ones(4)
    scale = Scale(rule, quantizer, y_first, size, bins, frame, pad, steps, length, high=high[::-1] if y_first else high)
    if rule.frame == "square":  # what lies in the padding is outside the image
        scale.low, scale.high = map(tuple, scale.numbers(np.array([(0, 0), size], np.float64)).tolist())
    return scale


def _resized(size: Size, width: Any, height: Any, min_pixels: Any, max_pixels: Any) -> tuple[int, int]:
    if (width is None) != (height is None) or (width is None) == (max_pixels is None):
        raise ValueError(
            "This format writes pixels of the resized image, and processors differ in how they resize. Pass either "
            "resized_width and resized_height, or your processor's max_pixels (and min_pixels)."
        )
    if width is None:
        least = whole("min_pixels", _MIN_PIXELS if min_pixels is None else min_pixels, 1, 2**40)
        width, height = _fit(size, least, whole("max_pixels", max_pixels, least, 2**40))
    return whole("resized_width", width, 2), whole("resized_height", height, 2)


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
