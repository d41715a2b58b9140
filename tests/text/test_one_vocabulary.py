import numpy as np
import pytest
import tokenizers
import torch

import pix2seq_tok as p2s
from pix2seq_tok import Box, Label, Marker, Objects, Polygon, Text, Tokenizer
from pix2seq_tok.text import add_tokens
from tests.support import ROOT, load_module, random_objects

SIZE = {"width": 9, "height": 9}
WORDS = ["STOP", "", "café 猫 <|endoftext|>"]


def test_ocr_round_trip_through_a_saved_file(byte_text, tmp_path):
    tok = Tokenizer([Polygon(vertices=4), Text(byte_text)], bins=1000)
    tok.save(tmp_path / "ocr.json")
    signs = random_objects(0, 3, quads=True).replace(texts=WORDS)
    found = Tokenizer.load(tmp_path / "ocr.json").decode(tok.encode(signs).ids, width=signs.width, height=signs.height)
    assert found.texts == WORDS
    np.testing.assert_allclose(found.polygons, signs.polygons, atol=0.4)


def test_random_generations_with_text_are_valid(byte_text):
    tok = Tokenizer([Box(), Text(byte_text)], bins=10)
    processor, ids = p2s.LogitsProcessor(tok, max_new_tokens=20), torch.full((100, 1), tok.bos_id)
    generator = torch.Generator().manual_seed(0)
    for _ in range(20):
        scores = torch.rand(100, tok.vocab_size, generator=generator)
        ids = torch.cat([ids, processor(ids, scores).argmax(1, keepdim=True)], 1)
    assert sum(map(len, tok.decode_batch(ids, **SIZE))) > 50


def test_text_that_would_be_lost_is_refused(bert):
    with pytest.raises(ValueError, match="object 0.* no token for part of"):
        Tokenizer([Text(bert)], bins=2).encode(Objects(texts=["🐈"], **SIZE))


def test_a_prompt_has_no_loss(byte_text):
    tok = Tokenizer([Box()], bins=10, prompt=[Marker("find"), Text(byte_text)])
    cat = Objects(boxes=[[1, 2, 3, 4]], **SIZE)
    batch = p2s.training_batch(tok, [cat], seeds=[0], prompts=["a cat"])
    [start] = tok.encode_prompts(["a cat"]).ids.tolist()
    assert batch.ids.tolist() == [[*start, 1, 2, 3, 4, tok.eos_id]]
    assert batch.weights.tolist() == [[0] * (len(start) - 1) + [1] * 5]
    assert batch.type_ids.tolist() == [[0] * (len(start) - 1) + [1] * 6]
    assert tok.decode(batch.ids[0], **SIZE).boxes.tolist() == [[1, 2, 3, 4]]


def test_captions(gpt2):
    tok, caption = p2s.presets.pix2seq_captions(gpt2), Objects(texts=["a cat on a mat"], **SIZE)
    words = [3000 + token for token in gpt2.encode("a cat on a mat")]
    batch = p2s.training_batch(tok, [caption], seeds=[0], text_dropout=1.0)
    assert batch.ids.tolist() == [[13, *words, 42, 0]]
    assert batch.inputs[0, 1:-1].tolist() == [tok.noise_id] * len(words)
    assert tok.decode(batch.ids[0], **SIZE).texts == caption.texts


def test_tokens_join_a_language_models(gpt2, gpt2_files):
    library = tokenizers.Tokenizer.from_file(str(gpt2_files / "tokenizer.json"))
    own = Tokenizer([Box(), Text(gpt2)], bins=10)
    tok = add_tokens(library, own)
    ids = tok.encode(Objects(boxes=[[1, 2, 3, 4]], texts=["cat"], **SIZE)).ids.tolist()
    written = "<p2s_bos><p2s_bin_1><p2s_bin_2><p2s_bin_3><p2s_bin_4>cat<p2s_end><p2s_eos>"
    assert (library.decode(ids, skip_special_tokens=False), library.encode(written).ids) == (written, ids)
    assert add_tokens(library, own) == tok
    assert tok.vocab_size == library.get_vocab_size() == 50257 + 14
    with pytest.raises(ValueError, match="from another layout"):
        add_tokens(library, Tokenizer([Box(), Label()], bins=20, num_classes=2))


def test_a_tiny_language_model_learns_its_answers(gpt2_files):
    example = load_module(ROOT / "examples/language_model.py")
    for found, wanted in zip(example.run(), example.ANSWERS.values(), strict=True):
        assert found.texts == wanted.texts
        np.testing.assert_allclose(found.boxes, wanted.boxes, atol=3.3)
