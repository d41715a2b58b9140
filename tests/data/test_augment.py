import cv2
import numpy as np
import pytest
import shapely

from pix2seq_tok import Objects
from pix2seq_tok.data import Augment
from pix2seq_tok.data._albumentations import A

BLANK, SIZE = np.zeros((100, 100, 3), np.uint8), {"width": 100, "height": 100}
SQUARE = [(30, 30), (70, 30), (70, 70), (30, 70)]
MOVES = [
    A.HorizontalFlip(p=1),
    A.VerticalFlip(p=1),
    A.Transpose(p=1),
    A.RandomRotate90(p=1),
    A.D4(),
    A.Rotate(p=1),
    A.Rotate(limit=15, crop_border=True, p=1),
    A.SafeRotate(p=1),
    A.Affine(scale=(0.7, 1.3), rotate=(-40, 40), shear=(-10, 10), translate_percent=(-0.1, 0.1), p=1),
    A.Affine(scale=(0.7, 1.3), rotate=(-40, 40), fit_output=True, p=1),
    A.Perspective(p=1),
    A.Perspective(keep_size=False, p=1),
    A.Perspective(fit_output=True, p=1),
    A.Resize(130, 310),
    A.Resize(100, 120, interpolation=cv2.INTER_AREA),
    A.LongestMaxSize(301),
    A.Resize(240, 130, interpolation=cv2.INTER_AREA),
    A.Resize(110, 290, area_for_downscale="image"),
    A.RandomResizedCrop((110, 290), scale=(0.8, 1), area_for_downscale="image"),
    A.SmallestMaxSize(133),
    A.RandomScale(0.3, p=1),
    A.RandomCrop(140, 170, pad_if_needed=True),
    A.RandomCrop(140, 260, pad_if_needed=True, pad_position="random"),
    A.CenterCrop(141, 251, pad_if_needed=True),
    A.Crop(11, 7, 110, 95, pad_if_needed=True),
    A.RandomCropFromBorders(p=1),
    A.RandomResizedCrop((150, 170), scale=(0.6, 1)),
    A.RandomSizedBBoxSafeCrop(180, 180),
    A.CropAndPad(px=(-12, 15)),
    A.CropAndPad(percent=(-0.1, 0.1), keep_size=False),
    A.Pad((3, 9, 14, 0)),
    A.PadIfNeeded(251, 251, position="random"),
    A.OneOf([A.HorizontalFlip(), A.Sequential([A.Transpose(), A.Rotate()], p=1)], p=1),
    A.SomeOf([A.VerticalFlip(), A.Resize(190, 150), A.Rotate()], 2),
]


def misses(transforms, seed):
    """Paint a mark, augment, and measure how far each kind of geometry is from the mark's centroid."""
    xy = np.random.default_rng(seed).uniform((80, 65), (120, 95))
    y, x = np.mgrid[:160, :200] + 0.5
    image = np.exp(-((x - xy[0]) ** 2 + (y - xy[1]) ** 2) / 4.0).astype(np.float32)[..., None].repeat(3, axis=2)
    speck = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * 0.01 + xy
    size = {"width": 200, "height": 160}
    augment = Augment(transforms, flip_pairs=[])
    result, objects = augment(
        image, Objects(points=[xy], keypoints=[[xy]], boxes=[speck[::2].ravel()], **size), seed=seed
    )
    _, outlined = augment(image, Objects(polygons=[[speck]], **size), seed=seed)
    assert (objects.height, objects.width) == result.shape[:2]
    mark = result[..., 0]
    if mark.max() < 0.5 or mark[[0, -1]].max() > 0.003 or mark[:, [0, -1]].max() > 0.003 or mark.sum() < 1:
        return []  # it is cut by an edge
    y, x = np.mgrid[: mark.shape[0], : mark.shape[1]] + 0.5
    centroid = np.array([(x * mark).sum(), (y * mark).sum()]) / mark.sum()
    places = [
        objects.points[0],
        objects.keypoints[0, 0],
        objects.boxes.reshape(2, 2).mean(0),
        outlined.polygons[0][0].mean(0),
    ]
    return [np.abs(places - centroid).max()]


