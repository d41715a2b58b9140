"""pycocotools' AP on our overlaps, and F1 on the same."""

import contextlib
import io
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._base.checks import Floats, whole
from ._coco_truth import Group, Truth
from ._match import rates
from ._pairing import Candidates, one_to_one, separated
from ._records import Record

_THRESHOLDS = np.linspace(0.5, 0.95, 10)
_SIZES = ("ap", "ap_small", "ap_medium", "ap_large")  # in the order of pycocotools' ranges of area
_CHUNK = 256  # results whose overlaps are in memory at one time
_PART = 32  # objects: fewer cost more in calls than they save in pairs
_NO_PAIRS = Candidates(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))


class Scoring:
    """Results against the truth. Their ids are positions, as `checked` leaves them."""

    def __init__(self, truth: Truth, results: list[Record], max_objects: int | None = None) -> None:
        self.truth, usual = truth, 20 if truth.task == "keypoints" else 100
        self.limit = usual if max_objects is None else whole("max_objects", max_objects, 1)
        grouped = defaultdict(list)
        ids = [(isinstance(image_id, str), image_id) for image_id in truth.image_ids]
        # pycocotools breaks ties of score by image id, and then by the order given.
        for rank, result in enumerate(sorted(results, key=lambda r: (-r.get("score", 1.0), ids[r["image_id"]]))):
            grouped[result["image_id"], result["category_id"]].append({**result, "rank": rank})
        self.groups = {group: truth.prepared(found) for group, found in grouped.items()}
        self._pairs = {group: self._candidates(group) for group in self.groups}

    def _candidates(self, group: Group) -> Candidates:
        truths, found = self.truth.groups.get(group, []), self.groups[group]
        parts = []
        for start in range(0, len(found), _CHUNK):
            table = self.truth.overlaps(found[start : start + _CHUNK], truths) if truths else np.zeros((0, 0))
            rows, columns = np.nonzero(table >= _THRESHOLDS[0] - 1e-6)
            parts.append(Candidates(columns, rows + start, table[rows, columns]))
        return Candidates.join(parts)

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

        truths: list[Record] = []
        found: list[Record] = []
        tables: dict[Group, Floats] = {}
        images: dict[tuple[int, int], int] = {}
        for row, label in {*self.truth.groups, *self.groups}:
            for number, (ours, theirs, table) in enumerate(self._parts((row, label))):
                image = images.setdefault((row, number), len(images))
                tables[image, label] = table
                # pycocotools overwrites `ignore`, but also ignores an object whose area is in no range.
                truths += [{**r, "image_id": image, "area": -1 if r["optional"] else r["area"]} for r in ours]
                found += [{**result, "image_id": image, "score": -result["rank"]} for result in theirs]
        with contextlib.redirect_stdout(io.StringIO()):
            evaluation = COCOeval(_index(truths, len(images)), _index(found, len(images)), "bbox")
            evaluation.params.maxDets = [self.limit]
            evaluation.computeIoU = lambda image, label: tables.get((image, label), [])
            evaluation.evaluate()
            evaluation.accumulate()
        precision = evaluation.eval["precision"]  # threshold, recall, class, size, limit
        parts = {"ap50": precision[0, :, :, 0], "ap75": precision[5, :, :, 0]}
        parts |= {name: precision[..., size, :] for size, name in enumerate(_SIZES)}
        if self.truth.task == "keypoints":
            parts["ap_small"] = np.zeros(0)
        figures = {name: float(part[part >= 0].mean()) if (part >= 0).any() else None for name, part in parts.items()}
        return {"ap": None} | figures

    def _parts(self, group: Group) -> Iterator[tuple[list[Record], list[Record], Floats]]:
        """True records, results within the limit, and their overlaps, in parts that no pair joins.

        pycocotools tries every pair of an image in Python, so each part goes in as an image of its own.
        """
        truths, found = self.truth.groups.get(group, []), self.groups.get(group, [])[: self.limit]
        pairs = self._pairs.get(group, _NO_PAIRS)
        pairs = pairs.only(pairs.found < self.limit)
        for ours, theirs, own in separated(pairs, len(truths), len(found), _PART):
            table = np.zeros((len(theirs), len(ours)))
            table[theirs.searchsorted(own.found), ours.searchsorted(own.true)] = own.overlaps
            yield [truths[i] for i in ours], [found[i] for i in theirs], table

    def f1(self, min_score: float) -> dict[str, float]:
        """Pooled over images and classes, with no limit. What only an optional object matches is not counted."""
        wanted = sum(not record["optional"] for listed in self.truth.groups.values() for record in listed)
        pairs, given = np.zeros((2, len(_THRESHOLDS)), int)
        for group, found in self.groups.items():
            count = sum(result["score"] >= min_score for result in found)  # they are in the order of their scores
            # A pose without one joint claims nothing, as in the truth.
            blank = {i for i in range(count) if self.truth.task == "keypoints" and not any(found[i]["keypoints"])}
            given += count - len(blank)
            if not len((allowed := self._pairs[group].only(self._pairs[group].found < count)).true):
                continue
            excused = np.array([record["optional"] for record in self.truth.groups[group]])[allowed.true]
            needed, optional = allowed.only(~excused & ~np.isin(allowed.found, list(blank))), allowed.only(excused)
            for i, least in enumerate(_THRESHOLDS):
                partners = one_to_one(needed.reaching(least))
                pairs[i] += len(partners)
                given[i] -= len(set(optional.reaching(least).found.tolist()).difference(partners.values(), blank))
        figures = [rates(hits, wanted, count) for hits, count in zip(pairs.tolist(), given.tolist(), strict=True)]
        mean = float(np.mean([f1 for _, _, f1 in figures]))
        return dict(zip(("precision50", "recall50", "f1_50"), figures[0], strict=True)) | {"f1": mean}


def _index(listed: list[Record], images: int) -> Any:
    from pycocotools.coco import COCO

    index = COCO()
    index.dataset = {
        "images": [{"id": i} for i in range(images)],
        "categories": [{"id": label} for label in sorted({record["category_id"] for record in listed})],
        "annotations": [{**r, "id": i} for i, r in enumerate(listed, 1)],
    }
    index.createIndex()
    return index
