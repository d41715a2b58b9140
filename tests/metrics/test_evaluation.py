import re
import tracemalloc

import numpy as np
import pytest

from pix2seq_tok import Annotations, Objects, columns, metrics, scenes

SIZE = {"width": 200, "height": 100}
NAMES = ["red", "white", "platelet"]


def cells(*listed, **more):
    """Each is its place in a row of boxes that do not touch, a label, and for a prediction a score."""
    places, labels, *scores = zip(*listed, strict=True) if listed else ((), ())
    boxes = [[20 * place, 0, 20 * place + 10, 10] for place in places]
    return Objects(boxes=boxes, labels=labels, scores=scores[0] if scores else None, **SIZE, **more)


@pytest.fixture
def smear():
    truth = Annotations.from_objects([cells((0, 0)), cells((0, 0), (1, 0), (2, 1), (3, 2)), cells()], class_names=NAMES)
    predictions = [
        cells((0, 0, 0.9), (5, 0, 0.1), (6, 0, 0.1), (7, 0, 0.1), (8, 0, 0.1)),
        cells((0, 0, 0.8), (1, 0, 0.4), (2, 0, 0.7)),
        cells((4, 1, 0.6)),
    ]
    return metrics.evaluate(truth, predictions)


def grid(count, spacing):
    side = int(np.ceil(count**0.5))
    return np.indices((side, side)).reshape(2, -1).T[:count] * float(spacing) + spacing


def test_precision_and_recall_are_at_the_best_threshold(smear):
    figures = smear.as_dict()
    assert smear.score_threshold == figures["score_threshold"] == 0.4
    assert [figures[key] for key in ("precision50", "recall50", "f1_50")] == pytest.approx([0.6, 0.6, 0.6])


def test_each_class_has_its_figures(smear):
    red, white, platelet = smear.as_dict()["per_class"].values()
    ap = (67 + 34 * 0.75) / 101  # two of three are found before the first false alarm
    assert red == pytest.approx({"ap": ap, "ap50": ap, "precision50": 0.75, "recall50": 1, "objects": 3})
    assert white == platelet == {"ap": 0, "ap50": 0, "precision50": 0, "recall50": 0, "objects": 1}
    assert smear.class_lines()[3].split() == ["platelet", "1", *["0.0000"] * 4]


def test_the_confusion_matrix_and_the_worst_images(smear):
    assert smear.confusion.tolist() == [[3, 0, 0, 0], [1, 0, 0, 0], [0, 0, 0, 1], [0, 1, 0, 0]]
    assert (smear.worst(2), smear.worst(9)) == ([1, 2], [1, 2, 0])
    worst = smear.match(1)
    assert (worst.pairs.tolist(), worst.wrong_class.tolist(), worst.missed.tolist()) == (
        [[0, 0], [1, 1]],
        [[2, 2]],
        [3],
    )
    assert (smear.match(0).false_alarms.tolist(), smear.match(-1).false_alarms.tolist()) == ([], [0])


@pytest.mark.parametrize("seed", range(4))
def test_no_threshold_gives_a_better_f1_by_match(seed):
    rng = np.random.default_rng(seed)

    def crowded(count, **more):
        corners = rng.uniform(0, 14, (count, 2))
        return Objects(boxes=np.hstack([corners, corners + 16]), labels=rng.integers(0, 2, count), **SIZE, **more)

    truth, predicted = crowded(14), crowded(30, scores=rng.integers(1, 9, 30) / 10)
    evaluation = metrics.evaluate(Annotations.from_objects([truth]), [predicted])
    by_match = {score: metrics.match(truth, predicted[predicted.scores >= score]).f1 for score in predicted.scores}
    assert evaluation.as_dict()["f1_50"] == by_match[evaluation.score_threshold] == max(by_match.values())
    assert evaluation.confusion[:-1].sum() == 14
    assert evaluation.confusion[:, :-1].sum() == (predicted.scores >= evaluation.score_threshold).sum()


@pytest.mark.parametrize(("task", "count", "limit"), [("boxes", 150, 100), ("keypoints", 30, 20)])
def test_the_limit_is_lifted_where_the_truth_needs_it(task, count, limit):
    corners = grid(count, 7)
    shapes = np.stack([corners, corners + 4], axis=1)
    objects = Objects(**{task: shapes.reshape(-1, 4) if task == "boxes" else shapes}, **SIZE)
    truth = Annotations.from_objects([objects])
    assert metrics.evaluate(truth, [objects]).ap == 1
    assert metrics.evaluate(truth, [objects], max_objects=limit).ap == pytest.approx(67 / 101)
    assert metrics.evaluate(Annotations.from_objects([objects[:limit]]), [objects]).max_objects == limit


def test_a_box_without_area_is_found_as_in_match_and_has_no_ap_as_in_coco():
    flat = Objects(boxes=[[20, 20, 20, 60]], **SIZE)
    figures = metrics.evaluate(Annotations.from_objects([flat]), [flat]).as_dict()
    assert (figures["f1_50"], metrics.match(flat, flat).f1, figures["ap"]) == (1, 1, 0)


