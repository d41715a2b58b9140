"""The report's plots. No text of the user's goes into them."""

from typing import Any

import numpy as np

from ..._base.extras import needs
from .._findings import Findings

with needs("plot"):
    from matplotlib.figure import Figure
    from matplotlib.ticker import NullLocator, ScalarFormatter

_RED = "#d1242f"
_SIZES = np.array([8, 16, 32, 64, 128, 256])  # pixels: where the classes of object size meet


def _axes(x: str, y: str) -> tuple[Figure, Any]:
    figure = Figure(figsize=(4.6, 3.2), dpi=180, layout="constrained")
    axes = figure.subplots()
    axes.set(xlabel=x, ylabel=y)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.2)
    return figure, axes


def ceiling(findings: Findings) -> Figure | None:
    measured = {report.bins: report.ap for report in findings.reports if report.bins and report.ap is not None}
    if not measured or findings.format_name:
        return None
    figure, axes = _axes("bins", "AP ceiling")
    curve = dict(sorted((findings.tried | measured).items()))
    axes.plot(list(curve), list(curve.values()), color="C0")
    axes.plot(list(measured), list(measured.values()), "o", color="C0")
    if findings.target_ap:
        reached = f": {findings.fewest_bins} bins" if findings.fewest_bins else ""
        axes.axhline(findings.target_ap, color=_RED, linestyle="--", label=f"AP {findings.target_ap:g}{reached}")
        axes.legend(loc="lower right")
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter(ScalarFormatter())
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_ylim(top=1.02)
    return figure


def error_by_size(findings: Findings) -> Figure | None:
    if findings.bench.measure is None:
        return None
    figure, axes = _axes("object size: square root of the area, px", f"mean 1 - {findings.bench.measure}")
    for report in findings.reports:
        if (overlaps := report._details.overlaps) is not None:
            classes = np.searchsorted(_SIZES, report._details.sizes, "right")
            present = np.unique(classes)
            losses = [1 - overlaps[classes == size].mean() for size in present]
            axes.plot(present, losses, "o-", label=findings.title(report))
    if not axes.lines:
        return None
    axes.set_xticks(range(len(_SIZES) + 1), [f"<{_SIZES[0]}", *(f"{size}+" for size in _SIZES)])
    axes.set_ylim(bottom=0)
    axes.legend()
    return figure


def lengths(findings: Findings, uncut: Any) -> Figure | None:
    if not len(uncut):
        return None
    figure, axes = _axes("characters" if findings.format_name else "tokens, before any cut", "sequences")
    # Bars of a whole number of records each, or they would alternate between full and empty.
    unit = int(np.gcd.reduce(uncut - uncut.min())) or 1
    step = unit * (int(np.ptp(uncut)) // (40 * unit) + 1)
    axes.hist(uncut, np.arange(uncut.min() - unit / 2, uncut.max() + step + 1, step), color="C0")
    cut = findings.max_tokens or int(np.percentile(uncut, 99, method="higher"))
    name = "the cut" if findings.max_tokens else "99th percentile"
    axes.axvline(cut, color=_RED, linestyle="--", label=f"{name}, {cut}: {(uncut > cut).sum()} are longer")
    axes.legend(loc="upper right")
    return figure
