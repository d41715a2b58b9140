"""Rasters and scenes that the tests of tiling and maps share."""

import numpy as np
import rasterio
from rasterio import Affine

NORTH_UP = Affine(0.5, 0, 500_000, 0, -0.5, 4_000_000)


def geotiff(path, pixels, crs="EPSG:32616", transform=NORTH_UP, **options):
    """`pixels` are (H, W) or (bands, H, W)."""
    bands = np.reshape(pixels, (-1, *np.shape(pixels)[-2:]))
    count, height, width = bands.shape
    path.parent.mkdir(parents=True, exist_ok=True)
    with rasterio.open(path, "w", "GTiff", width, height, count, crs, transform, bands.dtype, **options) as file:
        file.write(bands)
    return path
