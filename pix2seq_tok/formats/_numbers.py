"""Between pixels and the numbers of a text."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import msgspec
import numpy as np

from .._base.checks import MAX_VOCAB, Floats, Ints, check_int, one_of
from ..grammar import Quantizer

Size = tuple[float, float]

RESIZING = ("resized_width", "resized_height", "min_pixels", "max_pixels")  # fields of Numbers

# Qwen2.5-VL's processor resizes each side to a multiple of the patch, within limits on the area.
_PATCH = 28
_DEFAULT_MIN_PIXELS = 4 * _PATCH**2
_MAX_ASPECT = 200
_MAX_AREA = 2**40

_SWAP_AXES = np.array([1, 0, 3, 2])
_CELL_EDGES = np.array([-0.5, -0.5, 0.5, 0.5])  # from a cell's centre, in bins


class Numbers(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A format's number rule: `quantizer`, or its name, puts a coordinate in one of `bins` along a side of `frame`.

    The frame is the "image"; the "square" that the image is centred in; or "cells", where a box is the first and the
    last bin that it touches. In "pixels" and "resized" a bin is a pixel, and only the quantizer's rounding counts.
    "resized" needs `resized_width` and `resized_height`, or the `max_pixels` (and `min_pixels`) of Qwen's processor.
    Bin k is written as `k / 10**decimals`. Coordinates stop `inset` pixels short of the far edges.
    """

    bins: int = 1001
    quantizer: Quantizer | str = "default"
    frame: Literal["image", "square", "cells", "pixels", "resized"] = "image"
    decimals: int = 0
    inset: int = 0
    resized_width: int | None = None
    resized_height: int | None = None
    min_pixels: int | None = None
    max_pixels: int | None = None

    def __post_init__(self) -> None:
        check_int("bins", self.bins, 2, MAX_VOCAB)
        check_int("decimals", self.decimals, 0, 6)
        check_int("inset", self.inset, 0)
        one_of("frame", self.frame, ("image", "square", "cells", "pixels", "resized"))
        quantizer = quantizer_of(self)
        if self.frame == "cells" and (quantizer.rounding, quantizer.offset) != ("floor", 0.5):
            raise ValueError('frame="cells" reads a bin as its centre. Pass quantizer="centered".')
        for name in RESIZING:
            if self.frame != "resized" and getattr(self, name) is not None:
                raise ValueError(f'Numbers in the frame "{self.frame}" do not depend on resizing. Leave {name} out.')


def quantizer_of(rule: Numbers) -> Quantizer:
    return rule.quantizer if isinstance(rule.quantizer, Quantizer) else Quantizer.named(rule.quantizer)


@dataclass(slots=True)
class Scale:
    """A number rule at one image size. Pixels are (pairs, 2) with x first; bins are in the text's order of axes."""

    rule: Numbers
    quantizer: Quantizer
    y_first: bool
    size: Size
    bins: tuple[int, int]
    frame: Size  # the pixels that the bins cover
    pad: Size  # from the frame's corner to the image's
    steps: Floats  # (4,): for each side of a box, this many bins...
    length: Floats  # (4,): ...make this many pixels
    low: tuple[int, int] = (0, 0)  # the range of bins that is read
    high: tuple[int, int] = (0, 0)

    def numbers(self, xy: Floats, *, boxes: bool = False) -> Ints:
        """The bins of (N, 2) pixels. With `boxes`, the rows are near and far corners in turn."""
        inside = np.clip(xy, 0, np.subtract(self.size, self.rule.inset)) + self.pad
        x = self.quantizer.quantize(inside[:, 0], self.bins[0], size=self.frame[0])
        y = self.quantizer.quantize(inside[:, 1], self.bins[1], size=self.frame[1])
        bins = np.column_stack([x, y])
        if boxes and self.rule.frame == "cells":
            last_cells = np.ceil(inside[1::2] / self.frame * self.bins - 1)
            bins[1::2] = np.maximum(last_cells, bins[0::2])
        return bins[:, ::-1] if self.y_first else bins

    def pixels(self, numbers: Any, *, boxes: bool = False) -> Floats:
        """Flat bins as (N, 2) pixels, or as (N, 4) for boxes."""
        count = 4 if boxes else 2
        # In float64 for every rule: only the choice of a bin depends on the float type.
        bins = np.asarray(numbers, np.float64).reshape(-1, count)
        if boxes and self.rule.frame == "cells":
            # A box one cell wide would have no area between centres, so it gets the cells' edges.
            is_thin = (bins[:, :2] == bins[:, 2:]).any(axis=1)
            bins = bins + is_thin[:, None] * _CELL_EDGES
        if self.y_first:
            bins = bins.take(_SWAP_AXES[:count], axis=1)
        if self.quantizer.offset:
            bins = bins + self.quantizer.offset
        xy: Floats = bins / self.steps[:count]
        xy *= self.length[:count]
        if self.frame != self.size:
            xy = np.clip(xy.reshape(-1, 2) - self.pad, 0, self.size).reshape(xy.shape)
        return xy

    def max_error(self) -> float:
        """How far writing and reading can move a coordinate that is inside the image, in pixels."""
        error = max(self.quantizer.max_error(self.bins[axis], size=self.frame[axis]) for axis in (0, 1))
        if self.rule.frame == "cells":
            error *= 2
        return error + self.rule.inset

    def spell(self, number: int, digits: int = 1) -> str:
        """A bin as text, with at least `digits` before any decimal point."""
        decimals = self.rule.decimals
        text = str(number).zfill(digits + decimals)
        return f"{text[:-decimals]}.{text[-decimals:]}" if decimals else text


