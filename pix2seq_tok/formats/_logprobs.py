"""Scores from the log-probabilities that a server returns beside a text."""

import re
from itertools import compress
from typing import Any

import msgspec
import numpy as np

from .._base.checks import Floats, Ints

_SPECIAL = re.compile(rb"<(?!0x)[^<>\s]+>")  # a server may leave such a token out of the text
_BYTE = re.compile(r"<0x([0-9A-F]{2})>")  # as SentencePiece names one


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
    data = np.frombuffer(text.encode(errors="replace"), np.uint8)
    shown = set(_SPECIAL.findall(data.tobytes()))
    kept = np.array([piece in shown or not _SPECIAL.fullmatch(piece) for piece in pieces], bool)
    (starts, stops), values = _places(data, list(compress(pieces, kept))), values[kept]
    first_bytes = np.append(np.flatnonzero(data & 0xC0 != 0x80), len(data))
    bounds = zip(*first_bytes[spans].T.tolist(), strict=True)
    means = np.array([values[stops.searchsorted(a, "right") : starts.searchsorted(b)].mean() for a, b in bounds])
    if np.isnan(means).any():
        raise ValueError(f"logprobs has no number for a token of object {np.isnan(means).argmax()}.")
    return np.asarray(np.exp(means))


def _tokens(logprobs: Any) -> tuple[list[bytes], Floats]:
    wanted = 'logprobs must have "content", or "tokens" and "token_logprobs", as a server gives them for one choice'
    try:
        given = msgspec.convert(
            {"content": logprobs} if isinstance(logprobs, list) else logprobs, _Logprobs, from_attributes=True
        )
        if (tokens := given.content) is None:
            if given.tokens is None or given.token_logprobs is None:
                raise ValueError("it has neither")
            tokens = [_Token(*pair) for pair in zip(given.tokens, given.token_logprobs, strict=True)]
        pieces = [one.piece() for one in tokens]
    except ValueError as error:
        raise ValueError(f"{wanted}: {error}.") from None
    return pieces, np.array([one.logprob for one in tokens], np.float64)


def _places(data: Any, pieces: list[bytes]) -> tuple[Ints, Ints]:
    """Where each token starts and stops among the text's bytes.

    The text may be only a part of what the tokens spell. A server that decodes tokens one by one garbles a character
    that spans several, and may lose spaces, which also shifts its `text_offset`. Then the visible ASCII is lined up,
    and a token with none of it covers the stretch between its neighbours.
    """
    spelt, edges = np.frombuffer(b"".join(pieces), np.uint8), np.cumsum([0, *map(len, pieces)])
    for low, high in ((0, 255), (33, 126)):
        ours, theirs = (np.flatnonzero((part >= low) & (part <= high)) for part in (data, spelt))
        if (shift := spelt[theirs].tobytes().rfind(data[ours].tobytes())) >= 0:
            # The place of each such byte of the tokens; those outside the text are at -1, or past its end.
            places = np.pad(ours, (shift + 1, len(theirs) - shift - len(ours) + 1), constant_values=(-1, len(data)))
            ranks = theirs.searchsorted(edges)
            before, after, blank = places[ranks] + 1, places[ranks + 1], ranks[1:] == ranks[:-1]
            return np.where(blank, before[:-1], after[:-1]), np.where(blank, after[1:], before[1:])
    raise ValueError("The tokens in logprobs do not spell the text. Pass the text and the logprobs of the same reply.")
