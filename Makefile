PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test lint

# The small first run, which is what a CPU with no dataset trains.
demo: .venv/installed
	JAX_PLATFORMS=cpu TFDS_DATA_DIR=runs/demo/no-dataset $(BIN)/python train.py --workdir runs/demo
	test -d runs/demo/scenes/image || \
		$(BIN)/fcm synth --out runs/demo/scenes --scenes 1 --views 3 --seed 1
	$(BIN)/fcm predict runs/demo/scenes --checkpoint runs/demo --out runs/demo/maps
	$(BIN)/python eval.py --checkpoint runs/demo

test: .venv/installed-for-tests
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile

lint: .venv/installed-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv || { rm -rf .venv; exit 1; }

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/installed-for-tests: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[tfds,onnx,test]'
	touch $@ .venv/installed
