"""The records of a COCO file."""

import codecs
from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import msgspec

from .._base.errors import naming
from ..columns import plain_id
from ._attributes import count_unread

WrittenId = int | float | str
NULL = msgspec.Raw(b"null")
_Side = Annotated[float, msgspec.Meta(ge=0)]
_FURTHER_TYPES: dict[str, Any] = {
    "holes": list[list[float]],
    "points": tuple[float, float],
    "rotated_boxes": tuple[float, float, _Side, _Side, float],
    "polylines": list[tuple[float, float]],
    "polygons": list[list[float]],
}


class Image(msgspec.Struct, gc=False):
    id: WrittenId
    file_name: str | None = None
    coco_url: str | None = None
    width: float | None = None
    height: float | None = None
    split: Any = None  # in a file of ours that holds several splits
    neg_category_ids: Any = None  # LVIS says which classes were looked for; COCO's AP takes it that all were
    not_exhaustive_category_ids: Any = None

    def written_path(self) -> str:
        """LVIS has only an address, which ends in the folder and the file."""
        return self.file_name or "/".join((self.coco_url or "").split("/")[-2:]) or str(plain_id(self.id))


class Category(msgspec.Struct):
    id: WrittenId
    name: Any = None
    keypoints: list[Any] | None = None
    skeleton: list[tuple[int, int]] | None = None
    # What this library writes for the rest of a Skeleton. Joints count from 0 here.
    keypoint_flip_pairs: tuple[tuple[int, int], ...] | None = None
    keypoint_oks_sigmas: tuple[float, ...] | None = None


class Annotation(msgspec.Struct, gc=False):
    image_id: WrittenId
    category_id: WrittenId
    id: Any = None
    bbox: tuple[float, ...] | None = None
    area: float | None = None
    iscrowd: bool | float | None = None
    segmentation: msgspec.Raw = NULL
    keypoints: msgspec.Raw = NULL
    num_keypoints: Any = None
    score: Any = None
    text: Any = None
    attributes: Any = None
    track_id: Any = None
    # What this library writes for the columns that COCO has no key for.
    track_ids: Any = None
    holes: Any = None
    points: Any = None
    rotated_boxes: Any = None
    polylines: Any = None
    polygons: Any = None  # the exact outlines of a mask

    def is_crowd(self) -> bool:
        """CVAT sets iscrowd on every mask, to mean run lengths. It also gives every shape the attribute occluded."""
        return bool(self.iscrowd) and not (isinstance(self.attributes, dict) and "occluded" in self.attributes)

    def further(self, key: str, left_out: Counter[str]) -> Any:
        """One of this library's keys, or None. Another tool may use the name for something else, which is counted."""
        try:
            return msgspec.convert(getattr(self, key) or None, _FURTHER_TYPES[key] | None)
        except msgspec.ValidationError:
            count_unread(left_out, {key: getattr(self, key)})
            return None

    def all_attributes(self) -> dict[str, Any]:
        """CVAT keeps attributes in an object. Another tool's list of them is one value."""
        attributes = self.attributes if isinstance(self.attributes, dict) else {"attributes": self.attributes}
        return {"track_id": self.track_ids if self.track_id is None else self.track_id, **attributes}

    def has_extras(self) -> bool:
        tracked = self.track_id is not None or self.track_ids is not None
        shaped = self.holes or self.points or self.rotated_boxes or self.polylines or self.polygons
        return bool(tracked or shaped or self.attributes or self.text is not None)

    def error(self, message: str) -> ValueError:
        return ValueError(f"annotation {self.id} of image {self.image_id}: {message}.")


class File(msgspec.Struct):
    images: list[Image]
    annotations: list[Annotation] = []
    categories: list[Category] = []


class _UsualAnnotation(Annotation, forbid_unknown_fields=True, gc=False):
    pass


class _UsualFile(File):
    annotations: list[_UsualAnnotation] = []  # type: ignore[assignment]


class _RawFile(msgspec.Struct):
    annotations: list[msgspec.Raw]


def parse(file: Path, left_out: Counter[str]) -> File:
    """In one pass. Only a file whose annotations have unknown keys is gone through again, to count those."""
    data = file.read_bytes().removeprefix(codecs.BOM_UTF8)
    with naming(file):
        try:
            document: File = msgspec.json.decode(data, type=_UsualFile, strict=False)
        except msgspec.ValidationError:
            if b'"segments_info"' in data:
                raise ValueError("it is COCO's panoptic format, which is not read. Use the instances file.") from None
            document = msgspec.json.decode(data, type=File, strict=False)
            _count_unknown_keys(data, document.annotations, left_out)
    _drop_repeats(document.annotations, left_out)
    return document


def _count_unknown_keys(data: bytes, annotations: list[Annotation], left_out: Counter[str]) -> None:
    decode_keys = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
    for annotation, raw in zip(annotations, msgspec.json.decode(data, type=_RawFile).annotations, strict=True):
        known = {*Annotation.__struct_fields__, *annotation.all_attributes()}
        unknown = {key: msgspec.json.decode(value) for key, value in decode_keys(raw).items() if key not in known}
        count_unread(left_out, unknown)


def _drop_repeats(annotations: list[Annotation], left_out: Counter[str]) -> None:
    """Records that are equal in all, their ids too, as where a file was merged with itself.

    Records with different ids stay, because pycocotools counts each, and AP must equal its AP.
    """
    if len({str(annotation.id) for annotation in annotations}) < len(annotations):
        distinct = {msgspec.json.encode(annotation): annotation for annotation in annotations}
        left_out["objects that are listed twice"] += len(annotations) - len(distinct)
        annotations[:] = distinct.values()
