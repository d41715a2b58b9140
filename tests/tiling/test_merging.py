import numpy as np
import pytest
import shapely
from PIL import Image
from shapely import affinity

from pix2seq_tok import Objects, columns, tiling

SIZE = {"width": 330, "height": 270}


def places(width, height):
    """An image whose pixels say where they are."""
    return np.dstack(np.meshgrid(np.arange(width), np.arange(height)))


def through_tiles(truth, *, tile=100, overlap=20, change=lambda found, left, top: found, **options):
    """What comes back from a model that sees exactly what is in each tile, and then makes this change."""

    def model(tiles):
        for pixels in tiles:
            (left, top), (height, width) = pixels[0, 0], pixels.shape[:2]
            found = truth.moved([[1, 0, -left], [0, 1, -top], [0, 0, 1]], width=width, height=height).clipped()
            yield change(found, left, top)

    return tiling.predict(model, places(truth.width, truth.height), tile=tile, overlap=overlap, **options)


def numbered(**geometry):
    objects = Objects(**geometry, **SIZE)
    return objects.replace(number=columns.Categories(np.arange(len(objects))))


def outlines(*shapes):
    return numbered(polygons=columns.Polygons.from_shapes(np.array(shapes)))


def assert_same(found, truth, atol=1e-6):
    """The same objects, vertex for vertex, wherever a ring starts."""
    assert sorted(found.number) == truth.number.tolist()
    found = found[np.argsort(found.number)]
    for name, column in truth.geometry().items():
        ours, theirs = (shapely.normalize(own.shapes()) for own in (found.column(name), column))
        assert shapely.get_num_coordinates(ours).tolist() == shapely.get_num_coordinates(theirs).tolist()
        assert shapely.hausdorff_distance(ours, theirs).max() <= atol


def stars(seed, count=12):
    rng = np.random.default_rng(seed)
    angles = np.linspace(0, 2 * np.pi, 9)[:-1] + rng.uniform(0, 0.5, (count, 8))
    radii = rng.uniform(0.4, 1, (count, 8)) * rng.uniform(4, 75, (count, 1))
    return np.dstack([np.cos(angles), np.sin(angles)]) * radii[..., None] + rng.uniform(76, (254, 194), (count, 1, 2))


def each_part_alone(found, left, top):
    parts, owners = shapely.get_parts(found.column("polygons").shapes(), return_index=True)
    return found[owners].replace(polygons=columns.Polygons.from_shapes(parts))


KINDS = {
    "polygons": lambda xy: {"polygons": xy[:, None]},
    "boxes": lambda xy: {"boxes": np.hstack([xy.min(axis=1), xy.max(axis=1)])},
    "rotated_boxes": lambda xy: {"rotated_boxes": columns.RotatedBoxes.from_shapes(shapely.polygons(xy))},
    "points": lambda xy: {"points": xy.reshape(-1, 2)},
    "keypoints": lambda xy: {"keypoints": xy, **KINDS["boxes"](xy)},
    "polylines": lambda xy: {"polylines": xy[:, :6]},
    "outlines and boxes": lambda xy: KINDS["polygons"](xy) | KINDS["boxes"](xy),
}


@pytest.mark.parametrize(("overlap", "count"), [(0, 2), (20, 12), (55, 4)])
@pytest.mark.parametrize("kind", KINDS)
def test_objects_come_back_whole_and_once(kind, overlap, count):
    for seed in range(2):
        truth = numbered(**KINDS[kind](stars(seed, count)))
        assert_same(through_tiles(truth, overlap=overlap), truth)


@pytest.mark.parametrize("overlap", [0, 20])
@pytest.mark.parametrize("change", [lambda found, *_: found, each_part_alone])
def test_holes_and_arms_larger_than_a_tile(overlap, change):
    court = shapely.box(20, 15, 310, 125) - shapely.box(45, 40, 280, 105) - shapely.Point(30, 90).buffer(6, 2)
    comb = shapely.union_all(
        [shapely.box(10, 150, 30, 260), *(shapely.box(10, y, 305, y + 9) for y in (150, 215, 240))]
    )
    snake = shapely.LineString([(60, 50), (150, 55), (60, 62), (150, 69), (60, 76)]).buffer(1, 1, join_style="bevel")
    for truth in (outlines(court, affinity.rotate(comb, 2)), outlines(snake)):
        assert_same(through_tiles(truth, overlap=overlap, change=change), truth)


