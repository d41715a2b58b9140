"""The shape of a COCO file."""

import codecs
from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import msgspec

from ..columns._annotations import plain_id
from ._attributes import count_stated
from ._files import naming

_WrittenId = int | float | str
NULL = msgspec.Raw(b"null")
_Side = Annotated[float, msgspec.Meta(ge=0)]
_FURTHER: dict[str, Any] = {
    "holes": list[list[float]],
    "points": tuple[float, float],
    "rotated_boxes": tuple[float, float, _Side, _Side, float],
    "polylines": list[tuple[float, float]],
    "polygons": list[list[float]],
}


class Image(msgspec.Struct, gc=False):
    id: _WrittenId
    file_name: str | None = None
    coco_url: str | None = None
    width: float | None = None
    height: float | None = None
    neg_category_ids: Any = None  # LVIS says which classes were looked for; COCO's AP takes it that all were
    not_exhaustive_category_ids: Any = None

    def written_path(self) -> str:
        """LVIS has only an address, which ends in the folder and the file."""
        return self.file_name or "/".join((self.coco_url or "").split("/")[-2:]) or str(plain_id(self.id))


class Category(msgspec.Struct):
    id: _WrittenId
    name: Any = None
    keypoints: list[Any] | None = None
    skeleton: list[tuple[int, int]] | None = None


class Annotation(msgspec.Struct, gc=False):
    image_id: _WrittenId
    category_id: _WrittenId
    id: Any = None
    bbox: tuple[float, ...] | None = None
    area: float | None = None
    iscrowd: bool | float | None = None
    segmentation: msgspec.Raw = NULL
    keypoints: msgspec.Raw = NULL
    num_keypoints: Any = None
    attributes: Any = None
    track_id: Any = None
    # What this library writes for the columns that COCO has no key for.
    track_ids: Any = None
    holes: Any = None
    points: Any = None
    rotated_boxes: Any = None
    polylines: Any = None
    polygons: Any = None  # the exact outlines of a mask

    def further(self, key: str, left_out: Counter[str]) -> Any:
        """One of those keys, or None. Another tool may use the name for something else, which is counted."""
        try:
            return msgspec.convert(getattr(self, key) or None, _FURTHER[key] | None)
        except msgspec.ValidationError:
            count_stated(left_out, {key: getattr(self, key)})
            return None

    def stated(self) -> dict[str, Any]:
        """CVAT keeps attributes in an object. Another tool's list of them is one value."""
        attributes = self.attributes if isinstance(self.attributes, dict) else {"attributes": self.attributes}
        return {"track_id": self.track_ids if self.track_id is None else self.track_id, **attributes}

    def has_more(self) -> bool:
        tracked = self.track_id is not None or self.track_ids is not None
        shaped = self.holes or self.points or self.rotated_boxes or self.polylines or self.polygons
        return bool(tracked or shaped or self.attributes)

    def fault(self, message: str) -> ValueError:
        return ValueError(f"annotation {self.id} of image {self.image_id}: {message}.")


class File(msgspec.Struct):
    images: list[Image]
    annotations: list[Annotation] = []
    categories: list[Category] = []


class _Usual(Annotation, forbid_unknown_fields=True, gc=False):
    pass


class _UsualFile(File):
    annotations: list[_Usual] = []  # type: ignore[assignment]


class _RawFile(msgspec.Struct):
    annotations: list[msgspec.Raw]


def parse(file: Path, left_out: Counter[str]) -> File:
    """In one pass. Only a file whose annotations have further keys is gone through again, to count those."""
    data = file.read_bytes().removeprefix(codecs.BOM_UTF8)
    with naming(file):
        try:
            return msgspec.json.decode(data, type=_UsualFile, strict=False)
        except msgspec.ValidationError:
            document = msgspec.json.decode(data, type=File, strict=False)
        keys, known = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode, set(Annotation.__struct_fields__)
        for annotation, raw in zip(
            document.annotations, msgspec.json.decode(data, type=_RawFile).annotations, strict=True
        ):
            read = known | annotation.stated().keys()
            count_stated(left_out, {k: msgspec.json.decode(value) for k, value in keys(raw).items() if k not in read})
        return document