def scale_of(rule: Numbers, size: Size, y_first: bool = False, divisor: int | None = None) -> Scale:
    """The rule for an image of this size. With `divisor`, which is for reading alone, k is `k / divisor` of a side."""
    width, height = size
    if rule.inset and min(size) <= rule.inset:
        raise ValueError(f"These numbers count pixels, so they need the image's real size, not {width:g}x{height:g}.")
    quantizer = quantizer_of(rule)
    bins_per_pixel = 10**rule.decimals
    bins = (rule.bins, rule.bins)
    frame = size
    pad = (0.0, 0.0)
    if rule.frame == "square":
        side = max(size)
        frame = (side, side)
        pad = ((side - width) // 2, (side - height) // 2)
    elif rule.frame == "pixels":
        frame = (math.ceil(width), math.ceil(height))
        bins = (math.ceil(width) * bins_per_pixel + 1, math.ceil(height) * bins_per_pixel + 1)
        quantizer = Quantizer(rounding=quantizer.rounding, arithmetic="ratio")
    elif rule.frame == "resized":
        resized_width, resized_height = _resized_size(rule, size)
        bins = (resized_width * bins_per_pixel, resized_height * bins_per_pixel)
        quantizer = Quantizer(scale="bins", rounding=quantizer.rounding, arithmetic="ratio")

    high = bins if rule.frame == "resized" else (bins[0] - 1, bins[1] - 1)
    if divisor is not None:
        divisor = check_int("divisor", divisor, 1)
        bins = (divisor + 1, divisor + 1)
        high = (min(high[0], divisor), min(high[1], divisor))
        quantizer = Quantizer()
    if y_first:
        high = (high[1], high[0])

    steps = np.array([*bins, *bins], np.float64)
    if quantizer.scale != "bins":
        steps -= 1
    length = np.array([*frame, *frame], np.float64)
    if rule.frame == "pixels":  # so that whole pixels come back exactly
        steps = steps / length
        length = np.ones(4)
    scale = Scale(rule, quantizer, y_first, size, bins, frame, pad, steps, length, high=high)
    if rule.frame == "square":  # what lies in the padding is outside the image
        near, far = scale.numbers(np.array([(0, 0), size], np.float64)).tolist()
        scale.low = tuple(near)
        scale.high = tuple(far)
    return scale


def _resized_size(rule: Numbers, size: Size) -> tuple[int, int]:
    has_size = rule.resized_width is not None
    if has_size != (rule.resized_height is not None) or has_size == (rule.max_pixels is not None):
        raise ValueError(
            "This format writes pixels of the resized image, and processors differ in how they resize. Pass either "
            "resized_width and resized_height, or your processor's max_pixels=N (and min_pixels=N)."
        )
    sides: list[Any] = [rule.resized_width, rule.resized_height]
    if not has_size:
        min_pixels = _DEFAULT_MIN_PIXELS if rule.min_pixels is None else rule.min_pixels
        min_pixels = check_int("min_pixels", min_pixels, 1, _MAX_AREA)
        sides = _qwen_resize(size, min_pixels, check_int("max_pixels", rule.max_pixels, min_pixels, _MAX_AREA))
    return check_int("resized_width", sides[0], 2), check_int("resized_height", sides[1], 2)


def _qwen_resize(size: Size, min_pixels: int, max_pixels: int) -> list[int]:
    """The size that `smart_resize` of Qwen2-VL's image processor gives."""
    if max(size) > _MAX_ASPECT * min(size):
        raise ValueError(
            f"Qwen's processor refuses a {size[0]:g}x{size[1]:g} image: its aspect is above {_MAX_ASPECT}."
        )
    sides = [round(side / _PATCH) * _PATCH for side in size]
    if math.prod(sides) > max_pixels:
        factor = math.sqrt(math.prod(size) / max_pixels)
        return [max(_PATCH, math.floor(side / factor / _PATCH) * _PATCH) for side in size]
    if math.prod(sides) < min_pixels:
        factor = math.sqrt(min_pixels / math.prod(size))
        return [math.ceil(side * factor / _PATCH) * _PATCH for side in size]
    return sides
