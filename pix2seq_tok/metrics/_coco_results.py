"""Checking COCO results against their dataset."""

from collections.abc import Sequence
from math import isfinite
from typing import Annotated, Any

import msgspec

from ..columns._annotations import Annotations, plain_id
from ..columns._store import second_name
from ._records import Record, further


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
    polygons: list[list[float]] | None = None
    holes: list[list[float]] | None = None
    text: Any = None


def checked(annotations: Annotations, results: Sequence[Record]) -> list[Record]:
    """Copies in which an image's id is its row, and a category's is its label."""
    try:
        plain = msgspec.to_builtins(results, enc_hook=_plain, builtin_types=(bytes,))
        for result in plain if isinstance(plain, list | tuple) else ():
            shape = result.get("segmentation") if isinstance(result, dict) else None
            if isinstance(shape, dict) and isinstance(shape.get("counts"), bytes):  # as pycocotools returns them
                shape["counts"] = shape["counts"].decode()
        found: list[Record] = msgspec.to_builtins(msgspec.convert(plain, list[_Result], strict=False))
    except (msgspec.ValidationError, TypeError) as error:
        raise ValueError(f"These are not COCO results: {error}.") from None
    names = further(annotations)
    names += [
        second_name(name, kind) for name, kind in annotations._schema.items() if name in names and kind.second_name
    ]
    tables = {
        "image_id": {plain_id(image_id): row for row, image_id in enumerate(annotations.image_ids)},
        "category_id": {plain_id(category_id): label for label, category_id in enumerate(annotations.category_ids)},
    }
    for number, result in enumerate(found):
        for key, table in tables.items():
            if plain_id(result[key]) not in table:
                raise ValueError(f"result {number} has the {key} {result[key]!r}, which the ground truth does not.")
            result[key] = table[plain_id(result[key])]
        if not all(map(isfinite, [result.get("score", 0), *result.get("bbox", ()), *result.get("keypoints", ())])):
            raise ValueError(f"result {number} holds NaN or infinity. Mend or remove it.")
        result |= {name: plain[number][name] for name in names if plain[number].get(name) is not None}
    return found


def _plain(value: Any) -> Any:
    """NumPy's and torch's numbers and arrays. Anything else is under a key that is not read, or is refused later."""
    return value.tolist() if hasattr(value, "tolist") else repr(value)
