"""Torch pieces for a model that writes coordinates."""

from ._cells import cell_centres as cell_centres
from ._cells import cubic_weights as cubic_weights
from ._embedding import TokenEmbedding
from ._heat_map import HeatMap as HeatMap
from ._heat_map import Targets as Targets
from ._heat_map import centred_iou as centred_iou
from ._language_model import order_embeddings
from ._loss import token_loss
from ._pointer import PointerHead
from ._pointing import WAVES as WAVES
from ._pointing import Pointer as Pointer
from ._pointing import Windows as Windows
from ._pointing import Written as Written
from ._pointing import last_where as last_where
from ._pointing import waves as waves
from ._slot_walker import SlotWalker

__all__ = ["PointerHead", "SlotWalker", "TokenEmbedding", "order_embeddings", "token_loss"]
