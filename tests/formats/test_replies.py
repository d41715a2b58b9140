"""Replies as models and servers give them: every group of coordinates in the answer is an object or a problem."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pix2seq_tok import DecodeError, Objects, formats
from pix2seq_tok.formats import Json, Tokens
from tests.formats.samples import ALL, FERRET, SHIKRA, labels, places, read, sample, write

THOUSAND = {"width": 1000, "height": 1000}
OWL = '{"bbox_2d": [11, 22, 33, 44], "label": "owl"}'
# One group each, in spellings of which any format reads at most a few.
GROUPS = [
    "[12, 34, 56, 78]",
    "(12,34),(56,78)",
    "(12, 34)",
    "[0.12, 0.34, 0.56, 0.78]",
    "x=12, y=34",
    '{"xmin": 12, "ymin": 34, "xmax": 56, "ymax": 78}',
    '{"bbox_2d": [12, 34, 56, 78], "label": "fox"}',
    '{"box_2d": [56, 78, 12, 34]}',
    "<loc0012><loc0034><loc0056><loc0078> fox",
    "fox<loc_12><loc_34><loc_56><loc_78>",
    "<box>[[12, 34, 56, 78]]</box>",
    "<|box_start|>(12,34),(56,78)<|box_end|>",
    '<point x="12" y="34" alt="fox">fox</point>',
    "<12><34><56><78>",
]
PROSE = ["\nI see them.\n", "\n```json\n", "\n```\n", "\nNone here: []\n", "\nThere are none.\n", "\nIt's [1] of 3.\n"]


@pytest.mark.parametrize("name", ALL, ids=str)
@settings(max_examples=40)
@given(data=st.data())
def test_every_group_of_coordinates_is_an_object_or_a_problem(name, data):
    own = [write(sample(name, [label], seed), name) for seed, label in enumerate(["owl", "wren"])]
    pieces = data.draw(st.lists(st.sampled_from([*own * 4, *GROUPS, *PROSE]), min_size=1, max_size=6))
    draft = data.draw(st.sampled_from(["", "<think>{}</think>", "{}</think>", "{}<answer>"]))
    answer = "\nand so\n".join(pieces)
    found = read(draft.format(own[0] + GROUPS[0]) + answer, name, "skip")
    groups = sum(piece not in PROSE for piece in pieces)
    assert len(found) <= groups <= len(found) + len(found.problems)
    assert found == read(answer, name, "skip")


@pytest.mark.parametrize("name", ALL, ids=str)
@pytest.mark.parametrize("group", ["[12, 34, 56, 78]", "(12,34),(56,78)"])
def test_a_stray_group_anywhere_in_an_answer_is_noticed(name, group):
    text = write(sample(name, ["owl", "wren"]), name)
    for at in range(len(text) + 1):
        found = read(f"{text[:at]} {group} {text[at:]}", name, "skip")
        assert found.problems or len(found) > 2 or any(group in label for label in found.texts), at


@pytest.mark.parametrize("name", ALL, ids=str)
def test_drafts_are_not_the_answer(name):
    draft, text = (write(sample(name, seed=seed), name) for seed in (2, 1))
    for reply in (
        f"<think>{draft}</think>{text}",
        f"Maybe {draft}? No.\n</think>\n\n{text}",
        f"<think>{draft}</think><think>{draft}</think><answer>{text}</answer>",
        f"Maybe {draft}. <answer>{text}</answer>",
        f"{text}<think>{draft}</think>",
    ):
        assert read(reply, name) == read(text, name)
    cut = read(f"<think>Maybe {draft}", name, "skip")
    assert len(cut) == 0
    assert "reasoning is not closed" in str(cut.problems[0])


@pytest.mark.parametrize(
    ("text", "texts"),
    [
        ("I looked.\n```json\n[]\n```", []),
        ('{"objects": [], "note": "too dark"}', []),
        (f"<think>{OWL}</think>[]", []),
        (f"The scale is [0, 1000] and the image (640, 480). It's here: {OWL}", ["owl"]),
        (f'{{"found": {{"birds": [{OWL}], "cats": []}}}}', ["owl"]),
        (f"[\n  // the left one\n  {OWL}, # it's small\n]", ["owl"]),
        ('[{"bbox_2d": [[1, 2, 3, 4], [5, 6, 7, 8]], "label": "owl"}]', ["owl", "owl"]),
        ('[{"bbox_2d": [[1, 2, 3, 4], [5, 6, 7, 8]], "labels": ["owl", "a [b]"]}]', ["owl", "a [b]"]),
        ('{"instances": [{"bbox_2d": [1, 2, 3, 4]}, {"bbox_2d": [1, 2, 3, 4]}], "label": "owl"}', ["owl", "owl"]),
        ('{"Owl": [{"bbox_2d": [1, 2, 3, 4]}], "n": 2, "wren": {"bbox_2d": [1, 2, 3, 4]}}', ["Owl", "wren"]),
        ('{"results": [{"bbox_2d": [1, 2, 3, 4], "point_2d": null}]}', [""]),
        ('[{"bbox_2d": [1, 2, 3, 4], "colour": "grey", "Class Name": "owl"}]', ["owl"]),
        (
            f"[{OWL}, {OWL.replace('owl', '</think>')}, {OWL.replace('owl', '<answer>')}]",
            ["owl", "</think>", "<answer>"],
        ),
        ("[{bbox_2d: [1, 2, 3, 4], Name: owl}]", ["owl"]),
        ("[{'bbox_2d': ['1', '2', '3', '4'], 'label': 'an owl\\'s \"nest\"'}]", ['an owl\'s "nest"']),
        ('[{"bbox_2d": [1, 2, 3, 4], "label": "the "big" owl"}]', ['the "big" owl']),
        ('[{"bbox_2d": [1, 2, 3, 4] "label": "\\u732b\tx" "colour": [9, 9, 9]}]', ["猫\tx"]),
        ('[{"bbox_2d": [1, 2, 3, 4], "label": "seat (1, 2): {a}"}]', ["seat (1, 2): {a}"]),
        ('[{"bbox_2d": [1, 2, 3, 4], "score": "low", "bird": "owl"}]', ["owl"]),
        ("<|object_ref_start|>owl<|object_ref_end|><|box_start|>(1,2),(3,4)<|box_end|>", ["owl"]),
    ],
)
def test_loose_json_that_is_plain_in_meaning(text, texts):
    assert read(text, "qwen3-vl").texts == texts


@pytest.mark.parametrize(
    ("name", "text", "texts", "problem"),
    [
        ("qwen3-vl", f"[{OWL}, [5, 6]]", ["owl"], "has no bbox_2d"),
        ("qwen3-vl", f'[{OWL}, "wren"]', ["owl"], "has no bbox_2d"),
        ("qwen3-vl", f"[{OWL}] and a wren at (500, 600)", ["owl"], "looks like coordinates"),
        ("qwen3-vl", "owls: 10, 20, 30, 40; wrens: []", [], "looks like coordinates"),
        ("qwen3-vl", '{"owls": [{"where": "left"}], "wrens": []}', [], "has no bbox_2d"),
        ("qwen3-vl", '[{"bbox_2d": [1, 2, 3, 4], "label": "owl", "eye": [2, 3]}]', ["owl"], "looks like coordinates"),
        ("qwen3-vl", f'[{{"bbox_2d": [1, 2, 3, 4], "label": "wren}}, {OWL}]', ["owl"], "not closed"),
        ("qwen3-vl", '[{"bbox_2d": [1, 2, 3, 4], "label": "owl", "label": "wren"}]', [], "expected one label"),
        ("qwen3-vl", '[{"bbox_2d": [1, 2, 3, 4], "label": barn owl}]', [], "has no key"),
        ("qwen3-vl", '[{"bbox_2d": [1, 2, 3, 4], "label": ["owl", "wren"]}]', [], "differ in length"),
        ("qwen3-vl", '[{"bbox_2d": [0.0, 0.0, 1.0, 1.0]}]', [], "fractions"),
        ("qwen3-vl", '[{"bbox_2d": [5, 5, 9, 1500]}]', [], "got 1500"),
        ("qwen3-vl", f"<think>{OWL}</think>", [], "found no object"),
        ("qwen3-vl", "I can put [] round a word.", [], "found no object"),
        ("qwen3-vl", '{"labels": ["owl"], "boxes": []}', [], "found no object"),
        ("qwen3-vl", "wrens: []\nowls: [[10, 20, 3", [], "found no object"),
        ("qwen3-vl", '{"error": "too many requests", "details": []}', [], "has no bbox_2d"),
        ("qwen3-vl", f"[{OWL}] 鸟在10，20，30，40", ["owl"], "looks like coordinates"),
        ("qwen2-vl", "owl(1,2),(3,4)wren", ["owl"], "has no coordinates"),
        ("qwen2-vl", "owl(1,2),(3,4)wren(1,2),(3,", ["owl"], "not closed"),
        ("internvl", "<ref>owl</ref><box>[[0.1, 0.2, 0.3, 0.4]]</box>", [], "fractions"),
        ("internvl", "<ref>owl</ref><box>[[1, 2, 3], [4, 5, 6, 7]]</box>", ["owl"], "got 3"),
        ("internvl", "<ref>owl</ref><box>[[1, 2, 3, 4], [5, 6, 7, 8", ["owl"], "not closed"),
        ("rex-omni", "<|box_start|><1><2><3>,<4><5><6><7><|box_end|>", [""], "got 3"),
        ("paligemma", "wren ; <loc0001><loc0002><loc0003><loc0004> owl", ["owl"], "has no coordinates"),
        ("paligemma", "<loc0001><loc0002><loc0003><loc0004> owl<unused3>", [], "unknown tag"),
        ("molmo", '<point x="0.25" y="0.75" alt="owl">owl</point>', [], "fractions"),
        ("molmo2", '<points coords="1 1 010 020;2 2 030 040">owl</points>', ["owl"], "image or frame 2"),
        ("molmo2", '<points coords="1 1 010 020 2 030">owl</points>', [], "got 6 numbers"),
        (FERRET, "owl [1, 2, x, 4] wren [1, 2, 3, 4].", ["wren"], "not a number"),
        (SHIKRA, "owl[0.100,0.000,0.200,0.100]", [], "from 0.125 to 0.875"),
    ],
)
def test_what_cannot_be_read_is_reported(name, text, texts, problem):
    found = read(text, name, "skip")
    assert found.texts == texts
    assert problem in str(found.problems[0])
    with pytest.raises(DecodeError):
        read(text, name)


@pytest.mark.parametrize("name", ["qwen2-vl", "internvl", "deepseek-vl2", "rex-omni", "glm-4.5v", "kosmos2"])
def test_tags_that_a_server_dropped(name):
    text = write(sample(name, ["owl", "owl", "7", "bat (animal)"]), name)
    assert read(re.sub(r"<[/|]*[a-z_]+\|?>", "", text) + "<|im_end|>", name) == read(text, name)


@pytest.mark.parametrize("body", ["[[1,2,3,4]]", "[1, 2, 3, 4]", "(1,2,3,4)", "<<1,2,3,4>>", "((1,2),(3,4))"])
def test_any_brackets_between_tags(body):
    assert read(f"<|begin_of_box|>{body}<|end_of_box|>", "glm-4.5v", **THOUSAND).boxes.tolist() == [[1, 2, 3, 4]]


def test_a_class_that_is_said_to_be_absent():
    absent = "<|object_ref_start|>fox<|object_ref_end|><|box_start|>None<|box_end|>"
    assert len(read(absent, "rex-omni")) == len(read("<ref>fox</ref><box>[]</box>", "internvl")) == 0
    assert read(f"{absent}, {absent.replace('None', '<1><2>').replace('fox', 'owl')}", "rex-omni").texts == ["owl"]


def test_a_box_a_little_outside_is_clipped_and_reported():
    found = read('[{"bbox_2d": [-4, 500, 300, 1020]}]', "qwen3-vl", "skip", **THOUSAND)
    assert found.boxes.tolist() == [[0, 500, 300, 1000]]
    assert "a little outside" in str(found.problems[0])


def test_shapes_in_one_answer_are_all_kept():
    text = '[{"point_2d": [3, 5], "bbox_2d": [0, 0, 8, 8]}, {"point_2d": [1, 2]}, {"bbox_2d": [0, 0, 4, 6]}]'
    found = read(text, "qwen3-vl", **THOUSAND)
    assert found.boxes.tolist() == [[0, 0, 8, 8], [1, 2, 1, 2], [0, 0, 4, 6]]
    assert found.points.tolist() == [[3, 5], [1, 2], [2, 3]]
    text = "<|box_start|><1><2>,<0><0><9><0><9><9><|box_end|>"
    found = read(text, "rex-omni", width=999, height=999)
    assert (found.points.tolist(), [len(rings) for rings in found.polygons]) == ([[1, 2], [4.5, 4.5]], [0, 1])
    assert read(write(found, "rex-omni"), "rex-omni", width=999, height=999) == found[::-1]


def test_qwen_in_its_other_syntaxes_keeps_its_numbers():
    sizes = {"resized_width": 320, "resized_height": 240, "max_pixels": None}
    assert read("owl(10,20),(30,40)", "qwen2.5-vl", **sizes).boxes.tolist() == [[20, 40, 60, 80]]
    found = read('<points x1=10 y1=20 x2="30" y2="60" alt="a > b">a > b</points>', "qwen2.5-vl", **sizes)
    assert (found.points.tolist(), found.texts) == ([[20, 40], [60, 120]], ["a > b"] * 2)


@pytest.mark.parametrize("end", ["<end_of_turn>", "<|im_end|>", "<eos>", "</s><pad>", "<|eot_id|>"])
@pytest.mark.parametrize("name", ["paligemma", "florence2", "qwen2-vl", "gemini", "molmo2"])
def test_the_end_of_a_turn_is_no_label(name, end):
    assert read(write(sample(name), name) + end, name).texts == sample(name).texts


@pytest.mark.parametrize(
    ("name", "kind", "pieces"),
    [
        (
            "paligemma",
            Tokens,
            ["<loc0001><loc0002><loc0003><loc0004>"] * 4 + ["<loc0009>", " a", " (1, 2)", " ; ", "\n", "<eos>"],
        ),
        ("qwen3-vl", Json, [OWL, OWL.replace("owl", "{猫: "), OWL.replace("33", "3"), OWL[:-1] + ', "label": "b"}']),
    ],
)
@given(data=st.data())
def test_a_shortcut_reads_as_the_scan_does(name, kind, pieces, data):
    chosen = data.draw(st.lists(st.sampled_from(pieces), max_size=5))
    text = "".join(chosen) if kind is Tokens else f"Here:\n[{', '.join(chosen)}]"
    direct = read(text, name, "skip")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(kind, "_read_plain", lambda *_: False)
        scanned = read(text, name, "skip")
    assert (direct, direct.problems, direct.spans.tolist()) == (scanned, scanned.problems, scanned.spans.tolist())


def test_class_names_give_labels_and_never_another_class():
    names = ["dog", "Café", "crane", "crane", "US", "us"]
    written = ["hot dog", "dog", "CAFE\u0301", "crane", "us", "Us", "", "0"]
    text = write(sample("gemini", written), "gemini")
    found = read(text, "gemini", "skip", class_names=names)
    assert (found.labels.tolist(), found.texts) == ([0, 1, 5], ["dog", "CAFE\u0301", "us"])
    np.testing.assert_array_equal(found.boxes, read(text, "gemini").boxes[[1, 2, 4]])
    assert len(found.problems) == 5
    with pytest.raises(DecodeError, match="'hot dog' is not in class_names"):
        read(text, "gemini", class_names=names)
    assert read("[]", "gemini", class_names=names).labels.shape == (0,)
    assert read("[[1,2,3,4]]", "glm-4.5v", class_names=["dog"]).labels.tolist() == [0]
    with pytest.raises(ValueError, match="a list of names"):
        read(text, "gemini", class_names="dog")


def test_scores_from_a_key():
    def reply(*more):
        return f"[{', '.join(OWL[:-1] + one + '}' for one in more)}]"

    assert read(reply(', "confidence": 0.25', ', "Score": "50%"'), "qwen3-vl").scores.tolist() == [0.25, 0.5]
    assert read(reply(', "confidence": "high"', ""), "qwen3-vl").scores is None
    found = read(reply(', "confidence": 0.25', ""), "qwen3-vl", "skip")
    assert (found.scores.tolist(), len(found.problems)) == ([0.25, 0], 1)


@pytest.mark.parametrize("name", ALL, ids=str)
def test_each_span_holds_its_own_object(name):
    objects = sample(name, ["🦉 owl", "猫", "wren"])[: 3 if formats.get(name).labelled else 1]
    reply = f"<think>é {write(objects, name)}</think>\nVoilà:\n{write(objects, name)}"
    found = read(reply, name)
    assert (np.diff(found.spans.ravel()) >= 0).all()
    for i, (start, stop) in enumerate(found.spans):
        alone = read(
            f"[{reply[start:stop]}]" if isinstance(formats.get(name).syntax, Json) else reply[start:stop], name
        )
        assert alone.texts == labels(name, objects.texts[i : i + 1])
        np.testing.assert_array_equal(places(alone), places(found[i]))


def test_spans_of_objects_that_share_a_label():
    text = "<ref>owl</ref><box>[[1, 2, 3, 4], [5, 6, 7, 8]]</box>"
    assert [text[a:b] for a, b in read(text, "internvl").spans] == [
        "<ref>owl</ref><box>[[1, 2, 3, 4",
        "5, 6, 7, 8]]</box>",
    ]


def test_spans_follow_their_objects():
    text = f"[{OWL}, {OWL.replace('owl', 'fox')}, {OWL.replace('owl', 'wren')}]"
    found = read(text, "qwen3-vl", "skip", class_names=["wren", "owl"])[::-1].resized(width=9, height=9)
    assert [text[a:b] for a, b in found.spans] == [OWL.replace("owl", "wren"), OWL]


def test_spans_do_not_make_objects_unequal():
    assert read(f"So: [{OWL}]", "qwen3-vl", **THOUSAND) == Objects(boxes=[[11, 22, 33, 44]], texts=["owl"], **THOUSAND)
