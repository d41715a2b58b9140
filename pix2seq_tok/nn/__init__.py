"""Torch pieces for a model that writes coordinates."""

from ._embedding import TokenEmbedding
from ._loss import token_loss

__all__ = ["TokenEmbedding", "token_loss"]
