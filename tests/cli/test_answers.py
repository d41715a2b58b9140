"""`decode` on a vision-language model's answers."""

import json
import math
from pathlib import Path

import pytest

from pix2seq_tok import formats, metrics, readers
from tests.cli.support import lines, make_coco, pets, save

OWL = '[{"bbox_2d": [1, 2, 31, 42], "label": "owl"}]'


@pytest.fixture
def exported(run):
    run("export", pets(), "--format", "qwen3-vl", "--out", "val.jsonl")
    return lines("val.jsonl")


@pytest.fixture
def decode(run):
    def decode(listed, *options, fails=False):
        save("answers.jsonl", listed)
        arguments = ["answers.jsonl", "--format", "qwen3-vl", "--dataset", "pets", "--out", "results.json"]
        said = run("decode", *arguments, *options, fails=fails).err
        results = [] if fails else json.loads(Path("results.json").read_text())
        return [(result["image_id"], result["category_id"]) for result in results], said

    return decode


TRUTH = [(11, 6), (11, 5), (11, 6), (12, 7)]


def test_fenced_answers_by_their_image_path(run, exported, decode):
    answers = [{"image": line["image"], "answer": f"```json\n{line['suffix']}\n```"} for line in exported]
    answers[0]["answer"] = answers[0]["answer"].replace("[{", '[{"bbox_2d": [1, 1, 9, 9], "label": "yeti"}, {')
    found, said = decode(answers)
    assert found == TRUTH and "1 'yeti'" in said
    assert json.loads(run("evaluate", "pets", "results.json", "--json").out)["ap"] == pytest.approx(1)


@pytest.mark.parametrize("key", ["answer", "text", "response", "predict"])
@pytest.mark.parametrize("failed", [None, "absent"])
def test_a_failed_request_finds_nothing(exported, decode, key, failed):
    answers = [exported[0] | ({} if failed else {key: None}), exported[1] | {key: OWL}, exported[2] | {key: "[]"}]
    found, said = decode(answers)
    assert found == [(12, 7)] and f'under "{key}"' in said and "1 lines have no answer" in said
    assert "line 1: it has no answer" in decode(answers, "--errors", "raise", fails=True)[1]


@pytest.mark.parametrize("value", ["[]", OWL, None, {"choices": [{"message": {"content": OWL}}]}])
def test_an_answer_under_an_unknown_key_is_not_passed_over(exported, decode, value):
    answers = [line | {"mine": value} for line in exported]
    assert "--key mine, or --key suffix" in decode(answers, fails=True)[1]
    assert decode(answers, "--key", "suffix")[0] == TRUTH


def test_the_key_can_be_named(exported, decode):
    answers = [line | {"answer": line["suffix"], "response": OWL} for line in exported]
    assert 'both "answer" and "response"' in decode(answers, fails=True)[1]
    assert decode(answers, "--key", "response")[0] == [(11, 7), (12, 7), (13, 7)]
    assert 'has the key "reply"' in decode(answers, "--key", "reply", fails=True)[1]


@pytest.mark.parametrize(
    ("options", "key"), [([], "suffix"), (["--trainer=trl"], "completion"), (["--trainer=ms-swift"], "messages")]
)
def test_an_export_is_decoded_on_purpose(run, decode, options, key):
    run("export", pets(), "--format", "qwen3-vl", "--out", "val.jsonl", *options)
    found, said = decode([line | {"camera": "north gate", "fold": 3} for line in lines("val.jsonl")])
    assert found == TRUTH and f'Read "{key}", where an export holds the truth' in said


def swift(path, response):
    asked = [{"role": "user", "content": "<image>Find."}, {"role": "assistant", "content": response}]
    images = [{"bytes": None, "path": path}]
    return {"response": response, "labels": OWL, "logprobs": None, "messages": asked, "images": images}


def test_ms_swift_names_images_by_their_path_on_another_machine(exported, decode):
    assert decode([swift("/gpu/set/night/a.png", OWL), swift(r"D:\set\b.png", "[]")])[0] == [(12, 7)]
    assert "2 images of the dataset could be" in decode([swift("/gpu/a.png", OWL)], fails=True)[1]
    assert "no image '/gpu/c.png'" in decode([swift("/gpu/c.png", OWL)], fails=True)[1]


def llamafactory(exported):
    return [{"prompt": "user\nFind.", "predict": OWL, "label": line["suffix"] + "\n"} for line in exported]


