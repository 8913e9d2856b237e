# `make demo` and `make test` first set up .venv, if need be.

PYTHON ?= python3
TORCH ?= torch==2.13.0
BIN := .venv/bin

.PHONY: demo test test-quick test-lowest lint docs

demo: .venv/installed
	$(BIN)/mask-torch demo -o results

test: .venv/installed-test
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n 2 --dist loadfile $(ARGS)

test-quick:
	$(MAKE) test ARGS='-m "not slow" $(ARGS)'

# Some of the tests, on the lowest version that pyproject.toml allows of each dependency.
# Between them they call every one.
QUICK ?= $(patsubst %,tests/kernel/test_%.py,values gradients in_models features numba_setup) \
	tests/sequences tests/encoders tests/io tests/storage tests/test_gpytorch.py \
	$(patsubst %,tests/estimators/test_%.py,methods outliers weights) tests/compute/test_workers.py \
	tests/plots/test_pictures.py tests/plots/test_contents.py \
	$(patsubst %,tests/cli/test_%.py,commands evaluate explain)

test-lowest: .venv-lowest/installed
	OMP_NUM_THREADS=1 .venv-lowest/bin/python -m pytest $(QUICK) $(ARGS)

lint: .venv/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/mypy

# The manual and the API reference, as build/docs/index.html. Any warning fails the build.
docs: .venv/installed-docs
	rm -rf docs/api
	$(BIN)/sphinx-build --quiet --fresh-env --fail-on-warning docs build/docs

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet "$(TORCH)"
	$(BIN)/pip install --quiet -e .
	touch $@

.venv/installed-%: .venv/installed
	$(BIN)/pip install --quiet -e ".[$*]"
	touch $@

# Without the extra "triton": each build of torch pins its own Triton.
.venv-lowest/installed: pyproject.toml
	$(PYTHON) -m venv --clear .venv-lowest
	.venv-lowest/bin/pip install --quiet uv pytest hypothesis polars
	.venv-lowest/bin/uv pip install --quiet --python .venv-lowest --resolution lowest-direct \
		-e . -r pyproject.toml $(addprefix --extra ,parquet hdf5 xlsx text gpytorch dask)
	touch $@
