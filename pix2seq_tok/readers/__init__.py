"""Reading datasets and predictions from the files of other tools, and from formats of your own.

`__all__` holds the names for users. The others are handed out to the rest of the package.
"""

from ..columns import Annotations
from ._files import find_images
from ._files import is_image as is_image
from ._files import parts_of as parts_of
from ._finder import ImageFinder as ImageFinder
from ._held_out import Splits, hold_out, read_splits
from ._image_splits import predicted_split as predicted_split
from ._image_splits import split_of_each as split_of_each
from ._masks import with_traced_masks as with_traced_masks
from ._predictions import read_predictions
from ._registry import read, register, splits
from ._rle import rle_of_shape as rle_of_shape
from ._rle import run_length_masks as run_length_masks
from ._shapes import stand_in_outlines as stand_in_outlines
from ._source import Source
from ._spreadsheets import escaped as escaped

__all__ = [
    "Annotations",
    "Source",
    "Splits",
    "find_images",
    "hold_out",
    "read",
    "read_predictions",
    "read_splits",
    "register",
    "splits",
]
