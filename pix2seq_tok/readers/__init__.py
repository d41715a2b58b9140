"""Reading COCO, YOLO, Pascal VOC and LabelMe annotations."""

from ..columns._annotations import Annotations
from ._recognise import read

__all__ = ["Annotations", "read"]
