"""CVAT's XML, Label Studio's JSON, DOTA's text, CSV tables and QuPath's GeoJSON."""

import base64
import io
import json
import math

import numpy as np
import pytest
from PIL import Image

from pix2seq_tok import readers
from tests.readers.support import BOX, labelme, read

TILTED = [47.5, 17, 30, 15, math.atan2(3, 4)]  # its corners are (40, 2), (64, 20), (55, 32) and (31, 14)
DEGREES = math.degrees(TILTED[4])
CVAT_BOX = '<box label="cat" occluded="0" xtl="10" ytl="5" xbr="30" ybr="25" {}/>'
DOTA_ROW = "40 2 64 20 55 32 31 14 small-ship 1\n"


def cvat(*shapes, meta="", images=None):
    images = images or f'<image id="0" name="a.jpg" width="80" height="40">{"".join(shapes)}</image>'
    return {"annotations.xml": f"<annotations><version>1.1</version>{meta}{images}</annotations>", "images/a.jpg": None}


def region(kind, value, **more):
    return {"type": kind, "to_name": "image", "original_width": 80, "original_height": 40, "value": value, **more}


def task(*regions, image="/data/upload/3/0a1b2c3d-a.jpg", **more):
    return {"id": 1, "annotations": [{"result": regions}], "data": {"image": image}, **more}


def label_studio(*tasks):
    return {"export.json": json.dumps(tasks), "a.jpg": None}


RECTANGLE = region("rectanglelabels", {"x": 12.5, "y": 12.5, "width": 25, "height": 50, "rectanglelabels": ["cat"]})
TILTED_REGION = region("rectangle", {"x": 50, "y": 5, "width": 37.5, "height": 37.5, "rotation": DEGREES})


@pytest.mark.parametrize(
    "files",
    [
        cvat(CVAT_BOX.format("")),
        label_studio(task(RECTANGLE)),
        label_studio(task(RECTANGLE, image="/data/local-files/?d=old%20photos/a.jpg")),
        label_studio(task(RECTANGLE, image="s3://bucket/set/a.jpg?token=1")),
        {"a.jpg": None, "t.csv": "image_path,xmin,ymin,xmax,ymax,label\na.jpg,10,5,30,25,cat"},
        {"images/a.jpg": None, "t.csv": "filename,width,height,class,xmin,ymin,xmax,ymax\na.jpg,80,40,cat,10,5,30,25"},
        {"a.jpg": None, "t.csv": "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name\ncat,10,5,20,20,a.jpg"},
        {"a.jpg": None, "t.csv": "ImageID,LabelName,XMin,XMax,YMin,YMax\na,cat,0.125,0.375,0.125,0.625"},
        {"a.jpg": None, "t.csv": "file,width,height,x0,y0,x1,y1,label\na.jpg,80,40,10,5,30,25,cat"},
        {"a.jpg": None, "t.csv": "frame,xmin,xmax,ymin,ymax,class,class_name\na.jpg,10,30,5,25,0,cat"},
        label_studio(task(RECTANGLE | {"original_width": None, "original_height": None})),
        label_studio(task(RECTANGLE | {"original_width": 640, "original_height": 480})),  # pasted from another task
        {"a.jpg": None, "a.json": labelme().replace("chat é", "cat ")},
        {"a.jpg": None, "t.tsv": "image\tclass\tcx\tcy\twidth\theight\na.jpg\tcat\t20\t15\t20\t20"},
        {
            "a.jpg": None,
            "t.csv": "\ufeffMy cats;;\r\n\r\nFile; X; Y; W; H; Label\r\na.jpg; 10,0; 5; 20; 20; cat\r\n;;;",
        },
    ],
)
def test_one_box_in_each_spelling(tmp_path, files):
    found = read(tmp_path, files)
    assert (found.class_names, found[0].boxes.tolist(), found.left_out) == (["cat"], BOX, {})
    assert found.image(0).shape == (40, 80, 3)


