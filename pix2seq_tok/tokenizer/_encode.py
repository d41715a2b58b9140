"""Objects to ids: write the records, order them, drop what does not fit, frame the rest."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple

import numpy as np

from .._base import ragged
from .._base.checks import MAX_LENGTH, Bools, Ints, one_of, whole
from .._base.jit import kernel
from .._base.seeds import ORDER, Seeds, as_seeds, draw, shuffle
from .._base.truncation import METHODS, truncate
from ..columns._extent import box_areas, extents
from ..columns._objects import Objects, columns_of
from ..columns._outlines import reformed, simplified
from ..fields._batch import Batch
from ..fields._records import write_records
from ._plan import Plan

Order = Literal["given", "reverse", "random", "area", "raster", "distance"]
Truncation = Literal["head", "random"]
OutOfRange = Literal["clip", "drop", "raise"]
Winding = Literal["given", "clockwise", "counterclockwise"]
FirstVertex = Literal["given", "top_left", "random"]

_GIVEN, _REVERSE, _RANDOM, _SORTED = range(4)
_ORDERS = {"given": _GIVEN, "reverse": _REVERSE, "random": _RANDOM}
_ORDERS |= dict.fromkeys(("area", "raster", "distance"), _SORTED)
_UNLIMITED = 2**62
_NO_INTS, _NO_FLAGS = np.zeros(0, np.int64), np.zeros(0, bool)

# Images are encoded in groups of about this many tokens, so that what truncation cuts away never piles up.
_GROUP = 2**17


class Options(NamedTuple):
    """The training choices of one call. `Tokenizer.encode` documents them."""

    order: Order = "given"
    max_objects: int | None = None
    max_tokens: int | None = None
    truncation: Truncation = "head"
    out_of_range: OutOfRange = "clip"
    winding: Winding = "given"
    first_vertex: FirstVertex = "given"
    max_vertices: int | None = None

    def check(self) -> None:
        one_of("order", self.order, _ORDERS)
        one_of("truncation", self.truncation, ("head", "random"))
        one_of("out_of_range", self.out_of_range, ("clip", "drop", "raise"))
        one_of("winding", self.winding, ("given", "clockwise", "counterclockwise"))
        one_of("first_vertex", self.first_vertex, ("given", "top_left", "random"))
        if self.max_objects is not None:
            whole("max_objects", self.max_objects, 0)
        if self.max_tokens is not None:
            whole("max_tokens, which counts BOS and EOS,", self.max_tokens, 2)
        if self.max_vertices is not None:
            whole("max_vertices", self.max_vertices, 3)


class Rows(NamedTuple):
    """Encoded images, end to end, with no padding."""

    ids: Ints
    index: Ints  # type: ignore[assignment]
    stats: Ints  # (4, rows): tokens, objects kept, dropped, clipped


def image_list(images: Iterable[Objects]) -> tuple[list[Objects], list[int]]:
    """The images as a list, and the number of objects in each."""
    if isinstance(images, Objects):
        raise ValueError("Expected a list with one Objects an image, got one Objects. Pass [objects].")
    listed = list(images)
    try:
        return listed, [image._count for image in listed]
    except AttributeError:
        found = next(type(image).__name__ for image in listed if not isinstance(image, Objects))
        raise ValueError(f"Expected one Objects an image, got {found}. Wrap it: Objects(boxes=..., ...).") from None


def encode_rows(plan: Plan, images: Iterable[Objects], seeds: Any, options: Options, *, named: bool = True) -> Rows:
    """Encode each image. With `named`, errors say which image."""
    options.check()
    listed, counts = image_list(images)
    if seeds is not None:
        seeds = as_seeds(seeds, len(listed))
    elif "random" in options:
        choice = options._fields[options.index("random")]
        raise ValueError(f'{choice}="random" needs a seed. Pass seed=, or for a batch seeds= with one a row.')
    else:
        seeds = np.zeros(len(listed), np.uint64)
    if len(listed) < 2:
        return _encode_group(plan, Batch(listed, counts, 0 if named else None), seeds, options)
    groups = [
        _encode_group(plan, Batch(listed[a:b], counts[a:b], a), seeds[a:b], options)
        for a, b in _groups(plan, listed, counts)
    ]
    if len(groups) == 1:
        return groups[0]
    return Rows(*(np.concatenate(parts, axis=-1) for parts in zip(*groups, strict=True)))


def _groups(plan: Plan, images: list[Objects], counts: list[int]) -> Iterator[tuple[int, int]]:
    least = int(plan.grammar.table.left[0])
    if plan.grammar.width and sum(counts) * least <= _GROUP:
        yield 0, len(images)
        return
    start = size = 0
    for i, image in enumerate(images):
        cost = counts[i] * least
        if plan.has_polygons and image._rings is not None:
            cost += image._rings.vertices.size
        if plan.text and image.texts is not None:
            cost += sum(map(len, image.texts))
        if size and size + cost > _GROUP:
            yield start, i
            start, size = i, 0
        size += cost
    yield start, len(images)


def _encode_group(plan: Plan, batch: Batch, seeds: Seeds, options: Options) -> Rows:
    max_objects = _UNLIMITED if options.max_objects is None else int(options.max_objects)
    budget = _UNLIMITED if options.max_tokens is None else int(options.max_tokens) - 2
    if batch.count * plan.grammar.width > MAX_LENGTH and budget == _UNLIMITED:
        _check_length(np.minimum(np.diff(batch.rows), max_objects) * plan.grammar.width + 2)
    if plan.has_polygons:
        _shape_polygons(batch, seeds, options)
    records = write_records(plan.layout, batch, plan.book)
    if batch.outside is not None and options.out_of_range == "raise":
        remedy = 'Check width and height, or pass out_of_range="clip" or "drop".'
        raise batch.error(batch.outside.argmax(), f"it reaches outside the image. {remedy}")

    order = _ORDERS[options.order]
    ids, index, stats = _arrange(
        *records,
        batch.rows,
        order,
        _sorted(plan, batch, options.order) if order == _SORTED else _NO_INTS,
        seeds,
        _NO_FLAGS if batch.outside is None else batch.outside,
        options.out_of_range == "drop",
        max_objects,
        budget,
        METHODS[options.truncation],
        plan.book.vocab.bos,
        plan.book.vocab.eos,
    )
    if plan.single and stats[1].max(initial=0) > 1:
        remedy = "Encode each on its own, as encode_batch(list(objects)) does."
        raise batch.error(batch.rows[stats[1].argmax()] + 1, f"this tokenizer takes one object a sequence. {remedy}")
    if len(ids) > MAX_LENGTH:
        _check_length(stats[0])
    return Rows(ids, index, stats)


def _check_length(lengths: Ints) -> None:
    if lengths.max() > MAX_LENGTH:
        raise ValueError(
            f"A sequence of {lengths.max():,} tokens is past the limit of {MAX_LENGTH:,}. Pass max_tokens."
        )


def _shape_polygons(batch: Batch, seeds: Seeds, options: Options) -> None:
    if options.max_vertices is not None:
        batch.rings = simplified(batch.polygons(), int(options.max_vertices))
    if options.winding != "given" or options.first_vertex != "given":
        batch.rings = reformed(batch.polygons(), options.winding, options.first_vertex, batch.rows, seeds)


def _sorted(plan: Plan, batch: Batch, order: str) -> Ints:
    """The batch's objects, sorted within each image. Ties keep the given order."""
    parts = [extents(columns_of(image)) for image in batch.filled]
    if any(part is None for part in parts):
        raise ValueError(f'order="{order}" needs boxes, polygons, keypoints or points. Use "given" or "random".')
    boxes = np.concatenate([np.zeros((0, 4)), *parts])
    x, y = boxes[:, 0], boxes[:, 1]
    if order == "area":
        keys = [-(batch.polygons().areas() if plan.has_polygons else box_areas(boxes))]
    else:
        keys = [x, y] if order == "raster" else [x * x + y * y]
    return np.lexsort([*keys, ragged.owners(batch.rows)])


