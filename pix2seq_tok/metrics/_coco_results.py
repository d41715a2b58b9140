"""Checking COCO results against their dataset."""

from collections.abc import Sequence
from typing import Annotated

import msgspec

from ..columns._annotations import Annotations, plain_id
from ._coco_ap import Record


class _Mask(msgspec.Struct):
    size: Annotated[list[int], msgspec.Meta(min_length=2, max_length=2)]
    counts: str | list[int]


class _Result(msgspec.Struct, omit_defaults=True):
    image_id: int | float | str
    category_id: int | float | str
    score: float | None = None
    bbox: Annotated[list[float], msgspec.Meta(min_length=4, max_length=4)] | None = None
    keypoints: list[float] | None = None
    segmentation: list[list[float]] | _Mask | None = None


def checked(annotations: Annotations, results: Sequence[Record]) -> list[Record]:
    """Copies in which an image's id is its row, and a category's is its label."""
    try:
        found: list[Record] = msgspec.to_builtins(msgspec.convert(results, list[_Result], strict=False))
    except msgspec.ValidationError as error:
        raise ValueError(f"These are not COCO results: {error}.") from None
    tables = {
        "image_id": {plain_id(image_id): row for row, image_id in enumerate(annotations.image_ids)},
        "category_id": {category_id: label for label, category_id in enumerate(annotations.category_ids)},
    }
    for number, result in enumerate(found):
        for key, table in tables.items():
            if plain_id(result[key]) not in table:
                raise ValueError(f"result {number} has the {key} {result[key]!r}, which the ground truth does not.")
            result[key] = table[plain_id(result[key])]
    return found
