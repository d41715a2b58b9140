import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from pycocotools import mask

from pix2seq_tok import Polygon, Tokenizer, formats, readers
from tests.cli.support import lines, make_coco, save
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
    assert "--errors skip" in run("decode", "tokens.jsonl", "--out", "back.json", fails=True).err
    assert not Path("back.json").exists()
    assert "Skipped 1 faults" in run("decode", "tokens.jsonl", "--out", "back.json", "--errors", "skip").err
    assert sum(map(len, readers.read("back.json"))) == sum(map(len, readers.read(dataset))) - 1


def test_a_decoded_file_that_was_corrected_is_not_replaced(run, dataset):
    there_and_back(run, dataset)
    corrected = Path("back.json").read_text(encoding="utf-8").replace("figure", "person")
    Path("back.json").write_text(corrected, encoding="utf-8")
    assert "--overwrite" in run("decode", "tokens.jsonl", "--out", "back.json", fails=True).err
    assert Path("back.json").read_text(encoding="utf-8") == corrected
    run("decode", "tokens.jsonl", "--out", "back.json", "--overwrite")
    assert "figure" in readers.read("back.json").class_names


def test_labels_keep_their_meaning_in_a_dataset_with_other_classes(tmp_path):
    owl = {"a.png": [("owl", 1, 2, 30, 40)]}
    formats.write_tokens(make_coco(tmp_path / "a.json", owl), None, tmp_path / "a.jsonl")
    other = readers.read(make_coco(tmp_path / "b.json", owl, names=["owl", "yak"]))
    assert formats.read_answers(tmp_path / "a.jsonl", None, other)[0].labels.tolist() == [0]
    lacking = readers.read(make_coco(tmp_path / "c.json", {"a.png": [("yak", 1, 2, 3, 4)]}, names=["yak"]))
    with pytest.raises(ValueError, match="the class 'owl', which the dataset lacks"):
        formats.read_answers(tmp_path / "a.jsonl", None, lacking)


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


def there_and_back(run, data, *options):
    said = run("encode", data, "--out", "tokens.jsonl", *options).err
    run("decode", "tokens.jsonl", "--out", "back.json")
    return readers.read("back.json"), said


def test_rotated_boxes_in_an_image_that_is_not_square(run):
    data = make_coco("a.json", {"a.png": [("owl", 50, 40, 200, 20, {"attributes": {"rotation": 20}})]}, size=(300, 100))
    [found], _ = there_and_back(run, data, "--task", "rotated_boxes")
    assert len(lines("tokens.jsonl")[0]["ids"]) == 8 and found.labels.tolist() == [2]
    np.testing.assert_allclose(found.rotated_boxes[0, :4], [150, 50, 200, 20], atol=0.2)
    assert np.degrees(found.rotated_boxes[0, 4]) == pytest.approx(20, abs=0.51)


def test_polylines(run):
    lane = {"label": "lane", "shape_type": "linestrip", "points": [[90, 5], [50, 40], [60, 95]]}
    sign = {"label": "sign", "shape_type": "rectangle", "points": [[1, 1], [9, 9]]}
    document = {"shapes": [sign, lane], "imagePath": "a.png", "imageWidth": 100, "imageHeight": 100}
    Path("a.json").write_text(json.dumps(document))
    found, said = there_and_back(run, "a.json", "--task", "polylines", "--bins", 101)
    assert [line.round(6).tolist() for line in found[0].polylines] == [lane["points"]]
    assert "1 objects without this geometry" in said


def test_a_run_length_mask_becomes_an_outline_with_its_hole(run):
    pixels = np.zeros((20, 20), np.uint8, order="F")
    pixels[2:12, 4:14], pixels[5:8, 6:10] = 1, 0
    coded = {"size": [20, 20], "counts": mask.encode(pixels)["counts"].decode()}
    data = make_coco("a.json", {"a.png": [("cat", 4, 2, 10, 10, {"segmentation": coded})]}, size=(20, 20))
    [found], said = there_and_back(run, data, "--task", "polygons", "--bins", 21)
    assert (found.column("polygons").areas().round(6).tolist(), len(found.holes[0]), said) == ([88], 1, "")
    run("decode", "tokens.jsonl", "--results", "--out", "results.json")
    assert json.loads(run("evaluate", data, "results.json", "--json").out)["ap"] == pytest.approx(1)

    Tokenizer([Polygon()], bins=21).save("filled.json")
    [found], said = there_and_back(run, data, "--tokenizer", "filled.json")
    assert found.column("polygons").areas().round(6).tolist() == [100] and "1 holes" in said
    done = run("export", data, "--format", "florence2-polygons", "--out", "export.jsonl")
    assert "1 object " in done.out and "1 holes" in done.err


def test_further_categories_keep_their_names(run):
    stated = [{"colour": "red", "occluded": True}, {"colour": "blue", "occluded": False}, {}]
    data = make_coco("a.json", {"a.png": [("cat", 1, 2, 30, 40, {"attributes": one}) for one in stated]})
    found, _ = there_and_back(run, data, "--columns", "colour,occluded")
    assert [found.value_names["colour"][code] for code in found[0].colour] == ["red", "blue", ""]
    assert found[0].occluded.tolist() == [1, 0, 0]
    assert json.loads(Path("tokens.meta.json").read_text())["version"] == 2
    there_and_back(run, data)
    assert json.loads(Path("tokens.meta.json").read_text()).keys() == {"format", "version", "categories"}
    assert "It has: colour, occluded" in run("encode", data, "--columns", "color", "--out", "x", fails=True).err
