import numpy as np
import pytest
import shapely

from pix2seq_tok import (
    Annotations,
    Box,
    Field,
    Keypoints,
    Label,
    Objects,
    Point,
    Polygon,
    Polyline,
    RotatedBox,
    Slot,
    Tokenizer,
    coco,
    columns,
    compat,
    formats,
    readers,
    round_trip,
    scenes,
)


def boxes(bins, classes=4):
    return Tokenizer([Box(), Label()], bins=bins, num_classes=classes)


@pytest.mark.parametrize(
    ("file", "field"),
    [
        ("coco_ccby_images/instances.json", Box()),
        ("coco_ccby_images/instances.json", Polygon()),
        ("coco_keypoints_538/person_keypoints_val2017.json", Keypoints(17)),
    ],
)
def test_the_ceiling_is_the_score_of_the_exported_results(shared, file, field):
    annotations = readers.read(shared / "data" / file)[:60]
    tok = Tokenizer([field, Label()], bins=40, num_classes=80)
    images = [o[o.column(field.column).present()] for o in annotations]
    results = coco.results([tok.decode(tok.encode(o).ids, width=o.width, height=o.height) for o in images], annotations)
    assert 0.1 < coco.evaluate(annotations, results)["ap"] == round_trip(tok, annotations).ap < 0.99


def test_rotated_boxes_keep_to_their_bound():
    values = np.random.default_rng(0).uniform([0, 0, 20, 20, -4], [300, 200, 120, 120, 4], (40, 5))
    objects = Objects(rotated_boxes=values, width=300, height=200)
    coarse, fine = (round_trip(Tokenizer([RotatedBox(angle_bins=n)], bins=n), objects) for n in (20, 720))
    for report in coarse, fine:
        assert report.error_bound_px / 4 < report.max_error_px <= report.error_bound_px
    assert coarse.mean_iou < 0.8 and fine.mean_iou > 0.98 and coarse.ap < 0.6 and fine.ap > 0.99


def test_lines_collapse_to_points_and_objects_without_one_are_passed_over():
    lines = Objects(polylines=[[(0, 50), (100, 70)], [], [(11, 11), (13, 12)]], width=100, height=100)
    report = round_trip(Tokenizer([Polyline()], bins=11), lines)
    assert (report.objects, report.collapsed, report.max_error_px, report.worst[0]["object"]) == (2, 1, 3, 2)
    assert report.ap == pytest.approx(51 / 101)


def test_holes_are_lost_unless_the_field_writes_them():
    corners = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])
    yard = Objects(polygons=[[50 + 40 * corners]], holes=[[50 + 20 * corners]], width=100, height=100)
    kept, lost = (round_trip(Tokenizer([Polygon(holes=holes)], bins=11), yard) for holes in (True, False))
    assert (kept.mean_iou, kept.ap, kept.c_iou, kept.polis) == pytest.approx((1, 1, 1, 0))
    assert (lost.mean_iou, lost.n_ratio, lost.polis) == pytest.approx((0.75, 0.5, 5))
    assert "PoLiS" in repr(lost)


def test_further_columns_and_datasets_in_memory():
    images = [o.replace(colour=columns.Categories(o.labels % 2)) for o in scenes.generate(6)]
    tok = Tokenizer([Box(), Label(), Label(column="colour", classes=2)], bins=30, num_classes=4)
    report = round_trip(tok, Annotations.from_objects(images)[3:])
    assert report.ap == round_trip(boxes(30), images[3:]).ap < 1
    assert {worst["image_id"] for worst in report.worst} <= {3, 4, 5}


def test_dense_images_have_no_limit_unless_one_is_asked_for():
    dense = Objects(boxes=[[i, 0, i + 1, 9] for i in range(110)], width=110, height=110)
    assert round_trip(Tokenizer([Box()], bins=111), dense).ap == pytest.approx(1)
    assert round_trip(Tokenizer([Box()], bins=111), dense, max_objects=100).ap < 0.92


