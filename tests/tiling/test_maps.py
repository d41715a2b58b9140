import json

import numpy as np
import pytest
import rasterio.warp
import shapely
from PIL import Image
from rasterio import Affine

from pix2seq_tok import Objects, columns, geo, readers
from tests.tiling.support import NORTH_UP, geotiff

BLANK = np.zeros((80, 100), np.uint8)
SQUARE = [(10, 20), (40, 20), (40, 60), (10, 60)]
HOUSES = Objects(
    polygons=[[SQUARE], [[(0, 0), (0, 9.25), (7.5, 0)], [(60, 60), (100, 60), (100, 80)]]],
    holes=[[[(20, 30), (30, 30), (25, 40)]], []],
    labels=[2, 0],
    scores=[0.75, 0.5],
    width=100,
    height=80,
)
NAMES = ["shed", "unused", "høyhus"]
FRAMES = {
    "projected": ("EPSG:32616", NORTH_UP),
    "rotated": ("EPSG:32733", NORTH_UP @ Affine.rotation(33) @ Affine.scale(0.02)),
    "south up, another datum": ("EPSG:27700", Affine(0.25, 0, 400_000, 0, 0.25, 300_000)),
    "degrees": ("EPSG:4326", Affine(1e-5, 0, 10, 0, -1e-5, 60)),
}


def feature(kind, coordinates, **properties):
    return {"type": "Feature", "properties": properties, "geometry": {"type": kind, "coordinates": coordinates}}


def layer(path, *features, **members):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features, **members}))
    return path


def degrees(pixels):
    east, north = np.transpose([NORTH_UP @ tuple(xy) for xy in pixels])
    return np.transpose(rasterio.warp.transform("EPSG:32616", "EPSG:4326", east, north)).tolist()


def house(left=0, **properties):
    return feature("Polygon", [degrees(np.add([*SQUARE, SQUARE[0]], (left, 0)))], **properties)


def assert_close(found, truth):
    ours, theirs = (shapely.normalize(objects.column("polygons").shapes()) for objects in (found, truth))
    assert shapely.get_num_coordinates(ours).tolist() == shapely.get_num_coordinates(theirs).tolist()
    assert shapely.hausdorff_distance(ours, theirs).max() < 0.01


@pytest.mark.parametrize("frame", FRAMES)
def test_a_map_follows_the_standard_and_reads_back(tmp_path, frame):
    image = geotiff(tmp_path / "scene.tif", BLANK, *FRAMES[frame])
    assert geo.write_geojson(tmp_path / "map.geojson", HOUSES, images=image, class_names=NAMES)
    written = json.loads((tmp_path / "map.geojson").read_bytes())
    first, second = written["features"]
    assert "crs" not in written
    assert first["properties"] == {"class": "høyhus", "label": 2, "score": 0.75, "image": "scene.tif"}
    assert (first["geometry"]["type"], second["geometry"]["type"]) == ("Polygon", "MultiPolygon")
    rings = first["geometry"]["coordinates"] + [part[0] for part in second["geometry"]["coordinates"]]
    assert [shapely.LinearRing(ring).is_ccw for ring in rings] == [True, False, True, True]
    assert all(ring[0] == ring[-1] for ring in rings)

    dataset = readers.read(tmp_path)
    assert (dataset.class_names, dataset.left_out, dataset.image_ids) == (NAMES, {}, ["scene"])
    assert (dataset[0].labels.tolist(), dataset[0].scores.tolist()) == ([2, 0], [0.75, 0.5])
    assert_close(dataset[0], HOUSES)


def test_longitude_comes_first_and_pixels_start_at_their_corner(tmp_path):
    # Easting 500,000 is zone 16's central meridian, and northing 0 the equator.
    image = geotiff(tmp_path / "a.tif", BLANK, transform=Affine(2, 0, 499_980, 0, -2, 40))
    dot = Objects(points=[[0.1, 0.25]], storeys=columns.Categories([3]), width=1, height=1)
    geo.write_geojson(tmp_path / "a.geojson", dot, images=image)
    (written,) = json.loads((tmp_path / "a.geojson").read_text())["features"]
    assert written["geometry"] == {"type": "Point", "coordinates": pytest.approx([-87, 0], abs=1e-9)}
    assert written["properties"]["storeys"] == 3
    np.testing.assert_allclose(readers.read(image)[0].points, [[10, 20]], atol=1e-6)


