"""A vocabulary resolved against a layout: every id, checked, and the kind of each."""

from collections.abc import Collection, Mapping
from itertools import pairwise
from typing import Any

import msgspec
import numpy as np

from .._base.checks import MAX_VOCAB
from .._base.text_codec import TextCodec
from ._table import BOS, CLASS, COORD, END, EOS, MISSING, NAMED, NOISE, OTHER, PAD, SEP, TEXT, Name
from ._vocab import Vocab, plain_copy

# Vocab's attribute for each kind, in the order of the default ids. Markers come before text, and own ranges last.
_ATTRIBUTES = {
    COORD: "coord_start",
    BOS: "bos",
    EOS: "eos",
    PAD: "pad",
    CLASS: "class_start",
    NOISE: "noise",
    MISSING: "missing",
    SEP: "sep",
    END: "end",
    TEXT: "text_start",
}
_DICTS = {"marker": "markers", "own": "ranges"}
_RANGE_NAMES = {COORD: "a coordinate", CLASS: "a class", TEXT: "text"}

VocabKey = tuple[str, str]  # in a Vocab: an attribute, and for one that is a dict, the key


class Codebook:
    """`named` gives the length of each marker and own range that the fields declare."""

    def __init__(
        self,
        vocab: Vocab | None,
        used: Collection[int],
        named: Mapping[Name, int],
        bins: int,
        num_classes: int,
        text: TextCodec | None,
    ) -> None:
        self.names = list(named)
        self._lengths = {COORD: bins, CLASS: num_classes, TEXT: text._size if text else 0}
        self._lengths |= dict(enumerate(named.values(), NAMED))
        needed = {BOS, EOS, PAD, *used, *([CLASS] if num_classes else [])}
        if vocab is None:
            vocab = vocab_of(laid_out({self.vocab_key(kind): self.length(kind) for kind in sorted({COORD, *needed})}))
        vocab = plain_copy(vocab)
        self.names += [("marker", name) for name in vocab.markers if ("marker", name) not in named]

        self.first: dict[int, int] = {}
        for kind in [*_ATTRIBUTES, *range(NAMED, NAMED + len(self.names))]:
            attribute, key = self.vocab_key(kind)
            start = getattr(vocab, attribute).get(key) if kind >= NAMED else getattr(vocab, attribute)
            if start is None and kind in needed:
                raise ValueError(f"The Vocab has no id for {self.name(kind)}. Pass Vocab({attribute}=...).")
            if start is not None and self.length(kind):
                self.first[kind] = start

        controls = {self.first[TEXT] + i for i in text._control_ids} if text else set()
        self.size = self._check(vocab.size, controls)
        self.vocab = msgspec.structs.replace(vocab, size=self.size)

        self.kinds = np.full(self.size, OTHER, np.int32)
        if text:
            self.kinds[self.span(TEXT)] = TEXT
            self.kinds[list(controls)] = OTHER
        for kind in sorted(self.first.keys() - {TEXT}, reverse=True):  # EOS after PAD, so a shared id is EOS
            self.kinds[self.span(kind)] = kind if kind < NAMED + len(named) else OTHER

    def length(self, kind: int) -> int:
        return self._lengths.get(kind, 1)

    def span(self, kind: int) -> slice:
        return slice(self.first[kind], self.first[kind] + self.length(kind))

    def vocab_key(self, kind: int) -> VocabKey:
        if kind < NAMED:
            return _ATTRIBUTES[kind], ""
        source, key = self.names[kind - NAMED]
        return _DICTS[source], key

    def is_range(self, kind: int) -> bool:
        return kind in _RANGE_NAMES or self.vocab_key(kind)[0] == "ranges"

    def name(self, kind: int) -> str:
        attribute, key = self.vocab_key(kind)
        if kind >= NAMED:
            return f"the marker {key!r}" if attribute == "markers" else f"a token of {key!r}"
        return _RANGE_NAMES.get(kind) or attribute.upper()

    def describe(self, kind: int) -> str:
        """A kind with its ids, for a message."""
        span = self.span(kind)
        ids = f"ids {span.start}-{span.stop - 1}" if self.is_range(kind) else span.start
        return f"{self.name(kind)} ({ids})"

    def kind_of(self, token: int) -> int:
        return int(self.kinds[token]) if 0 <= token < self.size else OTHER

    def _check(self, size: int | None, controls: set[int]) -> int:
        """Refuse overlaps, and return the size. A single id may be one of the text's own control tokens."""
        kinds = [kind for kind in self.first if kind != PAD or self.first[PAD] != self.first[EOS]]
        borrowed = [kind for kind in kinds if not self.is_range(kind) and self.first[kind] in controls]
        for group in (borrowed, [kind for kind in kinds if kind not in borrowed]):
            for a, b in pairwise(sorted(group, key=self.first.__getitem__)):
                if self.span(a).stop > self.first[b]:
                    raise ValueError(f"In the Vocab, {self.describe(a)} overlaps {self.describe(b)}. Move one.")
        needed = max(self.span(kind).stop for kind in kinds)
        _check_size(needed)
        if size is not None and size < needed:
            raise ValueError(f"The Vocab's size is {size}, but its ids need {needed}. Raise it or leave it out.")
        return size or needed


def laid_out(lengths: Mapping[VocabKey, int]) -> dict[VocabKey, int]:
    """The first id of each range, in the default order."""
    order = [*list(_ATTRIBUTES.values())[:-1], "markers", "text_start", "ranges"]
    starts = {}
    at = 0
    for key in sorted(lengths, key=lambda key: order.index(key[0])):
        starts[key] = at
        at = at + lengths[key]
    _check_size(at)
    return starts


def vocab_of(starts: Mapping[VocabKey, int], size: int | None = None) -> Vocab:
    ids: dict[str, Any] = {"coord_start": None, "markers": {}, "ranges": {}, "size": size}
    for (attribute, key), start in starts.items():
        ids[attribute] = {**ids[attribute], key: start} if attribute in _DICTS.values() else start
    return Vocab(**ids)


def _check_size(size: int) -> None:
    if size > MAX_VOCAB:
        raise ValueError(f"A vocabulary of {size:,} ids is past the limit of {MAX_VOCAB:,}. Use fewer bins.")
