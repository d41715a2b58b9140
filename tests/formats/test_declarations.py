import json
import pickle

import msgspec
import numpy as np
import pytest

from pix2seq_tok import Objects, Quantizer, formats
from pix2seq_tok.formats import Attributes, Format, Json, Numbers, Phrases, Tokens
from pix2seq_tok.formats._built_in import FORMATS
from tests.formats.samples import ALL, FERRET, SHIKRA, labels, places, read, sample, write

# With how far each may move a coordinate of a 640 x 480 image.
RULES = [
    (Numbers(), 0.32),
    (Numbers(bins=101, decimals=2), 3.2),
    (Numbers(bins=1000, quantizer="florence2"), 0.33),
    (Numbers(bins=64, quantizer="centered", frame="cells"), 10),
    (Numbers(frame="pixels"), 0.5),
    (Numbers(frame="pixels", decimals=1), 0.05),
    (Numbers(frame="resized"), 1.01),
    (FERRET.numbers, 1.64),
    (SHIKRA.numbers, 0.32),
]


@pytest.mark.parametrize("name", [name for name in ALL if name != "kosmos2"], ids=str)
def test_any_syntax_with_any_numbers(name):
    for (numbers, error), axes in zip(RULES * 2, ["xy", "yx"] * len(RULES), strict=True):
        mixed = formats.get(name).replace(numbers=numbers, axes=axes)
        for shape in mixed.shapes:
            objects = sample(name, shape=shape)
            found = read(write(objects, mixed), mixed)
            assert found.texts == labels(name, objects.texts)
            assert np.abs(places(found) - places(objects)).max() <= error


def test_a_centred_square():
    tall = Objects(boxes=[[0, 0, 101, 200], [51, 100, 51, 100]], texts=["a", "a"], width=101, height=200)
    text = formats.to_text(tall, SHIKRA)
    assert text == "a[0.245,0.000,0.750,1.000;0.500,0.500,0.500,0.500]"
    np.testing.assert_allclose(formats.from_text(text, SHIKRA, width=101, height=200).boxes, tall.boxes)


def test_an_inset_needs_pixels():
    whole = Objects(boxes=[[0, 0, 200, 100]], texts=["a"], width=200, height=100)
    assert formats.to_text(whole, FERRET) == "a [0, 0, 995, 990]."
    with pytest.raises(ValueError, match="real size"):
        formats.to_text(whole.resized(width=1, height=1), FERRET)


def test_an_object_is_not_written_to_take_the_label_before_it():
    for name in (FERRET, "florence2"):
        with pytest.raises(ValueError, match="object 1 has no label"):
            write(sample(name, ["owl", ""]), name)


def test_an_answer_in_another_declared_syntax():
    both = Format("both", Json(), also_reads=[Tokens()])
    assert read("owl<loc_0><loc_0><loc_500><loc_500>", both).boxes.tolist() == [[0, 0, 320, 240]]


def test_a_registered_format_has_a_name():
    try:
        formats.register(SHIKRA)
        formats.register(SHIKRA.replace())
        assert formats.NAMES[-1] == "shikra"
        assert write(sample(SHIKRA), "shikra") == write(sample(SHIKRA), SHIKRA)
        with pytest.raises(ValueError, match="another format named 'gemini'"):
            formats.register(SHIKRA.replace(name="gemini"))
    finally:
        del FORMATS["shikra"]


@pytest.mark.parametrize("name", ALL, ids=str)
def test_a_declaration_is_data(name, tmp_path):
    declared = formats.get(name)
    read(write(sample(name), name), name)
    (tmp_path / "a.json").write_text(json.dumps(msgspec.to_builtins(declared), indent="\t"), encoding="utf-8-sig")
    assert formats.load(tmp_path / "a.json") == pickle.loads(pickle.dumps(declared)) == declared


def test_a_file_may_start_from_a_known_format(tmp_path):
    (tmp_path / "tuned.yaml").write_text("base: gemini\nnumbers: {bins: 100, quantizer: {rounding: floor}}\n")
    numbers = Numbers(bins=100, quantizer=Quantizer(rounding="floor"))
    assert formats.load(tmp_path / "tuned.yaml") == formats.get("gemini").replace(name="tuned", numbers=numbers)


def test_a_file_keeps_all_of_its_base_that_it_does_not_mention(tmp_path):
    def declared(text):
        (tmp_path / "mine.yaml").write_text(text)
        return formats.load(tmp_path / "mine.yaml")

    assert declared("base: paligemma\nnumbers: {inset: 1}").numbers == Numbers(bins=1024, inset=1)
    assert declared("base: gemini\nsyntax: {label_key: kind}").syntax == Json(box_key="box_2d", label_key="kind")
    assert declared("base: gemini\nsyntax: {kind: tokens}").syntax == Tokens()
    rounded = declared("base: florence2\nnumbers: {quantizer: {rounding: floor}}").numbers
    assert (rounded.bins, rounded.quantizer) == (1000, Quantizer.named("florence2"))


def test_a_format_keeps_its_resizing():
    cat = Objects(boxes=[[0, 0, 320, 240]], texts=["cat"], width=640, height=480)
    bound = formats.get("qwen2.5-vl", max_pixels=100_000)
    assert formats.to_text(cat, bound) == '[{"bbox_2d": [0, 0, 182, 126], "label": "cat"}]'
    assert "[0, 0, 50, 25]" in formats.to_text(cat, bound, resized_width=100, resized_height=50)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("syntax: {kind: json}\nnumber: {}", "unknown field `number`"),
        ("syntax: {kind: xml}", "Invalid value 'xml'"),
        ("syntax: {kind: phrases, box: '{},{},{}'}", "box must be text with 4"),
        ("syntax: {kind: json}\nnumbers: {quantizer: best}", "quantizer must be one of"),
        ("syntax: {kind: phrases, box: '{}{}{}{}'}", "cannot read what it writes"),
        ("syntax: {kind: json}\nsyntax: {kind: tokens}", "is repeated"),
        ("syntax: [", "expected"),
        ("", "expected the fields of a format"),
    ],
)
def test_a_wrong_file_is_refused_by_name(text, message, tmp_path):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(ValueError, match=f"(?s)mine.yaml: .*{message}"):
        formats.load(tmp_path / "mine.yaml")


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: Format("a", "json"), "A syntax is"),
        (lambda: Format("a", Json(), 1000), "numbers must be"),
        (lambda: Format("a", Attributes(), axes="xyxy"), "axes must be"),
        (lambda: Tokens(token="loc"), "token must be like"),
        (lambda: Json(box_key=""), "needs a box_key"),
        (lambda: Numbers(frame="cells"), "centered"),
        (lambda: formats.get("kosmos2").replace(numbers=SHIKRA.numbers), "A box of two numbers"),
        (
            lambda: read("", Format("a", Phrases(group="[{}]", box="{},{},{},{}", point="{},{}", join=","))),
            "cannot read",
        ),
    ],
)
def test_a_wrong_declaration_is_refused(declare, message):
    with pytest.raises(ValueError, match=message):
        declare()