@pytest.mark.parametrize(
    "frame",
    [("EPSG:32760", Affine(100, 0, 817_000, 0, -100, 8_140_000)), ("EPSG:4326", Affine(0.01, 0, 179.75, 0, -0.01, 0))],
)
def test_a_shape_is_cut_at_the_antimeridian(tmp_path, frame):
    truth = HOUSES[0].replace(holes=None)
    geo.write_geojson(tmp_path / "a.geojson", truth, images=geotiff(tmp_path / "a.tif", BLANK, *frame))
    parts = shapely.get_parts(shapely.get_parts(shapely.from_geojson((tmp_path / "a.geojson").read_text())))
    assert sorted(np.abs(shapely.bounds(parts)[:, ::2]).round().ravel()) == [180] * 4
    assert readers.read(tmp_path)[0].column("polygons").areas() == pytest.approx([1200], rel=1e-3)


def test_an_image_without_a_georeference_gets_pixels_and_a_note(tmp_path):
    Image.fromarray(BLANK).save(image := tmp_path / "a.png")
    assert not geo.write_geojson(tmp_path / "a.geojson", HOUSES, images=image)
    written = json.loads((tmp_path / "a.geojson").read_text())
    assert "pixels" in written["note"]
    assert [10, 20] in written["features"][0]["geometry"]["coordinates"][0]
    assert_close(readers.read(tmp_path)[0], HOUSES)
    with pytest.raises(ValueError, match="a.png has no georeference, and other images have"):
        geo.write_geojson(tmp_path / "b.geojson", [HOUSES] * 2, images=[image, geotiff(tmp_path / "b.tif", BLANK)])


@pytest.mark.parametrize(
    ("geometry", "kind"),
    [
        ({"boxes": [[1, 2, 5, 9]]}, "Polygon"),
        ({"rotated_boxes": [[20, 20, 10, 4, 1]]}, "Polygon"),
        ({"polylines": [[[1, 2], [5, 9]]]}, "LineString"),
        ({"keypoints": [[[1, 2], [5, 9]]]}, "MultiPoint"),
    ],
)
def test_each_geometry_is_written(tmp_path, geometry, kind):
    objects = Objects(**geometry, width=100, height=80)
    geo.write_geojson(tmp_path / "a.geojson", [objects, objects[:0]])
    (shape,) = shapely.from_geojson((tmp_path / "a.geojson").read_text()).geoms
    assert (shape.geom_type, list(shape.bounds)) == (kind, pytest.approx(objects.extents()[0]))


def test_every_feature_is_read_or_counted(tmp_path):
    geotiff(tmp_path / "a.tif", BLANK)
    layer(
        tmp_path / "a.geojson",
        house(CLASS="barn", height=4),
        house(left=80, category=7.0),
        house(left=500),
        feature("MultiLineString", [degrees([(0, 5), (9, 5)]), degrees([(3, 3), (4, 9)])], label="road"),
        feature("Point", degrees([(5, 5)])[0]),
        feature("Polygon", [degrees([(5, 5), (6, 6), (5, 5)])]),
        {"type": "Feature", "geometry": None, "properties": None},
    )
    dataset = readers.read(tmp_path / "a.geojson")
    assert [dataset.class_names[label] for label in dataset[0].labels] == ["barn", "7", "road", "road"]
    expected = [[10, 20, 40, 60], [90, 20, 100, 60], [0, 5, 9, 5], [3, 3, 4, 9]]
    np.testing.assert_allclose(dataset[0].boxes, expected, atol=1e-6)
    assert dataset.left_out == {
        "features outside the images": 1,
        "features without geometry": 2,
        "values of 'height'": 1,
        "points among lines or polygons": 1,
        "rings of under three vertices": 1,
    }


