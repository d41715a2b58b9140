"""The field of a text."""

from itertools import pairwise
from typing import ClassVar

import numpy as np

from .._base.text_codec import TextCodec
from ..columns import Texts
from ..grammar import Repeat, Slot
from ._field import Field, Run
from ._frames import Frames


class Text(Field, frozen=True):
    """Text tokens and then END, from `Objects.texts`: open-vocabulary labels, OCR, captions.

    Args:
        text_tokenizer: A `text.TextTokenizer`. Its ids follow the tokenizer's own, and it is saved with it.
    """

    column: ClassVar[str] = "texts"
    text_tokenizer: TextCodec

    def __post_init__(self) -> None:
        if not isinstance(self.text_tokenizer, TextCodec):
            raise ValueError(f"Text takes a pix2seq_tok.text.TextTokenizer, got {self.text_tokenizer!r:.60}.")

    def slots(self) -> list[Slot | Repeat]:
        return [Repeat([Slot.token("text", "text", role="text")], least=0), Slot.token("text end", "end", role="end")]

    def write(self, column: Texts, frames: Frames) -> Run:
        tokens: list[int] = []
        offsets = [0]
        for i, ids in enumerate(self.text_tokenizer._pieces(column.values)):
            if not self.text_tokenizer._control_ids.isdisjoint(ids):
                remedy = "Use a byte-level one, such as GPT-2's."
                raise frames.error(i, f"the text tokenizer has no token for part of {column.values[i]!r:.60}. {remedy}")
            tokens += [*ids, -1]
            offsets.append(len(tokens))
        values = np.array(tokens, np.float64)
        return Run(values, (values < 0).astype(np.int64), np.array(offsets))

    def read(self, values: Run, frames: Frames) -> Texts:
        ids = values.values.astype(np.int64).tolist()
        rows = [ids[start : stop - 1] for start, stop in pairwise(values.offsets.tolist())]
        return Texts.wrap(self.text_tokenizer._backend.decode_batch(rows))
