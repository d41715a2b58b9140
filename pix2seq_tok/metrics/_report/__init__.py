"""The round-trip report as one self-contained page."""

from ._page import write_page

__all__ = ["write_page"]
