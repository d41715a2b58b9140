"""How figures are named and written for people."""

from collections.abc import Mapping

NAMES = {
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
OUTLINE_FIGURES = ("iou", "c_iou", "n_ratio", "polis", "matched")


def shown(value: float | None) -> str:
    return "-" if value is None else f"{value:.4f}"


def named(figures: Mapping[str, float | None]) -> dict[str, str]:
    return {NAMES[key]: shown(value) for key, value in figures.items()}
