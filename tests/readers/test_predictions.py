import json

import numpy as np
import pytest

from pix2seq_tok import Annotations, Objects, columns, readers, writers
from tests.readers.support import BOX, ROW, coco, read, yolo

SIZE = {"width": 80, "height": 40}
MASK = {"size": [40, 80], "counts": [41, 2, 3157]}


def result(**values):
    return {"image_id": 1, "category_id": 7, "bbox": [10, 5, 20, 20], **values}


@pytest.fixture
def truth(tmp_path):
    return read(tmp_path, {"truth.json": coco(None, {"keypoints": [1, 1, 2, 5, 5, 2]})})


@pytest.fixture
def yolo_truth(tmp_path):
    """Objects of the first two of three classes."""
    return read(tmp_path, yolo(ROW + "1 0.75 0.5 0.25 0.5", "train: images/train\nnames: [ant, bee, cow]"))


def ultralytics(*categories, **more):
    boxes = [[10, 5, 20, 20], [50, 10, 20, 20], [0, 0, 5, 5]]
    return [
        result(image_id="a", category_id=own, bbox=box, **more) for own, box in zip(categories, boxes, strict=False)
    ]


@pytest.mark.parametrize(
    ("results", "options", "labels"),
    [
        (ultralytics(0, 1), {}, [0, 1]),
        (ultralytics(1, 2, 3), {}, [0, 1, 2]),
        (ultralytics(1, 2, file_name="a.jpg"), {}, [0, 1]),
        (ultralytics(1, 2), {"first_class": 1}, [0, 1]),
        (ultralytics(1, 2), {"first_class": 0}, [1, 2]),
        (ultralytics(1, 2, area=400), {}, [1, 2]),
        (ultralytics(0, 1)[1:], {}, [1]),
    ],
)
def test_where_classes_start_for_a_yolo_dataset(yolo_truth, results, options, labels):
    assert readers.read_predictions(results, yolo_truth, **options)[0].labels.tolist() == labels


def test_classes_that_may_be_shifted_are_refused(yolo_truth):
    with pytest.raises(ValueError, match="first_class=1"):
        readers.read_predictions(ultralytics(1, 2), yolo_truth)


def test_oriented_results_from_a_file(yolo_truth, tmp_path):
    (tmp_path / "p.json").write_text(json.dumps([{"image_id": "a", "category_id": 0, "rbox": [20, 15, 20, 20, 0]}]))
    [found] = readers.read_predictions(tmp_path / "p.json", yolo_truth)
    assert (found.rotated_boxes.tolist(), found.scores.tolist()) == ([[20, 15, 20, 20, 0]], [1])


def test_values_in_memory_and_images_by_their_stem(truth):
    given = result(image_id="a", score=np.float32(0.5), bbox=np.array([10, 5, 20, 20]), keypoints=[1, 1, 0.3, 5, 5, 0])
    [found] = readers.read_predictions([given], truth)
    assert (found.boxes.tolist(), found.scores.tolist(), found.visibility.tolist()) == (BOX, [0.5], [[2, 0]])
    assert list(map(len, readers.read_predictions([], truth))) == [0]


def test_masks_keep_their_runs_and_are_traced_on_request(truth):
    results = [result(bbox=None, segmentation=MASK)]
    [found] = readers.read_predictions(results, truth)
    assert (json.loads(found.rle_masks[0]), found.polygons, found.file_areas.tolist()) == (MASK, None, [2])
    for traced in readers.with_traced_masks(found), readers.read_predictions(results, truth, masks="polygons")[0]:
        assert traced.column("polygons").extents().tolist() == [[1, 1, 2, 3]]
        assert readers.run_length_masks(traced.replace(rle_masks=None)) == readers.run_length_masks(found)


