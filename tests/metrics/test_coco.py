import contextlib
import copy
import io
import json

import numpy as np
import pytest
import shapely
import torch
from pycocotools import mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from pix2seq_tok import Annotations, Objects, coco, columns, metrics, readers, scenes
from pix2seq_tok.columns._skeleton import COCO_PERSON

SIZE = {"width": 120, "height": 90}
AP = ("ap", "ap50", "ap75", "ap_small", "ap_medium", "ap_large")


def dataset(*images, **options):
    return Annotations.from_objects(images, **options)


def through_a_file(founds, truth):
    return json.loads(json.dumps(coco.results(founds, truth)))


def rectangle(x, y, w, h):
    return [(x, y), (x + w, y), (x + w, y + h), (x, y + h)]


def written(folder, *annotations):
    listed = [{"id": i, "image_id": 4, "category_id": 9, **a} for i, a in enumerate(annotations, 1)]
    document = {"images": [{"id": 4, "file_name": "x.png", **SIZE}], "categories": [{"id": 9, "name": "tray"}]}
    (folder / "truth.json").write_text(json.dumps(document | {"annotations": listed}))
    return readers.read(folder / "truth.json")


def result(**values):
    return {"image_id": 4, "category_id": 9, "score": 0.5, **values}


def coded(x, y, w, h):
    pixels = np.zeros((90, 120), np.uint8, order="F")
    pixels[y : y + h, x : x + w] = 1
    return {"size": [90, 120], "counts": mask.encode(pixels)["counts"].decode()}


def pycocotools_ap(path, results, kind):
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO(path)
        truth.dataset.setdefault("info", {})
        evaluation = COCOeval(truth, truth.loadRes(copy.deepcopy(results)), kind)
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    stats = [None if value < 0 else value for value in evaluation.stats]
    return [*stats[:3], None, *stats[3:5]] if kind == "keypoints" else stats[:6]


def flawed(objects, rng):
    """With misses, duplicates, shifts and ties of score."""
    chosen = objects[rng.integers(0, max(len(objects), 1), len(objects))]
    shift = np.array([(1, 0, rng.normal(0, 3)), (0, 1, rng.normal(0, 3)), (0, 0, 1)])
    moved = chosen.moved(shift, width=objects.width, height=objects.height)
    return moved.replace(scores=rng.integers(1, 6, len(objects)) / 5)


@pytest.mark.parametrize(
    ("file", "task", "kind"),
    [
        ("coco_ccby_images/instances.json", "boxes", "bbox"),
        ("coco_ccby_images/instances.json", "polygons", "segm"),
        ("coco_keypoints_538/person_keypoints_val2017.json", "keypoints", "keypoints"),
    ],
)
def test_every_ap_is_that_of_pycocotools(shared, file, task, kind):
    truth, rng = readers.read(shared / "data" / file), np.random.default_rng(0)
    predictions = [flawed(objects, rng) for objects in truth]
    results = through_a_file(predictions, truth)
    scores = coco.evaluate(truth, results, task=task)
    assert 0.1 < scores["ap"] < 0.9
    assert [scores[key] for key in AP] == pytest.approx(
        pycocotools_ap(shared / "data" / file, results, kind), abs=1e-12
    )
    direct = metrics.evaluate(truth, predictions, task=task).as_dict()
    assert {key: direct[key] for key in scores} == pytest.approx(scores)


def test_crowded_images_score_as_in_pycocotools(tmp_path):
    rng = np.random.default_rng(2)
    boxes = rng.uniform([0, 0, 25, 25], [90, 60, 40, 40], (70, 4)).round().tolist()
    listed = [{"bbox": box, "area": box[2] * box[3], "iscrowd": int(i == 9)} for i, box in enumerate(boxes)]
    truth = written(tmp_path, *listed)
    moved = np.array(boxes)[rng.integers(0, 70, 110)] + rng.integers(-3, 4, (110, 4))
    results = [result(bbox=box, score=int(rng.integers(4))) for box in moved.tolist()]
    scores = coco.evaluate(truth, results)
    assert [scores[key] for key in AP] == pytest.approx(pycocotools_ap(tmp_path / "truth.json", results, "bbox"))


