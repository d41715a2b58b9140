"""`predict`, with a stand-in for the model that finds bright squares."""

import csv
import json
import os
import shutil
import tracemalloc
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from pix2seq_tok import Annotations, Objects, readers, workflows, writers


class Squares:
    """It is sure of the bright pixels, and guesses a dog in the corner."""

    class_names = ("cat", "dog")
    category_ids = (7, 9)
    skeleton = scaling = None
    score_threshold = 0.6

    def predict(self, images, min_score):
        results = []
        for image in images:
            y, x = np.nonzero(image[..., 0] > 128)
            boxes = [[x.min(), y.min(), x.max() + 1, y.max() + 1], [0, 0, 4, 4]]
            found = Objects(boxes=boxes, labels=[0, 1], scores=[0.9, 0.2], width=image.shape[1], height=image.shape[0])
            results.append(found[found.scores >= min_score])
        return results


@pytest.fixture(autouse=True)
def stand_in(run, monkeypatch):
    Path("run").mkdir()
    Path("run/run.json").write_text("{}")
    monkeypatch.setattr(workflows._predict, "_load", lambda _: Squares())


def square(left=16, size=(48, 64)):
    pixels = np.zeros((*size, 3), np.uint8)
    pixels[16:32, left : left + 16] = 255
    return pixels


