"""SHIM"""

from . import Box as Box
from . import Label as Label
from . import Text as Text
