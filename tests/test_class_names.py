"""Every part that compares class names does so by one rule."""

import json
from pathlib import Path

import pytest

from pix2seq_tok import Objects, coco, formats, metrics, readers
from tests.cli.support import make_coco, save

SIZE = {"width": 1000, "height": 1000}


def named(*texts):
    return Objects(boxes=[[100 * i, 0, 100 * i + 50, 50] for i in range(len(texts))], texts=list(texts), **SIZE)


def answer(name):
    return json.dumps([{"bbox_2d": [0, 0, 50, 50], "label": name}])


def dataset(names):
    return make_coco("set/set.json", {"a.png": [(names[0], 0, 0, 50, 50)]}, names)


def by_match(run, names, name):
    return metrics.match(named(*names), named(name)).precision == 1


def by_reward(run, names, name):
    truth = formats.to_text(named(*names), "qwen3-vl")
    return (
        metrics.Reward("qwen3-vl")(completions=[answer(name)], solution=[truth], width=[1000], height=[1000])[0] > 0.5
    )


def by_text(run, names, name):
    return formats.from_text(answer(name), "qwen3-vl", class_names=names, errors="skip", **SIZE).labels.tolist() == [0]


def by_results(run, names, name):
    try:
        return coco.results([named(name)], readers.read(dataset(names)))[0]["category_id"] == 5
    except ValueError as error:
        assert "classes" in str(error)
        return False


def by_decode(run, names, name):
    save("answers.jsonl", [{"image": "a.png", "answer": answer(name)}])
    run("decode", "answers.jsonl", "--format", "qwen3-vl", "--dataset", dataset(names), "--out", "found.json")
    return [result["category_id"] for result in json.loads(Path("found.json").read_text())] == [5]


WAYS = [by_match, by_reward, by_text, by_results, by_decode]
SPELLINGS = [("Café", "cafe\u0301"), ("cafe\u0301", "CAFÉ"), ("Straße ", "STRASSE")]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(("own", "other"), SPELLINGS)
def test_case_spaces_and_how_an_accent_is_stored_do_not_matter(run, way, own, other):
    assert way(run, [own, "tea"], other)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("names", [["Bus", "BUS"], ["BUS", "Bus"]])
def test_between_two_classes_only_the_exact_spelling_decides(run, way, names):
    assert way(run, names, names[0]) and not way(run, names, names[1]) and not way(run, names, "bus")


def test_results_do_not_guess_between_classes(run):
    for names, name in (["Bus", "BUS"], "bus"), (["bus", "bus"], "bus"):
        with pytest.raises(ValueError, match="Several"):
            coco.results([named(name)], readers.read(dataset(names)))


@pytest.mark.parametrize(("own", "other"), SPELLINGS)
def test_ap_of_free_text(own, other):
    truth = readers.Annotations.from_objects([named(own)])
    assert coco.evaluate(truth, coco.results([named(other)], truth))["ap"] == pytest.approx(1)


@pytest.mark.parametrize(("own", "other"), SPELLINGS)
def test_a_results_file_with_its_own_categories(run, own, other):
    found = make_coco("found/found.json", {"a.png": [(other, 0, 0, 50, 50)]}, ["tea", other])
    assert json.loads(run("evaluate", dataset([own, "tea"]), found, "--json").out)["ap"] == pytest.approx(1)
    assert repr(other) in run("evaluate", dataset([f" {own}", f"{own}  ", "tea"]), found, fails=True).err