@kernel
def _arrange(
    tokens: Ints,
    width: int,
    bounds: Ints,
    rows: Ints,
    order: int,
    presorted: Ints,
    seeds: Seeds,
    outside: Bools,
    drop_outside: bool,
    max_objects: int,
    budget: int,
    method: int,
    bos: int,
    eos: int,
) -> tuple[Ints, Ints, Ints]:
    ids = np.empty(len(tokens) + 2 * len(seeds), np.int64)
    index = np.empty(rows[-1], np.int64)
    stats = np.zeros((4, len(seeds)), np.int64)
    written = kept = 0
    for row in range(len(seeds)):
        first, total = rows[row], rows[row + 1] - rows[row]
        chosen = index[kept : kept + total]
        for i in range(total):
            chosen[i] = presorted[first + i] - first if order == _SORTED else i
            if order == _REVERSE:
                chosen[i] = total - 1 - i
        if order == _RANDOM:
            shuffle(chosen, draw(seeds[row], ORDER))

        count = total
        if drop_outside and len(outside):
            count = 0
            for i in chosen:
                chosen[count] = i
                count += not outside[first + i]
        if count > max_objects or (total * width if width else bounds[first + total] - bounds[first]) > budget:
            costs, before = np.empty(count, np.int64), chosen.copy()
            for i in range(count):
                costs[i] = width if width else bounds[first + chosen[i] + 1] - bounds[first + chosen[i]]
            count = 0
            for turn in truncate(costs, max_objects, budget, method, seeds[row]):
                chosen[count] = before[turn]
                count += 1

        ids[written] = bos
        at = written + 1
        for i in range(count):
            number = first + chosen[i]
            start, length = (number * width, width) if width else (bounds[number], bounds[number + 1] - bounds[number])
            for k in range(length):
                ids[np.uint64(at + k)] = tokens[np.uint64(start + k)]  # unsigned: no check for a negative index
            at += length
        ids[at] = eos
        if len(outside):
            for i in range(count):
                stats[3, row] += outside[first + chosen[i]]
        stats[0, row], stats[1, row], stats[2, row] = at + 1 - written, count, total - count
        written, kept = at + 1, kept + count
    if kept < len(index):
        return ids[:written].copy(), index[:kept].copy(), stats  # let go of the room that was not used
    return ids, index, stats
