"""Slots, the table that chains them, the parser, the vocabulary and the quantizer."""

from ._slot_table import SlotTable
from ._slots import Either, Repeat, Slot

__all__ = ["Either", "Repeat", "Slot", "SlotTable"]
