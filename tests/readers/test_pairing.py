"""Which files are a split's, and which image is an annotation's. Nothing stands in for what is absent."""

import json

import pytest

from pix2seq_tok import readers
from tests.readers.support import ROW, VOC, YAML, coco, labelme, read, write, yolo


def pair(folder, stem="a"):
    return {f"images/{folder}/{stem}.jpg": None, f"labels/{folder}/{stem}.txt": ROW}


def names(found, root):
    return [path.relative_to(root).as_posix() for path in found.image_paths]


def coco_of(*files):
    images = [{"id": i + 1, "file_name": name, "width": 80, "height": 40} for i, name in enumerate(files)]
    return json.dumps(json.loads(coco()) | {"images": images})


@pytest.mark.parametrize("val", ["other/images", "/mnt/other/images", "../other/images", "x/images/train", "val.txt"])
def test_an_absent_split_is_counted_or_refused(tmp_path, val):
    found = read(tmp_path, yolo(settings=f"{YAML}val: {val}"))
    assert (len(found), found.left_out) == (1, {"split folders that are not there": 1})
    assert readers.splits(tmp_path) == ["train"]
    with pytest.raises(ValueError, match=f"its val is {val}, which is not there"):
        readers.read(tmp_path, split="val")


def test_paths_of_roboflows_download(tmp_path):
    files = {"data.yaml": "names: [a]\ntest: ../test/images\ntrain: Set-2/train/images\nval: Set-2/valid/images"}
    for folder in ("train", "valid", "test"):
        files |= {f"{folder}/images/a.jpg": None, f"{folder}/labels/a.txt": ROW}
    assert read(tmp_path, files).image_ids == ["train/images/a", "valid/images/a", "test/images/a"]


def test_subsets_of_any_name(tmp_path):
    files = {"data.yaml": "names: [a]\nnight shift: night shift.txt\nValidation: Validation.txt\npath: ."}
    for subset in ("night shift", "Validation"):
        files |= pair(subset) | {f"{subset}.txt": f"data/images/{subset}/a.jpg"}
    assert read(tmp_path, files).left_out == {}
    assert readers.splits(tmp_path) == ["val", "night shift"]
    for split, folder in (("val", "Validation"), ("night shift", "night shift")):
        found = readers.read(tmp_path, split=split)
        assert (names(found, tmp_path), found.left_out) == ([f"images/{folder}/a.jpg"], {})


def test_coco_subsets_of_any_name(tmp_path):
    files = {f"annotations/instances_{name}.json": coco() for name in ("my_set", "Train")}
    found = read(tmp_path, files | {"images/my_set/a.jpg": None, "images/Train/a.jpg": None})
    assert names(found, tmp_path) == ["images/Train/a.jpg", "images/my_set/a.jpg"]
    assert readers.splits(tmp_path) == ["my_set", "train"]
    assert names(readers.read(tmp_path, split="my_set"), tmp_path) == ["images/my_set/a.jpg"]


@pytest.mark.parametrize(("suffix", "text"), [("xml", VOC), ("json", labelme()), ("txt", ROW)])
def test_a_file_called_test_is_in_its_folders_split(tmp_path, suffix, text):
    files = {f"{stem}.{end}": c for stem in ("train/test", "test/b") for end, c in ((suffix, text), ("jpg", None))}
    assert names(read(tmp_path, files, split="train"), tmp_path) == ["train/test.jpg"]
    assert readers.splits(tmp_path) == ["test", "train"]


def test_the_name_of_a_dataset_is_no_split(tmp_path):
    assert readers.splits(write(tmp_path / "test_rig", {"a.xml": VOC})) == []


@pytest.mark.parametrize("split", ["train2", "train_old", "pretrain"])
def test_a_split_is_named_in_full(tmp_path, split):
    voc = {"Annotations/a.xml": VOC, "ImageSets/Main/train.txt": "a", "ImageSets/Main/cat_train.txt": "a 1"}
    for name, files in {"yolo": yolo(), "voc": voc, "coco": {"train.json": coco()}}.items():
        with pytest.raises(ValueError, match=r"no split .* It has: train\."):
            read(tmp_path / name, files, split=split)


@pytest.mark.parametrize("pictures", ["p/train", "p/images/train", "p/train/images", "p"])
@pytest.mark.parametrize("settings", [{}, {"set/data.yaml": YAML}])
def test_yolo_images_elsewhere_keep_their_backgrounds(tmp_path, pictures, settings):
    write(tmp_path, settings | {"set/labels/train/a.txt": ROW, f"{pictures}/a.jpg": None, f"{pictures}/b.jpg": None})
    found = readers.read(tmp_path / "set", images=tmp_path / "p")
    assert (found.image_ids, list(map(len, found)), found.left_out) == (["a", "b"], [1, 0], {})


