import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pix2seq_tok import Box, DecodeError, Label, Tokenizer, presets
from tests.support import LAYOUTS, random_objects, tokenizer

BOXES = Tokenizer([Box(), Label()], bins=100, num_classes=4)
BOS, EOS, PAD = 100, 101, 102
A, B, C = [1, 2, 3, 4, 103], [11, 12, 13, 14, 104], [21, 22, 23, 24, 105]
SIZE = {"width": 99, "height": 99}


def records(tok, objects):
    return [tok.encode(one).ids[1:-1].tolist() for one in objects]


@pytest.mark.parametrize("layout", [name for name in LAYOUTS if "wh" not in name])
@given(seed=st.integers(0, 2**32), bins=st.integers(2, 3000))
def test_decode_then_encode_changes_nothing(layout, seed, bins):
    tok, objects = tokenizer(layout, bins), random_objects(seed, quads=layout == "quads")
    ids = tok.encode(objects).ids
    assert tok.encode(tok.decode(ids, width=objects.width, height=objects.height)).ids.tolist() == ids.tolist()


@given(seed=st.integers(0, 2**32), bins=st.integers(2, 3000))
def test_every_coordinate_comes_back_within_half_a_bin(seed, bins):
    tok, objects = tokenizer("everything", bins), random_objects(seed, 3)
    back = tok.decode(tok.encode(objects).ids, width=objects.width, height=objects.height)
    half = np.array([objects.width, objects.height]) / (bins - 1) / 2 + 1e-9
    present = objects.visibility > 0
    moves = [back.boxes - objects.boxes, back.points - objects.points, (back.keypoints - objects.keypoints)[present]]
    for ours, theirs in zip(objects.polygons, back.polygons, strict=True):
        moves += [a - b for a, b in zip(ours, theirs, strict=True)]
    assert all((np.abs(move.reshape(-1, 2)) <= half).all() for move in moves)
    assert np.array_equal(back.visibility > 0, present)
    assert np.array_equal(back.labels, objects.labels)


@pytest.mark.parametrize(("layout", "bound"), [("xywh", 1.0), ("cxcywh", 0.75)])
def test_sized_boxes_come_back_as_corners(layout, bound):
    tok, objects = tokenizer(layout, 100), random_objects(3, 200).resized(**SIZE)
    assert np.abs(tok.decode(tok.encode(objects).ids, **SIZE).boxes - objects.boxes).max() <= bound


@pytest.mark.parametrize("layout", LAYOUTS)
@given(ids=st.lists(st.one_of(st.integers(0, 3), st.integers(-1, 16), st.just(-100), st.integers()), max_size=60))
def test_arbitrary_ids_raise_nothing_but_decode_error(layout, ids):
    tok = tokenizer(layout, bins=4)
    kept = tok.decode(ids, **SIZE, errors="skip")
    assert "\n" in str(tok.explain(ids)) or not kept
    assert all(0 <= problem.position <= len(ids) for problem in kept.problems)
    if kept.problems:
        with pytest.raises(DecodeError, match=f"position {kept.problems[0].position}"):
            tok.decode(ids, **SIZE)
    else:
        assert tok.decode(ids, **SIZE) == kept


@pytest.mark.parametrize(
    "ids",
    [
        [BOS, *A, EOS, PAD, PAD],
        [PAD, -100, BOS, *A, EOS],
        [*A, EOS, -100],
        [BOS, *A, EOS, *B, 9999, EOS],
        np.array([BOS, *A, EOS], np.uint8),
        torch.tensor([BOS, *A, EOS], dtype=torch.int32),
    ],
)
def test_framing_and_types(ids):
    assert BOXES.decode(ids, **SIZE).boxes.round(9).tolist() == [A[:4]]


def test_a_batch_has_a_size_for_each_row_and_empty_rows_keep_their_shape():
    rows = BOXES.decode_batch(
        [[BOS, *A, EOS], [BOS, EOS], [BOS, *A, *B, EOS]], width=torch.tensor([99, 5, 198]), height=99
    )
    assert [row.boxes.shape for row in rows] == [(1, 4), (0, 4), (2, 4)]
    assert rows[2].boxes[1].round(9).tolist() == [22, 12, 26, 14]
    assert BOXES.decode_batch(np.zeros((0, 5), int), **SIZE) == []


def test_the_error_names_place_expectation_value_and_remedy():
    with pytest.raises(DecodeError) as caught:
        BOXES.decode_batch([[BOS, EOS], [BOS, *A, 5, EOS]], **SIZE)
    assert str(caught.value) == (
        "row 1, position 7 (object 1, box y1): expected a coordinate (ids 0-99), got EOS (101). "
        'Pass errors="skip" to keep the complete objects.'
    )


@pytest.mark.parametrize(
    ("middle", "position"),
    [
        ([11, 12, 13, 104], 9),  # a coordinate missed
        ([11, 12, 13, 14, 15, 104], 10),  # one too many
        ([11, 12, 13, 14], 10),  # the label missed
        ([11, PAD, 13, 14, 104], 7),
        ([11, 12, 13, 5000, 104], 9),
        ([104], 6),
        ([13, 12, 11, 14, 104], 8),  # inverted
    ],
)
def test_skip_keeps_the_neighbours_of_a_broken_object(middle, position):
    kept = BOXES.decode([BOS, *A, *middle, *C, EOS], **SIZE, errors="skip")
    assert records(BOXES, kept) == [A, C]
    assert [problem.position for problem in kept.problems] == [position]


@pytest.mark.parametrize("layout", ["boxes", "label first", "points yx", "quads", "labelled polygons"])
@given(seed=st.integers(0, 2**32), place=st.integers(0, 1000))
def test_a_missed_coordinate_costs_one_object_and_borrows_no_token(layout, seed, place):
    tok = tokenizer(layout)
    objects = random_objects(seed, 4, quads=layout == "quads")
    ids, whole = tok.encode(objects).ids, records(tok, objects)
    coordinates = np.flatnonzero(ids < tok.bins)
    kept = tok.decode(np.delete(ids, coordinates[place % len(coordinates)]), **SIZE, errors="skip")
    assert kept.problems
    assert len(kept) == 3
    assert all(record in whole for record in records(tok, kept))


def test_a_sequence_without_eos_is_reported():
    kept = BOXES.decode([BOS, *A, *B], **SIZE, errors="skip")
    assert (len(kept), "without EOS" in str(kept.problems[0])) == (2, True)
    assert len(BOXES.decode([BOS, *A, 1, 2], **SIZE, errors="skip")) == 1


def test_noise_objects_are_passed_over_and_need_no_eos():
    ids = [10, 1001, 1002, 1003, 1004, 30, 1001, 1002, 1003, 1004, 118]
    assert presets.pix2seq().decode(ids, **SIZE).labels.tolist() == [18]


def test_logits_are_not_ids():
    with pytest.raises(ValueError, match="argmax"):
        BOXES.decode(np.zeros(7), **SIZE)


def test_explain_gives_roles_pixels_and_the_fault():
    explanation = BOXES.explain([BOS, *A, 5, 6, 104, EOS], width=198, height=99, class_names=["<b>cat"])
    lines = str(explanation).splitlines()
    assert "box x2=6.0 [3]" in lines[1]
    assert "broken" in lines[2]
    assert "position 8" in lines[3]
    assert "&lt;b&gt;cat" in explanation._repr_html_()
    assert "\x1b" not in str(explanation)


def test_explain_is_coloured_in_a_terminal(monkeypatch):
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert "\x1b[36m" in repr(BOXES.explain([BOS, *A, EOS]))
