"""Reports as pages that stand alone. Importing this needs the `plot` extra."""

from ._evaluation import write_evaluation
from ._round_trips import write_round_trips

__all__ = ["write_evaluation", "write_round_trips"]
