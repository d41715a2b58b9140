import ast
import json
import sys

import numpy as np
import pytest
from PIL import Image

from tests.support import ROOT


def shown_by(cells):
    """What the cells display. They run in this process, as starting a kernel takes longer than any of them."""
    names = {}
    shown = []
    for source in cells:
        module = ast.parse(source)
        last = module.body.pop() if isinstance(module.body[-1], ast.Expr) else None
        exec(compile(module, "cell", "exec"), names)
        if last:
            shown.append(eval(compile(ast.Expression(last.value), "cell", "eval"), names))
    return shown


@pytest.mark.parametrize("own_data", [False, True], ids=["scenes", "own data"])
@pytest.mark.parametrize(("name", "count"), [("1_tokens", 2), ("2_batches", 2), ("3_training", 1)])
def test_notebook_runs_and_draws(name, count, own_data, dataset, monkeypatch):
    monkeypatch.chdir(ROOT / "notebooks")
    monkeypatch.setattr(sys, "path", [*sys.path])
    notebook = json.loads((ROOT / "notebooks" / f"{name}.ipynb").read_text(encoding="utf-8"))
    setup, *cells = ["".join(cell["source"]) for cell in notebook["cells"] if cell["cell_type"] == "code"]
    assert "DATA = None" in setup
    setup = (
        setup.replace("STEPS = 600", "STEPS = 3")
        .replace("generate(4000,", "generate(8,")
        .replace("generate(100,", "generate(8,")
    )
    if own_data:
        setup = setup.replace("DATA = None", f"DATA = {str(dataset)!r}")

    shown = shown_by([setup, *cells])
    pictures = [value for value in shown if isinstance(value, Image.Image)]
    assert len(pictures) == count
    assert all(np.asarray(picture).std() > 0 for picture in pictures)
    assert all(value._repr_html_() for value in shown if hasattr(value, "_repr_html_"))
