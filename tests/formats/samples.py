"""Objects and answers for any format."""

import numpy as np

from pix2seq_tok import Objects, Quantizer, formats
from pix2seq_tok.formats import Attributes, Format, Json, Numbers, Phrases, Tokens
from tests.support import random_objects

SIZE = {"width": 640, "height": 480}

FERRET = Format(
    "ferret",
    Phrases(label="{} ", group="{}.", box="[{}, {}, {}, {}]", point="[{}, {}]", separator=" "),
    Numbers(bins=1000, quantizer=Quantizer(scale="bins", rounding="floor", arithmetic="ratio"), inset=1),
)
SHIKRA = Format(
    "shikra",
    Phrases(label="{}", group="[{}]", box="{},{},{},{}", point="{},{}", join=";", separator=" "),
    Numbers(frame="square", decimals=3),
)
DECLARED = [
    FERRET,
    SHIKRA,
    Format("lines", Phrases(label="{}: ", box="{} {} {} {}", separator="\n"), Numbers(frame="pixels")),
    Format("fractions", Json(box_key="box", label_key="kind"), Numbers(decimals=3), axes="yx"),
    Format("dots", Tokens(token="<{}>", shape="points", separator="; "), Numbers(frame="square")),
    Format("pixel-points", Attributes(), Numbers(frame="pixels", decimals=1)),
]
ALL = [*formats.NAMES, *DECLARED]


def limits(name):
    return {"max_pixels": 1003520} if formats.get(name).numbers.frame == "resized" else {}


def read(text, name, errors="raise", **options):
    return formats.from_text(text, name, errors=errors, **SIZE | limits(name) | options)


def write(objects, name):
    return formats.to_text(objects, name, **limits(name))


def sample(name, texts=("cat", "café au lait", "猫"), seed=1, shape=None):
    """Objects with the geometry that the format holds, and nothing else."""
    shape = shape or formats.get(name).shapes[0]
    whole = random_objects(seed, len(texts), quads=shape == "quads" or name == "rex-omni").resized(**SIZE)
    column = "polygons" if shape == "quads" else shape
    return Objects(**{column: getattr(whole, column)}, texts=list(texts), **SIZE)


def labels(name, texts):
    return list(texts) if formats.get(name).labelled else [""] * len(texts)


def places(objects):
    if objects.polygons is not None:
        return np.concatenate([np.zeros((0, 2)), *(ring for rings in objects.polygons for ring in rings)])
    return objects.points if objects.boxes is None else objects.boxes
