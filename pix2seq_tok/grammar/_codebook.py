"""A vocabulary resolved against a layout: every id, checked, and the kind of each."""

from collections.abc import Collection, Sequence
from itertools import pairwise

import msgspec
import numpy as np

from .._base.checks import MAX_VOCAB
from .._base.text_codec import TextCodec
from ._quantizer import Grid, Quantizer
from ._table import BOS, CLASS, COORD, END, EOS, MARKER, MISSING, NOISE, OTHER, PAD, SEP, TEXT
from ._vocab import Vocab, plain_copy

# Vocab's attribute for each kind, in the order of the default ids. Markers come before text.
ATTRIBUTES = {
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
_RANGE_NAMES = {COORD: "a coordinate", CLASS: "a class", TEXT: "text"}


class Codebook:
    def __init__(
        self,
        vocab: Vocab | None,
        used: Collection[int],
        markers: Sequence[str],
        quantizer: Quantizer,
        bins: int,
        num_classes: int,
        text: TextCodec | None,
    ) -> None:
        self.markers, self.num_classes = list(markers), num_classes
        self._lengths = {COORD: bins, CLASS: num_classes, TEXT: text._size if text else 0}
        needed = {BOS, EOS, PAD, *used, *([CLASS] if num_classes else [])}
        vocab = self._default(needed) if vocab is None else plain_copy(vocab)
        self.markers += [name for name in vocab.markers if name not in markers]

        starts = {kind: getattr(vocab, name) for kind, name in ATTRIBUTES.items()}
        starts |= {MARKER + i: vocab.markers.get(name) for i, name in enumerate(self.markers)}
        for kind in needed:
            if starts[kind] is None:
                remedy = ATTRIBUTES[kind] if kind < MARKER else "markers"
                raise ValueError(f"The Vocab has no id for {self.name(kind)}. Pass Vocab({remedy}=...).")
        self.first: dict[int, int] = {k: s for k, s in starts.items() if s is not None and self.length(k)}

        controls = {self.first[TEXT] + i for i in text._control_ids} if text else set()
        self.size = self._check(vocab.size, controls)
        self.vocab = msgspec.structs.replace(vocab, size=self.size)
        self.grid = Grid(quantizer, bins, self.first.get(COORD, 0))

        self.kinds = np.full(self.size, OTHER, np.int32)
        if text:
            self.kinds[self.span(TEXT)] = TEXT
            self.kinds[list(controls)] = OTHER
        for kind in sorted(self.first.keys() - {TEXT}, reverse=True):  # EOS after PAD, so a shared id is EOS
            self.kinds[self.span(kind)] = kind if kind < MARKER + len(markers) else OTHER

    def length(self, kind: int) -> int:
        return self._lengths.get(kind, 1)

    def span(self, kind: int) -> slice:
        return slice(self.first[kind], self.first[kind] + self.length(kind))

    def name(self, kind: int) -> str:
        if kind >= MARKER:
            return f"the marker {self.markers[kind - MARKER]!r}"
        return _RANGE_NAMES.get(kind) or ATTRIBUTES[kind].upper()

    def describe(self, kind: int) -> str:
        """A kind with its ids, for a message."""
        span = self.span(kind)
        ids = f"ids {span.start}-{span.stop - 1}" if kind in _RANGE_NAMES else span.start
        return f"{self.name(kind)} ({ids})"

    def kind_of(self, token: int) -> int:
        return int(self.kinds[token]) if 0 <= token < self.size else OTHER

    def _default(self, needed: set[int]) -> Vocab:
        starts, at = {}, 0
        for kind in [*list(ATTRIBUTES)[:-1], *range(MARKER, MARKER + len(self.markers)), TEXT]:
            if kind in needed or kind == COORD:
                starts[kind] = at
                at += self.length(kind)
        _check_size(at)
        ids = {name: starts.get(kind) for kind, name in ATTRIBUTES.items()}
        markers = {name: starts[MARKER + i] for i, name in enumerate(self.markers)}
        return msgspec.convert({**ids, "markers": markers}, Vocab)

    def _check(self, size: int | None, controls: set[int]) -> int:
        """Refuse overlaps, and return the size. A single id may be one of the text's own control tokens."""
        kinds = [kind for kind in self.first if kind != PAD or self.first[PAD] != self.first[EOS]]
        borrowed = [kind for kind in kinds if kind not in _RANGE_NAMES and self.first[kind] in controls]
        for group in (borrowed, [kind for kind in kinds if kind not in borrowed]):
            for a, b in pairwise(sorted(group, key=self.first.__getitem__)):
                if self.span(a).stop > self.first[b]:
                    raise ValueError(f"In the Vocab, {self.describe(a)} overlaps {self.describe(b)}. Move one.")
        needed = max(self.span(kind).stop for kind in kinds)
        _check_size(needed)
        if size is not None and size < needed:
            raise ValueError(f"The Vocab's size is {size}, but its ids need {needed}. Raise it or leave it out.")
        return size or needed


def _check_size(size: int) -> None:
    if size > MAX_VOCAB:
        raise ValueError(f"A vocabulary of {size:,} ids is past the limit of {MAX_VOCAB:,}. Use fewer bins.")
