"""How each column is written as tokens. docs/objects.md shows how to add a field."""

from ._box import Box
from ._field import Field, Run
from ._field import field_from as field_from
from ._field import field_type as field_type
from ._field import fields_for as fields_for
from ._field import is_built_in as is_built_in
from ._frames import Frames
from ._frames import ObjectSource as ObjectSource
from ._keypoints import Keypoints
from ._label import Label
from ._marker import Marker
from ._point import Point
from ._polygon import Polygon
from ._polyline import Polyline
from ._records import Records as Records
from ._rotated_box import RotatedBox
from ._text import Text

__all__ = [
    "Box",
    "Field",
    "Frames",
    "Keypoints",
    "Label",
    "Marker",
    "Point",
    "Polygon",
    "Polyline",
    "RotatedBox",
    "Run",
    "Text",
]
