"""GeoTIFFs, read window by window, and GeoJSON. Rasters need the `geo` extra."""

from .._base.images import open_image
from .._base.rasters import Raster, Scaling
from ._write import write_geojson

__all__ = ["Raster", "Scaling", "open_image", "write_geojson"]
