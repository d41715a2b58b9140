import numpy as np
import pytest
from pycocotools import mask
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import maximum_bipartite_matching

from pix2seq_tok import Objects, metrics
from tests.support import random_objects

SIZE = {"width": 100, "height": 100}
ELL = [(0, 0), (40, 0), (40, 10), (10, 10), (10, 40), (0, 40)]


def boxes(*listed, **columns):
    return Objects(boxes=list(listed), **SIZE, **columns)


def figures(result):
    return result.precision, result.recall, result.f1


def test_a_duplicate_is_a_false_alarm_and_the_closer_one_is_paired():
    result = metrics.match(boxes([0, 0, 10, 10]), boxes([0, 0, 10, 8], [0, 0, 10, 9]))
    assert figures(result) == pytest.approx((0.5, 1, 2 / 3))
    assert result.pairs.tolist() == [[0, 1]]
    assert metrics.match(boxes([0, 0, 9, 9]), boxes([0, 0, 9, 9], [0, 0, 9, 9], scores=[0.1, 0.7])).pairs[0, 1] == 1


def test_the_best_pair_gives_way_where_that_makes_two():
    truth, found = boxes([10, 0, 20, 10], [13, 0, 23, 10]), boxes([11, 0, 21, 10], [7, 0, 17, 10])
    assert metrics.match(truth, found).pairs.tolist() == [[0, 1], [1, 0]]


@pytest.mark.parametrize("count", [5, 30, 300])
def test_as_many_pairs_as_scipy_finds(count):
    rng = np.random.default_rng(count)
    for _ in range(10):
        xywh = rng.uniform([0, 0, 20, 20], [2 * count**0.5] * 2 + [30, 30], (2, count, 4))
        labels = rng.integers(0, 2, (2, count))
        sides = [
            boxes(*np.hstack([a[:, :2], a[:, :2] + a[:, 2:]]), labels=b) for a, b in zip(xywh, labels, strict=True)
        ]
        allowed = (mask.iou(*xywh, [0] * count) >= 0.75) & (labels[0][:, None] == labels[1])
        pairs = metrics.match(*sides, iou=0.75).pairs
        assert allowed[tuple(pairs.T)].all() and len(set(pairs[:, 1])) == len(pairs)
        assert len(pairs) == (maximum_bipartite_matching(csr_matrix(allowed)) >= 0).sum()


def test_the_threshold_itself_is_enough():
    truth, found = boxes([0.1, 0.1, 0.7, 0.3]), boxes([0.1, 0.1, 0.4, 0.3])
    assert (metrics.match(truth, found).f1, metrics.match(truth, found, iou=0.501).f1) == (1, 0)


def test_classes_go_by_labels_or_else_by_texts():
    box = [0, 0, 9, 9]
    assert metrics.match(boxes(box, labels=[1]), boxes(box, labels=[2])).f1 == 0
    assert metrics.match(boxes(box, labels=[1]), boxes(box)).f1 == 1
    assert metrics.match(boxes(box, texts=["cat"]), boxes(box, texts=["dog"])).f1 == 0
    assert metrics.match(boxes(box, texts=["cat"], labels=[1]), boxes(box, texts=[" Cat"])).f1 == 1
    assert metrics.match(boxes(box, box, texts=["a", "A"]), boxes(box, texts=["a"])).pairs.tolist() == [[0, 0]]
    with pytest.raises(ValueError, match="class_names"):
        metrics.match(boxes(box, labels=[1]), boxes(box, texts=["dog"]))


def test_an_answer_without_a_name_is_of_any_class():
    box, other = [0, 0, 9, 9], [50, 50, 70, 70]
    assert metrics.match(boxes(box, texts=["the left one"]), boxes(box, texts=[""])).f1 == 1
    assert metrics.match(boxes(box, labels=[3]), boxes(box, texts=[" "])).f1 == 1
    assert metrics.match(boxes(box, other, texts=["a", "b"]), boxes(box, other, texts=["", "a"])).f1 == 0.5


def test_every_object_has_one_outcome():
    a, b, c, d = ([x, 0, x + 9, 9] for x in (0, 20, 40, 60))
    result = metrics.match(boxes(a, b, c, labels=[0, 0, 0]), boxes(d, b, a, a, labels=[0, 1, 1, 0]))
    assert (result.pairs.tolist(), result.wrong_class.tolist()) == ([[0, 3]], [[1, 1]])
    assert (result.missed.tolist(), result.false_alarms.tolist()) == ([2], [0, 2])


def test_nothing_on_either_side():
    nothing, one = Objects(**SIZE), boxes([0, 0, 9, 9])
    assert figures(metrics.match(nothing, boxes())) == (1, 1, 1)
    assert figures(metrics.match(one, nothing)) == figures(metrics.match(nothing, one)) == (0, 0, 0)
    assert metrics.match(one, nothing).pairs.shape == (0, 2)


