"""Images that are larger than a model sees: tiles in, one set of objects out."""

from ._crops import crops
from ._predict import predict

__all__ = ["crops", "predict"]
