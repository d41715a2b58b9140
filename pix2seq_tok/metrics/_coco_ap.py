"""pycocotools' AP on our overlaps, and F1 on the same."""

import contextlib
import io
from collections import defaultdict
from typing import Any

import numpy as np

from .._base.checks import whole
from ._coco_truth import Group, Truth
from ._match import rates
from ._pairing import Candidates, one_to_one
from ._records import Record, records

__all__ = ["Record", "Scoring", "records"]

_THRESHOLDS = np.linspace(0.5, 0.95, 10)
_SIZES = ("ap", "ap_small", "ap_medium", "ap_large")  # in the order of pycocotools' ranges of area
_CHUNK = 256  # results whose overlaps are in memory at one time


class Scoring:
    """Results against the truth. Their ids are positions, as `checked` leaves them."""

    def __init__(self, truth: Truth, results: list[Record], max_objects: int | None = None) -> None:
        self.truth, usual = truth, 20 if truth.task == "keypoints" else 100
        self.limit = usual if max_objects is None else whole("max_objects", max_objects, 1)
        grouped = defaultdict(list)
        for result in sorted(results, key=lambda result: -result.get("score", 1.0)):
            grouped[result["image_id"], result["category_id"]].append(result)
        self.groups = {group: truth.prepared(found) for group, found in grouped.items()}
        self._tables = {
            group: truth.overlaps(found[: self.limit], truth.groups[group])
            for group, found in self.groups.items()
            if group in truth.groups
        }

    def remark(self) -> str | None:
        """What to say where the limit leaves objects out. "{option}" stands for the way to raise it."""
        wanted = [(group, sum(not r["optional"] for r in listed)) for group, listed in self.truth.groups.items()]
        counts = [*wanted, *((group, len(found)) for group, found in self.groups.items())]
        if not (rows := {row for (row, _), count in counts if count > self.limit}):
            return None
        return (
            f"AP scores at most {self.limit} objects of a class in an image. Images with more: {len(rows)}. "
            f"To score them all, pass {{option}}{max(count for _, count in counts)}."
        )

    def ap(self) -> dict[str, float | None]:
        """AP as COCO reports it. A figure is None where the truth has no object of that size."""
        from pycocotools.cocoeval import COCOeval

        # pycocotools breaks ties of score by image id, so each image goes in under the rank of its own.
        ids = self.truth.image_ids
        rows = sorted(range(len(ids)), key=lambda row: (isinstance(ids[row], str), ids[row]))
        # It overwrites `ignore`, but also ignores an object whose area is in no range.
        truths = [{**r, "area": -1} if r["optional"] else r for listed in self.truth.groups.values() for r in listed]
        found = [result for listed in self.groups.values() for result in listed]
        with contextlib.redirect_stdout(io.StringIO()):
            evaluation = COCOeval(_index(truths, rows), _index(found, rows), "bbox")
            evaluation.params.maxDets = [self.limit]
            evaluation.computeIoU = lambda rank, label: self._tables.get((rows[rank], label), [])
            evaluation.evaluate()
            evaluation.accumulate()
        precision = evaluation.eval["precision"]  # threshold, recall, class, size, limit
        parts = {"ap50": precision[0, :, :, 0], "ap75": precision[5, :, :, 0]}
        parts |= {name: precision[..., size, :] for size, name in enumerate(_SIZES)}
        if self.truth.task == "keypoints":
            parts["ap_small"] = np.zeros(0)
        figures = {name: float(part[part >= 0].mean()) if (part >= 0).any() else None for name, part in parts.items()}
        return {"ap": None} | figures

    def f1(self, min_score: float) -> dict[str, float]:
        """Pooled over images and classes, with no limit. What only an optional object matches is not counted."""
        wanted = sum(not record["optional"] for listed in self.truth.groups.values() for record in listed)
        pairs, given = np.zeros((2, len(_THRESHOLDS)), int)
        for group, listed in self.groups.items():
            found = [result for result in listed if result["score"] >= min_score]
            given += len(found)
            if not found or group not in self._tables:
                continue
            needed, optional = self._candidates(group, found)
            for i, least in enumerate(_THRESHOLDS):
                partners = one_to_one(needed.reaching(least))
                pairs[i] += len(partners)
                given[i] -= len(set(optional.reaching(least).found.tolist()).difference(partners.values()))
        figures = [rates(hits, wanted, count) for hits, count in zip(pairs.tolist(), given.tolist(), strict=True)]
        mean = float(np.mean([f1 for _, _, f1 in figures]))
        return dict(zip(("precision50", "recall50", "f1_50"), figures[0], strict=True)) | {"f1": mean}

    def _candidates(self, group: Group, found: list[Record]) -> tuple[Candidates, Candidates]:
        """The pairs with an object that must be found, and those with an optional one."""
        truths, parts = self.truth.groups[group], []
        for start in range(0, len(found), _CHUNK):
            known = len(found) <= min(self.limit, _CHUNK)
            table = (
                self._tables[group][: len(found)]
                if known
                else self.truth.overlaps(found[start : start + _CHUNK], truths)
            )
            rows, columns = table.nonzero()
            parts.append(Candidates(columns, rows + start, table[rows, columns]).reaching(_THRESHOLDS[0]))
        pairs = Candidates.join(parts)
        optional = np.array([record["optional"] for record in truths])[pairs.true]
        return pairs.only(~optional), pairs.only(optional)


def _index(listed: list[Record], rows: list[int]) -> Any:
    from pycocotools.coco import COCO

    ranks = np.argsort(rows).tolist()
    index = COCO()
    index.dataset = {
        "images": [{"id": rank} for rank in ranks],
        "categories": [{"id": label} for label in sorted({record["category_id"] for record in listed})],
        "annotations": [{**r, "id": i, "image_id": ranks[r["image_id"]]} for i, r in enumerate(listed, 1)],
    }
    index.createIndex()
    return index
