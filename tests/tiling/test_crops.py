import pickle

import numpy as np
import pytest
from PIL import Image

from pix2seq_tok import Annotations, Objects, columns, geo, readers, tiling
from tests.tiling.support import geotiff

BOXES = Objects(boxes=[[10, 10, 70, 20], [80, 30, 90, 38]], labels=[1, 0], width=100, height=40)


def test_crops_show_their_objects_at_their_own_scale():
    image = np.random.default_rng(0).integers(1, 256, (40, 100, 3), np.uint8)
    crops = tiling.crops(Annotations.from_objects([BOXES], images=[image], class_names=["a", "b"]), tile=48)
    assert (crops.image_ids, crops.class_names) == (["0_0_0", "0_48_0", "0_52_0"], ["a", "b"])
    assert crops[1] == Objects(boxes=[[0, 10, 22, 20], [32, 30, 42, 38]], labels=[1, 0], width=48, height=48)
    pixels = crops[1:].image(0)
    np.testing.assert_array_equal(pixels[:40], image[:, 48:96])
    assert not pixels[40:].any()


def test_rasters_share_one_scaling_and_are_never_read_whole(tmp_path, monkeypatch):
    paths = [geotiff(tmp_path / f"{level}.tif", np.full((40, 100), level, np.uint16)) for level in (300, 900)]
    monkeypatch.delattr(geo.Raster, "__array__")
    dataset = Annotations.from_objects([BOXES] * 2, images=paths)
    crops = pickle.loads(pickle.dumps(tiling.crops(dataset, tile=40, overlap=10)))
    assert [crops.image(i).max() for i in range(len(crops))] == [0, 0, 0, 255, 255, 255]
    assert tiling.crops(dataset[::-1], tile=None).image(0).min() == 255
    assert tiling.crops(dataset, tile=40, scaling=geo.Scaling([1], [0], [1500])).image(0).max() == 51


def test_a_raster_of_another_size_is_refused(tmp_path):
    dataset = Annotations.from_objects([BOXES], images=[geotiff(tmp_path / "a.tif", np.ones((50, 100), np.uint8))])
    with pytest.raises(ValueError, match="is 100x50, but its annotation says 100x40"):
        tiling.crops(dataset, tile=40).image(0)


def test_the_real_tile_cut_and_merged_again(shared):
    dataset = readers.read(shared / "data/buildings_spacenet/original/coco_sample_2.json")
    crops = tiling.crops(dataset, tile=224, overlap=34)
    unseen = iter(range(len(crops)))

    def model(tiles):
        for pixels, i in zip(tiles, unseen, strict=False):
            np.testing.assert_array_equal(pixels, crops.image(i))
            yield crops[i]

    found = tiling.predict(model, dataset.image_paths[0], tile=224, overlap=34)
    assert sum(map(len, crops)) > len(found) == 43
    ours, theirs = (objects.column("polygons") for objects in (found, dataset[0]))
    assert len(ours.vertices()[0]) == len(theirs.vertices()[0])
    assert np.sort(ours.areas()) == pytest.approx(np.sort(theirs.areas()))


def test_a_selection_of_crops_knows_its_images_and_windows():
    images = [np.zeros((40, 100, 3), np.uint8)] * 2
    crops = tiling.crops(Annotations.from_objects([BOXES] * 2, images=images), tile=48)[[4, 2]]
    assert crops.source_indices.tolist() == [1, 0]
    assert crops.windows.tolist() == [[48, 0, 96, 40], [52, 0, 100, 40]]


def test_crops_keep_what_scores_need():
    marked = BOXES.replace(difficult=columns.Difficult([False, True]))
    dataset = Annotations.from_objects([BOXES]).with_objects([marked], crowds=[BOXES[1:]])
    crops = tiling.crops(dataset, tile=48)
    assert [objects.difficult.tolist() for objects in crops.ground_truth] == [[False], [False, True], [False, True]]
    assert [objects.boxes.tolist() for objects in crops.crowds] == [[], [[32, 30, 42, 38]], [[28, 30, 38, 38]]]


def test_16_bit_images_share_one_scaling_on_disk_or_in_memory(tmp_path):
    arrays = [np.full((40, 100), level, np.uint16) for level in (300, 900)]
    paths = [tmp_path / "dark.png", tmp_path / "bright.png"]
    for array, path in zip(arrays, paths, strict=True):
        Image.fromarray(array).save(path)
    for images, scaling in [(paths, None), (arrays, geo.Scaling.of(arrays))]:
        crops = tiling.crops(Annotations.from_objects([BOXES] * 2, images=images), tile=None, scaling=scaling)
        assert [crops.image(0).max(), crops.image(1).min()] == [0, 255]


def test_a_tile_too_large_to_fill_up_is_refused():
    with pytest.raises(ValueError, match="at most 8192"):
        tiling.predict(list, np.zeros((9, 9)), tile=10**7, overlap=0, pad=True)
