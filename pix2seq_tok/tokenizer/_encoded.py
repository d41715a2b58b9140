"""What encoding returns."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from .._base import ragged
from .._base.checks import Bools, Ints


@dataclass(eq=False, repr=False)
class Encoded:
    """The ids of one image, or of a batch, where each attribute has one entry a row.

    `ids` is int64 and `mask` is False on padding. `dropped` counts the objects left out, and `clipped`
    those kept with a coordinate moved to the image's edge.
    """

    ids: Ints
    mask: Bools
    dropped: Any
    clipped: Any
    _index: Ints
    _counts: Ints

    @cached_property
    def index(self) -> Any:
        """Which input object fills each record: an array, or for a batch a list of them."""
        if self.ids.ndim == 1:
            return self._index
        return [self._index[a:b] for a, b in pairwise(ragged.offsets(self._counts).tolist())]

    def __repr__(self) -> str:
        size = " rows x ".join(map(str, self.ids.shape))
        ids = np.array2string(self.ids, threshold=24, edgeitems=4, separator=", ", prefix="  ids: ")
        return (
            f"Encoded({size} tokens, {len(self._index)} objects, {np.sum(self.dropped)} dropped, "
            f"{np.sum(self.clipped)} clipped\n  ids: {ids})"
        )
