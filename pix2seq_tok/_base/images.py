"""The one way from a file, a PIL image, an array or a tensor to RGB.

`as_rgb` keeps every level. `to_uint8` is for whatever has only 8 bits: a screen, a JPEG or a network's input.
"""

import os
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .checks import as_array
from .files import PathLike
from .image_files import decode
from .image_files import probe as probe
from .rasters import Raster, Scaling, is_deep_tiff, is_raster, rounded_to_uint8

Image = NDArray[Any]  # (H, W, 3) RGB: uint8, or float32 in [0, 1]

_MAX_CHANNELS = 4
_OVERSHOOT = 0.25  # how far bicubic resizing may take floats past black or white
_WHITE_16 = 65535
_DIM_16 = 2**14  # a 16-bit image whose 99th percentile is below this comes from a sensor of fewer bits


def as_rgb(image: Any) -> Image:
    """Turn an image into (H, W, 3) RGB without losing a level.

    Args:
        image: A path, a PIL image, or an HW, HWC or CHW array or tensor. Files and PIL images are turned as their
            EXIF tag says.

    Returns:
        uint8 for an 8-bit image, and otherwise float32: 16 bits are divided by 65535, a GeoTIFF is scaled by its own
        values, and floats in an array stay as they are. It may be the caller's own array.

    Raises:
        ValueError: If this is not one grey, RGB or RGBA image, or if its file cannot be read.
    """
    if _is_path(image) and _needs_rasterio(image):
        return Raster(image).read()
    pixels = _three_channels(own_values(image))
    if pixels.dtype == np.uint8:
        return np.ascontiguousarray(pixels)
    if _is_uint16(pixels):
        return np.ascontiguousarray(pixels / np.float32(_WHITE_16))
    if (_is_path(image) or _is_pil(image)) and not _lies_within(pixels, 1):  # such a file has no white of its own
        return Scaling.of_values(pixels).applied(pixels)
    if pixels.dtype.kind != "f":
        raise ValueError(f"Expected an image of uint8, uint16 or floats, got {pixels.dtype}. Convert it first.")
    return np.ascontiguousarray(pixels, np.float32)


def to_uint8(image: Any, scaling: Scaling | None = None) -> Image:
    """Turn whatever `as_rgb` takes into (H, W, 3) uint8 RGB, which may be the caller's own array.

    A deeper image gets the `scaling`. Without one it keeps its brightness if it has a plain white: 1 or 255 for
    floats, and 65535 for 16 bits that are not dim. Any other is stretched over its own values.
    """
    if _is_path(image) and _needs_rasterio(image):
        image = Raster(image, scaling)
    if isinstance(image, Raster):
        return np.asarray(image)
    values = own_values(image)
    if values.dtype == np.uint8:
        return np.ascontiguousarray(_three_channels(values))
    is_float = values.dtype.kind == "f"
    is_rgb_already = is_float and not (_is_path(image) or _is_pil(image)) and _lies_within(values, 1)
    if scaling and not scaling.is_for_8_bits and not is_rgb_already:
        return rounded_to_uint8(scaling.applied(values))
    pixels = _three_channels(values)
    if is_float and _lies_within(pixels, 1):
        white = 1
    elif _is_uint16(pixels) and np.percentile(pixels, 99) >= _DIM_16:
        white = _WHITE_16
    elif pixels.itemsize != 2 and _lies_within(pixels, 255) and not _lies_within(pixels, 2):
        white = 255
    else:
        return rounded_to_uint8(Scaling.of_values(pixels).applied(pixels))
    return rounded_to_uint8(np.nan_to_num(pixels / np.float32(white)).clip(0, 1))


def open_image(path: Any, scaling: Scaling | None = None) -> Any:
    """Open an image as a model should see it, with 8 bits a channel.

    Args:
        path: A file. A PIL image, an array, a tensor or a `Raster` is taken too.
        scaling: For a deep image, such as a run's `scaling`. By default it follows the image's own values.

    Returns:
        A `Raster`, which stays on disk, for a GeoTIFF or a TIFF that is deep, very large or has many bands. Any other
        image comes as an (H, W, 3) uint8 RGB array.
    """
    if isinstance(path, Raster):
        return path
    if _is_path(path) and (is_raster(path) or is_deep_tiff(path)):
        return Raster(path, scaling)
    return to_uint8(path, scaling)


def read_size(path: PathLike) -> tuple[int, int]:
    """The width and height of an image as it is shown, for a reader whose files do not state them."""
    try:
        return probe(path)[:2]
    except FileNotFoundError:
        raise ValueError(f"the image {path} is needed for its size, and is not there. Pass images=FOLDER.") from None


def own_values(image: Any) -> NDArray[Any]:
    """An image's values in their own type, upright, as (H, W, channels)."""
    if _is_path(image):
        pixels = decode(image)
    elif _is_pil(image):
        pixels = _pil_values(image)
    else:
        pixels = as_array(image)
        few_rows = pixels.ndim == 3 and len(pixels) <= _MAX_CHANNELS
        if few_rows and (pixels.shape[2] > _MAX_CHANNELS or hasattr(image, "detach")):
            pixels = pixels.transpose(1, 2, 0)
    if pixels.ndim not in (2, 3) or not pixels.size:
        raise ValueError(f"Expected one grey, RGB or RGBA image, got shape {pixels.shape}.")
    return np.atleast_3d(pixels)


def _pil_values(image: Any) -> NDArray[Any]:
    from PIL import ImageOps

    is_unread_file = getattr(image, "tile", None) and getattr(image, "filename", None) and image.tell() == 0
    if is_unread_file and image.mode in ("RGB", "RGBA") and ";16" in str(image.tile[0][3]):
        return decode(image.filename)  # Pillow would drop the low byte of 16-bit colour
    image = ImageOps.exif_transpose(image)
    if not image.mode.startswith(("I", "F")):
        return np.asarray(image.convert("RGB"))
    pixels = np.asarray(image)
    # Some versions of Pillow hold 16-bit grey in 32 bits.
    return pixels.astype(np.uint16) if image.mode != "F" and _lies_within(pixels, _WHITE_16) else pixels


def _three_channels(pixels: NDArray[Any]) -> NDArray[Any]:
    if pixels.shape[2] > _MAX_CHANNELS:
        raise ValueError(f"Expected one grey, RGB or RGBA image, got shape {pixels.shape}.")
    return pixels[..., :3] if pixels.shape[2] >= 3 else np.repeat(pixels[..., :1], 3, axis=2)


def _needs_rasterio(path: PathLike) -> bool:
    """Without the `geo` extra, OpenCV can stand in only for 8 bits: it knows nothing of pixels without data."""
    return is_raster(path) and (find_spec("rasterio") is not None or probe(path).is_deep)


def _lies_within(pixels: NDArray[Any], white: float) -> bool:
    return not ((pixels < -_OVERSHOOT).any() or (pixels > white + _OVERSHOOT).any())


def _is_uint16(pixels: NDArray[Any]) -> bool:
    return pixels.dtype.kind == "u" and pixels.itemsize == 2


def _is_path(image: Any) -> bool:
    return isinstance(image, str | os.PathLike)


def _is_pil(image: Any) -> bool:
    return hasattr(image, "getbands")
