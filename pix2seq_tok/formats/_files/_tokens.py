"""A dataset as a file of token ids."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from ..._base.errors import naming
from ..._base.files import PathLike
from ..._base.outputs import Guard
from ..._base.progress import progress
from ...columns import Annotations
from ...fields import Label
from ...task import Task
from ...tokenizer import Order, Tokenizer
from ._dataset import (
    Written,
    count_filled_holes,
    finish_report,
    image_seed,
    training_images,
    writes_names,
    writes_polygons,
)
from ._lines import ANY_CLASS, Line, meta_of, write_lines

_DEFAULT_BINS = 1000


def write_tokens(
    annotations: Annotations | PathLike,
    tokenizer: Tokenizer | PathLike | None,
    out: PathLike,
    *,
    task: str | None = None,
    bins: int | None = None,
    columns: Sequence[str] | None = None,
    order: Order = "given",
    seed: int = 0,
    max_tokens: int | None = None,
    raw_ids: bool = False,
    split: str | None = None,
    images: PathLike | None = None,
    overwrite: bool = False,
) -> Written:
    """Write a dataset as token ids, one line an image, with the tokenizer and the class names beside them.

    Args:
        annotations: A dataset or its path, whose training split is taken. A selection of images is taken as it is.
        tokenizer: A `Tokenizer` or its file. None makes the default one for `task`, `bins` and `columns`.
        out: The file of JSON lines, which `read_lines` reads.
        task: The geometry to write. By default it is boxes, where the dataset has them.
        bins: For the default tokenizer. By default there are 1000.
        columns: Further categories of the dataset, such as "colour", for the default tokenizer to write.
        order: The order of an image's objects, as in `Tokenizer.encode`.
        seed: For a random order.
        max_tokens: Whole objects past this length are dropped, and counted.
        raw_ids: Write the dataset's category ids as labels, as Google's checkpoints expect.
        split: The split to take in place of the training split, or "all".
        images: The folder of the images, if they are not in a usual place.
        overwrite: Whether to replace a file that is not an earlier output of ours.

    Returns:
        What was written, and what was left out.

    Raises:
        ValueError: If the dataset lacks what the tokenizer writes, or `out` is one of the inputs.
        FileExistsError: If `out` may hold someone's work.
    """
    file = None if tokenizer is None or isinstance(tokenizer, Tokenizer) else Path(tokenizer)
    tok = tokenizer if tokenizer is None or isinstance(tokenizer, Tokenizer) else Tokenizer.load(tokenizer)
    if tok is not None and (bins is not None or columns):
        raise ValueError("A given tokenizer has its own bins and columns. Leave out bins=N and columns=NAMES.")
    if tok is None and raw_ids:
        raise ValueError("raw_ids=True is for a tokenizer with room for those ids. Pass tokenizer=FILE.")
    dataset, report = training_images(annotations, split, images, as_polygons=writes_polygons(tok, task))
    if tok is None:
        tok = _default_tokenizer(dataset, task, _DEFAULT_BINS if bins is None else bins, columns or ())
    chosen = Task.for_tokenizer(tok, dataset, task)
    report.left_out["objects without this geometry"] += chosen.left_out

    meta = meta_of(dataset, chosen.columns, raw_ids=raw_ids)
    labels = np.array([category.label for category in meta.categories], np.int64)
    if not writes_names(tok) and len(meta.categories) != 1:
        meta.categories = [ANY_CLASS]

    def lines(tok: Tokenizer) -> Iterator[Line]:
        with progress("Encoding", len(dataset)) as advance:
            for index, image_id in enumerate(dataset.image_ids):
                objects = chosen.prepare(dataset[index])
                if raw_ids and objects.labels is not None:
                    objects = objects.replace(labels=labels[objects.labels])
                report.left_out["holes, which the tokenizer fills"] += count_filled_holes(tok, chosen, objects)
                sequences = list(objects) if tok.single and len(objects) else [objects]
                for part in sequences:
                    with naming(f"image {image_id}"):
                        encoded = tok.encode(part, order=order, seed=image_seed(seed, index), max_tokens=max_tokens)
                    report.lines += 1
                    report.objects += len(encoded.index)
                    report.clipped += encoded.clipped
                    report.left_out[f"objects past max_tokens={max_tokens}"] += encoded.dropped
                    name = dataset.image_path(index).name
                    yield Line(image_id, name, width=part.width, height=part.height, ids=encoded.ids.tolist())
                advance()

    guard = Guard(annotations, dataset, file, overwrite=overwrite)
    report.files = write_lines(Path(out), lines(tok), meta, guard, file or tok)
    return finish_report(report, Path(out))


def _default_tokenizer(dataset: Annotations, task: str | None, bins: int, columns: Sequence[str]) -> Tokenizer:
    tok = Task.infer(dataset, task, prefer="boxes").tokenizer(bins)
    further = []
    for name in dict.fromkeys([columns] if isinstance(columns, str) else columns):
        if name not in dataset.value_names:
            known = ", ".join(dataset.value_names) or "none"
            raise ValueError(f"The dataset has no further category {name!r}. It has: {known}.")
        further.append(Label(column=name, classes=len(dataset.value_names[name])))
    return Tokenizer([*tok.layout, *further], bins=bins, num_classes=tok.num_classes)
