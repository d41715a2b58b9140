"""What a `Model` that version 0.1 pickled looks for here. `Model.__setstate__` upgrades it."""

from ._model import Model

Description = dict  # its fields have changed since

__all__ = ["Description", "Model"]
