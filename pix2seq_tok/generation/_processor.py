"""Constrained decoding."""

from typing import TYPE_CHECKING, Any

from .._base.checks import whole
from .._base.extras import needs
from ..grammar._slot_table import states_after
from ..grammar._table import EOS, NEVER, START
from ..tokenizer._tokenizer import Tokenizer
from . import _steering as steering
from ._steering import SKIP, Steering

if TYPE_CHECKING:
    from torch import Tensor


class LogitsProcessor:
    """`processor(input_ids, scores)` returns the scores with -inf for each token that the grammar forbids.

    It reads the state from `input_ids` at every call and keeps none, so it survives beam search and
    reuse, and it never waits for the device. Every row reaches EOS within `max_new_tokens`, with at least
    `min_objects` objects. The first `prompt_length` tokens are the prompt; what follows the last BOS among
    them is the start of the first object, as with Pix2Seq's box prompts.
    """

    def __init__(self, tok: Tokenizer, *, max_new_tokens: int, prompt_length: int = 1, min_objects: int = 0) -> None:
        self.tok = tok
        self.max_new_tokens = whole("max_new_tokens", max_new_tokens, 1)
        self.prompt_length = whole("prompt_length", prompt_length, 0)
        self.min_objects = whole("min_objects", min_objects, 0, 1 if tok.single else 2**16)
        needed = self.min_objects * int(tok._plan.grammar.table.left[START]) + 1
        if needed > self.max_new_tokens + max(self.prompt_length - 1, 0):
            raise ValueError(f"min_objects={min_objects} takes {needed} tokens with EOS. Raise max_new_tokens.")
        self._tables: dict[Any, tuple[Steering, Tensor]] = {}

    def __call__(self, input_ids: "Tensor", scores: "Tensor") -> "Tensor":
        length = input_ids.shape[-1]
        if input_ids.ndim != 2 or scores.ndim != 2 or len(scores) != len(input_ids) or length < self.prompt_length:
            raise ValueError(
                f"Expected input_ids (rows, at least {self.prompt_length}) and scores (rows, ids), got "
                f"{tuple(input_ids.shape)} and {tuple(scores.shape)}. Check prompt_length, and pass the last step."
            )
        tables, ids = self._on_device(scores)
        kinds, count = self._response(input_ids, tables)
        state, begun = (
            self._fixed(kinds, count, tables) if self.tok._plan.grammar.width else self._walked(kinds, tables)
        )

        cost = tables.cost[state]
        if self.min_objects:
            owed = (self.min_objects - begun[:, None] - tables.begins[state]).clamp(min=0)
            cost = (cost + owed * tables.per_object.where(state[:, None] < len(tables.cost) - 2, 0)).clamp(max=NEVER)
        # Where a prompt has left too little room, the shortest way out is allowed.
        room = cost.amin(1, keepdim=True).clamp(min=self.prompt_length + self.max_new_tokens - length)
        forbidden = (cost > room).gather(1, tables.kinds.expand_as(scores))
        if length >= 2 and self.tok._plan.grammar.has_corners:
            forbidden |= ids < (input_ids[:, -2] * tables.far_corner[state])[:, None]
        masked = scores.masked_fill(forbidden, float("-inf"))
        # An earlier processor may have banned all that the grammar allows. Then the grammar wins.
        return masked.masked_fill_(masked.detach().amax(1, keepdim=True).isneginf() > forbidden, 0)

    def _on_device(self, scores: "Tensor") -> tuple[Steering, "Tensor"]:
        key = (scores.device, width := scores.shape[1])
        if key not in self._tables:
            if width < self.tok.vocab_size:
                raise ValueError(f"The scores have {width} ids, but the tokenizer has {self.tok.vocab_size}.")
            with needs("torch"):
                import torch

            tables = (torch.from_numpy(table).to(scores.device) for table in steering.build(self.tok._plan, width))
            self._tables[key] = Steering(*tables), torch.arange(width, device=scores.device)
        return self._tables[key]

    def _response(self, input_ids: "Tensor", tables: Steering) -> tuple["Tensor", Any]:
        """The kind of each token, with SKIP before the response, and how many tokens the response has."""
        kinds = tables.kinds.take(input_ids.long().clamp(0, len(tables.kinds) - 1))
        generated = input_ids.shape[1] - self.prompt_length
        if not self.prompt_length:
            return kinds.new_full((len(kinds), 1), SKIP) if not generated else kinds, generated
        if self.prompt_length == 1:
            kinds[:, 0] = SKIP
            return kinds, generated
        seen = (input_ids[:, : self.prompt_length] == self.tok.bos_id).cumsum(1)
        given = (seen == seen[:, -1:]) & (seen > 0) & (input_ids[:, : self.prompt_length] != self.tok.bos_id)
        kinds[:, : self.prompt_length].masked_fill_(~given, SKIP)
        return kinds, given.sum(1) + generated

    def _fixed(self, kinds: "Tensor", count: Any, tables: Steering) -> tuple["Tensor", Any]:
        """The state, and the number of objects begun, where all records are equally long."""
        width = self.tok._plan.grammar.width
        if isinstance(count, int):
            count = kinds.new_full((len(kinds),), count)
        state = tables.by_place[count.clamp(max=width) if self.tok.single else count % width, kinds[:, -1]]
        state = state.masked_fill((kinds == EOS).any(1), len(tables.cost) - 2)
        return state, (count + width - 1) // width if self.min_objects else None

    def _walked(self, kinds: "Tensor", tables: Steering) -> tuple["Tensor", Any]:
        """The same for any layout. Each group of tokens is a map of states, and maps are composed in pairs."""
        if self.min_objects:  # this takes the state after every token, which is slower
            states = states_after(tables.step[kinds], START)
            return states[:, -1], tables.begins[START, kinds[:, 0]] + tables.begins[states[:, :-1], kinds[:, 1:]].sum(1)
        rows, length, group = *kinds.shape, len(tables.powers)
        digits = kinds.new_zeros((rows, group << ((length - 1) // group).bit_length()))
        digits[:, :length] = tables.digits.take(kinds)
        numbers = (digits.view(rows, -1, group) * tables.powers).sum(2)
        maps = tables.walks.index_select(0, numbers.view(-1)).view(rows, numbers.shape[1], -1)
        while maps.shape[1] > 1:
            maps = maps[:, 1::2].gather(2, maps[:, 0::2])
        return maps[:, 0, START], None

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_tables": {}}