def test_llamafactory_goes_by_order_which_its_labels_confirm(exported, decode):
    answers = llamafactory(exported)
    answers[0]["label"] = answers[0]["label"][:20]  # cut within a number
    assert decode(answers)[0] == [(11, 7), (12, 7), (13, 7)]
    assert "2 answers for the 3 images" in decode(answers[1:], fails=True)[1]
    assert "should answer image 12, but repeats another truth" in decode([answers[2], *answers[:2]], fails=True)[1]


def test_several_lines_an_image_need_the_exported_file(run, decode):
    run("export", pets(), "--format=qwen3-vl", "--classes=each", "--out=val.jsonl", "--absent=0", "--order=area")
    answers = [line | {"predict": '[{"bbox_2d": [1, 2, 3, 4]}]'} for line in llamafactory(lines("val.jsonl"))]
    assert "--exported FILE" in decode(answers, fails=True)[1]
    assert decode(answers, "--exported", "val.jsonl")[0] == [(11, 5), (11, 6), (12, 7)]


def test_json_as_python_writes_it(exported, decode):
    extra = {"best_other": float("-inf"), "cut": "\ud83d"}
    assert decode([exported[0] | {"answer": float("nan")}, exported[1] | {"answer": OWL} | extra])[0] == [(12, 7)]
    assert "expected one JSON object a line" in decode([exported], fails=True)[1]
    assert "has no lines" in decode([])[1]


def chat_logprobs(text, probability):
    return {"content": [{"token": letter, "logprob": math.log(probability), "bytes": None} for letter in text]}


def test_scores_come_from_log_probabilities(exported, decode):
    def scores():
        return [result["score"] for result in json.loads(Path("results.json").read_text())]

    plain = {"tokens": [OWL], "token_logprobs": [math.log(0.5)], "text_offset": [0]}
    answers = [swift("b.png", OWL) | {"logprobs": given} for given in (chat_logprobs(OWL, 0.25), plain)]
    assert "warning" not in decode(answers)[1] and scores() == pytest.approx([0.25, 0.5])
    answers[1]["logprobs"] = chat_logprobs("another reply", 0.5)
    said = decode(answers)[1]
    assert (
        "of 1 lines do not fit" in said and "1 objects have no score" in said and scores() == pytest.approx([0.25, 0])
    )
    assert "line 3: The tokens in logprobs" in decode(answers, "--errors", "raise", fails=True)[1]


@pytest.mark.parametrize("name", [*formats.NAMES, "mine.yaml"])
def test_every_format_comes_back_with_its_classes(run, name):
    Path("mine.yaml").write_text("base: qwen3-vl\nnumbers: {frame: pixels}\n")
    outline = {"segmentation": [[100, 100, 400, 100, 400, 300, 100, 300]]}
    make_coco("a.json", {"a.png": [("dog", 100, 100, 300, 200, outline), ("owl", 100, 100, 300, 200, outline)]})
    options = ["--format", name, *["--max-pixels=1000000"] * (name == "qwen2.5-vl")]
    run("export", "a.json", *options, "--out", "lines.jsonl")
    run("decode", "lines.jsonl", *options, "--out", "results.json")
    results = json.loads(Path("results.json").read_text())
    assert [result["category_id"] for result in results] == [6, 7]
    x, y, w, h = results[0]["bbox"]
    assert (x + w / 2, y + h / 2) == pytest.approx((250, 200), abs=16 if name == "kosmos2" else 1)
    if name == "mine.yaml":
        for command in (["export", "a.json"], ["decode", "lines.jsonl"]):
            assert "is an input" in run(*command, *options, "--out", name, fails=True).err


def test_answers_of_any_shapes_and_scores_make_one_dataset(exported):
    point = '[{"point_2d": [5, 6], "label": "cat", "score": 0.5}]'
    save("answers.jsonl", [exported[1] | {"answer": answer} for answer in (OWL, point, "[", None)])
    truth = readers.read("pets")
    unanswered, found, _ = truth.with_objects(predictions := formats.read_answers("answers.jsonl", "qwen3-vl", truth))
    assert (found.labels.tolist(), found.scores.tolist(), len(unanswered)) == ([2, 0], [0, 0.5], 0)
    assert (found.boxes.tolist(), found.points.tolist()) == ([[1, 2, 31, 42], [5, 6, 5, 6]], [[16, 22], [5, 6]])
    assert [len(objects.problems) for objects in predictions] == [1, 2, 1]


def test_answers_that_name_no_class_are_scored_as_one_class(run):
    truth = readers.read(pets())
    formats.export(truth, "glm-4.5v", "val.jsonl", prefix="Find the pets.")
    predictions = formats.read_answers("val.jsonl", "glm-4.5v", truth)
    assert predictions[0].labels is None
    assert metrics.evaluate(truth, predictions).as_dict()["f1_50"] == 1
