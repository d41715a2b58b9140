import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pix2seq_tok import DecodeError, Objects
from pix2seq_tok.formats import NAMES, Format, Phrases, from_text, to_text
from tests.formats.samples import FERRET, SHIKRA, SIZE, labels, places, read, sample, write

JSON = ("qwen2.5-vl", "qwen3-vl", "gemini")


def test_the_reference_outputs(shared):
    cases = json.loads((shared / "golden/vlm_text.json").read_text())
    assert len({case["format"] for case in cases}) == 6
    for case in cases:
        name, size = case["format"], {"width": case["width"], "height": case["height"]}
        parse = json.loads if name in JSON else str
        assert parse(to_text(Objects(boxes=case["boxes"], texts=case["texts"], **size), name)) == parse(case["text"])
        found = from_text(case["text"], name, **size)
        assert found.texts == case["texts"]
        np.testing.assert_allclose(found.boxes, case["decoded_boxes"], atol=1e-3)


def test_the_formulas_of_more_formats(shared):
    declared = {name: name for name in NAMES} | {"ferret": FERRET, "shikra": SHIKRA, "deepseek-ocr": "deepseek-vl2"}
    declared["cogvlm"] = Format("cogvlm", Phrases(group="[[{}]]", box="{},{},{},{}", join=";", digits=3))
    cases = json.loads((shared / "golden/more_formats.json").read_text())
    cases = [case for case in cases if case["format"] in declared]
    assert len(cases) == 15
    for case in cases:
        name, size = declared[case["format"]], {"width": case["width"], "height": case["height"]}
        found = from_text(case["text"], name, **size)
        assert found.texts == [one["label"] or "" for one in case["objects"]]
        for i, (one, decoded) in enumerate(zip(case["objects"], case["decoded"], strict=True)):
            ours = (
                found.boxes[i] if "box" in one else found.points[i] if "point" in one else found.polygons[i][0].ravel()
            )
            truncated = all(isinstance(value, int) for value in decoded)
            np.testing.assert_allclose(np.floor(ours) if truncated else ours, decoded, atol=1e-3)
        if case["check"] == "both":
            key, column = next(p for p in (("box", "boxes"), ("point", "points"), ("quad", "polygons")) if p[0] in one)
            values = [[np.reshape(one[key], (4, 2))] if key == "quad" else one[key] for one in case["objects"]]
            assert to_text(Objects(**{column: values}, texts=found.texts, **size), name) == case["text"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("paligemma", "<loc0107><loc0160><loc0710><loc0671> cat"),
        ("florence2", "cat<loc_156><loc_104><loc_656><loc_693>"),
        ("kosmos2", "<phrase> cat</phrase><object><patch_index_0101><patch_index_0724></object>"),
        ("qwen2-vl", "<|object_ref_start|>cat<|object_ref_end|><|box_start|>(156,104),(656,694)<|box_end|>"),
        ("qwen2.5-vl", '[{"bbox_2d": [101, 50, 423, 330], "label": "cat"}]'),
        ("qwen3-vl", '[{"bbox_2d": [156, 104, 656, 694], "label": "cat"}]'),
        ("gemini", '[{"box_2d": [104, 156, 694, 656], "label": "cat"}]'),
        ("internvl", "<ref>cat</ref><box>[[156, 104, 656, 694]]</box>"),
        ("deepseek-vl2", "<|ref|>cat<|/ref|><|det|>[[156, 104, 656, 693]]<|/det|>"),
        ("rex-omni", "<|object_ref_start|>cat<|object_ref_end|><|box_start|><156><104><655><693><|box_end|>"),
        ("glm-4.5v", "<|begin_of_box|>[[156,104,656,694]]<|end_of_box|>"),
    ],
)
def test_one_box_in_each_format(name, text):
    assert write(Objects(boxes=[[100, 50, 420, 333]], texts=["cat"], **SIZE), name) == text


def test_points():
    cats = Objects(points=[[420, 333], [100, 50]], texts=["cat", "cat"], **SIZE)
    assert to_text(cats, "molmo") == '<points x1="15.6" y1="10.4" x2="65.6" y2="69.4" alt="cat">cat</points>'
    assert to_text(cats[1], "molmo") == '<point x="15.6" y="10.4" alt="cat">cat</point>'
    assert to_text(cats[1], "qwen3-vl") == '[{"point_2d": [156, 104], "label": "cat"}]'
    assert (
        to_text(cats.replace(points=[[640, 9], [2, 0]]), "molmo2")
        == '<points coords="1 1 003 000 2 1000 019">cat</points>'
    )
    for name in ("molmo", "molmo2", "qwen3-vl"):
        np.testing.assert_allclose(read(to_text(cats[1], name), name).points, [[99.84, 49.92]])


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("seed", range(5))
def test_round_trip(name, seed):
    objects = sample(name, seed=seed)
    text = write(objects, name)
    found = read(text, name)
    assert found.texts == labels(name, objects.texts)
    assert np.abs(places(found) - places(objects)).max() <= (20 if name == "kosmos2" else 1)
    assert write(found, name) == text


