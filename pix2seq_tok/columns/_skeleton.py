"""What a dataset says about its joints."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

Pairs = tuple[tuple[int, int], ...]

_LEFT = re.compile(r"left|(?<![a-z])l(?![a-z])")


@dataclass(frozen=True)
class Skeleton:
    """Joints are numbered from 0. `flip_pairs` are (left, right), and None where the dataset does not tell.

    `sigmas` are the joints' tolerances in keypoint AP, where the dataset states them.
    """

    names: tuple[str, ...]
    limbs: Pairs = ()
    flip_pairs: Pairs | None = None
    sigmas: tuple[float, ...] | None = None


def pairs_by_name(names: Sequence[str]) -> Pairs | None:
    """Pair "left_eye" with "right_eye", and "L_Eye" with "R_Eye"."""
    lowered = [name.lower() for name in names]
    twins = [_LEFT.sub(lambda side: "right" if side[0] == "left" else "r", name) for name in lowered]
    pairs = [(i, lowered.index(twin)) for i, twin in enumerate(twins) if twin != lowered[i] and twin in lowered]
    return tuple(pairs) or None


_PARTS = ("eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle")
_NAMES = ("nose", *(f"{side}_{part}" for part in _PARTS for side in ("left", "right")))
_LEFT_LIMBS = ((1, 3), (3, 5), (5, 7), (7, 9), (5, 11), (11, 13), (13, 15))
COCO_PERSON = Skeleton(
    _NAMES,
    ((0, 1), (0, 2), (1, 2), (5, 6), (11, 12), *_LEFT_LIMBS, *((a + 1, b + 1) for a, b in _LEFT_LIMBS)),
    pairs_by_name(_NAMES),
)
