import nbformat
import pytest
from nbclient import NotebookClient

from tests.support import ROOT


@pytest.mark.parametrize("own_data", [False, True], ids=["scenes", "own data"])
@pytest.mark.parametrize("name", ["1_tokens", "2_batches", "3_training"])
def test_notebook_runs_and_draws(name, own_data, dataset):
    notebook = nbformat.read(ROOT / "notebooks" / f"{name}.ipynb", as_version=4)
    [setup] = [cell for cell in notebook.cells if "DATA = None" in cell.source]
    setup.source = setup.source.replace("STEPS = 600", "STEPS = 20")
    if own_data:
        setup.source = setup.source.replace("DATA = None", f"DATA = {str(dataset)!r}")
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": ROOT / "notebooks"}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("image/png" in output.get("data", {}) for output in outputs)
