PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --no-compile

# The tests start hundreds of interpreters, which must not each compile all that they import.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-quick lint docs bench test-oldest test-cluster

demo: $(VENV)/has-mpich
	$(BIN)/mpiexec -n 2 $(BIN)/amsrecord demo demo-run

test: $(VENV)/has-test
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -q -n 2 $(ARGS)

test-quick: $(VENV)/has-test
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -q -n 2 -m "not slow" $(ARGS)

# Needs root and /dev/fuse. The shell is the namespaces' first process, and reaps the daemons.
test-cluster: $(VENV)/has-test
	OPENBLAS_NUM_THREADS=1 unshare --net --mount --uts --pid --mount-proc --kill-child \
		sh -c '"$$@"; exit' sh $(BIN)/python -m pytest -q tests/cluster $(ARGS)

lint: $(VENV)/has-test $(VENV)/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $$(git ls-files '*.c' '*.h' '*.cpp' '*.hpp')
	$(BIN)/lint-imports

# The manual as a site, in build/site. A link that leads nowhere is an error.
docs: $(VENV)/has-docs
	mkdir -p build/pages
	ln -sf $(addprefix ../../,$(wildcard *.md) docs examples) build/pages
	$(BIN)/mkdocs build

# One benchmark: make bench ONLY=write
ONLY ?= write checksums native background compress tensors read load scale campaign sample jobs sharing deploy
bench: $(VENV)/has-test $(VENV)/has-bench
	for name in $(ONLY); do $(BIN)/python benchmarks/$$name.py || exit; done

# The tests on the lower bounds in pyproject.toml; give PYTHON=python3.10. Those that need torch
# are left out: its bound is the version that `make test` pins.
OLDEST := .venv-oldest
test-oldest:
	$(PYTHON) -m venv $(OLDEST)
	grep -oE '"[a-z0-9]+(\[array\])?>=[0-9.]+' pyproject.toml | \
		sed -E 's/"//g; s/\[array\]//; s/>=/==/' | grep -v hatchling > $(OLDEST)/bounds.txt
	$(OLDEST)/bin/python -m pip install --quiet -c $(OLDEST)/bounds.txt distributed hypothesis \
		polars netCDF4 pint pytest pytest-timeout pytest-xdist -e ".[plot,pandas,arrow,xarray,dask,filters,mpich]"
	$(OLDEST)/bin/python -m pytest -q -n 2 --ignore tests/project \
		$(addprefix --ignore ,$(shell grep -lE '^(import|from) (amsrecord.)?torch' tests/*/test_*.py)) \
		--ignore tests/advice/test_all_advice.py --ignore tests/native/test_users.py \
		-k "not torch and not test_normalize and not wells_loader" $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-%: pyproject.toml amsrecord/_base/loops.c | $(BIN)/python
	$(PIP) -e ".[$*]"
	touch $@
