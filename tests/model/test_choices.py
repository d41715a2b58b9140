"""What is chosen from the data, and what follows from the encoder."""

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModel, Dinov2Config

from pix2seq_tok import Annotations, Objects, Polygon, columns, readers
from pix2seq_tok.model import _defaults, _encoder, _plan
from pix2seq_tok.model._settings import Settings
from pix2seq_tok.model._views import Placement


def planned(objects, copies=1, config=None, **options):
    image = np.zeros((int(objects.height), int(objects.width), 3), np.uint8)
    dataset = Annotations.from_objects([objects] * copies, images=[image] * copies, **options)
    return _plan.make_plan(_plan.Data(dataset, dataset, "", None, []), None, config or {})


def boxes(side, **columns):
    return Objects(boxes=[[0, 0, side, side]], labels=[0], width=640, height=480, **columns)


def circle(x, y, radius, count=60):
    angles = np.arange(count) / count * 2 * np.pi
    return np.column_stack([x + radius * np.cos(angles), y + radius * np.sin(angles)])


@pytest.mark.parametrize(("pairs", "flips"), [(None, False), (((0, 1),), True)])
def test_joints_are_flipped_only_if_they_have_pairs(pairs, flips):
    skeleton = columns.Skeleton(("a", "b"), flip_pairs=pairs)
    plan = planned(boxes(40, keypoints=[[(5, 5), (40, 40)]]), skeleton=skeleton)
    assert ("HorizontalFlip" in plan.config["augment"]) == flips


def test_small_objects_get_more_pixels_and_large_ones_larger_crops():
    small, large = planned(boxes(20)).settings, planned(boxes(470)).settings
    assert (small.image_size, small.crop_size) == ((640, 480), (256, 256))
    assert large.image_size == large.crop_size == (448, 336)


@pytest.mark.parametrize("images", [10, 450, 20_000])
def test_the_default_budget_shows_every_image_and_grows_on_a_gpu(images):
    settings = Settings(image_size=(576, 432), crop_size=(256, 256))
    steps = _defaults.default_steps(settings, images, 8, cached=True, on_cpu=True)
    assert steps * 8 / _defaults.crops_per_view(settings, cached=True) >= images
    assert steps < _defaults.default_steps(settings, 2 * images, 8, cached=True, on_cpu=True)
    assert steps <= _defaults.default_steps(settings, images, 8, cached=True, on_cpu=False)


def test_traced_outlines_keep_their_holes_and_parts():
    outline = {"polygons": [[circle(500, 400, 30), circle(200, 200, 150)]], "holes": [[circle(200, 200, 100)]]}
    objects = Objects(labels=[0], width=640, height=480, **outline)
    plan = planned(objects, config={"augment": []})
    tok = plan.views.dataset.tok
    written = tok.decode(plan.views[0].records.ids[0], width=640, height=480)
    assert Polygon(holes=True) in tok.layout
    assert [len(ring) for ring in (*written.polygons[0], *written.holes[0])] == [32, 11, 32]
    assert written.column("polygons").overlaps(objects.column("polygons")) > 0.95


def test_a_crowded_image_keeps_every_object():
    corners = np.random.default_rng(0).uniform(0, 470, (600, 2))
    crowd = Objects(boxes=np.hstack([corners, corners + 5]), labels=[0] * 600, width=640, height=480)
    assert len(planned(crowd, config={"augment": []}).views[0].records.ids) == 600


def test_each_epoch_shows_every_image_once_under_a_new_augmentation():
    images = [Objects(boxes=[[10, 10, 50, 30]] * (count + 1), width=64, height=64) for count in range(5)]
    dataset = Annotations.from_objects(images, images=[np.zeros((64, 64, 3), np.uint8)] * 5)
    views = _plan.make_plan(_plan.Data(dataset, dataset, "", None, []), None, {}).views
    first, second = ({len(views[n].boxes): views[n].boxes for n in range(start, start + 5)} for start in (0, 5))
    assert sorted(first) == sorted(second) == [1, 2, 3, 4, 5]
    assert not any(np.allclose(first[count], second[count]) for count in first)


def test_validation_images_are_never_learnt_from(tmp_path):
    images = [np.full((8, 8, 3), shade, np.uint8) for shade in range(40)]
    dataset = Annotations.from_objects([Objects(boxes=[[0, 0, 4, 4]], width=8, height=8)] * 40, images=images)
    for validation, counts in [(None, (36, 4)), (dataset[30:], (30, 10))]:
        data = _plan.divide(readers.read_splits(dataset, validation=validation), Settings())
        shades = [{part.image(i)[0, 0, 0] for i in range(len(part))} for part in (data.training, data.validation)]
        assert tuple(map(len, shades)) == counts and shades[0].isdisjoint(shades[1])


@pytest.mark.parametrize("form", [1, 2])
def test_objects_stay_on_their_pixels_on_the_canvas(form):
    image = np.zeros((90, 301, 3), np.uint8)
    image[30:60, 200:260] = 255
    placement = Placement.of(301, 90, Settings(image_size=(96, 64), form=form))
    rows, columns = np.nonzero(placement.paint(image)[..., 0] > 160)
    assert np.allclose([columns.mean() + 0.5, rows.mean() + 0.5, 1], placement.matrix @ [230, 45, 1], atol=0.5)


@pytest.fixture
def transformer(tmp_path):
    torch.manual_seed(0)
    small = Dinov2Config(hidden_size=8, num_hidden_layers=8, num_attention_heads=2, image_size=56)
    AutoModel.from_config(small).save_pretrained(tmp_path)
    return tmp_path


def test_a_transformer_is_frozen_and_its_patches_cover_the_image(transformer):
    """96 pixels are no whole number of patches of 14."""
    encoder = _encoder.Encoder(_encoder.load_backbone(str(transformer), None), Settings(dim=8)).eval()
    assert encoder.cacheable and not any(weight.requires_grad for weight in encoder.backbone.parameters())
    images = torch.zeros(2, 96, 96, 3, dtype=torch.uint8)
    images[1, 86:, 86:] = 255
    plain, marked = encoder.stages(images)[0]
    assert plain.shape == (8, 6, 6) and not torch.allclose(plain, marked, atol=1e-5)


def test_an_encoder_whose_weights_do_not_load_is_refused(transformer):
    file = transformer / "model.safetensors"
    weights = {name: weight.clone() for name, weight in load_file(file).items() if "layer.3." not in name}
    save_file(weights, file, {"format": "pt"})
    with pytest.raises(ValueError, match="has no weights for 6 of"):
        _encoder.load_backbone(str(transformer), None)
