import pytest

from pix2seq_tok import Objects, metrics

SIZE = {"width": 100, "height": 100}
NOTHING = Objects(**SIZE)


def square(low, high):
    return [(low, low), (high, low), (high, high), (low, high)]


def outlines(*rings, **columns):
    return Objects(polygons=[[ring] for ring in rings], **SIZE, **columns)


TRUTH = outlines(square(20, 40))
SMALLER = outlines(square(22, 38))
POLIS = (2 + 8**0.5) / 2


def test_extra_vertices_lower_c_iou():
    found = outlines([(22, 22), (30, 22), (38, 22), (38, 30), (38, 38), (30, 38), (22, 38), (22, 30)])
    expected = {"iou": 0.64, "c_iou": 0.64 * 2 / 3, "n_ratio": 2, "polis": POLIS, "matched": 1}
    assert metrics.polygons([TRUTH], [found]) == pytest.approx(expected)


def test_images_without_predictions_or_without_truth_count():
    scores = metrics.polygons([TRUTH, TRUTH, TRUTH, NOTHING, NOTHING], [SMALLER, TRUTH, NOTHING, NOTHING, TRUTH])
    expected = {"iou": 2.64 / 5, "c_iou": 2.64 / 5, "n_ratio": 2 / 3, "polis": POLIS / 2, "matched": 2 / 3}
    assert scores == pytest.approx(expected)
    assert metrics.polygons([TRUTH], [NOTHING]) == {"iou": 0, "c_iou": 0, "n_ratio": 0, "polis": None, "matched": 0}


def test_hisup_divides_by_one_more_and_skips_images():
    scores = metrics.polygons([TRUTH] * 3, [SMALLER, TRUTH, NOTHING], variant="hisup")
    assert scores == pytest.approx({"iou": 0.82, "c_iou": 0.82, "n_ratio": 1, "polis": 0.8 * POLIS, "matched": 2 / 3})


def test_only_hisup_pairs_a_prediction_twice_or_across_classes():
    truth, found = outlines(square(20, 40), square(21, 41), labels=[0, 0]), outlines(square(20, 41), labels=[0])
    for labels, matched in ([0], 0.5), ([1], 0):
        assert metrics.polygons([truth], [found.replace(labels=labels)])["matched"] == matched
        assert metrics.polygons([truth], [found.replace(labels=labels)], variant="hisup")["matched"] == 1


def test_only_hisup_passes_over_further_rings():
    truth = Objects(polygons=[[square(0, 50), square(52, 60)]], **SIZE)
    found = outlines(square(0, 50))
    assert metrics.polygons([truth], [found])["n_ratio"] == 0.5
    assert metrics.polygons([truth], [found])["polis"] == pytest.approx((12 * 2**0.5 + 2 * 104**0.5) / 16)
    assert metrics.polygons([truth], [found], variant="hisup")["n_ratio"] == 1


def test_only_hisup_fills_holes():
    yard = outlines(square(20, 40), holes=[[square(25, 35)]])
    expected = {"iou": 0.75, "c_iou": 0.5, "n_ratio": 0.5, "polis": 1.25, "matched": 1}
    assert metrics.polygons([yard], [TRUTH]) == pytest.approx(expected)
    assert metrics.polygons([yard], [TRUTH], variant="hisup")["c_iou"] == 1


def test_outlines_that_cross_themselves_or_have_no_area():
    odd = outlines([(0, 0), (20, 20), (20, 0), (0, 20)], [(50, 50), (60, 60), (70, 70)], [(90, 90)] * 3)
    assert metrics.polygons([odd], [odd]) == pytest.approx(
        {"iou": 1, "c_iou": 1, "n_ratio": 1, "polis": 0, "matched": 1}
    )
    assert metrics.polygons([odd], [outlines([(0, 0), (10, 10), (0, 20)])])["iou"] == pytest.approx(0.5)


def test_boxes_are_refused():
    with pytest.raises(ValueError, match="without polygons"):
        metrics.polygons([TRUTH], [Objects(boxes=[[0, 0, 9, 9]], **SIZE)])