@pytest.mark.parametrize("name", NAMES)
def test_no_objects(name):
    found = read(write(sample(name)[:0], name), name)
    assert (len(found), found.texts, places(found).ndim) == (0, [], 2)


@pytest.mark.parametrize("name", NAMES)
def test_fences_and_prose(name):
    text = write(sample(name), name)
    assert read(f"Here is what I found:\n```json\n{text}\n```\nAnything else?", name) == read(text, name)


@pytest.mark.parametrize("name", NAMES)
def test_a_text_cut_anywhere_keeps_whole_objects_and_invents_none(name):
    objects = sample(name)
    text = write(objects, name)
    whole, counts = places(read(text, name)), []
    for stop in range(len(text) + 1):
        found = read(text[:stop], name, "skip")
        np.testing.assert_array_equal(places(found), whole[: len(places(found))])
        counts.append(len(found))
    assert set(counts) == {0, 1, 2, 3}
    with pytest.raises(DecodeError, match="character"):
        read(text[: -12 if name == "paligemma" else -3], name)


@pytest.mark.parametrize(
    ("name", "text", "texts", "problem"),
    [
        ("paligemma", "<loc0001><loc0001><loc0009> a ; <loc0001><loc0001><loc0009><loc0009> b", ["b"], "got 3"),
        ("paligemma", "<loc0001><loc0001><loc0009><loc2000> a", [], "0 to 1023, got 2000"),
        ("paligemma", "<loc0009><loc0001><loc0001><loc0009> a", [], "inverted"),
        ("paligemma", "<loc0001><loc0001><loc0009><loc0009><seg001> a", [], "16 segmentation codes"),
        ("florence2", "a<loc_1><loc_1><loc_9>b<loc_1><loc_1><loc_9><loc_9>", ["b"], "got 3"),
        ("florence2", "a<loc_1><loc_1><loc_9><loc_1000>", [], "0 to 999"),
        ("florence2-polygons", "<loc_1><loc_1><loc_9><loc_9><loc_5>", [], "three or more"),
        ("kosmos2", "<object><patch_index_0001><patch_index_1024></object>", [], "0 to 31"),
        ("qwen2-vl", "<ref>a</ref><ref>b</ref><box>(1,1),(9,9)</box>", ["b"], "has no box"),
        ("qwen3-vl", '[{"bbox_2d": [1, 1, 9, 1e999]}, {"bbox_2d": [1, 1, 9, 9], "name": "b"}]', ["b"], "got inf"),
        ("qwen3-vl", '[{"bbox_2d": [1, 1, 9, null], "label": "a"}]', [], "not a number"),
        ("qwen3-vl", '[{{"bbox_2d": [0, 5, 9, 9], "names": {"en": "a"}}]', ["a"], "not closed"),
        ("qwen3-vl", '[{"label": "a"}, {"bbox_2d": [1, 1, 9, 9]}]', [""], "has no bbox_2d"),
        ("gemini", '[{"bbox_2d": [1, 1, 9, 9], "label": "a"}]', [], "has no box_2d"),
        ("gemini", "I cannot help with that.", [], "found no object"),
        ("molmo", '<points x1="1" y1="101" x2="2" y2="2" alt="a">a</points>', ["a"], "expected a coordinate"),
    ],
)
def test_a_fault_is_reported_and_the_rest_is_kept(name, text, texts, problem):
    found = read(text, name, "skip")
    assert found.texts == texts
    assert problem in str(found.problems[0])
    with pytest.raises(DecodeError, match=problem):
        read(text, name)


@pytest.mark.parametrize("name", NAMES)
@given(data=st.data())
def test_damage_raises_nothing_and_stays_in_the_image(name, data):
    text = write(sample(name), name)
    for _ in range(3):
        at, span = data.draw(st.integers(0, len(text))), data.draw(st.integers(0, 9))
        text = text[:at] + data.draw(st.text('<>{}[]"\\;,-e9\n ٣', max_size=4)) + text[at + span :]
    found = places(read(text, name, "skip"))
    assert ((found >= 0) & (found <= 640)).all()


