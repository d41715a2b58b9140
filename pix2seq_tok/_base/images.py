"""Image files and arrays. OpenCV and Pillow are loaded only when called for."""

import base64
import io
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from . import rasters
from .checks import as_array
from .files import PathLike

Image = NDArray[Any]  # (H, W, 3) RGB: uint8, or float32 in [0, 1]

_EXIF_ORIENTATION = 0x0112


class _Embedded(msgspec.Struct):
    imageData: str


def _source(path: Path) -> Any:
    """The file, or for a LabelMe file the image inside it."""
    if path.suffix.lower() != ".json":
        return path.open("rb")
    embedded = msgspec.json.decode(path.read_text(encoding="utf-8-sig"), type=_Embedded)
    return io.BytesIO(base64.b64decode(embedded.imageData))


def read_size(path: Path) -> tuple[int, int]:
    """Width and height as the image is shown, from its header alone."""
    from PIL import Image as Pillow

    if rasters.needs_rasterio(path):
        with rasters.open_dataset(path) as dataset:
            return dataset.width, dataset.height
    try:
        with _source(path) as file, Pillow.open(file) as image:
            width, height = image.size
            # Pillow has already turned a TIFF's size.
            turned = image.format != "TIFF" and image.getexif().get(_EXIF_ORIENTATION) in (5, 6, 7, 8)
    except FileNotFoundError:
        raise ValueError(f"the image {path} is needed for its size, and is not there. Pass images=FOLDER.") from None
    except (OSError, Pillow.DecompressionBombError) as error:
        raise ValueError(f"the image {path} is needed for its size, and cannot be read: {error}") from None
    return (height, width) if turned else (width, height)


def read_image(path: Path) -> Image:
    """RGB pixels, turned as EXIF says. 16-bit images come as float32, so that no level is lost."""
    import cv2

    if rasters.needs_rasterio(path):
        return rasters.read_raster(path)
    try:
        with _source(path) as file:
            data = np.frombuffer(file.read(), np.uint8)
    except FileNotFoundError:
        raise FileNotFoundError(f"The image {path} is not there. Say where images are with images=FOLDER.") from None
    pixels = cv2.imdecode(data, cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH) if len(data) else None
    if pixels is None:
        raise ValueError(f"The image {path} is corrupt, cut short or of an unknown kind. Replace or remove it.")
    return as_rgb(cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB, dst=pixels))


def open_image(path: PathLike, scaling: rasters.Scaling | None = None) -> Any:
    """A `Raster` for a GeoTIFF, or a TIFF that is deep, very large or has many bands. Other images are read whole."""
    return rasters.Raster(path, scaling) if rasters.is_raster(path) else read_image(Path(path))


def as_rgb(image: Any) -> Image:
    """An HW, HWC or CHW array or tensor, or a PIL image, as (H, W, 3). It may be the caller's own array."""
    if hasattr(image, "getbands") and not image.mode.startswith(("I", "F")):
        image = image.convert("RGB")
    pixels = as_array(image)
    if pixels.ndim == 2:
        pixels = pixels[..., None]
    elif pixels.ndim == 3 and len(pixels) <= 4 and (pixels.shape[2] > 4 or hasattr(image, "detach")):
        pixels = pixels.transpose(1, 2, 0)
    if pixels.ndim != 3 or pixels.shape[2] > 4 or not pixels.size:
        raise ValueError(f"Expected one grey, RGB or RGBA image, got shape {pixels.shape}.")
    pixels = pixels[..., :3] if pixels.shape[2] > 2 else np.repeat(pixels[..., :1], 3, axis=2)
    if pixels.dtype.kind == "u" and pixels.itemsize == 2:
        return np.ascontiguousarray(pixels / np.float32(65535))
    if pixels.dtype != np.uint8 and pixels.dtype.kind != "f":
        raise ValueError(f"Expected an image of uint8, uint16 or floats, got {pixels.dtype}. Convert it first.")
    return np.ascontiguousarray(pixels, np.uint8 if pixels.dtype == np.uint8 else np.float32)