@pytest.mark.parametrize(
    "files",
    [
        cvat(f'<box label="a" xtl="32.5" ytl="9.5" xbr="62.5" ybr="24.5" rotation="{DEGREES}"/>'),
        label_studio(task(TILTED_REGION)),
        {"images/a.jpg": None, "labelTxt/a.txt": "imagesource:GF\ngsd:0.8\n" + DOTA_ROW},
        {"data.yaml": "train: train/images\nnames: [a]", "train/images/a.jpg": None, "train/labelTxt/a.txt": DOTA_ROW},
        {"images/val/a.jpg": None, "labels/val_original/a.txt": DOTA_ROW},
        label_studio(task(TILTED_REGION | {"original_width": 1, "original_height": 1})),
        {"a.jpg": None, "t.csv": "path,x1,y1,x2,y2,x3,y3,x4,y4,label\na.jpg,40,2,64,20,55,32,31,14,plate"},
        {"a.jpg": None, "t.csv": "path,x0,y0,x1,y1,x2,y2,x3,y3\na.jpg,0.5,0.05,0.8,0.5,0.6875,0.8,0.3875,0.35"},
        {"images/a.jpg": None, "labelTxt/a.txt": DOTA_ROW.replace(" ", ", ")},
        {"a.jpg": None, "t.csv": f"image,cx,cy,w,h,angle_degrees\na.jpg,47.5,17,30,15,{DEGREES}"},
    ],
)
def test_one_rotated_box_in_each_format(tmp_path, files):
    found = read(tmp_path, files)
    np.testing.assert_allclose(found[0].rotated_boxes, [TILTED])
    np.testing.assert_allclose(found[0].boxes, [[31, 2, 64, 32]])


def test_dota_keeps_quads_difficult_objects_and_empty_images(tmp_path):
    files = {"images/a.jpg": None, "labelTxt/a.txt": DOTA_ROW, "images/b.jpg": None, "labelTxt/b.txt": ""}
    found = read(tmp_path, files)
    assert (found.class_names, list(map(len, found))) == (["small-ship"], [1, 0])
    assert (found[0].polygons[0][0][1].tolist(), found.ground_truth[0].difficult.tolist()) == ([64, 20], [True])


def test_a_fraction_after_the_class_of_dota_is_a_score(tmp_path):
    found = read(tmp_path, {"images/a.jpg": None, "labelTxt/a.txt": DOTA_ROW.replace(" 1\n", " 0.75")})
    assert (found.class_names, found[0].scores.tolist()) == (["small-ship"], [0.75])


def test_fractions_may_reach_out_of_the_image(tmp_path):
    found = read(tmp_path, {"a.jpg": None, "t.csv": "image,cx,cy,w,h\na.jpg,1,0.5,0.25,0.5"})
    assert found[0].boxes.tolist() == [[70, 10, 90, 30]]


@pytest.mark.parametrize("cells", ["1,125;2,5;30;25", "1.125;2.500;30.000;25.000", "1,1250;2.5;30;25"])
def test_three_decimals_are_not_taken_for_thousands(tmp_path, cells):
    found = read(tmp_path, {"a.jpg": None, "t.csv": f"image;xmin;ymin;xmax;ymax\na.jpg;{cells}"})
    assert found[0].boxes.tolist() == [[1.125, 2.5, 30, 25]]


def test_the_attribute_text_of_cvat_is_the_objects_text(tmp_path):
    word = '<polygon label="word" points="0,0;4,0;4,4"><attribute name="text">Stop</attribute></polygon>'
    assert read(tmp_path, cvat(word))[0].texts == ["Stop"]


def test_names_that_look_the_same_are_one_class(tmp_path):
    names = ["thé vert", "the\u0301 vert", "thé\xa0vert", "Thé vert"]
    meta = f"<meta><job><labels><label><name>{names[0]}</name></label></labels></job></meta>"
    found = read(tmp_path, cvat(*(CVAT_BOX.format("").replace("cat", name) for name in names), meta=meta))
    assert (found.class_names, found[0].labels.tolist()) == (["thé vert", "Thé vert"], [0, 0, 0, 1])


