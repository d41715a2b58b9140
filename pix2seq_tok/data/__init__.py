"""From annotations and albumentations' transforms to training batches."""

from ._augment import Augment
from ._config import Config
from ._dataset import TokenDataset

__all__ = ["Augment", "Config", "TokenDataset"]
