"""Flat batches, and datasets made in memory, selected and split."""

import json
import pickle

import numpy as np
import pytest
import torch
from PIL import Image

import pix2seq_tok as p2s
from pix2seq_tok import Annotations, Objects, coco, columns, readers
from pix2seq_tok.data import TokenDataset
from tests.support import every_column, tokenizer

IMAGES = [every_column(seed, count) for seed, count in enumerate([3, 0, 5, 1, 2])]
NAMES = ("boxes", "points", "keypoints", "visibility", "polygons", "holes", "rotated_boxes", "polylines", "labels")


def batch(spell=lambda values: values, names=NAMES):
    given = {name: [spell(getattr(image, name)) for image in IMAGES] for name in names}
    typed = {name: [image.column(name) for image in IMAGES] for name in ("colour", "track_ids") if names == NAMES}
    return Objects.batch(width=[o.width for o in IMAGES], height=[o.height for o in IMAGES], **given, **typed)


def test_a_batch_holds_the_same_objects_and_gives_the_same_ids():
    flat, tok, options = (
        batch(),
        tokenizer("everything"),
        {"order": "area", "first_vertex": "random", "seeds": range(5)},
    )
    assert list(flat) == IMAGES and list(flat[[4, 0]]) == [IMAGES[4], IMAGES[0]] and flat[-1] == IMAGES[-1]
    assert tok.encode_batch(flat, **options).ids.tolist() == tok.encode_batch(IMAGES, **options).ids.tolist()


@pytest.mark.parametrize("spell", [np.array, np.ndarray.tolist, torch.tensor])
def test_a_batch_takes_arrays_lists_and_tensors(spell):
    for ours, theirs in zip(batch(spell, ("boxes", "labels")), IMAGES, strict=True):
        assert (ours.boxes.tolist(), ours.labels.tolist()) == (theirs.boxes.tolist(), theirs.labels.tolist())


def test_a_batch_is_a_copy():
    points = np.ones((1, 2, 2))
    flat = Objects.batch(points=points, width=9, height=9)
    points[:] = flat[0].points[:] = 0
    assert flat[0].points.tolist() == [[1, 1], [1, 1]]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"points": [[[1, 2]], [[1, 2], [3, np.nan]]]}, "image 1, object 1: points holds NaN"),
        ({"points": [[[1, 2]], [[1, 2], [3, 4]]], "labels": [[0, 1], [0]]}, "image 0, The columns differ in length"),
        ({"points": [[[1, 2]]], "labels": [[0], [0]]}, "1 for points, 2 for labels"),
        ({"texts": ["ab", "cd"]}, "one string an object"),
        ({"colour": columns.Categories([1, 2])}, "one entry an image"),
        ({"points": np.ones((3, 2))}, "image 0, points must have shape"),
    ],
)
def test_a_fault_in_a_batch_names_its_image(given, message):
    with pytest.raises(ValueError, match=message):
        Objects.batch(width=9, height=9, **given)


def test_images_from_arrays_or_paths_follow_a_selection(tmp_path):
    pixels = [np.full((o.height, o.width, 3), i, np.uint8) for i, o in enumerate(IMAGES)]
    paths = [tmp_path / f"{i}.png" for i in range(5)]
    for image, path in zip(pixels, paths, strict=True):
        Image.fromarray(image).save(path)
    for images in (pixels, paths):
        part = pickle.loads(pickle.dumps(Annotations.from_objects(IMAGES, images=images)[1:][[3, 1]]))
        assert (list(part), part.image_ids) == ([IMAGES[4], IMAGES[2]], [4, 2])
        assert [part.image(i).max() for i in range(2)] == [4, 2]
        assert TokenDataset(part, tokenizer("boxes"))[1].image.max() == 2


def test_a_dataset_without_images_or_labels_is_scored():
    truth = Annotations.from_objects([Objects(boxes=[[1, 2, 30, 40]], width=50, height=50)] * 3)
    assert coco.evaluate(truth, coco.results(list(truth), truth))["ap"] == pytest.approx(1)
    with pytest.raises(FileNotFoundError, match="Pass images="):
        truth.image(0)


def test_names_become_labels():
    named = [Objects(points=[[1, 2]], texts=["dog"], width=9, height=9)]
    assert Annotations.from_objects(named, class_names=["cat", "dog"])[0].labels.tolist() == [1]
    with pytest.raises(ValueError, match="'dog' is not one of class_names"):
        Annotations.from_objects(named, class_names=["cat"])
    with pytest.raises(ValueError, match="Label 3 has no name"):
        Annotations.from_objects(IMAGES, class_names=["cat"])


