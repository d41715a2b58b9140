"""Prompts: the tokens before BOS, which the model reads and is not trained to write."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._base.checks import Ints
from ..columns import Objects, unchecked
from ..fields import ObjectSource
from ._decode import one_row
from ._plan import Plan


def prompt_rows(plan: Plan, prompts: Sequence[Any]) -> list[Ints]:
    """The ids of each prompt."""
    if isinstance(prompts, str | Objects):
        raise ValueError("Expected one prompt a row. For one row, pass [prompt].")
    rows = []
    records = []
    record_rows = []
    for number, prompt in enumerate(prompts):
        if prompt is None or isinstance(prompt, str | Objects):
            rows.append(np.zeros(0, np.int64))
            records.append(_as_record(plan, prompt, number))
            record_rows.append(number)
        else:
            rows.append(one_row(prompt)[0])
            if rows[-1].min(initial=0) < 0 or plan.book.vocab.bos in rows[-1]:
                raise ValueError(f"prompt {number} holds BOS or a negative id. Pass it without padding or BOS.")
    if plan.prompt_records and records:
        tokens, width, bounds = plan.prompt_records.write(ObjectSource(records, user="the prompt"))
        for number, row in zip(record_rows, np.split(tokens, len(records) if width else bounds[1:-1]), strict=True):
            rows[number] = row
    return rows


def _as_record(plan: Plan, prompt: str | Objects | None, number: int) -> Objects:
    if prompt is None:
        return unchecked(1, 1, 1, {})
    if not plan.prompt or (isinstance(prompt, str) and not any(hasattr(f, "text_tokenizer") for f in plan.prompt)):
        raise ValueError(
            f"The tokenizer has no field for prompt {number}. Declare one: Tokenizer(..., prompt=[Text(t)]), "
            "or prompt=[Box()]."
        )
    if isinstance(prompt, str):
        return unchecked(1, 1, 1, {"texts": [prompt]})
    if len(prompt) != 1:
        raise ValueError(f"prompt {number} has {len(prompt)} objects. A prompt is one: pass objects[i].")
    return prompt
