"""The special tokens round one text or a pair, and how a pair shares the room between them."""

from itertools import groupby
from typing import Any, NamedTuple

OWN = "own"  # as a token's name: whichever token the tokenizer itself uses


class Frame(NamedTuple):
    """The special ids of one row: `before` the first text, `between` the two texts, and `after` the last."""

    before: list[int]
    between: list[int]
    after: list[int]
    second_type: int  # the type id of the second text


def special_id(backend: Any, role: str, name: str) -> int:
    token = backend.token_to_id(name)
    if token is None:
        raise ValueError(f"The {role} {name!r} is not in the vocabulary. Name one that is.")
    return int(token)


def frame(backend: Any, text_count: int, cls_token: str | None, sep_token: str | None) -> Frame:
    """The frame of a row of one or two texts. The tokenizer's own is read from how it encodes a sample."""
    sample = backend.encode(*["a"] * text_count)
    before: list[int] = []
    between: list[int] = []
    after: list[int] = []
    gaps = iter([before, after] if text_count == 1 else [before, between, after])
    gap = next(gaps)
    for text_index, tokens in groupby(zip(sample.sequence_ids, sample.ids, strict=True), key=lambda pair: pair[0]):
        if text_index is None:  # special tokens belong to no text
            gap.extend(token for _, token in tokens)
        else:
            gap = next(gaps)

    if cls_token != OWN:
        before = [] if cls_token is None else [special_id(backend, "cls_token", cls_token)]
    if sep_token != OWN:
        after = [] if sep_token is None else [special_id(backend, "sep_token", sep_token)]
        between = after * (text_count - 1)
    return Frame(before, between, after, max(sample.type_ids, default=0))


def share_room(first: int, second: int, room: int) -> tuple[int, int]:
    """How many tokens each text of a pair keeps.

    A short text stays whole, and of two long ones the first gets the odd token.

    >>> share_room(2, 50, 9), share_room(50, 50, 9)
    ((2, 7), (5, 4))
    """
    larger_half = (room + 1) // 2
    first_kept = min(first, max(room - second, larger_half))
    return first_kept, min(second, room - first_kept)
