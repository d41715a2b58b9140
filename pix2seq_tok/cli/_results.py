"""A file of COCO results, and the options for scoring."""

import math
from collections import Counter
from pathlib import Path, PureWindowsPath
from typing import Annotated, Any

import msgspec
from typer import Option

from .._base.names import Names
from ..columns._annotations import Annotations, Id, plain_id
from ..metrics._records import Record
from ..readers._files import naming, text_of
from ..readers._shapes import box_round, corners_of, number, upright

MaxObjects = Annotated[
    int | None, Option(help="AP scores this many objects of a class an image. Default: 100, or 20 poses.", min=1)
]
Sigmas = Annotated[
    str | None, Option(help="The joints' tolerances in OKS: one, or one each. Default: the dataset's.", metavar="A,B,C")
]


class _Image(msgspec.Struct):
    id: int | float | str
    file_name: str | None = None


class _Category(msgspec.Struct):
    id: int | float | str
    name: Any = None


class _File(msgspec.Struct):
    annotations: list[dict[str, Any]]
    images: list[_Image] = []
    categories: list[_Category] = []


def read_sigmas(text: str | None) -> list[float] | None:
    try:
        return None if text is None else [float(word) for word in text.split(",")]
    except ValueError:
        raise ValueError(f"--sigmas takes numbers with commas between them, such as 0.05,0.1; got {text!r}.") from None


def read_results(path: Path, truth: Annotations) -> list[Record]:
    """A list of results, or the annotations of a whole COCO file, which may number images and classes its own way."""
    with naming(path):
        document = msgspec.json.decode(text_of(path))
        if isinstance(document, list):
            return document
        if not isinstance(document, dict) or "annotations" not in document:
            raise ValueError("expected COCO results: a list with image_id, category_id, score and bbox in each entry.")
        file = msgspec.convert(document, _File)
        results = [annotation for annotation in file.annotations if not annotation.get("iscrowd")]
        images, (categories, strangers) = _images(file, truth), _categories(file, truth)
        for result in results:
            if (name := strangers.get(_id(result.get("category_id")))) is not None:
                raise ValueError(
                    f"it has objects of the class {name!r}, and the truth does not. Rename or remove them."
                )
            for key, table in ("image_id", images), ("category_id", categories):
                if key in result:
                    result[key] = table.get(_id(result[key]), result[key])
        return _turned(results)


def _turned(results: list[Record]) -> list[Record]:
    """CVAT writes a rectangle before it is turned, and the degrees beside it. They are read as in the truth."""
    stated = [result.get("attributes") for result in results]
    degrees = [isinstance(own, dict) and own.get("rotation") for own in stated]
    for result, turn in zip(results, degrees, strict=True) if any(degrees) else ():
        x, y, w, h = msgspec.convert(result.get("bbox"), tuple[float, float, float, float], strict=False)
        angle = 0 if result.get("segmentation") else math.radians(number(turn or 0, "a rotation"))
        left, top, right, bottom = box_round(corners_of(box := (x, y, x + w, y + h), angle))
        result |= {"rotated_boxes": upright(box, angle), "bbox": [left, top, right - left, bottom - top]}
    return results


def _id(written: Any) -> Id:
    return plain_id(written) if isinstance(written, int | float | str) else repr(written)


def _images(file: _File, truth: Annotations) -> dict[Id, Id]:
    """The truth's id for each image whose file name tells which it is."""
    names = [PureWindowsPath(image.file_name or "").name for image in file.images]
    known = [path.name for path in truth.image_paths]
    ours, theirs, ids = Counter(known), Counter(names), dict(zip(known, truth.image_ids, strict=True))
    return {_id(i.id): ids[name] for i, name in zip(file.images, names, strict=True) if ours[name] == theirs[name] == 1}


def _categories(file: _File, truth: Annotations) -> tuple[dict[Id, Id], dict[Id, str]]:
    """The truth's id for each class that it has by name, and the names that it lacks. A mere number goes as it is."""
    pairs = list(zip(truth.class_names, truth.category_ids, strict=True))
    names, same = Names(truth.class_names), set(pairs)
    numbered = {i for name, i in pairs if name.isdecimal() or name == "object"}
    known, strangers = {}, {}
    for category in file.categories:
        own, name = _id(category.id), str(category.name)
        if category.name is None or (name, own) in same or name in (str(own), "object"):
            continue
        if (place := names.place(name)) >= 0:
            known[own] = truth.category_ids[place]
        elif own not in numbered:
            strangers[own] = name
    return known, strangers
