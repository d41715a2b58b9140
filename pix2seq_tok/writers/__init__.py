"""Writing a dataset as COCO, YOLO, LabelMe or CSV."""

from ._coco import coco_bytes as coco_bytes
from ._coco import coco_records as coco_records
from ._convert import convert
from ._write import FORMATS as FORMATS
from ._write import Written, write
from ._write import check as check

__all__ = ["Written", "convert", "write"]
