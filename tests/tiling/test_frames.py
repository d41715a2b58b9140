import json

import numpy as np
import pytest
import shapely
from PIL import Image
from rasterio.control import GroundControlPoint

from pix2seq_tok import Objects, columns, geo, readers
from tests.tiling.support import NORTH_UP, geotiff

BLANK = np.zeros((80, 100), np.uint8)
PIXELS = np.array([[0, 0], [10.5, 70.25]])


@pytest.fixture
def frame(tmp_path):
    return geo.Frame.of(geotiff(tmp_path / "plain.tif", BLANK))


@pytest.mark.parametrize("name", ["a.tif", "a.png", "a.jpg"])
def test_a_world_file_is_a_georeference(tmp_path, frame, name):
    Image.fromarray(BLANK).save(tmp_path / name)
    (tmp_path / "a.wld").write_text("0.5\n0\n0\n-0.5\n500000.25\n3999999.75\n")  # the centre of the first pixel
    (tmp_path / f"{name}.aux.xml").write_text("<PAMDataset><SRS>EPSG:32616</SRS></PAMDataset>")
    np.testing.assert_allclose(geo.Frame.of(tmp_path / name).to_earth(PIXELS), frame.to_earth(PIXELS), rtol=1e-12)


def test_control_points_are_a_georeference(tmp_path, frame):
    points = [GroundControlPoint(y, x, *(NORTH_UP @ (x, y))) for x in (0, 100) for y in (0, 80)]
    controlled = geo.Frame.of(geotiff(tmp_path / "a.tif", BLANK, transform=None, gcps=points))
    np.testing.assert_allclose(controlled.to_pixels(frame.to_earth(PIXELS)), PIXELS, atol=1e-4)
    np.testing.assert_allclose(controlled.to_earth(PIXELS), frame.to_earth(PIXELS), rtol=1e-10)


def test_a_system_is_named_by_a_code_or_its_text_and_never_by_a_path(tmp_path, frame):
    own = np.array([NORTH_UP @ tuple(xy) for xy in PIXELS])
    for name in ("EPSG:32616", "urn:ogc:def:crs,crs:EPSG::32616,crs:EPSG::5703", frame.crs.to_wkt()):
        np.testing.assert_allclose(frame.to_pixels(own, name), PIXELS, atol=1e-6)
    (tmp_path / "a.prj").write_text(frame.crs.to_wkt())
    with pytest.raises(ValueError, match="EPSG code or its WKT"):
        frame.to_pixels(own, str(tmp_path / "a.prj"))


def test_only_the_shapes_beyond_the_projections_reach_are_lost(frame):
    near = frame.to_earth(PIXELS)
    shapes = frame.shapes_to_pixels(shapely.points([near[0], (4, 1), near[1]]))
    assert shapes[1] is None
    np.testing.assert_allclose(shapely.get_coordinates(shapes), PIXELS, atol=1e-6)


def test_a_pose_comes_back_as_one_object(tmp_path):
    pose = Objects(keypoints=[[(30, 3), (0, 0), (9, 20)]], visibility=[[2, 0, 1]], labels=[0], width=100, height=80)
    geo.write_geojson(tmp_path / "a.geojson", pose, images=geotiff(tmp_path / "a.tif", BLANK))
    [back] = readers.read(tmp_path / "a.geojson")
    assert back.visibility.tolist() == [[2, 0, 1]]
    np.testing.assert_allclose(back.keypoints, pose.keypoints, atol=1e-6)


def test_a_further_column_replaces_no_property(tmp_path):
    further = dict.fromkeys(["class", "Score"], columns.Categories([7]))
    shed = Objects(points=[[1, 1]], labels=[0], scores=[0.5], width=9, height=9, **further)
    geo.write_geojson(tmp_path / "a.geojson", shed, class_names=["shed"])
    [feature] = json.loads((tmp_path / "a.geojson").read_text())["features"]
    assert feature["properties"] == {"class": "shed", "label": 0, "score": 0.5, "class_": 7, "Score_": 7}
