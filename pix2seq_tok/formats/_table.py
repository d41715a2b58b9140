"""Each format, as a grammar and a scale."""

import re
from typing import Literal, NamedTuple

from ..grammar._quantizer import Quantizer
from ._items import Grammar
from ._json import JsonList
from ._runs import LabelFirst, LabelLast
from ._scales import Cells, Scale, even
from ._tags import CELLS, Phrases, PointTags, read_corners, read_patches, write_corners, write_patches

Shape = Literal["boxes", "points", "quads", "polygons"]


class Format(NamedTuple):
    grammar: Grammar
    scale: Scale
    prefix: str  # the prompt that `export` writes; {} stands for the class names
    shapes: tuple[Shape, ...] = ("boxes",)
    y_first: bool = False
    resized: bool = False


_FLORENCE = even(Quantizer.named("florence2"), 1000)
_PER_MILLE = even(Quantizer(), 1001)
_PIXELS = even(Quantizer(scale="bins", arithmetic="ratio"), 2)  # its bins come from the caller's resized size

_KOSMOS = Phrases(
    re.compile(r"(<phrase>)|(</phrase>)|(<object>)|(</object>)|(<patch_index)"),
    "<phrase> {}</phrase>",
    "<object>{}</object>",
    read_patches,
    write_patches,
)
_QWEN_TAGS = Phrases(  # the short tags are those of the first Qwen-VL
    re.compile(
        r"(<\|object_ref_start\|>|<ref>)|(<\|object_ref_end\|>|</ref>)|(<\|box_start\|>|<box>)|(<\|box_end\|>|</box>)"
        r"|(<\|quad_start\|>|<quad>)"
    ),
    "<|object_ref_start|>{}<|object_ref_end|>",
    "<|box_start|>{}<|box_end|>",
    read_corners,
    write_corners,
)
_QWEN_JSON = JsonList("bbox_2d", "point_2d")
_LOCATE = "Locate each of these in the image and answer in JSON: {}."

FORMATS = {
    "paligemma": Format(LabelLast(), even(Quantizer(), 1024), "detect {}", y_first=True),
    "florence2": Format(LabelFirst("box"), _FLORENCE, "<OD>"),
    "florence2-ocr": Format(LabelFirst("quad"), _FLORENCE, "<OCR_WITH_REGION>", ("quads",)),
    "florence2-polygons": Format(
        LabelFirst("polygon"), _FLORENCE, "<REFERRING_EXPRESSION_SEGMENTATION>{}", ("polygons",)
    ),
    "kosmos2": Format(_KOSMOS, even(Quantizer.named("centered"), CELLS, Cells), "<grounding>Locate: {}."),
    "qwen2-vl": Format(_QWEN_TAGS, _PER_MILLE, "Locate each of these in the image: {}."),
    "qwen2.5-vl": Format(_QWEN_JSON, _PIXELS, _LOCATE, ("boxes", "points"), resized=True),
    "qwen3-vl": Format(_QWEN_JSON, _PER_MILLE, _LOCATE, ("boxes", "points")),
    "gemini": Format(JsonList("box_2d"), _PER_MILLE, _LOCATE, y_first=True),
    "molmo": Format(PointTags(), _PER_MILLE, "Point to each of these: {}.", ("points",)),
}
