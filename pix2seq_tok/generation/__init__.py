"""Generation under the grammar, and scores for what was generated."""

from ._generate import generate
from ._processor import LogitsProcessor
from ._scores import decode_scored

__all__ = ["LogitsProcessor", "decode_scored", "generate"]
