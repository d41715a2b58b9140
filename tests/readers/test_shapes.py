"""Shapes and attributes beyond the plain box, as annotation tools write them."""

import base64
import io
import json
import math

import numpy as np
import pytest
import shapely
from PIL import Image
from pycocotools import mask

from pix2seq_tok import readers
from pix2seq_tok.readers._masks import traced
from tests.readers.support import BOX, ROW, VOC, YAML, coco, labelme, read, yolo

TILTED = [(40, 2), (64, 20), (55, 32), (31, 14)]  # 30 x 15, along (4, 3)
ROTATED = [47.5, 17, 30, 15, math.atan2(3, 4)]
DEGREES = math.degrees(ROTATED[4])
FRACTIONS = " ".join(f"{x / 80} {y / 40}" for x, y in TILTED)


def shape(kind, points, label="a", **more):
    return {"label": label, "shape_type": kind, "points": points, **more}


def voc(more, box=None):
    corners = "".join(f"<{t}>{v}</{t}>" for t, v in zip(("xmin", "ymin", "xmax", "ymax"), box or (), strict=False))
    item = f"<object><name>b</name>{corners and f'<bndbox>{corners}</bndbox>'}{more}</object>"
    return {"a.xml": VOC.replace("</annotation>", item + "</annotation>")}


def cvat(**attributes):
    pairs = (f"<attribute><name>{name}</name><value>{value}</value></attribute>" for name, value in attributes.items())
    return f"<attributes>{''.join(pairs)}</attributes>"


def coco_with(*attributes):
    common = {"image_id": 1, "category_id": 7, "bbox": [10, 5, 20, 20]}
    return coco(annotations=[common | {"attributes": own} for own in attributes])


@pytest.mark.parametrize(
    "files",
    [
        yolo(f"0 {FRACTIONS}"),
        yolo(f"0 {FRACTIONS} 31"),
        {"a.json": coco(None, {"bbox": [32.5, 9.5, 30, 15], "attributes": {"rotation": DEGREES, "occluded": False}})},
        {"a.json": labelme(shapes=[shape("rotation", TILTED, direction=ROTATED[4], kie_linking=[], score=None)])},
        {"a.json": labelme(shapes=[shape("oriented_rectangle", TILTED[::-1])])},
        voc(cvat(rotation=DEGREES), (32.5, 9.5, 62.5, 24.5)),
        voc(f"<robndbox><cx>47.5</cx><cy>17</cy><w>30</w><h>15</h><angle>{ROTATED[4]}</angle></robndbox>"),
    ],
)
def test_one_rotated_box_in_each_format(tmp_path, files):
    found = read(tmp_path, files)
    np.testing.assert_allclose(found[0].rotated_boxes[-1], ROTATED)
    np.testing.assert_allclose(found[0].boxes[-1], [31, 2, 64, 32])
    assert found.left_out == {}


def test_an_upright_object_among_rotated_ones(tmp_path):
    found = read(tmp_path, {"a.json": coco_with({"rotation": 0.0}, {"rotation": 45})})[0]
    assert found.rotated_boxes[0].tolist() == [20, 15, 20, 20, 0]


@pytest.mark.parametrize(
    "polygon",
    [
        "<x1>1</x1><x2>9</x2><x3>5</x3><y1>2</y1><y2>2</y2><y3>8</y3>",
        "<pt><x>1</x><y>2</y></pt><pt><x>9</x><y>2</y></pt><pt><x>5</x><y>8</y></pt>",
    ],
)
def test_voc_polygons(tmp_path, polygon):
    found = read(tmp_path, voc(f"<polygon>{polygon}</polygon>"))[0]
    assert [[ring.tolist() for ring in own] for own in found.polygons] == [[], [[[1, 2], [9, 2], [5, 8]]]]
    assert found.boxes.tolist() == [*BOX, [1, 2, 9, 8]]


def test_a_voc_box_dragged_backwards_and_a_difficult_one(tmp_path):
    found = read(tmp_path, voc("<difficult>1</difficult>", (30, 25, 10, 5)))
    assert (found[0].boxes.tolist(), found.ground_truth[0].difficult.tolist()) == (BOX * 2, [False, True])