def test_pix2polys_tokenizer_is_measured_on_the_vertices():
    roof = Objects(polygons=[[[(10, 10), (52, 10), (50, 40)]]], width=100, height=100)
    report = round_trip(compat.Tokenizer(1, 11, 100, 100), roof)
    assert (report.task, report.objects, report.max_error_px) == ("points", 3, pytest.approx(2))


def test_a_format_is_measured_like_a_tokenizer():
    data = scenes.generate(3)
    report = round_trip("florence2", list(data))
    assert report.mean_iou == round_trip(formats.get("florence2"), data).mean_iou > 0.98
    assert 0 < report.max_error_px <= report.error_bound_px + 1e-4
    with pytest.raises(ValueError, match="fixed number of bins"):
        round_trip("florence2", data, target_ap=0.9)


def test_poses_without_joints_do_not_lower_the_ceiling():
    joints = [[(10, 10), (30, 40)], [(0, 0), (0, 0)]]
    people = Objects(
        boxes=[[5, 5, 40, 50], [70, 70, 80, 80]], keypoints=joints, visibility=[[2, 2], [0, 0]], width=100, height=100
    )
    assert round_trip(Tokenizer([Box(), Keypoints(2)], bins=101), people[::-1]).ap == pytest.approx(1)


class Sticks(columns.Geometry):
    """A centre and a direction. A half turn gives the same stick, with its corners in another order."""

    shape = (3,)

    def shapes(self):
        upright = columns.RotatedBoxes(np.insert(self.values, [2, 2], [40, 6], axis=1))
        return shapely.polygons(upright.corners())


class Stick(Field, tag="tests.stick"):
    column: str = "sticks"

    def slots(self):
        return [Slot.x("x"), Slot.y("y"), Slot.angle("direction", 180, period=np.pi)]

    def write(self, column, frames):
        return column.values

    def read(self, values, frames):
        return Sticks(values)


def test_an_angle_that_wraps_is_no_error():
    sticks = Objects(sticks=Sticks([(50, 50, angle) for angle in (-3, -1, 0.5, 2.5, 4)]), width=100, height=100)
    report = round_trip(Tokenizer([Stick()], bins=101), sticks)
    assert 0 < report.max_error_px <= report.error_bound_px < 1


def test_collapsed_clipped_and_dropped_are_counted():
    listed = [[11, 11, 13, 13], [50, 50, 120, 90], [0, 0, 50, 50], [0, 0, 60, 60]]
    report = round_trip(Tokenizer([Box()], bins=11), Objects(boxes=listed, width=100, height=100), max_tokens=14)
    assert (report.collapsed, report.clipped, report.dropped, report.lengths["max"]) == (1, 1, 1, 14)
    assert report.worst[0] == {"image_id": 0, "object": 0, "iou": 0, "error_px": 3}
    assert "collapsed" in repr(report)


def test_points_collapse_when_they_share_a_bin():
    report = round_trip(
        Tokenizer([Point()], bins=11), Objects(points=[[11, 11], [12, 9], [50, 50]], width=100, height=100)
    )
    assert (report.collapsed, report.ap, report.mean_iou) == (1, None, None)


def test_the_fewest_bins():
    data = scenes.generate(20)
    fewest = round_trip(boxes(10), data, target_ap=0.9).fewest_bins
    assert round_trip(boxes(fewest - 1), data).ap < 0.9 <= round_trip(boxes(fewest), data).ap
    assert round_trip(boxes(10), data, target_ap=0.9, max_tokens=7).fewest_bins is None


def test_no_objects():
    assert round_trip(boxes(10), []).ap is round_trip(boxes(10), Objects(width=5, height=5)).ap is None


def test_results_must_be_in_the_original_pixels():
    data = scenes.generate(1)
    with pytest.raises(ValueError, match="Augment.restore"):
        coco.results([data[0].resized(width=64, height=64)], data)
    assert coco.evaluate(data, [])["ap"] == 0
