"""Constraints, run by a real engine over a vocabulary of bytes."""

import json
import re
from types import SimpleNamespace

import llguidance
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pix2seq_tok import formats
from pix2seq_tok.formats._patterns import between
from tests.formats.samples import ALL, SHIKRA, SIZE, limits, read, sample, write

NAMES = ["cat", "café (small)", "猫", 'a 12" + b*']
END = 256


class Bytes(SimpleNamespace):
    def __call__(self, text):
        return list(text if isinstance(text, bytes) else text.encode())


@pytest.fixture(scope="module")
def vocabulary():
    tokens = [*(bytes([i]) for i in range(256)), b"<eos>"]
    wrapped = Bytes(tokens=tokens, eos_token_id=END, bos_token_id=None, special_token_ids=[END])
    return llguidance.LLTokenizer(llguidance.TokenizerWrapper(wrapped))


def matcher(vocabulary, name, class_names=NAMES, **options):
    [(kind, value)] = formats.constraint(name, class_names, **SIZE | limits(name) | options).items()
    grammar = llguidance.grammar_from(*(("json_schema", json.dumps(value)) if kind == "json" else (kind, value)))
    assert not llguidance.LLMatcher.validate_grammar(grammar)
    return llguidance.LLMatcher(vocabulary, grammar, log_level=0)


def accepts(start, text):
    engine = start.deep_copy()
    return engine.consume_tokens(list(text.encode())) and engine.is_accepting()


def wander(start, rng):
    """A text that the engine admits, by choosing among its bytes at random."""
    engine, text = start.deep_copy(), []
    while True:
        allowed = np.flatnonzero(np.frombuffer(engine.compute_logit_bias(), np.uint8)[: END + 1])
        if allowed[-1] == END and (len(allowed) == 1 or rng.random() < len(text) / 500):
            return bytes(text).decode()
        text.append(int(rng.choice(allowed[allowed < END])))
        assert engine.consume_token(text[-1])


@pytest.mark.parametrize("name", ALL, ids=str)
def test_what_is_written_is_admitted(vocabulary, name):
    labelled, unlabelled, free = (matcher(vocabulary, name, names) for names in (NAMES, [""], None))
    for shape in formats.get(name).shapes:
        objects = sample(name, [*NAMES, NAMES[-1], "cat"], shape=shape)
        beyond = objects.moved([[9, 0, -2000], [0, 9, -2000], [0, 0, 1]], **SIZE)
        for some in (objects, beyond, objects[:1], objects[:0]):
            assert accepts(labelled, write(some, name))
            assert accepts(unlabelled, write(some.replace(texts=None), name))
            assert accepts(free, write(some, name)) and accepts(free, write(some.replace(texts=None), name))
        assert not accepts(labelled, write(objects, name) + "?")
        dog = write(objects[:1].replace(texts=["dog"]), name)
        assert accepts(labelled, dog) == accepts(unlabelled, dog) != formats.get(name).labelled
        assert not accepts(free, dog + "<")


@pytest.mark.parametrize("name", ALL, ids=str)
def test_what_is_admitted_is_read(vocabulary, name):
    names, rng, objects = NAMES if formats.get(name).labelled else None, np.random.default_rng(0), 0
    start = matcher(vocabulary, name)
    for _ in range(12):
        found = read(text := wander(start, rng), name, "skip", class_names=names)
        assert [str(problem) for problem in found.problems if "inverted" not in str(problem)] == [], text
        objects += len(found)
    assert objects >= 1


def test_a_class_can_be_said_to_be_absent(vocabulary):
    absent = "<|object_ref_start|>cat<|object_ref_end|><|box_start|>None<|box_end|>"
    assert accepts(matcher(vocabulary, "rex-omni"), f"{absent}, {write(sample('rex-omni', NAMES), 'rex-omni')}")
    assert not accepts(matcher(vocabulary, "rex-omni"), absent.replace("None", "None,<1><2>"))


def test_a_schema_where_it_is_enough_and_else_an_expression(vocabulary):
    assert [*formats.constraint("qwen3-vl", NAMES)] == ["json"]
    assert [*formats.constraint("qwen3-vl", ["<18"])] == [*formats.constraint("internvl", NAMES)] == ["regex"]
    assert accepts(matcher(vocabulary, "qwen3-vl", ["<18"]), write(sample("qwen3-vl", ["<18"]), "qwen3-vl"))


def test_one_shape_and_the_range_of_each_axis(vocabulary):
    boxes = matcher(vocabulary, "qwen2.5-vl", None, shape="boxes")
    texts = ['[{"bbox_2d": [0, 0, 644, 476]}]', '[{"bbox_2d": [0, 0, 476, 644]}]', '[{"point_2d": [0, 0]}]']
    assert [accepts(boxes, text) for text in texts] == [True, False, False]


def test_an_expression_inside_a_grammar(vocabulary):
    pattern = formats.constraint("internvl", NAMES)["regex"].replace("/", r"\/")
    start = llguidance.LLMatcher(vocabulary, f"%llguidance {{}}\nstart: /{pattern}/", log_level=0)
    assert accepts(start, write(sample("internvl", NAMES), "internvl"))


def test_what_cannot_be_constrained():
    with pytest.raises(ValueError, match="Pass its width and height"):
        formats.constraint(SHIKRA, NAMES)
    with pytest.raises(ValueError, match="cannot hold the label 'a;b'"):
        formats.constraint("paligemma", ["a;b"])
    with pytest.raises(ValueError, match="must be one of 'boxes'"):
        formats.constraint("gemini", NAMES, shape="points")


@given(st.integers(0, 1200), st.integers(0, 1200), st.integers(1, 4), st.integers(0, 3))
def test_a_range_of_numbers(low, span, digits, decimals):
    matches = re.compile(between(low, low + span, digits, decimals)).fullmatch
    spelt = [f"{k / 10**decimals:0{digits + decimals + bool(decimals)}.{decimals}f}" for k in range(2500)]
    assert [k for k, text in enumerate(spelt) if matches(text)] == list(range(low, low + span + 1))
