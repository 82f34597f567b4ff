PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
MOST_LINES := 24200
MOST_FILES := 16

.PHONY: demo quick test lint

# The small first run, which is what a CPU with no dataset trains.
demo: .venv/installed
	JAX_PLATFORMS=cpu TFDS_DATA_DIR=runs/demo/no-dataset $(BIN)/python train.py --workdir runs/demo
	test -d runs/demo/scenes/image || \
		$(BIN)/fcm synth --out runs/demo/scenes --scenes 1 --views 3 --seed 1
	$(BIN)/fcm predict runs/demo/scenes --checkpoint runs/demo --out runs/demo/maps
	$(BIN)/python eval.py --checkpoint runs/demo

quick: .venv/installed-for-tests
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile -m 'not slow and not network'

test: .venv/installed-for-tests
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile

lint: .venv/installed-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	@find fcm_jax -name '*.py' -exec cat {} + | awk 'END { \
		print "fcm_jax has " NR " lines, of at most $(MOST_LINES)."; exit NR > $(MOST_LINES) }'
	@find fcm_jax -name '*.py' | sed 's|/[^/]*$$||' | sort | uniq -c | awk '$$1 > $(MOST_FILES) { \
		print $$2 " has " $$1 " source files, of at most $(MOST_FILES)."; over = 1 } END { exit over }'

$(BIN)/python:
	$(PYTHON) -m venv .venv || { rm -rf .venv; exit 1; }

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/installed-for-tests: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[tfds,onnx,paint,test]'
	touch $@ .venv/installed
