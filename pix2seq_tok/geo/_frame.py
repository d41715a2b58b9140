"""Between an image's pixels and places on the earth. rasterio finds the georeference, and does the arithmetic."""

import re
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from shapely.affinity import translate

from .._base.checks import Floats
from .._base.files import PathLike
from .._base.image_files import probe
from .._base.rasters import is_raster, open_dataset

WGS84 = "EPSG:4326"  # rasterio always puts longitude first

_DRIVERS = {b"II": "GTiff", b"MM": "GTiff", b"\x89P": "PNG", b"\xff\xd8": "JPEG", b"BM": "BMP"}  # by the first bytes
_CRS_CODE = re.compile(r"\w+:[\w+]+|urn:[\w:,.-]+|https?://www\.opengis\.net/def/crs/[\w./]+", re.IGNORECASE)
_FOOTPRINT_STEPS = 16  # along a side, which reprojection bends


class _Unreachable(ValueError):
    """Some of the points have no place in the other reference system."""


@dataclass(frozen=True)
class Frame:
    """An image's georeference. Pixel (0, 0) is the outer corner of the first pixel."""

    crs: Any
    transform: Any  # from pixels into `crs`: an Affine, or a list of ground control points
    width: int
    height: int

    @classmethod
    def of(cls, image: PathLike) -> "Frame | None":
        """The georeference that GDAL finds in the file or beside it, or None."""
        if not Path(image).is_file() or not (find_spec("rasterio") or is_raster(image)):
            return None
        with Path(image).open("rb") as file:
            driver = _DRIVERS.get(file.read(2))
        if driver is None:
            return None
        with open_dataset(image, driver) as dataset:
            crs = dataset.crs
            transform = dataset.transform
            if transform.is_identity or transform.is_degenerate:
                transform, crs = dataset.gcps
            if not crs or not (crs.is_projected or crs.is_geographic):
                return None
            if probe(image).orientation != 1:
                raise ValueError(f"{image} has both a georeference and an EXIF turn, which disagree. Remove the turn.")
            return cls(crs, transform, dataset.width, dataset.height)

    def to_earth(self, pixels: Floats, crs: str = WGS84) -> Floats:
        """Turn (N, 2) pixels into coordinates in the system of that name."""
        return _reprojected(self._to_own(pixels), self.crs, _named_crs(crs)) if len(pixels) else pixels

    def to_pixels(self, coordinates: Floats, crs: str = WGS84) -> Floats:
        """Turn (N, 2) coordinates in the system of that name into pixels."""
        import rasterio.transform

        if not len(coordinates):
            return coordinates
        x, y = _reprojected(coordinates, _named_crs(crs), self.crs).T
        if self.crs.is_geographic:  # a raster may run past 180 degrees
            centre = self._to_own(np.array([[self.width / 2, self.height / 2]]))[0]
            x = x - 360 * np.rint((x - centre[0]) / 360)
        rows, columns = rasterio.transform.rowcol(self.transform, x, y, op=np.positive)  # which rounds nothing
        return np.column_stack([columns, rows])

    def shapes_to_pixels(self, shapes: Any, crs: str = WGS84) -> Any:
        """As `to_pixels`, for an array of shapes. One that the image's projection cannot reach becomes None."""
        try:
            return shapely.transform(shapes, lambda xy: self.to_pixels(xy, crs))
        except _Unreachable:
            if len(shapes) == 1:
                return np.array([None])
        # One such point fails the whole call, so the others are found by halving.
        return np.concatenate([self.shapes_to_pixels(half, crs) for half in np.array_split(shapes, 2)])

    def footprint(self, crs: str = WGS84) -> Any:
        """The image's outline in the system of that name. In degrees, it is there for each way to count longitude."""
        outline = shapely.box(0, 0, self.width, self.height).segmentize(max(self.width, self.height) / _FOOTPRINT_STEPS)
        ring = self.to_earth(shapely.get_coordinates(outline), crs)
        if not _named_crs(crs).is_geographic:
            return shapely.Polygon(ring)
        ring[:, 0] = np.unwrap(ring[:, 0], period=360)
        copies = [translate(shapely.Polygon(ring), turn) for turn in (-360, 0, 360)]
        return shapely.union_all(shapely.make_valid(copies))

    def _to_own(self, pixels: Floats) -> Floats:
        import rasterio.transform

        return np.column_stack(rasterio.transform.xy(self.transform, pixels[:, 1], pixels[:, 0], offset="ul"))


def _named_crs(name: str) -> Any:
    """Only a code goes to GDAL's general parser, which would open a path or an address."""
    import rasterio

    try:
        with rasterio.Env():  # which turns GDAL's printed errors into raised ones
            if _CRS_CODE.fullmatch(name.strip()):
                return rasterio.CRS.from_user_input(name.strip())
            return rasterio.CRS.from_wkt(name)
    except ValueError as error:
        raise ValueError(
            f"cannot convert from {name:.100}: {error}. Name the reference system by its EPSG code or its WKT."
        ) from None


def _reprojected(points: Floats, source: Any, target: Any) -> Floats:
    import rasterio.warp
    from rasterio._err import CPLE_BaseError, CPLE_NotSupportedError

    failure = f"cannot convert from {source} to {target}"
    try:
        with rasterio.Env():
            result = np.column_stack(rasterio.warp.transform(source, target, *points.T))
    except CPLE_NotSupportedError as error:
        raise ValueError(f"{failure}: {error}. Check the reference system.") from None
    except CPLE_BaseError as error:
        raise _Unreachable(f"{failure}: {error}. Check the reference system.") from None
    if not np.isfinite(result).all():
        raise _Unreachable(f"{failure}: a point lies beyond the projection's reach. Check the reference system.")
    return result
