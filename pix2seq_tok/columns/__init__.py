"""Column types: what the data of `Objects` is. docs/objects.md shows how to add one."""

from ._batch import Batch
from ._boxes import Boxes
from ._column import Column
from ._geometry import Clipped, Geometry, Pen
from ._keypoints import Keypoints
from ._plain import Categories, Texts, TrackIds
from ._points import Points
from ._polygons import Polygons
from ._polylines import Polylines
from ._rings import Rings
from ._rotated_boxes import RotatedBoxes
from ._skeleton import Skeleton
from ._view import View, moved_points

__all__ = [
    "Batch",
    "Boxes",
    "Categories",
    "Clipped",
    "Column",
    "Geometry",
    "Keypoints",
    "Pen",
    "Points",
    "Polygons",
    "Polylines",
    "Rings",
    "RotatedBoxes",
    "Skeleton",
    "Texts",
    "TrackIds",
    "View",
    "moved_points",
]
