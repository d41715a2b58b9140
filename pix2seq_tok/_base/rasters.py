"""GeoTIFFs and other rasters that are too large, too deep or have too many bands to be read as a photograph."""

import os
import threading
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .extras import needs
from .files import PathLike

SUFFIXES = (".tif", ".tiff")
_GEO_TAGS = {33550, 33922, 34264, 34735}  # pixel scale, tie points, matrix, keys
_CACHE = 128 * 2**20  # GDAL would otherwise keep blocks until they fill a twentieth of the machine's memory
_PERCENTILES = (1, 99)
_SAMPLED_FILES, _SAMPLED_SIDE, _PATCH = 32, 8, 128


def is_raster(path: PathLike, *, or_deep: bool = True) -> bool:
    """Whether the file is a TIFF with a georeference, many bands, very many pixels or, with `or_deep`, over 8 bits."""
    from PIL import Image as Pillow
    from PIL import TiffImagePlugin

    path = Path(path)
    if path.suffix.lower() not in SUFFIXES or not path.is_file():
        return False
    with path.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if file.read(2) not in (b"II", b"MM"):
            return False
        file.seek(0)
        try:
            image = TiffImagePlugin.TiffImageFile(file)
        except (OSError, SyntaxError, ValueError):
            return True
        tags = image.tag_v2
        return bool(
            _GEO_TAGS & set(tags)
            or path.with_suffix(".tfw").exists()
            or image.width * image.height > (Pillow.MAX_IMAGE_PIXELS or np.inf)
            or tags.get(TiffImagePlugin.SAMPLESPERPIXEL, 1) > len(image.getbands())
            or (or_deep and max(tags.get(TiffImagePlugin.BITSPERSAMPLE, [1])) > 8)
        )


def needs_rasterio(path: Path) -> bool:
    """For code that reads any image, and reads what it can without the `geo` extra."""
    if not is_raster(path, or_deep=False):
        return False
    if not (installed := find_spec("rasterio") is not None):
        warnings.warn(
            'GeoTIFFs are read as photographs, so deep ones look dark. To scale them: pip install "pix2seq-tok[geo]"',
            stacklevel=1,
        )
    return installed


def read_raster(path: Path) -> NDArray[Any]:
    """All of it, scaled by its own values: uint8, or float32 in [0, 1] if it is deeper."""
    raster = Raster(path)
    return np.asarray(raster) if _kept_open(path).dtypes[0] == "uint8" else raster._levels(slice(None))


def open_dataset(path: PathLike) -> Any:
    """rasterio's reader of a TIFF on disk."""
    with needs("geo"):
        import rasterio

    if not Path(path).is_file():
        raise FileNotFoundError(f"The image {path} is not there.")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
            # One driver: others, such as VRT, would follow whatever paths and addresses the file names.
            return rasterio.open(Path(path).absolute(), driver="GTiff")
    except rasterio.errors.RasterioIOError as error:
        raise _unreadable(path, error) from None


def _unreadable(path: PathLike, error: Exception) -> ValueError:
    return ValueError(f"The image {path} is corrupt or cut short ({error.__cause__ or error}). Replace or remove it.")


def _read(dataset: Any, bands: Sequence[int], rows: range, columns: range) -> Any:
    """A masked (bands, H, W) array."""
    import rasterio

    window = ((rows.start, rows.start + len(rows)), (columns.start, columns.start + len(columns)))
    try:
        with rasterio.Env(GDAL_CACHEMAX=_CACHE):
            pixels = dataset.read(list(bands), window=window)
    except rasterio.errors.RasterioIOError as error:
        raise _unreadable(dataset.name, error) from None
    empty = ~np.isfinite(pixels)
    if dataset.nodata is not None:  # in every band: pure red is no gap where 0 marks one
        empty |= (pixels == dataset.nodata).all(axis=0)
    return np.ma.masked_array(pixels, empty)


@dataclass(frozen=True)
class Scaling:
    """Which of a raster's `bands`, counted from 1, are red, green and blue, and the values that are black and white.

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
    def of(cls, paths: Iterable[PathLike], *, bands: Sequence[int] | None = None) -> "Scaling | None":
        """One scaling for all the rasters among `paths`, or None if they are all ordinary images.

        Without `bands`: those that the file marks as red, green and blue, else the first three, else the first.
        8-bit values stay as they are. Others run from each band's 1st to its 99th percentile, in patches
        spread evenly over the files, without the pixels that hold no data.
        """
        rasters = [path for path in dict.fromkeys(paths) if is_raster(path)]
        if not rasters:
            if bands:
                raise ValueError("Bands were chosen, but no image is a GeoTIFF or has many bands. Leave them out.")
            return None
        with open_dataset(rasters[0]) as first:
            bands, depth = bands or _colour_bands(first), first.dtypes[0]
        plain = cls(bands, [0] * len(bands), [255] * len(bands))
        samples = []
        for path in rasters[:: -(-len(rasters) // _SAMPLED_FILES)]:
            with open_dataset(path) as dataset:
                plain._check(dataset)
                if (dataset.dtypes[0] == "uint8") != (depth == "uint8"):
                    raise ValueError(
                        f"{rasters[0]} holds {depth} and {path} {dataset.dtypes[0]}, so no one scaling fits both. "
                        "Convert them to one type."
                    )
                if depth != "uint8":
                    samples += [patch.reshape(len(bands), -1) for patch in _patches(dataset, bands)]
        if depth == "uint8":
            return plain
        low, high = zip(*(_limits(band.compressed()) for band in np.ma.hstack(samples)), strict=True)
        return cls(bands, low, high)

    def applied(self, pixels: NDArray[Any]) -> NDArray[np.float32]:
        """An (H, W) or (H, W, bands) array of a raster's own values as (H, W, 3) RGB from 0 to 1."""
        bands = np.atleast_3d(pixels).transpose(2, 0, 1)
        if max(self.bands) > len(bands):
            raise ValueError(f"The scaling reads band {max(self.bands)}, and the image has shape {pixels.shape}.")
        return self._levels(np.ma.masked_invalid(bands[np.subtract(self.bands, 1)]))

    def _levels(self, bands: Any) -> NDArray[np.float32]:
        low, high = np.array([self.low, self.high], np.float32)[..., None, None]
        with np.errstate(over="ignore", invalid="ignore"):  # no data is often the largest float
            levels = np.clip((bands.data.astype(np.float32) - low) / (high - low), 0, 1)
        levels[bands.mask] = 0
        return np.array(np.broadcast_to(levels, (3, *levels.shape[1:])).transpose(1, 2, 0), order="C")

    def __str__(self) -> str:
        names = ("red", "green", "blue") if len(self.bands) == 3 else ("grey",)
        rows = zip(names, self.bands, self.low, self.high, strict=True)
        return "; ".join(f"{name}: band {band} from {low:g} to {high:g}" for name, band, low, high in rows)

    def _check(self, dataset: Any) -> None:
        if max(self.bands) > dataset.count:
            raise ValueError(
                f"{dataset.name} has no band {max(self.bands)}, only {dataset.count}. Use rasters with the same "
                "bands throughout, or choose other bands."
            )


