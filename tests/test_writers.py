"""What is written reads back the same, here and in other programs, and the rest is counted."""

import csv
import json

import numpy as np
import pytest
import shapely
import supervision
import yaml
from PIL import Image
from pycocotools.coco import COCO

from pix2seq_tok import Annotations, Objects, columns, readers, writers
from tests.readers.support import ROW, coco, write, yolo

NAMES = ["=zebra", "no", "chat é, 'x'"]
SKELETON = columns.Skeleton(("tail", "-a", "b"), flip_pairs=((1, 2),))
OUT = {"coco": "out/a.json", "csv": "out/a.csv", "yolo": "out", "labelme": "out"}
HELD = {
    "coco": ["boxes", "points", "polygons", "rotated_boxes", "polylines", "keypoints"],
    "labelme": ["boxes", "points", "polygons", "rotated_boxes", "polylines", "keypoints"],
    "yolo": ["boxes", "polygons", "rotated_boxes", "keypoints"],
    "csv": ["boxes", "points", "rotated_boxes"],
}


def random_objects(rng, kind, count):
    centres = rng.uniform(12, 28, (count, 2))
    sides = rng.uniform(2, 10, (count, 2))
    angles = np.arange(5) * 2 * np.pi / 5
    rings = centres[:, None] + sides[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    flags = np.column_stack([np.full(count, 2), rng.integers(0, 3, (count, 2))])
    geometry = {
        "boxes": {"boxes": np.hstack([centres - sides, centres + sides])},
        "points": {"points": centres},
        "polygons": {"polygons": rings[:, None]},
        "polylines": {"polylines": rings},
        "rotated_boxes": {"rotated_boxes": np.column_stack([centres, sides, rng.uniform(-1, 1, count)])},
        "keypoints": {"keypoints": rings[:, :3] * (flags[..., None] > 0), "visibility": flags},
    }[kind]
    further = {
        "labels": np.arange(count) % 3,
        "scores": rng.random(count),
        "texts": rng.choice([*NAMES, "'@\n"], count),
    }
    return Objects(**geometry, **further, width=int(rng.integers(40, 60)), height=40)


def dataset(*images, class_names=NAMES):
    pixels = [np.full((objects.height, objects.width, 3), i, np.uint8) for i, objects in enumerate(images)]
    skeleton = SKELETON if images[0].keypoints is not None else None
    return Annotations.from_objects(images, images=pixels, class_names=class_names, skeleton=skeleton)


def random_dataset(kind, seed=0):
    rng = np.random.default_rng(seed)
    return dataset(*(random_objects(rng, kind, count) for count in (3, 0, int(rng.integers(1, 6)))))


def through(folder, data, format):
    written = writers.write(data, folder / OUT[format], format=format)
    return readers.read(folder / OUT[format]), written.left_out


@pytest.mark.parametrize(("format", "kind"), [(format, kind) for format in HELD for kind in HELD[format]])
def test_what_is_written_reads_back(tmp_path, format, kind):
    for seed in range(3):
        data = random_dataset(kind, seed)
        back, left_out = through(tmp_path / str(seed), data, format)
        assert (back.class_names, back.skeleton, back.left_out) == (NAMES, data.skeleton, {})
        assert (back.sizes.tolist(), back.offsets.tolist()) == (data.sizes.tolist(), data.offsets.tolist())
        assert [back.image(i)[0, 0, 0] for i in range(3)] == [0, 1, 2]
        assert shapely.hausdorff_distance(back.column(kind).shapes(), data.column(kind).shapes()).max() < 1e-5
        count = data.offsets[-1]
        assert left_out == ({"values of 'scores'": count, "values of 'texts'": count} if format == "yolo" else {})
        for name in ("labels",) if format == "yolo" else ("labels", "scores", "texts"):
            assert list(back.column(name).values) == list(data.column(name).values)
        if kind == "keypoints":
            np.testing.assert_array_equal(back.column(kind).second, data.column(kind).second)
            np.testing.assert_allclose(back.column(kind).values, data.column(kind).values, atol=1e-5)


def test_poses_go_into_the_table_of_deeplabcut(tmp_path):
    data = random_dataset("keypoints")
    back, left_out = through(tmp_path, data, "csv")
    rows = list(csv.reader((tmp_path / OUT["csv"]).read_text().splitlines()))
    assert [row[0] for row in rows[:4]] == ["scorer", "individuals", "bodyparts", "coords"]
    assert (rows[3][1:4], back.skeleton.names) == (["x", "y", "likelihood"], SKELETON.names)
    assert back.offsets.tolist() == data.offsets.tolist()
    for name in "keypoints", "scores":
        np.testing.assert_allclose(back.column(name).values, data.column(name).values)
    assert left_out.keys() == {
        "classes of objects, which are now all of one",
        "marks of hidden joints",
        "values of 'texts'",
    }


def test_tiny_boxes_stay_pixels_and_a_few_poses_do_not_displace_them(tmp_path):
    boxes = [[0, 0, 0.5, 1], [0, 0, 0, 0], [0, 0, 1, 1]]
    flags = [[2, 2, 2], [0, 0, 0], [0, 0, 0]]
    objects = Objects(boxes=boxes, keypoints=np.ones((3, 3, 2)), visibility=flags, width=40, height=40)
    back, left_out = through(tmp_path, dataset(objects, class_names=["speck"]), "csv")
    assert (back[0].boxes.tolist(), left_out) == (boxes, {"keypoints": 1})
    with pytest.raises(ValueError, match="no labels"):
        writers.write(dataset(objects), tmp_path / "b.csv")


def test_a_spreadsheet_runs_no_name(tmp_path):
    writers.write(random_dataset("boxes"), tmp_path / "a.csv")
    with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as file:
        cells = [cell for row in csv.reader(file) for cell in row]
    assert "'=zebra" in cells and not any(cell.startswith(("=", "@")) for cell in cells)


@pytest.mark.filterwarnings("ignore:.*mask_rasterizer")
@pytest.mark.parametrize("kind", ["boxes", "polygons"])
def test_other_programs_read_it(tmp_path, kind):
    data = random_dataset(kind)
    writers.write(data, tmp_path / "a.json")
    writers.write(data, tmp_path / "yolo", format="yolo")
    assert [record["area"] for record in COCO(tmp_path / "a.json").dataset["annotations"]] == pytest.approx(
        data.column(kind).areas()
    )
    for theirs in (
        supervision.DetectionDataset.from_coco(str(tmp_path), str(tmp_path / "a.json")),
        supervision.DetectionDataset.from_yolo(
            *(str(tmp_path / "yolo" / n) for n in ("images", "labels", "data.yaml"))
        ),
    ):
        assert theirs.classes == NAMES
        for _, image, detections in theirs:
            ours = data[int(image[0, 0, 0])]
            np.testing.assert_allclose(detections.xyxy, ours.extents(), atol=0.51)
            assert detections.class_id.tolist() == ours.labels.tolist()


@pytest.mark.parametrize(("format", "reason"), [("coco", None), ("yolo", "joined"), ("labelme", "joined")])
def test_holes_and_parts_keep_their_area(tmp_path, format, reason):
    square = np.array([(0, 0), (9, 0), (9, 9), (0, 9)])
    yard = Objects(polygons=[[square, square + 20]], holes=[[square / 3 + 2]], width=40, height=40)
    back, left_out = through(tmp_path, dataset(yard, class_names=["yard"]), format)
    assert back.column("polygons").areas() == pytest.approx([153])
    assert [reason in key for key in left_out] == [True] * bool(reason)


@pytest.mark.parametrize(
    ("format", "lost"),
    [
        ("coco", set()),
        ("labelme", {"crowd regions"}),
        ("csv", {"crowd regions", "masks"}),
        ("yolo", {"crowd regions", "values of 'coat'", "values of 'difficult'", "values of 'track_ids'"}),
    ],
)
def test_masks_crowds_and_attributes_are_held_or_counted(tmp_path, format, lost):
    mask = {
        "image_id": 1,
        "category_id": 7,
        "bbox": [1, 1, 1, 2],
        "segmentation": {"size": [40, 80], "counts": [41, 2, 3157]},
    }
    records = [mask | {"iscrowd": 1}, mask | {"attributes": {"coat": "bay", "difficult": True}, "track_id": 4}]
    source = write(tmp_path / "in", {"a.json": coco(annotations=records), "a.jpg": None})
    assert writers.convert(source, tmp_path / OUT[format], format=format).left_out.keys() == lost
    back = readers.read(tmp_path / OUT[format], masks="polygons")
    assert (back[0].boxes.round(5).tolist(), len(back.crowds[0])) == ([[1, 1, 2, 3]], format == "coco")
    assert "masks" in lost or back.column("polygons").areas() == pytest.approx([2])
    if format != "yolo":
        assert (back.value_names["coat"], back[0].track_ids[0], back.ground_truth[0].difficult[0]) == (
            ["", "bay"],
            4,
            1,
        )


def test_yolo_gets_nothing_for_which_ultralytics_skips_an_image(tmp_path):
    joints = [[(5, 5), (50, 5), (9, 9)]] * 2
    poses = Objects(boxes=[[0, 0, 20, 20], [-30, 0, 10, 10]], keypoints=joints, width=40, height=40)
    writers.write(dataset(poses, class_names=["a"]), tmp_path, format="yolo")
    values = np.loadtxt(tmp_path / "labels/image_00000.txt")
    assert (values.min(), values[:, 7::3].tolist()) == (0, [[2, 0, 2]] * 2)


@pytest.mark.parametrize("format", OUT)
def test_splits_stay_apart_and_images_of_one_name_too(tmp_path, format):
    files = yolo(settings="train: images/train\ntest: images/test\nnames: [a]")
    for level, name in enumerate(["train/x/a", "test/a"], 1):
        write(tmp_path / "in", files | {f"labels/{name}.txt": ROW, f"images/{name}.jpg": None})
        Image.new("L", (80, 40), 99 * level).save(tmp_path / f"in/images/{name}.jpg")
    writers.convert(tmp_path / "in", tmp_path / OUT[format], format=format)
    assert {"train", "test"} <= set(readers.splits(tmp_path / OUT[format]))
    training = readers.read_splits(tmp_path / OUT[format]).training
    assert sorted(training.image(i)[0, 0, 0] for i in range(len(training))) == [0, 99]


@pytest.mark.parametrize("format", OUT)
def test_nothing_is_replaced_unasked(tmp_path, format):
    data = random_dataset("boxes")
    files = writers.write(data, tmp_path / OUT[format], format=format).files
    for file in files[:-1]:
        file.unlink()
    with pytest.raises(FileExistsError, match="overwrite=True"):
        writers.write(data, tmp_path / OUT[format], format=format)
    assert [file.exists() for file in files].count(True) == 1
    writers.write(data, tmp_path / OUT[format], format=format, overwrite=True)
    with pytest.raises(ValueError, match="is an input"):
        writers.convert(tmp_path / OUT[format], tmp_path / OUT[format], format=format, overwrite=True)


def test_labelme_files_go_beside_images_that_are_in_the_folder(tmp_path):
    images = readers.find_images(write(tmp_path, {"day/a.jpg": None}))
    data = Annotations.from_objects([Objects(points=[[1, 2]], width=80, height=40)], images=images)
    assert writers.write(data, tmp_path, format="labelme").files == [tmp_path / "day/a.json"]
    assert json.loads((tmp_path / "day/a.json").read_text())["imagePath"] == "a.jpg"


@pytest.mark.parametrize(
    ("name", "format"),
    [("a.xml", None), ("a", None), ("a.json", "csv"), ("a.txt", "coco"), ("a.json", "yolo"), ("a", "voc")],
)
def test_a_name_that_does_not_fit_is_refused(tmp_path, name, format):
    with pytest.raises(ValueError, match="format"):
        writers.write(random_dataset("boxes"), tmp_path / name, format=format)
    assert not list(tmp_path.iterdir())


def test_the_command(run, tmp_path):
    write(tmp_path / "in", {"a.json": coco(None, {"text": "hi"}), "a.jpg": None})
    done = run("convert", "in", "--format", "yolo", "--out", "out")
    assert "1 object" in done.out and "1 values of 'texts'" in done.err
    assert "--overwrite" in run("convert", "in", "--format", "yolo", "--out", "out", fails=True).err


def photos(folder, *names):
    """A YOLO dataset without settings, whose images all differ."""
    for level, name in enumerate(names):
        write(folder, {f"{name}.txt": ROW})
        Image.new("L", (80, 40), 20 * level).save(folder / f"{name}.png")
    return folder


@pytest.mark.parametrize("format", OUT)
def test_a_dataset_that_was_read_whole_keeps_its_test_split_out_of_training(tmp_path, format):
    data = readers.read(photos(tmp_path / "in", "day/a", "test/b"))
    writers.write(data, tmp_path / OUT[format], format=format)
    assert [path.stem for path in readers.read_splits(tmp_path / OUT[format]).training.image_paths] == ["a"]


def test_yolo_never_validates_on_its_training_images(tmp_path):
    source = photos(tmp_path / "in", *"abcde", "test/f")
    written = writers.convert(source, tmp_path / "plain", format="yolo")
    settings = yaml.safe_load((tmp_path / "plain/data.yaml").read_text())
    assert ("train" in settings, "val" in settings, "--hold-out" in written.notes[0]) == (True, False, True)

    assert not writers.convert(source, tmp_path / "out", format="yolo", hold_out=0.4).notes
    counts = {name: len(readers.read(tmp_path / "out", split=name)) for name in readers.splits(tmp_path / "out")}
    assert counts == {"train": 3, "val": 2, "test": 1}
    with pytest.raises(ValueError, match="already"):
        writers.convert(tmp_path / "out", tmp_path / "again", format="yolo", hold_out=0.4)


def test_poses_get_a_table_for_each_split_in_a_folder(tmp_path):
    data = random_dataset("keypoints")
    writers.write(data, tmp_path, format="csv", splits=["train", "train", "test"])
    assert [len(readers.read(tmp_path, split=name)) for name in ("train", "test")] == [2, 1]
    assert len(readers.read_splits(tmp_path).training) == 2
