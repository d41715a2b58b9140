"""New geometry, several tasks and several threads, through augmentation and batches."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
import shapely
from torch.utils.data import ConcatDataset, random_split

import pix2seq_tok as p2s
from pix2seq_tok import Box, Keypoints, Label, Objects, Polygon, Polyline, RotatedBox, Tokenizer
from pix2seq_tok.data import Augment, Config, TokenDataset
from pix2seq_tok.data._albumentations import A
from tests.support import every_column

SIZE = {"width": 160, "height": 120}
SCENES = p2s.scenes.generate(3, size=48, kind="figures")
SHAPES = {
    "rotated_boxes": {"rotated_boxes": [[80, 60, 70, 24, 0.5]]},
    "polygons": {
        "polygons": [[[(30, 20), (130, 25), (120, 100), (35, 95)]]],
        "holes": [[[(60, 40), (99, 45), (80, 80)]]],
    },
    "polylines": {"polylines": [[(5, 5), (150, 30), (10, 70), (155, 110)]]},
}


def painted(shapes, width, height):
    y, x = np.mgrid[:height, :width] + 0.5
    area = shapely.union_all(shapely.buffer(shapes, np.where(shapely.area(shapes) > 0, 0, 4)))
    return shapely.contains_xy(area, x, y)


@pytest.mark.parametrize("name", SHAPES)
@pytest.mark.parametrize("seed", range(5))
def test_geometry_stays_on_its_pixels(name, seed):
    objects = Objects(**SHAPES[name], colour=p2s.columns.Categories([7]), **SIZE)
    image = np.repeat(painted(objects.column(name).shapes(), 160, 120)[..., None] * np.uint8(255), 3, axis=2)
    pixels, moved = Augment([A.RandomCrop(100, 100), A.D4(), A.Rotate(40, p=1)])(image, objects, seed=seed)
    found, shown = painted(moved.column(name).shapes(), 100, 100), pixels[..., 0] > 127
    assert (found & shown).sum() / (found | shown).sum() > {"polygons": 0.98}.get(name, 0.8)
    assert set(moved.colour) == {7} and cv2.countNonZero(pixels[..., 0])


def test_restore_undoes_a_letterbox_for_every_column():
    objects, letterbox = (
        every_column(2, 4).replace(boxes=None),
        Augment([A.LongestMaxSize(96), A.PadIfNeeded(128, 128)]),
    )
    moved = letterbox(np.zeros((objects.height, objects.width, 3), np.uint8), objects, seed=0)[1]
    back = letterbox.restore(moved, width=objects.width, height=objects.height)
    for name, column in objects.geometry().items():
        assert column.errors(back.column(name))[0].max() < 1e-6, name


def test_every_column_of_joints_is_swapped_by_its_own_pairs():
    joints, flip, image = [[(10, 5), (30, 5)]], [A.HorizontalFlip(p=1)], np.zeros((120, 160, 3))
    objects = Objects(keypoints=joints, hands=p2s.columns.Keypoints(joints), **SIZE)
    for pairs, hands in (([(0, 1)], [130, 150]), ({"keypoints": [(0, 1)], "hands": []}, [150, 130])):
        _, moved = Augment(flip, flip_pairs=pairs)(image, objects, seed=0)
        assert (moved.keypoints[0, :, 0].tolist(), moved.hands[0, :, 0].tolist()) == ([130, 150], hands)
    with pytest.raises(ValueError, match="which of its hands"):
        Augment(flip, flip_pairs=[(0, 1)])(image, objects.replace(hands=[[(1, 1)] * 3]), seed=0)


def test_a_layout_without_holes_sees_none_in_a_crop():
    pairs = [(np.zeros((120, 160, 3), np.uint8), Objects(**SHAPES["polygons"], **SIZE))]
    for holes, count in ((False, 4), (True, 7)):
        dataset = TokenDataset(
            pairs, Tokenizer([Polygon(holes=holes)], bins=99), augment=Augment([A.Crop(0, 0, 75, 120)])
        )
        assert len(dataset[0].objects.polygons[0][0]) == count


def test_a_config_takes_every_field(tmp_path):
    layout = "[{field: rotatedbox, angle_bins: 90}, {field: polyline}, {field: polygon, holes: true}, "
    text = f"tokenizer: {{layout: {layout}{{field: label, column: colour, classes: 12}}], bins: 64}}\n"
    (tmp_path / "a.yaml").write_text(text + "augment:\nresize: [{Resize: {height: 32, width: 32}}]")
    objects = every_column(0, 3)
    data = p2s.Annotations.from_objects([objects], images=[np.zeros((objects.height, objects.width), np.uint8)])
    dataset = Config(tmp_path / "a.yaml").dataset(data)
    fields = [RotatedBox(90), Polyline(), Polygon(holes=True), Label(column="colour", classes=12)]
    assert dataset.tok == Tokenizer(fields, bins=64)
    assert sorted(dataset.tok.decode(dataset.collate([dataset[0]])["ids"][0], **SIZE).colour) == sorted(objects.colour)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("augment: [RandomRotate90, MedianBlur, ToSepia, {OneOf: {transforms: [Transpose], p: 1e-1}}]", None),
        ("augment: [{Blur: {p: 1, p: 0}}]", "line 2: the key 'p' is repeated"),
        ("augment: [{RandomRotate90: {q: 1}}]", "'q'"),
        ("augment: [{Blur: {blur_limt: 3}}]", "blur_limt"),
        ("augment: [HistogramMatching]", "it needs hm_metadata at each call"),
    ],
)
def test_a_config_follows_yaml_and_albumentations(tmp_path, text, message):
    (file := tmp_path / "a.yaml").write_text(f"tokenizer: {{layout: [{{field: box}}], bins: 9}}\n{text}")
    if message is None:
        assert len(Config(file).dataset(SCENES)[0].objects) == len(SCENES[0])
    else:
        with pytest.raises(ValueError, match=message):
            Config(file)


def test_threads_that_share_an_augment_get_what_one_alone_gets():
    augment, image = Augment([A.D4(), A.Affine(translate_px=(-9, 9)), A.GaussNoise()], flip_pairs=[]), SCENES.image(0)

    def sample(seed):
        pixels, objects = augment(image, SCENES[0], seed=seed)
        return pixels.tobytes(), objects

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(sample, range(200))) == list(map(sample, range(200)))


def test_tasks_share_a_vocabulary_and_a_loader():
    find = Tokenizer([Box(), Label()], bins=50, num_classes=4, noise=True)
    find, pose = p2s.share_vocabulary([find, Tokenizer([Keypoints(7)], bins=50, prompt=[Box()], single=True)])
    boxes, poses = TokenDataset(SCENES, find, noise=p2s.Noise(total=6)), TokenDataset(SCENES, pose, padding=24)
    both, counts = ConcatDataset([boxes, poses]), [len(scene) for scene in SCENES]
    batch = boxes.collate(pickle.loads(pickle.dumps([both[3], both[1], both[5]])))
    assert batch["image_index"].tolist() == [0] * counts[0] + [1] + [2] * counts[2]
    alone = poses.collate([poses[0]])
    assert batch["ids"][: counts[0], :24].tolist() == alone["ids"].tolist() and alone["ids"][0, 4] == pose.bos_id
    assert batch["ids"][counts[0]].tolist() == boxes.collate([boxes[1]])["ids"][0].tolist()
    assert batch["weights"][0].sum() == 15


def test_tasks_with_vocabularies_of_their_own_are_not_mixed():
    boxes, points = (TokenDataset(SCENES, Tokenizer([field], bins=50)) for field in (Box(), p2s.Point()))
    with pytest.raises(ValueError, match="share_vocabulary"):
        boxes.collate([boxes[0], points[0]])


@pytest.mark.parametrize(
    "items", [[(SCENES.image(0), {"boxes": []})], [{"a": 1, "b": 2}], random_split(SCENES, [2, 1])[0]]
)
def test_what_is_not_a_pair_is_refused_in_words(items):
    with pytest.raises(ValueError, match=r"item 0: expected \(image, Objects\)"):
        TokenDataset(items, Tokenizer([Box()], bins=9))[0]


def test_a_config_takes_the_number_of_an_attributes_values_from_the_dataset(tmp_path):
    (tmp_path / "a.yaml").write_text("tokenizer: {layout: [{field: box}, {field: label, column: colour}], bins: 9}")
    data = SCENES[:]
    data.value_names = {"colour": ["", "blue", "red"]}
    assert Config(tmp_path / "a.yaml").tokenizer(data).layout[1] == Label(column="colour", classes=3)


def test_an_object_without_the_geometry_gets_no_tag():
    lanes = Objects(polylines=[[(60, 60), (120, 90)], []], labels=[0, 1], **SIZE)
    image = np.zeros((120, 160, 3), np.uint8)
    assert np.array_equal(p2s.draw.objects(image, lanes), p2s.draw.objects(image, lanes[:1]))
