"""Torch pieces for a model that writes coordinates."""

from ._embedding import TokenEmbedding
from ._language_model import order_embeddings
from ._loss import token_loss
from ._pointer import PointerHead
from ._slot_walker import SlotWalker

__all__ = ["PointerHead", "SlotWalker", "TokenEmbedding", "order_embeddings", "token_loss"]
