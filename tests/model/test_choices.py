"""What is chosen from the data, and what follows from the encoder."""

import pytest
import torch
from transformers import AutoModel, Dinov2Config

from pix2seq_tok import Objects, columns, readers
from pix2seq_tok.model import _encoder, _settings


def chosen(task, side=40, skeleton=None, **train):
    objects = Objects(
        boxes=[[0, 0, side, side]],
        keypoints=[[(5, 5), (side, side)]] if task == "keypoints" else None,
        width=640,
        height=480,
    )
    return _settings.choose(readers.Annotations.from_objects([objects], skeleton=skeleton), task, {"train": train})


@pytest.mark.parametrize(("pairs", "flips"), [(None, False), (((0, 1),), True)])
def test_joints_are_flipped_only_if_they_have_pairs(pairs, flips):
    skeleton = columns.Skeleton(("a", "b"), flip_pairs=pairs)
    assert ("HorizontalFlip" in chosen("keypoints", skeleton=skeleton)["augment"]) == flips


@pytest.mark.parametrize(
    ("task", "side", "given", "encoder"),
    [
        ("boxes", 100, {}, "microsoft/resnet-18"),
        ("boxes", 300, {}, "facebook/dinov2-small"),
        ("keypoints", 300, {}, "microsoft/resnet-18"),
        ("boxes", 300, {"encoder": "mine"}, "mine"),
    ],
)
def test_large_objects_get_the_transformer(task, side, given, encoder):
    assert chosen(task, side, **given)["train"]["encoder"] == encoder


@pytest.mark.parametrize(("task", "stretched"), [("boxes", True), ("rotated_boxes", False)])
def test_rectangles_at_an_angle_are_not_stretched(task, stretched):
    (affine,) = (step["Affine"] for step in chosen(task)["augment"] if "Affine" in step)
    assert affine["keep_ratio"] != stretched


@pytest.fixture
def transformer(tmp_path):
    torch.manual_seed(0)
    small = Dinov2Config(hidden_size=8, num_hidden_layers=8, num_attention_heads=2, image_size=56)
    AutoModel.from_config(small).save_pretrained(tmp_path)
    return _encoder.pretrained(str(tmp_path), None)


def test_a_transformer_keeps_its_weights_by_default(transformer):
    _encoder.Encoder(transformer, 8, frozen=None)
    assert not any(weight.requires_grad for name, weight in transformer.named_parameters() if "mask_token" not in name)


def test_a_transformers_patches_cover_the_image(transformer):
    """96 pixels are no whole number of patches of 14."""
    encoder, images = _encoder.Encoder(transformer, 8).eval(), torch.zeros(2, 96, 96, 3, dtype=torch.uint8)
    images[1, 86:, 86:] = 255
    plain, marked = encoder(images)
    assert plain.shape == (8, 12, 12) and not torch.allclose(plain, marked, atol=1e-5)
