import json

import numpy as np
import pytest
import shapely
import torch
from torch.utils.data import DataLoader, DistributedSampler

from pix2seq_tok import Box, Keypoints, Label, Noise, Objects, Polygon, Tokenizer, presets, readers, scenes
from pix2seq_tok.data import Augment, Config, TokenDataset
from pix2seq_tok.data._albumentations import A
from tests.support import ROOT

TOK = Tokenizer([Box(), Label(), Polygon()], bins=64, num_classes=4)
DATA = scenes.generate(6, size=48)


def dataset(seed=0):
    return TokenDataset(DATA, TOK, augment=Augment([A.RandomCrop(40, 40), A.D4(), A.ColorJitter()]), seed=seed)


def epoch(loader, number):
    """The bytes of each sample, by its index."""
    loader.dataset.set_epoch(number)
    return {
        index: (image.numpy().tobytes(), ids[mask].tolist())
        for batch in loader
        for index, image, ids, mask in zip(
            batch["indices"].tolist(), batch["images"], batch["ids"], batch["mask"], strict=True
        )
    }


def loader(data, **options):
    return DataLoader(data, batch_size=2, collate_fn=data.collate, **options)


@pytest.mark.parametrize(("context", "persistent"), [("fork", False), ("fork", True), ("spawn", True)])
def test_workers_change_no_byte(context, persistent):
    plain = loader(dataset())
    parallel = loader(dataset(), num_workers=2, multiprocessing_context=context, persistent_workers=persistent)
    assert [epoch(parallel, n) for n in range(2)] == [epoch(plain, n) for n in range(2)]


@pytest.mark.parametrize("ranks", [2, 3])
def test_ranks_change_no_byte(ranks):
    samples = {}
    for rank in range(ranks):
        data = dataset()
        samples |= epoch(loader(data, sampler=DistributedSampler(data, ranks, rank)), 1)
    assert samples == epoch(loader(dataset()), 1)


def test_epoch_seed_and_index_each_change_the_sample():
    same = TokenDataset([(DATA.image(0), DATA[0])] * 6, TOK, augment=dataset().augment)
    runs = [epoch(loader(dataset()), 0), epoch(loader(dataset()), 1), epoch(loader(dataset(1)), 0)]
    assert len({image for run in runs for image, _ in run.values()}) == 18
    assert len({image for image, _ in epoch(loader(same), 0).values()}) == 6


def test_a_batch():
    tok = Tokenizer([Box(), Label()], bins=64, num_classes=4, noise=True)
    batch = next(iter(loader(TokenDataset(DATA, tok, noise=Noise(total=5), weights={"noise": 0.5}))))
    assert torch.equal(batch["images"][1], torch.from_numpy(DATA.image(1)).permute(2, 0, 1) / 255)
    assert batch["inputs"].shape == batch["targets"].shape == batch["weights"].shape == (2, 25)
    assert batch["weights"][:, -1].tolist() == [0.5, 0.5]


@pytest.mark.parametrize("tok", [presets.pix2seq_polygons(), presets.pix2seq_keypoints(count=7)])
def test_one_sequence_an_instance(tok):
    figures = scenes.generate(2, size=48, kind="figures")
    batch = next(iter(loader(TokenDataset(figures, tok))))
    assert batch["image_index"].tolist() == [0] * len(figures[0]) + [1] * len(figures[1])
    assert {len(row) for row in tok.decode_batch(batch["ids"], width=48, height=48)} == {1}


def test_the_datasets_own_sides_are_used():
    figures = scenes.generate(1, kind="figures")
    data = TokenDataset(figures, Tokenizer([Keypoints(7)], bins=9), augment=Augment([A.HorizontalFlip(p=1)]))
    assert data[0].objects.keypoints[:, 3, 0] == pytest.approx(256 - figures[0].keypoints[:, 4, 0])


