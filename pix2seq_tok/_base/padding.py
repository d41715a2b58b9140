"""Rows of unequal length into one matrix."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from .checks import MAX_LENGTH, Bools, Ints, check_int, one_of
from .jit import light_kernel

PadSide = Literal["right", "left"]
PadLength = Literal["longest"] | int

MAX_CELLS = 2**31


class Padding:
    """A caller's padding options, checked before any work is done."""

    def __init__(self, padding: PadLength, side: PadSide, multiple: int | None) -> None:
        one_of("pad_side", side, ("right", "left"))
        if isinstance(padding, str | bool) and padding != "longest":
            raise ValueError(f'padding must be "longest" or a length, got {padding!r}.')
        self.length = None if padding == "longest" else check_int("padding", padding, 1)
        self.multiple = 1 if multiple is None else check_int("pad_to_multiple_of", multiple, 1)
        self.left = side == "left"

    def width(self, lengths: Ints) -> int:
        longest = int(lengths.max(initial=0))
        width = -(-(self.length or longest) // self.multiple) * self.multiple
        if longest > width:
            raise ValueError(
                f"row {lengths.argmax()} has {longest} tokens, more than padding={self.length}. "
                f"Pass max_tokens={self.length} to cut rows, or pad to more."
            )
        if width > MAX_LENGTH or width * len(lengths) > MAX_CELLS:
            raise ValueError(
                f"{len(lengths):,} rows of {width:,} tokens are past the limit of {MAX_LENGTH:,} a row and "
                f"{MAX_CELLS:,} a batch. Pass max_tokens, or encode fewer rows at once."
            )
        return width

    def matrix(self, flat: NDArray[Any], lengths: Ints, fill: Any) -> tuple[NDArray[Any], Bools]:
        """Rows that lie end to end in `flat`, padded, with a mask that is False on the padding."""
        shape = len(lengths), self.width(lengths)
        if len(flat) == shape[0] * shape[1] == lengths.sum():  # every row is full, so the matrix is a view
            return flat.reshape(shape), np.ones(shape, bool)
        return _pad(flat, lengths, shape[1], self.left, fill)


@light_kernel
def _pad(flat: NDArray[Any], lengths: Ints, width: int, left: bool, fill: Any) -> tuple[NDArray[Any], Bools]:
    matrix = np.full((len(lengths), width), fill, flat.dtype)
    mask = np.zeros((len(lengths), width), np.bool_)
    at = 0
    for row, length in enumerate(lengths):
        start = width - length if left else 0
        source, target = flat[at : at + length], matrix[row, start : start + length]
        for i in range(length):
            target[i] = source[i]
        mask[row, start : start + length] = True
        at += length
    return matrix, mask
