"""Torch pieces for a model that writes coordinates."""

from ._embedding import TokenEmbedding
from ._loss import token_loss
from ._pointer import PointerHead

__all__ = ["PointerHead", "TokenEmbedding", "token_loss"]
