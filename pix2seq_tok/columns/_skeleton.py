"""What a dataset says about its joints."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

Pairs = tuple[tuple[int, int], ...]

# The words of a name: "paw2LF_top" has paw, LF and top.
_WORD = re.compile(r"[A-Z]{2,}(?![a-z])|[A-Z]?[a-z]+|[A-Z]")
# A word that names a side: left, L, or a limb's code, such as FL for front left and RH for right hind.
_SIDE = re.compile(r".*(left|right).*|[fhbmap]?[lr]|[lr][fhbmap]")
# Bodies have these in pairs. Two such joints that are not paired by name, as ear1 and ear2, have unknown sides.
_PAIRED_PART = re.compile(
    r"(?:fore|front|hind|back)?"
    r"(ear|eye|paw|leg|arm|hand|foot|wing|fin|antenna|shoulder|elbow|wrist|hip|knee|ankle|hoof|horn|heel)s?"
)


@dataclass(frozen=True)
class Skeleton:
    """What a dataset says about its joints, which are numbered from 0.

    Attributes:
        names: Each joint's name.
        limbs: The pairs of joints that are drawn joined.
        flip_pairs: The (left, right) joints, or None where the dataset does not tell.
        sigmas: The joints' tolerances in OKS, where the dataset states them.
    """

    names: tuple[str, ...]
    limbs: Pairs = ()
    flip_pairs: Pairs | None = None
    sigmas: tuple[float, ...] | None = None


def pairs_by_name(names: Sequence[str]) -> Pairs | None:
    """The (left, right) joints, as "left_eye" with "right_eye", "pawL" with "pawR", or "LF" with "RF".

    It is None unless every joint that seems to have a side has its partner, since a mirror that swaps only some of
    them teaches the others the wrong side.
    """
    index_of = {name.lower(): index for index, name in enumerate(names)}
    pairs = []
    for index, name in enumerate(names):
        partners = {index_of[twin] for twin in _right_spellings(name) if twin in index_of}
        pairs += [(index, partner) for partner in partners]
    paired = [index for pair in pairs for index in pair]
    if not pairs or len(set(paired)) < len(paired) or len(index_of) < len(names):
        return None

    words = [word.lower() for index, name in enumerate(names) if index not in paired for word in _WORD.findall(name)]
    parts = [match[1] for match in map(_PAIRED_PART.fullmatch, words) if match]
    if any(map(_SIDE.fullmatch, words)) or len(set(parts)) < len(parts):
        return None
    return tuple(pairs)


def _right_spellings(name: str) -> list[str]:
    """In lower case, what the right partner could be called if this is a left joint."""
    lowered = name.lower()
    if "left" in lowered:
        return [lowered.replace("left", "right")]
    ends = {end for word in _WORD.finditer(name) for end in (word.start(), word.end() - 1)}
    return [f"{lowered[:i]}r{lowered[i + 1 :]}" for i in ends if lowered[i] == "l"]


_PARTS = ("eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle")
_NAMES = ("nose", *(f"{side}_{part}" for part in _PARTS for side in ("left", "right")))
_LEFT_LIMBS = ((1, 3), (3, 5), (5, 7), (7, 9), (5, 11), (11, 13), (13, 15))
COCO_PERSON = Skeleton(
    _NAMES,
    ((0, 1), (0, 2), (1, 2), (5, 6), (11, 12), *_LEFT_LIMBS, *((a + 1, b + 1) for a, b in _LEFT_LIMBS)),
    pairs_by_name(_NAMES),
)
