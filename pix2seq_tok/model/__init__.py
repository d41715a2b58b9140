"""A small pretrained model that learns any layout: `train` it on a dataset, `load` the run, and `predict`."""

from .._base.extras import needs

with needs("model"):
    from ._model import Model, load
    from ._training import train

__all__ = ["Model", "load", "train"]
