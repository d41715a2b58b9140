"""The round trips of one dataset side by side: what the command prints, and the page shows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from .. import formats
from .._base.files import PathLike
from .._base.progress import progress
from ..columns import Annotations
from ..tokenizer import Tokenizer
from ._figures import Rows, shown
from ._round_trip import MOST_BINS, Codec, RoundTrip, TripEvaluator

_WORST_PRINTED = 5


def round_trips(
    tokenizers: Sequence[Codec | str],
    dataset: Annotations,
    *,
    task: str | None = None,
    max_tokens: int | None = None,
    target_ap: float | None = None,
    max_objects: int | None = None,
    sigmas: Any = None,
) -> "RoundTrips":
    """`round_trip` for several numbers of bins at once, as the command does it.

    Args:
        tokenizers: Tokenizers of one layout, or one format. The other arguments are those of `round_trip`.

    Returns:
        The reports side by side, with `as_dict()` and `to_html(path)`.
    """
    codecs = [formats.get(tok) for tok in tokenizers]
    if len({repr(codec.layout) if isinstance(codec, Tokenizer) else id(codec) for codec in codecs}) != 1:
        raise ValueError("Pass tokenizers that share one layout, or one format.")
    tried: dict[int, float] = {}
    reports = []
    with progress("Measuring round trips") as advance:

        def on_trial(bins: int, ap: float) -> None:
            tried[bins] = ap
            advance()

        evaluator = TripEvaluator(codecs[0], dataset, task=task, max_objects=max_objects, sigmas=sigmas)
        fewest = None if target_ap is None else evaluator.fewest_bins(codecs[0], target_ap, max_tokens, on_trial)
        for codec in codecs:
            reports.append(evaluator.report(codec, max_tokens))
            advance()
    return RoundTrips(reports, evaluator, codecs[0], max_tokens, target_ap, fewest, tried)


@dataclass(frozen=True)
class RoundTrips:
    """The result of `round_trips`. `reports` has one `RoundTrip` for each tokenizer."""

    reports: list[RoundTrip]
    evaluator: TripEvaluator
    codec: Codec
    max_tokens: int | None
    target_ap: float | None
    fewest_bins: int | None
    tried: dict[int, float]  # the AP at each number of bins that the search tried

    @property
    def format_name(self) -> str | None:
        return None if isinstance(self.codec, Tokenizer) else self.codec.name

    @property
    def finest(self) -> RoundTrip:
        return max(self.reports, key=lambda report: report.bins or 0)

    @property
    def left_out(self) -> dict[str, int]:
        task = self.evaluator.task
        lacking = {f"objects without {task.name}": task.left_out} if task.left_out else {}
        return self.evaluator.dataset.left_out | lacking

    def as_dict(self) -> dict[str, Any]:
        """The figures, ready for JSON."""
        shared = ("task", "images", "objects", "fewest_bins")
        results = [report.as_dict() for report in self.reports]
        return {
            "task": self.finest.task,
            "format": self.format_name,
            "images": self.finest.images,
            "objects": self.finest.objects,
            "left_out": self.left_out,
            "target_ap": self.target_ap,
            "fewest_bins": self.fewest_bins,
            "results": [{key: value for key, value in result.items() if key not in shared} for result in results],
        }

    def to_html(self, path: PathLike, *, title: str | None = None, overwrite: bool = False) -> None:
        """Write one page with plots, the worst objects and recommended settings, as `Evaluation.to_html` does."""
        from ._report import write_round_trips

        write_round_trips(path, self, title, overwrite)

    def headline(self) -> str:
        """One sentence on what was measured."""
        return f"Round trip of {self.finest.objects} objects ({self.finest.task}) in {self.finest.images} images"

    def title(self, report: RoundTrip) -> str:
        """The heading of a report's column."""
        return self.format_name or f"{report.bins} bins"

    def table(self) -> tuple[list[str], Rows]:
        """The header and the rows, with a column for each round trip."""
        columns = [report._figures() for report in self.reports]
        unit = "characters" if self.format_name else "tokens"
        rows = [[name.replace("length", unit), *(column[name] for column in columns)] for name in columns[0]]
        return ["", *map(self.title, self.reports)], rows

    def worst_table(self) -> tuple[list[str], Rows]:
        """The objects that lost most at the largest number of bins."""
        rows = [
            [str(worst["image_id"]), str(worst["object"]), shown(worst["iou"]), shown(worst["error_px"])]
            for worst in self.finest.worst[:_WORST_PRINTED]
        ]
        return ["image id", "object", self.finest._measure, "error px"], rows

    def remarks(self) -> list[str]:
        """Sentences on the target AP, and on what was left out."""
        remarks = []
        if self.fewest_bins:
            remarks.append(f"The fewest bins for an AP of {self.target_ap:g}: {self.fewest_bins}.")
        elif self.target_ap:
            remarks.append(f"Not even {MOST_BINS} bins reach an AP of {self.target_ap:g}: other losses prevent it.")
        if self.left_out:
            remarks.append(f"Left out: {', '.join(f'{count} {what}' for what, count in self.left_out.items())}.")
        return remarks
