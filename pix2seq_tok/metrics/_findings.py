"""The round trips of one dataset side by side: what the command prints, and the page shows."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ..columns._annotations import Annotations
from ..tokenizer._tokenizer import Tokenizer
from ._round_trip import MOST_BINS, Bench, RoundTrip


@dataclass(frozen=True)
class Findings:
    annotations: Annotations
    bench: Bench
    reports: list[RoundTrip]
    tok: Tokenizer | None = None
    format_name: str | None = None
    max_tokens: int | None = None
    target_ap: float | None = None
    fewest_bins: int | None = None
    tried: dict[int, float] = field(default_factory=dict)  # the AP at each count of bins that the search tried

    @property
    def finest(self) -> RoundTrip:
        return max(self.reports, key=lambda report: report.bins or 0)

    @property
    def left_out(self) -> dict[str, int]:
        lacking = int(self.annotations._rows[-1] - self.bench.rows[-1])
        return self.annotations.left_out | ({f"objects without {self.bench.task}": lacking} if lacking > 0 else {})

    @property
    def headline(self) -> str:
        return f"Round trip of {self.finest.objects} objects ({self.bench.task}) in {self.finest.images} images"

    def title(self, report: RoundTrip) -> str:
        return self.format_name or f"{report.bins} bins"

    def table(self) -> tuple[list[str], list[list[str]]]:
        """The header and the rows, with a column a round trip."""
        columns = [report._figures() for report in self.reports]
        unit = "characters" if self.format_name else "tokens"
        rows = [[name.replace("length", unit), *(column[name] for column in columns)] for name in columns[0]]
        return ["", *map(self.title, self.reports)], rows

    def remarks(self) -> list[str]:
        remarks = []
        if self.fewest_bins:
            remarks.append(f"The fewest bins for an AP of {self.target_ap:g}: {self.fewest_bins}.")
        elif self.target_ap:
            remarks.append(f"Not even {MOST_BINS} bins reach an AP of {self.target_ap:g}: other losses prevent it.")
        if self.left_out:
            remarks.append(f"Left out: {', '.join(f'{count} {what}' for what, count in self.left_out.items())}.")
        if self.bench.remark:
            remarks.append(self.bench.remark.format(option="--max-objects "))
        return remarks

    def as_dict(self) -> dict[str, Any]:
        shared = ("task", "images", "objects", "fewest_bins")
        return {
            "task": self.bench.task,
            "format": self.format_name,
            "images": self.finest.images,
            "objects": self.finest.objects,
            "left_out": self.left_out,
            "target_ap": self.target_ap,
            "fewest_bins": self.fewest_bins,
            "results": [{k: v for k, v in report.as_dict().items() if k not in shared} for report in self.reports],
        }


def survey(
    annotations: Annotations,
    bench: Bench,
    tokenizers: list[Tokenizer],
    max_tokens: int | None,
    target_ap: float | None,
    on_step: Callable[[], Any],
) -> Findings:
    tried: dict[int, float] = {}

    def on_trial(bins: int, ap: float) -> None:
        tried[bins] = ap
        on_step()

    fewest = None if target_ap is None else bench.fewest_bins(tokenizers[0], target_ap, max_tokens, on_trial)
    reports = []
    for tok in tokenizers:
        reports.append(bench.report(bench.through(tok, max_tokens)))
        on_step()
    return Findings(annotations, bench, reports, tokenizers[0], None, max_tokens, target_ap, fewest, tried)
