"""Slots, the table that chains them, the parser, the vocabulary and the quantizer.

`__all__` is what a user needs to declare a field. The rest is for the other folders.
"""

from . import _parse, _values
from ._codebook import Codebook as Codebook
from ._codebook import VocabKey as VocabKey
from ._codebook import laid_out as laid_out
from ._codebook import vocab_of as vocab_of
from ._quantizer import Quantizer as Quantizer
from ._quantizer import dequantize as dequantize
from ._quantizer import quantize as quantize
from ._slot_table import SlotTable
from ._slot_table import WalkTables as WalkTables
from ._slots import Either, Repeat, Slot
from ._slots import Pattern as Pattern
from ._slots import described as described
from ._slots import slots_in as slots_in
from ._table import BOS as BOS
from ._table import CLASS as CLASS
from ._table import COORD as COORD
from ._table import EOS as EOS
from ._table import MISSING as MISSING
from ._table import NEVER as NEVER
from ._table import NO_WAY as NO_WAY
from ._table import NOISE as NOISE
from ._table import OTHER as OTHER
from ._table import PAD as PAD
from ._table import START as START
from ._table import TEXT as TEXT
from ._table import Grammar as Grammar
from ._table import Name as Name
from ._vocab import Vocab as Vocab
from ._walk import is_being_traced as is_being_traced
from ._walk import states_after as states_after

parse = _parse
kernels = _values

__all__ = ["Either", "Repeat", "Slot", "SlotTable"]
