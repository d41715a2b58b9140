"""Images that are larger than a model sees: tiles in, one set of objects out."""

from ._crops import Crops, crops
from ._predict import predict

__all__ = ["Crops", "crops", "predict"]
