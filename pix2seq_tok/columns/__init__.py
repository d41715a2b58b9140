"""Column types: what the data of `Objects` is. docs/objects.md shows how to add one.

`__all__` holds the names for users. The others are handed out to the rest of the package.
"""

from ._annotations import Annotations as Annotations
from ._annotations import Id as Id
from ._annotations import plain_id as plain_id
from ._areas import object_areas as object_areas
from ._areas import pose_sizes as pose_sizes
from ._areas import solid_shapes as solid_shapes
from ._bare import join_values as join_values
from ._bare import value_count as value_count
from ._batch import Batch
from ._batch import from_images as from_images
from ._batch import image_list as image_list
from ._batch import sizes_of as sizes_of
from ._boxes import Boxes
from ._column import Column
from ._crop import cropped as cropped
from ._geometry import OUTLINE as OUTLINE
from ._geometry import Clipped, Geometry, Pen, Tolerance
from ._geometry import Colour as Colour
from ._keypoints import Keypoints
from ._objects import Objects as Objects
from ._objects import check_values as check_values
from ._objects import split as split
from ._objects import unchecked as unchecked
from ._outlines import simplified as simplified
from ._plain import MASK_CODES as MASK_CODES
from ._plain import Categories, Difficult, FileAreas, RleMasks, Texts, TrackIds
from ._points import Points
from ._polygons import Polygons
from ._polylines import Polylines
from ._rings import Rings
from ._rotated_boxes import RotatedBoxes
from ._seams import SLACK as SLACK
from ._seams import Seams
from ._seams import clearance as clearance
from ._seams import unmixed as unmixed
from ._skeleton import COCO_PERSON as COCO_PERSON
from ._skeleton import Skeleton
from ._skeleton import pairs_by_name as pairs_by_name
from ._store import BUILT_IN as BUILT_IN
from ._store import joined as joined
from ._store import second_name as second_name
from ._store import stored as stored
from ._view import View, moved_points

__all__ = [
    "Batch",
    "Boxes",
    "Categories",
    "Clipped",
    "Column",
    "Difficult",
    "FileAreas",
    "Geometry",
    "Keypoints",
    "Pen",
    "Points",
    "Polygons",
    "Polylines",
    "Rings",
    "RleMasks",
    "RotatedBoxes",
    "Seams",
    "Skeleton",
    "Texts",
    "Tolerance",
    "TrackIds",
    "View",
    "moved_points",
]
