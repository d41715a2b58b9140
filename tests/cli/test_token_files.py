import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from pix2seq_tok import Tokenizer, readers
from tests.cli.support import lines, save
from tests.support import ROOT


def test_encode_then_decode_restores_the_dataset(run, dataset):
    run("encode", dataset, "--out", "tokens.jsonl")
    save("tokens.jsonl", lines("tokens.jsonl"))
    run("decode", "tokens.jsonl", "--out", "back.json")
    before, after = readers.read(dataset), readers.read("back.json")
    for name in ("image_ids", "class_names", "category_ids"):
        assert getattr(after, name) == getattr(before, name)
    for old, new in zip(before, after, strict=True):
        np.testing.assert_allclose(new.boxes, old.boxes, atol=128 / 999 / 2)
        assert new.labels.tolist() == old.labels.tolist()


@pytest.mark.parametrize("task", ["boxes", "keypoints", "polygons"])
def test_decoded_results_score_by_their_task(run, dataset, task):
    def score(bins):
        run("encode", dataset, "--out", "tokens.jsonl", "--task", task, "--bins", bins, "--order", "random")
        run("decode", "tokens.jsonl", "--out", "results.json", "--results")
        return json.loads(run("evaluate", dataset, "results.json", "--json").out)

    assert score(4000)["task"] == task
    assert score(4000)["ap"] > 0.99 > 0.7 > score(8)["ap"]


def test_the_first_file_format_still_opens(run):
    run("decode", ROOT / "tests/saved/tokens_v1.jsonl", "--out", "back.json")
    found = readers.read("back.json")
    assert (found.image_ids, found.category_ids, found.class_names) == ([5, "b"], [3, 8], ["cat", "dog"])
    assert (found[0].boxes.tolist(), found[0].labels.tolist(), len(found[1])) == ([[10, 20, 30, 40]], [1], 0)


def test_a_newer_file_format_is_refused(run):
    for file in (ROOT / "tests/saved").glob("tokens_v1.*"):
        shutil.copy(file, ".")
    meta = Path("tokens_v1.meta.json")
    meta.write_text(meta.read_text().replace('"version": 1', '"version": 3'))
    assert "version 3" in run("decode", "tokens_v1.jsonl", "--out", "back.json", fails=True).err


def test_a_stale_tokenizer_is_noticed(run, dataset):
    run("encode", dataset, "--out", "a.jsonl", "--bins", 100)
    run("encode", dataset, "--out", "b.jsonl", "--bins", 101)
    shutil.copy("b.tokenizer.json", "a.tokenizer.json")
    assert "line 1: it was not written by" in run("decode", "a.jsonl", "--out", "back.json", fails=True).err


def test_a_broken_line_stops_the_run_or_is_skipped(run, dataset):
    run("encode", dataset, "--out", "tokens.jsonl")
    listed = lines("tokens.jsonl")
    del listed[0]["ids"][2]
    save("tokens.jsonl", listed)
    Path("back.json").write_text("precious")
    assert "--errors skip" in run("decode", "tokens.jsonl", "--out", "back.json", fails=True).err
    assert Path("back.json").read_text() == "precious"
    assert "Skipped 1 faults" in run("decode", "tokens.jsonl", "--out", "back.json", "--errors", "skip").err
    assert sum(map(len, readers.read("back.json"))) == sum(map(len, readers.read(dataset))) - 1


def test_an_interrupted_run_changes_no_file(run, dataset, monkeypatch):
    run("encode", dataset, "--out", "tokens.jsonl")
    before, encode, calls = {path: path.read_bytes() for path in Path().iterdir()}, Tokenizer.encode, iter(range(9))

    def interrupted(*arguments, **options):
        if next(calls) == 3:
            raise KeyboardInterrupt
        return encode(*arguments, **options)

    monkeypatch.setattr(Tokenizer, "encode", interrupted)
    run("encode", dataset, "--out", "tokens.jsonl", "--bins", 50, fails=True)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_ids_under_another_key(run, dataset):
    run("encode", dataset, "--out", "tokens.jsonl")
    save("tokens.jsonl", [line | {"sampled": line["ids"][:6] + line["ids"][-1:]} for line in lines("tokens.jsonl")])
    run("decode", "tokens.jsonl", "--key", "sampled", "--out", "back.json")
    assert list(map(len, readers.read("back.json"))) == [1] * 6
