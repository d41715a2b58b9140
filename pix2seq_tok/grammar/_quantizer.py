"""Coordinates to bins and back."""

from typing import Any, Literal

import msgspec
import numpy as np

from .._base.checks import MAX_VOCAB, Floats, Ints, as_array, check_int, one_of
from .._base.jit import light_kernel

_ARITHMETIC = ("divide", "reciprocal", "bin-width", "ratio")


class Quantizer(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A rule from pixels to bins and back. The default is `rint(v / size * (bins - 1))` in float64.

    Args:
        scale: The number of `steps` into which a side is divided.
        rounding: How a scaled value becomes a bin.
        offset: Bin k decodes to `(k + offset) / steps * size`.
        dtype: The float type of the arithmetic.
        arithmetic: The order of operations, which decides the bin of a value on a boundary: `v / size * steps`
            ("divide"), `v * (1 / size) * steps` ("reciprocal"), `v / (size / steps)` ("bin-width") or
            `v * (steps / size)` ("ratio").

    >>> Quantizer.named("centered").quantize([0, 330, 640], 32, size=640).tolist()
    [0, 16, 31]
    """

    scale: Literal["bins-1", "bins"] = "bins-1"
    rounding: Literal["nearest", "floor"] = "nearest"
    offset: float = 0.0
    dtype: Literal["float64", "float32"] = "float64"
    arithmetic: Literal["divide", "reciprocal", "bin-width", "ratio"] = "divide"

    def __post_init__(self) -> None:
        one_of("scale", self.scale, ("bins-1", "bins"))
        one_of("rounding", self.rounding, ("nearest", "floor"))
        one_of("dtype", self.dtype, ("float64", "float32"))
        one_of("arithmetic", self.arithmetic, _ARITHMETIC)
        if not 0 <= self.offset < 1 or (self.offset and self.scale != "bins"):
            raise ValueError(
                f'offset must be 0, or below 1 with scale="bins", so that every bin decodes inside the '
                f"image; got {self.offset}."
            )

    @staticmethod
    def named(name: str) -> "Quantizer":
        """One of the known rules: "default", "pix2seq", "truncate", "centered" or "florence2"."""
        one_of("quantizer", name, _NAMED)
        return _NAMED[name]

    def quantize(self, values: Any, bins: int, *, size: Any = 1.0) -> Ints:
        """Coordinates to bins.

        Args:
            values: Coordinates from 0 to `size`, in any shape. Those outside are clipped.
            bins: The number of bins.
            size: The image's side, as a number or an array that broadcasts with `values`.

        Returns:
            The int64 bins, in the shape of `values`.

        Raises:
            ValueError: If a value is not finite, or `size` is not positive.
        """
        bins = check_int("bins", bins, 2, MAX_VOCAB)
        array = as_array(values).astype(np.float64)
        sides = _sides(size)
        if not np.isfinite(array).all():
            raise ValueError("The coordinates hold NaN or infinity. Mend or remove them.")
        inside = np.clip(array, 0, sides).astype(self.dtype)
        arithmetic = _ARITHMETIC.index(self.arithmetic)
        unrounded = scaled.plain(inside, sides.astype(self.dtype), self._steps(bins), arithmetic)
        rounded = np.rint(unrounded) if self.rounding == "nearest" else np.floor(unrounded)
        result: Ints = np.minimum(rounded, bins - 1).astype(np.int64)
        return result

    def dequantize(self, indices: Any, bins: int, *, size: Any = 1.0) -> Floats:
        """Bins to coordinates.

        Args:
            indices: Bins from 0 to `bins - 1`, in any shape.
            bins: The number of bins.
            size: The image's side, as a number or an array that broadcasts with `indices`.

        Returns:
            The float64 coordinates that the bins stand for.

        Raises:
            ValueError: If an index is not a bin, or `size` is not positive.
        """
        bins = check_int("bins", bins, 2, MAX_VOCAB)
        array = as_array(indices)
        valid = (array >= 0) & (array < bins) & (array == np.floor(array))
        if not valid.all():
            raise ValueError(f"Bins are whole numbers from 0 to {bins - 1}, got {array[~valid].flat[0]}.")
        return self._pixels(array, bins, _sides(size))

    def max_error(self, bins: int, *, size: float = 1.0) -> float:
        """The furthest that a coordinate inside the image moves in a round trip."""
        if self.rounding == "floor":
            worst = max(self.offset, 1 - self.offset)
        else:  # with scale "bins", the last bin also takes the image's last half step
            worst = max(0.5 + self.offset, 1 - self.offset if self.scale == "bins" else 0)
        return worst * size / int(self._steps(bins))

    def _arguments(self, bins: int) -> tuple[tuple[Any, int, bool], tuple[Any, float]]:
        """The rule as the kernels take it: for writing, and for reading."""
        steps = self._steps(bins)
        return (steps, _ARITHMETIC.index(self.arithmetic), self.rounding == "floor"), (steps, float(self.offset))

    def _steps(self, bins: int) -> Any:
        steps = bins - 1 if self.scale == "bins-1" else bins
        return np.float32(steps) if self.dtype == "float32" else float(steps)

    def _pixels(self, indices: Any, bins: int, sides: Any) -> Floats:
        unit = (indices.astype(self.dtype) + self.offset) / self._steps(bins)
        return np.asarray(unit * np.asarray(sides, self.dtype), np.float64)


_NAMED = {
    "default": Quantizer(),
    "pix2seq": Quantizer(dtype="float32", arithmetic="reciprocal"),
    "truncate": Quantizer(rounding="floor", dtype="float32"),
    "centered": Quantizer(scale="bins", rounding="floor", offset=0.5),
    "florence2": Quantizer(scale="bins", rounding="floor", offset=0.5, dtype="float32", arithmetic="bin-width"),
}


def quantize(u: Any, bins: int) -> Ints:
    """The default rule, on coordinates normalized to [0, 1].

    >>> quantize([0, 0.5, 1, 1.2], 11).tolist()
    [0, 5, 10, 10]
    """
    return _NAMED["default"].quantize(u, bins)


def dequantize(k: Any, bins: int) -> Floats:
    """Bins back to [0, 1].

    >>> dequantize([0, 5, 10], 11).tolist()
    [0.0, 0.5, 1.0]
    """
    return _NAMED["default"].dequantize(k, bins)


def _sides(size: Any) -> Floats:
    sides = as_array(size).astype(np.float64)
    if not ((sides > 0) & np.isfinite(sides)).all():
        raise ValueError(f"size must be positive and finite, got {size}.")
    return sides


@light_kernel
def scaled(value: Any, size: Any, steps: Any, arithmetic: int) -> Any:
    if arithmetic == 0:
        return value / size * steps
    if arithmetic == 1:
        return value * (steps / steps / size) * steps  # steps / steps is 1 in the rule's float type
    if arithmetic == 2:
        return value / (size / steps)
    return value * (steps / size)
