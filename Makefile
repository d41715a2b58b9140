PYTHON ?= python3
BIN := .venv/bin
TORCH := $(shell grep -o 'torch==[0-9.]*' pyproject.toml)

.PHONY: demo test lint installs bench

demo: .venv/installed
	$(BIN)/pix2seq-tok roundtrip --task boxes --bins 64,224,1000

test: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

installs: .venv/installed
	.ci/installs

bench: .venv/installed
	$(BIN)/pip install --quiet --no-deps sahi==0.12.8
	for name in tokenizer reading scoring loading training text formats tiling; do $(BIN)/python -m benchmarks.$$name || exit; done

# uv installs several times as fast as pip. pip fetches torch, since pip's settings may name a CPU build.
.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv
	$(BIN)/pip download --quiet --no-deps --dest .venv/wheels '$(TORCH)'
	$(BIN)/uv pip install --quiet --python .venv --find-links .venv/wheels --editable '.[dev]'
	touch $@
