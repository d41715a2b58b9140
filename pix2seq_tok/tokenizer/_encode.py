"""Objects to ids: write the records, order them, drop what does not fit, frame the rest."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from .._base import ragged
from .._base.checks import MAX_LENGTH, Bools, Ints
from .._base.jit import light_kernel
from .._base.seeds import FIRST_VERTEX, ORDER, Seeds, as_seeds, draw, shuffle, uniforms
from .._base.truncation import METHODS, truncate
from ..columns import OUTLINE, Boxes, Geometry, Objects
from ..fields import ObjectSource
from ._options import checked
from ._plan import Plan

_GIVEN, _REVERSE, _RANDOM, _SORTED = range(4)
_ORDERS = {"given": _GIVEN, "reverse": _REVERSE, "random": _RANDOM}
_UNLIMITED = 2**62
_NO_INTS = np.zeros(0, np.int64)

# Where rows are cut, images are encoded in groups of about this many values, so that what is cut never piles up.
_GROUP = 2**17


class Rows(NamedTuple):
    """Encoded images, end to end and without padding. The four counts have one entry an image."""

    ids: Ints
    origins: Ints  # for each record, the index of its object in its image
    lengths: Ints  # in tokens, with BOS and EOS
    kept: Ints
    dropped: Ints
    clipped: Ints  # kept objects with a coordinate moved to the image's edge


def encode_rows(plan: Plan, images: Iterable[Objects] | ObjectSource, seeds: Any, given: Mapping[str, Any]) -> Rows:
    """One row an image. `given` holds the options of `Tokenizer.encode` that the caller passed."""
    options = checked(given)
    source = images if isinstance(images, ObjectSource) else ObjectSource(images)
    if seeds is not None:
        seeds = as_seeds(seeds, len(source._sizes))
    elif "random" in given.values():
        name = next(name for name, value in given.items() if value == "random")
        raise ValueError(f'{name}="random" needs a seed. Pass seed=, or for a batch seeds= with one a row.')
    else:
        seeds = np.zeros(len(source._sizes), np.uint64)
    if len(seeds) < 2 or all(options[limit] is None for limit in ("max_objects", "max_tokens", "max_vertices")):
        return _encode(plan, source, seeds, options)
    groups = [
        _encode(plan, part, seeds[part._first :][: len(part._sizes)], options)
        for part in source.groups(plan.columns, _GROUP)
    ]
    return Rows(*(np.concatenate(parts) for parts in zip(*groups, strict=True)))


def _encode(plan: Plan, source: ObjectSource, seeds: Seeds, options: Mapping[str, Any]) -> Rows:
    order = options["order"]
    max_tokens = options["max_tokens"]
    max_objects = _UNLIMITED if options["max_objects"] is None else int(options["max_objects"])
    if source._count * plan.grammar.width > MAX_LENGTH and max_tokens is None:
        _check_length(np.minimum(np.diff(source._offsets), max_objects) * plan.grammar.width + 2)

    outline_options = (options["winding"], options["first_vertex"], options["max_vertices"])
    if outline_options != ("given", "given", None):
        _reform(plan, source, seeds, *outline_options)
    records = plan.records.write(source)
    if options["out_of_range"] == "raise" and source._outside.any():
        remedy = 'Check width and height, or pass out_of_range="clip" or "drop".'
        raise source.error(source._outside.argmax(), f"it reaches outside the image. {remedy}")

    arrays = _arrange(
        *records,
        source._offsets,
        _ORDERS.get(order, _SORTED),
        _NO_INTS if order in _ORDERS else _sorted(plan, source, order),
        seeds,
        source._outside,
        options["out_of_range"] == "drop",
        max_objects,
        _UNLIMITED if max_tokens is None else int(max_tokens) - 2,
        METHODS[options["truncation"]],
        plan.book.vocab.bos,
        plan.book.vocab.eos,
    )
    rows = Rows(*arrays)
    if plan.single and rows.kept.max(initial=0) > 1:
        second_object = source._offsets[rows.kept.argmax()] + 1
        remedy = "Encode each on its own, as encode_batch(list(objects)) does."
        raise source.error(second_object, f"this tokenizer takes one object a sequence. {remedy}")
    if len(rows.ids) > MAX_LENGTH:
        _check_length(rows.lengths)
    return rows


def _check_length(lengths: Ints) -> None:
    if lengths.max() > MAX_LENGTH:
        raise ValueError(
            f"A sequence of {lengths.max():,} tokens is past the limit of {MAX_LENGTH:,}. Pass max_tokens."
        )


def _geometry(plan: Plan, source: ObjectSource) -> dict[str, Geometry]:
    columns = {name: source.column(name) for name in plan.columns if source._count}
    return {name: column for name, column in columns.items() if isinstance(column, Geometry)}


def _reform(plan: Plan, source: ObjectSource, seeds: Seeds, winding: str, first_vertex: str, max_vertices: Any) -> None:
    """Turn, restart and simplify the outlines as the options say. The source then gives the changed ones."""

    def draws(offsets: Ints) -> Any:
        return uniforms(seeds, FIRST_VERTEX, np.diff(offsets[source._offsets]))

    fields = {field.column: field for field in plan.layout}
    for name, column in _geometry(plan, source).items():
        limit = max_vertices and int(max_vertices)
        source.changed[name] = fields[name].kept(column).reformed(winding, first_vertex, limit, draws)


def _sorted(plan: Plan, source: ObjectSource, order: str) -> Ints:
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
    return np.lexsort([*keys, ragged.owners(source._offsets)])


@light_kernel
def _arrange(
    tokens: Ints,
    width: int,
    bounds: Ints,
    offsets: Ints,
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
) -> tuple[Ints, Ints, Ints, Ints, Ints, Ints]:
    """The arrays of `Rows`, from records as `Records.write` returns them. `budget` is the tokens left for records."""
    ids = np.empty(len(tokens) + 2 * len(seeds), np.int64)
    origins = np.empty(offsets[-1], np.int64)
    lengths = np.zeros(len(seeds), np.int64)
    kept = np.zeros(len(seeds), np.int64)
    dropped = np.zeros(len(seeds), np.int64)
    clipped = np.zeros(len(seeds), np.int64)
    token_count = 0
    record_count = 0
    for row in range(len(seeds)):
        first = offsets[row]
        total = offsets[row + 1] - first

        # Put the image's objects in order.
        chosen = origins[record_count : record_count + total]
        for i in range(total):
            chosen[i] = presorted[first + i] - first if order == _SORTED else i
            if order == _REVERSE:
                chosen[i] = total - 1 - i
        if order == _RANDOM:
            shuffle(chosen, draw(seeds[row], ORDER))

        # Move those that stay to the front of `chosen`.
        count = total
        if drop_outside:
            count = 0
            for i in chosen:
                chosen[count] = i
                count += not outside[first + i]
        cost_of_all = total * width if width else bounds[first + total] - bounds[first]
        if count > max_objects or cost_of_all > budget:
            costs = np.empty(count, np.int64)
            before = chosen.copy()
            for i in range(count):
                costs[i] = width if width else bounds[first + chosen[i] + 1] - bounds[first + chosen[i]]
            count = 0
            for turn in truncate(costs, max_objects, budget, method, seeds[row]):
                chosen[count] = before[turn]
                count += 1

        # Copy their records between BOS and EOS.
        ids[token_count] = bos
        at = token_count + 1
        clipped_count = 0
        for i in range(count):
            number = first + chosen[i]
            start = number * width if width else bounds[number]
            length = width if width else bounds[number + 1] - start
            for k in range(length):
                ids[np.uint64(at + k)] = tokens[np.uint64(start + k)]  # unsigned: no check for a negative index
            at = at + length
            clipped_count = clipped_count + int(outside[np.uint64(number)])
        ids[at] = eos
        lengths[row] = at + 1 - token_count
        kept[row] = count
        dropped[row] = total - count
        clipped[row] = clipped_count
        token_count = at + 1
        record_count = record_count + count
    if record_count < len(origins):  # let go of the room that was not used
        return ids[:token_count].copy(), origins[:record_count].copy(), lengths, kept, dropped, clipped
    return ids, origins, lengths, kept, dropped, clipped
