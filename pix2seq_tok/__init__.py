"""Boxes, keypoints and polygons to token sequences and back."""

import importlib
from typing import Any

from . import compat, presets
from ._layout.fields import Box, Keypoints, Label, Marker, Point, Polygon, Text
from ._tokenizer.encoded import Encoded
from ._tokenizer.tokenizer import Tokenizer
from ._uses.generation import LogitsProcessor
from ._uses.noise import Noise
from ._uses.round_trip import round_trip
from ._uses.scores import decode_scored
from ._uses.training import training_batch
from ._values.errors import DecodeError
from ._values.objects import Objects
from ._values.quantizer import Quantizer, dequantize, quantize
from ._values.vocab import Vocab

__all__ = [
    "Box",
    "DecodeError",
    "Encoded",
    "Keypoints",
    "Label",
    "LogitsProcessor",
    "Marker",
    "Noise",
    "Objects",
    "Point",
    "Polygon",
    "Quantizer",
    "Text",
    "Tokenizer",
    "Vocab",
    "compat",
    "decode_scored",
    "dequantize",
    "presets",
    "quantize",
    "round_trip",
    "training_batch",
]

_ON_DEMAND = ("coco", "data", "draw", "formats", "nn", "permutation", "readers", "scenes", "text")


def __getattr__(name: str) -> Any:
    """`pix2seq_tok.data` and the like work without their own import, and load their dependencies only then."""
    if name not in _ON_DEMAND:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f".{name}", __name__)
