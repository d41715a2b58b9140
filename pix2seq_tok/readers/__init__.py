"""Reading COCO, YOLO, Pascal VOC, LabelMe and DeepLabCut annotations, and formats of your own."""

from ..columns._annotations import Annotations
from ._source import Source
from ._table import read, register, splits

__all__ = ["Annotations", "Source", "read", "register", "splits"]
