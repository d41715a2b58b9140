"""The coordinate text of vision-language models, both ways. docs/formats.md has the table of formats."""

from ._convert import from_text, to_text
from ._table import FORMATS as _FORMATS

NAMES = tuple(_FORMATS)

__all__ = ["NAMES", "from_text", "to_text"]