@pytest.mark.parametrize("transform", MOVES, ids=lambda transform: type(transform).__name__)
def test_geometry_stays_on_the_pixels_that_it_marks(transform):
    found = [miss for seed in range(8) for miss in misses([transform], seed)]
    assert found
    assert max(found) < 0.1


def test_and_through_chains():
    uncut = [move for move in MOVES if not isinstance(move, A.Crop | A.RandomSizedBBoxSafeCrop)]
    chains = np.random.default_rng(0).integers(len(uncut), size=(120, 4))
    found = [miss for seed, chain in enumerate(chains) for miss in misses(A.Compose([uncut[i] for i in chain]), seed)]
    assert len(found) > 100
    assert max(found) < 0.1


def apply(transforms, seed=0, options=None, **columns):
    return Augment(transforms, **options or {})(BLANK, Objects(**columns, **SIZE), seed=seed)[1]


def test_no_transform_changes_nothing():
    boxes = [[x, 0, x + 1, 100] for x in range(100)]
    columns = {"boxes": boxes, "labels": [900100259690] * 100, "texts": ["a"] * 100, "scores": np.arange(100)}
    assert apply([A.NoOp()], **columns) == Objects(**columns, **SIZE)


def test_points_on_and_near_the_edge_survive_a_flip():
    assert apply([A.HorizontalFlip(p=1)], points=[[99.5, 0], [100, 100]]).points.tolist() == [[0.5, 0], [0, 100]]


def test_boxes_that_albumentations_refuses():
    boxes = [[-0.01, 0, 100.01, 100], [5, 5, 5, 9], [110, 10, 120, 20]]
    result = apply([A.VerticalFlip(p=1)], boxes=boxes, labels=[3, 4, 5])
    assert (result.boxes.tolist(), result.labels.tolist()) == ([[0, 0, 100, 100], [5, 91, 5, 95]], [3, 4])


def test_a_sliver_goes_with_all_its_parts():
    columns = {
        "boxes": [[49.9, 10, 90, 40], [10, 10, 30, 30]],
        "keypoints": [[[49.95, 20]], [[20, 20]]],
        "labels": [3, 7],
    }
    result = apply([A.Crop(0, 0, 50, 50)], **columns)
    assert (result.labels.tolist(), result.keypoints.tolist()) == ([7], [[[20, 20]]])
    assert len(apply([A.Crop(0, 0, 50, 50)], options={"min_visibility": 0}, **columns)) == 2
    assert apply([A.Crop(0, 60, 50, 99)], **columns).keypoints.shape == (0, 1, 2)


def test_dropout_removes_no_object():
    hole = A.CoarseDropout((1, 1), (0.99, 0.99), (0.99, 0.99), p=1)
    assert apply([hole], boxes=[[40, 40, 60, 60]], keypoints=[[[50, 50]]]).visibility.tolist() == [[2]]


@pytest.mark.parametrize(
    ("transforms", "swapped"),
    [
        ([A.HorizontalFlip(p=1)], True),
        ([A.Transpose(p=1)], True),
        ([A.HorizontalFlip(p=1), A.VerticalFlip(p=1)], False),
        ([A.RandomRotate90(p=1)], False),
        ([A.Affine(scale={"x": -1, "y": 1}, p=1)], True),
    ],
)
def test_sides_swap_on_an_odd_number_of_mirrorings(transforms, swapped):
    joints = {"keypoints": [[[70, 20], [40, 25], [0, 0]]], "visibility": [[2, 1, 0]]}
    result = apply(transforms, options={"flip_pairs": [(0, 1)]}, **joints)
    assert result.visibility.tolist() == [[1, 2, 0] if swapped else [2, 1, 0]]
    assert result.keypoints[0, 2].tolist() == [0, 0]


