"""From annotations and albumentations' transforms to training batches."""

from .._base.images import as_rgb
from ._augment import Augment
from ._config import Config
from ._dataset import TokenDataset
from ._yaml import load_yaml

__all__ = ["Augment", "Config", "TokenDataset", "as_rgb", "load_yaml"]
