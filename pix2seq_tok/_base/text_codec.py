"""Text to ids, with no framing: what the Text field needs of Hugging Face `tokenizers`."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import msgspec

from .extras import needs

# Texts are handed over in groups of about this many characters, which bounds the library's memory.
_GROUP = 2**18


class TextCodec:
    """Built from the JSON of a `tokenizers.Tokenizer`."""

    def __init__(self, definition: str) -> None:
        with needs("text"):
            import tokenizers

        try:
            self._backend: Any = tokenizers.Tokenizer.from_str(definition)
        except Exception as error:  # the library raises nothing narrower
            raise ValueError(f"Not a text tokenizer's definition: {error}") from None
        self._backend.no_padding()
        self._backend.no_truncation()
        self._backend.encode_special_tokens = True  # "[SEP]" in a user's text is five characters
        added = self._backend.get_added_tokens_decoder()
        self._control_ids = frozenset(i for i, token in added.items() if token.special)
        self._size: int = max(self._backend.get_vocab().values()) + 1

    @cached_property
    def _definition(self) -> str:
        return str(self._backend.to_str())

    @cached_property
    def _encoder(self) -> Any:
        """The backend or, where its model holds control tokens as pieces of its own, a copy that cannot spell them."""
        import tokenizers

        names = {name for i in self._control_ids if len(name := self._backend.id_to_token(i)) > 1}
        if not any(_spells(self._backend.model, name) for name in names):
            return self._backend
        model = _without(msgspec.json.decode(self._definition)["model"], names)
        encoder = tokenizers.Tokenizer.from_str(self._definition)
        encoder.model = tokenizers.Tokenizer.from_str(msgspec.json.encode({"model": model}).decode()).model
        encoder.encode_special_tokens = True
        return encoder

    def _pieces(self, texts: Sequence[str]) -> Iterator[list[int]]:
        start = size = 0
        for i, text in enumerate(texts):
            if not isinstance(text, str):
                raise ValueError(f"text {i} must be a string, got {text!r:.40}.")
            size += len(text)
            if size >= _GROUP or i == len(texts) - 1:
                yield from self._group(list(texts[start : i + 1]))
                start, size = i + 1, 0

    def _group(self, texts: list[str]) -> list[list[int]]:
        try:
            return [row.ids for row in self._encoder.encode_batch_fast(texts, add_special_tokens=False)]
        except TypeError:
            raise ValueError("A text holds a lone surrogate, which is not valid Unicode. Remove it.") from None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TextCodec) and self._definition == other._definition

    def __hash__(self) -> int:
        return hash(self._definition)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "_encoder"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._backend.encode_special_tokens = True  # the library does not pickle it

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._size} pieces)"


def _spells(model: Any, name: str) -> bool:
    return model.token_to_id(name) is not None and [token.value for token in model.tokenize(name)] == [name]


def _without(model: dict[str, Any], names: set[str]) -> dict[str, Any]:
    """A model's JSON without these pieces. The others keep their ids."""
    if model["type"] == "Unigram":  # a piece's id is its index, and no text matches an empty one
        return model | {"vocab": [("" if piece in names else piece, score) for piece, score in model["vocab"]]}
    names = names - {model.get("unk_token")}
    model = model | {"vocab": {piece: i for piece, i in model["vocab"].items() if piece not in names}}
    if "merges" in model:
        prefix = model["continuing_subword_prefix"] or ""
        model["merges"] = [(a, b) for a, b in model["merges"] if names.isdisjoint((a, b, a + b.removeprefix(prefix)))]
    return model