def test_every_shape_of_cvat(tmp_path):
    labels = "".join(f"<label><name>{name}</name></label>" for name in ("unused", "cat"))
    files = cvat(
        '<polygon label="cat" points="0,0;4,0;4,4" group_id="1"><attribute name="coat">red</attribute></polygon>',
        '<polygon label="cat" points="10,0;14,0;14,4" group_id="1"/>',
        '<polyline label="lane" occluded="1" points="1,2;3,9"/>',
        '<ellipse label="cat" cx="40" cy="20" rx="10" ry="5" rotation="90"/>',
        '<mask label="cat" rle="1, 3, 2" left="5" top="7" width="3" height="2"/>',
        '<points label="cat" points="1,1;2,2"/><tag label="day"/><cuboid label="cat"/>',
        meta=f"<meta><job><labels>{labels}</labels></job></meta>",
    )
    found = read(tmp_path, files, masks="polygons")
    assert found.class_names == ["unused", "cat", "lane"]
    assert found[0].boxes.tolist() == [[0, 0, 14, 4], [1, 2, 3, 9], [35, 10, 45, 30], [5, 7, 8, 9]]
    assert found.column("polygons").areas() == pytest.approx([16, 0, 50 * math.pi, 3], rel=0.01)
    assert sorted(ring.min(axis=0).tolist() for ring in found[0].polygons[3]) == [[5, 8], [6, 7]]
    assert (found[0].coat.tolist(), found[0].occluded.tolist()) == ([1, 0, 0, 0], [0, 1, 0, 0])
    assert found.left_out == {"point shapes": 2, "tags of whole images": 1, "cuboid shapes": 1}


def test_a_skeleton_of_cvat(tmp_path):
    svg = '<line data-node-from="1" data-node-to="3"/>'
    svg += '<circle data-node-id="1" data-label-name="nose"/><circle data-node-id="3" data-label-name="tail"/>'
    labels = f"<label><name>cat</name><svg>{svg.replace('<', '&lt;')}</svg></label>"
    labels += "".join(f"<label><name>{name}</name><parent>cat</parent></label>" for name in ("nose", "paw", "tail"))
    joints = '<points label="tail" occluded="1" points="20,9"/><points label="nose" points="12,8"/>'
    joints += '<points label="paw" outside="1" points="3,3"/>'
    files = cvat(
        f'<skeleton label="cat" group_id="2">{joints}</skeleton>',
        CVAT_BOX.format('group_id="2"'),
        meta=f"<meta><task><labels>{labels}</labels></task></meta>",
    )
    found = read(tmp_path, files)
    assert (found.class_names, found.skeleton.names, found.skeleton.limbs) == (
        ["cat"],
        ("nose", "paw", "tail"),
        ((0, 2),),
    )
    assert (found[0].boxes.tolist(), found[0].visibility.tolist()) == (BOX, [[2, 0, 1]])


SUBSETS = "".join(f'<image name="a.jpg" subset="{name}">{CVAT_BOX.format("")}</image>' for name in ("Train", "Test"))


@pytest.mark.parametrize(
    "files",
    [
        cvat(images=SUBSETS),
        {"t.csv": "image,xmin,ymin,xmax,ymax,split\na.jpg,1,1,5,5,Train\na.jpg,1,1,5,5,Test"},
    ],
)
def test_splits_inside_one_file(tmp_path, files):
    found = read(tmp_path, files | {"images/Train/a.jpg": None, "images/Test/a.jpg": None}, split="train")
    assert (found.image_paths, readers.splits(tmp_path)) == ([tmp_path / "images/Train/a.jpg"], ["test", "train"])


def brush(mask):
    """One run for each channel of each pixel."""
    runs = "".join(f"100{3:02b}{255 * int(value):08b}" for value in mask.ravel())
    bits = f"{4 * mask.size:032b}{7:05b}{'0001' * 4}{runs}"
    return [int(bits[start : start + 8].ljust(8, "0"), 2) for start in range(0, len(bits), 8)]


