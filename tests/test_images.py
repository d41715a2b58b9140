import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from pix2seq_tok import geo
from pix2seq_tok._base.images import as_rgb, probe, to_uint8

NOISE = np.random.default_rng(0).integers(0, 256, (12, 20, 3), np.uint8)
DIM = np.tile(np.linspace(100, 350, 40).astype(np.uint16), (30, 1))


@pytest.mark.parametrize("suffix", ["png", "webp", "tif", "jpg"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_file_and_its_pil_image_are_turned_alike(tmp_path, suffix, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    path = tmp_path / f"a.{suffix}"
    options = {"webp": {"lossless": True}, "jpg": {"quality": 100, "subsampling": 0}}.get(suffix, {})
    Image.fromarray(NOISE).save(path, exif=exif, **options)
    stored = Image.fromarray(NOISE)
    stored.getexif()[0x0112] = orientation
    upright = np.asarray(ImageOps.exif_transpose(stored))
    assert probe(path)[:2] == upright.shape[1::-1]
    for image in (path, Image.open(path)):
        np.testing.assert_allclose(as_rgb(image).astype(int), upright, atol=6 if suffix == "jpg" else 0)


@pytest.mark.parametrize("channels", [1, 3])
def test_a_dim_16_bit_image_keeps_its_levels_and_is_not_black(tmp_path, channels):
    values = np.dstack([DIM] * channels)
    path = tmp_path / "a.png"
    cv2.imwrite(str(path), values)
    scaling = geo.Scaling.of([path])
    assert probe(path).is_deep and scaling == geo.Scaling.of([values])
    for image in (lambda: path, lambda: Image.open(path), lambda: values):
        np.testing.assert_allclose(as_rgb(image())[..., 0], DIM / 65535, rtol=1e-6)
        for given in (None, scaling):
            np.testing.assert_allclose(to_uint8(image(), given)[0, [0, 20, 39], 1], [0, 131, 255], atol=2)
    assert to_uint8(values + 125, scaling)[0, 0, 0] == 128


def test_16_bits_that_fill_their_range_keep_their_brightness():
    photograph = NOISE // 2 + 40
    np.testing.assert_array_equal(to_uint8(photograph.astype(np.uint16) * 257), photograph)


@pytest.mark.parametrize("dtype", ["float32", "int16"])
def test_a_file_without_a_white_of_its_own_is_stretched(tmp_path, dtype):
    cv2.imwrite(str(tmp_path / "a.tif"), DIM.astype(dtype) - 200)
    pixels = as_rgb(tmp_path / "a.tif")
    assert (pixels.min(), pixels.max(), round(float(pixels.mean()), 1)) == (0, 1, 0.5)