@pytest.mark.parametrize("task", ["boxes", "polygons"])
def test_a_split_held_in_memory_scores_as_its_images_match(task):
    truth, rng = scenes.generate(12).split(0.5)[1], np.random.default_rng(1)
    founds = [flawed(objects, rng) for objects in truth]
    scores = coco.evaluate(truth, coco.results(founds, truth), task=task, min_score=0)
    pairs = sum(len(metrics.match(*both, task=task).pairs) for both in zip(truth, founds, strict=True))
    assert scores["recall50"] == pytest.approx(pairs / sum(map(len, truth)))
    assert 0 < scores["f1"] < scores["f1_50"] < 1
    if task == "polygons":
        assert scores["polis"] == pytest.approx(metrics.polygons(truth, founds)["polis"])


def test_f1_counts_the_false_alarms_above_the_threshold():
    truth = dataset(Objects(boxes=[[0, 0, 50, 50]], labels=[0], **SIZE), Objects(**SIZE), class_names=["a", "b"])
    found = Objects(boxes=[[0, 0, 50, 36]] * 2, labels=[0, 1], scores=[0.9, 0.2], **SIZE)
    results = coco.results([found, found[1]], truth)
    scores = coco.evaluate(truth, results, min_score=0)
    assert [scores[key] for key in ("ap50", "precision50", "f1_50", "f1")] == pytest.approx([1, 1 / 3, 0.5, 0.25])
    assert [coco.evaluate(truth, results)[key] for key in ("f1_50", "score_threshold")] == [1, 0.9]


def test_truth_of_run_lengths_alone(tmp_path):
    truth = written(tmp_path, *({"bbox": box, "segmentation": coded(*box)} for box in ([5, 5, 30, 20], [60, 9, 9, 50])))
    scores = coco.evaluate(truth, coco.results([Objects(polygons=[[rectangle(5, 5, 30, 20)]], **SIZE)], truth))
    assert [scores[key] for key in ("task", "recall50", "precision50", "polis")] == ["polygons", 0.5, 1, 0]
    assert scores["ap"] == pytest.approx(51 / 101)


def test_what_lies_on_a_crowd_or_on_an_object_without_a_mask_is_not_counted(tmp_path):
    boxes = [5, 5, 30, 20], [50, 0, 70, 40], [0, 50, 40, 40]
    crowd = {"bbox": boxes[1], "iscrowd": 1, "segmentation": coded(50, 0, 30, 40)}
    truth = written(tmp_path, {"bbox": boxes[0], "segmentation": coded(*boxes[0])}, crowd, {"bbox": boxes[2]})
    results = [result(segmentation=coded(*box)) for box in ([55, 5, 9, 9], [65, 5, 9, 9], [5, 55, 30, 30], boxes[0])]
    assert [coco.evaluate(truth, results)[key] for key in ("ap", "f1")] == pytest.approx([1, 1])
    assert coco.evaluate(truth, [*results, result(segmentation=coded(100, 5, 9, 9))])["precision50"] == 0.5


def test_a_difficult_object_is_neither_missed_nor_a_crowd():
    both = Objects(boxes=[[0, 0, 20, 20], [40, 0, 100, 60]], **SIZE)
    truth = dataset(both).with_objects([both.replace(difficult=columns.Difficult([False, True]))])

    def scores(*chosen):
        found = Objects(boxes=np.array([[0, 0, 20, 20], [40, 0, 100, 60], [50, 9, 60, 19]])[list(chosen)], **SIZE)
        return [coco.evaluate(truth, coco.results([found], truth))[key] for key in ("ap", "f1")]

    assert scores(0) == scores(1, 1, 0) == pytest.approx([1, 1])
    assert scores(2, 0) == pytest.approx([0.5, 2 / 3])
    assert scores(1) == [0, 0]


