PYTHON ?= python3
BIN := .venv/bin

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
	for name in tokenizer reading loading training text formats tiling; do $(BIN)/python -m benchmarks.$$name || exit; done

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
