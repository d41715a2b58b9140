"""The special tokens round one text or a pair, and how a pair shares the room between them."""

from itertools import groupby
from typing import Any, NamedTuple

OWN = "own"  # as a token's name: whatever the tokenizer itself uses


class Frame(NamedTuple):
    before: list[int]
    between: list[int]
    after: list[int]
    second_type: int


def special_id(backend: Any, role: str, name: str) -> int:
    if (token := backend.token_to_id(name)) is None:
        raise ValueError(f"The {role} {name!r} is not in the vocabulary. Name one that is.")
    return int(token)


def frames(backend: Any, cls_token: str | None, sep_token: str | None) -> tuple[Frame, Frame]:
    """For one text and for a pair. The tokenizer's own are read off what it does with a probe."""
    result = []
    for texts in (["a"], ["a", "a"]):
        probe = backend.encode(*texts)
        gaps: list[list[int]] = [[], [], []]
        seen = 0
        for sequence, run in groupby(zip(probe.sequence_ids, probe.ids, strict=True), key=lambda pair: pair[0]):
            if sequence is None:
                gaps[2 if seen == len(texts) else seen] += [token for _, token in run]
            else:
                seen += 1
        before, between, after = gaps
        if cls_token != OWN:
            before = [] if cls_token is None else [special_id(backend, "cls_token", cls_token)]
        if sep_token != OWN:
            after = [] if sep_token is None else [special_id(backend, "sep_token", sep_token)]
            between = after * (len(texts) - 1)
        result.append(Frame(before, between, after, max(probe.type_ids, default=0)))
    return result[0], result[1]


def shares(first: int, second: int, room: int) -> tuple[int, int]:
    """A short segment stays whole, and of two long ones the first gets the odd token.

    >>> shares(2, 50, 9), shares(50, 50, 9)
    ((2, 7), (5, 4))
    """
    kept = min(first, max(room - second, (room + 1) // 2))
    return kept, min(second, room - kept)
