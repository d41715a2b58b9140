"""Objects drawn on their image."""

from ._objects import objects
from ._outcomes import legend
from ._pictures import backdrop as backdrop
from ._pictures import blank as blank
from ._pictures import legible as legible
from ._pictures import sheet as sheet

__all__ = ["legend", "objects"]
