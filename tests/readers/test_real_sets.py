"""Public datasets, as they were published. The counts were taken from the files by other means."""

import numpy as np
import pytest

from pix2seq_tok import readers

CROWD = "crowd regions"


@pytest.mark.parametrize(
    ("path", "images", "objects", "classes", "left_out"),
    [
        ("bccd", 364, 4888, 3, {}),
        ("bccd/Annotations", 364, 4888, 3, {}),
        ("buildings_spacenet", 40, 2641, 1, {"holes in polygons": 6}),
        ("buildings_spacenet/original", 1, 43, 2, {}),
        ("coco_ccby_images", 50, 542, 80, {CROWD: 9}),
        ("coco_keypoints_538", 538, 2164, 1, {CROWD: 49}),
        ("coco_merged/instances.json", 416, 3646, 80, {CROWD: 39}),
        ("labelme_examples/bbox_detection/data_annotated", 3, 9, 3, {}),
        ("labelme_examples/bbox_detection/data_dataset_voc", 3, 9, 3, {}),
        ("labelme_examples/instance_segmentation/data_dataset_coco", 3, 12, 21, {}),
        ("labelme_examples/instance_segmentation/data_annotated", 3, 12, 6, {"__ignore__ regions": 2}),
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
        ("roboflow_coco_vehicles", {"val": 75}),
    ],
)
def test_splits(shared, path, sizes):
    assert {split: len(readers.read(shared / "data" / path, split=split)) for split in sizes} == sizes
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
    assert found.left_out == {f"{kind} shapes": 1 for kind in ("circle", "line", "point", "linestrip", "mask")}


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