def test_lines_and_circles(tmp_path):
    lane, edge = [[0, 9], [5, 5], [9, 9], [0, 9]], [[3, 4], [1, 2]]
    shapes = [
        shape("linestrip", lane, "lane", group_id=1),
        shape("line", edge, "lane", group_id=1),
        shape("circle", [[20, 20], [23, 24]], "coin"),
        shape("rectangle", [[1, 1], [2, 2]], "sign"),
        shape("linestrip", [[1, 1]]),
        shape("cuboid", [[1, 1]] * 8),
    ]
    found = read(tmp_path, {"a.json": labelme(shapes=shapes)})
    assert [line.tolist() for line in found[0].polylines] == [lane, edge, [], []]
    assert found[0].boxes.tolist() == [[0, 5, 9, 9], [1, 2, 3, 4], [15, 15, 25, 25], [1, 1, 2, 2]]
    assert found[0].column("polygons").areas().tolist() == pytest.approx([0, 0, 25 * math.pi, 1], rel=0.01)
    assert found.class_names == ["sign", "coin", "lane"]
    assert found.left_out == {"linestrip shapes of 1 points": 1, "cuboid shapes": 1}


@pytest.mark.parametrize(
    "joints",
    [".2 .3 2 .3 .4 1", ".2 .3 1 .3 .4 1", ".2 .3 2", ".2 .3 2 .3 .4 0 7", ".3 .2 .2 .3 .35 .55 .2 .5"],
)
def test_poses_are_not_polygons(tmp_path, joints):
    with pytest.raises(ValueError, match="kpt_shape"):
        read(tmp_path, yolo(f"{ROW.strip()} {joints}"))


def test_a_polygon_on_the_edges_is_not_a_pose(tmp_path):
    assert len(read(tmp_path, yolo("0 0 0 1 0 1 1 0 1 0 0.5 \n0 .5 .5 .6 .5 .6 .6 .5 .6 .4 .55"))[0].polygons) == 2


def test_a_score_before_a_track_id_is_not_a_vertex(tmp_path):
    with pytest.raises(ValueError, match="confidence column"):
        read(tmp_path, yolo(f"{ROW.strip()} 0.87 2"))


def test_what_yolo_says_about_joints(tmp_path):
    settings = YAML + "kpt_shape: [2, 2]\nkpt_names: {0: [left_fin, right_fin]}\nkpt_oks_sigmas: [0.1, 0.2]"
    found = read(tmp_path, yolo(f"{ROW.strip()} .25 .25 0 0 5", settings))
    assert found.skeleton.names == ("left_fin", "right_fin")
    assert (found.skeleton.flip_pairs, found.skeleton.sigmas) == (((0, 1),), (0.1, 0.2))
    assert (found[0].visibility.tolist(), found[0].track_ids.tolist()) == ([[2, 0]], [5])


@pytest.mark.parametrize(("name", "first"), [("Person", "nose"), ("horse", "0")])
def test_only_a_person_has_a_persons_joints(tmp_path, name, first):
    flips = [0, *(i + 1 if i % 2 else i - 1 for i in range(1, 17))]
    settings = f"train: images/train\nnames: [{name}]\nkpt_shape: [17, 2]\nflip_idx: {flips}"
    assert read(tmp_path, yolo(ROW.strip() + " .2 .2" * 17, settings)).skeleton.names[0] == first


@pytest.mark.parametrize(
    "files",
    [
        {"a.json": coco_with({"track_id": None}, {"coat colour": "red", "occluded": True, "track_id": 4})},
        voc("<occluded>1</occluded><pose>Unspecified</pose>" + cvat(**{"coat colour": "red"}, track_id=4), BOX[0]),
        {
            "a.json": labelme(
                shapes=[
                    shape("polygon", TILTED, flags={"occluded": False}),
                    shape(
                        "polygon", TILTED, flags={"occluded": True}, attributes={"coat colour": "red", "track_id": 4}
                    ),
                ]
            )
        },
    ],
)
def test_attributes_are_columns(tmp_path, files):
    found = read(tmp_path, files)
    assert found.value_names == {"coat_colour": ["", "red"], "occluded": ["false", "true"]}
    assert [getattr(found[0], name).tolist() for name in (*found.value_names, "track_ids")] == [[0, 1], [0, 1], [-1, 4]]
    assert found.left_out == {}


def test_a_code_means_the_same_in_each_split(tmp_path):
    files = {"train.json": coco_with({"coat": "bay", "rotation": 9}), "val.json": coco_with({"coat": "roan"})}
    found = read(tmp_path, files, split="val")
    assert (found[0].coat.tolist(), found.value_names["coat"]) == ([2], ["", "bay", "roan"])
    assert found[0].rotated_boxes.shape == (1, 5)


@pytest.mark.parametrize(
    ("files", "names"),
    [
        ({"a.json": coco_with({"speed": 1.5, "width": "wide", "tags": ["x"]})}, ["speed", "width", "tags"]),
        ({"a.json": coco(None, {"caption": "hi", "score": "high", "ignore": 0})}, ["caption", "score"]),
        ({"a.json": labelme(shapes=[shape("polygon", TILTED, description="hi", score=1)])}, ["description"]),
        ({"a.json": coco(None, {"polygons": [[[1, 2]]], "holes": 3, "points": "x"})}, ["polygons", "holes", "points"]),
        (voc("<point><x>1</x><y>2</y></point>", BOX[0]), ["point"]),
    ],
)
def test_other_attributes_are_counted(tmp_path, files, names):
    assert read(tmp_path, files).left_out == {f"values of {name!r}": 1 for name in names}


