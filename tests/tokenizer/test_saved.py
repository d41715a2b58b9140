import dataclasses
import json
import pickle

import huggingface_hub
import pytest

from pix2seq_tok import Box, Label, Objects, Polygon, Tokenizer, Vocab
from tests.support import LAYOUTS, ROOT, random_objects, tokenizer

FROZEN = ROOT / "tests/saved/tokenizer_v1.json"


def test_default_ids_hold_only_what_the_layout_needs():
    assert tokenizer("boxes").vocab == Vocab(bos=50, eos=51, pad=52, class_start=53, size=57)
    everything = tokenizer("everything", noise=True).vocab
    assert (everything.noise, everything.missing, everything.sep, everything.end) == (57, 58, 59, 60)
    assert (everything.markers, everything.size) == ({"then": 61}, 62)


def test_an_explicit_vocab_may_share_pad_and_eos():
    tok = Tokenizer([Box()], bins=50, vocab=Vocab(coord_start=500, bos=1, eos=0, pad=0))
    images = [random_objects(0, 2), random_objects(1, 0)]
    for side in ("left", "right"):
        ids = tok.encode_batch(images, pad_side=side).ids
        assert [len(row) for row in tok.decode_batch(ids, width=1, height=1)] == [2, 0]


@pytest.mark.parametrize(
    ("layout", "vocab", "message"),
    [
        ([Box()], Vocab(bos=9, eos=11, pad=12, class_start=20), r"a coordinate \(ids 0-9\) overlaps BOS"),
        ([Box(), Label()], Vocab(bos=10, eos=11, pad=12, class_start=12), "overlaps"),
        ([Polygon()], Vocab(bos=10, eos=11, pad=12, class_start=20, end=13), r"Vocab\(sep="),
        ([Box()], Vocab(bos=10, eos=11, pad=12, class_start=20, size=5), "size is 5"),
    ],
)
def test_unsound_vocabs_are_refused(layout, vocab, message):
    with pytest.raises(ValueError, match=message):
        Tokenizer(layout, bins=10, num_classes=2, vocab=vocab)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_saving_and_pickling(layout, tmp_path):
    tok = tokenizer(layout, quantizer="florence2")
    tok.save(tmp_path / "tok.json")
    assert Tokenizer.load(tmp_path / "tok.json") == pickle.loads(pickle.dumps(tok)) == tok != tokenizer(layout)
    with pytest.raises(dataclasses.FrozenInstanceError):
        tok.bins = 3


def test_a_file_of_format_version_1_gives_the_ids_that_it_always_gave():
    objects = Objects(
        boxes=[[10, 20, 30, 40]],
        labels=[2],
        keypoints=[[[50, 60], [0, 0]]],
        visibility=[[2, 0]],
        polygons=[[[(1, 2), (3, 4), (5, 9)]] * 2],
        points=[[70.9, 100]],
        width=100,
        height=100,
    )
    tok, ring = Tokenizer.load(FROZEN), [1, 2, 3, 4, 5, 9]
    expected = [100, 110, 20, 10, 40, 30, 105, 50, 60, 107, 107, *ring, 108, 108, *ring, 109, 70, 99, 101]
    assert tok.encode(objects).ids.tolist() == expected
    assert tok.encode_prompts([None]).ids.tolist() == [[111, 100]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 3}, "format version 3"),
        ({"colour": "red"}, "unknown field `colour`"),
        ({"layout": [{"field": "box", "rotated": True}]}, "unknown field `rotated`"),
        ({"layout": [{"field": "cuboid"}]}, "cuboid"),
        ({"layout": [{"field": "box"}]}, r"no `order` at `\$.layout\[0\]`"),
        ({"quantizer": {}}, "no `scale`"),
        ({"format": None}, "not a saved tokenizer"),
    ],
)
def test_what_is_not_understood_is_refused_by_name(change, message, tmp_path):
    path = tmp_path / "tok.json"
    path.write_text(json.dumps(json.loads(FROZEN.read_text()) | change))
    with pytest.raises(ValueError, match=f"tok.json: .*{message}"):
        Tokenizer.load(path)


def test_a_file_as_windows_saves_it(tmp_path):
    (tmp_path / "tok.json").write_text(FROZEN.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert Tokenizer.load(tmp_path / "tok.json") == Tokenizer.load(FROZEN)


def test_save_pretrained_lies_beside_a_text_tokenizer(tmp_path):
    (tmp_path / "tokenizer.json").write_text("{}")
    with pytest.raises(FileNotFoundError, match="pix2seq_tok.json"):
        Tokenizer.from_pretrained(tmp_path)
    tokenizer("pose").save_pretrained(tmp_path)
    assert Tokenizer.from_pretrained(str(tmp_path)) == tokenizer("pose")
    assert (tmp_path / "tokenizer.json").read_text() == "{}"


def test_from_pretrained_asks_the_hub_for_a_name_that_is_no_folder(tmp_path, monkeypatch):
    [file] = tokenizer("boxes").save_pretrained(tmp_path / "new" / "folder")

    def download(name, file_name, revision):
        if (name, file_name, revision) != ("owner/model", "pix2seq_tok.json", "v2"):
            raise huggingface_hub.errors.LocalEntryNotFoundError("no such file")
        return file

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    assert Tokenizer.from_pretrained("owner/model", revision="v2") == tokenizer("boxes")
    with pytest.raises(FileNotFoundError, match="owner/other is neither a folder nor a model"):
        Tokenizer.from_pretrained("owner/other")
