"""GeoTIFFs and other rasters that rasterio reads window by window, and the scaling of deep images to 8 bits."""

import math
import os
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .extras import needs
from .files import PathLike
from .image_files import TIFF_SUFFIXES, probe, without_warnings

SUFFIXES = TIFF_SUFFIXES

_CACHE_BYTES = 128 * 2**20  # GDAL would otherwise keep blocks until they fill a twentieth of the machine's memory
_PERCENTILES = (1, 99)
_SAMPLED_IMAGES = 32
_PATCHES_A_SIDE = 8
_PATCH_SIZE = 128
_ROWS_AT_ONCE = 512
_NEVER_DEEP = (".jpg", ".jpeg", ".bmp", ".webp", ".mpo")


def is_raster(path: PathLike) -> bool:
    """Whether the file is a GeoTIFF, or a TIFF with many bands or very many pixels."""
    return Path(path).suffix.lower() in TIFF_SUFFIXES and Path(path).is_file() and probe(path).is_raster


def is_deep_tiff(path: PathLike) -> bool:
    """Whether the file is a TIFF of more than 8 bits, and rasterio is there to tell which of its pixels hold data."""
    is_tiff = Path(path).suffix.lower() in TIFF_SUFFIXES and Path(path).is_file()
    return is_tiff and find_spec("rasterio") is not None and probe(path).is_deep


def open_dataset(path: PathLike, driver: str = "GTiff") -> Any:
    """Open a file with one of GDAL's drivers. Left to choose, it might take VRT, and follow paths in the file."""
    with needs("geo"):
        import rasterio

    if not Path(path).is_file():
        raise FileNotFoundError(f"The image {path} is not there.")
    try:
        with without_warnings():  # that it has no georeference
            return rasterio.open(Path(path).absolute(), driver=driver)
    except rasterio.errors.RasterioIOError as error:
        raise _unreadable(path, error) from None


def rounded_to_uint8(levels: NDArray[Any]) -> NDArray[np.uint8]:
    """Turn levels from 0 to 1 into 0 to 255. The array that is passed is used up."""
    levels *= 255
    return np.ascontiguousarray(np.rint(levels, out=levels), np.uint8)


