"""Encoding, decoding and the saved form."""
