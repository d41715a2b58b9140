"""Learning from crops of large images."""

from typing import Any

import numpy as np

from .. import tiling
from ..geo import Scaling
from ..readers import Annotations
from ._data import FEWEST, capped, divide, hold_out

_PLENTY = 1000  # crops; with fewer, those in between are used too


def divide_crops(
    training: Annotations, validation: Annotations | None, seed: int, tile: int | None, scaling: Scaling | None
) -> tuple[Annotations, Annotations, str]:
    """As `divide`, with the images scaled and cut. Of a few large images, places are held out."""

    def cut(images: Annotations, overlap: int = 0) -> Annotations:
        return tiling.crops(images, tile=tile, overlap=overlap, scaling=scaling)

    training, validation, origin = divide(training, validation, seed)
    if not tile:
        return (cut(training), cut(validation), origin) if scaling else (training, validation, origin)
    learnt = apart = cut(training)
    if len(apart) < _PLENTY:
        learnt = cut(training, tile // 2)
    if validation is not training:
        checked = cut(validation)
    elif len(apart) < FEWEST:
        checked = apart
    else:
        checked = hold_out(apart, seed)[1]
        learnt, origin = learnt[_clear_of(learnt, checked, tile)], "held out at random, which no other crop overlaps"
    return learnt, capped(checked, seed), origin


def _clear_of(crops: Annotations, others: Annotations, tile: int) -> Any:
    def places(dataset: Annotations) -> tuple[Any, Any]:
        parts = np.array([str(name).rsplit("_", 2) for name in dataset.image_ids])
        return parts[:, 0], parts[:, 1:].astype(int)

    (images, corners), clear = places(crops), np.ones(len(crops), bool)
    for image, corner in zip(*places(others), strict=True):
        clear &= (images != image) | (np.abs(corners - corner) >= tile).any(axis=1)
    return clear
