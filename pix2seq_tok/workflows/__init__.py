"""What the `predict` and `show` commands do, as functions that write files and return a report."""

from ._predict import Predicted, predict
from ._show import Shown, show

__all__ = ["Predicted", "Shown", "predict", "show"]
