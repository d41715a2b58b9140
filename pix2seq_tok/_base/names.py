"""When two spellings are one name."""

import unicodedata
from collections.abc import Iterable

UNKNOWN, SEVERAL = -1, -2


def folded(name: str) -> str:
    """Without its case, and whichever way its accents are stored."""
    return unicodedata.normalize("NFC", name.casefold())


class Names:
    """Finds a class by its exact name, or else folded and stripped, where that leaves only one."""

    def __init__(self, names: Iterable[str]) -> None:
        self._exact: dict[str, int] = {}
        self._loose: dict[str, int] = {}
        for place, name in enumerate(names):
            for places, key in (self._exact, name), (self._loose, folded(name.strip())):
                places[key] = SEVERAL if key in places else place

    def place(self, name: str) -> int:
        """Its place among the names, or UNKNOWN or SEVERAL, which are negative."""
        return self._exact[name] if name in self._exact else self._loose.get(folded(name.strip()), UNKNOWN)


def numbered(ours: Iterable[str], theirs: Iterable[str]) -> tuple[list[int], list[int]]:
    """Numbers that are equal where one of their texts names one of ours."""
    places: dict[str, int] = {}
    numbers, theirs = [places.setdefault(text, len(places)) for text in ours], list(theirs)
    if all(text in places for text in theirs):  # the usual case, and much faster
        return numbers, [places[text] for text in theirs]
    return numbers, list(map(Names(places).place, theirs))
