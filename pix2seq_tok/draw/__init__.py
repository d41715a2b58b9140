"""Objects drawn on their image."""

from ._objects import objects

__all__ = ["objects"]
