"""GeoTIFFs, read window by window, and GeoJSON. Rasters need the `geo` extra."""

from .._base.images import open_image
from .._base.rasters import Raster, Scaling
from ._frame import WGS84 as WGS84
from ._frame import Frame as Frame
from ._write import PIXELS_NOTE as PIXELS_NOTE
from ._write import frames_of as frames_of
from ._write import write_geojson

__all__ = ["Raster", "Scaling", "open_image", "write_geojson"]
