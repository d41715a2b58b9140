"""Between an image's pixels and places on the earth."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._base.checks import Floats
from .._base.files import PathLike
from .._base.rasters import is_raster, open_dataset

WGS84 = "EPSG:4326"  # rasterio always puts longitude first


@dataclass(frozen=True)
class Frame:
    """A raster's reference system, and the 3x3 matrix that takes pixels into it. (0, 0) is a pixel's corner."""

    crs: Any
    matrix: Floats
    width: int

    @classmethod
    def of(cls, image: PathLike) -> "Frame | None":
        """None for an image without a georeference."""
        if not is_raster(image):
            return None
        with open_dataset(image) as dataset:
            crs, transform, width = dataset.crs, dataset.transform, dataset.width
        if not crs or not (crs.is_projected or crs.is_geographic) or transform.is_identity or transform.is_degenerate:
            return None
        return cls(crs, np.array([[getattr(transform, name) for name in row] for row in ("abc", "def", "ghi")]), width)

    def to_earth(self, pixels: Floats, crs: str = WGS84) -> Floats:
        return _reprojected(pixels @ self.matrix[:2, :2].T + self.matrix[:2, 2], self.crs, crs)

    def to_pixels(self, places: Floats, crs: str = WGS84) -> Floats:
        own = _reprojected(places, crs, self.crs) - self.matrix[:2, 2]
        if self.crs.is_geographic:  # a raster may run past 180 degrees
            own[:, 0] -= 360 * np.rint((own[:, 0] - self.matrix[0, 0] * self.width / 2) / 360)
        return np.asarray(own @ np.linalg.inv(self.matrix[:2, :2]).T)


def _reprojected(points: Floats, source: Any, target: Any) -> Floats:
    import rasterio.warp
    from rasterio._err import CPLE_BaseError

    try:
        with rasterio.Env():  # which turns GDAL's printed errors into raised ones
            return np.array(rasterio.warp.transform(source, target, *points.T)).T if len(points) else points
    except (CPLE_BaseError, rasterio.errors.CRSError) as error:
        raise ValueError(f"cannot convert from {source} to {target}: {error}. Check the reference system.") from None
