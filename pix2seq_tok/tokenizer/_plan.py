"""A tokenizer's declaration, checked once and compiled into what encoding and decoding run on."""

from collections.abc import Sequence
from typing import Any

from ..fields import Field, Records, Text
from ..grammar import NOISE, Codebook, Grammar, Name, Quantizer, Slot, SlotTable, Vocab, slots_in

UNSLOTTED_ROLES = ("eos", "noise_box", "prompt", "pad")


class Plan:
    """What a `Tokenizer` works out once from its layout.

    Attributes:
        grammar: The table of states for the layout.
        book: Which ids stand for bins, classes and the other kinds of token.
        records: Writes objects as tokens and reads them back. `prompt_records` does so for the prompt.
        slots: What each token of a sequence stands for, for embeddings, heads and losses.
    """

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
        self.layout = _fields("layout", layout)
        self.prompt = _fields("prompt", prompt)
        self.noise = noise
        self.single = single
        self.columns = [field.column for field in self.layout if field.column]
        if not self.columns:
            raise ValueError("The layout needs a field that holds data, for example [Box(), Label()].")
        fields = self.layout + self.prompt
        slots = [slot for field in fields for slot in slots_in(field.slots())]
        if not num_classes and any(slot.source == "classes" for slot in slots):
            raise ValueError("The layout has a Label but num_classes is 0. Pass the number of classes.")
        texts = [field.text_tokenizer for field in fields if isinstance(field, Text)]
        if any(text != texts[0] for text in texts[1:]):
            raise ValueError("The prompt and the layout must use the same text tokenizer.")
        if not texts and any(slot.source == "text" for slot in slots):
            raise ValueError("A slot of text needs a Text field in the layout or the prompt, for its text tokenizer.")
        self.text = texts[0] if texts else None

        named = _named_ranges(slots)
        self.grammar = Grammar([(f.column, f.slots()) for f in self.layout], list(named), noise, single)
        prompt_grammar = None
        if prompt:
            prompt_slots = [(field.column, field.slots()) for field in self.prompt]
            prompt_grammar = Grammar(prompt_slots, list(named), noise=False, single=True)
        if noise and NOISE not in self.grammar.used and not texts:
            raise ValueError("noise=True adds a class, but the layout has no Label. Add one.")
        taken = [slot.role for slot in self.grammar.slots if slot.role in UNSLOTTED_ROLES]
        if taken:
            raise ValueError(f"{taken[0]!r} names a loss weight, so it cannot be a column or a role. Choose another.")
        used = self.grammar.used | (prompt_grammar.used if prompt_grammar else set()) | ({NOISE} if noise else set())
        self.book = Codebook(vocab, used, named, bins, num_classes, self.text)
        self.records = Records(self.layout, self.grammar, self.book, quantizer, bins)
        self.prompt_records = prompt_grammar and Records(self.prompt, prompt_grammar, self.book, quantizer, bins)
        self.slots = SlotTable(self.grammar, prompt_grammar, self.book)  # at once: torch.compile cannot trace this


def _fields(name: str, fields: Any) -> tuple[Field, ...]:
    if not isinstance(fields, list | tuple) or not all(isinstance(field, Field) for field in fields):
        raise ValueError(f"{name} must be a list of fields, such as [Box(), Label()]; got {fields!r:.80}.")
    seen = set()
    for field in fields:
        if not hasattr(field, "column"):
            raise ValueError(f'{type(field).__name__} must name its column, as in `column: str = "circles"`.')
        if field.column and field.column in seen:
            raise ValueError(f"The {name} has two {type(field).__name__} fields, but Objects has one such column.")
        seen.add(field.column)
    return tuple(fields)


def _named_ranges(slots: Sequence[Slot]) -> dict[Name, int]:
    """The length of each marker and own range."""
    named: dict[Name, int] = {}
    for slot in slots:
        if slot.source in ("marker", "own") and named.setdefault((slot.source, slot.key), slot.count) != slot.count:
            raise ValueError(f"Two slots called {slot.key!r} differ in their number of ids. Give each its own name.")
    return named
