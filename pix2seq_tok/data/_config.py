"""A YAML file that describes tokenizer, augmentation and sequences together."""

from pathlib import Path
from typing import Any

import msgspec
import yaml

from .._base.files import PathLike
from .._base.yaml_files import load_yaml
from ..columns._annotations import Annotations
from ..fields._field import field_from
from ..grammar._quantizer import Quantizer
from ..grammar._vocab import Vocab
from ..tokenizer._tokenizer import Tokenizer
from ..training._noise import Noise
from ..training._targets import TrainingOptions
from ._albumentations import A
from ._augment import Augment
from ._dataset import TokenDataset

_Transforms = list[str | dict[str, dict[str, Any] | None]]


class _Tokenizer(msgspec.Struct, forbid_unknown_fields=True):
    layout: list[dict[str, Any]]
    bins: int
    num_classes: int | None = None
    noise: bool = False
    single: bool = False
    quantizer: str | Quantizer = "default"
    vocab: Vocab | None = None


class _File(msgspec.Struct, forbid_unknown_fields=True):
    tokenizer: _Tokenizer | str
    augment: _Transforms = []
    resize: _Transforms = []
    min_visibility: float = 0.1
    flip_pairs: list[tuple[int, int]] | None = None
    sequence: dict[str, Any] = {}
    train: dict[str, Any] = {}


class Config:
    """A recipe from a YAML file; docs/training.md lists its keys. `train` holds the training script's own."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        try:
            document = load_yaml(self.path)
            if isinstance(document, dict):  # a section whose lines are all commented out is null
                document = {key: value for key, value in document.items() if value is not None}
            self._file = file = msgspec.convert(document, _File, strict=False)
            self._options = _options(file.sequence)
            settings: dict[str, Any] = {"min_visibility": file.min_visibility, "flip_pairs": file.flip_pairs}
            self._training = Augment(_build(file.augment + file.resize), **settings)
            self._testing = Augment(_build(file.resize), **settings)
        except (ValueError, TypeError, yaml.YAMLError) as error:
            raise ValueError(f"{path}: {' '.join(str(error).split())}") from None
        self.train = file.train

    def tokenizer(self, annotations: Annotations) -> Tokenizer:
        """The number of classes and of joints, where the file leaves them out, are the dataset's."""
        declared = self._file.tokenizer
        if isinstance(declared, str):
            return Tokenizer.load(self.path.parent / declared)
        layout = [_completed(field, annotations) for field in declared.layout]
        labelled = any(field.get("field") == "label" and field.get("column", "labels") == "labels" for field in layout)
        arguments = msgspec.structs.asdict(declared)
        if declared.num_classes is None:
            arguments["num_classes"] = len(annotations.class_names) if labelled else 0
        try:
            return Tokenizer(**{**arguments, "layout": [field_from(field, strict=False) for field in layout]})
        except ValueError as error:
            raise ValueError(f"{self.path}: tokenizer: {error}") from None

    def dataset(self, annotations: Annotations, *, training: bool = True, seed: int = 0) -> TokenDataset:
        """With `training=False`, images are only resized."""
        augment = self._training if training else self._testing
        return TokenDataset(annotations, self.tokenizer(annotations), augment=augment, seed=seed, **self._options)


def _completed(field: dict[str, Any], annotations: Annotations) -> dict[str, Any]:
    """With the count that the dataset knows."""
    if field.get("field") == "keypoints" and annotations.skeleton:
        return {"count": len(annotations.skeleton.names), **field}
    if field.get("field") == "label" and (names := annotations.value_names.get(str(field.get("column")))):
        return {"classes": len(names), **field}
    return field


def _options(written: dict[str, Any]) -> Any:
    noise = written.get("noise")
    for name, keys, known in (("sequence", written, TrainingOptions), ("noise", noise or {}, Noise)):
        if unknown := set(keys) - set(known.__annotations__):
            raise ValueError(f"{name} has no key {min(unknown)!r}. It has: {', '.join(known.__annotations__)}.")
    return msgspec.convert(written, TrainingOptions, strict=False)


def _build(written: _Transforms) -> list[Any]:
    transforms = []
    for entry in written:
        for name, given in ({entry: None} if isinstance(entry, str) else entry).items():
            kind, arguments = getattr(A, name, None), dict(given or {})
            if not isinstance(kind, type) or not issubclass(kind, A.BasicTransform | A.BaseCompose):
                raise ValueError(f"albumentations has no transform {name!r}.")
            if issubclass(kind, A.BaseCompose):
                arguments["transforms"] = _build(msgspec.convert(arguments.get("transforms") or [], _Transforms))
            elif "InitSchema" in vars(next(base for base in kind.__mro__ if "__init__" in vars(base))):
                arguments["strict"] = True  # or such a constructor would only warn of a wrong argument
            transforms.append(kind(**arguments))
    return transforms
