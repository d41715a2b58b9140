"""From annotations and albumentations' transforms to training batches."""

from .._base.images import as_rgb
from .._base.yaml_files import load_yaml
from ._augment import Augment
from ._collate import Sample as Sample
from ._config import Config
from ._dataset import TokenDataset

__all__ = ["Augment", "Config", "TokenDataset", "as_rgb", "load_yaml"]