def test_quads_keep_their_four_vertices_in_a_crop():
    quad = Objects(polygons=[[[(30, 5), (45, 20), (30, 35), (15, 20)]]], width=48, height=48)
    data = TokenDataset(
        [(DATA.image(0), quad)], Tokenizer([Polygon(4)], bins=41), augment=Augment([A.Crop(0, 0, 40, 40)])
    )
    assert data.collate([data[0]])["ids"].tolist() == [[41, 30, 5, 40, 20, 30, 35, 15, 20, 42]]


def test_unequal_sizes_say_how_to_resize():
    pairs = [(np.zeros((side, 8, 3), np.uint8), Objects(width=8, height=side)) for side in (8, 9)]
    with pytest.raises(ValueError, match="8x8, 8x9.*A.Resize"):
        next(iter(loader(TokenDataset(pairs, TOK))))


def test_a_corrupt_image_names_its_file(tmp_path):
    (tmp_path / "bad.jpg").write_bytes(b"\xff\xd8 not a picture")
    (tmp_path / "a.json").write_text(
        json.dumps({"images": [{"id": 1, "file_name": "bad.jpg", "width": 8, "height": 8}]})
    )
    with pytest.raises(ValueError, match="bad.jpg is corrupt"):
        TokenDataset(readers.read(tmp_path), TOK)[0]


@pytest.mark.parametrize("path", sorted(ROOT.glob("configs/*.yaml")), ids=lambda path: path.stem)
@pytest.mark.parametrize("training", [True, False])
def test_each_config_makes_batches_that_decode(path, training):
    config = Config(path)
    kind = config.train.get("scenes", "figures")
    data = config.dataset(scenes.generate(2, kind=kind), training=training)
    batch = next(iter(loader(data)))
    assert any(data.tok.decode_batch(batch["ids"], width=1, height=1))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("augment: [Flipp]", "no transform 'Flipp'"),
        ("augment: [{Rotate: {angle: 5}}]", "angle"),
        ("sequence: {shuffle: true}", "no key 'shuffle'"),
        ("augmentation: []", "unknown field `augmentation`"),
    ],
)
def test_a_mistake_in_a_config_is_named(line, message, tmp_path):
    (tmp_path / "c.yaml").write_text(f"tokenizer: {{layout: [{{field: box}}], bins: 9}}\n{line}")
    with pytest.raises(ValueError, match=f"c.yaml: .*{message}"):
        Config(tmp_path / "c.yaml")


def grid_polygons(rng):
    """Star-shaped rings on a coarse grid, so that sides and vertices often lie on the edges of a crop."""
    polygons = []
    while len(polygons) < 6:
        angles, radii = np.sort(rng.uniform(0, 2 * np.pi, 9)), rng.uniform(2, 14, (9, 1))
        ring = np.round((rng.uniform(0, 16, 2) + radii * np.c_[np.cos(angles), np.sin(angles)]) / 2) * 2
        if shapely.Polygon(ring).is_valid:
            polygons.append([ring])
    return Objects(boxes=[[0, 0, 1, 1]] * 6, polygons=polygons, labels=range(6), width=16, height=16)


@pytest.mark.parametrize("warp", [A.NoOp(), A.D4(), A.Affine(rotate=(-40, 40), p=1), A.Perspective(p=1)], ids=type)
def test_boxes_are_the_same_whether_or_not_the_layout_has_polygons(warp):
    rng = np.random.default_rng(0)
    pairs = [(np.zeros((16, 16, 3), np.uint8), grid_polygons(rng)) for _ in range(150)]
    plain, outlined = (
        TokenDataset(pairs, Tokenizer(layout, bins=64, num_classes=6), augment=Augment([warp, A.RandomCrop(8, 8)]))
        for layout in ([Box(), Label()], [Box(), Label(), Polygon()])
    )
    for index in range(len(pairs)):
        assert plain[index].objects.labels.tolist() == outlined[index].objects.labels.tolist()
        np.testing.assert_allclose(plain[index].objects.boxes, outlined[index].objects.boxes, atol=1e-6)
