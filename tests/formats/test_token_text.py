"""A Tokenizer as a format."""

import math

import pytest
import tokenizers

from pix2seq_tok import Box, DecodeError, Keypoints, Label, Objects, Polygon, Text, Tokenizer, formats
from pix2seq_tok.text import add_tokens
from tests.support import random_objects

SIZE = {"width": 9, "height": 9}
BOXES = Tokenizer([Box(), Label()], bins=10, num_classes=2)
CAT = "<p2s_bin_1><p2s_bin_2><p2s_bin_3><p2s_bin_4><p2s_class_1>"


def read(text, tok=BOXES, **options):
    return formats.from_text(text, tok, errors="skip", **SIZE | options)


def test_the_text_is_what_the_language_model_tokenizes_to_the_same_ids(byte_text):
    whole = random_objects(0, 3)
    objects = whole.replace(texts=["a cat", " 猫, 12", ""], labels=[0, 1, 0])
    joints = Keypoints(whole.keypoints.shape[1])
    for layout in ([Box(), Label()], [Text(byte_text), Polygon()], [joints, Text(byte_text)]):
        language = tokenizers.Tokenizer.from_str(byte_text._definition)
        tok = add_tokens(language, Tokenizer(layout, bins=50, num_classes=2 * (Label() in layout)))
        ids = tok.encode(objects).ids.tolist()
        text = formats.to_text(objects, tok)
        size = {"width": objects.width, "height": objects.height}
        assert language.encode(text).ids == ids
        assert formats.from_text(text, tok, **size) == tok.decode(ids, **size)
        assert formats.from_text(text.removeprefix("<p2s_bos>"), tok, **size) == tok.decode(ids, **size)


def test_prose_reasoning_and_spaces_are_passed_over():
    reply = f"<think>{CAT}</think> Here: <p2s_bos> {CAT.replace('><', '> <')}<p2s_eos><end_of_utterance>"
    found = read(reply)
    assert (found.boxes.tolist(), found.labels.tolist(), found.problems) == ([[1, 2, 3, 4]], [1], [])
    assert reply[slice(*found.spans[0])].replace(" ", "") == CAT


@pytest.mark.parametrize(
    ("reply", "count", "position", "message"),
    [
        ("", 0, 0, "special tokens were kept"),
        ("A cat.", 0, 0, "special tokens were kept"),
        (CAT, 1, len(CAT), "without EOS"),
        (f"{CAT} and {CAT}<p2s_eos>", 2, len(CAT), "' and ' is none of the tokenizer's tokens"),
        (f"{CAT}<p2s_bin_10><p2s_eos>", 1, len(CAT), "'<p2s_bin_10>' is none"),
        (f"<think>{CAT}<p2s_eos>", 0, 0, "reasoning is not closed"),
    ],
)
def test_a_fault_is_a_problem_at_its_character(reply, count, position, message):
    found = read(reply)
    [problem] = found.problems
    assert (len(found), problem.position) == (count, position) and message in str(problem)
    with pytest.raises(DecodeError):
        formats.from_text(reply, BOXES, **SIZE)


def test_names_and_labels_stand_for_each_other(byte_text):
    names = ["dog", "cat"]
    cat = Objects(boxes=[[1, 2, 3, 4]], texts=["cat"], **SIZE)
    assert formats.to_text(cat, BOXES, class_names=names) == f"<p2s_bos>{CAT}<p2s_eos>"
    tok = Tokenizer([Box(), Text(byte_text)], bins=10)
    text = formats.to_text(cat.replace(texts=None, labels=[1]), tok, class_names=names)
    assert read(text, tok, class_names=names).labels.tolist() == [1]
    assert len(read(text, tok, class_names=["dog", "owl"])) == 0
    with pytest.raises(ValueError, match="would not read <p2s_eos>"):
        formats.to_text(cat.replace(texts=["a<p2s_eos>"]), tok)


def test_scores_come_from_log_probabilities():
    logprobs = {"tokens": ["<p2s_bos>", CAT, "<p2s_eos>"], "token_logprobs": [-3, math.log(0.25), -2]}
    assert read("".join(logprobs["tokens"]), logprobs=logprobs).scores == pytest.approx([0.25])


def test_a_saved_tokenizer_loads_as_a_format(tmp_path):
    BOXES.save(tmp_path / "tok.json")
    assert formats.load(tmp_path / "tok.json") == formats.get(BOXES) == BOXES