def test_whose_tolerances_joints_get():
    pose = Objects(boxes=[[0, 0, 80, 80]], keypoints=[np.linspace((5, 5), (75, 75), 17)], **SIZE)
    off = pose.replace(keypoints=pose.keypoints + (np.arange(17) < 5)[:, None] * np.array([6, 0]))

    def ap(skeleton, **options):
        truth = dataset(pose, skeleton=skeleton)
        return coco.evaluate(truth, coco.results([off], truth), **options)["ap"]

    spelt = columns.Skeleton(tuple(name.replace("_", " ").title() for name in COCO_PERSON.names))
    stated = columns.Skeleton(COCO_PERSON.names, sigmas=(0.001,) * 17)
    assert [ap(COCO_PERSON), ap(spelt), ap(None), ap(stated)] == pytest.approx([0.7, 0.7, 0.9, 0.5])
    assert ap(stated, sigmas=[1] * 17) == ap(None, sigmas=1) == pytest.approx(1)
    with pytest.raises(ValueError, match="each of the 17"):
        ap(None, sigmas=[1, 2])


def test_a_hit_that_also_lies_in_a_crowd_is_counted(tmp_path):
    truth = written(tmp_path, {"bbox": [5, 5, 20, 20]}, {"bbox": [0, 0, 60, 60], "iscrowd": 1})
    results = [result(bbox=box) for box in ([5, 5, 20, 20], [30, 30, 9, 9], [90, 60, 9, 9])]
    assert [coco.evaluate(truth, results)[key] for key in ("precision50", "recall50")] == [0.5, 1]


def test_oks_passes_over_the_flags_of_predicted_joints_and_pck_does_not():
    joints = np.linspace((5, 5), (75, 75), 17)
    pose = Objects(boxes=[[0, 0, 80, 80]], keypoints=[joints], **SIZE)
    doubtful = pose.replace(visibility=[[0] * 10 + [2] * 7])
    scores = coco.evaluate(dataset(pose), through_a_file([doubtful], dataset(pose)))
    assert (scores["ap"], scores["f1_50"], metrics.match(pose, doubtful).f1) == (1, 1, 1)
    assert scores["pck"] == pytest.approx(7 / 17)


def test_results_of_arrays_tensors_and_bytes_are_taken_and_left_as_they_are(tmp_path):
    truth = written(tmp_path, {"bbox": [5, 5, 30, 20], "segmentation": coded(5, 5, 30, 20)})
    shape = {"size": (90, 120), "counts": coded(5, 5, 30, 20)["counts"].encode()}
    listed = result(image_id=np.int64(4), score=torch.tensor(0.5), bbox=np.float32([5, 5, 30, 20]), file=tmp_path)
    for task in ("boxes", "polygons"):
        assert coco.evaluate(truth, [listed | {"segmentation": shape}], task=task)["ap"] == pytest.approx(1)
    assert isinstance(shape["counts"], bytes)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"segmentation": {"size": [120, 90], "counts": [10800]}}, "image 4: its mask is 90x120"),
        ({"segmentation": {"size": [90, 120], "counts": [500, 40]}}, "do not add up"),
        ({"segmentation": {"size": [90, 120], "counts": coded(5, 5, 30, 20)["counts"][:9]}}, "do not add up"),
        ({"segmentation": [[0, 0, 1e12, 0, 5, 5]]}, "a ring"),
        ({"bbox": [0, 0, 5, 5], "score": float("nan")}, "result 0 holds NaN"),
    ],
)
def test_unsound_results(tmp_path, values, message):
    truth = written(tmp_path, {"bbox": [5, 5, 30, 20], "segmentation": [[5, 5, 35, 5, 35, 25]]})
    with pytest.raises(ValueError, match=message):
        coco.evaluate(truth, [result(**values)])


