"""Reading COCO, YOLO, Pascal VOC and LabelMe annotations."""

from .._values.annotations import Annotations
from ._recognise import read

__all__ = ["Annotations", "read"]
