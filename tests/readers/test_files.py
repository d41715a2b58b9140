"""One small dataset in each format: clean, as people save it, and broken."""

import base64

import numpy as np
import pytest
from PIL import Image

from pix2seq_tok import readers
from tests.readers.support import BOX, ROW, VOC, YAML, coco, labelme, read, yolo

KITTI = "Car 0.0 0 1.2 10 5 30 25 1.5 1.6 4.1 2.0 1.7 9.0 1.4\n"
SAME = {
    "coco": {"a.json": coco(), "a.jpg": None},
    "coco strings": {
        "a.json": coco({"id": "1", "width": "80", "height": 40.0}, {"category_id": "7", "bbox": ["10", "5", 20, 20]}),
        "a.jpg": None,
    },
    "coco named ids": {"a.json": coco({"id": "x"}, {"image_id": "x", "iscrowd": 0}), "a.jpg": None},
    **{
        f"coco iscrowd {flag!r}": {"a.json": coco(None, {"iscrowd": flag}), "a.jpg": None}
        for flag in (0.0, "0", False, "false")
    },
    "coco no size": {"a.json": coco({"width": 0, "height": None}), "images/a.jpg": None},
    "coco windows": {"annotations/A.JSON": coco({"file_name": "C:\\old\\ä.jpg"}), "images/ä.JPG": None},
    "coco outline alone": {"a.json": coco(None, {"bbox": [], "segmentation": [10, 5, 30, 5, 30, 25]}), "a.jpg": None},
    "coco dragged backwards": {"a.json": coco(None, {"bbox": [30, 25, -20, -20]}), "a.jpg": None},
    "coco by address": {"v.json": coco({"file_name": None, "coco_url": "https://x.test/s/a.jpg"}), "s/a.jpg": None},
    "coco beside results": {"a.json": coco(), "results.json": '[{"image_id": 1}]', "a.jpg": None},
    "coco beside settings": {"a.json": coco(), "run.json": '{"}": 1, "log": {"images": []}}', "a.jpg": None},
    "coco after braces": {"a.json": '{"info": {"note": "{", "images": []},' + coco()[1:], "a.jpg": None},
    "voc converted image": {"a.xml": VOC, "a.png": None},
    "yolo one image": yolo(settings="train: [images/train/a.jpg]\nnames: [chat é]"),
    "coco label studio": {
        "result.json": coco({"file_name": "../../media/upload/3/a.jpg"}, {"ignore": 0, "segmentation": []}),
        "images/a.jpg": None,
    },
    "voc with a mask": {"a.xml": VOC, "a.jpg": None, "a.png": "not the photo"},
    "voc nested": {"Annotations/x/y/a.xml": VOC, "JPEGImages/x/y/a.jpg": None},
    "voc": {"Annotations/a.xml": VOC, "JPEGImages/a.jpg": None},
    "voc any case": {"VOCdevkit/VOC2007/annotations/a.XML": VOC, "VOCdevkit/VOC2007/jpegimages/a.JPG": None},
    "voc stale name": {"b.xml": VOC, "b.jpg": None},
    "voc no size": {"a.xml": VOC.replace(">80<", ">0<").replace(">10<", "> 10.0 <"), "a.jpg": None},
    "yolo": yolo(),
    "yolo untidy": yolo("\n0.0\t0.25  0.375 0.25 5e-1 \n\n", "path: /gone\ntrain: images\\train\nnames:\n  0: chat é"),
    "yolo roboflow": {
        "data.yaml": "val: ../valid/images\nnc: 1\nnames: ['chat é']",
        "valid/labels/a.TXT": ROW,
        "valid/images/a.JPG": None,
    },
    "yolo bare": {"classes.txt": "chat é\n", "a.txt": ROW, "a.jpg": None},
    "yolo dragged backwards": yolo("0 0.25 0.375 -0.25 -0.5"),
    "yolo from a notebook": yolo(settings="train: /content/set-1/images/train\nnames: [chat é]"),
    "yolo beside a model": yolo() | {"net.yaml": "nc: 3\nbackbone: []", "args.yaml": "epochs: 3"},
    "yolo label studio": {"classes.txt": "chat é", "notes.json": "{}", "images/a.jpg": None, "labels/a.txt": ROW},
    "yolo labelimg": {"labels/val/classes.txt": "chat é", "labels/val/a.txt": ROW, "images/val/a.jpg": None},
    "yolo roboflow darknet": {"train/_darknet.labels": "chat é", "train/a.txt": ROW, "train/a.jpg": None},
    "yolo named classes": {"x.names": "chat é", "images/classes.jpg": None, "labels/classes.txt": ROW},
    "darknet": {
        "cfg/x.data": "classes= 1\n# train = old.txt\nvalid  = /home/x/list.txt\nnames = data/x.names",
        "cfg/x.names": "chat é",
        "cfg/list.txt": "../JPEGImages/a.jpg",
        "JPEGImages/a.jpg": None,
        "labels/a.txt": ROW,
    },
    "yolo outline": yolo("0 0.125 0.125 0.375 0.125 0.375 0.625"),
    "labelme": {"a.json": labelme(), "a.jpg": None},
    "labelme stale": {"a.json": labelme(imagePath="..\\old\\a.jpg", imageWidth=None), "a.jpg": None},
}
SAVED = {
    "plain": str.encode,
    "old mac": lambda text: text.replace("\n", "\r").encode(),
    "windows": lambda text: ("\n" + text + "\n\n").replace("\n", "\r\n").lstrip().encode("utf-8-sig"),
}


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("name", SAME)
def test_every_spelling_reads_the_same(tmp_path, name, saved):
    found = read(tmp_path, SAME[name], SAVED[saved])
    assert (len(found), found.class_names, found.left_out) == (1, ["chat é"], {})
    assert (found[0].boxes.tolist(), found[0].labels.tolist()) == (BOX, [0])
    assert found.image(0).shape == (found[0].height, found[0].width, 3) == (40, 80, 3)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.json": coco()[:-9]}, "a.json: .*truncated"),
        ({"a.json": coco(None, {"image_id": 2})}, "a.json: annotation 9 .* does not list its image_id 2"),
        ({"a.json": coco(None, {"category_id": 2})}, "does not list its category_id 2"),
        ({"a.json": coco(None, {"bbox": [1, 2, 3]})}, "annotation 9 .* has 3 numbers"),
        ({"a.json": coco(None, {"bbox": [1, 2, "inf", 4]})}, "needs finite numbers"),
        ({"a.json": coco(info="deep").replace('"deep"', "[" * 10**5 + "]" * 10**5)}, "nested too deeply"),
        ({"a.json": "{"}, "found no annotations .*a.json: .*truncated"),
        ({"a.json": coco(None, {"keypoints": [1, 2]})}, "not x, y, visibility triples"),
        ({"a.json": coco(None, {"segmentation": [[1, 2, 3, 4, 5, 6, 7]]})}, "not pairs"),
        ({"a.json": coco({"width": 0})}, "a.jpg is needed for its size"),
        ({"a.json": coco(), "b.json": coco()}, "not one a split: a.json, b.json"),
        ({"a.json": coco(), "a.xml": VOC}, "more than one format"),
        ({"a.json": coco({"file_name": "a"}), "a.jpg": None, "a.png": None}, "could be a.jpg or a.png"),
        ({"a.xml": VOC.replace(">30<", ">3<")}, "a.xml: object 0: .* inverted"),
        ({"a.xml": VOC.replace(">30<", ">nan<")}, "<xmax> is 'nan'"),
        ({"a.xml": VOC[:-5]}, "a.xml: it is not well-formed"),
        (yolo("1 .5 .5 .1 .1"), "a.txt, line 1: the class 1 is not"),
        (yolo(ROW + "0 .5 .5 .1 .1 .9"), "line 2: .* confidence column"),
        (yolo("0 40 20 10 10"), "look like pixels"),
        (yolo(settings=YAML + "kpt_shape: [2, 3]"), "kpt_shape makes that 11"),
        (yolo(settings=YAML + "kpt_shape: [2, 3]\nflip_idx: [1, 1]"), "mirror twin"),
        ({"notes.txt": "hello"}, "found no annotations.*Export the labels as COCO"),
        ({"image_2/a.jpg": None, "label_2/a.txt": KITTI}, "label_2/a.txt .* KITTI"),
        (yolo(KITTI), "a.txt .* KITTI"),
        ({"data.yaml": YAML, "images/train/a.jpg": None, "gt/a.txt": "1,1,10,5,20,20,1,1,1"}, "MOTChallenge"),
        ({"data.yaml": YAML, "images/train/a.jpg": None, "ann/a.mat": "?"}, "no YOLO label file.*a.mat"),
        ({"data.yaml": YAML, "images/train/a.jpg": None, "masks/a.png": None}, "no YOLO label file.*a.png"),
        ({"a.json": '[{"image": "a.jpg", "annotations": [{"coordinates": {}}]}]'}, "Create ML"),
        ({"a.json": '[{"image": "a.jpg", "label": [{"original_width": 80}]}]'}, 'JSON-MIN. Export .* "JSON"'),
        ({"a.json": coco(annotations=[{"image_id": 1, "segments_info": []}])}, "panoptic"),
        ({"roofs.shp": ""}, "ogr2ogr"),
    ],
)
def test_a_fault_is_named(tmp_path, files, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, files)


