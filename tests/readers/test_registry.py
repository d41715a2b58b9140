import msgspec
import pytest

from pix2seq_tok import Objects, readers
from pix2seq_tok.readers import _registry
from tests.readers.support import VOC, coco, read


def read_dots(source):
    points = [[list(map(float, file.read_text().split()))] for file in source.files]
    return readers.Annotations.from_objects([Objects(points=own, width=9, height=9) for own in points])


@pytest.fixture
def dots(monkeypatch):
    monkeypatch.setattr(_registry, "_READERS", dict(_registry._READERS))
    readers.register("dots", recognises=lambda file: file.suffix == ".dots", read=read_dots)


def test_a_registered_reader_gets_splits_and_counts(tmp_path, dots):
    files = {"train/a.dots": "1 2", "valid/b.dots": "3 4", "c.dots": "5 6", "old/a.xml": VOC}
    found = read(tmp_path, files, split="val")
    assert [objects.points.tolist() for objects in found] == [[[3, 4]]]
    assert found.left_out == {"annotation files in no split": 1, "files in another format (Pascal VOC)": 1}
    assert readers.splits(tmp_path) == ["train", "val"]


@pytest.mark.parametrize("name", ["dots", "coco"])
def test_a_name_is_taken_once(dots, name):
    with pytest.raises(ValueError, match="already a reader .*COCO.*dots"):
        readers.register(name, recognises=bool, read=read_dots)


def test_an_unknown_format_lists_the_readers(tmp_path, dots):
    with pytest.raises(ValueError, match="DeepLabCut.*COCO.*dots"):
        read(tmp_path, {"a.bin": "?"})


@pytest.mark.parametrize("split", [None, "val"])
def test_a_coco_file_is_parsed_once_and_only_if_wanted(tmp_path, monkeypatch, split):
    parsed, decode = [], msgspec.json.decode
    monkeypatch.setattr(msgspec.json, "decode", lambda data, **options: parsed.append(data) or decode(data, **options))
    read(tmp_path, {"train.json": coco(), "val.json": coco()}, split=split)
    assert len(parsed) == (1 if split else 2)


def test_an_unknown_way_with_masks(tmp_path):
    with pytest.raises(ValueError, match='"polygons" or None'):
        read(tmp_path, {"a.json": coco()}, masks="outlines")
