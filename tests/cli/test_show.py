import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask
from scipy import ndimage

from tests.support import ROOT

GREY = 120
BOXES = [[96, 64, 200, 120], [320, 200, 160, 240]]


@pytest.fixture
def plain(run):
    """Two grey images with an object each, so that whatever has a colour was drawn."""
    images, annotations = [], []
    for i, (x, y, w, h) in enumerate(BOXES):
        Image.new("RGB", (640, 480), (GREY,) * 3).save(f"{i}.png")
        images.append({"id": i, "file_name": f"{i}.png", "width": 640, "height": 480})
        outline = [[x, y, x + w, y, x + w / 2, y + h]]
        annotations.append({"id": i, "image_id": i, "category_id": 1, "bbox": [x, y, w, h], "segmentation": outline})
    document = {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "kite"}]}
    Path("data.json").write_text(json.dumps(document))
    return "data.json"


def drawn(folder, ground=GREY):
    """For each picture and panel, the box round its coloured pixels as x, y, width, height."""
    found = []
    for path in sorted(Path(folder).glob("*.png")):
        pixels = np.asarray(Image.open(path)).astype(int)
        regions = ndimage.find_objects(ndimage.label((pixels == ground).all(axis=2))[0])
        panels = [pixels[region] for region in regions if pixels[region].shape[:2] == (480, 640)]
        places = [np.argwhere(np.ptp(panel, axis=2) > 40)[:, ::-1] for panel in panels]
        found.append([[*xy.min(axis=0), *np.ptp(xy, axis=0)] for xy in places])
    return np.array(found)


def expected(panels):
    return pytest.approx(np.repeat(np.array(BOXES)[:, None], panels, axis=1), abs=6)


@pytest.mark.parametrize(
    ("options", "panels"),
    [("--task polygons --bins 320,640", 3), ("--tokens tokens.jsonl", 2), ("--predictions results.json", 2)],
)
def test_each_panel_has_its_object_in_its_place(run, plain, options, panels):
    run("encode", plain, "--out", "tokens.jsonl")
    run("decode", "tokens.jsonl", "--out", "results.json", "--results")
    run("show", plain, "--out", "drawn", "--no-labels", *options.split())
    assert drawn("drawn") == expected(panels)


def test_run_length_masks_are_drawn_on_both_sides(run, plain):
    document = json.loads(Path(plain).read_text())
    for annotation in document["annotations"]:
        [coded] = mask.frPyObjects(annotation["segmentation"], 480, 640)
        annotation["segmentation"] = coded | {"counts": coded["counts"].decode()}
    Path(plain).write_text(json.dumps(document))
    Path("results.json").write_text(json.dumps([a | {"bbox": None} for a in document["annotations"]]))
    for name, options in {
        "trip": ["--task", "polygons", "--bins", 640],
        "found": ["--predictions", "results.json"],
    }.items():
        run("show", plain, "--out", name, *options)
        assert drawn(name) == expected(2)
    Path("outlines.yaml").write_text("tokenizer: {layout: [{field: polygon}], bins: 640}")
    run("show", plain, "--out", "samples", "--config", "outlines.yaml")
    assert drawn("samples") == expected(1)
    [result] = json.loads(run("roundtrip", plain, "--task", "polygons", "--bins", 2000, "--json").out)["results"]
    assert (result["ap"], result["matched"]) == pytest.approx((1, 1))


def test_augmented_samples_have_their_objects(run, plain):
    run("show", plain, "--out", "drawn", "--config", ROOT / "configs/scenes_boxes.yaml", "--no-labels")
    pictures = [np.asarray(Image.open(path)) for path in Path("drawn").iterdir()]
    assert [(np.ptp(pixels, axis=2) > 100).sum() > 200 for pixels in pictures] == [True, True]


def test_absent_images_give_a_blank_canvas(run, plain):
    for image in Path().glob("*.png"):
        image.unlink()
    run("show", plain, "--out", "drawn", "--bins", 640)
    assert drawn("drawn", ground=48) == expected(2)


def test_count_and_order(run, dataset):
    for name, options in {"bare": [], "ordered": ["--order"]}.items():
        run("show", dataset, "--out", name, "--count", 2, *options)
    assert len({path.read_bytes() for path in Path().glob("*/*.png")}) == 4


def test_the_track_ids_of_predictions_are_written_beside_them(run, plain):
    document = json.loads(Path(plain).read_text())
    document["annotations"] = [a | {"attributes": {"track_id": 5}} for a in document["annotations"]]
    Path(plain).write_text(json.dumps(document))
    for track in (0, 8):
        Path("results.json").write_text(
            json.dumps([a | {"attributes": {}, "track_ids": track} for a in document["annotations"]])
        )
        run("show", plain, "--predictions", "results.json", "--count", 1, "--out", track)
    assert len({path.read_bytes() for path in Path().glob("*/*.png")}) == 2


def test_predictions_begin_with_the_worst_image(run, plain):
    [first, _] = json.loads(Path(plain).read_text())["annotations"]
    Path("results.json").write_text(json.dumps([first | {"score": 0.9}]))
    run("show", plain, "--predictions", "results.json", "--out", "drawn")
    assert sorted(path.name for path in Path("drawn").iterdir()) == ["001_1.png", "002_0.png"]
