"""Scores of predictions against the truth. For AP, see `pix2seq_tok.coco`."""

from ._keypoints import keypoints
from ._match import Match, match
from ._polygons import polygons
from ._reward import Reward

__all__ = ["Match", "Reward", "keypoints", "match", "polygons"]
