"""Pix2Poly's sample: the vertices of an image's outlines, the matrix that joins them, and two masks."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from .._base.checks import check_int
from ..columns import Objects
from ..permutation import MAX_SIZE, from_polygons
from ..tokenizer import Tokenizer


class VertexTargets:
    """Makes the targets. The vertices are put in order here, with the matrix, and are then written as they are."""

    def __init__(self, tok: Tokenizer, size: int, options: Mapping[str, Any]) -> None:
        if [field.column for field in (*tok.prompt, *tok.layout) if field.column] != ["points"] or tok.single:
            raise ValueError("A permutation needs a tokenizer of points alone, such as presets.pix2poly().")
        self.tok = tok
        self.size = check_int("permutation", size, 3, MAX_SIZE)
        self.order = options.get("order", "random")

        full = Objects(points=np.zeros((self.size, 2)), width=1, height=1)
        length = len(tok.encode_prompts([None]).ids[0]) + len(tok.encode(full).ids) - 1  # BOS is in both
        limits: dict[str, Any] = {name: options.get(name) for name in ("max_objects", "max_tokens")}
        if tok.encode(full, **limits).dropped:
            raise ValueError(f"max_objects or max_tokens would cut rings of {size} vertices. Lower `permutation`.")
        self.options = {"padding": length, **options, "order": "given"}

    def of(self, objects: Objects, seed: int) -> tuple[Objects, dict[str, NDArray[np.float32]]]:
        """The vertices, and the arrays that go with them."""
        vertices, matrix = from_polygons(objects, size=self.size)
        points = vertices.column("points").clamped(objects.width, objects.height).values  # so that none is dropped
        vertices = vertices.replace(points=points)
        order = np.arange(self.size)
        order[: len(vertices)] = self.tok.encode(vertices, seed=seed, order=self.order).index

        width = round(objects.width)
        height = round(objects.height)
        corners = np.zeros((1, height, width), np.float32)
        columns, rows = np.minimum(points.astype(np.int64), (width - 1, height - 1)).T
        corners[0, rows, columns] = 1
        extras = {
            "permutation": matrix[np.ix_(order, order)],
            "masks": _filled(objects, width, height)[None],
            "corner_masks": corners,
        }
        return vertices[order[: len(vertices)]], extras


def _filled(objects: Objects, width: int, height: int) -> NDArray[np.float32]:
    """(height, width): 1 where a pixel's centre lies in an object."""
    mask = np.zeros((height, width), np.float32)
    if objects.polygons is None:
        return mask
    polygons = objects.column("polygons")
    for shape, (x1, y1, x2, y2) in zip(polygons.shapes(), polygons.extents().clip(0), strict=True):
        window = mask[int(y1) : int(y2) + 1, int(x1) : int(x2) + 1]
        rows, columns = np.indices(window.shape)
        shapely.prepare(shape)
        window[shapely.contains_xy(shape, columns + int(x1) + 0.5, rows + int(y1) + 0.5)] = 1
    return mask
