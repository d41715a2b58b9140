"""Coordinates inside a language model's vocabulary."""

from typing import Any

from ..formats import token_names
from ..grammar import TEXT, vocab_of
from ..tokenizer import Tokenizer


def add_tokens(hf_tokenizer: Any, tok: Tokenizer) -> Tokenizer:
    """Add `tok`'s tokens to a `transformers` or `tokenizers` tokenizer, and return `tok` with their new ids.

    They are special tokens named like `<p2s_bin_7>`, and a second call adds none. Text keeps its own ids.
    Resize the model's embeddings to the result's `vocab_size`.
    """
    backend, book, text = getattr(hf_tokenizer, "backend_tokenizer", hf_tokenizer), tok._plan.book, tok._plan.text
    if not hasattr(backend, "token_to_id"):
        raise ValueError(f"Expected a tokenizer of transformers or tokenizers, got {type(hf_tokenizer).__name__}.")
    if text and not text._backend.get_vocab().items() <= backend.get_vocab().items():
        raise ValueError("The Text field has another vocabulary than this tokenizer. Load both from one model.")

    names = token_names(tok)
    new = [name for group in names.values() for name in group]
    if backend is hf_tokenizer:
        hf_tokenizer.add_special_tokens(new)
    else:
        hf_tokenizer.add_tokens(new, special_tokens=True)

    ids = backend.get_vocab()
    starts = {kind: ids[group[0]] for kind, group in names.items()}
    for kind, group in names.items():
        if [ids[name] for name in group] != list(range(starts[kind], starts[kind] + len(group))):
            raise ValueError(f"This tokenizer already had {group[0]} from another layout. Start from a fresh one.")
    by_key = {book.vocab_key(kind): start for kind, start in (starts | ({TEXT: 0} if text else {})).items()}
    return tok._replace(vocab=vocab_of(by_key, max(ids.values()) + 1))