def test_names_become_their_own_categories():
    two = Objects(boxes=[[0, 0, 9, 9]] * 2, **SIZE)
    truth = dataset(two.replace(labels=[0, 1]), class_names=["cup", "Tray"])
    assert [r["category_id"] for r in coco.results([two.replace(texts=["tray", "cup"])], truth)] == [1, 0]
    for one_class in dataset(two, class_names=["cup"]), dataset(two.replace(labels=[0, 0]), class_names=["cup"]):
        with pytest.raises(ValueError, match="no class 'fork'"):
            coco.results([two.replace(texts=["cup", "fork"])], one_class)


def test_holes_are_written_as_masks_and_keep_their_rings():
    rings = [rectangle(10, 10, 60, 60), rectangle(30, 30, 10, 10)]  # the second is an island in the hole
    yard = Objects(polygons=[rings], holes=[[rectangle(15, 15, 50, 50)]], **SIZE)
    truth = dataset(yard)
    [record] = through_a_file([yard], truth)
    pixels = mask.decode(record["segmentation"])
    assert (pixels.sum(), record["area"], *pixels[[12, 20, 35], [12, 20, 35]]) == (1200, 1200, 1, 0, 1)
    assert [coco.evaluate(truth, [record])[key] for key in ("ap", "n_ratio", "polis")] == pytest.approx([1, 1, 0])
    filled = coco.evaluate(truth, through_a_file([Objects(polygons=[rings[:1]], **SIZE)], truth))
    assert (filled["ap"], filled["iou"]) == pytest.approx((0, 1 / 3))


@pytest.mark.parametrize(
    ("task", "true", "near", "crossing"),
    [
        ("rotated_boxes", [50, 45, 60, 8, np.pi / 4], [50, 45, 8, 43, -np.pi / 4], [50, 45, 60, 8, -np.pi / 4]),
        ("polylines", [(10, 20), (90, 20)], [(10, 20.5), (50, 20.5), (90, 20.5)], [(10, 23), (90, 17)]),
    ],
)
def test_other_shapes_go_by_their_own_overlap(task, true, near, crossing):
    truth = dataset(Objects(**{task: [true]}, **SIZE))
    scores = [
        coco.evaluate(truth, through_a_file([Objects(**{task: [s]}, **SIZE)], truth)) for s in (true, near, crossing)
    ]
    assert [one["task"] for one in scores] == [task] * 3
    assert [one["ap"] for one in scores] == [pytest.approx(one["f1"]) for one in scores] == pytest.approx([1, 0.5, 0])


def test_points_get_f1_and_no_ap():
    truth = dataset(Objects(polygons=[[[(0, 0), (60, 0), (0, 60)]], [rectangle(80, 0, 9, 9)]], **SIZE))
    scores = coco.evaluate(truth, through_a_file([Objects(points=[(50, 50), (85, 5)], **SIZE)], truth))
    assert (scores["task"], scores["ap"], scores["f1"]) == ("points", None, 0.5)


class Discs(columns.Geometry):
    shape = (3,)

    def moved(self, matrix):
        return self.wrap(np.c_[columns.moved_points(self.values[:, :2], matrix), self.values[:, 2] * matrix[0, 0]])

    def shapes(self):
        return shapely.buffer(shapely.points(self.values[:, :2]), self.values[:, 2])


def test_a_geometry_of_ones_own():
    truth = dataset(Objects(discs=Discs([(40, 40, 20), (90, 40, 9)]), **SIZE), Objects(**SIZE))
    found = Objects(discs=Discs([(40, 40, 17), (90, 40, 5)]), **SIZE)
    assert metrics.match(truth[0], found).overlaps == pytest.approx([0.85**2])
    scores = coco.evaluate(truth, through_a_file([found, Objects(**SIZE)], truth))
    assert [scores[key] for key in ("task", "ap50", "ap75", "f1")] == ["discs", pytest.approx(51 / 101), 0, 0.25]