def test_a_list_whose_images_are_elsewhere(tmp_path):
    files = {"set/data.yaml": "names: [a]\ntrain: t.txt", "set/t.txt": "data/images/t/a.jpg", "set/labels/t/a.txt": ROW}
    found = readers.read(write(tmp_path, files | {"p/a.jpg": None}) / "set", images=tmp_path / "p")
    assert (list(map(len, found)), found.left_out) == ([1], {})


def test_one_image_is_not_given_two_splits_labels(tmp_path):
    write(tmp_path, {"set/labels/train/a.txt": ROW, "set/labels/val/a.txt": ROW, "p/a.jpg": None})
    with pytest.raises(ValueError, match="both fit"):
        readers.read(tmp_path / "set", images=tmp_path / "p")
    assert len(readers.read(tmp_path / "set", images=tmp_path / "p", split="val")) == 1


@pytest.mark.parametrize(
    ("written", "files", "there"),
    [
        (["a.jpg", "left/a.jpg"], ["a.jpg"], [True, False]),
        (["left/a.jpg", "right/a.jpg"], ["a.jpg"], [False, False]),
        (["left/a.jpg", "left/b.jpg"], ["left/a.jpg", "b.jpg"], [True, False]),
        (["a.jpg", "b.jpg"], ["val/a.jpg", "images/a.jpg", "images/b.jpg"], [True, False]),
        (["D:/x/left/a.jpg", "D:/x/right/a.jpg"], ["left/a.jpg", "right/a.jpg"], [True, True]),
    ],
)
def test_a_namesake_is_not_the_image(tmp_path, written, files, there):
    found = read(tmp_path, {"val.json": coco_of(*written)} | dict.fromkeys(files))
    assert [path.exists() for path in found.image_paths] == there


@pytest.mark.parametrize(("suffix", "text"), [("xml", VOC), ("json", labelme())])
def test_a_copied_annotation_file_does_not_take_the_originals_image(tmp_path, suffix, text):
    found = read(tmp_path, {f"{stem}.{suffix}": text for stem in "abc"} | {"a.jpg": None, "b.jpg": None})
    assert names(found, tmp_path) == ["a.jpg", "b.jpg", "c.jpg"]


def test_an_absent_photo_is_not_replaced_by_its_mask(tmp_path):
    files = {"a.xml": VOC, "b.xml": VOC.replace("a.jpg", "b.jpg"), "a.jpg": None, "a.png": None, "b.png": None}
    assert names(read(tmp_path, files), tmp_path) == ["a.jpg", "b.jpg"]


def test_a_log_is_no_dataset(tmp_path):
    found = read(tmp_path, {"a.json": coco(), "log.json": '{"images": []}\n{"images": []}'})
    assert (len(found), found.left_out) == (1, {"JSON files that are not annotations": 1})


def test_labels_that_were_not_found_are_reported(tmp_path):
    with pytest.warns(UserWarning, match="1 images and no objects"):
        found = read(tmp_path, {"data.yaml": YAML, "images/train/a.jpg": None, "txt/train/a.txt": ROW})
    assert found.left_out == {"label files in no split": 1}
    with pytest.warns(UserWarning, match="no objects"):
        assert readers.read(tmp_path / "data.yaml").left_out == {"images' labels, as no image has an object": 1}


def test_a_split_without_label_files_is_reported(tmp_path):
    found = read(tmp_path, yolo(settings=YAML + "val: images/val") | {"images/val/b.jpg": None})
    assert found.left_out == {"labels of image folders that have no label file": 1}


def test_other_annotation_files_are_counted(tmp_path):
    files = {"a.json": coco(), "old/a.json": coco(), "cut.json": "", "voc/a.xml": VOC, "labels/a.txt": ROW}
    assert read(tmp_path, files).left_out == {
        "COCO files in deeper folders": 1,
        "JSON files that are not annotations": 1,
        "files in another format (Pascal VOC)": 1,
        "files in another format (YOLO)": 1,
    }


def test_lists_of_classes_that_disagree(tmp_path):
    with pytest.raises(ValueError, match="name the classes differently"):
        read(tmp_path, pair("a") | pair("b") | {"labels/a/classes.txt": "x\ny", "labels/b/classes.txt": "y\nx"})


def test_the_files_that_were_read_are_known(tmp_path):
    files = {"x.data": "train=t.txt\nnames=x.names", "x.names": "a", "t.txt": "a.jpg", "a.txt": ROW}
    assert {path.name for path in read(tmp_path, files | {"a.jpg": None}).source_files} == files.keys()


def test_a_link_back_up_is_not_followed(tmp_path):
    (write(tmp_path, yolo()) / "images/train/up").symlink_to(tmp_path)
    assert len(readers.read(tmp_path)) == 1