def test_a_whole_file_goes_by_names(truth, tmp_path):
    own_ids = coco({"id": 5}, {"image_id": 5, "category_id": 2}, categories=[{"id": 2, "name": "Chat É"}])
    (tmp_path / "p.json").write_text(own_ids)
    assert readers.read_predictions(tmp_path / "p.json", truth)[0].boxes.tolist() == BOX
    (tmp_path / "p.json").write_text(own_ids.replace("Chat", "Dog"))
    with pytest.raises(ValueError, match="p.json: .* 'Dog É', and the truth does not"):
        readers.read_predictions(tmp_path / "p.json", truth)


@pytest.mark.parametrize(
    "geometry",
    [
        {"points": [[3, 4]]},
        {"boxes": BOX, "rotated_boxes": [[20, 15, 9, 4, 0.5]]},
        {"polygons": [[[(0, 0), (9, 0), (9, 9), (0, 9)]]], "holes": [[[(2, 2), (4, 2), (4, 4)]]], "boxes": BOX},
        {"boxes": BOX, "heads": columns.Boxes([[1, 1, 2, 2]]), "track_ids": columns.TrackIds([4]), "texts": ["hi"]},
    ],
)
def test_our_own_results_read_back(geometry):
    objects = Objects(**geometry, labels=[0], scores=[0.5], **SIZE)
    truth = Annotations.from_objects([objects[:0], objects])
    assert readers.read_predictions(writers.coco_records(objects, 1), truth)[1] == objects


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"image_id": 2}, "result 0 has the image_id 2"),
        ({"category_id": 8}, "the category_id 8"),
        ({"score": float("nan")}, "NaN"),
        ({"score": "high"}, "not a finite number"),
        ({"bbox": None}, "no bbox"),
        ({"bbox": [1, 2]}, "has 2 numbers"),
        ({"keypoints": [1, 1, 2]}, "3 keypoint values, not 6"),
        ({"segmentation": MASK | {"size": [80, 40]}}, "mask is 40x80"),
        ({"segmentation": MASK | {"counts": "0"}}, "do not add up"),
    ],
)
def test_a_fault_is_named(truth, values, message):
    with pytest.raises(ValueError, match=message):
        readers.read_predictions([result(**values)], truth)


@pytest.mark.parametrize(("name", "format"), [("p.csv", "csv"), ("p", "labelme"), ("p", "yolo")])
def test_a_dataset_of_any_format_goes_by_names(yolo_truth, tmp_path, name, format):
    found = Objects(boxes=BOX, labels=[0], **SIZE)
    written = Annotations.from_objects([found], images=yolo_truth.image_paths, class_names=["Bee"])
    writers.write(written, tmp_path / name, format=format)
    assert readers.read_predictions(tmp_path / name, yolo_truth) == [found.replace(labels=[1], scores=[1])]


def test_results_for_images_outside_any_dataset_go_by_their_paths(tmp_path):
    truth = read(tmp_path, {"done/truth.json": coco(), "done/a.jpg": None, "done/b.jpg": None})
    loose = [result(image_id=path, category_id="x", category_name="Chat é") for path in ("done/a.jpg", "b.jpg")]
    with pytest.warns(UserWarning, match="1 images that have no labels"):
        assert readers.read_predictions(loose, truth)[0].labels.tolist() == [0]
    (tmp_path / "a.jpg").touch()  # which has only the name of the labelled image
    with pytest.warns(UserWarning, match="no labels"):
        assert not len(readers.read_predictions([loose[0] | {"image_id": "a.jpg"}], truth)[0])
    with pytest.raises(ValueError, match="image_id 'c.jpg'"):
        readers.read_predictions([loose[0] | {"image_id": "c.jpg"}], truth)


def test_a_pose_without_a_box_has_the_area_that_pycocotools_gives_it(truth):
    [found] = readers.read_predictions([result(bbox=None, keypoints=[0, 0, 0, 5, 6, 2])], truth)
    assert (found.boxes, found.file_areas.tolist()) == (None, [30])