def test_every_shape_of_label_studio(tmp_path):
    mask = np.zeros((40, 80), bool)
    mask[3:6, 10:14] = True
    regions = [
        region("polygon", {"points": [[0, 0], [10, 0], [10, 20]]}, id="p"),
        region("labels", {"points": [], "labels": ["sign"]}, id="p"),
        region("textarea", {"text": ["Stop"]}, id="p"),
        region("choices", {"choices": ["red"]}, id="p", from_name="colour"),
        region("ellipselabels", {"x": 50, "y": 50, "radiusX": 10, "radiusY": 10, "ellipselabels": ["coin"]}),
        region("brushlabels", {"rle": brush(mask), "brushlabels": ["stain"]}),
        region("vectorlabels", {"vertices": [{"x": 0, "y": 0}, {"x": 50, "y": 50}], "vectorlabels": ["lane"]}),
        RECTANGLE | {"id": "r"},
        region("keypointlabels", {"x": 25, "y": 25, "keypointlabels": ["nose"]}, parentID="r"),
        {"type": "choices", "value": {"choices": ["night"]}},
    ]
    found = read(tmp_path, label_studio(task(*regions)), masks="polygons")
    objects = found[0]
    assert [found.class_names[label] for label in objects.labels] == ["sign", "coin", "stain", "lane", "cat"]
    assert objects.boxes.tolist() == [[0, 0, 8, 8], [32, 16, 48, 24], [10, 3, 14, 6], [0, 0, 40, 20], *BOX]
    assert (objects.texts[0], objects.colour[0], objects.keypoints[4].tolist()) == ("Stop", 1, [[20, 10]])
    assert (len(objects.polylines[3]), found.left_out) == (2, {"choices results": 1})


def test_a_bitmask_of_label_studio(tmp_path):
    picture = Image.new("RGBA", (80, 40))
    picture.paste("black", BOX[0])
    picture.save(png := io.BytesIO(), "PNG")
    value = {"imageDataURL": "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()}
    assert read(tmp_path, label_studio(task(region("bitmasklabels", value))))[0].boxes.tolist() == BOX


def test_without_its_image_a_task_has_the_size_that_most_regions_state(tmp_path):
    pasted = RECTANGLE | {"original_width": 640, "original_height": 480, "id": "p"}
    others = [RECTANGLE | {"value": RECTANGLE["value"] | {"y": y}} for y in (0, 50)]
    found = read(tmp_path, {"export.json": json.dumps([task(pasted, *others)])})
    assert (found.sizes.tolist(), found[0].boxes[:1].tolist()) == ([[80, 40]], BOX)


def test_only_submitted_annotations_of_label_studio_count(tmp_path):
    old, new = ({"result": result, "updated_at": day} for result, day in (([], "2024-01"), ([RECTANGLE], "2024-02")))
    skipped = task(image="b.jpg", annotations=[{"result": [], "was_cancelled": True}])
    tasks = task(annotations=[], predictions=[new], image="c.jpg"), skipped, task(annotations=[new, old])
    found = read(tmp_path, label_studio(*tasks))
    assert list(map(len, found)) == [1]
    assert found.left_out == {"tasks that nobody labelled": 2, "further annotations of one task": 1}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (cvat(images='<track id="0" label="cat"/>'), 'Export as "CVAT for images"'),
        (cvat('<mask label="cat" rle="1, 3" left="5" top="7" width="3" height="2"/>'), "do not add up"),
        (cvat('<polygon label="cat" points="1,2;3"/>'), "image a.jpg: the points of a <polygon>"),
        (label_studio(task(region("rectangle", {"x": 1}))), "task 1: .* lacks a coordinate"),
        (label_studio(task(region("brush", {"rle": [0, 1]}))), "not a mask of 80x40"),
        (label_studio(task(RECTANGLE, RECTANGLE | {"to_name": "other"})), "several images"),
        ({"a.jpg": None, "a.txt": DOTA_ROW + "1 2 3"}, "a.txt, line 2: it has 3 values"),
        ({"t.csv": "image,xmin,ymin,xmax,ymax\na.jpg,1,2,3,"}, "line 2: its ymax is ''"),
        ({"t.csv": "image;xmin;ymin;xmax;ymax\na.jpg;10;5,5;1.300;25"}, r"1\.300 in line 2 may have a thousands"),
        ({"t.tsv": "image\tx\ty\timage_width\na.jpg\t10\t5\t2,000"}, "2,000 in line 2 may have a thousands"),
        ({"t.csv": "image,x,y,w,h,angle\na.jpg,1,2,3,4,0.5"}, "angle_degrees"),
        ({"a.jpg": None, "t.csv": "image,x,y,w,h\na.jpg,20,15,20,20\na.jpg,70,30,20,20"}, "call them cx and cy"),
        ({"a.jpg": None, "t.csv": "image,x,y,w,h\na.jpg,0.75,0.5,0.5,0.25"}, "call them cx and cy"),
        (
            {"images/a.jpg": None, "labelTxt-v1.0/a.txt": DOTA_ROW, "labelTxt-v1.5/a.txt": DOTA_ROW},
            "both describe a.jpg",
        ),
        ({"t.csv": "image,x1,y1,x2,y2,x3,y3\na.jpg,1,2,3,4,5,6"}, "Name them in the first row"),
        ({"t.csv": "a.jpg,1,2,3,4,cat"}, "Name them in the first row"),
        (dict.fromkeys(["t.csv", "u.csv"], "image,x,y\na.jpg,5,5") | {"a.jpg": None}, "both describe a.jpg"),
    ],
)
def test_a_fault_is_named(tmp_path, files, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, files)


