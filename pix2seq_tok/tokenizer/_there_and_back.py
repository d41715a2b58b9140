"""Encoding and decoding in one go, for the round trip's report."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .._base import ragged
from .._base.checks import Ints
from ..columns import Objects
from ._decode import find_records, read_objects
from ._encode import encode_rows
from ._tokenizer import Tokenizer


class ThereAndBack(NamedTuple):
    decoded: list[Objects]  # one for each image
    origins: list[Ints]  # for each image, the index of the original of each decoded object
    lengths: Ints  # of each sequence, in tokens
    clipped: int  # objects with a coordinate moved to the image's edge


def there_and_back(tok: Tokenizer, images: Sequence[Objects], max_tokens: int | None) -> ThereAndBack:
    """Rows stay unpadded, so one long row costs only its own length. With `single`, each object is a sequence."""
    sequences = [one for objects in images for one in objects] if tok.single else images
    rows = encode_rows(tok._plan, sequences, None, {"max_tokens": max_tokens})
    origins = rows.origins
    parsed = find_records(tok._plan, rows.ids, ragged.offsets(rows.lengths), "raise", named=True)
    if tok.single:
        offsets = ragged.offsets(np.array([len(objects) for objects in images], np.int64))
        origins = ragged.ranks(offsets)[rows.kept > 0]
        parsed = parsed._replace(record_bounds=parsed.record_bounds[offsets])
    sizes = np.array([(objects.width, objects.height) for objects in images], float).reshape(-1, 2)
    decoded = read_objects(tok._plan, parsed, sizes[:, 0], sizes[:, 1])
    by_image = [origins[start:stop] for start, stop in pairwise(parsed.record_bounds)]
    return ThereAndBack(decoded, by_image, rows.lengths, int(rows.clipped.sum()))


def with_bins(tok: Tokenizer, bins: int) -> Tokenizer:
    """The same layout and rule. Ids are the default ones, since an explicit range may have no room."""
    return tok._replace(bins=bins, vocab=tok.vocab if bins == tok.bins else None)
