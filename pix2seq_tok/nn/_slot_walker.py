"""The slot table as a module."""

from .._base.extras import needs
from ..grammar import WalkTables
from ..tokenizer import Tokenizer

with needs("torch"):
    import torch
    from torch import Tensor


class SlotWalker(torch.nn.Module):
    """`tok.slots.walk` and `tok.slots.upcoming` for use inside a model.

    Its tables are buffers, so they follow the model to its device, compile and export with it, and stay out of
    its `state_dict`.

    Args:
        tok: The tokenizer whose slots are found.
    """

    kinds: Tensor
    step: Tensor
    filled: Tensor

    def __init__(self, tok: Tokenizer) -> None:
        super().__init__()
        self._start = tok.slots._start
        for name, table in tok.slots._arrays._asdict().items():
            self.register_buffer(name, torch.tensor(table), persistent=False)

    def walk(self, ids: Tensor) -> Tensor:
        """The number of each token's slot, in the shape of `ids`, or 0 for none."""
        slots: Tensor = WalkTables(self.kinds, self.step, self.filled).walk(ids.long(), self._start)
        return slots

    def upcoming(self, ids: Tensor) -> Tensor:
        """For each token, the number of the slot that a coordinate would fill if one came next."""
        slots: Tensor = WalkTables(self.kinds, self.step, self.filled).upcoming(ids.long(), self._start)
        return slots