def test_holes_stay_with_their_object(tmp_path):
    outline, hole = [0, 0, 9, 0, 9, 9, 0, 9], [2, 2, 4, 2, 4, 4, 2, 2]
    kinds = [{"iscrowd": 1}, {}, {"segmentation": [outline]}, {"segmentation": [outline], "holes": [hole]}]
    found = read(tmp_path, {"a.json": coco(annotations=[{"image_id": 1, "category_id": 7} | kind for kind in kinds])})
    assert [[ring.tolist() for ring in own] for own in found[0].holes] == [[], [[[2, 2], [4, 2], [4, 4]]]]


def test_the_columns_that_this_library_adds_to_coco(tmp_path):
    outline, hole = [0, 0, 9, 0, 9, 9, 0, 9], [2, 2, 4, 2, 4, 4]
    more = {
        "rotated_boxes": ROTATED,
        "polylines": [[1, 2], [3, 4]],
        "track_ids": 0,
        "polygons": [outline],
        "holes": [hole],
    }
    more |= {
        "segmentation": {"size": [40, 80], "counts": [3200]},
        "points": [3, 4],
        "coat": 1,
        "attributes": {"coat": "bay"},
    }
    found = read(tmp_path, {"a.json": coco(None, more)})
    one = found[0]
    assert one.points.tolist() == [[3, 4]]
    assert (one.rotated_boxes.tolist(), one.polylines[0].tolist()) == ([ROTATED], [[1, 2], [3, 4]])
    assert (one.column("polygons").areas().tolist(), one.track_ids.tolist(), found.left_out) == ([79], [0], {})


@pytest.mark.parametrize("share", [0, 0.2, 0.5, 0.8, 1])
def test_a_traced_mask_covers_exactly_its_pixels(share):
    for seed in range(10):
        pixels = np.random.default_rng(seed).random((13, 17)) < share
        found, (y, x) = traced(pixels, 5, 3), np.indices(pixels.shape)
        assert found.is_valid and found.area == pixels.sum()
        np.testing.assert_array_equal(shapely.contains_xy(found, x + 5.5, y + 3.5), pixels)


def target():
    """A ring with an island in it, in an image of 80 x 40."""
    pixels = np.zeros((40, 80), np.uint8, order="F")
    pixels[5:25, 10:30], pixels[10:20, 15:25], pixels[14:16, 19:21] = 1, 0, 1
    return pixels


def masked(form):
    if form == "labelme":
        Image.fromarray(target()[5:25, 10:30] * 255).save(data := io.BytesIO(), "PNG")
        return labelme(
            shapes=[shape("mask", [[9.6, 5.4], [28.6, 24.4]], mask=base64.b64encode(data.getvalue()).decode())]
        )
    changes = np.flatnonzero(np.diff(target().ravel("F"))) + 1
    counts = np.diff([0, *changes, 3200]).tolist() if form == "list" else mask.encode(target())["counts"].decode()
    return coco(None, {"bbox": None, "segmentation": {"size": [40, 80], "counts": counts}})


@pytest.mark.parametrize("form", ["list", "string", "labelme"])
def test_masks_become_outlines_and_holes_on_request(tmp_path, form):
    plain = read(tmp_path, {"a.json": masked(form)})
    assert (plain[0].boxes.tolist(), plain[0].polygons, sum(plain.left_out.values())) == (BOX, None, 1)
    assert json.loads(plain.ground_truth[0].rle_masks[0])["size"] == [40, 80]
    found = readers.read(tmp_path, masks="polygons")
    assert (found[0].boxes.tolist(), found.left_out) == (BOX, {})
    assert ([len(ring) for ring in found[0].polygons[0]], len(found[0].holes[0])) == ([4, 4], 1)
    assert found[0].column("polygons").shapes()[0].area == target().sum()


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ({"size": [80, 40], "counts": [3000, 200]}, "mask is 40x80 and its image 80x40"),
        ({"size": [40, 80], "counts": [3000, 100]}, "do not add up"),
        ({"size": [40, 80], "counts": "0410"}, "do not add up"),
        ({"counts": [3200]}, "size"),
    ],
)
def test_a_broken_mask_is_named(tmp_path, written, message):
    with pytest.raises(ValueError, match=f"annotation 9 of image 1: .*{message}"):
        read(tmp_path, {"a.json": coco(None, {"segmentation": written})}, masks="polygons")


