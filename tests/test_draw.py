import copy
from itertools import combinations

import numpy as np
import pytest
import torch
from PIL import Image

from pix2seq_tok import Objects, columns, draw, scenes

SIZE = {"width": 200, "height": 100}
GREY = np.full((100, 200, 3), 90, np.uint8)


def centre(picture):
    ink = np.abs(picture - 90.0).sum(axis=2)
    y, x = np.mgrid[:100, :200] + 0.5
    return np.array([(x * ink).sum(), (y * ink).sum()]) / ink.sum()


@pytest.mark.parametrize("x", [150, 150.25, 150.5, 150.75])
@pytest.mark.parametrize("column", ["points", "keypoints", "boxes", "polygons"])
def test_ink_lies_where_the_object_is(column, x):
    square = np.array([[-9, -9], [9, -9], [9, 9], [-9, 9]]) + np.array([x, 30])
    value = {"points": [x, 30], "keypoints": [[x, 30]], "boxes": square[::2].ravel(), "polygons": [square]}[column]
    np.testing.assert_allclose(centre(draw.objects(GREY, Objects(**{column: [value]}, **SIZE))), [x, 30], atol=0.2)


def test_every_kind_of_image_gives_one_picture_and_is_not_changed():
    made = scenes.generate(1, size=128)
    pixels, objects = made.image(0), made[0]
    tensor = torch.from_numpy(pixels).permute(2, 0, 1)
    wanted = draw.objects(pixels.copy(), objects, skeleton=made.skeleton)
    assert (wanted != pixels).any()
    for image in (pixels, pixels / 255, tensor, tensor / 255, Image.fromarray(pixels).convert("RGBA")):
        before = copy.deepcopy(image)
        np.testing.assert_array_equal(draw.objects(image, objects, skeleton=made.skeleton), wanted)
        assert np.array_equal(image, before) and objects == made[0]


def test_a_class_keeps_its_colour():
    def colour(labels):
        dots = Objects(points=[[20, 50], [150, 50]][-len(labels) :], labels=labels, **SIZE)
        return draw.objects(GREY, dots, labels=False)[50, 150].tolist()

    assert colour([3]) == colour([1, 3]) != colour([3, 1])


def test_missing_joints_and_no_objects_draw_nothing():
    for objects in (Objects(**SIZE), Objects(keypoints=[[[50, 50]]], visibility=[[0]], **SIZE)):
        np.testing.assert_array_equal(draw.objects(GREY, objects), GREY)


def test_options_each_change_the_picture():
    found = Objects(boxes=[[20, 30, 60, 70], [90, 30, 150, 80]], labels=[0, 1], **SIZE)
    truth = found.replace(boxes=found.boxes + 9)
    options = [{}, {"labels": False}, {"order": True}, {"truth": truth}, {"class_names": ["猫", "Ж\n$"]}]
    pictures = [draw.objects(GREY, found, **each) for each in options]
    pictures.append(draw.objects(GREY, found.replace(scores=[0.5, 0.25])))
    assert len({picture.tobytes() for picture in pictures}) == 6
    pair = draw.objects(GREY, found, truth=truth, beside=True)
    np.testing.assert_array_equal(pair, np.hstack([draw.objects(GREY, truth), pictures[0]]))


def test_objects_far_outside_are_cut_at_the_edge():
    picture = draw.objects(GREY, Objects(boxes=[[-1e12, 50, 1e12, 1e12]], **SIZE))
    assert (picture[50] != 90).any(axis=1).all()
    assert centre(picture)[1] == pytest.approx(50, abs=0.2)


def test_a_class_number_does_not_run_into_its_score(monkeypatch):
    tags, colour = [], columns.Categories([3])
    monkeypatch.setattr("pix2seq_tok.draw._tags._shortened", lambda text: tags.append(text) or text)
    found = Objects(points=[[5, 5]], labels=[1], scores=[0.93], width=9, height=9)
    draw.objects(np.zeros((9, 9, 3), np.uint8), found)
    draw.objects(np.zeros((9, 9, 3), np.uint8), found.replace(colour=colour), class_names=["cat", "7"], order=True)
    assert tags == ["class 1: 0.93", "#0, 7, colour 3: 0.93"]


def test_each_outcome_is_told_apart_without_colour_or_words():
    one = Objects(boxes=[[60, 20, 140, 80]], labels=[0], **SIZE)
    cases = [(one, one), (one[:0], one), (one, one[:0]), (one.replace(labels=[1]), one)]
    black = np.zeros_like(GREY)
    inks = [draw.objects(black, found, truth=truth, labels=False).max(axis=2) > 150 for found, truth in cases]
    assert min((first != second).sum() for first, second in combinations(inks, 2)) > 20


def test_in_a_crowd_tags_hide_no_object_and_boxes_no_outline():
    corners = np.array([(x, y) for x in range(20, 200, 30) for y in range(20, 200, 30)])
    diamonds = corners[:, None] + np.array([(0, -8), (8, 0), (0, 8), (-8, 0)])
    scores = np.linspace(0.5, 0.99, len(corners))
    crowd = Objects(polygons=diamonds[:, None].tolist(), scores=scores, width=400, height=400)
    ground = np.full((400, 400, 3), 90, np.uint8)
    bare = draw.objects(ground, crowd, labels=False)
    tagged = draw.objects(ground, crowd.replace(boxes=crowd.extents()))
    changed = (tagged != bare).any(axis=2)
    assert changed.sum() > 500
    assert changed[(bare != ground).any(axis=2)].mean() < 0.02


def test_an_object_that_reaches_outside_keeps_its_sign():
    false_alarm = Objects(boxes=[[140, 20, 400, 80]], **SIZE)
    picture = draw.objects(GREY, false_alarm, truth=Objects(boxes=[], **SIZE), labels=False)
    assert picture[50, 170, 0] > 200
