"""What a field declares: slots, in a row, as alternatives or repeated."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from .._base.checks import MAX_VOCAB, check_int, one_of

Measure = Literal["position", "size", "angle", "category"]
# The range of ids that a slot takes its token from. A marker or an "own" range is known by the slot's `key`.
Source = Literal["bins", "classes", "noise", "missing", "sep", "end", "text", "marker", "own"]


@dataclass(frozen=True)
class Slot:
    """One place for a token in a record. Make one with `Slot.x`, `Slot.angle` and the like.

    `name` is what messages call it, and `role` what loss weights are set by: by default its column's name.
    `measure` is None for a token that measures nothing. `column` and `ids` are filled in `Tokenizer.slots`.
    """

    name: str
    source: Source
    measure: Measure | None = None
    axis: Literal["x", "y"] | None = None
    role: str = ""
    key: str = ""
    count: int = 1  # of the ids of an own range
    period: float = 0.0  # of an angle
    far: bool = False  # may not be below the value two slots back, as a box's second corner
    column: str | None = None
    ids: range = range(0)

    @staticmethod
    def x(name: str, *, role: str = "", far: bool = False) -> "Slot":
        """A position from 0 to the image's width. With `far`, it is not below the x two slots before."""
        return Slot(name, "bins", "position", "x", role, far=far)

    @staticmethod
    def y(name: str, *, role: str = "", far: bool = False) -> "Slot":
        """A position from 0 to the image's height."""
        return Slot(name, "bins", "position", "y", role, far=far)

    @staticmethod
    def width(name: str, *, role: str = "") -> "Slot":
        """A size from 0 to the image's width."""
        return Slot(name, "bins", "size", "x", role)

    @staticmethod
    def height(name: str, *, role: str = "") -> "Slot":
        """A size from 0 to the image's height."""
        return Slot(name, "bins", "size", "y", role)

    @staticmethod
    def length(name: str, *, role: str = "") -> "Slot":
        """A size in any direction, from 0 to the image's diagonal."""
        return Slot(name, "bins", "size", None, role)

    @staticmethod
    def angle(name: str, bins: int, *, period: float = 2 * math.pi, role: str = "") -> "Slot":
        """Radians that wrap at `period`, in `bins` ids of their own. The middle id is 0."""
        if not 0 < period < math.inf:
            raise ValueError(f"An angle's period must be positive and finite, got {period}.")
        return Slot(
            name, "own", "angle", None, role, name, check_int("An angle's bins", bins, 2, MAX_VOCAB), float(period)
        )

    @staticmethod
    def category(name: str, classes: int, *, role: str = "") -> "Slot":
        """A whole number below `classes`, in ids of its own. Slots of one name share them."""
        return Slot(name, "own", "category", None, role, name, check_int("classes", classes, 1, MAX_VOCAB))

    @staticmethod
    def token(name: str, source: Source, *, role: str = "") -> "Slot":
        """One of the tokenizer's own tokens: "sep" or "end", or a number in its "classes" or its "text"."""
        one_of("A token's source", source, ("sep", "end", "classes", "text"))
        return Slot(name, source, "category" if source == "classes" else None, None, role)

    @staticmethod
    def marker(name: str) -> "Slot":
        """The one token of this name."""
        return Slot(f"marker {name!r}", "marker", role="marker", key=name)

    def missing(self) -> "Slot":
        """The MISSING token in this slot's place, for the other branch of an `Either`."""
        return replace(self, source="missing", measure=None, role="missing", far=False)


@dataclass(frozen=True)
class Repeat:
    """`items`, at least `least` times, with `between` them."""

    items: "Pattern"
    least: int = 1
    between: "Pattern" = ()


@dataclass(frozen=True)
class Either:
    """One of the `branches`, whose first tokens must tell them apart."""

    branches: Sequence["Pattern"]


Pattern = Sequence[Slot | Repeat | Either]


def slots_in(pattern: Pattern) -> Iterator[Slot]:
    """In the order in which they are written down, by which a `Run` numbers them."""
    for item in pattern:
        if isinstance(item, Slot):
            yield item
        elif isinstance(item, Repeat | Either):
            for part in (item.items, item.between) if isinstance(item, Repeat) else item.branches:
                yield from slots_in(part)
        else:
            raise ValueError(f"slots() must give a list of Slot, Repeat and Either; got {item!r:.60} in it.")


def described(pattern: Pattern) -> list[Any]:
    """As plain data, with all that decides what a token means."""
    listed: list[Any] = []
    for item in pattern:
        if isinstance(item, Repeat):
            listed.append({"repeat": described(item.items), "least": item.least, "between": described(item.between)})
        elif isinstance(item, Either):
            listed.append({"either": [described(branch) for branch in item.branches]})
        else:
            keys = ("name", "source", "measure", "axis", "key", "count", "period", "far")
            listed.append({key: getattr(item, key) for key in keys if getattr(item, key) != getattr(Slot, key, None)})
    return listed
