"""Slots, the table that chains them, the parser, the vocabulary and the quantizer.

A user who declares a field needs `Slot`, `Repeat`, `Either` and `SlotTable`. The rest is for the other folders.
"""

from . import _parse as parse
from ._codebook import Codebook, Place, laid_out, vocab_of
from ._quantizer import Quantizer, dequantize, quantize
from ._slot_table import SlotTable, WalkTables
from ._slots import Either, Pattern, Repeat, Slot, described, slots_in
from ._table import BOS, CLASS, COORD, EOS, MISSING, NEVER, NO_WAY, NOISE, OTHER, PAD, START, TEXT, Grammar, Name
from ._vocab import Vocab
from ._walk import is_being_traced, states_after

__all__ = [
    "BOS",
    "CLASS",
    "COORD",
    "EOS",
    "MISSING",
    "NEVER",
    "NOISE",
    "NO_WAY",
    "OTHER",
    "PAD",
    "START",
    "TEXT",
    "Codebook",
    "Either",
    "Grammar",
    "Name",
    "Pattern",
    "Place",
    "Quantizer",
    "Repeat",
    "Slot",
    "SlotTable",
    "Vocab",
    "WalkTables",
    "dequantize",
    "described",
    "is_being_traced",
    "laid_out",
    "parse",
    "quantize",
    "slots_in",
    "states_after",
    "vocab_of",
]
