"""Scores of predictions against the truth, and what tokenizing costs."""

from ._evaluation import Evaluation, evaluate
from ._inputs import checked_predictions as checked_predictions
from ._keypoints import keypoints
from ._match import Match, match
from ._polygons import Variant as Variant
from ._polygons import polygons
from ._reward import Reward
from ._round_trip import RoundTrip
from ._round_trip import round_trip as round_trip
from ._survey import RoundTrips, round_trips

__all__ = [
    "Evaluation",
    "Match",
    "Reward",
    "RoundTrip",
    "RoundTrips",
    "evaluate",
    "keypoints",
    "match",
    "polygons",
    "round_trips",
]
