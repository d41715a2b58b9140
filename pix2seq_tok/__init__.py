"""Boxes, keypoints and polygons to token sequences and back."""

import importlib
from typing import Any

from . import _old_names, columns, compat, metrics, presets
from ._base.errors import DecodeError, Problem
from .columns import Annotations, Objects
from .fields import Box, Field, Keypoints, Label, Marker, Point, Polygon, Polyline, RotatedBox, Text
from .generation import LogitsProcessor, decode_scored, generate
from .grammar import Quantizer, Slot, Vocab, dequantize, quantize
from .metrics import round_trip
from .tokenizer import Encoded, Tokenizer, share_vocabulary
from .training import Noise, training_batch

__all__ = [
    "Annotations",
    "Box",
    "DecodeError",
    "Encoded",
    "Field",
    "Keypoints",
    "Label",
    "LogitsProcessor",
    "Marker",
    "Noise",
    "Objects",
    "Point",
    "Polygon",
    "Polyline",
    "Problem",
    "Quantizer",
    "RotatedBox",
    "Slot",
    "Text",
    "Tokenizer",
    "Vocab",
    "columns",
    "compat",
    "decode_scored",
    "dequantize",
    "generate",
    "metrics",
    "presets",
    "quantize",
    "round_trip",
    "share_vocabulary",
    "training_batch",
]

_old_names.keep_loadable()

_ON_DEMAND = (
    "coco",
    "data",
    "draw",
    "formats",
    "geo",
    "model",
    "nn",
    "permutation",
    "readers",
    "scenes",
    "task",
    "text",
    "tiling",
    "workflows",
    "writers",
)


def __getattr__(name: str) -> Any:
    """`pix2seq_tok.data` and the like work without their own import, and load their dependencies only then."""
    if name not in _ON_DEMAND:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f".{name}", __name__)