@pytest.mark.parametrize("name", ["urn:ogc:def:crs:EPSG::32616", "EPSG:32616"])
def test_an_older_file_with_its_own_system_heights_and_open_rings(tmp_path, name):
    geotiff(tmp_path / "a.tif", BLANK)
    ring = [[*(NORTH_UP @ xy), 12.5] for xy in SQUARE]
    path = layer(tmp_path / "a.json", feature("Polygon", [ring]), crs={"type": "name", "properties": {"name": name}})
    np.testing.assert_allclose(readers.read(path)[0].polygons[0][0], SQUARE, atol=1e-6)


def test_one_file_over_several_rasters(tmp_path):
    for i, name in enumerate(["west", "east", "unlabelled"]):
        geotiff(tmp_path / "images" / f"{name}.tif", BLANK, transform=NORTH_UP @ Affine.translation(100 * i, 0))
    dataset = readers.read(layer(tmp_path / "labels" / "town.geojson", house(), house(left=80)))
    assert dataset.image_ids == ["east", "west"]
    expected = [[0, 20, 20, 60], [10, 20, 40, 60], [90, 20, 100, 60]]
    np.testing.assert_allclose(dataset.column("boxes").values, expected, atol=1e-6)


def test_splits_share_their_classes(tmp_path):
    for split, name in [("train", "barn"), ("val", "shed")]:
        geotiff(tmp_path / split / "a.tif", BLANK)
        layer(tmp_path / split / "a.geojson", house(label=name))
    held_out = readers.read(tmp_path, split="val")
    assert (held_out.image_paths, held_out[0].labels.tolist()) == ([tmp_path / "val/a.tif"], [1])


def test_a_predicted_map_in_the_folder_is_not_taken_for_truth(tmp_path):
    geo.write_geojson(tmp_path / "map.geojson", HOUSES, images=geotiff(tmp_path / "a.tif", BLANK), class_names=NAMES)
    truth = layer(tmp_path / "a.geojson", house())
    dataset = readers.read(tmp_path)
    assert (len(dataset[0]), dataset.class_names) == (1, ["object"])
    assert dataset.left_out == {"GeoJSON files without an image of their own": 1}
    truth.rename(tmp_path / "truth.geojson")
    with pytest.raises(ValueError, match="map.geojson, truth.geojson all describe a.tif"):
        readers.read(tmp_path)


@pytest.mark.parametrize(
    ("image", "entry", "members", "message"),
    [
        ("a.png", house(), {}, "a.png has no georeference"),
        ("a.tif", feature("Point", [500_010, 3_999_990]), {}, "longitude, then latitude.*EPSG:32616"),
        ("a.tif", house(left=900), {}, "none of its features lies on"),
        ("a.tif", house(), {"crs": {"type": "link", "properties": {"href": "a.prj"}}}, "names no EPSG code"),
        ("a.tif", house(), {"crs": {"type": "name", "properties": {"name": "EPSG:1"}}}, "cannot convert from EPSG:1"),
        ("a.tif", feature("Polygon", [[1, 2], [3, 4]]), {}, "feature 0 has no sound geometry"),
        ("a.tif", feature("Point", [1, None]), {}, "feature 0 has no sound geometry"),
        (None, house(), {}, "found no image"),
    ],
)
def test_what_cannot_be_placed_is_refused(tmp_path, image, entry, members, message):
    if image:
        geotiff(tmp_path / image, BLANK) if image == "a.tif" else Image.fromarray(BLANK).save(tmp_path / image)
    with pytest.raises(ValueError, match=f"a.geojson: .*{message}"):
        readers.read(layer(tmp_path / "a.geojson", entry, **members))


def test_the_real_tile_and_its_buildings(shared, tmp_path):
    folder = shared / "data/buildings_spacenet/original"
    truth = readers.read(folder / "coco_sample_2.json")
    geo.write_geojson(tmp_path / "atlanta.geojson", truth[0], images=truth.image_paths[0])
    dataset = readers.read(tmp_path / "atlanta.geojson", images=folder)
    assert (len(dataset[0]), dataset.left_out) == (43, {})
    assert_close(dataset[0], truth[0])
