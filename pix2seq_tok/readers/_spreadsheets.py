"""CSV as programs and spreadsheets save it."""

import csv
import io
import re
from pathlib import Path

from ._files import text_of

DELIMITERS = ",;\t"

# A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first.
_FORMULA = re.compile(r"'*\s*[-=+@]|'*[\t\r]")
_THOUSANDS = re.compile(r"-?[1-9]\d?[.,]\d{3}")  # of pixels, so below 100,000


def read_rows(file: Path, delimiter: str) -> list[tuple[int, list[str]]]:
    """The rows that are not blank, each with the number of its line."""
    reader = csv.reader(io.StringIO(text_of(file)), delimiter=delimiter, skipinitialspace=True)
    try:
        return [(reader.line_num, row) for row in reader if any(cell.strip() for cell in row)]
    except csv.Error as error:
        raise ValueError(f"it is not valid CSV: {error}.") from None


def with_decimal_point(cell: str, delimiter: str) -> str:
    """A spreadsheet that separates with something else may write decimals with a comma."""
    return cell if delimiter == "," else cell.replace(",", ".")


def refuse_thousands(cells: list[tuple[int, str]]) -> None:
    """Refuse numbers such as 1.300 among whole ones, unless another cell shows that their mark begins decimals.

    Each cell comes with the number of its line.
    """
    numbers = [(line, cell.strip()) for line, cell in cells if cell.strip()]
    for mark in ".,":
        marked = [(line, cell) for line, cell in numbers if mark in cell]
        if 0 < len(marked) < len(numbers) and all(_THOUSANDS.fullmatch(cell) for _, cell in marked):
            line, cell = marked[0]
            raise ValueError(
                f"{cell} in line {line} may have a thousands separator. Save the table without those, or write "
                f"{cell}0 if these are decimals."
            )


def escaped(text: str) -> str:
    """A user's text as a cell that a spreadsheet shows and does not run."""
    return f"'{text}" if _FORMULA.match(text) else text


def unescaped(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