def test_pieces_without_holes_may_close_round_one():
    truth = outlines(shapely.box(20, 20, 170, 170) - shapely.box(50, 50, 140, 140))
    assert_same(through_tiles(truth, change=lambda found, *_: found.replace(holes=None)), truth)


@pytest.mark.parametrize("kind", ["boxes", "polygons"])
def test_neighbours_that_touch_and_objects_inside_others_stay_apart(kind):
    terrace = [(x, y, x + 10, y + 25) for x in range(60, 130, 10) for y in (40, 65)]
    nested = [(20, 120, 320, 260), (85, 165, 95, 175), (70, 150, 110, 190), (150, 200, 260, 210)]
    shapes = shapely.box(*np.array(terrace + nested).T)
    truth = numbered(**{kind: getattr(columns, kind.title()).from_shapes(shapes)})
    assert_same(through_tiles(truth), truth)


def test_neighbours_on_either_side_of_tiles_that_only_touch():
    for truth in (
        numbered(points=[[99.6, 50], [100.4, 50], [100, 80], [100, 100]]),
        numbered(boxes=[[80, 10, 98.5, 40], [101.5, 10, 120, 40], [80, 80, 100, 100], [100, 100, 120, 120]]),
        numbered(polylines=[[[50, 50], [150, 150]]]),
    ):
        assert_same(through_tiles(truth, overlap=0), truth)


def test_true_corners_on_the_seams_stay():
    truth = outlines(shapely.Polygon([(10, 50), (80, 49.8), (90, 49.5), (100, 49.8), (170, 50), (90, 150)]))
    assert_same(through_tiles(truth), truth)


@pytest.mark.parametrize("kind", ["Boxes", "RotatedBoxes"])
def test_boxes_round_what_each_tile_shows_of_a_slanted_object(kind):
    kind, name = getattr(columns, kind), {"Boxes": "boxes", "RotatedBoxes": "rotated_boxes"}[kind]
    for angle in range(10, 180, 25):
        truth = outlines(affinity.rotate(shapely.box(60, 110, 250, 150), angle))

        def boxed(found, *_):
            return found.replace(polygons=None, **{name: kind.from_shapes(found.column("polygons").shapes())})

        assert_same(through_tiles(truth, change=boxed), boxed(truth), atol=1e-4)


def test_a_pose_with_no_joint_in_the_overlap():
    poses = np.array([[(60, 20), (70, 30), (110, 25)], [(65, 55), (72, 60), (115, 58)]])
    found = through_tiles(numbered(keypoints=poses, visibility=[[2, 1, 2]] * 2))
    np.testing.assert_allclose(found.keypoints, poses)
    assert found.visibility.tolist() == [[2, 1, 2]] * 2


def test_a_line_that_ends_just_inside_another_tile():
    truth = numbered(polylines=[[[5, 5], [100, 30], [160.3, 20]]])
    assert_same(through_tiles(truth), truth)


def test_a_line_keeps_its_direction_when_its_pieces_have_none():
    line = [[5, 5], [140, 30], [150, 200], [320, 260]]

    def every_other_reversed(found, left, top):
        return found.replace(polylines=[piece[:: -1 if left == 160 else 1] for piece in found.polylines])

    np.testing.assert_allclose(through_tiles(numbered(polylines=[line])).polylines[0], line)
    assert_same(through_tiles(numbered(polylines=[line]), change=every_other_reversed), numbered(polylines=[line]))


@pytest.mark.parametrize(("overlap", "jitter"), [(20, 1), (0, 0.4)])
def test_pieces_that_are_a_little_off_leave_no_steps(overlap, jitter):
    rng = np.random.default_rng(0)

    def shaken(found, *_):
        rings = [[ring + rng.uniform(-jitter, jitter, ring.shape) for ring in own] for own in found.polygons]
        return found.replace(polygons=rings)

    truth = outlines(shapely.box(30, 30, 260, 60), affinity.rotate(shapely.box(40, 125, 270, 145), 3))
    assert_same(through_tiles(truth, overlap=overlap, change=shaken), truth, atol=1.5)


def test_a_missed_piece_takes_only_what_no_other_tile_saw():
    truth = outlines(shapely.box(30, 30, 230, 60), shapely.box(85, 5, 95, 15))
    found = through_tiles(truth, change=lambda found, left, top: found[:0] if left == 0 else found)
    assert_same(found, outlines(shapely.box(80, 30, 230, 60), shapely.box(85, 5, 95, 15)))


