import json

import numpy as np
import pytest
import shapely
import torch
from torch.utils.data import ConcatDataset, DataLoader, DistributedSampler

from pix2seq_tok import (
    Box,
    Keypoints,
    Label,
    Noise,
    Objects,
    Polygon,
    Text,
    Tokenizer,
    compat,
    permutation,
    presets,
    readers,
    scenes,
)
from pix2seq_tok.data import Augment, Config, TokenDataset
from pix2seq_tok.data._albumentations import A
from tests.support import ROOT

TOK = Tokenizer([Box(), Label(), Polygon()], bins=64, num_classes=4)
DATA = scenes.generate(6, size=48)


def dataset(seed=0):
    return TokenDataset(DATA, TOK, augment=Augment([A.RandomCrop(40, 40), A.D4(), A.ColorJitter()]), seed=seed)


def epoch(loader, number):
    """The bytes of each sample, by its index."""
    if number is not None:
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


@pytest.mark.parametrize(("context", "persistent"), [(None, False), ("fork", False), ("spawn", True)])
def test_neither_workers_nor_leaving_out_set_epoch_change_a_byte(context, persistent):
    expected = [epoch(loader(dataset()), n) for n in range(3)]
    workers = {"num_workers": 2 - persistent, "multiprocessing_context": context, "persistent_workers": persistent}
    other = loader(dataset(), shuffle=True, **workers if context else {})
    assert [epoch(other, None) for _ in range(3)] == expected
    assert other.dataset[0].seed == other.dataset[0, 0].seed != other.dataset[1, 0].seed
    assert [epoch(other, n) for n in (1, 1)] == [expected[1]] * 2


def test_epochs_differ_through_a_wrapper_and_between_ranks(monkeypatch):
    def first_seeds(passes):
        wrapped = DataLoader(ConcatDataset([dataset()]), collate_fn=lambda samples: samples[0].seed)
        return {next(iter(wrapped)) for _ in range(passes)}

    seeds = first_seeds(2)
    monkeypatch.setattr(torch.distributed, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.distributed, "get_rank", lambda: 1)
    monkeypatch.setattr(torch.distributed, "get_world_size", lambda: 2)
    assert len(seeds | first_seeds(2)) == 4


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


def test_joints_of_unknown_sides_are_learnt_without_the_mirror():
    pairs, flip = [(DATA.image(0), Objects(keypoints=[[[5, 5], [9, 9]]], width=48, height=48))], [A.HorizontalFlip(p=1)]
    with pytest.warns(UserWarning, match="not mirrored"):
        sample = TokenDataset(pairs, Tokenizer([Keypoints(2)], bins=9), augment=Augment(flip))[0]
    assert np.array_equal(sample.image, DATA.image(0)) and sample.objects == pairs[0][1]
    boxes = TokenDataset(pairs, Tokenizer([Box()], bins=9), augment=Augment(flip))[0].objects.boxes
    assert boxes.tolist() == [[39, 5, 43, 9]]


@pytest.mark.parametrize(
    ("order", "tok"),
    [
        ("random", presets.pix2poly(bins=49)),
        ("raster", presets.pix2poly(bins=49)),
        ("given", compat.Tokenizer(1, 49, 48, 48)),
    ],
)
def test_pix2polys_matrix_and_masks_follow_its_tokens(order, tok):
    square = np.array([(0, 0), (1, 0), (1, 1), (0, 1)])
    roofs = Objects(polygons=[[square * 20 + 2], [square * 8 + 30]], holes=[[square * 6 + 9], []], width=48, height=48)
    pairs = [(DATA.image(0), roofs), (DATA.image(1), roofs[:0])]
    data = TokenDataset(pairs, tok, augment=Augment([A.HorizontalFlip(p=1)]), permutation=16, order=order)
    batch = next(iter(loader(data)))
    vertices = tok.decode(batch["ids"][0], width=48, height=48)
    found = permutation.to_polygons(vertices, batch["permutation"][0]).column("polygons")
    assert sorted(found.areas()) == pytest.approx([64, 364], abs=0.01)
    assert batch["ids"].shape == (2, 34) and torch.equal(batch["permutation"][1], torch.eye(16))
    rows, columns = np.indices((48, 48)) + 0.5
    assert np.array_equal(batch["masks"][0, 0], shapely.contains_xy(shapely.union_all(found.shapes()), columns, rows))
    assert sorted(batch["corner_masks"][0, 0].nonzero().flip(1).tolist()) == sorted(vertices.points.round().tolist())
    with pytest.raises(ValueError, match="would cut rings"):
        TokenDataset(pairs, tok, permutation=16, max_tokens=32)


def test_a_phrase_is_one_sequence_with_all_its_boxes(byte_text):
    tok = Tokenizer([Box()], bins=49, prompt=[Text(byte_text)])
    pets = Objects(boxes=[[i, i, 9, 9] for i in range(3)], texts=["a cat", "a dog", "a cat"], width=48, height=48)
    batch = next(iter(loader(TokenDataset([(DATA.image(0), pets[:0]), (DATA.image(0), pets)], tok, order="given"))))
    assert batch["image_index"].tolist() == [1, 1]
    for ids, mask, phrase, rows in zip(batch["ids"], batch["mask"], ("a cat", "a dog"), ([0, 2], [1]), strict=True):
        assert ids[mask].tolist() == [*tok.encode_prompts([phrase]).ids[0], *tok.encode(pets[rows]).ids[1:]]


def test_captions_need_no_geometry(byte_text):
    data = TokenDataset(DATA, Tokenizer([Text(byte_text)], bins=2))
    assert data[0].objects.texts == [DATA.class_names[label] for label in DATA[0].labels]


def test_a_config_from_a_dict_takes_fields_or_a_tokenizer():
    shared = {"resize": [{"Resize": {"height": 16, "width": 16}}], "sequence": {"padding": 200}}
    for written in (TOK, {"layout": [Box(), {"field": "label"}, Polygon()], "bins": 64}):
        validation = loader(Config.from_dict({"tokenizer": written, **shared}).dataset(DATA, training=False))
        assert validation.dataset.tok == TOK and epoch(validation, None) == epoch(validation, None)
    with pytest.raises(ValueError, match=r"^The config: albumentations has no transform"):
        Config.from_dict({"tokenizer": TOK, "augment": ["Flipp"]})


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
    pairs = [(np.zeros((16, 16, 3), np.uint8), grid_polygons(rng)) for _ in range(60)]
    plain, outlined = (
        TokenDataset(pairs, Tokenizer(layout, bins=64, num_classes=6), augment=Augment([warp, A.RandomCrop(8, 8)]))
        for layout in ([Box(), Label()], [Box(), Label(), Polygon()])
    )
    for index in range(len(pairs)):
        assert plain[index].objects.labels.tolist() == outlined[index].objects.labels.tolist()
        np.testing.assert_allclose(plain[index].objects.boxes, outlined[index].objects.boxes, atol=1e-6)