def test_a_voc_split_of_upright_boxes_has_the_rotated_boxes_of_the_other(tmp_path):
    for split, degrees in ("train", "30.0"), ("val", "0.0"):
        (tmp_path / split).mkdir()
        (tmp_path / split / "a.xml").write_text(
            "<annotation><size><width>50</width><height>40</height></size><object><name>ship</name>"
            "<bndbox><xmin>10</xmin><ymin>10</ymin><xmax>30</xmax><ymax>20</ymax></bndbox><attributes><attribute>"
            f"<name>rotation</name><value>{degrees}</value></attribute></attributes></object></annotation>"
        )
    assert readers.read(tmp_path, split="val")[0].rotated_boxes.tolist() == [[20, 15, 20, 10, 0]]


def test_a_mask_from_cvat_is_an_object_and_any_other_crowd_a_crowd(tmp_path):
    document = json.loads(masked("string"))
    crowd = document["annotations"][0] | {"iscrowd": 1, "bbox": [10, 5, 20, 20]}
    document["annotations"] = [crowd, crowd | {"id": 2, "attributes": {"occluded": False}}]
    found = read(tmp_path, {"a.json": json.dumps(document)})
    assert (len(found[0]), len(found.crowds[0])) == (1, 1)


@pytest.mark.parametrize(
    "files",
    [
        yolo(ROW * 2),
        {"a.json": coco(annotations=json.loads(coco())["annotations"] * 2)},
        {"a.json": labelme(shapes=json.loads(labelme())["shapes"] * 2)},
        {"a.xml": VOC.replace("</annotation>", VOC[VOC.index("<object>") :])},
    ],
)
def test_an_object_that_is_listed_twice_is_read_once(tmp_path, files):
    found = read(tmp_path, files)
    assert (found[0].boxes.tolist(), found.left_out) == (BOX, {"objects that are listed twice": 1})


@pytest.mark.parametrize("joints", [[4, 5, 2, 0, 0, 0], [[4, 5, 2], [0, 0, 0]], [4, 5, 0.4, 0, 0, 0.0]])
def test_ways_to_write_joints(tmp_path, joints):
    category = {"id": 7, "name": "bee", "keypoints": ["head", "tail", "wing"]}
    found = read(tmp_path, {"a.json": coco(None, {"keypoints": joints}, categories=[category])})
    assert (found[0].keypoints[0, 0].tolist(), found[0].visibility.tolist()) == ([4, 5], [[2, 0]])
    assert found.left_out == {"joint names, as the objects have 2 joints": 3}


def test_texts_and_scores(tmp_path):
    first = json.loads(coco(None, {"text": " Exit ", "score": "0.5"}))["annotations"][0]
    second = json.loads(coco(None, {"id": 2, "score": 1}))["annotations"][0]
    found = read(tmp_path, {"a.json": coco(annotations=[first, second])})
    assert (found[0].texts, found[0].scores.tolist()) == ([" Exit ", ""], [0.5, 1])
    partly = read(tmp_path, {"a.json": coco(annotations=[first, second | {"score": None}])})
    assert (partly[0].scores, partly.left_out) == (None, {"values of 'score'": 1})


def test_a_crossed_quad_among_oriented_boxes_does_not_make_them_poses(tmp_path):
    rows = "".join(f"0 {x} .5 {x + 0.02} .51 {x + 0.01} .53 {x - 0.01} .52\n" for x in (0.3, 0.5, 0.7))
    assert len(read(tmp_path, yolo(rows + "0 .5 .5 .52 .52 .52 .5 .5 .52"))[0].rotated_boxes) == 4


def test_a_yolo_pose_has_the_area_that_ultralytics_scores_it_by(tmp_path):
    found = read(tmp_path, yolo(f"{ROW.strip()} .2 .3 2", YAML + "kpt_shape: [1, 3]"))
    assert found.ground_truth[0].file_areas.tolist() == pytest.approx([0.53 * 20 * 20])


def test_labelme_points_in_the_group_of_a_box_are_its_joints(tmp_path):
    shapes = [
        shape("point", [[12, 8]], "head", group_id=3),
        shape("rectangle", [[10, 5], [30, 25]], "bee", group_id=3),
        shape("rectangle", [[40, 5], [60, 25]], "bee", group_id=4),
        shape("point", [[50, 20]], "tail", group_id=4, difficult=True),
        shape("point", [[1, 1]], "speck"),
    ]
    found = read(tmp_path, {"a.json": labelme(shapes=shapes)})
    assert (found.class_names, found.skeleton.names, found.left_out) == (["bee"], ("head", "tail"), {"point shapes": 1})
    assert (found[0].boxes[:1].tolist(), found[0].visibility.tolist()) == (BOX, [[2, 0], [0, 1]])
