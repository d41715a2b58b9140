"""Offsets, seeds, checks, padding, files and Numba: what needs no geometry."""
