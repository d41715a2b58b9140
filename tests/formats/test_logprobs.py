"""Scores from a server's log-probabilities, with the tokens of a real language model."""

from itertools import accumulate
from types import SimpleNamespace

import numpy as np
import pytest
from tokenizers import Tokenizer

from tests.formats.samples import read, sample, write

LABELS = ["cat", "猫", "кошка 🐈", "قطة", "café"]


@pytest.fixture(scope="module")
def tokenizer(gpt2_files):
    return Tokenizer.from_file(str(gpt2_files / "tokenizer.json"))


def token_bytes(token):
    """GPT-2 spells each byte as a visible character."""
    visible = [*range(33, 127), *range(161, 173), *range(174, 256)]
    hidden = [byte for byte in range(256) if byte not in visible]
    return bytes(ord(char) if ord(char) < 256 else hidden[ord(char) - 256] for char in token)


def chat(tokens, values, pieces):
    return {
        "content": [
            {"token": t, "logprob": v, "bytes": b and list(b)} for t, v, b in zip(tokens, values, pieces, strict=True)
        ]
    }


@pytest.mark.parametrize("name", ["qwen3-vl", "paligemma", "florence2", "molmo2"])
def test_spans_and_tokens_line_up(tokenizer, name):
    text = f"<think>Hm, 猫?</think>\n{write(sample(name, LABELS), name)}"
    encoded = tokenizer.encode(f"{text}<|endoftext|>")
    values = -np.random.default_rng(0).exponential(2, len(encoded.ids))
    # The tokenizer's own offsets say which tokens belong to a span.
    starts, stops = np.transpose(encoded.offsets)
    expected = [np.exp(values[(stops > a) & (starts < b)].mean()) for a, b in read(text, name).spans]
    assert len(set(expected)) == len(LABELS)

    alone, values = [tokenizer.decode([i], skip_special_tokens=False) for i in encoded.ids], values.tolist()
    assert "\ufffd" in alone
    offsets = list(accumulate(map(len, alone[:-1]), initial=0))
    for logprobs in (
        chat(alone, values, map(token_bytes, encoded.tokens)),
        chat(alone, values, map(str.encode, alone)),
        {"tokens": alone, "token_logprobs": values, "text_offset": offsets},
    ):
        np.testing.assert_allclose(read(text, name, logprobs=logprobs).scores, expected)


TOKENS = [
    "Hm",
    "</think>",
    "<s>",
    "owl",
    "<loc_1><loc_2>",
    "<loc_3><loc_4>",
    "猫",
    "<loc_5><loc_6><loc_7><loc_8>",
    "</s>",
]
VALUES = np.log([0.1, 0.1, 0.1, 0.5, 0.5, 0.5, 0.2, 0.8, 0.1]).tolist()


@pytest.mark.parametrize("text", ["".join(TOKENS), "".join(TOKENS[3:-1])], ids=["whole", "answer alone"])
def test_each_way_to_pass_them(text):
    plain = chat(TOKENS, VALUES, [None] * len(TOKENS))
    client = SimpleNamespace(content=[SimpleNamespace(**token, top_logprobs=[]) for token in plain["content"]])
    for logprobs in (plain, plain["content"], client, {"tokens": TOKENS, "token_logprobs": [None, *VALUES[1:]]}):
        found = read(text, "florence2", "skip", logprobs=logprobs)
        assert found.scores == pytest.approx([0.5, 0.4])
    assert read(text, "florence2", "skip", logprobs=plain, class_names=["猫"]).scores == pytest.approx([0.4])


def test_tokens_that_name_a_byte():
    tokens = ["<0xE7>", "<0x8C>", "<0xAB>", TOKENS[-2]]
    logprobs = {"tokens": tokens, "token_logprobs": [-1, -2, -3, -6]}
    assert read(f"猫{tokens[-1]}", "florence2", logprobs=logprobs).scores == pytest.approx([np.exp(-3)])


@pytest.mark.parametrize(
    ("logprobs", "message"),
    [
        ({"tokens": TOKENS[:5], "token_logprobs": VALUES[:5]}, "do not spell the text"),
        ({"tokens": TOKENS, "token_logprobs": VALUES[1:]}, "as a server gives them"),
        ({"tokens": TOKENS, "token_logprobs": [None] * len(TOKENS)}, "no number for a token of object 0"),
        ({"choices": []}, "as a server gives them"),
    ],
)
def test_logprobs_of_something_else_are_refused(logprobs, message):
    with pytest.raises(ValueError, match=message):
        read("".join(TOKENS), "florence2", logprobs=logprobs)
