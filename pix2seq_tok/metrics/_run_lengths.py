"""Segmentations as pycocotools' run-length masks."""

from typing import Any

import shapely

from .._base.run_lengths import unpacked

Mask = dict[str, Any]

_FARTHEST = 1e6  # pixels: pycocotools walks along each edge, and takes memory for every step


def as_mask(segmentation: Any, height: int, width: int) -> Mask:
    """From rings or runs. pycocotools hangs on runs that do not fill the image, and scores another size as -1."""
    from pycocotools import mask

    if not isinstance(segmentation, dict):
        rings = [ring for ring in segmentation if len(ring) >= 6] or [[0.0] * 6]
        if any(len(ring) % 2 or not max(map(abs, ring)) < _FARTHEST for ring in rings):
            raise ValueError(f"a ring is not pairs of x, y below {_FARTHEST:,.0f}. Mend or remove it.")
        return dict(mask.merge(mask.frPyObjects(rings, height, width)))
    size, counts = list(segmentation["size"]), segmentation["counts"]
    if size != [height, width]:
        raise ValueError(f"a mask has the size {size}, but its image's height and width are {[height, width]}.")
    runs = counts if isinstance(counts, list) else unpacked(counts)
    if sum(runs) != height * width or min(runs) < 0:
        raise ValueError("a mask's counts do not add up to its size. Write it with pycocotools.mask.encode.")
    return dict(mask.frPyObjects(segmentation, height, width)) if isinstance(counts, list) else segmentation


def with_holes(shape: Any, height: int, width: int) -> Mask:
    """The mask of a shapely geometry, ready for JSON. No array of the image's size is made."""
    from pycocotools import mask

    parts = [as_mask([], height, width)]
    for part in shapely.get_parts(shapely.get_parts(shape)):
        if part.area:
            outline, *holes = (shapely.get_coordinates(ring).ravel().tolist() for ring in shapely.get_rings(part))
            runs = unpacked(as_mask(holes, height, width)["counts"].decode())
            inverse = {"size": [height, width], "counts": [0, *runs] if runs[0] else runs[1:]}
            parts.append(mask.merge([as_mask([outline], height, width), as_mask(inverse, height, width)], True))
    return {"size": [height, width], "counts": mask.merge(parts)["counts"].decode()}
