"""Which epoch a sample belongs to, also under a trainer that never says."""

import inspect
from typing import Any

from .._base.extras import needs

with needs("data"):
    import torch
    from torch import distributed
    from torch.utils.data import DataLoader, get_worker_info

_UNSET = -1
_EPOCHS_A_RANK = 2**40


class Epochs:
    """The epoch that was set or, until one is, how often a loader has fetched each image.

    Both are in shared memory: persistent workers never see a changed attribute, and other workers' changes are lost.
    """

    def __init__(self, count: int) -> None:
        self._epoch = torch.full((1,), _UNSET, dtype=torch.int64)
        self._visits = torch.zeros(max(count, 1), dtype=torch.int32)
        self._rank = 0
        self._share()

    def set(self, epoch: int) -> None:
        self._epoch[0] = epoch

    def current(self, index: int) -> int:
        """The epoch in which to fetch this image now."""
        epoch = int(self._epoch.item())
        if epoch != _UNSET:
            return epoch
        if not _is_loading():
            return 0
        visits = self._visits.numpy()
        slot = index % len(visits)  # a list of pairs may have grown
        visit = int(visits[slot])
        visits[slot] += 1
        # Each rank counts for itself, and must not repeat what another drew for this image an epoch before.
        return self._own_rank() * _EPOCHS_A_RANK + visit

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_rank": self._own_rank()}  # a spawned worker is in no process group

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._share()  # a plain copy has lost it; a worker's has not

    def _own_rank(self) -> int:
        return distributed.get_rank() if distributed.is_available() and distributed.is_initialized() else self._rank

    def _share(self) -> None:
        for tensor in (self._epoch, self._visits):
            tensor.share_memory_()  # type: ignore[no-untyped-call]


def _is_loading() -> bool:
    """Whether a `DataLoader` is asking, and not someone who looks at `dataset[i]`.

    The callers are inspected because `ConcatDataset` and users' wrappers do not pass the loader's `__getitems__` on.
    """
    if get_worker_info() is not None:
        return True
    frame = inspect.currentframe()
    while frame is not None:
        if frame.f_globals.get("__name__") == DataLoader.__module__:
            return True
        frame = frame.f_back
    return False
