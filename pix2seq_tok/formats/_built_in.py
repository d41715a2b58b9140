"""The built-in formats."""

from ..grammar import Quantizer
from ._attributes import Attributes
from ._format import Format
from ._json import Json
from ._numbers import Numbers
from ._phrases import Phrases
from ._tokens import Tokens

_FLORENCE = Numbers(bins=1000, quantizer="florence2")
_IN_JSON = "Locate each of these in the image and answer in JSON: {}."
_POINT_TO = "Point to each of these: {}."

_REF, _BOX = "<|object_ref_start|>{}<|object_ref_end|>", "<|box_start|>{}<|box_end|>"
_QWEN_JSON = Json(box_key="bbox_2d", point_key="point_2d")
_QWEN_TAGS = Phrases(label=_REF, group=_BOX, box="({},{}),({},{})")
_FIRST_QWEN_TAGS = Phrases(label="<ref>{}</ref>", group="<box>{}</box>", box="({},{}),({},{})")

_BUILT_IN = [
    Format(
        "paligemma",
        Tokens(token="<loc{}>", digits=4, label_last=True, separator=" ; "),
        Numbers(bins=1024),
        axes="yx",
        prompt="detect {}",
        class_separator=" ; ",
    ),
    Format("florence2", Tokens(), _FLORENCE, prompt="<OD>"),
    Format("florence2-ocr", Tokens(shape="quads"), _FLORENCE, prompt="<OCR_WITH_REGION>"),
    Format("florence2-polygons", Tokens(shape="polygons"), _FLORENCE, prompt="<REFERRING_EXPRESSION_SEGMENTATION>{}"),
    Format(
        "kosmos2",
        Phrases(label="<phrase> {}</phrase>", group="<object>{}</object>", box="<patch_index_{}>" * 2, digits=4),
        Numbers(bins=32, quantizer="centered", frame="cells"),
        prompt="<grounding>Locate: {}.",
    ),
    Format("qwen2-vl", _QWEN_TAGS, also_reads=(_FIRST_QWEN_TAGS,)),
    Format("qwen2.5-vl", _QWEN_JSON, Numbers(frame="resized"), also_reads=(_QWEN_TAGS, Attributes()), prompt=_IN_JSON),
    Format("qwen3-vl", _QWEN_JSON, also_reads=(_QWEN_TAGS,), prompt=_IN_JSON),
    Format("gemini", Json(box_key="box_2d"), axes="yx", prompt=_IN_JSON),
    Format("molmo", Attributes(), Numbers(decimals=1), sort=True, prompt=_POINT_TO),
    Format("internvl", Phrases(label="<ref>{}</ref>", group="<box>[{}]</box>", join=", ")),
    Format(
        "deepseek-vl2", Phrases(label="<|ref|>{}<|/ref|>", group="<|det|>[{}]<|/det|>", join=", "), Numbers(bins=1000)
    ),
    Format(
        "rex-omni",
        Phrases(
            label=_REF,
            group=_BOX,
            box="<{}>" * 4,
            point="<{}><{}>",
            vertex="<{}><{}>",
            join=",",
            separator=", ",
            absent="None",
        ),
        Numbers(bins=1000, quantizer=Quantizer(rounding="floor")),
        sort=True,
    ),
    Format("glm-4.5v", Phrases(label="", group="<|begin_of_box|>[{}]<|end_of_box|>", box="[{},{},{},{}]", join=",")),
    Format("molmo2", Attributes(coords=True, digits=3), sort=True, prompt=_POINT_TO),
]

FORMATS = {one.name: one for one in _BUILT_IN}
