"""A text tokenizer with the truncation and padding that the coordinates have."""

from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import repeat
from typing import Any, Literal

import numpy as np

from .._base.checks import MAX_VOCAB, Bools, Ints, as_array, check_int, one_of
from .._base.files import PathLike
from .._base.padding import Padding, PadLength, PadSide
from .._base.seeds import SECOND_TEXT, as_seeds, draw
from .._base.text_codec import TextCodec
from .._base.truncation import HEAD, METHODS, truncate
from ._framing import OWN, frame, share_room, special_id
from ._loading import load

_USUAL_PADS = ("[PAD]", "<pad>", "<|endoftext|>", "</s>")
_UNLIMITED = 2**62
_MARGIN = 64  # words between the last token kept and a place where the text is cut before tokenizing
_CHARACTERS_PER_TOKEN = 16  # a generous estimate; where it is too low, the whole text is tokenized
_WORTH_CUTTING = 4  # a text is cut only if it is this many times as long as the part that is needed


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
        name_of = self._source._backend.id_to_token
        rows = (self.ids - self._source.id_offset).tolist()
        return [[name_of(token) for token in row] for row in rows]


class TextTokenizer(TextCodec):
    """Text to ids and back. A control token spelt out in a text, such as "[SEP]", stays text.

    Args:
        definition: The JSON of a `tokenizers.Tokenizer`.
        cls_token: The token that begins a row. The default is the tokenizer's own, and None leaves it out.
        sep_token: The token that ends each text. The default is the tokenizer's own, and None leaves it out.
        pad_token: The token that fills short rows. The default is a usual pad token of the vocabulary.
        id_offset: A number that is added to every id.

    Raises:
        ValueError: The definition cannot be read, or a named token is not in the vocabulary.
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
        self.id_offset = check_int("id_offset", id_offset, 0, MAX_VOCAB)
        self.vocab_size = self._size + self.id_offset
        self._single = frame(self._backend, 1, cls_token, sep_token)
        self._pair = frame(self._backend, 2, cls_token, sep_token)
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
        """Load a text tokenizer from the Hugging Face hub or from files.

        Args:
            name_or_folder: A hub name, or tokenizer.json, vocab.json with merges.txt, vocab.txt, or their folder.
            cls_token: The token that begins a row. The default is the tokenizer's own, and None leaves it out.
            sep_token: The token that ends each text. The default is the tokenizer's own, and None leaves it out.
            pad_token: The token that fills short rows. The default is the tokenizer's own.
            id_offset: A number that is added to every id.
            lowercase: Whether a bare vocab.txt is uncased. The default follows tokenizer_config.json, or else is True.

        Returns:
            The text tokenizer.

        Raises:
            ValueError: No such files are found, they are malformed, or a named token is not in the vocabulary.
        """
        try:
            definition, own_pad = load(name_or_folder, lowercase, own_framing=cls_token == sep_token == OWN)
            if pad_token == OWN and own_pad:
                pad_token = own_pad
            return cls(definition, cls_token=cls_token, sep_token=sep_token, pad_token=pad_token, id_offset=id_offset)
        except ValueError as error:
            raise ValueError(f"{name_or_folder}: {error}") from None

    def encode(self, text: str) -> list[int]:
        """The ids of a text, with no CLS or SEP.

        Args:
            text: Any Unicode text.

        Returns:
            A list of ids.

        Raises:
            ValueError: The text is not a string, or holds a lone surrogate.
        """
        return [token + self.id_offset for token in next(self._pieces([text]))]

    def decode(self, ids: Any) -> str:
        """The text of ids, without control tokens. Broken UTF-8 gives replacement characters.

        Args:
            ids: One row, as a list, an array or a tensor.

        Returns:
            The text.

        Raises:
            ValueError: An id is not in the vocabulary.
        """
        tokens = as_array(ids).tolist()
        for position, token in enumerate(tokens):  # the library would pass over an id that it does not know
            if not isinstance(token, int) or not self.id_offset <= token < self.vocab_size:
                raise ValueError(f"position {position}: {token} is not an id of this text tokenizer.")
        return str(self._backend.decode([token - self.id_offset for token in tokens], skip_special_tokens=True))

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

        Args:
            texts: One text a row.
            pairs: A second text for each row.
            max_tokens: The longest row. It counts the special tokens, which are never cut.
            truncation: What a text that is too long keeps: its first tokens ("head"), a random subset in order
                ("random"), or a random subset in any order ("shuffle").
            seeds: One integer a row. The two random kinds of truncation need them.
            padding: "longest", or the length of every row.
            pad_side: "right" or "left".
            pad_to_multiple_of: Rounds the padded length up.

        Returns:
            The `ids`, `mask` and `type_ids` as (rows, length) arrays, and the names of the `tokens`.

        Raises:
            ValueError: The counts of texts, pairs and seeds differ, `max_tokens` leaves no room for a text, a row is
                longer than a fixed `padding`, or the vocabulary has no pad token.
        """
        padder = Padding(padding, pad_side, pad_to_multiple_of)
        one_of("truncation", truncation, METHODS)
        if isinstance(texts, str) or isinstance(pairs, str):
            raise ValueError("Expected one text a row. For one row, pass [text].")
        firsts = list(texts)
        seconds = None if pairs is None else list(pairs)
        if seconds is not None and len(seconds) != len(firsts):
            raise ValueError(f"Got {len(firsts)} texts and {len(seconds)} pairs. Pass one partner for each text.")
        if seeds is None and truncation != "head":
            raise ValueError(f'truncation="{truncation}" needs seeds=, with one a row.')
        if self._pad is None:
            raise ValueError("This vocabulary has no usual pad token. Name one with pad_token=.")

        row_seeds = repeat(None) if seeds is None else as_seeds(seeds, len(firsts))
        method = METHODS[truncation]
        before, between, after, second_type = self._single if seconds is None else self._pair
        room = _UNLIMITED  # for the texts' own tokens
        if max_tokens is not None:
            special_count = len(before) + len(between) + len(after)
            shortest = special_count + (1 if seconds is None else 2)
            limit = check_int("max_tokens, which must hold the framing and a token of each text,", max_tokens, shortest)
            room = limit - special_count

        flat_ids = array("q")
        segment_ends = array("q", [0])  # two a row: a segment is one text with the special tokens of its type
        first_rows = self._tokenize(firsts, room, method)
        second_rows = repeat([]) if seconds is None else self._tokenize(seconds, room, method)
        for first, second, seed in zip(first_rows, second_rows, row_seeds, strict=False):
            if len(first) + len(second) > room:
                first_count, second_count = share_room(len(first), len(second), room)
                second_seed = None if seed is None else np.uint64(draw(seed, SECOND_TEXT))
                first = _cut(first, first_count, method, seed)
                second = _cut(second, second_count, method, second_seed)
            flat_ids.fromlist(before + first + between)
            segment_ends.append(len(flat_ids))
            flat_ids.fromlist(second + after)
            segment_ends.append(len(flat_ids))

        segment_lengths = np.diff(segment_ends)  # (2 * rows,)
        lengths = segment_lengths[0::2] + segment_lengths[1::2]  # (rows,)
        flat_types = np.repeat(np.tile([0, second_type], len(firsts)), segment_lengths)
        ids, mask = padder.matrix(np.array(flat_ids) + self.id_offset, lengths, self._pad + self.id_offset)
        type_ids, _ = padder.matrix(flat_types, lengths, 0)
        return EncodedText(ids, mask, type_ids, self)

    def _tokenize(self, texts: list[str], room: int, method: int) -> Iterator[list[int]]:
        if method == HEAD:
            texts = [self._head(text, room) for text in texts]
        return self._pieces(texts)

    def _head(self, text: str, count: int) -> str:
        """A start of a long text that has the same first `count` tokens. No token depends on a word far after it."""
        needed = _CHARACTERS_PER_TOKEN * (count + _MARGIN)
        if not isinstance(text, str) or len(text) <= _WORTH_CUTTING * needed:
            return text
        word_ids = self._encoder.encode(text[:needed], add_special_tokens=False).word_ids
        if len(word_ids) > count and word_ids[-1] - word_ids[count] > _MARGIN:
            return text[:needed]
        return text


def _cut(ids: list[int], count: int, method: int, seed: Any) -> list[int]:
    if method == HEAD or len(ids) <= count:
        return ids[:count]
    kept = truncate(np.ones(len(ids), np.int64), count, count, method, seed)
    return [ids[index] for index in kept.tolist()]