def photos(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(square()).save(name)


def label(image, name="Cat"):
    shapes = [{"label": name, "shape_type": "rectangle", "points": [[40, 1], [60, 9]]}]
    document = {"shapes": shapes, "imagePath": Path(image).name, "imageWidth": 64, "imageHeight": 48}
    Path(image).with_suffix(".json").write_text(json.dumps(document))


def results(path="found.json"):
    return json.loads(Path(path).read_text())


def snapshot():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def video(path, count, size=(48, 64)):
    writer = cv2.VideoWriter(path, cv2.VideoWriter.fourcc(*"MJPG"), 12, size[::-1])
    for number in range(count):
        writer.write(square(8 * (number % 5), size))
    writer.release()
    return path


@pytest.mark.parametrize(
    "outputs",
    ["--out a.json", "--out a.json --format coco", "--out notes.csv", "--out f.json --draw masks", "--out m.geojson"],
)
def test_someones_work_is_replaced_only_when_asked(run, outputs):
    photos("a.png", "masks/a.png")
    label("a.png")
    Path("notes.csv").write_text("image,count\na.png,3\n")
    run("predict", "run", "a.png", "--out", "m.geojson")
    Path("m.geojson").write_text(Path("m.geojson").read_text().replace("32.0", "33.0"))  # a vertex was dragged
    before = snapshot()
    assert "--overwrite" in run("predict", "run", "a.png", *outputs.split(), fails=True).err
    assert snapshot() == before
    run("predict", "run", "a.png", *outputs.split(), "--overwrite")
    assert snapshot() != before


@pytest.mark.parametrize("outputs", ["--out run/run.json", "--out found.json --draw ."])
def test_an_input_is_never_replaced(run, outputs):
    photos("a.png")
    assert "is an input" in run("predict", "run", "a.png", *outputs.split(), "--overwrite", fails=True).err


@pytest.mark.parametrize("out", ["photos/found.json", "photos/a.geojson"])
def test_our_own_output_is_replaced_and_is_no_input(run, out):
    photos("photos/a.jpg", "photos/old/pictures/0.png")
    for name in ("run.json", "tokenizer.json"):
        Path("photos/old", name).write_text("{}")
    for _ in range(2):
        assert "in 1 image," in run("predict", "run", "photos", "--out", out, "--draw", "photos").out
    with pytest.raises(ValueError):
        readers.read("photos")


def test_a_folder_means_each_of_its_images_once(run):
    photos("photos/a.png", "photos/b.png", "photos/more/a.png")
    label("photos/a.png")
    Path("photos/link.png").symlink_to("b.png")
    done = run("predict", "run", "photos", "--out", "found.json")
    labelled = readers.read("photos")
    assert [(record["image_id"], record["category_id"]) for record in results()] == [
        (labelled.image_ids[0], labelled.category_ids[0]),
        *((name, category) for name in ("b.png", "more/a.png") for category in (labelled.category_ids[0], "dog")),
    ]
    assert "1 dog" in done.err
    assert json.loads(run("evaluate", "photos", "found.json", "--json").out)["ap"] == 0
    assert workflows.predict(Squares(), ["photos", "./photos/b.png"], "found.json").images == 3


def test_results_have_the_ids_of_the_dataset_whatever_the_case_of_its_names(run):
    photos("a.png")
    truth = Objects(boxes=[[16, 16, 32, 32]], labels=[2], width=64, height=48)
    dataset = Annotations.from_objects([truth], images=["a.png"], class_names=["owl", "DOG", "Cat"])
    dataset.image_ids, dataset.category_ids = [55], [1, 2, 3]
    writers.write(dataset, "truth.json")
    run("predict", "run", "truth.json", "--out", "found.json")
    assert [(record["image_id"], record["category_id"]) for record in results()] == [(55, 3), (55, 2)]


@pytest.mark.parametrize(("format", "out"), [("coco", "a.json"), ("yolo", "a"), ("labelme", "a"), (None, "a.csv")])
def test_labels_keep_the_scores_from_the_best_threshold_up(format, out):
    photos("photos/a.png", "photos/b.png")
    report = workflows.predict(Squares(), "photos", out, format=format)
    labels = readers.read(out)
    assert (report.images, report.objects, report.min_score) == (2, 2, 0.6)
    assert labels.class_names[labels[1].labels[0]] == "cat" and labels.image(1).shape == (48, 64, 3)
    np.testing.assert_allclose(labels[1].boxes, [[16, 16, 32, 32]], atol=0.01)


def test_a_folder_is_labelled_in_place_round_the_labels_that_it_has(run):
    photos("photos/a.png", "photos/b.png")
    label("photos/a.png")
    command = ("predict", "run", "photos", "--format", "labelme", "--out", "photos")
    assert "1 images have labels already" in run(*command).err
    assert [objects.boxes.tolist() for objects in readers.read("photos")] == [[[40, 1, 60, 9]], [[16, 16, 32, 32]]]
    assert "--overwrite" in run(*command, fails=True).err


@pytest.mark.parametrize("outputs", ["--out found.xml", "--out found", "--out found.csv --format coco"])
def test_a_name_that_does_not_fit_is_refused(run, outputs):
    photos("a.png")
    before = snapshot()
    assert "found" in run("predict", "run", "a.png", *outputs.split(), fails=True).err
    assert snapshot() == before


def test_an_unreadable_image_is_named_and_the_rest_are_kept(run):
    photos("photos/a.png")
    shutil.copy("photos/a.png", os.fsdecode(b"photos/caf\xe9.png"))
    Path("photos/broken.jpg").write_bytes(b"no image")
    assert "broken.jpg" in run("predict", "run", "photos", "--out", "found.json", "--draw", "drawn", fails=True).err
    assert {record["image_id"] for record in results()} == {"a.png", "caf\\xe9.png"}
    assert len(list(Path("drawn").iterdir())) == 2


def test_a_map_tells_images_of_one_name_apart(run):
    photos("photos/x/a.png", "photos/y/a.png")
    run("predict", "run", "photos", "--out", "map.geojson")
    names = [feature["properties"]["image"] for feature in results("map.geojson")["features"]]
    assert names == ["photos/x/a.png", "photos/y/a.png"]


@pytest.mark.parametrize("arguments", ["new", "new/a.png", "new --format coco"])
def test_predictions_for_new_images_are_shown_again(run, arguments):
    photos("new/a.png")
    run("predict", "run", *arguments.split(), "--out", "found.json")
    [picture] = workflows.show("new", "shown", predictions="found.json").pictures
    assert (np.ptp(np.asarray(Image.open(picture)), axis=2) > 100).sum() > 500


def test_a_video_gives_frame_numbers_and_a_video(run):
    run("predict", "run", video("clip.avi", 20), "--out", "found.json", "--draw", "drawn", "--min-score", 0.5)
    assert [(record["frame"], record["bbox"][0]) for record in results()] == [(i, 8 * (i % 5)) for i in range(20)]
    drawn = workflows._video.Video(Path("drawn/clip.mp4"))
    assert (drawn.rate, [np.ptp(frame, axis=2).max() > 80 for frame in drawn]) == (12, [True] * 20)


def test_a_video_gives_a_table_or_labelled_frames(run):
    run("predict", "run", video("clip.avi", 3), "--out", "clip.csv")
    rows = list(csv.DictReader(Path("clip.csv").read_text().splitlines()))
    assert [(row["frame"], float(row["xmin"])) for row in rows] == [("0", 0), ("1", 8), ("2", 16)]
    assert not list(Path().rglob("*.png"))
    run("predict", "run", "clip.avi", "--out", "frames", "--format", "labelme")
    frames = readers.read("frames")
    assert frames.image_paths[2].name == "clip_000002.png"
    assert [Squares().predict([frames.image(i)], 0.5)[0].boxes.tolist() for i in range(3)] == [
        objects.boxes.tolist() for objects in frames
    ]


def test_a_longer_video_takes_no_more_memory():
    def peak(count):
        path = video(f"{count}.avi", count, size=(120, 160))
        tracemalloc.start()
        workflows.predict(Squares(), path, "found.json", draw="drawn")
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(40) * 1.2 > peak(120)


def test_a_broken_video_is_named_and_nothing_is_written(run):
    Path("clip.mp4").write_bytes(b"no video")
    before = snapshot()
    assert "The video clip.mp4" in run("predict", "run", "clip.mp4", "--out", "a.json", "--draw", "d", fails=True).err
    assert snapshot() == before


def test_labels_keep_the_splits_of_the_dataset_that_was_predicted():
    for name in "set/train/a.png", "set/test/b.png":
        photos(name)
        label(name)
    workflows.predict("run", "set", "labels", format="yolo")
    assert [path.stem for path in readers.read("labels", split="train").image_paths] == ["a"]
