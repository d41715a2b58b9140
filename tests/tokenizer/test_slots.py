import numpy as np
import pytest
import torch

import pix2seq_tok as p2s
from pix2seq_tok import Box, Keypoints, Label, Marker, Point, RotatedBox, Text, Tokenizer
from pix2seq_tok.nn import TokenEmbedding
from tests.support import LAYOUTS, random_objects, tokenizer


def test_each_slot_says_what_it_holds():
    slots = Tokenizer([Label(), RotatedBox(4), Label(column="colour", classes=3)], bins=10, num_classes=2).slots
    assert [(slot.column, slot.role, slot.axis, slot.measure, slot.ids) for slot in slots[1:]] == [
        ("labels", "label", None, "category", range(13, 15)),
        ("rotated_boxes", "rotated_box", "x", "position", range(10)),
        ("rotated_boxes", "rotated_box", "y", "position", range(10)),
        *[("rotated_boxes", "rotated_box", None, "size", range(10))] * 2,
        ("rotated_boxes", "rotated_box", None, "angle", range(15, 19)),
        ("colour", "colour", None, "category", range(19, 22)),
    ]
    assert slots.first_position == (2, 3)


@pytest.mark.parametrize("name", LAYOUTS)
@pytest.mark.parametrize("side", ["left", "right"])
def test_each_token_is_in_its_slots_range_and_was_foreseen(name, side):
    tok = tokenizer(name)
    batch = tok.encode_batch([random_objects(seed, quads=True) for seed in range(4)], pad_side=side)
    slots, upcoming = tok.slots.walk(batch.ids), tok.slots.upcoming(batch.ids)
    assert ((slots == 0) == np.isin(batch.ids, [tok.bos_id, tok.eos_id, tok.pad_id])).all()
    assert all(token in tok.slots[slot].ids for token, slot in zip(batch.ids.flat, slots.flat, strict=True) if slot)
    assert (upcoming[:, :-1] == slots[:, 1:])[batch.ids[:, 1:] < tok.bins].all()


def test_masked_joints_and_dropped_text_keep_their_places(byte_text):
    tok = Tokenizer([Keypoints(3), Text(byte_text)], bins=50, noise=True, prompt=[Marker("at"), Point("yx")])
    images = [random_objects(seed, 3).replace(texts=["a cat"] * 3) for seed in range(6)]
    options = {"prompts": [image[0] for image in images], "mask_keypoints": True, "text_dropout": 0.5}
    batch, names = p2s.training_batch(tok, images, seeds=range(6), **options), np.array([s.name for s in tok.slots])
    assert (batch.inputs != batch.ids[:, :-1]).sum() > 20
    assert (names[tok.slots.walk(batch.inputs)] == names[tok.slots.walk(batch.ids[:, :-1])]).all()
    assert [tok.slots[slot].role for slot in tok.slots.walk(batch.ids)[0, :4]] == ["prompt"] * 3 + [""]


@pytest.mark.parametrize("length", [0, 1, 2, 7, 16, 33])
def test_the_walk_without_numpy_agrees_on_any_ids(length, monkeypatch):
    slots, ids = tokenizer("everything", bins=4).slots, np.random.default_rng(0).integers(-2, 20, (9, length))
    monkeypatch.setattr("pix2seq_tok.grammar._walk.is_being_traced", lambda: True)
    for walk in (slots.walk, slots.upcoming):
        assert walk(torch.from_numpy(ids)).tolist() == walk(ids).tolist()
    assert slots.walk(torch.from_numpy(ids).to("meta")).shape == ids.shape


def test_the_embedding_follows_torchs_defaults():
    tok = tokenizer("pose")
    embedding = TokenEmbedding(tok, 16)
    with torch.device("meta"):
        assert all(buffer.is_meta for buffer in TokenEmbedding(tok, 16).buffers())
    torch.set_default_dtype(torch.bfloat16)
    try:
        halved = TokenEmbedding(tok, 16).image_positions(300, 3)
    finally:
        torch.set_default_dtype(torch.float32)
    torch.testing.assert_close(halved, embedding.image_positions(300, 3).bfloat16())


def test_the_grammar_wins_where_an_earlier_processor_has_banned_all_that_it_allows():
    tok = Tokenizer([Box()], bins=4)
    scores = torch.zeros(2, 7).index_fill(1, torch.tensor([tok.eos_id, 0]), -torch.inf)
    allowed = p2s.LogitsProcessor(tok, max_new_tokens=6)(torch.tensor([[4, 0, 0, 1, 1]] * 2), scores).isfinite()
    assert allowed.nonzero()[:, 1].tolist() == [tok.eos_id] * 2
    assert not p2s.LogitsProcessor(tok, max_new_tokens=6)(torch.tensor([[4]] * 2), scores)[:, 0].isfinite().any()


@pytest.mark.parametrize("rows", [2, 3])
def test_a_tuple_of_logits_has_steps_first(rows):
    tok, ids = Tokenizer([Point()], bins=4), [[4, 1, 2, 5]] * rows
    logits = torch.randn(rows, 3, 7, generator=torch.Generator().manual_seed(0))
    expected = p2s.decode_scored(tok, ids, logits, width=1, height=1)
    assert p2s.decode_scored(tok, ids, logits.unbind(1), width=1, height=1) == expected


def test_too_many_cells_are_refused_before_any_is_copied():
    huge = np.broadcast_to(np.int8(0), (2**12, 2**20))
    for ids in (huge, list(huge)):
        with pytest.raises(p2s.DecodeError, match="past the limit"):
            tokenizer("boxes").decode_batch(ids, width=1, height=1)