def _colour_bands(dataset: Any) -> list[int]:
    for names in ([colour.name for colour in dataset.colorinterp], [str(d).lower() for d in dataset.descriptions]):
        if {"red", "green", "blue"} <= set(names):
            return [names.index(colour) + 1 for colour in ("red", "green", "blue")]
    return [1, 2, 3] if dataset.count >= 3 else [1]


def _patches(dataset: Any, bands: Sequence[int]) -> Iterator[Any]:
    def spans(size: int) -> list[range]:
        starts = range(0, size, max(_PATCH, -(-size // _SAMPLED_SIDE)))
        return [range(start, min(start + _PATCH, size)) for start in starts]

    return (_read(dataset, bands, rows, columns) for rows in spans(dataset.height) for columns in spans(dataset.width))


def _limits(values: NDArray[Any]) -> tuple[float, float]:
    if not len(values):
        return 0, 1
    low, high = np.percentile(values, _PERCENTILES)
    if low == high:  # a few things on an even ground
        low, high = float(values.min()), float(values.max())
    return (low, high) if low < high else (min(low, 0), max(high, 0) or 1)


class Raster:
    """A TIFF that slices like an (H, W, 3) uint8 RGB array and reads only what is asked for: `raster[:224, :224]`.

    Without a `scaling` it gets `Scaling.of([path])`. Pixels that hold no data are black.
    """

    dtype, ndim = np.dtype(np.uint8), 3

    def __init__(self, path: PathLike, scaling: Scaling | None = None) -> None:
        self.path = Path(path)
        with open_dataset(path) as dataset:
            self.shape = (dataset.height, dataset.width, 3)
            if not (scaling := scaling or Scaling.of([path])):
                raise ValueError(f"{path} is an ordinary image. Read it with open_image, or pass a scaling.")
            scaling._check(dataset)
            eight_bits = set(zip(scaling.low, scaling.high, strict=True)) == {(0, 255)}
            if eight_bits and dataset.dtypes[0] != "uint8":
                raise ValueError(
                    f"{path} holds {dataset.dtypes[0]}, but the scaling is for 8-bit images, and would turn it white "
                    "or black. Convert it to 8 bits as those were, or train on rasters like it."
                )
            if dataset.dtypes[0] == "uint8" and max(scaling.high) > 255:
                raise ValueError(
                    f"{path} holds 8 bits, but the scaling is for deeper rasters ({scaling}), and would turn it "
                    "dark. Use the raster at its full depth, or train on rasters like it."
                )
            self._palette = None
            if dataset.colorinterp[0].name == "palette":
                colours = dataset.colormap(1)
                self._palette = np.array([colours[i][:3] for i in range(len(colours))], np.float32) / 255
        self.scaling = scaling

    def __getitem__(self, key: slice | tuple[slice, ...]) -> NDArray[np.uint8]:
        levels = self._levels(key)
        levels *= 255
        return np.rint(levels, out=levels).astype(np.uint8)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        pixels = np.empty(self.shape, np.uint8)
        for top in range(0, len(pixels), 512):  # so that the floats on the way stay small
            pixels[top : top + 512] = self[top : top + 512]
        return np.asarray(pixels, dtype)

    def __repr__(self) -> str:
        return f"Raster({self.path.name}, {self.shape[1]}x{self.shape[0]}; {self.scaling})"

    def _levels(self, key: slice | tuple[slice, ...]) -> NDArray[np.float32]:
        spans = (*(key if isinstance(key, tuple) else (key,)), slice(None))
        if len(spans) > 3 or not all(isinstance(span, slice) and span.step in (None, 1) for span in spans):
            raise IndexError(f"A raster is read by windows, as raster[top:bottom, left:right]; got {key!r}.")
        pixels = _read(_kept_open(self.path), self.scaling.bands, *(range(self.shape[i])[spans[i]] for i in (0, 1)))
        if self._palette is not None:
            return np.asarray(self._palette[pixels.data[0]])
        return self.scaling._levels(pixels)


def _kept_open(path: Path) -> Any:
    """Closing a file drops its decoded blocks, which the next window needs. Forked workers cannot share one."""
    state = path.stat()
    return _open_once(path.absolute(), state.st_mtime_ns, state.st_size, os.getpid(), threading.get_ident())


@lru_cache(maxsize=8)
def _open_once(path: Path, *_: int) -> Any:
    return open_dataset(path)
