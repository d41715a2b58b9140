"""Every setting of a run: chosen from the data, and then overridden by a config file."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
import yaml

from ..data import load_yaml
from ..readers import Annotations

_Count = Annotated[int, msgspec.Meta(ge=1)]
_Side = Annotated[int, msgspec.Meta(ge=32, le=4096, multiple_of=16)]

# An object begins with its centre and size where it has them: a centre is the easiest place to find, and the
# rest is then looked for within the size. The tasks are in the order in which they are preferred.
_BOX, _LABEL = {"field": "box", "order": "cxcywh"}, {"field": "label"}
_LAYOUTS: dict[str, list[dict[str, Any]]] = {
    "keypoints": [_BOX, _LABEL, {"field": "keypoints"}],
    "rotated_boxes": [{"field": "rotatedbox"}, _LABEL],
    "polylines": [_BOX, _LABEL, {"field": "polyline"}],
    "polygons": [_BOX, _LABEL, {"field": "polygon"}],
    "boxes": [_BOX, _LABEL],
    "points": [{"field": "point"}, _LABEL],
}
_FINE = ("keypoints", "polylines")  # joints and lines are small, whatever they are on
_PIXELS, _MOST_PIXELS = 288 * 224, 384 * 384  # of the model's image: usually, and where objects are small
_SMALL, _LARGE = 16, 72  # sizes of objects there, in pixels: hard to see, and several of a transformer's patches
_COARSE_ENCODER = "facebook/dinov2-small"  # it knows whole things better than the default does, and details less
_CORNERS, _OUTLINE = 16, 24  # outlines with more vertices than the first are curves, written as the second many
_WORK = 1000 * _PIXELS  # steps times pixels
PADDING = 124  # grey


class Settings(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    """The `train` section of a config. docs/model.md explains each."""

    image_size: tuple[_Side, _Side]
    steps: _Count
    tile: Annotated[int, msgspec.Meta(ge=32, le=4096)] | None = None
    bands: list[_Count] | None = None
    max_tokens: Annotated[int, msgspec.Meta(ge=2)] | None = None
    seed: Annotated[int, msgspec.Meta(ge=0, lt=2**32)] = 0
    batch_size: _Count = 4
    learning_rate: Annotated[float, msgspec.Meta(gt=0)] = 2e-3
    encoder: str = "microsoft/resnet-18"
    encoder_rate: Annotated[float, msgspec.Meta(ge=0)] = 0.25
    stages: Literal[3, 4] | None = None
    frozen_stages: Annotated[int, msgspec.Meta(ge=0, le=4)] | None = None
    dim: Annotated[int, msgspec.Meta(ge=8, multiple_of=4)] = 128
    layers: _Count = 2
    precision: Literal["auto", "float32"] = "auto"
    checks: _Count = 3
    workers: Annotated[int, msgspec.Meta(ge=0)] | None = None


def find_task(annotations: Annotations, task: str | None, written: list[str] | None = None) -> str:
    """Unless one is asked for, the most detailed geometry that half of the objects have, and the layout writes."""
    shares = {name: column.present().mean() for name, column in annotations.geometry().items() if len(column)}
    if not any(shares.values()):
        raise ValueError("The dataset has no objects to learn from. Check its path and its split.")
    held = [name for name in {**_LAYOUTS, **shares} if shares.get(name)]
    held += [name for name in ("boxes", "points") if name not in held]  # any geometry implies them
    if task and task not in held:
        raise ValueError(f"The dataset has no {task}. Choose the task {' or '.join(held)}.")
    possible = [name for name in ([task] if task else held) if written is None or name in written]
    if not possible:
        raise ValueError(f"The config's layout writes no {task or ' or '.join(held)}. Change it, or the task.")
    return next((name for name in possible if shares.get(name, 0) >= 0.5), possible[0])


def choose(annotations: Annotations, task: str, given: dict[str, Any]) -> dict[str, Any]:
    """A whole config. Each key of `given` replaces what would have been chosen, and later choices follow it."""
    sides = np.array([(objects.width, objects.height) for objects in annotations])
    geometry = annotations.geometry()
    column = geometry["boxes"] if "boxes" in geometry else next(iter(geometry.values()))
    extents, present = column.extents(), column.present()
    sides_of_objects = sides.repeat([len(objects) for objects in annotations], axis=0)[present]
    sizes = (extents[present, 2:] - extents[present, :2]).mean(1)

    train = dict(given.get("train", {}))
    if train.get("tile"):
        train.setdefault("image_size", [round(train["tile"] / 16) * 16] * 2)
    train.setdefault("image_size", _image_size(sides, sizes / np.sqrt(sides_of_objects.prod(1)), task))
    size = _checked(train | {"steps": 1}).image_size
    steps = np.clip(_WORK / math.prod(size), 500, 1200)
    if task not in _FINE and np.percentile(sizes * (size / sides_of_objects).min(1), 75) > _LARGE:
        train.setdefault("encoder", _COARSE_ENCODER)
        steps *= 0.6  # its steps are slower
    train.setdefault("steps", int(round(steps, -1)))

    tokenizer = given.get("tokenizer", {})
    sequence = {"order": "random", "winding": "clockwise", "first_vertex": "top_left", "max_vertices": 4 * _CORNERS}
    if not isinstance(tokenizer, str):
        tokenizer = {"bins": max(size)} | tokenizer
        if "layout" not in tokenizer:
            tokenizer["layout"] = _layout(annotations, task)
        if {"field": "polygon", "vertices": _OUTLINE} in tokenizer["layout"]:
            sequence["first_vertex"] = "given"

    pairs = given.get("flip_pairs", annotations.skeleton.flip_pairs if annotations.skeleton else None)
    jointed = "keypoints" in geometry and geometry["keypoints"].present().any()
    rigid = task == "rotated_boxes" or task not in _LAYOUTS  # stretched, a rectangle or a circle is one no longer
    affine = {"scale": [0.8, 1.25], "keep_ratio": rigid, "translate_percent": [-0.1, 0.1], "fill": PADDING, "p": 0.9}
    patches = {"num_holes_range": [1, 10], "hole_height_range": [0.05, 0.2], "hole_width_range": [0.05, 0.2], "p": 0.8}
    augment = [
        *(["HorizontalFlip"] if pairs or not jointed else []),
        {"Affine": affine},
        {"RandomBrightnessContrast": {"brightness_limit": 0.15, "contrast_limit": 0.2}},
        *([{"CoarseDropout": patches}] if task == "keypoints" else []),  # joints are often hidden
    ]
    return {
        "tokenizer": tokenizer,
        "augment": given.get("augment", augment),
        "min_visibility": given.get("min_visibility", 0.4),
        "flip_pairs": msgspec.to_builtins(pairs),
        "sequence": sequence | given.get("sequence", {}),
        "train": msgspec.to_builtins(_checked(train)),
    }


class _File(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    tokenizer: dict[str, Any] | str = {}
    augment: list[Any] | None = None
    resize: Any = None
    min_visibility: float | None = None
    flip_pairs: list[tuple[int, int]] | None = None
    sequence: dict[str, Any] = {}
    train: dict[str, Any] = {}


def read_config(path: Path) -> dict[str, Any]:
    """The keys that a config file sets."""
    try:
        document = load_yaml(path) or {}
        if isinstance(document, dict):
            document = {key: value for key, value in document.items() if value is not None}  # empty sections
            if loose := document.keys() & Settings.__struct_fields__:
                raise ValueError(f"{min(loose)} belongs in the section `train`.")
        given: dict[str, Any] = msgspec.to_builtins(msgspec.convert(document, _File, strict=False))
        if "resize" in given:
            raise ValueError("the model resizes images itself. In place of `resize`, set `image_size` under `train`.")
        checked_train(given)
    except (ValueError, yaml.YAMLError) as error:
        raise ValueError(f"{path}: {' '.join(str(error).split())}") from None
    if isinstance(given.get("tokenizer"), str):
        given["tokenizer"] = str((path.parent / given["tokenizer"]).absolute())
    return given


def checked_train(given: dict[str, Any]) -> Settings:
    """The settings that are given, before the others are chosen."""
    return _checked({"image_size": (32, 32), "steps": 1} | given.get("train", {}))


def _checked(train: dict[str, Any]) -> Settings:
    try:
        return msgspec.convert(train, Settings, strict=False)
    except msgspec.ValidationError as error:
        raise ValueError(f"train: {error}. Its keys are: {', '.join(Settings.__struct_fields__)}.") from None


def _image_size(sides: Any, shares: Any, task: str) -> list[int]:
    """The usual shape of the images, at most doubled: larger if many objects would be tiny, smaller if few are."""
    small = np.percentile(shares[shares > 0], 25) if shares.any() else 1
    usual = _PIXELS * (0.75 if small > 0.2 and task not in _FINE else 1)
    pixels = min(np.clip((_SMALL / small) ** 2, usual, _MOST_PIXELS), 4 * np.median(sides.prod(1)))
    aspect = np.clip(np.median(sides[:, 0] / sides[:, 1]), 1 / 8, 8)
    return [max(round(math.sqrt(pixels * ratio) / 16), 4) * 16 for ratio in (aspect, 1 / aspect)]


def _layout(annotations: Annotations, task: str) -> list[dict[str, Any]]:
    if task not in _LAYOUTS:
        raise ValueError(f"There is no built-in layout for {task}. Name a saved tokenizer in the config.")
    *start, last = _LAYOUTS[task]
    if task == "keypoints":
        last = last | {"count": annotations.column(task).values.shape[1]}
    if task == "polygons":
        outlines = annotations.geometry()[task]
        if np.percentile(np.diff(outlines.vertices()[1])[outlines.present()], 75) > _CORNERS:
            last = last | {"vertices": _OUTLINE}
        elif outlines.second is not None and len(outlines.second.vertices):
            last = last | {"holes": True}
    return [*start, last]
