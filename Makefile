PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet

.PHONY: demo test lint bench test-oldest

demo: $(VENV)/has-mpich
	$(BIN)/mpiexec -n 2 $(BIN)/amsrecord demo demo-run

test: $(VENV)/has-test
	$(BIN)/python -m pytest -q -n 2 $(ARGS)

lint: $(VENV)/has-test $(VENV)/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# One benchmark: make bench ONLY=write
ONLY ?= write read load sample
bench: $(VENV)/has-test $(VENV)/has-bench
	for name in $(ONLY); do $(BIN)/python benchmarks/$$name.py || exit; done

# The tests on the lower bounds in pyproject.toml. Needs PYTHON=python3.10.
test-oldest:
	$(PYTHON) -m venv .venv-oldest
	grep -oE '"[a-z0-9]+(\[array\])?>=[0-9.]+"' pyproject.toml | \
		sed -E 's/"//g; s/\[array\]//; s/>=/==/' | grep -vE 'hatchling|cantera' > .venv-oldest/bounds.txt
	.venv-oldest/bin/python -m pip install --quiet -c .venv-oldest/bounds.txt -e ".[test]"
	.venv-oldest/bin/python -m pytest -q -n 2 $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-%: pyproject.toml | $(BIN)/python
	$(PIP) -e ".[$*]"
	touch $@
