"""Every setting of a run, and how a config names them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import yaml

from .._base.errors import naming
from .._base.files import PathLike
from ..data import load_yaml

STRIDE = 8  # pixels to a cell of the feature map
CELL = 16  # pixels to a cell of the backbone; every side of an image is a multiple of it
MARGIN = 1.5  # the size of the decoder's window over that of its object
PADDING = 124  # grey
UNTRAINED = "none"
MAX_SIDE = 4096

_Count = Annotated[int, msgspec.Meta(ge=1)]
_Positive = Annotated[float, msgspec.Meta(gt=0)]
_Side = Annotated[int, msgspec.Meta(ge=32, le=MAX_SIDE, multiple_of=CELL)]


class Settings(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    """The `train` section of a config. docs/model.md explains each. A 0 or None is filled in from the data."""

    # What the network sees
    image_size: tuple[_Side, _Side] = (0, 0)
    crop_size: tuple[_Side, _Side] = (0, 0)
    tile: Annotated[int, msgspec.Meta(ge=32, le=MAX_SIDE)] | None = None
    bands: list[_Count] | None = None

    # What it writes
    outline_points: Annotated[int, msgspec.Meta(ge=3)] | None = None
    max_vertices: Annotated[int, msgspec.Meta(ge=3)] | None = None
    max_tokens: Annotated[int, msgspec.Meta(ge=2)] | None = None

    # The network. Form 1 is that of version 0.1: its decoder's window is the whole image, which is padded to one size.
    form: Literal[1, 2] = 2
    encoder: str = "facebook/dinov2-small"
    stages: Literal[3, 4] | None = None
    frozen_stages: Annotated[int, msgspec.Meta(ge=0, le=4)] | None = None
    dim: Annotated[int, msgspec.Meta(ge=8, multiple_of=4)] = 96
    layers: _Count = 2
    window: Annotated[int, msgspec.Meta(ge=0, le=64, multiple_of=8)] = 0

    # Training
    steps: _Count | None = None
    epochs: _Positive | None = None
    minutes: _Positive | None = None
    views: _Count | None = None
    batch_size: _Count | None = None
    learning_rate: _Positive = 3e-3
    encoder_rate: Annotated[float, msgspec.Meta(ge=0)] = 0.15
    seed: Annotated[int, msgspec.Meta(ge=0, lt=2**32)] = 0
    checks: _Count = 3
    validation_images: _Count | None = None
    precision: Literal["auto", "float32"] = "auto"
    cache_gb: _Positive = 4.0
    workers: Annotated[int, msgspec.Meta(ge=0)] | None = None


class _Sections(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """A config in which every key is optional. `data.Config` checks the whole of it once it is complete."""

    tokenizer: dict[str, Any] | str = {}
    augment: list[Any] | None = None
    resize: Any = None
    min_visibility: float | None = None
    flip_pairs: list[tuple[int, int]] | None = None
    sequence: dict[str, Any] = {}
    train: dict[str, Any] = {}


def read_config(config: PathLike | Mapping[str, Any]) -> dict[str, Any]:
    """The keys that a config sets, from its file or its dict."""
    is_dict = isinstance(config, Mapping)
    with naming("The config" if isinstance(config, Mapping) else config):
        try:
            document = dict(config) if isinstance(config, Mapping) else load_yaml(Path(config)) or {}
        except yaml.YAMLError as error:
            raise ValueError(" ".join(str(error).split())) from None
        if isinstance(document, dict):
            document = {key: value for key, value in document.items() if value is not None}  # empty sections
            misplaced = document.keys() & Settings.__struct_fields__
            if misplaced:
                raise ValueError(f"{min(misplaced)} belongs in the section `train`.")
        sections = msgspec.convert(document, _Sections, strict=False)
        given: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(sections))  # a copy, of plain types
        if "resize" in given:
            raise ValueError("the model resizes images itself. In place of `resize`, set `image_size` under `train`.")
        settings_from(given.get("train", {}))
    if isinstance(given.get("tokenizer"), str):
        folder = Path() if is_dict else Path(str(config)).parent
        given["tokenizer"] = str((folder / given["tokenizer"]).absolute())
    return given


def settings_from(train: Mapping[str, Any]) -> Settings:
    try:
        return msgspec.convert(train, Settings, strict=False)
    except msgspec.ValidationError as error:
        raise ValueError(f"train: {error}. Its keys are: {', '.join(Settings.__struct_fields__)}.") from None
