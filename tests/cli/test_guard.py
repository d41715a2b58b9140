"""No command writes over what it reads, or over another output's side files."""

import json
import os
import shutil
from pathlib import Path

import pytest

from pix2seq_tok import readers
from pix2seq_tok.cli import _terminal
from tests.cli.support import make_coco, pets
from tests.support import ROOT

WRITERS = {
    "encode": "encode pets --tokenizer saved.json --out",
    "decode": "decode tokens.jsonl --dataset pets --out",
    "export": "export pets --format gemini --out",
    "trainer": "export pets --format gemini --trainer trl --out",
}
INPUTS = {"encode": ["saved.json"], "decode": ["tokens.jsonl", "tokens.meta.json", "tokens.tokenizer.json"]}


def snapshot():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize("writer", WRITERS)
def test_an_input_is_refused_under_any_name(run, writer):
    run("encode", pets(), "--out", "tokens.jsonl")
    shutil.copy("tokens.tokenizer.json", "saved.json")
    Path("soft.json").symlink_to("pets/pets.json")
    Path("hard.json").hardlink_to("pets/pets.json")
    before = snapshot()
    names = ["pets/pets.json", "pets/night/a.png", "soft.json", "hard.json", "new/../pets/pets.json"]
    for out in names + INPUTS.get(writer, []):
        assert "is an input" in run(*WRITERS[writer].split(), out, fails=True).err
    assert snapshot() == before
    for _ in range(2):  # an earlier output may be replaced
        run(*WRITERS[writer].split(), "result.jsonl")


@pytest.mark.parametrize(
    ("name", "arguments"),
    [("a.meta.json", ["encode"]), ("dataset_info.json", ["export", "--format=gemini", "--trainer=llamafactory"])],
)
def test_a_side_file_does_not_replace_an_input(run, name, arguments):
    make_coco(name, {"a.png": [("cat", 1, 2, 3, 4)]})
    before = snapshot()
    assert "is an input" in run(*arguments, name, "--out", "a.jsonl", fails=True).err
    assert snapshot() == before


def test_tokens_are_written_again_with_their_own_tokenizer(run):
    run("encode", pets(), "--out", "a.jsonl", "--bins", 50)
    Path("a.tokenizer.json").write_text(compact := json.dumps(json.loads(Path("a.tokenizer.json").read_text())))
    run("encode", "pets", "--out", "a.jsonl", "--tokenizer", "a.tokenizer.json", "--order", "area")
    run("decode", "a.jsonl", "--out", "back.json")
    assert Path("a.tokenizer.json").read_text() == compact and len(readers.read("back.json")[0]) == 3


def test_each_output_keeps_its_side_files_or_is_refused(run):
    names, written = ["t.jsonl", "t.train", "t.val", "t.json", "t", "t.val.jsonl"], []
    for name in names:
        make_coco("data/data.json", {"a.png": [(name, 1, 2, 30, 40)]}, names=[name], size=(50, 50))
        done = run("encode", "data", "--out", name, "--bins", 10 + len(written), fails=len(written) == 4)
        written += [name] if done.out else []
    for name in written:
        run("decode", name, "--out", "back.json")
        assert readers.read("back.json").class_names == [name]


def test_the_first_release_left_any_suffix_out_of_side_files(run):
    for file in (ROOT / "tests/saved").glob("tokens_v1.*"):
        shutil.copy(file, file.name.replace("jsonl", "train"))
    run("encode", pets(), "--out", "tokens_v1.val")
    assert "from tokens_v1.train" in run("encode", "pets", "--out", "tokens_v1.jsonl", fails=True).err
    run("decode", "tokens_v1.train", "--out", "back.json")
    assert readers.read("back.json").category_ids == [3, 8]


def test_a_pipe_gets_the_lines_alone(run):
    os.mkfifo("pipe")
    reader = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    done = run("encode", pets(), "--out", "pipe")
    assert [json.loads(line)["image_id"] for line in os.read(reader, 2**16).splitlines()] == [11, 12, 13]
    os.close(reader)
    assert (done.out, sorted(path.name for path in Path().iterdir())) == ("", ["pets", "pipe"])


def test_names_never_steer_the_terminal(run, capsys):
    name = "a\x1b]0;title\x07\x9b2J\u202eb"
    done = run("encode", make_coco("a.json", {"a.png": [("cat", 1, 2, 3, 4)]}), "--out", name)
    failed = run("encode", f"no {name}", "--out", "x", fails=True)
    _terminal.print_table([name], [[name]])
    table = capsys.readouterr().out
    _terminal.print_json({name: name})
    printed = capsys.readouterr().out
    assert json.loads(printed) == {name: name}
    for text in (done.out, failed.err, table, printed):
        assert "title" in text and text.replace("\n", "").isprintable()


def test_a_picture_does_not_replace_an_image(run):
    data = make_coco("data/a.json", {"001_11.png": [("cat", 1, 2, 3, 4)]}, size=(9, 9))
    before = snapshot()
    assert "is an input" in run("show", data, "--out", "data", fails=True).err
    assert snapshot() == before