@pytest.mark.parametrize("name", ["coco", "labelme", "yolo"])
def test_utf_16_is_refused_and_not_passed_over(tmp_path, name):
    with pytest.raises(ValueError, match="Save it as UTF-8"):
        read(tmp_path, SAME[name], lambda text: text.encode("utf-8" if text == ROW else "utf-16"))


@pytest.mark.parametrize("suffix", ["avif", "jp2", "mpo", "webp"])
def test_further_kinds_of_image_file(tmp_path, suffix):
    Image.new("RGB", (80, 40), "white").save(tmp_path / f"a.{suffix}")
    assert read(tmp_path, {"a.txt": ROW}).image(0).shape == (40, 80, 3)


def test_images_without_objects_stay(tmp_path):
    found = read(tmp_path, yolo() | {"images/train/b.jpg": None, "labels/train/b.txt": "", "images/train/c.jpg": None})
    assert [objects.boxes.shape for objects in found] == [(1, 4), (0, 4), (0, 4)]


def test_labels_without_an_image_are_counted(tmp_path):
    assert read(tmp_path, yolo() | {"labels/train/b.txt": ROW}).left_out == {"label files without an image": 1}


def test_labels_are_contiguous_and_the_ids_are_kept(tmp_path):
    categories = [{"id": 2**40, "name": "big"}, {"id": 0, "name": "zero"}, {"id": 7, "name": "seven"}]
    found = read(tmp_path, {"a.json": coco({"id": 2**33}, {"image_id": 2**33}, categories=categories)})
    assert (found.category_ids, found.class_names) == ([0, 7, 2**40], ["zero", "seven", "big"])
    assert (found.image_ids, found[0].labels.tolist()) == ([2**33], [1])