@dataclass(frozen=True)
class Scaling:
    """Which of an image's `bands`, counted from 1, are red, green and blue, and the values that are black and white.

    It is saved with `dataclasses.asdict`, and made again with `Scaling(**saved)`.

    >>> print(Scaling(bands=[5, 3, 2], low=[90, 80, 70], high=[900, 800, 700]))
    red: band 5 from 90 to 900; green: band 3 from 80 to 800; blue: band 2 from 70 to 700
    """

    bands: Sequence[int]
    low: Sequence[float]
    high: Sequence[float]

    def __post_init__(self) -> None:
        for name, kind in (("bands", int), ("low", float), ("high", float)):
            object.__setattr__(self, name, tuple(map(kind, getattr(self, name))))
        if not len(self.bands) == len(self.low) == len(self.high) in (1, 3) or min(self.bands) < 1:
            raise ValueError(f"Give one band or three, counted from 1, each with a low and a high; got {self!r}.")
        if not all(-np.inf < low < high < np.inf for low, high in zip(self.low, self.high, strict=True)):
            raise ValueError(f"Each low must be finite and below its high; got {self!r}.")

    @classmethod
    def of(cls, paths: Iterable[Any], *, bands: Sequence[int] | None = None) -> "Scaling | None":
        """Find one scaling for all the rasters and deep images of a dataset.

        8-bit values stay as they are. Deeper ones run from each band's 1st to its 99th percentile, in patches that
        are spread evenly over the images, without the pixels that hold no data.

        Args:
            paths: Image files. Arrays and PIL images may be among them.
            bands: By default, those that the first image marks as red, green and blue; else its first three; else
                its first.

        Returns:
            The scaling, or None if all are ordinary 8-bit images.

        Raises:
            ValueError: If an image lacks one of the bands, or if 8-bit rasters are mixed with deeper images.
        """
        images = [image for image in _distinct(paths) if _needs_scaling(image)]
        if not images:
            if bands:
                raise ValueError("Bands were chosen, but no image is a GeoTIFF or has many bands. Leave them out.")
            return None
        patches = []
        names_by_type: dict[str, str] = {}
        for image in images[:: math.ceil(len(images) / _SAMPLED_IMAGES)]:
            source = _Bands(image)
            bands = bands or source.colour_bands()
            names_by_type.setdefault(source.dtype, source.name)
            patches += source.patches(bands)
        assert bands
        if "uint8" not in names_by_type:
            low, high = zip(*(_limits(band.compressed()) for band in np.ma.hstack(patches)), strict=True)
            return cls(bands, low, high)
        if len(names_by_type) > 1:
            held = " and ".join(f"{name} holds {dtype}" for dtype, name in names_by_type.items())
            raise ValueError(f"{held}, so no one scaling fits both. Convert them to one type.")
        return cls(bands, [0] * len(bands), [255] * len(bands))

    @classmethod
    def of_values(cls, pixels: NDArray[Any]) -> "Scaling":
        """The scaling that stretches one (H, W, 3) array over its own values, the same for each band."""
        low, high = _limits(pixels[np.isfinite(pixels)])
        return cls((1, 2, 3), [low] * 3, [high] * 3)

    @property
    def is_for_8_bits(self) -> bool:
        """Whether it only chooses bands, and leaves their values as they are."""
        return set(self.low) == {0} and set(self.high) == {255}

    def applied(self, pixels: NDArray[Any]) -> NDArray[np.float32]:
        """Turn an (H, W) or (H, W, bands) array of an image's own values into (H, W, 3) RGB from 0 to 1."""
        return self._levels(_chosen_bands(np.atleast_3d(pixels), self.bands, "The image"))

    def __str__(self) -> str:
        names = ("red", "green", "blue") if len(self.bands) == 3 else ("grey",)
        rows = zip(names, self.bands, self.low, self.high, strict=True)
        return "; ".join(f"{name}: band {band} from {low:g} to {high:g}" for name, band, low, high in rows)

    def _levels(self, bands: Any) -> NDArray[np.float32]:
        """`bands` is a masked (1 or 3, H, W) array."""
        low = np.array(self.low, np.float32)[:, None, None]
        high = np.array(self.high, np.float32)[:, None, None]
        with np.errstate(over="ignore", invalid="ignore"):  # no data is often the largest float
            levels = np.clip((bands.data.astype(np.float32) - low) / (high - low), 0, 1)
        levels[np.ma.getmaskarray(bands)] = 0
        rgb = np.broadcast_to(levels, (3, *levels.shape[1:]))
        return np.array(rgb.transpose(1, 2, 0), order="C")


