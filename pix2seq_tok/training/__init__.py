"""Targets, weights and noise objects."""

from ._noise import Noise
from ._targets import TrainingBatch, training_batch
from ._targets import TrainingOptions as TrainingOptions

__all__ = ["Noise", "TrainingBatch", "training_batch"]
