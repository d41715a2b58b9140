"""Reading datasets and predictions from the files of other tools, and from formats of your own."""

from ..columns._annotations import Annotations
from ._files import find_images
from ._files import is_image as is_image
from ._held_out import Splits, hold_out, read_splits
from ._source import Source
from ._table import read, register, splits

__all__ = ["Annotations", "Source", "Splits", "find_images", "hold_out", "read", "read_splits", "register", "splits"]
