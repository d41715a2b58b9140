"""One description of tokenizer, augmentation and sequences together."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
import yaml

from .._base.files import PathLike
from .._base.yaml_files import load_yaml
from ..columns import Annotations
from ..fields import Field, field_from
from ..grammar import Quantizer, Vocab
from ..tokenizer import Tokenizer
from ..training import Noise, TrainingOptions
from ._albumentations import A
from ._augment import Augment
from ._dataset import TokenDataset

_Transforms = list[str | dict[str, dict[str, Any] | None]]
_FlipPairs = list[tuple[int, int]]


class _Tokenizer(msgspec.Struct, forbid_unknown_fields=True):
    layout: list[Any]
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
    flip_pairs: _FlipPairs | dict[str, _FlipPairs] | None = None
    sequence: dict[str, Any] = {}
    train: dict[str, Any] = {}
    permutation: int | None = None


class Config:
    """A tokenizer, transforms and options of sequences, from a YAML file. docs/training.md lists its keys.

    Attributes:
        train: The section `train`, which is the training script's to read and check.
        path: The file, or None for a config that was made from a dict.

    Raises:
        ValueError: If a key, a transform or a value is wrong. The message names the file.
    """

    _given_tokenizer: Tokenizer | None = None

    def __init__(self, path: PathLike) -> None:
        self.path: Path | None = Path(path)
        with self._naming():
            self._read(load_yaml(Path(path)))

    @classmethod
    def from_dict(cls, document: Mapping[str, Any]) -> "Config":
        """From the keys that a file would have. `tokenizer` may also be a `Tokenizer`, and `layout` may hold fields.

        >>> Config.from_dict({"tokenizer": "tok.json", "augment": ["HorizontalFlip"], "train": {"steps": 5}}).train
        {'steps': 5}
        """
        config = cls.__new__(cls)
        config.path = None
        with config._naming():
            config._read(document)
        return config

    def tokenizer(self, annotations: Annotations) -> Tokenizer:
        """The tokenizer. The numbers of classes and of joints, where the config leaves them out, are the dataset's."""
        declared = self._file.tokenizer
        if self._given_tokenizer is not None:
            return self._given_tokenizer
        if isinstance(declared, str):
            return Tokenizer.load(declared if self.path is None else self.path.parent / declared)
        with self._naming("tokenizer: "):
            layout = [_field(written, annotations) for written in declared.layout]
            arguments: dict[str, Any] = msgspec.structs.asdict(declared) | {"layout": layout}
            if declared.num_classes is None:
                labelled = any(field.column == "labels" for field in layout)
                arguments["num_classes"] = len(annotations.class_names) if labelled else 0
            return Tokenizer(**arguments)

    def dataset(self, annotations: Annotations, *, training: bool = True, seed: int = 0) -> TokenDataset:
        """The samples of a dataset.

        Args:
            annotations: The dataset. It also gives the counts that the tokenizer leaves out.
            training: With False, images are only resized, and every pass is the same.
            seed: Fixes every sample.
        """
        dataset = TokenDataset(
            annotations,
            self.tokenizer(annotations),
            augment=self._training if training else self._testing,
            seed=seed,
            permutation=self._file.permutation,
            **self._options,
        )
        if not training:
            dataset.set_epoch(0)
        return dataset

    def _read(self, document: Any) -> None:
        if isinstance(document, Mapping):
            # A section whose lines are all commented out is null.
            document = {key: value for key, value in document.items() if value is not None}
            if isinstance(document.get("tokenizer"), Tokenizer):
                self._given_tokenizer = document["tokenizer"]
                document["tokenizer"] = ""
            elif isinstance(document.get("tokenizer"), Path):
                document["tokenizer"] = str(document["tokenizer"])
        self._file = msgspec.convert(copy.deepcopy(document), _File, strict=False)
        self._options = _options(self._file.sequence)
        settings: dict[str, Any] = {"min_visibility": self._file.min_visibility, "flip_pairs": self._file.flip_pairs}
        self._training = Augment(_build(self._file.augment + self._file.resize), **settings)
        self._testing = Augment(_build(self._file.resize), **settings)
        self.train = self._file.train

    @contextmanager
    def _naming(self, section: str = "") -> Iterator[None]:
        try:
            yield
        except (ValueError, TypeError, yaml.YAMLError) as error:
            source = "The config" if self.path is None else self.path
            raise ValueError(f"{source}: {section}{' '.join(str(error).split())}") from None


def _field(written: Any, annotations: Annotations) -> Field:
    """With the count that the dataset knows, where the config leaves it out."""
    if isinstance(written, Field):
        return written
    written = msgspec.convert(written, dict[str, Any])
    known = {}
    if written.get("field") == "keypoints" and annotations.skeleton:
        known["count"] = len(annotations.skeleton.names)
    if written.get("field") == "label" and annotations.value_names.get(str(written.get("column"))):
        known["classes"] = len(annotations.value_names[written["column"]])
    return field_from(known | written, strict=False)


def _options(written: dict[str, Any]) -> Any:
    _check_keys("sequence", written, TrainingOptions)
    if isinstance(written.get("noise"), Mapping):
        _check_keys("noise", written["noise"], Noise)
    return msgspec.convert(written, TrainingOptions, strict=False)


def _check_keys(section: str, written: Mapping[str, Any], kind: type) -> None:
    unknown = written.keys() - kind.__annotations__.keys()
    if unknown:
        raise ValueError(f"{section} has no key {min(unknown)!r}. It has: {', '.join(kind.__annotations__)}.")


def _build(written: _Transforms) -> list[Any]:
    transforms = []
    for entry in written:
        named = {entry: None} if isinstance(entry, str) else entry
        transforms += [_transform(name, dict(arguments or {})) for name, arguments in named.items()]
    return transforms


def _transform(name: str, arguments: dict[str, Any]) -> Any:
    kind = getattr(A, name, None)
    if not isinstance(kind, type) or not issubclass(kind, A.BasicTransform | A.BaseCompose):
        raise ValueError(f"albumentations has no transform {name!r}.")
    owner_of_init = next(base for base in kind.__mro__ if "__init__" in vars(base))
    if issubclass(kind, A.BaseCompose):
        arguments["transforms"] = _build(msgspec.convert(arguments.get("transforms") or [], _Transforms))
    elif "InitSchema" in vars(owner_of_init):
        arguments["strict"] = True  # or such a constructor would only warn of a wrong argument
    return kind(**arguments)
