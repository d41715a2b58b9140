"""COCO's run lengths, packed as text."""

import numpy as np


def unpacked(counts: str) -> list[int]:
    """A number is five bits a character, lowest first. From the fourth on, it is added to the run two before.

    A text that ends within a number, or has one that no image is large enough for, gives no runs.
    """
    codes = np.frombuffer(counts.encode(), np.uint8).astype(np.int64) - 48
    ends = np.flatnonzero(codes & 32 == 0)
    lengths = np.diff(ends, prepend=-1)
    if not len(ends) or ends[-1] != len(codes) - 1 or lengths.max() > 8:
        return []
    starts = ends + 1 - lengths
    bits = (codes & 31) << 5 * (np.arange(len(codes)) - starts.repeat(lengths))
    runs = np.add.reduceat(bits, starts) - ((codes[ends] >> 4 & 1) << 5 * lengths)
    runs[1::2], runs[2::2] = runs[1::2].cumsum(), runs[2::2].cumsum()
    return list(runs.tolist())
