"""Objects to ids: write the records, order them, drop what does not fit, frame the rest."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from .._base import ragged
from .._base.checks import MAX_LENGTH, Bools, Ints
from .._base.jit import light_kernel
from .._base.seeds import FIRST_VERTEX, ORDER, Seeds, as_seeds, draw, shuffle, uniforms
from .._base.truncation import METHODS, truncate
from ..columns import OUTLINE, Boxes, Geometry, Objects
from ..fields import Source
from ._options import checked
from ._plan import Plan

_GIVEN, _REVERSE, _RANDOM, _SORTED = range(4)
_ORDERS = {"given": _GIVEN, "reverse": _REVERSE, "random": _RANDOM}
_UNLIMITED = 2**62
_NO_INTS = np.zeros(0, np.int64)

# Where rows are cut, images are encoded in groups of about this many values, so that what is cut never piles up.
_GROUP = 2**17


# Encoded images, end to end, with no padding: their ids, the object that fills each record, and (4, rows) counts of
# tokens, and of objects kept, dropped and clipped.
Rows = tuple[Ints, Ints, Ints]


def encode_rows(plan: Plan, images: Iterable[Objects] | Source, seeds: Any, given: Mapping[str, Any]) -> Rows:
    options = checked(given)
    source = images if isinstance(images, Source) else Source(images)
    if seeds is not None:
        seeds = as_seeds(seeds, len(source._sizes))
    elif "random" in given.values():
        name = next(name for name, value in given.items() if value == "random")
        raise ValueError(f'{name}="random" needs a seed. Pass seed=, or for a batch seeds= with one a row.')
    else:
        seeds = np.zeros(len(source._sizes), np.uint64)
    if len(seeds) < 2 or options["max_objects"] is options["max_tokens"] is options["max_vertices"] is None:
        return _encode(plan, source, seeds, options)
    groups = [
        _encode(plan, part, seeds[part._first :][: len(part._sizes)], options)
        for part in source.groups(plan.columns, _GROUP)
    ]
    ids, index, stats = (np.concatenate(parts, axis=-1) for parts in zip(*groups, strict=True))
    return ids, index, stats


def _encode(plan: Plan, source: Source, seeds: Seeds, options: Mapping[str, Any]) -> Rows:
    order, max_objects, max_tokens, truncation, out_of_range, *form = options.values()
    max_objects = _UNLIMITED if max_objects is None else int(max_objects)
    if source._count * plan.grammar.width > MAX_LENGTH and max_tokens is None:
        _check_length(np.minimum(np.diff(source._rows), max_objects) * plan.grammar.width + 2)

    if form != ["given", "given", None]:
        _reform(plan, source, seeds, *form)
    records = plan.records.write(source)
    if out_of_range == "raise" and source._outside.any():
        remedy = 'Check width and height, or pass out_of_range="clip" or "drop".'
        raise source.error(source._outside.argmax(), f"it reaches outside the image. {remedy}")

    ids, index, stats = _arrange(
        *records,
        source._rows,
        _ORDERS.get(order, _SORTED),
        _NO_INTS if order in _ORDERS else _sorted(plan, source, order),
        seeds,
        source._outside,
        out_of_range == "drop",
        max_objects,
        _UNLIMITED if max_tokens is None else int(max_tokens) - 2,
        METHODS[truncation],
        plan.book.vocab.bos,
        plan.book.vocab.eos,
    )
    if plan.single and stats[1].max(initial=0) > 1:
        remedy = "Encode each on its own, as encode_batch(list(objects)) does."
        raise source.error(source._rows[stats[1].argmax()] + 1, f"this tokenizer takes one object a sequence. {remedy}")
    if len(ids) > MAX_LENGTH:
        _check_length(stats[0])
    return ids, index, stats


def _check_length(lengths: Ints) -> None:
    if lengths.max() > MAX_LENGTH:
        raise ValueError(
            f"A sequence of {lengths.max():,} tokens is past the limit of {MAX_LENGTH:,}. Pass max_tokens."
        )


def _geometry(plan: Plan, source: Source) -> dict[str, Geometry]:
    columns = {name: source.column(name) for name in plan.columns if source._count}
    return {name: column for name, column in columns.items() if isinstance(column, Geometry)}


def _reform(plan: Plan, source: Source, seeds: Seeds, winding: str, first_vertex: str, max_vertices: Any) -> None:
    def draws(offsets: Ints) -> Any:
        return uniforms(seeds, FIRST_VERTEX, np.diff(offsets[source._rows]))

    fields = {field.column: field for field in plan.layout}
    for name, column in _geometry(plan, source).items():
        limit = max_vertices and int(max_vertices)
        source.changed[name] = fields[name].kept(column).reformed(winding, first_vertex, limit, draws)


def _sorted(plan: Plan, source: Source, order: str) -> Ints:
    """The objects, sorted within each image. Ties keep the given order."""
    boxes = source.extents()
    if boxes is None:
        raise ValueError(f'order="{order}" needs boxes, polygons, keypoints or points. Use "given" or "random".')
    x = boxes[:, 0]
    y = boxes[:, 1]
    keys = [x, y] if order == "raster" else [x * x + y * y]
    if order == "area":
        outlines = sorted((c for c in _geometry(plan, source).values() if c.detail >= OUTLINE), key=lambda c: -c.detail)
        keys = [-(outlines[0] if outlines else Boxes.wrap(boxes)).magnitudes()]
    return np.lexsort([*keys, ragged.owners(source._rows)])


@light_kernel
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
        first = rows[row]
        total = rows[row + 1] - rows[row]
        chosen = index[kept : kept + total]
        for i in range(total):
            chosen[i] = presorted[first + i] - first if order == _SORTED else i
            if order == _REVERSE:
                chosen[i] = total - 1 - i
        if order == _RANDOM:
            shuffle(chosen, draw(seeds[row], ORDER))

        count = total
        if drop_outside:
            count = 0
            for i in chosen:
                chosen[count] = i
                count += not outside[first + i]
        if count > max_objects or (total * width if width else bounds[first + total] - bounds[first]) > budget:
            costs = np.empty(count, np.int64)
            before = chosen.copy()
            for i in range(count):
                costs[i] = width if width else bounds[first + chosen[i] + 1] - bounds[first + chosen[i]]
            count = 0
            for turn in truncate(costs, max_objects, budget, method, seeds[row]):
                chosen[count] = before[turn]
                count += 1

        ids[written] = bos
        at = written + 1
        clipped = 0
        for i in range(count):
            number = first + chosen[i]
            start, length = (number * width, width) if width else (bounds[number], bounds[number + 1] - bounds[number])
            for k in range(length):
                ids[np.uint64(at + k)] = tokens[np.uint64(start + k)]  # unsigned: no check for a negative index
            at = at + length
            clipped = clipped + int(outside[np.uint64(number)])
        ids[at] = eos
        stats[3, row] = clipped
        stats[0, row] = at + 1 - written
        stats[1, row] = count
        stats[2, row] = total - count
        written = at + 1
        kept = kept + count
    if kept < len(index):
        return ids[:written].copy(), index[:kept].copy(), stats  # let go of the room that was not used
    return ids, index, stats
