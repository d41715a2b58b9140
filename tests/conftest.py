import json
import os
import signal
import warnings
from pathlib import Path
from types import SimpleNamespace

import huggingface_hub
import pytest
from hypothesis import settings
from PIL import Image

from pix2seq_tok import cli, coco, scenes

NAMES = ["<script>alert(1)</script>", "$x_{$ [bold]", "猫", "figure"]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--fail-on-skip", action="store_true", help="A skipped test fails the run.")


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.config.getoption("--fail-on-skip") and reporter and reporter.stats.get("skipped"):
        reporter.write_line("\nTests were skipped, which --fail-on-skip does not allow.", red=True)
        session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session")
def shared():
    folder = Path(os.environ.get("PIX2SEQ_TOK_SHARED", Path(__file__).parents[2] / "shared")).absolute()
    if not (folder / "golden").is_dir():
        pytest.skip("the real datasets and reference outputs are absent: set PIX2SEQ_TOK_SHARED")
    return folder


@pytest.fixture(scope="session")
def byte_text():
    """A byte-level text tokenizer that needs no download."""
    from tokenizers import ByteLevelBPETokenizer

    from pix2seq_tok.text import TextTokenizer

    built = ByteLevelBPETokenizer()
    built.train_from_iterator(["a cat and a dog"] * 3, 270, special_tokens=["<|endoftext|>"], show_progress=False)
    return TextTokenizer(built.to_str())


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """The command, in this process and in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)

    def run(*arguments, fails=False):
        monkeypatch.setattr("sys.argv", ["pix2seq-tok", *map(str, arguments)])
        with warnings.catch_warnings(), pytest.raises(SystemExit) as stop:
            cli.main()
        out, err = capsys.readouterr()
        assert bool(stop.value.code) == fails, err
        return SimpleNamespace(out=out, err=err)

    return run


@pytest.fixture(scope="session")
def dataset(tmp_path_factory):
    """Six scenes as a COCO file, with ids that are not places and names that look like markup."""
    folder, made = tmp_path_factory.mktemp("dataset"), scenes.generate(6, size=128)
    made.image_ids, made.category_ids = [10 * i + 5 for i in range(6)], [3, 8, 20, 21]
    for i in range(6):
        Image.fromarray(made.image(i)).save(folder / f"{i}.png")
    document = {
        "images": [{"id": 10 * i + 5, "file_name": f"{i}.png", "width": 128, "height": 128} for i in range(6)],
        "annotations": coco.results(list(made), made),
        "categories": [{"id": i, "name": name} for i, name in zip(made.category_ids, NAMES, strict=True)],
    }
    (folder / "scenes.json").write_text(json.dumps(document))
    return folder / "scenes.json"


def download(model, *names):
    try:
        files = [huggingface_hub.hf_hub_download(model, name) for name in names]
    except (OSError, huggingface_hub.errors.EntryNotFoundError):
        pytest.skip(f"{model} cannot be downloaded")
    return Path(files[0]).parent


@pytest.fixture(scope="session")
def gpt2_files():
    return download("openai-community/gpt2", "tokenizer.json", "vocab.json", "merges.txt")


@pytest.fixture(scope="session")
def bert_files():
    return download("google-bert/bert-base-uncased", "tokenizer.json", "vocab.txt")
