import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from pix2seq_tok import formats


def test_the_main_job_on_real_coco(run, shared):
    path = shared / "data/coco_merged/instances.json"
    report = json.loads(run("roundtrip", path, "--task", "boxes", "--bins", "64,224,1000", "--json").out)
    assert (report["images"], report["objects"], report["left_out"]) == (416, 3646, {"crowd regions": 39})
    keys = ("bins", "max_error_px", "mean_error_px", "mean_iou", "collapsed", "ap", "ap_small")
    assert [[round(result[key], 4) for key in keys] for result in report["results"]] == [
        [64, 5.0790, 2.0238, 0.7915, 83, 0.6251, 0.3692],
        [224, 1.4349, 0.5801, 0.9306, 0, 0.8897, 0.7927],
        [1000, 0.3201, 0.1292, 0.9833, 0, 0.9907, 0.9813],
    ]


def test_as_a_module_and_without_a_path():
    command = [sys.executable, "-m", "pix2seq_tok", "roundtrip", "--bins", "64"]
    assert "AP ceiling" in subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_the_fewest_bins_reach_the_target(run, dataset):
    fewest = json.loads(run("roundtrip", dataset, "--target-ap", 0.9, "--json").out)["fewest_bins"]
    below, at = json.loads(run("roundtrip", dataset, "--bins", f"{fewest - 1},{fewest}", "--json").out)["results"]
    assert below["ap"] < 0.9 <= at["ap"]


@pytest.mark.parametrize("name", formats.NAMES)
def test_the_ceiling_of_a_format(run, name):
    limit = ["--max-pixels", 10**6] if name == "qwen2.5-vl" else []
    [result] = json.loads(run("roundtrip", "--format", name, *limit, "--json").out)["results"]
    assert 0 < result["max_error_px"] <= result["error_bound_px"] + 1e-4
    assert result["ap"] is None if "molmo" in name else (result["ap"] > 0.95) == (name != "kosmos2")


@pytest.mark.parametrize("task", ["keypoints", "points"])
def test_the_page_stands_alone_and_names_stay_text(run, dataset, task):
    run("roundtrip", dataset, "--task", task, "--bins", "16,64", "--max-tokens", 60, "--html", "report.html")
    page = Path("report.html").read_text(encoding="utf-8")
    sources = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert len(sources) > 4 and all(source.startswith("data:") for source in sources)
    assert "<script" not in page


@pytest.mark.parametrize(
    ("data", "task", "split"),
    [("yolo_obb_dota8", "rotated_boxes", ["--split", "train"]), ("labelme_examples/primitives", "polylines", [])],
)
def test_other_shapes_reach_their_ceiling_through_files(run, shared, data, task, split):
    path, options = shared / "data" / data, ["--task", task, "--bins", 48, *split]
    [result] = json.loads(run("roundtrip", path, *options, "--json").out)["results"]
    run("encode", path, *options, "--out", "tokens.jsonl")
    run("decode", "tokens.jsonl", "--out", "results.json", "--results")
    scores = json.loads(run("evaluate", path, "results.json", *split, "--json").out)
    assert scores["task"] == task and 0.1 < scores["ap"] == pytest.approx(result["ap"]) != 1
    run("show", path, "--predictions", "results.json", "--count", 1, "--out", "drawn")


def test_what_bins_cost_in_polis(run, dataset):
    coarse, fine = json.loads(run("roundtrip", dataset, "--task", "polygons", "--bins", "32,256", "--json").out)[
        "results"
    ]
    assert 0 < fine["polis"] < coarse["polis"] / 4 and coarse["c_iou"] < fine["c_iou"] < 1
    assert re.search(
        rf"PoLiS px +{fine['polis']:.4f}", run("roundtrip", dataset, "--task", "polygons", "--bins", 256).out
    )


def test_the_page_does_not_replace_an_image_of_the_dataset(run, dataset):
    assert "is an input" in run("roundtrip", dataset, "--html", dataset.with_name("0.png"), fails=True).err
