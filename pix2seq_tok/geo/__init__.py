"""GeoTIFFs, read window by window, and GeoJSON. Rasters need the `geo` extra."""

from .._base.images import open_image
from .._base.rasters import Raster, Scaling

__all__ = ["Raster", "Scaling", "open_image"]
