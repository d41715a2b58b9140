"""Filling in the page."""

import base64
import io
import math
from importlib import resources
from typing import Any

import numpy as np
from PIL import Image as Pillow

from ..._base.checks import Ints
from ..._base.extras import needs
from ..._base.files import PathLike, replacing
from .._findings import Findings
from . import _crops, _plots

with needs("plot"):
    import jinja2


def write_page(path: PathLike, findings: Findings, source: str) -> None:
    uncut = findings.finest._details.trip.lengths
    if findings.tok and findings.max_tokens:
        uncut = findings.bench.through(findings.tok, None).lengths
    plots = {
        "AP ceiling against bins": _plots.ceiling(findings),
        "Error by object size": _plots.error_by_size(findings),
        "Sequence length": _plots.lengths(findings, uncut),
    }
    coarsest = min(findings.reports, key=lambda report: report.bins or 0)
    template = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    page = jinja2.Template(template, autoescape=True, undefined=jinja2.StrictUndefined).render(
        source=source,
        findings=findings,
        advice=_advice(findings, uncut),
        plots={title: _inline(figure.savefig) for title, figure in plots.items() if figure},
        coarsest=findings.title(coarsest),
        worst=[(_inline(Pillow.fromarray(crop).save), about) for crop, about in _crops.worst(findings, coarsest)],
    )
    with replacing(path) as file:
        file.write(page.encode(errors="replace"))


def _advice(findings: Findings, uncut: Ints) -> dict[str, str]:
    """Settings, each with its reason."""
    if not findings.tok or not len(uncut):
        return {}
    advice = {}
    if findings.fewest_bins:
        cut = f" when sequences are cut at {findings.max_tokens}" if findings.max_tokens else ""
        advice[f"bins={findings.fewest_bins}"] = f"The fewest with an AP ceiling of {findings.target_ap:g}{cut}."
    else:
        longest = max(max(objects.width, objects.height) for objects in findings.bench.images)
        advice[f"bins={math.ceil(longest) + 1}"] = "A bin for each pixel of the longest side of any image."
    most, usual = int(uncut.max()), int(np.percentile(uncut, 99, method="higher"))
    shorter = f" {usual} holds 99% of them." if usual < most else ""
    advice[f"max_tokens={most}"] = f"No sequence is cut.{shorter}"
    return advice


def _inline(save: Any) -> str:
    buffer = io.BytesIO()
    save(buffer, format="png")
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()