def test_a_label_means_the_same_in_each_split(tmp_path):
    files = {"train/a.xml": VOC.replace("chat é", "ant"), "val/a.xml": VOC}
    assert read(tmp_path, files, split="val")[0].labels.tolist() == [1]
    assert readers.read(tmp_path).image_ids == ["train/a", "val/a"]


def test_yolo_joints(tmp_path):
    found = read(tmp_path, yolo(ROW.strip() + " .5 .25 2 0 0 0", YAML + "kpt_shape: [2, 3]\nflip_idx: [1, 0]"))
    assert (found[0].keypoints[0, 0].tolist(), found[0].visibility.tolist()) == ([40, 10], [[2, 0]])
    assert found.skeleton.flip_pairs == ((0, 1),)


def test_a_yaml_runs_nothing(tmp_path):
    mark = tmp_path / "ran"
    script = f"download: touch {mark}\nother: !!python/object/apply:os.mkdir ['{mark}']\n"
    assert len(read(tmp_path, yolo(settings=YAML + script))) == 1
    assert not mark.exists()


def test_an_xml_entity_is_refused(tmp_path):
    declared = f'<!DOCTYPE a [<!ENTITY e SYSTEM "{(tmp_path / "name.dat").as_uri()}">]>'
    with pytest.raises(ValueError, match="never resolved"):
        read(tmp_path, {"name.dat": "dog", "a.xml": declared + VOC.replace("chat é", "&e;")})


@pytest.mark.parametrize(
    ("pixel", "dtype", "rgb"),
    [(9, np.uint8, [9, 9, 9]), ((1, 2, 3, 255), np.uint8, [1, 2, 3]), (13107, np.uint16, [0.2, 0.2, 0.2])],
)
def test_kinds_of_image(tmp_path, pixel, dtype, rgb):
    Image.fromarray(np.full((40, 80, *np.shape(pixel)), pixel, dtype)).save(tmp_path / "a.png")
    np.testing.assert_allclose(read(tmp_path, {"a.xml": VOC}).image(0)[0, 0], rgb, rtol=1e-6)


def test_exif_turns_the_image_and_its_size(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (40, 80)).save(tmp_path / "a.jpg", exif=exif)
    found = read(tmp_path, {"a.xml": VOC.replace(">80<", ">0<")})
    assert (found[0].width, found.image(0).shape) == (80, (40, 80, 3))
    with pytest.raises(ValueError, match="a.jpg is 80x40 once turned .* says 40x80"):
        read(tmp_path, {"a.xml": VOC.replace("80</width><height>40", "40</width><height>80")}).image(0)


def test_an_image_inside_a_labelme_file(tmp_path):
    Image.new("RGB", (80, 40), "red").save(tmp_path / "picture.png")
    inside = base64.b64encode((tmp_path / "picture.png").read_bytes()).decode()
    found = read(tmp_path, {"a.json": labelme(imageData=inside, imageWidth=None)})
    assert found.image(0)[0, 0].tolist() == [255, 0, 0]


def test_changing_what_was_read_changes_no_later_read(tmp_path):
    found = read(tmp_path, SAME["coco"])
    found[0].boxes[:] = 0
    assert found[0].boxes.tolist() == BOX
