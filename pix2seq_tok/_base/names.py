"""When two spellings are one name."""

import unicodedata
from collections.abc import Iterable

UNKNOWN = -1
SEVERAL = -2


def folded(name: str) -> str:
    """The name without its case, and whichever way its accents are stored."""
    return unicodedata.normalize("NFC", name.casefold())


def as_seen(name: str) -> str:
    """One spelling for all that look the same, whichever way their accents are stored and whichever spaces they use."""
    return " ".join(unicodedata.normalize("NFC", name).split())


class Names:
    """Finds a class by its exact name, or else folded and stripped, where that leaves only one."""

    def __init__(self, names: Iterable[str]) -> None:
        self._exact: dict[str, int] = {}
        self._loose: dict[str, int] = {}
        for index, name in enumerate(names):
            loose_name = folded(name.strip())
            self._exact[name] = SEVERAL if name in self._exact else index
            self._loose[loose_name] = SEVERAL if loose_name in self._loose else index

    def index(self, name: str) -> int:
        """Its index among the names, or UNKNOWN or SEVERAL, which are negative."""
        return self._exact[name] if name in self._exact else self._loose.get(folded(name.strip()), UNKNOWN)


def numbered(true_texts: Iterable[str], predicted_texts: Iterable[str]) -> tuple[list[int], list[int]]:
    """A number for each text. They are equal where a predicted text names a true one."""
    numbers: dict[str, int] = {}
    true_numbers = [numbers.setdefault(text, len(numbers)) for text in true_texts]
    predicted = list(predicted_texts)
    if all(text in numbers for text in predicted):  # the usual case, and much faster
        return true_numbers, [numbers[text] for text in predicted]
    return true_numbers, list(map(Names(numbers).index, predicted))
