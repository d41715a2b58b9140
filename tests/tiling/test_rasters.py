import dataclasses
import json
import pickle
import sys

import numpy as np
import pytest
import rasterio
from PIL import Image

from pix2seq_tok import geo, readers
from pix2seq_tok._base.images import as_rgb, read_size
from tests.tiling.support import geotiff

RAMP = np.tile(np.arange(100, 1100, 10, dtype=np.uint16), (60, 1))


def test_a_window_is_that_part_of_the_whole(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (3, 50, 70), np.uint8)
    pixels[1, 0, 0] = 0  # no gap, as the other bands hold data
    raster = pickle.loads(pickle.dumps(geo.open_image(geotiff(tmp_path / "a.tif", pixels, nodata=0))))
    expected = pixels.transpose(1, 2, 0)
    assert raster.shape == (50, 70, 3)
    np.testing.assert_array_equal(np.asarray(raster), expected)
    np.testing.assert_array_equal(raster[10:20, -30:900], expected[10:20, -30:900])
    with pytest.raises(IndexError, match="by windows"):
        raster[::2]


def test_sixteen_bits_fill_the_range_with_one_scaling_for_all_windows(tmp_path):
    raster = geo.Raster(geotiff(tmp_path / "a.tif", RAMP))
    assert (raster[:, :].min(), raster[:, :].max(), round(raster[:, :].mean())) == (0, 255, 128)
    np.testing.assert_array_equal(raster[:, :10], raster[:, :][:, :10])
    np.testing.assert_allclose(raster.scaling.applied(RAMP) * 255, raster[:, :], atol=0.51)


@pytest.mark.parametrize(("dtype", "gap", "nodata"), [("uint16", 65535, 65535), ("float32", np.nan, None)])
def test_gaps_are_black_and_do_not_count(tmp_path, dtype, gap, nodata):
    pixels = RAMP.astype(dtype)
    pixels[:30] = gap
    raster = geo.Raster(geotiff(tmp_path / "a.tif", pixels, nodata=nodata))
    assert raster.scaling.high[0] == pytest.approx(1085, abs=6)
    assert not raster[:30].any()


def test_bands_are_chosen_by_name_or_by_hand(tmp_path):
    path = geotiff(tmp_path / "a.tif", np.stack([RAMP + 1000 * band for band in range(8)]))
    assert read_size(path) == (100, 60)
    assert geo.Scaling.of([path]).bands == (1, 2, 3)
    with rasterio.open(path, "r+") as file:
        file.descriptions = ["Coastal", "Blue", "Green", "Yellow", "Red", "Edge", "NIR1", "NIR2"]
    assert geo.Scaling.of([path]).bands == (5, 3, 2)
    chosen = geo.Scaling.of([path], bands=[8, 5, 3])
    assert chosen.low == pytest.approx((7110, 4110, 2110), abs=10)
    assert geo.Scaling(**json.loads(json.dumps(dataclasses.asdict(chosen)))) == chosen
    with pytest.raises(ValueError, match="no band 9, only 8"):
        geo.Scaling.of([path], bands=[9])


def test_a_scaling_of_another_depth_is_refused(tmp_path):
    deep, plain = geotiff(tmp_path / "a.tif", RAMP), geotiff(tmp_path / "b.tif", RAMP.astype(np.uint8))
    for image, other in [(deep, plain), (plain, deep)]:
        with pytest.raises(ValueError, match="but the scaling is for"):
            geo.Raster(image, geo.Scaling.of([other]))
    with pytest.raises(ValueError, match="no one scaling fits both"):
        geo.Scaling.of([deep, plain])


def test_a_palette_gives_its_colours(tmp_path):
    path = geotiff(tmp_path / "a.tif", np.eye(4, dtype=np.uint8), photometric="palette")
    with rasterio.open(path, "r+") as file:
        file.write_colormap(1, {0: (9, 8, 7), 1: (200, 0, 50)})
    assert as_rgb(path)[0, :2].tolist() == [[200, 0, 50], [9, 8, 7]]


def test_a_file_cut_short_is_named(tmp_path):
    path = geotiff(tmp_path / "a.tif", RAMP)
    path.write_bytes(path.read_bytes()[:3000])
    with pytest.raises(ValueError, match="a.tif is corrupt or cut short"):
        as_rgb(path)


def test_ordinary_images_stay_as_they_are(tmp_path):
    Image.fromarray(RAMP).save(tmp_path / "deep.tif")
    Image.new("RGB", (4, 3), (1, 2, 3)).save(tmp_path / "misnamed.tif", "PNG")
    np.testing.assert_allclose(as_rgb(tmp_path / "deep.tif")[..., 0], RAMP / 65535, rtol=1e-6)
    assert geo.open_image(tmp_path / "misnamed.tif")[0, 0].tolist() == [1, 2, 3]
    assert geo.Scaling.of([tmp_path / "misnamed.tif"]) is None


def test_without_the_extra_a_geotiff_still_opens(tmp_path, monkeypatch):
    deep, plain = geotiff(tmp_path / "a.tif", RAMP), geotiff(tmp_path / "b.tif", RAMP.astype(np.uint8))
    monkeypatch.setitem(sys.modules, "rasterio", None)
    assert as_rgb(plain).shape == (60, 100, 3)
    with pytest.raises(ImportError, match=r"pix2seq-tok\[geo\]"):
        as_rgb(deep)


def test_the_real_sixteen_bit_tile_is_not_black(shared):
    image = readers.read(shared / "data/buildings_spacenet/original/coco_sample_2.json").image(0)
    assert image.dtype == np.float32
    assert 0.2 < image.mean() < 0.5


@pytest.mark.parametrize("marker", ["alpha", "mask"])
def test_what_an_alpha_band_or_a_mask_hides_is_black_and_does_not_count(tmp_path, marker):
    bands = np.stack([RAMP] * 3)
    bands[:, :30] = 60_000
    valid = np.repeat([0, 1], 30)[:, None] * np.ones_like(RAMP)
    if marker == "alpha":
        with_alpha = np.concatenate([bands, valid[None] * 65535]).astype(np.uint16)
        path = geotiff(tmp_path / "a.tif", with_alpha, photometric="RGB", alpha="YES")
    else:
        with rasterio.open(path := geotiff(tmp_path / "a.tif", bands), "r+") as file:
            file.write_mask(valid.astype(bool))
    raster = geo.open_image(path)
    assert raster.scaling.high[0] == pytest.approx(1085, abs=6)
    assert (raster[:30].max(), raster[30:].max()) == (0, 255)


def test_radar_is_seen_by_its_amplitude(tmp_path):
    radar = geo.open_image(geotiff(tmp_path / "radar.tif", (RAMP * (0.6 - 0.8j)).astype(np.complex64)))
    np.testing.assert_allclose(radar[:], geo.open_image(geotiff(tmp_path / "a.tif", RAMP))[:], atol=1)
