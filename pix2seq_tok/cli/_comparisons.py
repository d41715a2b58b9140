"""What `show` draws for each image, in each of its modes."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._base.images import Image, read_image
from ..columns import Polygons
from ..columns._annotations import Annotations, Id
from ..columns._objects import Objects
from ..draw._pictures import backdrop, blank, viewable
from ..metrics._coco_results import checked
from ..metrics._records import as_objects, held
from ..readers._files import naming
from ..readers._finder import ImageFinder
from ..readers._masks import decoded as traced
from ..tokenizer import there_and_back
from ..tokenizer._tasks import fitted
from ..tokenizer._tokenizer import Tokenizer
from ._outputs import Outputs
from ._results import read_results

if TYPE_CHECKING:
    from ..data import Config


class Comparison(NamedTuple):
    image_id: Id
    image: Any
    panels: dict[str, Objects]  # by title


def round_trips(annotations: Annotations, tokenizers: list[Tokenizer]) -> Iterator[Comparison]:
    for row, image_id in enumerate(annotations.image_ids):
        original = fitted(tokenizers[0], annotations[row], annotations.class_names)
        with naming(f"image {image_id}"):
            trips = [there_and_back(tok, [original], None) for tok in tokenizers]
        pairs = zip(tokenizers, trips, strict=True)
        panels = {f"{tok.bins} bins, {trip.lengths.sum()} tokens": trip.decoded[0] for tok, trip in pairs}
        yield Comparison(
            image_id, backdrop(annotations, row), {"original": _like(original, trips[0].decoded[0])} | panels
        )


def decoded(outputs: Outputs, annotations: Annotations, folder: Path) -> Iterator[Comparison]:
    finder = ImageFinder([folder])
    for (image_id, name, row), lines in groupby(outputs, key=lambda output: output[:3]):
        objects = Objects.concat([output.objects for output in lines])
        panels = {f"decoded (objects: {len(objects)}, faults: {len(objects.problems)})": objects}
        if row is not None:
            yield Comparison(
                image_id, backdrop(annotations, row), {"truth": _truth(annotations, row, objects)} | panels
            )
        elif name and (found := finder.find(name)):
            yield Comparison(image_id, viewable(read_image(Path(found))), panels)
        else:
            yield Comparison(image_id, blank(objects.width, objects.height), panels)


def predicted(path: Path, annotations: Annotations, min_score: float) -> Iterator[Comparison]:
    results, by_row = read_results(path, annotations), defaultdict(list)
    with naming(path):
        for result in checked(annotations, results):
            by_row[result["image_id"]].append(result)
    # Images with predictions come first: the others may be of another split.
    for row in sorted(range(len(annotations)), key=lambda row: row not in by_row):
        truth = annotations[row]
        with naming(f"{path}, image {annotations.image_ids[row]}"):
            objects = as_objects(by_row[row], truth, held(by_row[row], truth))
        shown = objects if objects.scores is None else objects[objects.scores >= min_score]
        if shown.scores is not None and (shown.scores == 1).all():  # as results without scores are written
            shown = shown.replace(scores=None)
        title = f"predicted: {len(shown)} of {len(objects)} score {min_score:g} or more"
        panels = {"truth": _truth(annotations, row, objects), title: shown}
        yield Comparison(annotations.image_ids[row], backdrop(annotations, row), panels)


def augmented(config: "Config", annotations: Annotations) -> Iterator[Comparison]:
    """The image tensor of a real batch, and the objects that its ids decode to."""
    dataset = config.dataset(_OrBlank(annotations))
    for row, image_id in enumerate(annotations.image_ids):
        batch = dataset.collate([dataset[row]])
        image = batch["images"][0]
        size: dict[str, Any] = {"width": image.shape[2], "height": image.shape[1]}
        objects = Objects.concat(dataset.tok.decode_batch(batch["ids"], **size) or [Objects(**size)])
        title = f"{size['width']}x{size['height']} input, {int(batch['mask'].sum())} tokens"
        yield Comparison(image_id, image, {title: objects})


class _OrBlank(Annotations):
    def __init__(self, source: Annotations) -> None:
        self.__dict__.update(source.__dict__, _source=source)
        self._source: Annotations

    def image(self, index: int) -> Image:
        try:
            return self._source.image(index)
        except FileNotFoundError:
            width, height = np.rint(self._sizes[index]).astype(int)
            return np.full((height, width, 3), 48, np.uint8)


def _truth(annotations: Annotations, row: int, other: Objects) -> Objects:
    """Beside polygons, run-length masks are drawn as their outlines."""
    truth = annotations[row]
    if other.polygons is not None and annotations._masks and len(truth):
        own = truth.column("polygons").shapes() if truth.polygons is not None else [None] * len(truth)
        masks = annotations._masks[annotations._rows[row] : annotations._rows[row + 1]]
        shapes = [traced(mask) if mask else shape for mask, shape in zip(masks, own, strict=True)]
        truth = truth.replace(polygons=Polygons.from_shapes(np.array(shapes)))
    return _like(truth, other)


def _like(objects: Objects, other: Objects) -> Objects:
    """Without the further columns that the other lacks, and the kinds of geometry unless that would leave none."""
    further = objects._schema.keys() - objects.geometry().keys() - {"labels", "texts"}
    objects = objects.replace(**dict.fromkeys(further - other._schema.keys()))
    ours, theirs = objects.geometry().keys(), other.geometry().keys()
    return objects.replace(**dict.fromkeys(ours - theirs)) if ours & theirs else objects
