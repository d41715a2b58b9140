"""A drop-in for Pix2Poly's tokenizer class."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._base.checks import Ints, as_array, image_side, whole
from ._base.errors import Errors
from .columns._objects import Objects
from .fields import Point
from .grammar._quantizer import Quantizer
from .tokenizer import _tokenizer as tokenizer

__all__ = ["Tokenizer"]


class Tokenizer:
    """The same tokens, decoded values and order as Pix2Poly's class, without its faults.

    As there, column 0 is scaled by `width` and column 1 by `height`, `max_len` counts points, and the
    shuffle draws from NumPy's global generator. `debug=True` reverses the order instead of shuffling it.

    >>> Tokenizer(1, 224, 224, 224)(np.array([[10, 20], [225, 113]]), shuffle=False)[0]
    [224, 10, 20, 223, 112, 225]
    """

    def __init__(
        self, num_classes: int, num_bins: int, width: int, height: int, max_len: int = 256, *, debug: bool = False
    ) -> None:
        self.num_classes = num_classes
        self.num_bins = whole("num_bins", num_bins, 2)
        self.width = image_side("width", width)
        self.height = image_side("height", height)
        self.max_len = whole("max_len", max_len, 0)
        self.debug = debug
        self._tokenizer = tokenizer.Tokenizer([Point()], bins=num_bins, quantizer=Quantizer(dtype="float32"))
        self.BOS_code = self._tokenizer.bos_id
        self.EOS_code = self._tokenizer.eos_id
        self.PAD_code = self._tokenizer.pad_id
        self.vocab_size = self._tokenizer.vocab_size

    def quantize(self, x: Any) -> Ints:
        """[0, 1] to bins. Values outside are clipped."""
        return _rule_for(x).quantize(x, self.num_bins)

    def dequantize(self, x: Any) -> NDArray[np.float32]:
        """Bins to [0, 1]."""
        return self._tokenizer.quantizer.dequantize(x, self.num_bins).astype(np.float32)

    def __call__(self, coords: Any, shuffle: bool = True) -> tuple[list[int], Ints]:
        """The tokens of (N, 2) coordinates, and for each output point its place in the input."""
        points = Objects(points=coords, width=self.width, height=self.height).points
        bins = _rule_for(coords).quantize(points, self.num_bins, size=(self.width, self.height))[: self.max_len]
        order = np.arange(len(bins))
        if shuffle and self.debug:
            order = order[::-1]
        elif shuffle:
            np.random.shuffle(order)  # noqa: NPY002 - the original's order comes from the global generator
        return [self.BOS_code, *bins[order].ravel().tolist(), self.EOS_code], order

    def decode(self, tokens: Any, *, errors: Errors = "raise") -> NDArray[np.float32]:
        """(N, 2) coordinates. As in the original, PAD is passed over wherever it stands."""
        ids = as_array(tokens)
        ids = ids[ids != self.PAD_code] if ids.ndim == 1 else ids
        decoded = self._tokenizer.decode(ids, width=self.width, height=self.height, errors=errors)
        return np.asarray(decoded.points, np.float32)


def _rule_for(values: Any) -> Quantizer:
    """The original computes in the float type of its input."""
    return Quantizer(dtype="float32" if as_array(values).dtype == np.float32 else "float64")
