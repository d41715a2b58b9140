"""CSV as programs and spreadsheets save it."""

import csv
import io
import re
from pathlib import Path

from ._files import text_of

DELIMITERS = ",;\t"

# A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first.
_FORMULA = re.compile(r"'*\s*[-=+@]|'*[\t\r]")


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


def escaped(text: str) -> str:
    """A user's text as a cell that a spreadsheet shows and does not run."""
    return f"'{text}" if _FORMULA.match(text) else text


def unescaped(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