class Raster:
    """A TIFF that slices like an (H, W, 3) uint8 RGB array and reads only what is asked for: `raster[:224, :224]`.

    Pixels that hold no data are black, whether a value, an alpha band or a mask marks them.

    Args:
        path: The file.
        scaling: By default `Scaling.of([path])`.

    Raises:
        ValueError: If the scaling is for other bands or for another depth.
    """

    dtype = np.dtype(np.uint8)
    ndim = 3

    def __init__(self, path: PathLike, scaling: Scaling | None = None) -> None:
        self.path = Path(path)
        scaling = scaling or Scaling.of([path])
        if scaling is None:
            raise ValueError(f"{path} is an ordinary image. Read it with open_image, or pass a scaling.")
        self.scaling = scaling
        self._palette = None
        with open_dataset(path) as dataset:
            self.shape = (dataset.height, dataset.width, 3)
            _check_bands(scaling.bands, dataset.count, str(path))
            self._check_depth(dataset.dtypes[0])
            if dataset.colorinterp[0].name == "palette":
                colours = dataset.colormap(1)
                self._palette = np.array([colours[i][:3] for i in range(len(colours))], np.float32) / 255

    def read(self) -> NDArray[Any]:
        """Read all of it without losing a level: as uint8, or as float32 from 0 to 1 if it is deeper."""
        return np.asarray(self) if self.scaling.is_for_8_bits else self._levels(slice(None))

    def __getitem__(self, key: slice | tuple[slice, ...]) -> NDArray[np.uint8]:
        return rounded_to_uint8(self._levels(key))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        pixels = np.empty(self.shape, np.uint8)
        for top in range(0, len(pixels), _ROWS_AT_ONCE):  # so that the floats on the way stay small
            rows = slice(top, top + _ROWS_AT_ONCE)
            pixels[rows] = self[rows]
        return np.asarray(pixels, dtype)

    def __repr__(self) -> str:
        return f"Raster({self.path.name}, {self.shape[1]}x{self.shape[0]}; {self.scaling})"

    def _check_depth(self, dtype: str) -> None:
        if self.scaling.is_for_8_bits and dtype != "uint8":
            raise ValueError(
                f"{self.path} holds {dtype}, but the scaling is for 8-bit images, and would turn it white "
                "or black. Convert it to 8 bits as those were, or train on rasters like it."
            )
        if dtype == "uint8" and max(self.scaling.high) > 255:
            raise ValueError(
                f"{self.path} holds 8 bits, but the scaling is for deeper rasters ({self.scaling}), and would turn it "
                "dark. Use the raster at its full depth, or train on rasters like it."
            )

    def _levels(self, key: slice | tuple[slice, ...]) -> NDArray[np.float32]:
        spans = key if isinstance(key, tuple) else (key,)
        if len(spans) > 2 or not all(isinstance(span, slice) and span.step in (None, 1) for span in spans):
            raise IndexError(f"A raster is read by windows, as raster[top:bottom, left:right]; got {key!r}.")
        rows = range(self.shape[0])[spans[0]]
        columns = range(self.shape[1])[spans[1] if len(spans) == 2 else slice(None)]
        bands = _read_window(_kept_open(self.path), self.scaling.bands, rows, columns)
        if self._palette is None:
            return self.scaling._levels(bands)
        return np.asarray(self._palette[bands.data[0]] * ~bands.mask[0, ..., None])


class _Bands:
    """An image's own values, for `Scaling.of` to sample: a TIFF's through rasterio, and any other's from memory."""

    def __init__(self, image: Any) -> None:
        from .images import own_values

        is_file = isinstance(image, str | os.PathLike)
        self.name = str(image) if is_file else "An image"
        self._dataset: Any = None
        if is_file and (is_raster(image) or is_deep_tiff(image)):
            self._dataset = _kept_open(Path(image))
            self.dtype = self._dataset.dtypes[0]
            self.shape = (self._dataset.height, self._dataset.width, self._dataset.count)
        else:
            self._pixels = own_values(image)
            self.dtype = self._pixels.dtype.name
            self.shape = self._pixels.shape

    def colour_bands(self) -> list[int]:
        if self._dataset is not None:
            marks = [colour.name for colour in self._dataset.colorinterp]
            descriptions = [str(description).lower() for description in self._dataset.descriptions]
            for names in (marks, descriptions):
                if {"red", "green", "blue"} <= set(names):
                    return [names.index(colour) + 1 for colour in ("red", "green", "blue")]
        return [1, 2, 3] if self.shape[2] >= 3 else [1]

    def patches(self, bands: Sequence[int]) -> list[Any]:
        """Masked (bands, pixels) arrays from all over the image. One of 8 bits needs none."""
        if self._dataset is not None:
            _check_bands(bands, self.shape[2], self.name)
        if self.dtype == "uint8":
            return []
        windows = [(rows, columns) for rows in _spread(self.shape[0]) for columns in _spread(self.shape[1])]
        return [self._read(bands, rows, columns).reshape(len(bands), -1) for rows, columns in windows]

    def _read(self, bands: Sequence[int], rows: range, columns: range) -> Any:
        if self._dataset is not None:
            return _read_window(self._dataset, bands, rows, columns)
        return _chosen_bands(self._pixels[rows.start : rows.stop, columns.start : columns.stop], bands, self.name)