def test_joints_of_unknown_sides_are_not_mirrored():
    with pytest.raises(ValueError, match="flip_pairs"):
        apply([A.HorizontalFlip(p=1)], keypoints=[[[70, 20], [10, 20]]])
    assert apply([A.HorizontalFlip(p=1)], keypoints=[[[70, 20]]]).keypoints.tolist() == [[[30, 20]]]


@pytest.mark.parametrize("seed", range(4))
def test_masks_move_with_the_pixels_and_the_geometry(seed):
    warp = [
        A.D4(),
        A.Affine(rotate=(-30, 30), p=1),
        A.RandomCrop(70, 80),
        A.Pad(9),
        A.Resize(150, 120),
        A.InvertImg(p=1),
    ]
    augment = Augment(warp, min_visibility=0)
    labels = np.zeros((100, 100), np.int64)
    labels[30:60, 20:70] = 2**40
    roof = Objects(polygons=[[[(20, 30), (70, 30), (70, 60), (20, 60)]]], **SIZE)
    image, moved, masks = augment.with_masks(BLANK, roof, {"one": labels, "stack": labels[None] > 0}, seed=seed)
    plain_image, plain_objects = augment(BLANK, roof, seed=seed)
    assert np.array_equal(image, plain_image) and moved == plain_objects
    rows, columns = np.indices((150, 120)) + 0.5
    inside = shapely.contains_xy(moved.column("polygons").shapes()[0], columns, rows)
    assert np.array_equal(masks["one"], inside * 2**40) and np.array_equal(masks["stack"], inside[None])


def test_masks_are_padded_with_the_fill_and_refused_at_another_size():
    augment, nothing = Augment([A.Crop(0, 0, 2, 1), A.Pad((0, 0, 1, 0))]), Objects(**SIZE)
    channels = np.ones((100, 100, 2), np.uint8)
    assert augment.with_masks(BLANK, nothing, [channels], seed=0, fill=255)[2][0][..., 1].tolist() == [[1, 1, 255]]
    with pytest.raises(ValueError, match=r"100x100, but a mask has the shape \(9, 9\)"):
        augment.with_masks(BLANK, nothing, np.ones((9, 9)), seed=0)


@pytest.mark.parametrize(("dtype", "fill"), [(bool, 255), (np.uint8, -100), (np.int64, 0.5), (np.int64, np.nan)])
def test_a_fill_that_a_mask_cannot_hold_is_refused(dtype, fill):
    with pytest.raises(ValueError, match="cannot hold fill="):
        Augment([A.Pad(1)]).with_masks(BLANK, Objects(**SIZE), np.zeros((100, 100), dtype), seed=0, fill=fill)


def test_a_joint_that_left_the_frame_stays_invisible_on_later_padding():
    chain = [A.Crop(0, 0, 50, 50), A.PadIfNeeded(100, 100, position="top_left")]
    result = apply(chain, boxes=[[10, 10, 80, 30]], keypoints=[[[70, 20], [20, 20]]])
    assert (result.visibility.tolist(), result.boxes.tolist()) == ([[0, 2]], [[10, 10, 50, 30]])


@pytest.mark.parametrize(
    ("ring", "crop", "areas"),
    [
        (SQUARE, (0, 0, 50, 50), [400]),
        (SQUARE, (40, 40, 60, 60), [400]),
        ([(10, 10), (90, 10), (10, 40)], (0, 0, 50, 50), [900]),
        ([(10, 10), (20, 10), (20, 60), (30, 60), (30, 10), (45, 10), (45, 70), (10, 70)], (0, 0, 50, 50), [400, 600]),
    ],
)
@pytest.mark.parametrize("direction", [1, -1])
def test_polygons_are_really_clipped_and_keep_their_winding(ring, crop, areas, direction):
    result = apply([A.Crop(*crop), A.HorizontalFlip(p=1)], polygons=[[ring[::direction]]])
    assert sorted(direction * result.column("polygons").values.signed_areas()) == pytest.approx(areas)