def test_further_columns_are_written():
    found = Objects(boxes=[[0, 0, 9, 9]], colour=columns.Categories([3]), track_ids=columns.TrackIds([41]), **SIZE)
    [record] = through_a_file([found], dataset(found))
    assert (record["colour"], record["track_ids"]) == (3, 41)
    [record] = through_a_file([found.replace(score=columns.Categories([7]))], dataset(found))
    assert (record["score"], record["score_"]) == (1, 7)


def test_normalized_polygons_score_as_their_shapes_do():
    size = {"width": 1, "height": 1}
    frame = Objects(polygons=[[rectangle(0.1, 0.1, 0.3, 0.3)]], holes=[[rectangle(0.15, 0.15, 0.18, 0.14)]], **size)
    truth = dataset(frame)
    assert coco.evaluate(truth, through_a_file([frame], truth))["ap"] == pytest.approx(1)
    filled = coco.evaluate(truth, through_a_file([frame.replace(holes=None)], truth))  # an IoU of 0.72
    assert (filled["ap"], filled["f1"]) == pytest.approx((0.5, 0.5))


@pytest.mark.parametrize(("texts", "score"), [(["Cat ", "dog"], 1), (["dog", "cat"], 0), (None, 1)])
def test_truth_with_texts_alone_is_found_only_under_its_own_text(texts, score):
    pets = Objects(boxes=[[0, 0, 20, 20], [40, 40, 70, 70]], texts=["cat", "dog"], **SIZE)
    scores = coco.evaluate(dataset(pets), through_a_file([pets.replace(texts=texts)], dataset(pets)))
    assert (scores["ap"], scores["f1"]) == pytest.approx((score, score))


@pytest.mark.parametrize(("kind", "task"), [("mixed", "keypoints"), ("shapes", "polygons")])
def test_a_pose_without_joints_claims_nothing(kind, task):
    joints = [[(50, 50), (60, 70)] if kind == "mixed" else [(0, 0)] * 2, [(0, 0)] * 2]
    outlines = [[rectangle(45, 45, 30, 30)], [rectangle(90, 60, 9, 9)]]
    both = Objects(polygons=outlines, keypoints=joints, visibility=np.any(joints, axis=2), **SIZE)
    scores = coco.evaluate(dataset(both), through_a_file([both], dataset(both)))
    assert (scores["task"], scores["f1"]) == (task, 1)


@pytest.mark.parametrize("joints", [[(30, 40)], [(30, 40), (70, 40)]])
def test_a_pose_without_area_can_be_found(joints):
    truth = dataset(pose := Objects(keypoints=[joints], **SIZE))
    for shift, score in (0.5, 1), (70, 0):
        found = pose.replace(keypoints=pose.keypoints + shift)
        assert coco.evaluate(truth, through_a_file([found], truth))["ap"] == pytest.approx(score)
        assert metrics.match(pose, found).f1 == score


def test_lvis_says_what_its_scores_leave_out(tmp_path):
    image = {"id": 4, "neg_category_ids": [2], "not_exhaustive_category_ids": [], **SIZE}
    (tmp_path / "a.json").write_text(
        json.dumps({"images": [image], "annotations": [result(bbox=[1, 1, 5, 5], score=1)]})
    )
    assert readers.read(tmp_path / "a.json").left_out == {"values of 'neg_category_ids'": 1}


def test_an_object_without_a_line_is_no_false_line():
    truth = dataset(road := Objects(boxes=[[50, 50, 70, 70], [5, 5, 40, 9]], polylines=[[], [(5, 5), (40, 9)]], **SIZE))
    scores = coco.evaluate(truth, through_a_file([road], truth))
    assert (scores["task"], scores["ap"], scores["f1"]) == ("polylines", pytest.approx(1), 1)


def test_further_boxes_do_not_stand_for_their_objects():
    truth = dataset(person := Objects(boxes=[[5, 5, 40, 80]], heads=columns.Boxes([[9, 5, 20, 20]]), **SIZE))
    assert coco.evaluate(truth, through_a_file([person], truth))["task"] == "boxes"
