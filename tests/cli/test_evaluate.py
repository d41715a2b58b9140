import json
import re
from pathlib import Path

import pytest
from PIL import Image

from tests.cli.support import make_coco


def save(name, value):
    Path(name).write_text(json.dumps(value))
    return name


@pytest.mark.parametrize(
    ("task", "shown", "keys"),
    [
        ("boxes", "F1 at 0.5:0.95", {"f1": 1, "f1_50": 1}),
        ("keypoints", "PCK", {"mean_error_px": 0, "pck": 1}),
        ("polygons", "PoLiS", {"c_iou": 1, "n_ratio": 1, "polis": 0}),
    ],
)
def test_what_is_printed_beside_ap(run, dataset, task, shown, keys):
    document = json.loads(dataset.read_text())
    listed = [a for a in document["annotations"] if a["num_keypoints"] or task != "keypoints"]
    arguments = "evaluate", dataset, save("results.json", listed), "--task", task
    printed = run(*arguments).out
    assert "AP50" in printed and shown in printed
    assert ("Not counted" in printed) == (task == "keypoints")  # only the figures have joints
    scores = json.loads(run(*arguments, "--json").out)
    assert {key: scores[key] for key in ["ap", *keys]} == pytest.approx({"ap": 1, **keys})


def test_classes_and_the_threshold_are_printed(run):
    path = make_coco("set/truth.json", {"a.png": [("cat", 0, 0, 9, 9), ("owl", 20, 0, 9, 9)]}, size=(40, 20))
    cat = {"image_id": 11, "category_id": 5, "bbox": [0, 0, 9, 9], "score": 0.71239}
    arguments = "evaluate", path, save("results.json", [cat, cat | {"score": 0.1}])
    printed = run(*arguments, "--html", "page.html").out
    assert re.search(r"owl +1 +0.0000 +0.0000 +0.0000 +0.0000", printed) and "elk" not in printed
    assert re.search(r"cat +owl +missed\s+\W+cat +1 +0 +0\s+owl +0 +0 +1\s+false alarm +0 +0 +-", printed)
    assert re.search(r"a.png +1 +1 +0 +0", printed)
    assert "score 0.7123 or more" in printed
    assert "owl" in Path("page.html").read_text(encoding="utf-8")
    assert json.loads(run(*arguments, "--min-score", 0, "--json").out)["per_class"]["cat"]["precision50"] == 0.5
    assert "is an input" in run(*arguments, "--html", "results.json", fails=True).err


def test_answers_are_scored_in_their_format(run):
    path = make_coco("set/truth.json", {"a.png": [("cat", 0, 0, 10, 10), ("owl", 20, 0, 10, 10)]}, size=(40, 20))
    answer = json.dumps([{"bbox_2d": [0, 0, 250, 500], "label": "cat"}])
    save("answers.jsonl", {"image_id": 11, "answer": answer})
    scores = json.loads(run("evaluate", path, "answers.jsonl", "--format", "qwen3-vl", "--json").out)
    assert (scores["precision50"], scores["recall50"]) == (1, 0.5)


def test_a_limit_below_the_truth_is_told(run, dataset):
    assert "AP looks at" not in run("evaluate", dataset, dataset).out
    done = run("evaluate", dataset, dataset, "--max-objects", 1, "--json")
    assert json.loads(done.out)["ap"] < 0.9 and "AP looks at 1 " in done.err


def test_sigmas(run, dataset):
    listed = json.loads(dataset.read_text())["annotations"]
    save("off.json", [a | {"keypoints": [v + 0.5 for v in a["keypoints"]]} for a in listed])
    arguments = "evaluate", dataset, "off.json", "--task", "keypoints", "--json", "--sigmas"
    assert [json.loads(run(*arguments, sigma).out)["ap"] for sigma in (0.001, 1)] == pytest.approx([0, 1])
    assert "commas" in run(*arguments, "wide", fails=True).err


def test_a_whole_file_goes_by_its_names_and_not_its_numbers(run, dataset):
    document = json.loads(dataset.read_text())
    for listed, key in ("categories", "category_id"), ("images", "image_id"):
        ids = [entry["id"] for entry in document[listed]]
        turned = dict(zip(ids, ids[1:] + ids[:1], strict=True))
        document[listed] = [entry | {"id": turned[entry["id"]]} for entry in document[listed]]
        document["annotations"] = [a | {key: turned[a[key]]} for a in document["annotations"]]
    assert json.loads(run("evaluate", dataset, save("other.json", document), "--json").out)["ap"] == pytest.approx(1)
    document["categories"][3]["name"] = "heron"
    assert "'heron'" in run("evaluate", dataset, save("other.json", document), fails=True).err


@pytest.mark.parametrize("task", ["boxes", "rotated_boxes"])
def test_a_file_with_cvats_rotations_agrees_with_itself(run, task):
    shapes = [{"bbox": [50, 40, 60, 20], "attributes": {"rotation": 330.0}}, {"bbox": [5, 5, 20, 30]}]
    document = {
        "images": [{"id": 1, "width": 200, "height": 100}],
        "annotations": [{"image_id": 1, "category_id": 1, **shape} for shape in shapes],
    }
    Path("cvat.json").write_text(json.dumps(document))
    assert json.loads(run("evaluate", "cvat.json", "cvat.json", "--task", task, "--json").out)["f1"] == 1


def test_results_for_one_split_are_scored_against_that_split(run):
    for name in "train", "val":
        Path("set", name).mkdir(parents=True)
        Image.new("RGB", (40, 20)).save(f"set/{name}/{name}_photo.png")
        Path(f"set/{name}/{name}_photo.txt").write_text("0 0.25 0.5 0.5 1")
    hit = {"image_id": "val_photo", "category_id": 0, "bbox": [0, 0, 20, 20], "score": 0.9}
    done = run("evaluate", "set", save("val.json", [hit]), "--json")
    assert json.loads(done.out)["recall50"] == 1 and "'val'" in done.err and "--split all" in done.err
    assert json.loads(run("evaluate", "set", "val.json", "--split", "all", "--json").out)["recall50"] == 0.5
    run("show", "set", "--predictions", "val.json", "--out", "drawn")
    assert [path.name for path in Path("drawn").iterdir()] == ["001_val_photo.png"]

    done = run("evaluate", "set", save("both.json", [hit, hit | {"image_id": "train_photo"}]), "--json")
    assert json.loads(done.out)["per_class"]["0"]["objects"] == 2 and "train, val" in done.err

    done = run("evaluate", "set", "both.json", "--split", "val", "--json")
    assert (json.loads(done.out)["per_class"]["0"]["objects"], json.loads(done.out)["f1"]) == (1, 1)
    run("show", "set", "--predictions", "both.json", "--split", "train", "--out", "learnt")
    assert [path.name for path in Path("learnt").iterdir()] == ["001_train_photo.png"]
    assert "'val_photo'" in run("evaluate", "set", "val.json", "--split", "train", fails=True).err