ESCAPING = {*JSON, "molmo", "molmo2"}
LABELLED = set(NAMES) - {"glm-4.5v"}


@pytest.mark.parametrize("name", sorted(LABELLED))
@pytest.mark.parametrize(
    ("label", "held_by"),
    [
        *((label, LABELLED) for label in ('say "hi"', "{a: [1]}", "1 < 2 & 3", "7", "bat (animal)", "it's, or 4 x 4")),
        *((label, ESCAPING) for label in ("<loc0001>", "x<loc_1>", "</phrase>", "<|im_end|>", "</think>", "a\nb")),
        ("a ; b", LABELLED - {"paligemma"}),
        ("01 23 45 67", LABELLED - {"paligemma", "florence2", "florence2-polygons"}),
        ("bolt (8, 40)", LABELLED),
        (" a", ESCAPING - {"molmo2"}),
    ],
)
def test_a_label_comes_back_where_it_can_and_is_refused_elsewhere(name, label, held_by):
    objects = sample(name, ["cat", label, "dog"])
    if name in held_by:
        text = write(objects, name)
        assert read(text, name).texts == ["cat", label, "dog"]
        assert "<|im_end|>" not in text
    else:
        with pytest.raises(ValueError, match="object 1: this format cannot hold the label"):
            write(objects, name)


def test_the_edge_is_a_token_that_exists():
    beyond = Objects(boxes=[[-5, 0, 700, 480]], texts=["a"], **SIZE)
    assert write(beyond, "paligemma") == "<loc0000><loc0000><loc1023><loc1023> a"
    assert write(beyond, "florence2") == "a<loc_0><loc_0><loc_999><loc_999>"
    assert "<patch_index_0000><patch_index_1023>" in write(beyond, "kosmos2")
    assert "[0, 0, 643, 475]" in write(beyond, "qwen2.5-vl")


def test_florence_rounds_in_float32():
    assert "<loc_24>" in to_text(Objects(boxes=[[27, 0, 90, 90]], width=1080, height=1080), "florence2")


def test_boxes_that_share_a_label():
    text = "</s><s>car<loc_53><loc_333><loc_933><loc_774>wheel<loc_709><loc_576><loc_865><loc_772>"
    found = read(text + "<loc_150><loc_584><loc_309><loc_773></s>", "florence2")
    assert found.texts == ["car", "wheel", "wheel"]
    assert found.boxes.astype(int).tolist() == [[34, 160, 597, 371], [454, 276, 553, 370], [96, 280, 198, 371]]
    assert read("<ref> a b</ref><box>(1,2),(3,4)</box><box>(5,6),(7,8)</box>", "qwen2-vl").texts == ["a b", "a b"]


def test_paligemma_as_supervision_reads_it():
    found = from_text("<loc0504><loc0430><loc0882><loc0815> six ; ", "paligemma", width=640, height=640, divisor=1024)
    assert found.boxes.tolist() == [[268.75, 315, 509.375, 551.25]]


@pytest.mark.parametrize("template", ["{}{}", "{} {} right wheel"])
def test_segmentation_codes_pass_through(template):
    text = template.format("<loc0410><loc0528><loc0884><loc1023>", "".join(f"<seg{8 * i:03}>" for i in range(16)))
    found = read(text, "paligemma")
    assert found.mask_codes.tolist() == [list(range(0, 128, 8))]
    assert to_text(found, "paligemma") == text


def test_the_resized_size_is_never_guessed():
    text, size = '[{"bbox_2d": [0, 0, 658, 364]}]', {"width": 1920, "height": 1080}
    with pytest.raises(ValueError, match="resized_width and resized_height, or your processor's max_pixels"):
        from_text(text, "qwen2.5-vl", **size)
    for resizing in ({"max_pixels": 1003520}, {"resized_width": 1316, "resized_height": 728}):
        assert from_text(text, "qwen2.5-vl", **size, **resizing).boxes.tolist() == [[0, 0, 960, 540]]


def test_labels_need_names():
    dog = Objects(boxes=[[1, 2, 3, 4]], labels=[1], **SIZE)
    assert to_text(dog, "paligemma", class_names=["cat", "dog"]).endswith(" dog")
    with pytest.raises(ValueError, match="Pass class_names="):
        to_text(dog, "paligemma")
    with pytest.raises(ValueError, match="paligemma"):
        to_text(dog, "pali")
