"""Rotated boxes, polylines, holes and further columns, as values."""

import pickle

import numpy as np
import pytest
import shapely
import torch

from pix2seq_tok import Objects, columns
from tests.support import every_column

SIZE = {"width": 100, "height": 100}


def square(low, high):
    return [(low, low), (high, low), (high, high), (low, high)]


def turn(degrees, scale=1.0, shift=(0, 0)):
    cos, sin = scale * np.cos(np.radians(degrees)), scale * np.sin(np.radians(degrees))
    return np.array([[cos, -sin, shift[0]], [sin, cos, shift[1]], [0, 0, 1]])


def test_a_positive_angle_is_clockwise_on_screen():
    corners = columns.RotatedBoxes([[50, 50, 40, 20, np.pi / 2]]).corners()[0]
    np.testing.assert_allclose(corners, [[60, 30], [60, 70], [40, 70], [40, 30]], atol=1e-9)


@pytest.mark.parametrize("matrix", [turn(33, 1.7, (5, -9)), turn(200) @ np.diag([-1, 1, 1])], ids=["turn", "mirror"])
@pytest.mark.parametrize("seed", range(3))
def test_every_geometry_but_the_upright_box_follows_a_turn_exactly(matrix, seed):
    objects = every_column(seed, 5)
    moved = objects.moved(matrix, **SIZE)
    for name, column in objects.replace(boxes=None).geometry().items():
        expected = shapely.transform(column.shapes(), lambda xy: xy @ matrix[:2, :2].T + matrix[:2, 2])
        present = column.present()
        assert shapely.hausdorff_distance(moved.column(name).shapes(), expected)[present].max() < 1e-6, name
    assert (moved.colour.tolist(), moved.track_ids.tolist()) == (objects.colour.tolist(), objects.track_ids.tolist())


def test_a_sheared_rotated_box_keeps_centre_area_and_longer_side():
    box = Objects(rotated_boxes=[[10, 20, 4, 30, np.pi / 2]], **SIZE)
    [(x, y, w, h, angle)] = box.moved([[2, 1, 0], [0, 1, 0], [0, 0, 1]], **SIZE).rotated_boxes
    assert (x, y, w, h, np.sin(angle)) == pytest.approx((40, 20, 4, 60, 1))


def test_a_cut_rotated_box_keeps_its_angle_and_has_its_centre_in_the_image():
    boxes = [[110, 50, 60, 10, 0], [50, 50, 30, 10, 1], [120, 50, 20, 10, 0.3], [105, 105, 80, 8, np.pi / 4]]
    left = Objects(rotated_boxes=boxes, **SIZE).clipped().rotated_boxes
    np.testing.assert_allclose(left[:2], [[90, 50, 20, 10, 0], boxes[1]], atol=1e-9)
    assert len(left) == 3 and left[2, :2].max() < 100 and left[2, 3:] == pytest.approx([8, np.pi / 4])


def test_the_least_rectangle_round_a_quad():
    boxes = columns.RotatedBoxes([[50, 40, 30, 10, 0.4], [5, 5, 8, 2, -1.2]])
    np.testing.assert_allclose(columns.RotatedBoxes.from_shapes(boxes.shapes()).values, boxes.values, atol=1e-9)


def test_a_line_that_leaves_and_comes_back_is_two_objects():
    lines = [[(50, 10), (150, 10), (150, 40), (80, 40), (80, 90)], [(120, 0), (120, 90)], [(-10, 5), (110, 5)]]
    left = Objects(polylines=lines, labels=[0, 1, 2], boxes=columns.Polylines(lines).extents(), **SIZE).clipped()
    assert [line.round(9).tolist() for line in left.polylines] == [
        [[50, 10], [100, 10]],
        [[100, 40], [80, 40], [80, 90]],
        [[0, 5], [100, 5]],
    ]
    assert (left.labels.tolist(), left.boxes[1].round(9).tolist()) == ([0, 0, 2], [80, 40, 100, 90])


@pytest.mark.parametrize("seed", range(10))
def test_clipping_leaves_what_shapely_finds_in_the_image(seed):
    objects = every_column(seed, 6).moved(turn(20, 1.3, (-30, -40)), width=150, height=120)
    frame = shapely.box(0, 0, 150, 120)
    lines = Objects(polylines=objects.polylines, width=150, height=120)
    expected = shapely.length(shapely.intersection(lines.column("polylines").shapes(), frame)).sum()
    assert shapely.length(lines.clipped().column("polylines").shapes()).sum() == pytest.approx(expected)
    yards = Objects(polygons=objects.polygons, holes=objects.holes, width=150, height=120)
    expected = shapely.area(shapely.intersection(yards.column("polygons").shapes(), frame)).sum()
    assert yards.clipped().column("polygons").areas().sum() == pytest.approx(expected)


def test_a_box_that_only_touches_the_image_goes():
    assert len(Objects(boxes=[[100, 10, 120, 20], [-5, -5, 0, 9]], **SIZE).clipped()) == 0


def test_a_hole_is_cut_from_the_smallest_outline_round_it():
    island = Objects(polygons=[[square(0, 90), square(30, 60)]], holes=[[square(40, 50), square(10, 80)]], **SIZE)
    assert island.column("polygons").shapes()[0].area == 90**2 - 70**2 + 30**2 - 10**2
    assert len(island.polygons[0]) == 2


