"""The fields of a record. Each adds its slots to the grammar, writes its column as tokens and reads it back."""

from itertools import pairwise
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np

from .._base import ragged
from .._base.checks import Floats, Ints, one_of, whole
from .._base.text_codec import TextCodec
from ..columns._rings import Rings
from ..grammar._codebook import Codebook
from ..grammar._table import CLASS, COORD, END, MARKER, MISSING, NOISE, SEP, TEXT, Builder
from ._batch import Batch

MAX_PAIRS = 4096  # joints, or vertices of a polygon of fixed size

PairOrder = Literal["xy", "yx"]


class Piece(NamedTuple):
    """Flat tokens of consecutive objects: `width` each, or where that is 0, as `bounds` says."""

    tokens: Ints
    width: int
    bounds: Ints = np.zeros(0, np.int64)


class Frames(NamedTuple):
    """The images being decoded: image r has the objects `rows[r]:rows[r + 1]` and the size `sizes[r]`."""

    rows: Ints
    sizes: Floats


class Field(
    msgspec.Struct, frozen=True, forbid_unknown_fields=True, tag_field="field", tag=str.lower, repr_omit_defaults=True
):
    def _slots(self, grammar: Builder, after: list[int]) -> list[int]:
        """Add slots that follow the states `after`, and return the states in which the field may end."""
        raise NotImplementedError

    def _write(self, batch: Batch, book: Codebook) -> Piece:
        raise NotImplementedError

    def _read(self, piece: Piece, frames: Frames, book: Codebook) -> dict[str, Any]:
        """The columns of tokens that the grammar has accepted."""
        raise NotImplementedError


def _in_order(ids: Ints, order: str) -> Ints:
    """Flat pairs from x-first to `order`, or back."""
    if not order.startswith("y"):
        return ids
    flat, swapped = ids.ravel(), np.empty(ids.size, np.int64)
    swapped[0::2], swapped[1::2] = flat[1::2], flat[0::2]
    return swapped


class Point(Field, frozen=True):
    """Two tokens, from `Objects.points`."""

    order: PairOrder = "xy"

    def __post_init__(self) -> None:
        one_of("Point's order", self.order, ("xy", "yx"))

    def _slots(self, grammar: Builder, after: list[int]) -> list[int]:
        return grammar.pair(after, self.order, "point", "point")

    def _write(self, batch: Batch, book: Codebook) -> Piece:
        return Piece(_in_order(batch.coordinate_ids(book.grid, batch.column("points", (2,)), 1), self.order), 2)

    def _read(self, piece: Piece, frames: Frames, book: Codebook) -> dict[str, Any]:
        xy = book.grid.pixels(_in_order(piece.tokens, self.order), frames.rows, 1, frames.sizes)
        return {"points": xy.reshape(-1, 2)}


_BOX_PARTS = {
    "xyxy": ("x1", "y1", "x2", "y2"),
    "yxyx": ("y1", "x1", "y2", "x2"),
    "xywh": ("x", "y", "w", "h"),
    "cxcywh": ("cx", "cy", "w", "h"),
}


class Box(Field, frozen=True):
    """Four tokens, from `Objects.boxes`. `order` is that of the tokens: boxes themselves are always corners."""

    order: Literal["xyxy", "yxyx", "xywh", "cxcywh"] = "xyxy"

    def __post_init__(self) -> None:
        one_of("Box's order", self.order, _BOX_PARTS)

    def _slots(self, grammar: Builder, after: list[int]) -> list[int]:
        for part in _BOX_PARTS[self.order]:
            axis = int("y" in part or part == "h")
            after = grammar.add(after, COORD, "box", f"box {part}", axis, far=part.endswith("2"))
        return after

    def _write(self, batch: Batch, book: Codebook) -> Piece:
        boxes = batch.column("boxes", (4,))
        if (boxes[:, 2] < boxes[:, 0]).any() or (boxes[:, 3] < boxes[:, 1]).any():
            batch.recheck()
        if self.order.endswith("wh"):
            batch.note_outside(boxes, 2)
            corners = np.clip(boxes.reshape(-1, 2, 2), 0, batch.object_sizes()[:, None])
            low, high = corners[:, 0], corners[:, 1]
            boxes = np.hstack([low if self.order == "xywh" else (low + high) / 2, high - low])
        return Piece(_in_order(batch.coordinate_ids(book.grid, boxes, 2), self.order), 4)

    def _read(self, piece: Piece, frames: Frames, book: Codebook) -> dict[str, Any]:
        boxes = book.grid.pixels(_in_order(piece.tokens, self.order), frames.rows, 2, frames.sizes).reshape(-1, 4)
        if self.order.endswith("wh"):
            low = boxes[:, :2] if self.order == "xywh" else boxes[:, :2] - boxes[:, 2:] / 2
            limits = np.tile(np.repeat(frames.sizes, np.diff(frames.rows), axis=0), 2)
            boxes = np.clip(np.hstack([low, low + boxes[:, 2:]]), 0, limits)
        return {"boxes": boxes}


class Keypoints(Field, frozen=True):
    """Two tokens a joint, from `Objects.keypoints`. A joint of visibility 0 is two MISSING tokens."""

    count: int
    order: PairOrder = "xy"

    def __post_init__(self) -> None:
        whole("Keypoints' count", self.count, 1, MAX_PAIRS)
        one_of("Keypoints' order", self.order, ("xy", "yx"))

    def _slots(self, grammar: Builder, after: list[int]) -> list[int]:
        for joint in range(self.count):
            present = grammar.pair(after, self.order, "keypoint", f"joint {joint}")
            after = present + grammar.pair(after, self.order, "missing", f"joint {joint}", MISSING)
        return after

    def _write(self, batch: Batch, book: Codebook) -> Piece:
        count = int(self.count)
        joints = batch.column("keypoints", (count, 2)).ravel()
        missing = np.repeat(batch.column("visibility", (count,), np.int64) == 0, 2)
        ids = batch.coordinate_ids(book.grid, np.where(missing, 0.0, joints), count)
        return Piece(_in_order(np.where(missing, book.first[MISSING], ids), self.order), 2 * count)

    def _read(self, piece: Piece, frames: Frames, book: Codebook) -> dict[str, Any]:
        ids = _in_order(piece.tokens, self.order).ravel()
        missing = ids == book.first[MISSING]
        xy = np.where(missing, 0.0, book.grid.pixels(ids, frames.rows, self.count, frames.sizes))
        visibility = np.where(missing[::2], 0, 2).reshape(-1, self.count)
        return {"keypoints": xy.reshape(-1, self.count, 2), "visibility": visibility}


class Polygon(Field, frozen=True):
    """Two tokens a vertex, from `Objects.polygons`: `separators` SEP tokens between rings, then END.

    With `vertices`, it is one ring of exactly that many, such as a quad, with neither SEP nor END.
    `end=False` leaves out END, where what follows shows the end as well.
    """

    vertices: int | None = None
    order: PairOrder = "xy"
    separators: int = 1
    end: bool = True

    def __post_init__(self) -> None:
        if self.vertices is not None:
            whole("Polygon's vertices", self.vertices, 3, MAX_PAIRS)
        one_of("Polygon's order", self.order, ("xy", "yx"))
        whole("Polygon's separators", self.separators, 1, 2)

    def _slots(self, grammar: Builder, after: list[int]) -> list[int]:
        if self.vertices:
            for vertex in range(self.vertices):
                after = grammar.pair(after, self.order, "polygon", f"vertex {vertex}")
            return after
        first, second, third = [after := grammar.pair(after, self.order, "polygon", "vertex") for _ in range(3)]
        grammar.link(third, COORD, second[0] + 1)
        gap = third
        for _ in range(self.separators):
            gap = grammar.add(gap, SEP, "separator", "ring separator")
        grammar.link(gap, COORD, first[0] - 1)
        return grammar.add(third, END, "end", "polygon end") if self.end else third

    def _write(self, batch: Batch, book: Codebook) -> Piece:
        rings = batch.polygons()
        per_object, vertex_bounds = np.diff(rings.object_bounds), rings.vertex_bounds
        if not per_object.all():
            remedy = "Leave it out: objects[[len(rings) > 0 for rings in objects.polygons]]."
            raise batch.error(per_object.argmin(), f"its polygon has no ring. {remedy}")
        ids = _in_order(batch.coordinate_ids(book.grid, rings.vertices, vertex_bounds), self.order)
        if self.vertices:
            counts = np.diff(vertex_bounds)
            if (wrong := (per_object != 1) | (counts != self.vertices)).any():
                i = wrong.argmax()
                raise batch.error(
                    i,
                    f"its polygon has {counts[i]} vertices in {per_object[i]} ring(s), but the layout takes one "
                    f"ring of {self.vertices}. Use Polygon() for any length, or max_vertices to simplify it.",
                )
            return Piece(ids, 2 * self.vertices)

        tails = np.full(len(rings.ring_bounds) - 1, self.separators)
        tails[rings.object_bounds[1:] - 1] = self.end
        runs = np.column_stack([2 * np.diff(rings.ring_bounds), tails])
        tokens = np.full(runs.sum(), book.first[SEP])
        tokens[np.repeat(np.tile([True, False], len(tails)), runs.ravel())] = ids
        bounds = ragged.offsets(runs.sum(axis=1))[rings.object_bounds]
        if self.end:
            tokens[bounds[1:] - 1] = book.first[END]
        return Piece(tokens, 0, bounds)

    def _read(self, piece: Piece, frames: Frames, book: Codebook) -> dict[str, Any]:
        ids = piece.tokens.ravel()
        if self.vertices:
            object_bounds = np.arange(frames.rows[-1] + 1)
            ring_bounds = object_bounds * self.vertices
        else:
            coordinate = book.kinds[ids] == COORD
            begins = coordinate.copy()
            begins[1:] &= ~coordinate[:-1]
            begins[piece.bounds[:-1]] = True
            ring_bounds = np.append(np.flatnonzero(begins[coordinate]), coordinate.sum()) // 2
            object_bounds = np.searchsorted(np.flatnonzero(begins), piece.bounds)
            ids = ids[coordinate]
        xy = book.grid.pixels(_in_order(ids, self.order), ring_bounds[object_bounds[frames.rows]], 1, frames.sizes)
        return {"_rings": Rings(xy.reshape(-1, 2), ring_bounds, object_bounds)}


class Label(Field, frozen=True):
    """One class token, from `Objects.labels`."""

    def _slots(self, grammar: Builder, after: list[int]) -> list[int]:
        label = grammar.add(after, CLASS, "label", "label")
        return label + grammar.add(after, NOISE, "noise", "label") if grammar.noise else label

    def _write(self, batch: Batch, book: Codebook) -> Piece:
        labels = batch.column("labels", (), np.int64)
        if (unknown := labels.view(np.uint64) >= book.num_classes).any():  # a negative one views as huge
            i = unknown.argmax()
            raise batch.error(
                i,
                f"label {labels[i]} is outside 0-{book.num_classes - 1}. "
                f"Number the classes from 0, or raise num_classes, which is {book.num_classes}.",
            )
        return Piece(labels + book.first[CLASS], 1)

    def _read(self, piece: Piece, frames: Frames, book: Codebook) -> dict[str, Any]:
        return {"labels": piece.tokens.ravel() - book.first[CLASS]}


class Marker(Field, frozen=True):
    """One token of its own that every record repeats, or that names a task in a prompt."""

    name: str

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name:
            raise ValueError(f"A Marker's name must be a non-empty string, got {self.name!r}.")

    def _slots(self, grammar: Builder, after: list[int]) -> list[int]:
        return grammar.add(after, MARKER + grammar.markers.index(self.name), "marker", f"marker {self.name!r}")

    def _write(self, batch: Batch, book: Codebook) -> Piece:
        return Piece(np.full(batch.count, book.vocab.markers[self.name]), 1)

    def _read(self, piece: Piece, frames: Frames, book: Codebook) -> dict[str, Any]:
        return {}


class Text(Field, frozen=True):
    """Text tokens and then END, from `Objects.texts`: open-vocabulary labels, OCR, captions."""

    text_tokenizer: TextCodec

    def __post_init__(self) -> None:
        if not isinstance(self.text_tokenizer, TextCodec):
            raise ValueError(f"Text takes a pix2seq_tok.text.TextTokenizer, got {self.text_tokenizer!r:.60}.")

    def _slots(self, grammar: Builder, after: list[int]) -> list[int]:
        text = grammar.add(after, TEXT, "text", "text")
        grammar.link(text, TEXT, text[0])
        return grammar.add(after + text, END, "end", "text end")

    def _write(self, batch: Batch, book: Codebook) -> Piece:
        texts = [text for part in batch.parts("texts") for text in part]
        if len(texts) != batch.count:
            raise ValueError("texts was changed in place and no longer has one entry an object.")
        end = book.first[END] - book.first[TEXT]
        tokens: list[int] = []
        bounds = [0]
        for i, ids in enumerate(self.text_tokenizer._pieces(texts)):
            if not self.text_tokenizer._control_ids.isdisjoint(ids):
                remedy = "Use a byte-level one, such as GPT-2's."
                raise batch.error(i, f"the text tokenizer has no token for part of {texts[i]!r:.60}. {remedy}")
            tokens += [*ids, end]
            bounds.append(len(tokens))
        return Piece(np.array(tokens, np.int64) + book.first[TEXT], 0, np.array(bounds))

    def _read(self, piece: Piece, frames: Frames, book: Codebook) -> dict[str, Any]:
        ids = (piece.tokens - book.first[TEXT]).tolist()
        rows = [ids[start : stop - 1] for start, stop in pairwise(piece.bounds.tolist())]
        return {"texts": self.text_tokenizer._backend.decode_batch(rows)}


AnyField = Point | Box | Keypoints | Polygon | Label | Marker | Text