def test_a_box_follows_its_polygon():
    diamond = [(50, 30), (70, 50), (50, 70), (30, 50)]
    result = apply([A.Rotate(limit=(45, 45), p=1)], boxes=[[30, 30, 70, 70]], polygons=[[diamond]])
    assert result.boxes[0] == pytest.approx(50 + 200**0.5 * np.array([-1, -1, 1, 1]))


def test_clipping_equals_shapely_on_real_outlines(shared):
    from pix2seq_tok import readers
    from pix2seq_tok.columns._shapes import ring_shapes

    augment, view = Augment([A.Crop(100, 80, 300, 260)], min_visibility=0), shapely.box(100, 80, 300, 260)
    annotations = readers.read(shared / "data/coco_ccby_images")
    for objects in (objects for objects in annotations if min(objects.width, objects.height) > 300):
        _, result = augment(np.zeros((objects.height, objects.width, 3), np.uint8), objects, seed=0)
        expected = shapely.area(shapely.intersection(ring_shapes(objects.column("polygons").values), view)).sum()
        assert result.column("polygons").values.areas().sum() == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (A.Rotate(border_mode=cv2.BORDER_REFLECT), "Rotate.*BORDER_CONSTANT"),
        (A.OneOf([A.PadIfNeeded(border_mode=cv2.BORDER_WRAP)]), "PadIfNeeded.*BORDER_CONSTANT"),
        (A.ElasticTransform(), "ElasticTransform.*Affine"),
        (A.GridDistortion(), "GridDistortion"),
        (A.OpticalDistortion(), "OpticalDistortion"),
        (A.RandomGridShuffle(), "RandomGridShuffle"),
        (A.Resize(9, 9, interpolation=cv2.INTER_NEAREST), "Resize.*INTER_LINEAR"),
    ],
)
def test_what_cannot_be_kept_right_is_refused_at_once(transform, message):
    with pytest.raises(ValueError, match=message):
        Augment([transform])


@pytest.mark.filterwarnings("ignore:Argument")
def test_an_argument_that_albumentations_ignores_is_refused():
    with pytest.raises(ValueError, match="ignores the argument value"):
        Augment([A.Rotate(value=5)])


def test_one_seed_decides_and_transforms_are_independent():
    augment = Augment(A.Compose([A.HorizontalFlip(), A.VerticalFlip(), A.InvertImg()], seed=137))
    dot = Objects(points=[[10, 10]], **SIZE)

    def outcomes():
        return [(*o.points[0], image[0, 0, 0]) for image, o in (augment(BLANK, dot, seed=seed) for seed in range(800))]

    first = outcomes()
    counts = np.unique(first, axis=0, return_counts=True)[1]
    assert first == outcomes()
    assert len(counts) == 8
    assert counts.min() > 70


def test_the_arguments_stay_unchanged():
    image, objects = BLANK.copy(), Objects(points=[[10, 10]], **SIZE)
    result, moved = Augment([A.Crop(0, 0, 50, 50)])(image, objects, seed=0)
    result += 1
    moved.points[:] = 0
    assert (image.any(), objects.points.tolist()) == (False, [[10, 10]])


def test_letterboxed_predictions_map_back():
    objects = Objects(boxes=[[10, 20, 300, 200]], polygons=[[[(10, 20), (300, 20), (50, 200)]]], width=640, height=333)
    letterbox = Augment([A.LongestMaxSize(224), A.PadIfNeeded(224, 224)])
    _, small = letterbox(np.zeros((333, 640, 3), np.uint8), objects, seed=0)
    restored = letterbox.restore(small.resized(width=1, height=1), width=640, height=333)
    assert restored.boxes == pytest.approx(objects.boxes)
    assert restored.polygons[0][0] == pytest.approx(objects.polygons[0][0])
    with pytest.raises(ValueError, match="seed"):
        Augment([A.HorizontalFlip()]).restore(small, width=640, height=333)
