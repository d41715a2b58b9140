"""Constrained decoding."""

from typing import TYPE_CHECKING, Any

from .._base.checks import check_int
from ..grammar import NEVER, START, is_being_traced, states_after
from ..tokenizer import Tokenizer
from ._mask_tables import MaskTables, fewest_vertices, mask_tables

if TYPE_CHECKING:
    from torch import Tensor

_MAX_MIN_OBJECTS = 2**16


class LogitsProcessor:
    """`processor(input_ids, scores)` returns the scores with -inf for each token that the grammar forbids.

    It reads the state from `input_ids` at every call and keeps none, so it survives beam search and reuse, and it
    never waits for the device. Every ring closes, and every row reaches EOS, within `max_new_tokens`.

    Args:
        tok: The tokenizer whose layout is generated.
        max_new_tokens: The most tokens after the prompt, EOS included.
        prompt_length: How many tokens generation starts from. A prompt that ends with BOS, or with any token that
            the layout cannot have there, is found without it. What follows the prompt's last BOS is the start of the
            first object, as with Pix2Seq's box prompts, and counts as new unless `prompt_length` covers it.
        min_objects: EOS is forbidden until a row has this many objects.
        max_vertices: A ring or a line ends when it has this many vertices.
        max_repeats: Stops a decoder that is stuck. A ring or a line ends when it has come back to one of its
            vertices this many times, and a row ends when it has written one object again this many times.

    Raises:
        ValueError: If no sequence of the layout keeps to the limits.
    """

    def __init__(
        self,
        tok: Tokenizer,
        *,
        max_new_tokens: int,
        prompt_length: int = 1,
        min_objects: int = 0,
        max_vertices: int | None = None,
        max_repeats: int | None = None,
    ) -> None:
        grammar = tok._plan.grammar
        self.tok = tok
        self.max_new_tokens = check_int("max_new_tokens", max_new_tokens, 1)
        self.prompt_length = check_int("prompt_length", prompt_length, 0)
        self.min_objects = check_int("min_objects", min_objects, 0, 1 if tok.single else _MAX_MIN_OBJECTS)
        self.max_vertices = (
            None if max_vertices is None else check_int("max_vertices", max_vertices, fewest_vertices(grammar))
        )
        self.max_repeats = None if max_repeats is None else check_int("max_repeats", max_repeats, 1)
        needed = self.min_objects * int(grammar.table.left[START]) + 1
        if needed > self.max_new_tokens + max(self.prompt_length - 1, 0):
            raise ValueError(f"min_objects={min_objects} takes {needed} tokens with EOS. Raise max_new_tokens.")
        self._arrays = mask_tables(tok._plan)
        self._tensors: dict[Any, MaskTables] = {}  # by device

    def __call__(self, input_ids: "Tensor", scores: "Tensor") -> "Tensor":
        """Mask one step.

        Args:
            input_ids: (rows, tokens), the prompt and all that was generated so far.
            scores: (rows, ids), the logits of the next token. They may be wider than the vocabulary.

        Returns:
            A copy of `scores` with -inf for the forbidden tokens.

        Raises:
            ValueError: If the shapes do not fit the tokenizer or `prompt_length`.
        """
        import torch

        self._check(input_ids, scores)
        tables = self._tables_on(scores.device)
        ids = self._from_bos(input_ids)  # (rows, tokens + 1)
        kinds = tables.kinds.take(ids.clamp(0, self.tok.vocab_size))
        states = states_after(kinds, tables.step, START)
        state = states[:, -1]
        # Only BOS and the tokens that the grammar forbids lead to START, and neither is ever generated.
        positions = torch.arange(ids.shape[1], device=ids.device)
        prompt_end = (positions * (states == START)).amax(1, keepdim=True)  # (rows, 1)

        cost = tables.cost[state]  # (rows, kinds)
        if self.max_vertices or self.max_repeats:
            must_close = self._ring_is_full(ids, tables.in_ring[states], positions)
            cost = cost.masked_fill(must_close & tables.closing[state], NEVER)
        if self.min_objects or self.max_repeats:
            begins = tables.begins[states.roll(1, 1), kinds] & (positions > prompt_end)  # (rows, tokens + 1)
            owed = self.min_objects - begins.sum(1, keepdim=True)
            if self.min_objects:
                owed_after = (owed - tables.begins[state].long()).clamp(min=0)  # (rows, kinds)
                cost = (cost + owed_after * tables.object_cost[state]).clamp(max=NEVER)
            if self.max_repeats and not self.tok.single:
                must_end = (_earlier_copies(ids, begins, positions) >= self.max_repeats) & (owed <= 0)
                cost = cost.masked_fill(must_end & tables.ending[state], NEVER)

        generated = input_ids.shape[1] - prompt_end.clamp(min=self.prompt_length)
        # Where a prompt has left too little room, the shortest way out is allowed.
        room = torch.maximum(self.max_new_tokens - generated, cost.amin(1, keepdim=True))
        candidates = torch.arange(scores.shape[1], device=ids.device)
        candidate_kinds = tables.kinds.take(candidates.clamp(max=self.tok.vocab_size))
        forbidden = (cost > room).gather(1, candidate_kinds.expand_as(scores))  # (rows, ids)
        if self.tok._plan.grammar.has_corners:
            near_corner = ids.roll(1, 1)[:, -1] * tables.far_corner[state]
            forbidden = forbidden | (candidates < near_corner[:, None])

        masked = scores.masked_fill(forbidden, -torch.inf)
        # An earlier processor may have banned all that the grammar allows. Then the grammar wins.
        all_banned = masked.detach().amax(1, keepdim=True).isneginf()
        return masked.masked_fill_(all_banned & ~forbidden, 0)

    def _check(self, input_ids: "Tensor", scores: "Tensor") -> None:
        is_one_step = input_ids.ndim == 2 and scores.ndim == 2 and scores.shape[0] == input_ids.shape[0]
        if not is_one_step or input_ids.shape[1] < self.prompt_length:
            raise ValueError(
                f"Expected input_ids (rows, at least {self.prompt_length}) and scores (rows, ids), got "
                f"{tuple(input_ids.shape)} and {tuple(scores.shape)}. Check prompt_length, and pass the last step."
            )
        if scores.shape[1] < self.tok.vocab_size:
            raise ValueError(f"The scores have {scores.shape[1]} ids, but the tokenizer has {self.tok.vocab_size}.")

    def _tables_on(self, device: Any) -> MaskTables:
        import torch

        if device in self._tensors:
            return self._tensors[device]
        tables = MaskTables(*[torch.from_numpy(array).to(device, non_blocking=True) for array in self._arrays])
        if not is_being_traced():
            self._tensors[device] = tables
        return tables

    def _from_bos(self, input_ids: "Tensor") -> "Tensor":
        """The ids after one more BOS, and with BOS in place of the prompt's tokens up to its first BOS."""
        import torch

        bos = self.tok.bos_id
        ids = torch.nn.functional.pad(input_ids.long(), (1, 0), value=bos)
        prompt = ids[:, 1 : self.prompt_length + 1]
        prompt.masked_fill_((prompt == bos).cumsum(1) == 0, bos)
        return ids

    def _ring_is_full(self, ids: "Tensor", in_ring: "Tensor", positions: "Tensor") -> "Tensor":
        """(rows, 1): whether the ring or line that a row ends in has reached a limit."""
        before_ring = (positions * ~in_ring).amax(1, keepdim=True)
        ring_tokens = ids.shape[1] - 1 - before_ring
        is_full = ring_tokens >= (2 * self.max_vertices if self.max_vertices else NEVER)
        if self.max_repeats:
            previous = ids.roll(1, 1)
            ends_vertex = (positions > before_ring) & ((positions - before_ring) % 2 == 0)
            is_last_vertex = ends_vertex & (ids == ids[:, -1:]) & (previous == previous[:, -1:])
            is_full = is_full | (is_last_vertex.sum(1, keepdim=True) > self.max_repeats)
        return is_full

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_arrays", "_tensors")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"max_vertices": None, "max_repeats": None} | state)  # older pickles have no limits
        self._arrays = mask_tables(self.tok._plan)
        self._tensors = {}


def _earlier_copies(ids: "Tensor", begins: "Tensor", positions: "Tensor") -> "Tensor":
    """(rows, 1): how many earlier records of a row have the same tokens as its last one."""
    starts = (positions * begins).cummax(1).values  # (rows, tokens): where each token's record starts, or 0
    offsets = positions - starts
    counterparts = (starts[:, -1:] + offsets).clamp(max=ids.shape[1] - 1)  # the same position in the last record
    differs = ids != ids.gather(1, counterparts)
    last_difference = (positions * differs).cummax(1).values
    ends_record = begins.roll(-1, 1)
    is_copy = ends_record & (last_difference < starts) & (offsets == offsets[:, -1:])
    return is_copy.sum(1, keepdim=True)
