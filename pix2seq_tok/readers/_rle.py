"""COCO's run-length encoding of masks (RLE). Runs go down the columns, and start with the background."""

from typing import Any, NamedTuple

import msgspec
import numpy as np
import shapely

from .._base.checks import Ints
from ..columns import Objects

Rle = dict[str, Any]  # as pycocotools takes it: "size" is the height and the width, and "counts" the packed runs
Size = tuple[float, float]  # an image's width and height

MAX_PIXELS = 2**31
_MAX_COORDINATE = 1e6  # pycocotools walks along each edge, and takes memory for every step
_MAX_CHARACTERS_A_RUN = 8


class Patch(NamedTuple):
    """A part of a mask, with the position of its top left corner in the image."""

    pixels: Any  # (H, W) bool
    x: int
    y: int


class _Written(msgspec.Struct):
    size: tuple[int, int]
    counts: str | list[int]


def checked(mask: bytes | Rle, size: Size | None = None) -> Rle:
    """A mask, given as JSON or a dict, in the form that is safe to pass to pycocotools."""
    written, runs = _parse(mask, size)
    if isinstance(written.counts, str):
        return {"size": list(written.size), "counts": written.counts}
    return _packed(runs.tolist(), *written.size)


def patch_of(mask: bytes | Rle, size: Size | None = None) -> Patch:
    """The pixels in the mask's box. pycocotools would fill an array of the whole image's size."""
    written, runs = _parse(mask, size)
    height = written.size[0]
    spans = np.cumsum(runs)[: len(runs) // 2 * 2].reshape(-1, 2)  # (runs of foreground, start and stop)
    spans = spans[spans[:, 1] > spans[:, 0]]
    if not len(spans):
        return Patch(np.zeros((0, 0), bool), 0, 0)
    left = int(spans[0, 0] // height)
    right = int(-(-spans[-1, 1] // height))
    lengths = np.diff(spans.ravel(), prepend=left * height, append=right * height)
    columns = np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(-1, height)
    top, bottom = np.flatnonzero(columns.any(axis=0))[[0, -1]].tolist()
    return Patch(columns[:, top : bottom + 1].T, left, top)


def from_patches(patches: list[Patch], size: Size) -> Rle:
    """The union of the patches, cut to the image."""
    from pycocotools import mask

    height, width = mask_shape(size)
    if height * width > MAX_PIXELS:
        raise ValueError(f"its image is {width}x{height}, and a mask can have up to 2**31 pixels.")
    whole = np.zeros((height, width), np.uint8, order="F")
    for pixels, x, y in patches:
        rows, columns = np.argwhere(pixels).T + np.array([[y], [x]])
        inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
        whole[rows[inside], columns[inside]] = 1
    return _as_text(mask.encode(whole))


def run_length_masks(objects: Objects) -> list[Rle | None]:
    """Each object's mask as pycocotools takes it: its own runs, or else its polygon less its holes, or else None."""
    size = objects.width, objects.height
    written = objects.column("rle_masks").values if "rle_masks" in objects.column_types else [b""] * len(objects)
    masks: list[Rle | None] = []
    for index, own in enumerate(written):
        if own:
            masks.append(checked(own, size))
        elif objects.polygons is None or not objects.polygons[index]:
            masks.append(None)
        elif objects.holes is not None and objects.holes[index]:
            masks.append(rle_of_shape(objects.column("polygons").take(np.array([index])).shapes()[0], size))
        else:
            masks.append(_from_rings(objects.polygons[index], size))
    return masks


def rle_of_shape(shape: Any, size: Size) -> Rle:
    """The mask of a shapely geometry that may have holes. No array of the image's size is made."""
    from pycocotools import mask

    parts = [_from_rings([], size)]
    for part in shapely.get_parts(shapely.get_parts(shape)):
        if not part.area:
            continue
        outline, *holes = map(shapely.get_coordinates, shapely.get_rings(part))
        hole_runs = _unpacked(_from_rings(holes, size)["counts"]).tolist()
        outside_holes = _packed([0, *hole_runs] if hole_runs[0] else hole_runs[1:], *mask_shape(size))
        parts.append(mask.merge([_from_rings([outline], size), outside_holes], intersect=True))
    return _as_text(mask.merge(parts))


def mask_shape(size: Size) -> tuple[int, int]:
    """The height and width of an image's masks."""
    return max(round(size[1]), 1), max(round(size[0]), 1)


def _from_rings(rings: Any, size: Size) -> Rle:
    from pycocotools import mask

    if any(np.abs(ring).max() >= _MAX_COORDINATE for ring in rings):
        raise ValueError(f"a ring has a coordinate of {_MAX_COORDINATE:,.0f} or more. Correct or remove it.")
    flat_rings = [ring.ravel().tolist() for ring in rings] or [[0.0] * 6]
    return _as_text(mask.merge(mask.frPyObjects(flat_rings, *mask_shape(size))))


def _parse(mask: bytes | Rle, size: Size | None) -> tuple[_Written, Ints]:
    """pycocotools checks nothing: it hangs on runs that do not fill the image, and scores another size as -1."""
    document = msgspec.json.decode(mask) if isinstance(mask, bytes) else _as_text(mask)
    written = msgspec.convert(document, _Written, strict=False)
    height, width = written.size
    if min(height, width) < 1 or height * width > MAX_PIXELS:
        raise ValueError(f"its mask's size {list(written.size)} must be a height and a width, of up to 2**31 pixels.")
    if size and written.size != mask_shape(size):
        raise ValueError(f"its mask is {width}x{height} and its image {size[0]:g}x{size[1]:g}. Correct the size.")
    runs = _unpacked(written.counts).tolist() if isinstance(written.counts, str) else written.counts
    if sum(runs) != height * width or min(runs) < 0:
        raise ValueError("its mask's run lengths do not add up to its size. Export it again.")
    return written, np.array(runs, np.int64)


def _as_text(mask: Any) -> Rle:
    """pycocotools gives the packed runs as bytes."""
    counts = mask.get("counts")
    return {**mask, "counts": counts.decode() if isinstance(counts, bytes) else counts}


def _packed(runs: list[int], height: int, width: int) -> Rle:
    from pycocotools import mask

    return _as_text(mask.frPyObjects({"size": [height, width], "counts": runs}, height, width))


def _unpacked(counts: str) -> Ints:
    """A run takes five bits a character, lowest first. From the fourth on, it is added to the run two before.

    A text that ends within a run, or has one that no image is large enough for, gives no runs.
    """
    codes = np.frombuffer(counts.encode(), np.uint8).astype(np.int64) - ord("0")
    ends = np.flatnonzero(codes & 32 == 0)  # the sixth bit says that more characters follow
    lengths = np.diff(ends, prepend=-1)
    if not len(ends) or ends[-1] != len(codes) - 1 or lengths.max() > _MAX_CHARACTERS_A_RUN:
        return np.zeros(0, np.int64)
    starts = ends + 1 - lengths
    bits = (codes & 31) << 5 * (np.arange(len(codes)) - starts.repeat(lengths))
    signs = codes[ends] >> 4 & 1
    runs: Ints = np.add.reduceat(bits, starts) - (signs << 5 * lengths)
    runs[1::2] = runs[1::2].cumsum()
    runs[2::2] = runs[2::2].cumsum()
    return runs
