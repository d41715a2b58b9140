"""How figures are named and written for people."""

import math
from collections.abc import Mapping

Rows = list[list[str]]

_TITLES = {
    "ap": "AP",
    "ap50": "AP50",
    "ap75": "AP75",
    "ap_small": "AP small",
    "ap_medium": "AP medium",
    "ap_large": "AP large",
    "precision50": "precision at 0.5",
    "recall50": "recall at 0.5",
    "f1_50": "F1 at 0.5",
    "f1": "F1 at 0.5:0.95",
    "mean_error_px": "mean error px",
    "pck": "PCK",
    "iou": "image IoU",
    "c_iou": "C-IoU",
    "n_ratio": "N-ratio",
    "polis": "PoLiS px",
    "matched": "matched",
}
_THRESHOLD_DIGITS = 4


def shown(value: float | None) -> str:
    return "-" if value is None else f"{value:.4f}"


def shown_threshold(score: float) -> str:
    """A few digits, rounded down, so that a user who types them in keeps the predictions that have this score."""
    if not score or not math.isfinite(score):
        return f"{score:g}"
    scale = 10 ** (_THRESHOLD_DIGITS - 1 - math.floor(math.log10(abs(score))))
    nearest = round(score * scale)
    return f"{(nearest if nearest / scale <= score else nearest - 1) / scale:g}"


def titled(figures: Mapping[str, float | None]) -> dict[str, str]:
    return {_TITLES[key]: shown(value) for key, value in figures.items()}


def figure_table(figures: Mapping[str, float | None]) -> tuple[list[str], Rows]:
    cells = titled(figures)
    return list(cells), [list(cells.values())]


def aligned(header: list[str], rows: Rows) -> list[str]:
    """A table as lines of text. A user's names are shown, and never steer the terminal."""
    from rich.cells import cell_len

    table = [[cell if cell.isprintable() else repr(cell) for cell in row] for row in [header, *rows]]
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    lines = []
    for row in table:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        figures = [gap + cell for gap, cell in zip(gaps[1:], row[1:], strict=True)]
        lines.append("  ".join([row[0] + gaps[0], *figures]))
    return lines
