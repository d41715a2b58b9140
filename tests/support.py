"""Layouts and random objects that many tests share."""

import importlib.util
import sys
from pathlib import Path

import numpy as np

from pix2seq_tok import Box, Keypoints, Label, Marker, Objects, Point, Polygon, Tokenizer, columns

ROOT = Path(__file__).parents[1]

LAYOUTS = {
    "points": [Point()],
    "points yx": [Point("yx"), Label()],
    "boxes": [Box(), Label()],
    "label first": [Label(), Box("yxyx")],
    "xywh": [Marker("object"), Box("xywh")],
    "cxcywh": [Box("cxcywh"), Label()],
    "pose": [Box(), Keypoints(3), Label()],
    "polygons": [Polygon()],
    "labelled polygons": [Polygon(order="yx", separators=2, end=False), Label()],
    "quads": [Polygon(vertices=4), Label()],
    "everything": [Label(), Polygon(), Marker("then"), Keypoints(3, "yx"), Box(), Point()],
}


def tokenizer(name, bins=50, **settings):
    return Tokenizer(LAYOUTS[name], bins=bins, num_classes=4, **settings)


def random_objects(seed, count=None, quads=False, margin=0.0):
    """Every column. With `margin`, coordinates reach outside the image by that part of its size."""
    rng = np.random.default_rng(seed)
    size = rng.integers(20, 700, 2)
    count = rng.integers(0, 7) if count is None else count

    def xy(*shape):
        return rng.uniform(-margin, 1 + margin, (*shape, 2)) * size

    def rings():
        return [xy(4)] if quads else [xy(rng.integers(3, 8)) for _ in range(rng.integers(1, 4))]

    return Objects(
        width=size[0],
        height=size[1],
        boxes=np.sort(xy(count, 2), axis=1).reshape(-1, 4),
        points=xy(count),
        keypoints=xy(count, 3),
        visibility=rng.integers(0, 3, (count, 3)),
        polygons=[rings() for _ in range(count)],
        labels=rng.integers(0, 4, count),
    )


def load_module(path):
    """A script that is not in a package. Its neighbours can be imported while it loads."""
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(path.parent))
    try:
        spec.loader.exec_module(module)
    finally:
        sys.path.pop(0)
    return module


def every_column(seed, count=None):
    """As `random_objects`, with rotated boxes, lines, outlines with holes, and two further columns."""
    objects, rng = random_objects(seed, count), np.random.default_rng([seed, 1])
    count, size = len(objects), np.array([objects.width, objects.height])
    centres, reach = rng.uniform(0.3, 0.7, (count, 2)) * size, size.min() * 0.25

    def star(centre, least, most):
        angles = np.linspace(0, 2 * np.pi, rng.integers(5, 9), endpoint=False)
        return centre + rng.uniform(least, most, (len(angles), 1)) * reach * np.c_[np.cos(angles), np.sin(angles)]

    return objects.replace(
        rotated_boxes=np.c_[centres, rng.uniform(0.2, 1.5, (count, 2)) * reach, rng.uniform(-7, 7, count)],
        polylines=[rng.uniform(0, 1, (rng.integers(2, 7), 2)) * size for _ in centres],
        polygons=[[star(centre, 0.7, 1)] for centre in centres],
        holes=[[star(centre, 0.2, 0.4)] * rng.integers(0, 2) for centre in centres],
        colour=columns.Categories(rng.integers(0, 12, count)),
        track_ids=columns.TrackIds(rng.integers(-1, 99, count)),
    )