@pytest.mark.parametrize("task", [None, "boxes", "points", "keypoints", "polygons"])
def test_the_truth_in_any_order_is_perfect(task):
    for count in (0, 1, 5, 12 if task in (None, "polygons") else 70):
        truth = random_objects(count, count=count)
        assert metrics.match(truth, truth[::-1], task=task, iou=0.99).f1 == 1


def test_a_box_without_area_matches_itself():
    flat = boxes([5, 5, 5, 5], [20, 20, 20, 60])
    assert metrics.match(flat, flat, iou=1).f1 == 1


def test_polygons_go_by_their_own_overlap():
    truth = Objects(polygons=[[ELL]], **SIZE)
    assert metrics.match(truth, Objects(polygons=[[40 - np.array(ELL)]], **SIZE)).f1 == 0
    assert metrics.match(truth, boxes([0, 0, 40, 40])).f1 == 1


def test_a_point_matches_a_point_nearby_or_a_shape_that_it_lies_in():
    def points(*listed):
        return Objects(points=list(listed), **SIZE)

    assert [metrics.match(points((50, 50)), points((50 + d, 50))).f1 for d in (3.5, 3.6)] == [1, 0]
    assert [metrics.match(points((50, 50)), points((56, 58)), distance=d).f1 for d in (10, 9.9)] == [1, 0]
    truth = boxes([0, 0, 40, 40], polygons=[[ELL]])
    assert metrics.match(truth, points((30, 30), (5, 30))).pairs.tolist() == [[0, 1]]
    assert metrics.match(truth.replace(polygons=None), points((30, 30))).f1 == 1
    assert metrics.match(truth.replace(polygons=[[]]), points((30, 30))).f1 == 1


def test_poses_go_by_oks():
    truth = boxes([0, 0, 50, 50], keypoints=[[(10, 10), (40, 40)]])
    found = truth.replace(keypoints=truth.keypoints + np.array([10, 0]))  # exp(-100 / (8 * 0.01 * 2500)) = 0.607
    assert [metrics.match(truth, found, sigmas=0.1, iou=iou).f1 for iou in (0.6, 0.61)] == [1, 0]
    assert metrics.match(truth, truth.replace(keypoints=[[(10, 10), (0, 0)]], visibility=[[2, 0]]), iou=0.9).f1 == 0


def test_rotated_boxes_and_lines():
    bar = Objects(rotated_boxes=[[50, 50, 60, 10, np.pi / 4]], **SIZE)
    assert metrics.match(bar, bar.replace(rotated_boxes=[[50, 50, 10, 45, -np.pi / 4]])).overlaps == pytest.approx(
        [0.75]
    )
    assert metrics.match(bar, bar.replace(rotated_boxes=[[50, 50, 60, 10, -np.pi / 4]])).f1 == 0
    quad = Objects(polygons=bar.column("rotated_boxes").corners()[:, None], **SIZE)
    assert metrics.match(bar, quad).overlaps == pytest.approx([1])
    lane, beside = (Objects(polylines=[[(0, y), (100, y)]], **SIZE) for y in (50, 53))
    slope = Objects(polylines=[[(0, 0), (50, 60), (90, 70)]], **SIZE)
    assert metrics.match(slope, slope.replace(polylines=[slope.polylines[0][::-1]])).overlaps == pytest.approx([1])
    assert (metrics.match(lane, beside).f1, metrics.match(lane, beside, distance=6).f1) == (0, 1)


def test_each_true_object_goes_by_the_geometry_that_it_has():
    truth = boxes([0, 0, 40, 40], [60, 60, 90, 90], polygons=[[ELL], []])
    found = truth.replace(polygons=[[40 - np.array(ELL)], []])
    assert metrics.match(truth, found).pairs.tolist() == [[1, 1]]
    assert metrics.match(truth, truth[:1]).recall == 0.5
    assert metrics.match(truth, truth[:1], task="polygons").recall == 1


def test_a_hundred_thousand_objects():
    """A table of every pair would take 80 GB."""
    corners = np.indices((400, 250)).reshape(2, -1).T * 10.0
    truth = Objects(boxes=np.hstack([corners, corners + 12]), width=4100, height=2600)
    assert metrics.match(truth, truth.replace(boxes=truth.boxes + 1)[::2]).recall == 0.5


@pytest.mark.parametrize(
    ("found", "options", "message"),
    [
        (Objects(boxes=[[0, 0, 1, 1]], width=1, height=1), {}, "Objects.resized"),
        ([[0, 0, 9, 9]], {}, "two Objects"),
        (Objects(labels=[0], **SIZE), {}, "no geometry"),
        (boxes([0, 0, 9, 9]), {"task": "keypoints"}, "keypoints cannot be compared"),
        (boxes([0, 0, 9, 9]), {"iou": 50}, "at most 1"),
        (boxes([0, 0, 9, 9]), {"distance": 0}, "above 0"),
    ],
)
def test_bad_input(found, options, message):
    with pytest.raises(ValueError, match=message):
        metrics.match(boxes([0, 0, 9, 9]), found, **options)
