"""A drop-in for Pix2Poly's tokenizer class."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import tokenizer
from ._base.checks import Ints, as_array, check_int, image_side
from ._base.errors import Errors
from ._base.files import PathLike
from .columns import Objects
from .fields import Point
from .grammar import Quantizer

__all__ = ["Tokenizer"]


class Tokenizer(tokenizer.Tokenizer):
    """The same tokens, decoded values and order as Pix2Poly's class, without its faults.

    It is also a `pix2seq_tok.Tokenizer` with the layout `[Point()]`, so it goes wherever one does. The two columns of
    its coordinates are then x and y of `Objects.points`.

    Args:
        num_classes: Kept and never used, as in the original.
        num_bins: The number of steps into which each side of the image is divided.
        width: The size by which column 0 is scaled.
        height: The size by which column 1 is scaled.
        max_len: The most points that a call writes.
        debug: Reverses the order in place of the shuffle, which draws from NumPy's global generator.

    >>> Tokenizer(1, 224, 224, 224)(np.array([[10, 20], [225, 113]]), shuffle=False)[0]
    [224, 10, 20, 223, 112, 225]
    """

    def __init__(
        self, num_classes: int, num_bins: int, width: int, height: int, max_len: int = 256, *, debug: bool = False
    ) -> None:
        self.num_bins = check_int("num_bins", num_bins, 2)
        super().__init__([Point()], bins=num_bins, quantizer=Quantizer(dtype="float32"))
        self.width = image_side("width", width)
        self.height = image_side("height", height)
        self.max_len = check_int("max_len", max_len, 0)
        self.debug = debug
        self.BOS_code = self.bos_id
        self.EOS_code = self.eos_id
        self.PAD_code = self.pad_id
        vars(self).update(num_classes=num_classes, vocab_size=self.vocab_size)  # attributes of the original

    def quantize(self, x: Any) -> Ints:
        """[0, 1] to bins. Values outside are clipped."""
        return _rule_for(x).quantize(x, self.num_bins)

    def dequantize(self, x: Any) -> NDArray[np.float32]:
        """Bins to [0, 1]."""
        return self.quantizer.dequantize(x, self.num_bins).astype(np.float32)

    def __call__(self, coords: Any, shuffle: bool = True) -> tuple[list[int], Ints]:
        """The tokens of (N, 2) coordinates, and for each output point its index in the input."""
        points = Objects(points=coords, width=self.width, height=self.height).points
        bins = _rule_for(coords).quantize(points, self.num_bins, size=(self.width, self.height))[: self.max_len]
        order = np.arange(len(bins))
        if shuffle and self.debug:
            order = order[::-1]
        elif shuffle:
            np.random.shuffle(order)  # noqa: NPY002 - the original's order comes from the global generator
        return [self.BOS_code, *bins[order].ravel().tolist(), self.EOS_code], order

    def decode(
        self, tokens: Any, *, width: float | None = None, height: float | None = None, errors: Errors = "raise"
    ) -> Any:
        """(N, 2) float32 coordinates. As in the original, PAD is passed over wherever it stands.

        Called as `pix2seq_tok.Tokenizer.decode` is, with a `width` and a `height`, it returns `Objects` as that does.
        """
        if width is not None or height is not None:
            return super().decode(
                tokens, width=image_side("width", width), height=image_side("height", height), errors=errors
            )
        ids = as_array(tokens)
        if ids.ndim == 1:
            ids = ids[ids != self.PAD_code]
        decoded = super().decode(ids, width=self.width, height=self.height, errors=errors)
        return np.asarray(decoded.points, np.float32)

    @classmethod
    def load(cls, path: PathLike) -> tokenizer.Tokenizer:
        """A plain `pix2seq_tok.Tokenizer` with the saved ids, as a saved tokenizer holds no image size."""
        return tokenizer.Tokenizer.load(path)

    def _arguments(self) -> dict[str, Any]:
        return super()._arguments() | {"num_classes": 0}  # the original's classes have no ids

    # Two of these may differ in their image size alone, so each equals only itself, as the original does.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __reduce__(self) -> tuple[Any, ...]:
        state = {name: value for name, value in vars(self).items() if name != "_plan"}
        return Tokenizer, (self.num_classes, self.num_bins, self.width, self.height), state

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Pickles of earlier releases do not call the constructor.
        Tokenizer.__init__(self, state["num_classes"], state["num_bins"], state["width"], state["height"])
        vars(self).update(state)


def _rule_for(values: Any) -> Quantizer:
    """The original computes in the float type of its input."""
    return Quantizer(dtype="float32" if as_array(values).dtype == np.float32 else "float64")