def features(*properties):
    geometry = {"type": "Polygon", "coordinates": [[[1, 1], [9, 1], [9, 9], [1, 1]]]}
    listed = [{"type": "Feature", "geometry": geometry, "properties": own} for own in properties]
    return {"a.jpg": None, "a.geojson": json.dumps(listed)}


def test_the_classes_of_qupath(tmp_path):
    classes = [{"name": "Tumor", "color": [9, 0, 0]}, {"names": ["Cell", "Positive"]}, None]
    found = read(tmp_path, features(*({"objectType": "annotation", "classification": own} for own in classes)))
    assert [found.class_names[label] for label in found[0].labels] == ["Tumor", "Cell: Positive", "object"]
    assert found.left_out == {}


@pytest.mark.parametrize(
    ("image", "name"), [("a.ome.tif", "a.geojson"), ("a.jpg", "a.jpg.geojson"), ("a.jpg", "a.json")]
)
def test_the_names_that_qupath_gives_its_files(tmp_path, image, name):
    text = features({"objectType": "annotation"})["a.geojson"]
    for file in (image, "other.jpg"):
        Image.new("RGB", (80, 40)).save(tmp_path / file)
    found = read(tmp_path, {name: text})
    assert (found.image_paths, found[0].boxes.tolist()) == ([tmp_path / image], [[1, 1, 9, 9]])


def test_nuclei_and_further_planes_of_qupath_are_counted(tmp_path):
    files = features({"objectType": "cell"}, {"objectType": "cell"})
    cell, deeper = json.loads(files["a.geojson"])
    cell["nucleusGeometry"] = cell["geometry"]
    deeper["geometry"]["plane"] = {"c": -1, "z": 3, "t": 0}
    found = read(tmp_path, files | {"a.geojson": json.dumps([cell, deeper])})
    assert len(found[0]) == 1
    assert found.left_out == {"nuclei of cells": 1, "features on a further plane of a stack": 1}


def test_a_property_of_ones_own_names_the_class(tmp_path):
    found = read(tmp_path, features({"Roof": "tin", "class": "house", "score": "0.5"}), class_property="roof")
    assert (found.class_names, found[0].scores.tolist()) == (["tin"], [0.5])
    with pytest.raises(ValueError, match="no feature has the property 'wall'.*class, roof"):
        readers.read(tmp_path, class_property="wall")