def test_predictions_go_by_their_names_or_are_of_any_class():
    truth = Annotations.from_objects([cells((0, 0), (1, 2))], class_names=NAMES)
    unnamed = truth[0].replace(labels=None)
    assert metrics.evaluate(truth, [unnamed.replace(texts=["Red", "white"])]).confusion[2, 1] == 1
    assert metrics.evaluate(truth, [unnamed]).as_dict()["per_class"]["any class"]["recall50"] == 1


def test_a_geometry_that_few_predictions_have_is_not_what_is_scored():
    boxes = [[0, 0, 9, 9], [20, 0, 29, 9], [0, 20, 29, 29]]
    street = Objects(boxes=boxes, polylines=[[], [], [(0, 20), (29, 29)]], labels=[0, 0, 1], width=40, height=40)
    scores = metrics.evaluate(Annotations.from_objects([street], class_names=["car", "lane"]), [street])
    assert (scores.task, scores.confusion.trace()) == ("boxes", 3)


def test_classes_that_share_a_name_keep_their_own_figures():
    truth = Annotations.from_objects([cells((0, 0), (1, 1))], class_names=["crane", "crane"])
    per_class = metrics.evaluate(truth, [truth[0][1]]).as_dict()["per_class"]
    assert {name: figures["ap"] for name, figures in per_class.items()} == {"crane (id 0)": 0, "crane (id 1)": 1}


class Marks(columns.Geometry):
    """Points that agree only if they are in one column of pixels, however far apart."""

    shape = (2,)
    similarity_name = "agreement"

    def shapes(self):
        return columns.Points(self.values).shapes()

    def similarity(self, other, tolerance):
        return 1.0 * (self.values[:, 0] == other.values[:, 0])

    def search_margins(self, tolerance, min_similarity):
        return tolerance.diagonals


def test_a_geometry_of_ones_own_brings_its_similarity():
    truth = Annotations.from_objects([Objects(marks=Marks([(10, 10), (50, 10)]), **SIZE)])
    figures = metrics.evaluate(truth, [Objects(marks=Marks([(10, 90), (51, 10)]), **SIZE)]).as_dict()
    assert (figures["task"], figures["f1"], figures["ap"]) == ("marks", 0.5, pytest.approx(51 / 101))


def test_many_poses_take_little_memory():
    joints = grid(2000, 30)[:, None] + np.random.default_rng(0).uniform(-9, 9, (17, 2))
    poses = Objects(keypoints=joints, width=1400, height=1400)
    truth = Annotations.from_objects([poses])
    tracemalloc.start()
    ap = metrics.evaluate(truth, [poses.replace(keypoints=joints + 0.1)]).ap
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert ap == 1 and peak < 16e6  # one table of all pairs takes 32 MB


def test_long_lines_are_compared_with_their_nearest_neighbours_only(monkeypatch):
    compared = []

    def equal_ends(self, other, tolerance):
        compared.append(len(self))
        return 1.0 * (self.extents() == other.extents()).all(axis=1)

    monkeypatch.setattr(columns.Polylines, "similarity", equal_ends)
    lines = Objects(polylines=np.random.default_rng(0).uniform(0, 100, (1000, 2, 2)), **SIZE)
    assert metrics.evaluate(Annotations.from_objects([lines]), [lines[::-1]]).ap == 1
    assert sum(compared) <= 20 * 1000


@pytest.mark.parametrize(
    ("predictions", "options", "message"),
    [
        ([cells()], {}, "Pass one each"),
        ([[{"bbox": [0, 0, 5, 5]}], cells()], {}, "read_predictions"),
        ([cells((0, 3, 1.0)), cells()], {}, "image 0.*label 3"),
        ([cells((0, 0)), cells((0, 0)).replace(labels=None)], {}, "image 1.*no labels"),
        ([cells((0, 0)).resized(width=9, height=9), cells()], {}, "Augment.restore"),
        ([cells(), cells()], {"task": "keypoints"}, "no keypoints"),
        ([cells(), cells()], {"sigmas": 0.1}, "are for keypoints"),
    ],
)
def test_bad_input(predictions, options, message):
    truth = Annotations.from_objects([cells((0, 0)), cells()], class_names=NAMES)
    with pytest.raises(ValueError, match=message):
        metrics.evaluate(truth, predictions, **options)


def test_the_page_stands_alone_with_many_classes_and_missing_images(tmp_path):
    names = [f"<script>{number}</script>$\\x$" for number in range(80)]
    images = [cells(*((place, 10 * image + place) for place in range(10))) for image in range(8)]
    truth = Annotations.from_objects(images, class_names=names, images=[tmp_path / "gone.png"] * 8)
    predictions = [images[0].replace(labels=images[0].labels[::-1]), *images[1:]]
    metrics.evaluate(truth, predictions).to_html(tmp_path / "page.html", title="<script>")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    sources = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert len(sources) == 4 and all(source.startswith("data:") for source in sources)  # two plots, legend, picture
    assert "<script" not in page and "&lt;script&gt;79" in page and "Wrong classes: 10." in page


def test_a_page_replaces_only_an_earlier_page(tmp_path):
    truth = scenes.generate(1)
    evaluation = metrics.evaluate(truth, [truth[0][:0]])
    for _ in range(2):
        evaluation.to_html(tmp_path / "page.html")
    (tmp_path / "labels.json").write_text("{}")
    with pytest.raises(FileExistsError, match="overwrite=True"):
        evaluation.to_html(tmp_path / "labels.json")
