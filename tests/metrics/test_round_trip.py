import contextlib
import io

import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from pix2seq_tok import Box, Keypoints, Label, Objects, Point, Polygon, Tokenizer, coco, readers, round_trip, scenes


def boxes(bins, classes=4):
    return Tokenizer([Box(), Label()], bins=bins, num_classes=classes)


@pytest.mark.parametrize(
    "row",
    [
        (64, 5.0790, 2.0238, 0.7915, 83, 0.6251, 0.3692),
        (224, 1.4349, 0.5801, 0.9306, 0, 0.8897, 0.7927),
        (1000, 0.3201, 0.1292, 0.9833, 0, 0.9907, 0.9813),
    ],
)
def test_the_known_costs_on_coco(shared, row):
    r = round_trip(boxes(row[0], 80), readers.read(shared / "data/coco_merged/instances.json"))
    assert (r.bins, r.max_error_px, r.mean_error_px, r.mean_iou, r.collapsed, r.ap, r.ap_small) == pytest.approx(
        row, abs=5e-5
    )


@pytest.mark.parametrize(
    ("file", "field", "kind"),
    [
        ("coco_ccby_images/instances.json", Box(), "bbox"),
        ("coco_ccby_images/instances.json", Polygon(), "segm"),
        ("coco_keypoints_538/person_keypoints_val2017.json", Keypoints(17), "keypoints"),
    ],
)
def test_exported_results_score_the_same_in_plain_pycocotools(shared, file, field, kind):
    annotations = readers.read(shared / "data" / file)
    tok = Tokenizer([field, Label()], bins=40, num_classes=80)
    images = [o[o.visibility.any(axis=1)] if kind == "keypoints" else o for o in annotations]
    results = coco.results([tok.decode(tok.encode(o).ids, width=o.width, height=o.height) for o in images], annotations)
    ours = coco.evaluate(annotations, results)["ap"]
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO(shared / "data" / file)
        truth.dataset.setdefault("info", {})
        evaluation = COCOeval(truth, truth.loadRes(results), kind)
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    assert 0.1 < ours < 0.99
    assert ours == pytest.approx(evaluation.stats[0]) == round_trip(tok, annotations).ap


def test_collapsed_clipped_and_dropped_are_counted():
    listed = [[11, 11, 13, 13], [50, 50, 120, 90], [0, 0, 50, 50], [0, 0, 60, 60]]
    report = round_trip(Tokenizer([Box()], bins=11), Objects(boxes=listed, width=100, height=100), max_tokens=14)
    assert (report.collapsed, report.clipped, report.dropped, report.lengths["max"]) == (1, 1, 1, 14)
    assert report.worst[0] == {"image_id": 0, "object": 0, "iou": 0, "error_px": 3}
    assert "collapsed" in repr(report)


def test_points_collapse_when_they_share_a_bin():
    report = round_trip(
        Tokenizer([Point()], bins=11), Objects(points=[[11, 11], [12, 9], [50, 50]], width=100, height=100)
    )
    assert (report.collapsed, report.ap, report.mean_iou) == (1, None, None)


def test_the_fewest_bins():
    data = scenes.generate(20)
    fewest = round_trip(boxes(10), data, target_ap=0.9).fewest_bins
    assert round_trip(boxes(fewest - 1), data).ap < 0.9 <= round_trip(boxes(fewest), data).ap
    assert round_trip(boxes(10), data, target_ap=0.9, max_tokens=7).fewest_bins is None


def test_no_objects():
    assert round_trip(boxes(10), []).ap is round_trip(boxes(10), Objects(width=5, height=5)).ap is None


def test_results_must_be_in_the_original_pixels():
    data = scenes.generate(1)
    with pytest.raises(ValueError, match="Augment.restore"):
        coco.results([data[0].resized(width=64, height=64)], data)
    assert coco.evaluate(data, [])["ap"] == 0
