# Each target sets up the environment that it needs under .venv. PYTHON must be 3.11 or later.
PYTHON ?= python3
# For the GPU targets, name a Python that already has what they need to skip setting one up.
GPU_PYTHON ?= .venv/gpu/bin/python
GPU_READY := $(if $(filter .venv/%,$(GPU_PYTHON)),.venv/gpu/ready)
EMULATE := SPARSA_EMULATE_CUDA=1 TRITON_INTERPRET=1
PYTEST := .venv/test/bin/pytest --numprocesses=auto --maxprocesses=4
LOWERED := SPARSA_LOWER_THRESHOLDS=1 NUMBA_BOUNDSCHECK=1 SPARSA_NUM_THREADS=3
# The files with property tests, less those of other libraries.
PROPERTIES := $(shell grep -rl --include='test_*.py' @given tests | sort | grep -Ev 'cuda|dask|heavy|interop|jax|parity|plot|routes|torch')
CPU := tests/backends/cpu
RUNTIME := $(CPU) tests/host
ROUTES := $(CPU)/routes $(CPU)/test_formulas.py tests/io/test_load.py tests/test_thresholds.py
LARGE := $(wildcard $(CPU)/test_large_*.py) $(CPU)/test_long_arrays.py $(CPU)/test_lopsided.py \
	$(CPU)/test_reduce_kernels.py $(CPU)/test_sorting.py

.PHONY: demo docs fuzz test-install test test-reruns test-runtime test-routes test-properties test-emulated test-slow test-huge test-neighbours test-judges test-gpu bench bench-gpu

# make demo [MATRIX=file.mtx.gz]
demo: .venv/demo/ready
	@.venv/demo/bin/python examples/demo.py $(if $(MATRIX),"$(MATRIX)")

test: .venv/test/ready
	.venv/test/bin/ruff check
	.venv/test/bin/ruff format --check
	.venv/test/bin/mypy
	$(PYTEST) --dist=loadfile $(addprefix --ignore=,$(RUNTIME))

# The slower half of the checks, which CI runs after `make test`.
test-reruns: test-runtime test-routes test-properties test-emulated

# Large operands, protected pages, the compile cache, threads and forks.
test-runtime: .venv/test/ready
	$(PYTEST) --dist=loadfile $(RUNTIME)

# Compares the routes of the kernels, and names each line or branch that none of these tests takes.
test-routes: .venv/test/ready
	$(LOWERED) SPARSA_COVER_ROUTES=1 $(PYTEST) --dist=worksteal -m "not hypothesis" $(ROUTES)

# The property tests with every threshold lowered, bounds checks and three threads.
test-properties: .venv/test/ready
	$(LOWERED) $(PYTEST) --dist=worksteal -m hypothesis $(PROPERTIES)

# The CUDA back end: every kernel compiled, and then run under Triton's interpreter.
test-emulated: .venv/test/ready
	$(PYTEST) tests/backends/cuda/compilation.py
	$(EMULATE) .venv/test/bin/pytest --numprocesses=2 tests/backends/cuda/test_*.py

# make test-install [PYTHONS="python3.11 python3.13"] [MODES="sources extras lowest"]
PYTHONS ?= python3.11 python3.12 python3.13
test-install: .venv/test-install/ready
	.venv/test-install/bin/python tests/install/check.py --pythons $(PYTHONS) $(if $(MODES),--modes $(MODES))

# make fuzz [TARGETS="mtx npz"] [SECONDS=600]. A failing input is left in .venv/fuzz.
TARGETS ?= mtx tns scanner compression npz zip h5 hdf5 manifest
SECONDS ?= 600
fuzz: .venv/fuzz/ready
	$(foreach target,$(TARGETS),.venv/fuzz/bin/python tests/fuzz/fuzz.py $(target) .venv/fuzz/$(target) \
		-max_total_time=$(SECONDS) -timeout=30 -rss_limit_mb=0 -artifact_prefix=.venv/fuzz/$(target)- &&) true

# Builds the manual and the API reference into site/.
docs: .venv/docs/ready
	NO_MKDOCS_2_WARNING=1 .venv/docs/bin/mkdocs build --strict

# Ctrl-C, leaks, a crowded compile cache, more protected pages, and large operands with bounds checks.
test-slow: .venv/test/ready
	.venv/test/bin/pytest -rP tests/slow/test_*.py
	NUMBA_BOUNDSCHECK=1 .venv/test/bin/pytest $(LARGE)

# A matrix of more than 2^31 entries. It needs 13 GiB of memory.
test-huge: .venv/test/ready
	.venv/test/bin/pytest -rP tests/slow/huge.py

# The tests against TensorFlow and Paddle, which are large.
test-neighbours: .venv/test-neighbours/ready
	.venv/test-neighbours/bin/pytest tests/heavy/test_*.py

# The test suites of pydata/sparse and SciPy, run against sparsa.
test-judges: .venv/test-judges/ready
	.venv/test-judges/bin/pytest --quiet -rfE --tb=native tests/judges/verdicts.toml

test-gpu: $(GPU_READY)
	PYTHONPATH=src $(GPU_PYTHON) -m pytest --numprocesses=auto --maxprocesses=8 tests/backends/cuda/test_*.py

# make bench [SUITES="products training"] [ARGS="--match spmm"]
bench: .venv/bench/ready
	@.venv/bench/bin/python -m benchmarks $(SUITES) $(ARGS)

bench-gpu: $(GPU_READY)
	@PYTHONPATH=src $(GPU_PYTHON) -m benchmarks gpu $(ARGS)

# An environment is named after its extra. Those for the CPU get this release of PyTorch first.
.venv/%/ready: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("sparsa needs Python 3.11 or later; name one with PYTHON=")'
	$(PYTHON) -m venv .venv/$*
	$(if $(filter test bench,$*),.venv/$*/bin/pip install --disable-pip-version-check torch==2.13.0)
	.venv/$*/bin/pip install --disable-pip-version-check --quiet -e ".$(if $(filter demo,$*),,[$*])"
	@touch $@
