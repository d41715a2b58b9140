"""Public datasets, as they were published. The counts were taken from the files by other means."""

import numpy as np
import pytest
import shapely

from pix2seq_tok import readers

CROWD = "crowd regions"


@pytest.mark.parametrize(
    ("path", "images", "objects", "classes", "left_out"),
    [
        ("bccd", 364, 4888, 3, {}),
        ("bccd/Annotations", 364, 4888, 3, {}),
        ("buildings_spacenet", 40, 2641, 1, {"COCO files in deeper folders": 1}),
        ("buildings_spacenet/original", 1, 43, 2, {}),
        ("coco_ccby_images", 50, 542, 80, {CROWD: 9}),
        ("coco_keypoints_538", 538, 2164, 1, {CROWD: 49}),
        ("coco_merged/instances.json", 416, 3646, 80, {CROWD: 39}),
        ("labelme_examples/bbox_detection/data_annotated", 3, 9, 3, {}),
        ("labelme_examples/bbox_detection/data_dataset_voc", 3, 9, 3, {}),
        ("labelme_examples/instance_segmentation/data_dataset_coco", 3, 12, 21, {}),
        ("labelme_examples/instance_segmentation/data_annotated", 3, 12, 6, {"__ignore__ regions": 2}),
        ("mouse_keypoints", 90, 90, 1, {"files in another format (DeepLabCut)": 1}),
        ("mouse_keypoints/CollectedData.csv", 90, 90, 1, {}),
        ("roboflow_coco_vehicles", 75, 473, 3, {}),
        ("roboflow_yolo_screws", 12, 41, 4, {}),
        ("yolo_obb_dota8", 8, 133, 15, {}),
        ("yolo_pose_coco8", 8, 21, 1, {}),
        ("yolo_segment_coco8", 8, 30, 80, {}),
    ],
)
def test_counts(shared, path, images, objects, classes, left_out):
    found = readers.read(shared / "data" / path)
    assert (len(found), sum(map(len, found)), len(found.class_names)) == (images, objects, classes)
    assert found.left_out == left_out
    assert len(set(found.image_ids)) == images


@pytest.mark.parametrize(
    ("path", "sizes"),
    [
        ("bccd", {"train": 205, "val": 87, "test": 72, "trainval": 292}),
        ("roboflow_yolo_screws", {"train": 6, "val": 3, "valid": 3, "test": 3}),
        ("yolo_pose_coco8", {"train": 4, "val": 4}),
        ("mouse_keypoints", {"train": 72, "test": 18}),
        ("roboflow_coco_vehicles", {"val": 75}),
    ],
)
def test_splits(shared, path, sizes):
    assert {split: len(readers.read(shared / "data" / path, split=split)) for split in sizes} == sizes
    assert set(readers.splits(shared / "data" / path)) == sizes.keys() - {"valid"}
    with pytest.raises(ValueError, match="no split 'holiday'. It has"):
        readers.read(shared / "data" / path, split="holiday")


def test_rings_are_open_and_all_there(shared):
    rings = [ring for objects in readers.read(shared / "data/coco_merged") for own in objects.polygons for ring in own]
    assert (len(rings), sum(map(len, rings))) == (4023, 80616 - 9)


@pytest.mark.parametrize(("path", "joints"), [("coco_keypoints_538", 14697), ("yolo_pose_coco8", 208)])
def test_joints_and_their_mirror_twins(shared, path, joints):
    found = readers.read(shared / "data" / path)
    assert sum((objects.visibility > 0).sum() for objects in found) == joints
    assert found.skeleton.flip_pairs == tuple((i, i + 1) for i in range(1, 17, 2))


def test_shapes_that_cannot_be_expressed_are_counted(shared):
    found = readers.read(shared / "data/labelme_examples/primitives")
    assert found.left_out == {"point shapes": 1, "masks, whose boxes are kept": 1}
    assert [len(line) for line in found[0].polylines] == [0, 0, 0, 0, 2, 3, 0]


def test_courtyards_are_holes(shared):
    found = readers.read(shared / "data/buildings_spacenet/footprints_coco.json")
    assert (sum(bool(own) for tile in found for own in tile.holes), found.left_out) == (4, {})
    assert sum(len(own) for tile in found for own in tile.holes) == 6


def test_oriented_boxes_lie_round_their_quads(shared):
    found = readers.read(shared / "data/yolo_obb_dota8")
    quads, boxes = found.column("polygons").shapes(), found.column("rotated_boxes").shapes()
    assert shapely.covers(shapely.buffer(boxes, 1e-6), quads).all()
    np.testing.assert_allclose(shapely.area(boxes), shapely.area(shapely.oriented_envelope(quads)), rtol=1e-6)


def test_deeplabcut_agrees_with_the_coco_files_made_from_it(shared):
    table, made = (readers.read(shared / "data/mouse_keypoints" / name) for name in ("CollectedData.csv", ""))
    assert table.skeleton.names == made.skeleton.names
    for path, objects in zip(made.image_paths, made, strict=True):
        own = table[table.image_paths.index(path)]
        np.testing.assert_allclose(own.keypoints, objects.keypoints, atol=0.0051)
        assert own.visibility.tolist() == objects.visibility.tolist()


def test_two_formats_of_one_dataset_agree(shared):
    folder = shared / "data/labelme_examples/bbox_detection"
    for drawn, exported in zip(
        readers.read(folder / "data_annotated"), readers.read(folder / "data_dataset_voc"), strict=True
    ):
        np.testing.assert_allclose(drawn.boxes, exported.boxes)


@pytest.mark.parametrize("path", ["buildings_spacenet/original", "yolo_pose_coco8", "labelme_examples/primitives"])
def test_grey_and_16_bit_images_are_rgb(shared, path):
    found = readers.read(shared / "data" / path)
    assert [found.image(i).shape for i in range(len(found))] == [(o.height, o.width, 3) for o in found]
