from pathlib import Path

import pytest

from pix2seq_tok.cli import _terminal


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("roundtrip nowhere.json", "does not exist"),
        ("roundtrip cut.json", "cut.json"),
        ("roundtrip --bins 1", "bins"),
        ("roundtrip --bins many", "whole numbers"),
        ("roundtrip --task masks", "masks"),
        ("roundtrip --tokenizer cut.json", "cut.json"),
        ("roundtrip --format qwen2.5-vl", "--max-pixels"),
        ("roundtrip --format gemini --bins 5", "--bins cannot be used"),
        ("encode DATA", "--out"),
        ("encode DATA --out DATA", "is an input"),
        ("decode cut.json --out x.json", "--format FILE"),
        ("evaluate DATA cut.json", "cut.json"),
        ("export DATA --format paligemma --out x.jsonl", "cannot hold the label"),
        ("export DATA --format other --out x.jsonl", "florence2"),
        ("show --predictions cut.json --out x", "Give the PATH"),
    ],
)
def test_bad_input_is_one_line(run, dataset, arguments, message):
    Path("cut.json").write_text('{"images": [')
    done = run(*(dataset if word == "DATA" else word for word in arguments.split()), fails=True)
    [line] = done.err.splitlines()
    assert line.startswith("error: ") and message in line
    assert [path.name for path in Path().iterdir()] == ["cut.json"]


def test_an_argument_in_a_message_is_shown_as_the_commands_flag(run, capsys):
    run("show", "--help")
    _terminal.note('Pass overwrite=True, split="a b" (or count=3, labels=False, font=FILE), not tile=9 or x/count=3.')
    expected = "Pass --overwrite, --split 'a b' (or --count 3, --no-labels, --font FILE), not tile=9 or x/count=3.\n"
    assert capsys.readouterr().err == expected
