import tracemalloc

import numpy as np
import pytest

from pix2seq_tok import Objects, metrics

SIZE = {"width": 500, "height": 500}
POSE = np.array([(0.0, 0), (40, 0), (0, 20)])


def poses(*offsets, **columns):
    return Objects(keypoints=[POSE + offset for offset in offsets], **SIZE, **columns)


def test_errors_are_pooled_over_labelled_joints():
    truths = [poses((0, 0)), poses((0, 0), visibility=[[2, 0, 0]], boxes=[[0, 0, 90, 20]])]
    scores = metrics.keypoints(truths, [poses((3, 4)), poses((9, 0))])
    assert scores == {"mean_error_px": 6, "pck": 0.25, "matched": 1}
    assert metrics.keypoints(truths, [poses((3, 4)), poses((9, 0))], threshold=0.125)["pck"] == 1


def test_missed_joints_animals_and_images_are_wrong():
    truths = [poses((0, 0), (200, 200)), poses((0, 0))]
    scores = metrics.keypoints(truths, [poses((201, 200), visibility=[[2, 2, 0]]), Objects(**SIZE)])
    assert scores == pytest.approx({"mean_error_px": 1, "pck": 2 / 9, "matched": 2 / 9})
    assert metrics.keypoints(truths, [poses(), poses()]) == {"mean_error_px": None, "pck": 0, "matched": 0}
    assert metrics.keypoints([], []) == {"mean_error_px": None, "pck": None, "matched": None}


def test_a_prediction_far_off_counts_in_full():
    scores = metrics.keypoints([poses((0, 0), (100, 0))], [poses((400, 400), (0, 0))])
    assert scores == {"mean_error_px": 250, "pck": 0.5, "matched": 1}


def test_many_predictions_far_off_are_all_paired_in_little_memory():
    places = np.indices((40, 25)).reshape(2, -1).T * 12.0
    truth = poses(*places, labels=np.arange(1000) % 2)
    tracemalloc.start()
    scores = metrics.keypoints([truth], [truth.replace(keypoints=truth.keypoints / 500 + 1000)])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (scores["matched"], scores["pck"]) == (1, 0)
    assert peak < 10e6  # all pairs at once take 48 MB an array


def test_of_many_guesses_the_most_confident_counts():
    assert metrics.keypoints([poses((0, 0))], [poses((0, 0), (8, 0), scores=[0.2, 0.9])])["mean_error_px"] == 8
    assert metrics.keypoints([poses((0, 0))], [poses((1, 0), (300, 0), scores=[0.2, 0.9])])["mean_error_px"] == 1


def test_another_class_is_a_miss():
    assert metrics.keypoints([poses((0, 0), labels=[0])], [poses((0, 0), labels=[1])])["matched"] == 0


@pytest.mark.parametrize(
    ("founds", "message"),
    [
        ([], "Pass one each"),
        (poses((0, 0)), r"\[objects\]"),
        ([Objects(keypoints=[[(1, 1)]], **SIZE)], "3 joints"),
        ([Objects(points=[(1, 1)], **SIZE)], "without keypoints"),
        ([poses((0, 0)).resized(width=9, height=9)], "image 0"),
    ],
)
def test_bad_input(founds, message):
    with pytest.raises(ValueError, match=message):
        metrics.keypoints([poses((0, 0))], founds)
