"""Slots, the table that chains them, the parser, the vocabulary and the quantizer."""
