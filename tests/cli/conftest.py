import json
import signal
import warnings
from types import SimpleNamespace

import pytest
from PIL import Image

from pix2seq_tok import cli, coco, scenes

NAMES = ["<script>alert(1)</script>", "$x_{$ [bold]", "猫", "figure"]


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