def _distinct(images: Iterable[Any]) -> Iterable[Any]:
    """The crops of one image all have its path."""
    paths = set()
    for image in images:
        if isinstance(image, str | os.PathLike):
            if image in paths:
                continue
            paths.add(image)
        yield image


def _needs_scaling(image: Any) -> bool:
    if isinstance(image, str | os.PathLike):
        if Path(image).suffix.lower() in _NEVER_DEEP or not Path(image).is_file():
            return False
        try:
            info = probe(image)
        except ValueError:  # too large for Pillow, or corrupt, which reading it will say
            return False
        return info.is_raster or info.is_deep
    if hasattr(image, "getbands"):
        return bool(image.mode.startswith(("I", "F")))
    return "int16" in str(getattr(image, "dtype", ""))  # floats in memory are RGB already


def _spread(size: int) -> list[range]:
    stride = max(_PATCH_SIZE, math.ceil(size / _PATCHES_A_SIDE))
    return [range(start, min(start + _PATCH_SIZE, size)) for start in range(0, size, stride)]


def _limits(values: NDArray[Any]) -> tuple[float, float]:
    """The values that become black and white."""
    if not len(values):
        return 0, 1
    low, high = np.percentile(values.astype(np.float64), _PERCENTILES)
    if low == high:  # a few things on an even ground
        low = float(values.min())
        high = float(values.max())
    return (low, high) if low < high else (min(low, 0), max(high, 0) or 1)


def _check_bands(bands: Sequence[int], count: int, name: str) -> None:
    if max(bands) > count:
        raise ValueError(
            f"{name} has no band {max(bands)}, only {count}. Use images with the same bands throughout, "
            "or choose other bands."
        )


def _chosen_bands(pixels: NDArray[Any], bands: Sequence[int], name: str) -> Any:
    """A masked (bands, H, W) array from (H, W, channels)."""
    if pixels.shape[2] == 1 and tuple(bands) == (1, 2, 3):  # a grey photograph among colour ones
        bands = (1, 1, 1)
    _check_bands(bands, pixels.shape[2], name)
    return np.ma.masked_invalid(pixels.transpose(2, 0, 1)[np.subtract(bands, 1)])


def _read_window(dataset: Any, bands: Sequence[int], rows: range, columns: range) -> Any:
    """A (bands, H, W) array, masked where GDAL finds no data in any of the bands."""
    import rasterio

    window = ((rows.start, rows.start + len(rows)), (columns.start, columns.start + len(columns)))
    try:
        with rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES):
            pixels = dataset.read(list(bands), window=window, masked=True)
    except rasterio.errors.RasterioIOError as error:
        raise _unreadable(dataset.name, error) from None
    values = np.abs(pixels.data) if pixels.dtype.kind == "c" else pixels.data  # radar is seen by its amplitude
    no_data = np.ma.getmaskarray(pixels).all(axis=0)  # pure red is no gap where 0 marks one
    return np.ma.masked_array(values, no_data | ~np.isfinite(values))


def _unreadable(path: PathLike, error: Exception) -> ValueError:
    return ValueError(f"The image {path} is corrupt or cut short ({error.__cause__ or error}). Replace or remove it.")


def _kept_open(path: Path) -> Any:
    """Closing a file drops its decoded blocks, which the next window needs. Forked workers cannot share one."""
    status = path.stat()
    return _open_once(path.absolute(), status.st_mtime_ns, status.st_size, os.getpid(), threading.get_ident())


@lru_cache(maxsize=8)
def _open_once(path: Path, *_: int) -> Any:
    return open_dataset(path)
