import json

import numpy as np
import pytest
import shapely
import yaml
from PIL import Image

from pix2seq_tok import Annotations, Objects, geo, model, readers
from pix2seq_tok.model._plan import divide
from pix2seq_tok.model._settings import Settings
from tests.tiling.support import geotiff

TINY = {"encoder": "none", "dim": 32, "layers": 1, "batch_size": 2, "checks": 1, "precision": "float32", "steps": 2}
SHEDS = Objects(boxes=[[10, 10, 100, 30], [90, 50, 110, 70]], width=140, height=90)


@pytest.fixture
def town(tmp_path, run):
    """A run on one raster of five 16-bit bands."""
    pixels = np.random.default_rng(0).integers(100, 900, (5, 90, 140), np.uint16)
    image = geotiff(tmp_path / "town" / "town.tif", pixels)
    geo.write_geojson(image.with_suffix(".geojson"), SHEDS, images=image, class_names=["shed"])
    (tmp_path / "tiny.yaml").write_text(yaml.safe_dump({"train": TINY | {"max_tokens": 32}}))
    run("train", "town", "--out", "run", "--config", "tiny.yaml", "--tile", 64, "--bands", "5,3,2")
    return image, pixels


def top_left_finder(monkeypatch):
    """In place of the network: one small outline in each image that it is shown. Returns those images."""
    shown = []

    def find(self, images, **_):
        shown.extend(images := list(images))
        one = Objects(polygons=[[[(1, 1), (6, 1), (1, 6)]]], labels=[0], scores=[0.9], width=64, height=64)
        return [one.replace(width=image.shape[1], height=image.shape[0]) for image in images]

    monkeypatch.setattr(model.Model, "_predict", find)
    return shown


def test_from_a_geotiff_to_a_run_and_a_map(town, run, tmp_path, monkeypatch):
    image, pixels = town
    trained = model.load("run")
    assert (trained.tile, trained.scaling) == (64, geo.Scaling.of([image], bands=[5, 3, 2]))
    run("predict", "run", "town", "--out", "results.json", "--min-score", 0, "--draw", "pictures")
    assert {record["image_id"] for record in json.loads((tmp_path / "results.json").read_text())} <= {"town"}
    assert Image.open(tmp_path / "pictures/town.png").size[0] >= 140

    shown = top_left_finder(monkeypatch)
    brighter = geotiff(tmp_path / "brighter.tif", pixels + 200)
    run("predict", "run", brighter, "--out", "map.geojson")
    np.testing.assert_array_equal(shown[1], geo.Raster(brighter, trained.scaling)[:64, 54:118])
    found = readers.read("map.geojson", images=tmp_path)
    assert found.class_names == ["shed"]
    np.testing.assert_allclose(found[0].boxes[:, :2], [(x, y) for y in (1, 27) for x in (1, 55, 77)], atol=0.01)

    trained.predict([pixels.transpose(1, 2, 0)[:64, :64]])
    np.testing.assert_allclose(shown[-1], geo.Raster(image, trained.scaling)[:64, :64], atol=0.51)

    Image.new("RGB", (100, 70)).save("plain.png")
    run("predict", "run", "plain.png", "--out", "plain.geojson", "--tile", 0)
    assert shown[-1].shape == (70, 100, 3)
    written = (tmp_path / "plain.geojson").read_text()
    assert ("pixels" in json.loads(written)["note"], shapely.from_geojson(written).bounds) == (True, (1, 1, 6, 6))

    labels = image.with_suffix(".geojson").read_bytes()
    assert "may hold labels" in run("predict", "run", image, "--out", image.with_suffix(".geojson"), fails=True).err
    assert image.with_suffix(".geojson").read_bytes() == labels


def test_held_out_crops_share_no_pixel_with_the_others():
    image = np.dstack([*np.meshgrid(np.arange(200), np.arange(170)), np.ones((170, 200))]).astype(np.uint8)
    scene = Annotations.from_objects([SHEDS.replace(width=200, height=170)], images=[image])
    data = divide(readers.read_splits(scene), Settings(tile=32))
    learnt, checked = data.training, data.validation

    def pixels(crops):
        return {tuple(xy) for row in range(len(crops)) for xy in crops.image(row).reshape(-1, 3).tolist()}

    assert (len(checked), len(learnt) > 60) == (4, True)
    assert not pixels(learnt) & pixels(checked)