def test_a_hole_takes_away_only_what_lies_in_its_outline():
    assert columns.Polygons([[square(0, 10)]], [[square(8, 50)]]).areas().tolist() == [96]


def test_a_cut_hole_becomes_a_notch_and_a_whole_one_stays():
    yard = Objects(polygons=[[square(0, 150)]], holes=[[square(10, 20), square(90, 110)]], **SIZE).clipped()
    assert (len(yard.polygons[0][0]), len(yard.holes[0])) == (6, 1)
    assert yard.column("polygons").areas().tolist() == [100**2 - 2 * 10**2]


@pytest.mark.parametrize("seed", range(3))
def test_all_columns_survive_selection_joining_and_pickling(seed):
    objects = every_column(seed, 5)
    assert Objects.concat([objects[:2], objects[:0], *objects[2:]]) == objects
    assert pickle.loads(pickle.dumps(objects)) == objects.replace() == objects
    assert objects[[4, 0]].colour.tolist() == objects.colour[[4, 0]].tolist() and type(objects.colour) is np.ndarray
    assert objects.replace(colour=[1] * 5).colour.tolist() == [1] * 5
    assert not hasattr(objects.replace(colour=None), "colour") and objects.replace(polygons=None).holes is None


def test_concat_fills_in_absent_holes_and_copies():
    solid = Objects(polygons=[[square(0, 9)]], **SIZE)
    assert [len(holes) for holes in Objects.concat([solid, solid.replace(holes=[[square(2, 4)]])]).holes] == [0, 1]
    Objects.concat([solid]).polygons[0][0][:] = 0
    assert solid.polygons[0][0].max() == 9


def test_a_list_of_tensors_that_need_gradients():
    assert Objects(points=list(torch.ones(2, 2, requires_grad=True)), **SIZE).points.tolist() == [[1, 1], [1, 1]]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Objects(colour=[3], **SIZE), r"colour=columns.Categories"),
        (lambda: Objects(replace=columns.Categories([3]), **SIZE), "cannot be called 'replace'"),
        (lambda: Objects(labels=[1, 2], colour=columns.Categories([3]), **SIZE), "2 labels, 1 colour"),
        (lambda: Objects(polylines=[[(1, 2)]], **SIZE), "object 0: a polyline needs two"),
        (lambda: Objects(polylines=[[(1, 2), (3, np.nan)]], **SIZE), "object 0: polylines holds NaN"),
        (lambda: Objects(rotated_boxes=[[1, 2, -3, 4, 0]], **SIZE), "negative side"),
        (lambda: Objects(holes=[[square(1, 2)]], **SIZE), "without polygons"),
        (lambda: Objects(polygons=[[square(1, 2)]], holes=[], **SIZE), "1 polygons and 0 holes"),
        (lambda: Objects.concat([Objects(**SIZE), Objects(width=9, height=9)]), "100x100 and 9x9"),
        (lambda: Objects.concat([Objects(labels=[1], **SIZE), Objects(scores=[1], **SIZE)]), "the column labels"),
        (lambda: Objects(points=[[1, 2]], **SIZE).moved(np.eye(2), **SIZE), "3x3"),
        (lambda: Objects(boxes=[[0, 0, 9, 9]], **SIZE).moved([[1, 0, 0], [0, 1, 0], [-0.2, 0, 1]], **SIZE), "horizon"),
    ],
)
def test_a_fault_is_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_a_rotated_box_in_view_keeps_its_very_values():
    ship = Objects(rotated_boxes=[[40, 50, 31, 17, 4.5]], **SIZE)
    assert ship.moved(turn(0, shift=(3, 4)), **SIZE).clipped().rotated_boxes.tolist() == [[43, 54, 31, 17, 4.5]]


def test_a_shape_that_is_spelt_from_another_vertex_has_no_error():
    class Bars(columns.Geometry):
        shape = (2,)  # the left edge, and the angle

        def shapes(self):
            bars = [shapely.affinity.rotate(shapely.box(x, 0, x + 40, 4), angle) for x, angle in self.values]
            return np.array(bars)

    assert Bars([[0, 0]]).errors(Bars([[1, 180]]))[0].max() == pytest.approx(1)


def test_similarity_of_boxes_without_area_points_and_joints():
    tolerance = columns.Tolerance(areas=np.full(3, 100.0), diagonals=np.full(3, 200.0))
    thin = columns.Boxes([[5, 0, 5, 8], [5, 0, 5, 8], [2, 2, 2, 2]])
    assert thin.similarity(columns.Boxes([[5, 0, 5, 4], [6, 0, 6, 8], [2, 2, 2, 2]]), tolerance).tolist() == [0.5, 0, 1]
    clicks = columns.Points([[0, 0], [3, 4], [90, 0]])
    assert columns.Points(np.zeros((3, 2))).similarity(clicks, tolerance).tolist() == [1, 0.5, 0]
    truth = columns.Keypoints(np.zeros((3, 2, 2)), [[2, 0]] * 3)
    predicted = columns.Keypoints([[[x, 0], [99, 99]] for x in (0, 10, 20)], np.zeros((3, 2)))
    np.testing.assert_allclose(truth.similarity(predicted, tolerance), np.exp([0, -0.5, -2]))
    assert truth.search_margins(tolerance, np.exp(-2)).tolist() == pytest.approx([20] * 3)
