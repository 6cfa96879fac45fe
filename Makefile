# Each target sets up what it needs in .venv. PYTHON must be 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip --disable-pip-version-check --quiet

.PHONY: demo test test-neighbours bench bench-training

# make demo [MATRIX=file.mtx.gz]
demo: .venv/has-base
	@$(BIN)/python examples/demo.py $(if $(MATRIX),"$(MATRIX)")

test: .venv/has-test .venv/has-torch
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/pytest

# The tests against TensorFlow and Paddle, which are large.
test-neighbours: .venv/has-test-neighbours
	$(BIN)/pytest tests/heavy/test_*.py

# make bench [ARGS="--ops spmm"]
bench: .venv/has-bench .venv/has-torch
	@$(BIN)/python -m benchmarks $(ARGS)

# make bench-training [ARGS="--steps gcn gat"]
bench-training: .venv/has-base .venv/has-torch
	@$(BIN)/python -m benchmarks.training $(ARGS)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("sparsa needs Python 3.11 or later; name one with PYTHON=")'
	$(PYTHON) -m venv .venv

.venv/has-base: pyproject.toml | $(BIN)/pip
	$(PIP) install -e .
	@touch $@

.venv/has-test .venv/has-test-neighbours .venv/has-bench: .venv/has-%: pyproject.toml | $(BIN)/pip
	$(PIP) install -e ".[$*]"
	@touch $@ .venv/has-base

.venv/has-torch: Makefile | $(BIN)/pip
	$(BIN)/pip install torch==2.13.0
	@touch $@

# Two installers must not write to one environment at once.
.NOTPARALLEL:
