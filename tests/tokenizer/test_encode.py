import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pix2seq_tok import Box, Keypoints, Label, Objects, Point, Polygon, Tokenizer
from tests import reference
from tests.support import LAYOUTS, random_objects, tokenizer

SEEDS = st.integers(0, 2**64 - 1)
CHOICES = st.fixed_dictionaries(
    {"order": st.sampled_from(["given", "reverse", "random", "raster", "distance"])},
    optional={
        "max_objects": st.integers(0, 6),
        "max_tokens": st.integers(2, 90),
        "truncation": st.sampled_from(["head", "random"]),
    },
)
DOTS = Tokenizer([Point()], bins=101)


def dots(count):
    return Objects(points=np.column_stack([np.arange(count) % 100] * 2), width=100, height=100)


@pytest.mark.parametrize("layout", LAYOUTS)
@given(seed=SEEDS, choices=CHOICES)
def test_equals_the_reference(layout, seed, choices):
    tok, objects = tokenizer(layout), random_objects(seed, quads=layout == "quads", margin=0.1)
    encoded, (ids, index) = (
        tok.encode(objects, seed=seed, **choices),
        reference.encode(tok, objects, seed=seed, **choices),
    )
    assert (encoded.ids.tolist(), encoded.index.tolist()) == (ids, index)
    assert encoded.dropped == len(objects) - len(index)
    assert encoded.ids.dtype == np.int64


@pytest.mark.parametrize("layout", ["boxes", "everything"])
@given(seeds=st.lists(SEEDS, max_size=5), choices=CHOICES, side=st.sampled_from(["left", "right"]))
def test_a_batch_row_equals_the_single_image(layout, seeds, choices, side):
    tok, images = tokenizer(layout), [random_objects(seed, margin=0.05) for seed in seeds]
    choices = {
        **choices,
        "first_vertex": "random",
        "max_vertices": 9,
        "out_of_range": "drop" if side == "left" else "clip",
    }
    batch = tok.encode_batch(images, seeds=seeds, pad_side=side, **choices)
    assert len(batch.ids) == len(seeds)
    assert (batch.ids[~batch.mask] == tok.pad_id).all()
    for row, (objects, seed) in enumerate(zip(images, seeds, strict=True)):
        one = tok.encode(objects, seed=seed, **choices)
        assert batch.ids[row, batch.mask[row]].tolist() == one.ids.tolist()
        assert batch.index[row].tolist() == one.index.tolist()
        assert (batch.dropped[row], batch.clipped[row]) == (one.dropped, one.clipped)


def test_a_batch_that_is_encoded_in_groups():
    images = [dots(count) for count in (50_000, 3, 0, 40_000, 7)]
    batch = DOTS.encode_batch(images, order="random", seeds=range(5), max_objects=5)
    for row, objects in enumerate(images):
        assert batch.index[row].tolist() == DOTS.encode(objects, order="random", seed=row).index[:5].tolist()


def test_seeded_orders_are_frozen():
    """Checkpoints depend on these. They must never change."""
    ten = dots(10)
    assert DOTS.encode(ten, order="random", seed=0).index.tolist() == [5, 2, 7, 8, 1, 9, 0, 3, 4, 6]
    assert DOTS.encode(ten, order="random", seed=2**64 - 1).index.tolist() == [8, 2, 4, 3, 1, 7, 6, 0, 9, 5]
    assert DOTS.encode(ten, truncation="random", max_objects=4, seed=7).index.tolist() == [3, 5, 7, 9]
    ring = Objects(polygons=[[ten.points]], width=100, height=100)
    outline = Tokenizer([Polygon()], bins=101)
    assert [outline.encode(ring, first_vertex="random", seed=seed).ids[1] for seed in range(6)] == [9, 6, 5, 4, 2, 3]


def test_random_order_and_subset_are_uniform():
    images, seeds = [dots(4)] * 6000, range(6000)
    orders = np.array(DOTS.encode_batch(images, seeds=seeds, order="random").index)
    subsets = np.array(DOTS.encode_batch(images, seeds=seeds, truncation="random", max_objects=2).index)
    for drawn, kinds in ((orders, 24), (subsets, 6)):
        counts = np.unique(drawn, axis=0, return_counts=True)[1]
        assert len(counts) == kinds
        assert np.abs(counts - 6000 / kinds).max() < 4 * (6000 / kinds) ** 0.5


def test_area_is_that_of_the_polygon_where_the_layout_has_one():
    sliver, square = [(0, 0), (9, 9), (8, 9)], [(0, 0), (3, 0), (3, 3), (0, 3)]
    objects = Objects(polygons=[[sliver], [square]], boxes=[[0, 0, 9, 9], [0, 0, 3, 3]], width=9, height=9)
    assert Tokenizer([Box()], bins=10).encode(objects, order="area").index.tolist() == [0, 1]
    assert Tokenizer([Polygon()], bins=10).encode(objects, order="area").index.tolist() == [1, 0]


def test_outside_the_image():
    objects = Objects(points=[[101, 5], [100, 0], [-1, 5]], width=100, height=100)
    clipped, dropped = DOTS.encode(objects), DOTS.encode(objects, out_of_range="drop")
    assert (clipped.ids.tolist(), clipped.clipped) == ([101, 100, 5, 100, 0, 0, 5, 102], 2)
    assert (dropped.ids.tolist(), dropped.dropped, dropped.clipped) == ([101, 100, 0, 102], 2, 0)
    with pytest.raises(ValueError, match="image 1, object 0: it reaches outside"):
        DOTS.encode_batch([dots(2), objects], out_of_range="raise")


def test_a_missing_joint_is_not_outside():
    objects = Objects(keypoints=[[[-5, 900]]], visibility=[[0]], width=9, height=9)
    assert Tokenizer([Keypoints(1)], bins=10).encode(objects, out_of_range="raise").ids.tolist() == [10, 13, 13, 11]


@pytest.mark.parametrize("turn", range(4))
@pytest.mark.parametrize("direction", [1, -1])
def test_canonical_polygons(turn, direction):
    ring = np.roll([(2, 1), (7, 1), (7, 5), (1, 6)], turn, axis=0)[::direction]
    tok, objects = Tokenizer([Polygon()], bins=10), Objects(polygons=[[ring]], width=9, height=9)
    assert tok.encode(objects, winding="clockwise", first_vertex="top_left").ids[1:-2].tolist() == [
        2,
        1,
        7,
        1,
        7,
        5,
        1,
        6,
    ]
    assert tok.encode(objects, winding="counterclockwise", first_vertex="top_left").ids[1:5].tolist() == [2, 1, 1, 6]


def test_simplifying_keeps_the_corners_and_drops_a_speck():
    square = [(0, 0), (4, 0.1), (8, 0), (8, 8), (4, 7.9), (0, 8), (0.1, 4)]
    objects = Objects(polygons=[[square, [(9, 9), (8.5, 9), (9, 8.5)]]], width=9, height=9)
    ids = Tokenizer([Polygon()], bins=10).encode(objects, max_vertices=4).ids
    assert ids[1:-2].tolist() == [0, 0, 8, 0, 8, 8, 0, 8]


def test_padding():
    batch = DOTS.encode_batch([dots(1), dots(0)], pad_side="left", pad_to_multiple_of=3)
    assert batch.ids.tolist() == [[103, 103, 101, 0, 0, 102], [103, 103, 103, 103, 101, 102]]
    assert DOTS.encode_batch([dots(1)], padding=7, pad_to_multiple_of=4).ids.shape == (1, 8)
    with pytest.raises(ValueError, match="max_tokens=3"):
        DOTS.encode_batch([dots(1)], padding=3)


def test_memory_is_bounded_by_what_is_kept_and_one_input():
    images = [dots(100_000)] * 40
    DOTS.encode_batch(images[:2], max_tokens=64)
    tracemalloc.start()
    DOTS.encode_batch(images, max_tokens=64)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6 * images[0].points.nbytes


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tokenizer("boxes").encode(dots(1)), "needs boxes"),
        (
            lambda: tokenizer("boxes").encode(random_objects(0, 2).replace(labels=[0, 4])),
            "object 1: label 4.*num_classes",
        ),
        (lambda: tokenizer("quads").encode(random_objects(0, 5)), "ring of 4"),
        (lambda: Tokenizer([Keypoints(17)], bins=9).encode(random_objects(0, 1)), r"Keypoints\(3\)"),
        (lambda: DOTS.encode(dots(2), order="random"), "needs a seed"),
        (lambda: DOTS.encode(dots(2), order="size"), "order must be one of"),
        (lambda: DOTS.encode(dots(2), max_tokens=1), "counts BOS and EOS"),
        (lambda: DOTS.encode_batch([dots(2)], seeds=[1, 2]), "one seed a row"),
        (lambda: DOTS.encode_batch([dots(2)], seeds=[-1]), "from 0 to 2"),
        (lambda: DOTS.encode_batch(dots(2)), r"\[objects\]"),
        (lambda: DOTS.encode_batch([dots(2)] * 200, padding=2**24), "past the limit"),
        (lambda: Tokenizer([Point()], bins=9, single=True).encode(dots(2)), "one object a sequence"),
        (lambda: Tokenizer([Point()], bins=1), "bins must be at least 2"),
        (lambda: Tokenizer([Point()], bins=10**12), "at most 16,777,216"),
        (lambda: Tokenizer([Box(), Label()], bins=9), "num_classes is 0"),
        (lambda: Tokenizer([Polygon(end=False)], bins=9), "ambiguous"),
        (lambda: Tokenizer([Box], bins=9), "list of fields"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_column_that_was_spoilt_in_place_is_still_refused():
    objects = dots(3)
    objects.points[2, 0] = np.nan
    with pytest.raises(ValueError, match="object 2: points holds NaN"):
        DOTS.encode(objects)
