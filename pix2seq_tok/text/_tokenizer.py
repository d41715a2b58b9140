"""A text tokenizer with the truncation and padding that the coordinates have."""

from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import repeat
from typing import Any, Literal

import numpy as np

from .._base.checks import MAX_VOCAB, Bools, Ints, as_array, one_of, whole
from .._base.files import PathLike
from .._base.padding import Padding, PadLength, PadSide
from .._base.seeds import SECOND_TEXT, as_seeds, draw
from .._base.text_codec import TextCodec
from .._base.truncation import HEAD, METHODS, truncate
from ._framing import OWN, frames, shares, special_id
from ._loading import load

_USUAL_PADS = ("[PAD]", "<pad>", "<|endoftext|>", "</s>")
_UNLIMITED = 2**62
_MARGIN = 64  # words between the last token kept and a place where the text is cut before tokenizing


@dataclass(frozen=True, eq=False)
class EncodedText:
    """(rows, length) arrays. `mask` is False on padding, and `type_ids` is 1 on the second text of a pair."""

    ids: Ints
    mask: Bools
    type_ids: Ints
    _source: "TextTokenizer" = field(repr=False)

    @cached_property
    def tokens(self) -> list[list[str]]:
        """The name of each id."""
        name = self._source._backend.id_to_token
        return [list(map(name, row)) for row in (self.ids - self._source.id_offset).tolist()]


class TextTokenizer(TextCodec):
    """Text to ids and back. A control token spelt out in a text, such as "[SEP]", stays text.

    `definition` is the JSON of a `tokenizers.Tokenizer`. The three special tokens default to its own, and
    None leaves out CLS or SEP. `id_offset` is added to every id.
    """

    def __init__(
        self,
        definition: str,
        *,
        cls_token: str | None = OWN,
        sep_token: str | None = OWN,
        pad_token: str = OWN,
        id_offset: int = 0,
    ) -> None:
        super().__init__(definition)
        self.id_offset = whole("id_offset", id_offset, 0, MAX_VOCAB)
        self.vocab_size = self._size + self.id_offset
        self._single, self._pair = frames(self._backend, cls_token, sep_token)
        if pad_token == OWN:
            pad_token = next((name for name in _USUAL_PADS if self._backend.token_to_id(name) is not None), OWN)
        self._pad = None if pad_token == OWN else special_id(self._backend, "pad_token", pad_token)

    @classmethod
    def from_pretrained(
        cls,
        name_or_folder: PathLike,
        *,
        cls_token: str | None = OWN,
        sep_token: str | None = OWN,
        pad_token: str = OWN,
        id_offset: int = 0,
        lowercase: bool | None = None,
    ) -> "TextTokenizer":
        """From a hub name, or from tokenizer.json, vocab.json with merges.txt, or vocab.txt, or their folder.

        `lowercase` is for a bare vocab.txt, which does not say; it defaults to tokenizer_config.json, then True.
        """
        try:
            definition, own_pad = load(name_or_folder, lowercase, own_framing=cls_token == sep_token == OWN)
            pad_token = own_pad or OWN if pad_token == OWN else pad_token
            return cls(definition, cls_token=cls_token, sep_token=sep_token, pad_token=pad_token, id_offset=id_offset)
        except ValueError as error:
            raise ValueError(f"{name_or_folder}: {error}") from None

    def encode(self, text: str) -> list[int]:
        """The ids of a text, with no CLS or SEP."""
        return [token + self.id_offset for token in next(self._pieces([text]))]

    def decode(self, ids: Any) -> str:
        """The text of ids, without control tokens. Broken UTF-8 gives replacement characters."""
        listed = as_array(ids).tolist()
        for position, token in enumerate(listed):  # the library would pass over an id that it does not know
            if not isinstance(token, int) or not self.id_offset <= token < self.vocab_size:
                raise ValueError(f"position {position}: {token} is not an id of this text tokenizer.")
        return str(self._backend.decode([token - self.id_offset for token in listed], skip_special_tokens=True))

    def encode_batch(
        self,
        texts: Iterable[str],
        pairs: Iterable[str] | None = None,
        *,
        max_tokens: int | None = None,
        truncation: Literal["head", "random", "shuffle"] = "head",
        seeds: Any = None,
        padding: PadLength = "longest",
        pad_side: PadSide = "right",
        pad_to_multiple_of: int | None = None,
    ) -> EncodedText:
        """One framed and padded row for each text, or for each text and its partner in `pairs`.

        `max_tokens` counts the framing, which always survives. A text that is too long keeps its first
        tokens ("head"), a subset in order ("random") or a subset in any order ("shuffle").
        """
        padder = Padding(padding, pad_side, pad_to_multiple_of)
        one_of("truncation", truncation, METHODS)
        if isinstance(texts, str) or isinstance(pairs, str):
            raise ValueError("Expected one text a row. For one row, pass [text].")
        firsts, seconds = list(texts), None if pairs is None else list(pairs)
        if seconds is not None and len(seconds) != len(firsts):
            raise ValueError(f"Got {len(firsts)} texts and {len(seconds)} pairs. Pass one partner for each text.")
        if seeds is None and truncation != "head":
            raise ValueError(f'truncation="{truncation}" needs seeds=, with one a row.')
        if self._pad is None:
            raise ValueError("This vocabulary has no usual pad token. Name one with pad_token=.")
        row_seeds = repeat(None) if seeds is None else as_seeds(seeds, len(firsts))
        before, between, after, second_type = self._single if seconds is None else self._pair
        framing, method = len(before + between + after), METHODS[truncation]
        room = _UNLIMITED
        if max_tokens is not None:
            least = framing + (1 if seconds is None else 2)
            room = whole("max_tokens, which must hold the framing and a token of each text,", max_tokens, least)
            room -= framing

        flat, ends = array("q"), array("q", [0])  # `ends` has two entries a row, one for each segment
        partners = repeat([]) if seconds is None else self._rows(seconds, room, method)
        for first, second, seed in zip(self._rows(firsts, room, method), partners, row_seeds, strict=False):
            if len(first) + len(second) > room:
                counts = shares(len(first), len(second), room)
                first = _cut(first, counts[0], method, seed)
                second = _cut(second, counts[1], method, None if seed is None else np.uint64(draw(seed, SECOND_TEXT)))
            flat.fromlist(before + first + between)
            ends.append(len(flat))
            flat.fromlist(second + after)
            ends.append(len(flat))

        segments = np.diff(ends)
        lengths, types = segments[0::2] + segments[1::2], np.repeat(np.tile([0, second_type], len(firsts)), segments)
        ids, mask = padder.matrix(np.array(flat) + self.id_offset, lengths, self._pad + self.id_offset)
        return EncodedText(ids, mask, padder.matrix(types, lengths, 0)[0], self)

    def _rows(self, texts: list[str], room: int, method: int) -> Iterator[list[int]]:
        enough = 16 * (room + _MARGIN)
        if method == HEAD:
            texts = [self._head(t, room, enough) if isinstance(t, str) and len(t) > 4 * enough else t for t in texts]
        return self._pieces(texts)

    def _head(self, text: str, count: int, characters: int) -> str:
        """A start of the text that has the same first tokens. No token depends on a word far after it."""
        words = self._encoder.encode(text[:characters], add_special_tokens=False).word_ids
        return text[:characters] if len(words) > count and words[-1] - words[count] > _MARGIN else text


def _cut(ids: list[int], count: int, method: int, seed: Any) -> list[int]:
    if method == HEAD or len(ids) <= count:
        return ids[:count]
    return [ids[i] for i in truncate(np.ones(len(ids), np.int64), count, count, method, seed).tolist()]