def test_a_split_is_seeded_and_loses_nothing():
    scenes = p2s.scenes.generate(10, size=32)
    rest, held = scenes.split(0.3, seed=1)
    assert (held.image_ids, sorted(rest.image_ids + held.image_ids)) == ([4, 6, 9], list(range(10)))
    assert scenes.split(0.3, seed=2)[1].image_ids != held.image_ids
    np.testing.assert_array_equal(held.image(2), scenes.image(held.image_ids[2]))
    assert [len(part) for part in scenes.split(0.01)] == [9, 1]


def test_crowd_regions_follow_their_image(tmp_path):
    box = {"category_id": 1, "bbox": [0, 0, 9, 9], "area": 81}
    listed = [box | {"image_id": 7}, box | {"image_id": 8}, box | {"image_id": 8, "bbox": [20, 20, 9, 9], "iscrowd": 1}]
    images = [{"id": i, "width": 50, "height": 50} for i in (7, 8)]
    (tmp_path / "a.json").write_text(json.dumps({"images": images, "annotations": listed}))
    truth = readers.read(tmp_path / "a.json")[1:]
    in_crowd = {"image_id": 8, "category_id": 1, "bbox": [20, 20, 9, 9], "score": 2}
    assert coco.evaluate(truth, [in_crowd, *coco.results(list(truth), truth)])["ap"] == pytest.approx(1)


def test_an_image_chosen_twice_gets_another_id():
    assert p2s.scenes.generate(2, size=32)[[1, 1]].image_ids == [1, "1#2"]


def test_names_and_images_come_in_order_or_are_refused():
    objects = [Objects(points=[[1, 1]], labels=[1], width=4, height=3)]
    data = Annotations.from_objects(objects, images=iter([np.zeros((3, 4, 3), np.uint8)]), class_names=iter("ab"))
    assert (data.class_names, data.image(0).shape) == (["a", "b"], (3, 4, 3))
    for unordered in ({"b": 1, "a": 0}, {"a", "b"}):
        with pytest.raises(ValueError, match="in the order of the labels"):
            Annotations.from_objects(objects, class_names=unordered)


def test_other_objects_keep_the_images_ids_and_names():
    scenes = p2s.scenes.generate(4, size=32)[[3, 1]]
    named = [p2s.Objects(boxes=[[1, 1, 5, 5]] * n, texts=[" House"] * n, width=32, height=32) for n in (2, 0)]
    other = scenes.with_objects(named)
    assert (other.image_ids, other.class_names, other[0].labels.tolist()) == ([3, 1], scenes.class_names, [2, 2])
    assert len(other[1]) == 0 and len(scenes[1]) > 0
    np.testing.assert_array_equal(other.image(1), scenes.image(1))
    for objects, message in (
        (named[:1], "1 Objects for 2 images"),
        ([one.resized(width=1, height=1) for one in named], "image 3 is 32x32, but its objects are for 1x1"),
        ([named[0].replace(labels=[0, 4]), named[1]], "Label 4 has no name"),
        ([named[0].replace(texts=["house", "barn"]), named[1]], "no class 'barn'"),
    ):
        with pytest.raises(ValueError, match=message):
            scenes.with_objects(objects)


def test_the_columns_for_scores_follow_selections_and_only_difficult_follows_a_move():
    plain = p2s.Objects(boxes=[[1, 1, 5, 5], [2, 2, 8, 8]], width=9, height=9)
    full = plain.replace(file_areas=p2s.columns.FileAreas([7, np.nan]), difficult=p2s.columns.Difficult([0, 1]))
    dataset = p2s.Annotations.from_objects([full[:1], full])
    dataset = dataset.with_objects(dataset.ground_truth, crowds=[plain[:0], plain[1]])[[1]]
    assert list(dataset[0].column_types) == ["boxes"] and dataset.ground_truth[0] == plain
    assert (dataset.ground_truth[0].file_areas[0], dataset.crowds[0]) == (7, plain[1])
    for moved in (dataset.ground_truth[0].resized(width=3, height=3), dataset.ground_truth[0].clipped()):
        assert (list(moved.column_types), moved.difficult.tolist()) == (["boxes", "difficult"], [False, True])
    assert len(dataset.with_objects([plain]).crowds[0]) == 0


def test_the_repeats_of_an_image_stay_on_one_side_of_a_split():
    rest, held_out = p2s.scenes.generate(10, size=16)[list(range(10)) * 3].split(0.2)
    assert (len(rest), len(held_out)) == (24, 6)
    assert set(rest.image_paths).isdisjoint(held_out.image_paths)
