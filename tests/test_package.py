import ast
import os
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT

PACKAGE = ROOT / "pix2seq_tok"
ORDER = [
    "_base",
    "columns scenes permutation",
    "grammar",
    "fields",
    "tokenizer presets compat",
    "task training",
    "generation",
    "text readers writers formats geo",
    "metrics coco draw",
    "data",
    "tiling",
    "nn",
    "model",
    "workflows",
    "cli",
]
LAYERS = {name: rank for rank, names in enumerate(ORDER) for name in names.split()}


def run(code, **options):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def imports_between_parts():
    """For each import from another part of the package: the file, its part, the module's path and the name."""
    for path in sorted(set(PACKAGE.rglob("*.py")) - set(PACKAGE.glob("_*.py"))):
        parts = path.relative_to(PACKAGE).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level == len(parts):
                for alias in node.names:
                    module = (node.module or alias.name).split(".")
                    if module[0] != parts[0]:
                        yield "/".join(parts), parts[0], module, alias.name


def test_imports_point_one_way():
    upward = [
        f"{file} imports {module[0]}"
        for file, part, module, _ in imports_between_parts()
        if module[0] in LAYERS and LAYERS[module[0]] > LAYERS[part]
    ]
    assert upward == []
    assert {path.stem for path in PACKAGE.glob("[!_]*") if path.is_dir() or path.suffix == ".py"} <= LAYERS.keys()


def test_a_part_takes_only_what_anothers_init_hands_out():
    private = [
        f"{file} imports {'.'.join(module)}.{name}"
        for file, _, module, name in imports_between_parts()
        if module[0] != "_base" and (len(module) > 1 or name.startswith("_"))
    ]
    assert private == []


def test_albumentations_is_imported_in_one_place():
    importers = [path.name for path in PACKAGE.rglob("*.py") if " albumentations as" in path.read_text()]
    assert importers == ["_albumentations.py"]


@pytest.mark.parametrize("module", ["pix2seq_tok", "pix2seq_tok.cli"])
def test_importing_loads_nothing_heavy(module):
    heavy = {"torch", "albumentations", "cv2", "tokenizers", "numba", "matplotlib", "scipy"}
    assert run(f"import sys, {module}; print(sorted({heavy} & set(sys.modules)))") == "[]"


def test_importing_data_makes_no_network_call():
    code = (
        "import sys\n"
        "def refuse(event, _):\n"
        "    if event in ('socket.connect', 'socket.getaddrinfo', 'urllib.Request'):\n"
        "        print(event); raise OSError\n"
        "sys.addaudithook(refuse)\n"
        "import pix2seq_tok.data"
    )
    assert run(code, env={k: v for k, v in os.environ.items() if k != "NO_ALBUMENTATIONS_UPDATE"}) == ""


def test_a_missing_extra_gives_the_install_command():
    code = (
        "import sys; sys.modules['tokenizers'] = None\n"
        "try: import pix2seq_tok.text\n"
        "except ImportError as error: print(error)"
    )
    assert 'pip install "pix2seq-tok[text]"' in run(code)


def test_an_install_where_nothing_can_be_cached(tmp_path):
    copy = shutil.copytree(PACKAGE, tmp_path / "pix2seq_tok", ignore=shutil.ignore_patterns("__pycache__"))
    # A file in the way of each cache folder stops root too, which permissions would not.
    for package in list(copy.rglob("__init__.py")):
        package.with_name("__pycache__").touch()
    nowhere = str(copy / "__pycache__")
    code = (
        "import pix2seq_tok as p; dot = p.Objects(points=[[2, 7]], width=9, height=9)\n"
        "print(p.__file__, p.Tokenizer([p.Point()], bins=10).encode(dot).ids.tolist())"
    )
    printed = run(code, cwd=tmp_path, env={"HOME": nowhere, "XDG_CACHE_HOME": nowhere})
    assert printed == f"{copy / '__init__.py'} [10, 2, 7, 11]"
