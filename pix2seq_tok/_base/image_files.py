"""What an image file holds: its header through Pillow, and its pixels through OpenCV. Both load only when called."""

import base64
import io
import warnings
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from .files import PathLike

TIFF_SUFFIXES = (".tif", ".tiff")

_EXIF_ORIENTATION = 0x0112
_QUARTER_TURNS = (5, 6, 7, 8)  # the orientations that swap width and height
_GEOTIFF_TAGS = {33550, 33922, 34264, 34735, 42113}  # pixel scale, tie points, matrix, keys, no data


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
    from PIL import Image

    with _open(Path(path)) as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Pillow remarks on odd tags and on large sizes
        is_tiff = file.read(2) in (b"II", b"MM")
        file.seek(0)
        if is_tiff:
            return _probe_tiff(file, path)
        try:
            image = Image.open(file)
            # Pillow opens 16-bit colour as plain RGB, and only the decoder's arguments tell.
            is_deep = image.mode.startswith(("I", "F")) or any(";16B" in str(tile[3]) for tile in image.tile)
            orientation = _orientation(image)
        except (OSError, Image.DecompressionBombError) as error:
            raise ValueError(f"The image {path} cannot be read ({error}). Replace or remove it.") from None
    width, height = image.size[::-1] if orientation in _QUARTER_TURNS else image.size
    return ImageInfo(width, height, orientation, is_deep, is_raster=False)


def decode(path: PathLike) -> NDArray[Any]:
    """A file's own values, turned as EXIF says: (H, W) for grey and (H, W, 3) for RGB."""
    import cv2

    with _open(Path(path)) as file:
        data = np.frombuffer(file.read(), np.uint8)
    pixels = cv2.imdecode(data, cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH) if len(data) else None
    if pixels is None:
        raise ValueError(f"The image {path} is corrupt, cut short or of an unknown kind. Replace or remove it.")
    return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB, dst=pixels)


def _open(path: Path) -> BinaryIO:
    try:
        if path.suffix.lower() != ".json":
            return path.open("rb")
        document = msgspec.json.decode(path.read_text(encoding="utf-8-sig"), type=_LabelMeFile)
    except FileNotFoundError:
        raise FileNotFoundError(f"The image {path} is not there. Say where images are with images=FOLDER.") from None
    return io.BytesIO(base64.b64decode(document.imageData))


def _orientation(image: Any) -> int:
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
