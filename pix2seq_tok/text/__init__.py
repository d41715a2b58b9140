"""Text beside coordinates, on Hugging Face `tokenizers`."""

from ._shared_vocab import add_tokens
from ._tokenizer import TextTokenizer

__all__ = ["TextTokenizer", "add_tokens"]
