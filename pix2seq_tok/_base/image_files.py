"""What an image file holds: its header through Pillow, and its pixels through OpenCV. Both load only when called."""

import base64
import io
import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from .files import PathLike

TIFF_SUFFIXES = (".tif", ".tiff")

_EXIF_ORIENTATION = 0x0112
_EXIF_KEYS = {"exif", "Raw profile type exif", "XML:com.adobe.xmp"}
_MAX_EXIF_BYTES = 2**16
_QUARTER_TURNS = (5, 6, 7, 8)  # the orientations that swap width and height
_MIRRORED_AXES = {1: (), 2: (1,), 3: (0, 1), 4: (0,), 5: (), 6: (1,), 7: (0, 1), 8: (0,)}  # after any such swap
_GEOTIFF_TAGS = {33550, 33922, 34264, 34735, 42113}  # pixel scale, tie points, matrix, keys, no data

_warnings_lock = threading.RLock()


class ImageInfo(NamedTuple):
    """An image file's header."""

    width: int  # as the image is shown, after any EXIF turn
    height: int
    orientation: int  # the EXIF turn that `PIL.Image.open` leaves undone: 1 for none, up to 8
    is_deep: bool  # more than 8 bits a channel
    is_raster: bool  # a GeoTIFF, or a TIFF with more bands or pixels than a photograph: rasterio reads it


class _LabelMeFile(msgspec.Struct):
    imageData: str


def probe(path: PathLike) -> ImageInfo:
    """Read an image's header, without its pixels. A LabelMe file stands for the image inside it.

    Raises:
        FileNotFoundError: If the file is not there.
        ValueError: If it is not an image that can be read.
    """
    with _open(Path(path)) as file:
        return _probe(file, path)


def decode(path: PathLike) -> NDArray[Any]:
    """A file's own values, turned as EXIF says: (H, W) for grey and (H, W, 3) for RGB."""
    import cv2

    with _open(Path(path)) as file:
        data = file.read()
    flags = cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags) if data else None
    if pixels is None:
        raise ValueError(f"The image {path} is corrupt, cut short or of an unknown kind. Replace or remove it.")
    if pixels.ndim == 3:
        cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB, dst=pixels)
    # The turn is Pillow's, which finds it in more formats than OpenCV, so that sizes and PIL images agree.
    try:
        orientation = _probe(io.BytesIO(data), path).orientation
    except (ValueError, ImportError):  # a format that only OpenCV knows
        orientation = 1
    if orientation in _QUARTER_TURNS:
        pixels = pixels.swapaxes(0, 1)
    return np.flip(pixels, _MIRRORED_AXES[orientation])


@contextmanager
def without_warnings() -> Iterator[None]:
    """Threads take turns, since two that overlapped would leave warnings switched off for good."""
    with _warnings_lock, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def _new_warnings_lock() -> None:
    global _warnings_lock
    _warnings_lock = threading.RLock()


if hasattr(os, "register_at_fork"):  # a loader's worker may be forked while another thread holds the lock
    os.register_at_fork(after_in_child=_new_warnings_lock)


def _open(path: Path) -> BinaryIO:
    try:
        if path.suffix.lower() != ".json":
            return path.open("rb")
        document = msgspec.json.decode(path.read_text(encoding="utf-8-sig"), type=_LabelMeFile)
    except FileNotFoundError:
        raise FileNotFoundError(f"The image {path} is not there. Say where images are with images=FOLDER.") from None
    return io.BytesIO(base64.b64decode(document.imageData))


def _probe(file: BinaryIO, path: PathLike) -> ImageInfo:
    from PIL import Image

    with without_warnings():  # Pillow remarks on odd tags and on large sizes
        is_tiff = file.read(2) in (b"II", b"MM")
        file.seek(0)
        if is_tiff:
            return _probe_tiff(file, path)
        try:
            image = Image.open(file)
            # Pillow opens 16-bit colour as plain RGB, and only the decoder's arguments tell.
            is_deep = image.mode.startswith(("I", "F")) or any(";16B" in str(tile[3]) for tile in image.tile)
            orientation = _orientation(image, file)
        except (OSError, Image.DecompressionBombError) as error:
            raise ValueError(f"The image {path} cannot be read ({error}). Replace or remove it.") from None
    width, height = image.size[::-1] if orientation in _QUARTER_TURNS else image.size
    return ImageInfo(width, height, orientation, is_deep, is_raster=False)


def _orientation(image: Any, file: BinaryIO) -> int:
    if image.format == "PNG" and not _EXIF_KEYS & image.info.keys():
        # Pillow would decode all the pixels, to look for EXIF behind them.
        file.seek(max(file.seek(0, io.SEEK_END) - _MAX_EXIF_BYTES, 0))
        if b"eXIf" not in file.read():
            return 1
    orientation = image.getexif().get(_EXIF_ORIENTATION)
    return int(orientation) if orientation in range(1, 9) else 1


def _probe_tiff(file: BinaryIO, path: PathLike) -> ImageInfo:
    from PIL import Image, TiffImagePlugin

    try:
        image = TiffImagePlugin.TiffImageFile(file)
    except (OSError, SyntaxError, ValueError):  # bands or a type that Pillow has no mode for
        from .rasters import open_dataset

        with open_dataset(path) as dataset:
            return ImageInfo(dataset.width, dataset.height, 1, dataset.dtypes[0] != "uint8", is_raster=True)
    tags = image.tag_v2
    is_deep = max(tags.get(TiffImagePlugin.BITSPERSAMPLE, [1])) > 8
    is_geotiff = not _GEOTIFF_TAGS.isdisjoint(tags)
    is_huge = image.width * image.height > (Image.MAX_IMAGE_PIXELS or np.inf)
    has_extra_bands = tags.get(TiffImagePlugin.SAMPLESPERPIXEL, 1) > len(image.getbands())
    if is_geotiff or is_huge or has_extra_bands:  # rasterio takes no notice of an orientation
        width = tags[TiffImagePlugin.IMAGEWIDTH]
        height = tags[TiffImagePlugin.IMAGELENGTH]
        return ImageInfo(width, height, 1, is_deep, is_raster=True)
    return ImageInfo(image.width, image.height, 1, is_deep, is_raster=False)  # Pillow turns a TIFF itself
