"""A tokenizer's declaration, checked once and compiled into what encoding and decoding run on."""

from collections.abc import Sequence
from typing import Any

from ..fields._fields import Field, Label, Marker, Polygon, Text
from ..fields._records import build_grammar
from ..grammar._codebook import Codebook
from ..grammar._quantizer import Quantizer
from ..grammar._table import NOISE
from ..grammar._vocab import Vocab


class Plan:
    def __init__(
        self,
        layout: Sequence[Field],
        prompt: Sequence[Field],
        *,
        bins: int,
        num_classes: int,
        noise: bool,
        single: bool,
        quantizer: Quantizer,
        vocab: Vocab | None,
    ) -> None:
        self.layout, self.prompt = _fields("layout", layout), _fields("prompt", prompt)
        self.noise, self.single = noise, single
        fields = self.layout + self.prompt
        if all(isinstance(field, Marker) for field in self.layout):
            raise ValueError("The layout needs a field that holds data, for example [Box(), Label()].")
        if Label() in fields and not num_classes:
            raise ValueError("The layout has a Label but num_classes is 0. Pass the number of classes.")
        texts = [field.text_tokenizer for field in fields if isinstance(field, Text)]
        if any(text != texts[0] for text in texts[1:]):
            raise ValueError("The prompt and the layout must use the same text tokenizer.")
        if noise and Label() not in self.layout and not texts:
            raise ValueError("noise=True adds a class, but the layout has no Label. Add one.")

        markers = list(dict.fromkeys(field.name for field in fields if isinstance(field, Marker)))
        self.grammar = build_grammar(self.layout, markers, noise, single)
        used = self.grammar.used | ({NOISE} if noise else set())
        if self.prompt:
            used |= build_grammar(self.prompt, markers, noise=False, single=True).used
        self.text = texts[0] if texts else None
        self.book = Codebook(vocab, used, markers, quantizer, bins, num_classes, self.text)
        self.has_polygons = any(isinstance(field, Polygon) for field in self.layout)


def _fields(name: str, fields: Any) -> tuple[Field, ...]:
    if not isinstance(fields, list | tuple) or not all(isinstance(field, Field) for field in fields):
        raise ValueError(f"{name} must be a list of fields, such as [Box(), Label()]; got {fields!r:.80}.")
    return tuple(fields)
