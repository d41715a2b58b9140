"""Targets, weights and noise objects."""

from ._noise import Noise
from ._targets import TrainingBatch, TrainingOptions, training_batch

__all__ = ["Noise", "TrainingBatch", "TrainingOptions", "training_batch"]
