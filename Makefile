PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test lint

# Small patches of 3x3 views, so that two CPU cores are done within five minutes.
demo: .venv/installed
	$(BIN)/python train.py --workdir runs/demo --data synthetic --synthetic.scenes 48 \
		--synthetic.size 128 --views 3 --patch-size 32 --batch-size 32 \
		--learning-rate 0.004 --steps 3600 --decay-every 2900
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
