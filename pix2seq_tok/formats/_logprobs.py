"""Scores from the log-probabilities that a server returns beside a text."""

import re
from itertools import compress
from typing import Any

import msgspec
import numpy as np

from .._base.checks import Floats, Ints

_SPECIAL = re.compile(rb"<(?!0x)[^<>\s]+>")  # a server may leave such a token out of the text
_BYTE = re.compile(r"<0x([0-9A-F]{2})>")  # as SentencePiece names one
_ANY_BYTE = (0, 255)
_VISIBLE_ASCII = (33, 126)


class _Token(msgspec.Struct):
    token: str
    logprob: float | None
    data: list[int] | None = msgspec.field(default=None, name="bytes")

    def piece(self) -> bytes:
        if byte := _BYTE.fullmatch(self.token):
            return bytes.fromhex(byte[1])
        return bytes(self.data) if self.data else self.token.encode(errors="replace")


class _Logprobs(msgspec.Struct):
    """A chat has `content`, and a plain completion has the other two."""

    content: list[_Token] | None = None
    tokens: list[str] | None = None
    token_logprobs: list[float | None] | None = None


def span_scores(text: str, spans: Ints, logprobs: Any) -> Floats:
    """For each span of characters, the geometric mean of the probabilities of the tokens that reach into it."""
    pieces, values = _tokens(logprobs)
    if not len(spans):
        return np.zeros(0)
    encoded = text.encode(errors="replace")
    special_in_text = set(_SPECIAL.findall(encoded))
    is_in_text = [piece in special_in_text or not _SPECIAL.fullmatch(piece) for piece in pieces]
    values = values[np.array(is_in_text, bool)]
    text_bytes = np.frombuffer(encoded, np.uint8)
    token_starts, token_stops = _token_bounds(text_bytes, list(compress(pieces, is_in_text)))

    starts_character = text_bytes & 0xC0 != 0x80  # UTF-8 goes on with bytes of the form 10xxxxxx
    byte_spans = np.append(np.flatnonzero(starts_character), len(text_bytes))[spans]  # (N, 2)
    first_tokens = token_stops.searchsorted(byte_spans[:, 0], "right")
    stop_tokens = token_starts.searchsorted(byte_spans[:, 1])
    means = np.array([values[first:stop].mean() for first, stop in zip(first_tokens, stop_tokens, strict=True)])
    if np.isnan(means).any():
        raise ValueError(f"logprobs has no number for a token of object {np.isnan(means).argmax()}.")
    return np.asarray(np.exp(means))


def _tokens(logprobs: Any) -> tuple[list[bytes], Floats]:
    """Each token's bytes and log-probability."""
    try:
        document = {"content": logprobs} if isinstance(logprobs, list) else logprobs
        given = msgspec.convert(document, _Logprobs, from_attributes=True)
        if given.content is not None:
            tokens = given.content
        elif given.tokens is not None and given.token_logprobs is not None:
            tokens = [_Token(*pair) for pair in zip(given.tokens, given.token_logprobs, strict=True)]
        else:
            raise ValueError("it has neither")
        pieces = [token.piece() for token in tokens]
    except ValueError as error:
        raise ValueError(
            'logprobs must have "content", or "tokens" and "token_logprobs", as a server gives them for one choice: '
            f"{error}."
        ) from None
    return pieces, np.array([token.logprob for token in tokens], np.float64)


def _token_bounds(text_bytes: Any, pieces: list[bytes]) -> tuple[Ints, Ints]:
    """Where each token starts and stops among the text's bytes.

    The text may be only a part of what the tokens spell. A server that decodes tokens one by one garbles a character
    that spans several, and may lose spaces, which also shifts its `text_offset`. Then the visible ASCII is lined up,
    and a token with none of it covers the stretch between its neighbours.
    """
    token_bytes = np.frombuffer(b"".join(pieces), np.uint8)
    token_offsets = np.cumsum([0, *map(len, pieces)])
    for low, high in (_ANY_BYTE, _VISIBLE_ASCII):
        in_text = np.flatnonzero((text_bytes >= low) & (text_bytes <= high))
        in_tokens = np.flatnonzero((token_bytes >= low) & (token_bytes <= high))
        shift = token_bytes[in_tokens].tobytes().rfind(text_bytes[in_text].tobytes())
        if shift < 0:
            continue
        # For each such byte of the tokens, its position in the text: -1 before the text, and its length after it.
        padding = (shift + 1, len(in_tokens) - shift - len(in_text) + 1)
        positions = np.pad(in_text, padding, constant_values=(-1, len(text_bytes)))
        ranks = in_tokens.searchsorted(token_offsets)  # (tokens + 1,): such bytes before each boundary
        after_previous = positions[ranks] + 1
        at_next = positions[ranks + 1]
        has_none = ranks[1:] == ranks[:-1]
        starts = np.where(has_none, after_previous[:-1], at_next[:-1])
        stops = np.where(has_none, at_next[1:], after_previous[1:])
        return starts, stops
    raise ValueError("The tokens in logprobs do not spell the text. Pass the text and the logprobs of the same reply.")