def test_a_geometry_of_the_users_own():
    class Circles(columns.Geometry):
        shape = (3,)

        def moved(self, matrix):
            return self.wrap(self.values + np.append(matrix[:2, 2], 0))

        def shapes(self):
            return shapely.buffer(shapely.points(self.values[:, :2]), self.values[:, 2])

    truth = numbered(circles=Circles([[90, 90, 70], [90, 90, 8], [200, 95, 20]]))
    assert_same(through_tiles(truth), truth)


def test_columns_follow_their_objects_and_classes_stay_apart():
    truth = numbered(boxes=[[10, 10, 300, 50]] * 2, labels=[4, 2], texts=["a", "b"], scores=[0.5, 0.25])
    found = through_tiles(truth, change=lambda found, left, top: found.replace(scores=found.scores + (left == 80) / 4))
    assert found == truth.replace(scores=[0.75, 0.5])
    assert through_tiles(truth.replace(labels=None), change=lambda found, left, _: found[:: -1 if left else 1]) == (
        truth.replace(labels=None)
    )


def test_the_batch_size_changes_nothing():
    truth = numbered(polygons=stars(0)[:, None])
    assert through_tiles(truth, batch_size=1) == through_tiles(truth, batch_size=5) == through_tiles(truth)


def test_results_at_another_size_are_scaled_to_their_tile():
    truth = numbered(polygons=stars(1, 3)[:, None])
    assert_same(through_tiles(truth, change=lambda found, *_: found.resized(width=1, height=1)), truth)


@pytest.mark.parametrize(("pad", "shape"), [(False, (30, 40, 3)), (True, (64, 64, 3))])
def test_an_image_smaller_than_a_tile(pad, shape):
    def model(tiles):
        assert [tile.shape for tile in tiles] == [shape]
        return [Objects(boxes=[[5, 5, shape[1], 20]], width=shape[1], height=shape[0])]

    found = tiling.predict(model, Image.new("RGB", (40, 30)), tile=64, overlap=8, pad=pad)
    assert found == Objects(boxes=[[5, 5, 40, 20]], width=40, height=30)


def test_nothing_found_keeps_its_columns():
    nothing = Objects(boxes=[], scores=[], **SIZE)
    assert through_tiles(nothing) == nothing
    truth = numbered(boxes=[[1, 1, 5, 5]])
    assert through_tiles(truth, change=lambda found, *_: found if len(found) else Objects(width=1, height=1)) == truth


def test_the_model_may_change_its_tiles_and_a_bar_shows_progress(capsys):
    def model(tiles):
        for tile in tiles:
            assert tile.all()
            tile[:] = 0
        return [Objects(width=1, height=1)] * len(tiles)

    tiling.predict(model, np.ones((30, 50)), tile=30, overlap=5, batch_size=1, progress=True)
    assert "2 tiles" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("model", "image", "overlap", "message"),
    [
        (list, np.ones((20, 20)), 10, "less than the tile"),
        (list, np.ones((20, 20)), 0.2, "overlap must be an integer"),
        (list, np.ones((3, 20, 20)), 0, "channels last"),
        (list, [np.ones((20, 20))], 0, "one .* array, or a path; got list"),
        (list, np.ones((20, 20)), 0, "given 4 tiles.*got a list of 4 ndarray"),
        (lambda _: Objects(width=1, height=1), np.ones((9, 9)), 0, "got one Objects"),
    ],
)
def test_bad_input_is_named(model, image, overlap, message):
    with pytest.raises(ValueError, match=message):
        tiling.predict(model, image, tile=10, overlap=overlap)


@pytest.mark.parametrize("kind", KINDS)
def test_an_untrained_models_tangles_give_sound_objects(kind):
    rng = np.random.default_rng(7)

    def model(tiles):
        for _ in tiles:
            xy = rng.integers(-1, 6, (4, 8, 2)).clip(0, 4) * 25.0
            xy[0, :, 0], xy[1, :6] = 100, xy[1, 0]
            yield Objects(**KINDS[kind](xy), width=100, height=100)

    found = tiling.predict(model, np.zeros((250, 260)), tile=100, overlap=20)
    assert len(found) >= 4
    assert found.replace() == found
    assert all(column.present().all() for column in found.geometry().values())
