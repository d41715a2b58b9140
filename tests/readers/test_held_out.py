"""No image is both learnt from and held out, and our own outputs are no input."""

import shutil

import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from pix2seq_tok import Annotations, Objects, readers, tiling

from .support import labelme


def labelled(folder, *names):
    """Each image has pixels of its own."""
    for name in names:
        path = folder / f"{name}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (80, 40), tuple(name.encode()[-3:].rjust(3))).save(path)
        path.with_suffix(".json").write_text(labelme(imagePath=path.name))
    return folder


def stems(dataset):
    return None if dataset is None else [path.stem for path in dataset.image_paths]


@pytest.mark.parametrize(
    ("names", "training", "validation"),
    [
        (["train/a", "train/b", "valid/c", "test/d"], ["a", "b"], ["c"]),
        (["photos/a", "b", "test/d"], ["b", "a"], None),
        (["photos/a", "val/c", "Testing/d"], ["a"], ["c"]),
        (["a", "b", "val/c"], ["a", "b"], ["c"]),
        (["a", "b"], ["a", "b"], None),
        (["valid/c"], ["c"], None),
    ],
)
def test_held_out_folders_are_not_learnt_from(tmp_path, names, training, validation):
    found = readers.read_splits(labelled(tmp_path, *names))
    assert (stems(found.training), stems(found.validation)) == (training, validation)
    assert bool(found.notes) == any("/" in name for name in names)


@pytest.mark.parametrize("names", [["test/d"], ["val/c", "test/d"]])
def test_a_test_split_is_taken_only_by_name(tmp_path, names):
    with pytest.raises(ValueError, match="no split called train"):
        readers.read_splits(labelled(tmp_path, *names))
    assert stems(readers.read_splits(tmp_path, split="test").training) == ["d"]
    assert stems(readers.read_splits(tmp_path / "test").training) == ["d"]


@pytest.mark.parametrize("twin", [shutil.copy, lambda source, link: link.symlink_to(source)])
@pytest.mark.parametrize("split", ["val", "test"])
def test_a_copy_or_link_of_a_held_out_image_leaves_training(tmp_path, twin, split):
    labelled(tmp_path, "train/a", "train/b", f"{split}/c")
    (tmp_path / "train/b.png").unlink()
    twin(tmp_path / split / "c.png", tmp_path / "train/b.png")
    found = readers.read_splits(tmp_path)
    assert stems(found.training) == ["a"]
    assert "1 of the images" in found.notes[-1]


def test_a_validation_set_that_is_passed_is_kept_whole(tmp_path):
    data = readers.read(labelled(tmp_path, *"abcd"))
    found = readers.read_splits(data[:3], validation=data[2:])
    assert (stems(found.training), stems(found.validation)) == (["a", "b"], ["c", "d"])
    same = readers.read_splits(data, validation=data)
    assert (len(same.training), same.validation) == (4, None)
    assert "validation" in same.notes[0]


def test_repeats_stay_on_one_side(tmp_path):
    on_disk = readers.read(labelled(tmp_path, *"abcde"))
    pixels = [np.full((9, 9, 3), level, np.uint8) for level in range(5)]
    in_memory = Annotations.from_objects([Objects(points=[[1, 1]], width=9, height=9)] * 5, images=pixels)
    for data in on_disk, in_memory:
        rest, held_out = readers.hold_out(data[[0, 1, 2, 3, 4] * 3], 0.4, seed=1)
        assert (len(rest), len(held_out)) == (9, 2)
        assert set(rest.image_paths).isdisjoint(held_out.image_paths)
        assert readers.hold_out(data, 0.4, seed=1)[1].image_ids == data.split(0.4, seed=1)[1].image_ids
        assert len(readers.hold_out(data[[0, 0]], 0.5)[1]) == 0


def test_all_images_are_found_but_our_own(tmp_path):
    labelled(tmp_path, "a", "run", "trained/b")
    Image.new("RGB", (9, 9)).save(tmp_path / "unlabelled.JPG")
    for name in ("run.json", "tokenizer.json"):
        (tmp_path / "trained" / name).write_text("{}")
    mark = PngImagePlugin.PngInfo()
    mark.add_text("Software", "pix2seq-tok")
    Image.new("RGB", (9, 9)).save(tmp_path / "drawn.png", pnginfo=mark)
    assert [path.name for path in readers.find_images(tmp_path)] == ["a.png", "run.png", "unlabelled.JPG"]
    assert stems(readers.read(tmp_path)) == ["a", "run"]


def test_yolo_splits_without_class_names_have_the_same_classes(tmp_path):
    for name, label in ("train/a", 0), ("val/b", 2):
        labelled(tmp_path, name).joinpath(f"{name}.json").rename(tmp_path / f"{name}.txt").write_text(
            f"{label} .5 .5 .1 .1"
        )
    assert readers.read_splits(tmp_path).training.class_names == ["0", "1", "2"]


def test_a_dataset_that_was_read_whole_gives_its_training_split_too(tmp_path):
    whole = readers.read(labelled(tmp_path, "train/a", "train/b", "train/copy", "valid/c", "test/d"))
    shutil.copy(tmp_path / "test/d.png", tmp_path / "train/copy.png")
    for data in whole, whole.with_objects(whole):
        found = readers.read_splits(data)
        assert (stems(found.training), stems(found.validation)) == (["a", "b"], ["c"])
        assert "test" in found.notes[0]
    assert set(stems(readers.read_splits(tiling.crops(whole, tile=40)).validation)) == {"c"}


def test_every_split_is_learnt_from_only_if_asked_for(tmp_path):
    whole = readers.read(labelled(tmp_path, "train/a", "valid/c", "test/d"))
    for found in (
        readers.read_splits(tmp_path, split="all"),
        readers.read_splits(whole, split="all"),
        readers.read_splits(readers.read(tmp_path, split="all")),
        readers.read_splits(whole[[0, 1, 2]]),
    ):
        assert (sorted(stems(found.training)), found.validation) == (["a", "c", "d"], None)
