# `make demo` and `make test` need only Python 3.11 or newer; they set up $(VENV) themselves.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test test-nojit fuzz lint bench fit soak oldest clean
.PRECIOUS: $(VENV)/with-%

demo: $(VENV)/ready
	$(BIN)/online-markov demo

test: $(VENV)/with-test
	$(BIN)/pytest -q -n 2 --dist loadfile $(ARGS)

test-nojit: $(VENV)/with-test
	NUMBA_DISABLE_JIT=1 $(BIN)/pytest -q -n 2 -m "not slow" tests/density tests/forecast tests/detect/test_parts.py

# Bounds checks are not part of numba's cache key, so they get a cache of their own.
fuzz: $(VENV)/with-test
	NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=$(VENV)/checked FUZZ_ROUNDS=$(or $(ROUNDS),400) \
		$(BIN)/pytest -q -n 2 tests/test_fuzz.py

lint: $(VENV)/with-test $(VENV)/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(VENV)/with-test $(VENV)/with-bench
	$(BIN)/python -m benchmarks $(ARGS)

# Refits the detector's head on simulated feeds.
fit: $(VENV)/with-train
	$(BIN)/python -m training.detector $(ARGS)

soak: $(VENV)/ready
	$(BIN)/python -m benchmarks.soak

# The tests, on the oldest version of each dependency that pyproject.toml allows.
oldest: $(VENV)/ready
	$(BIN)/pip install -q uv
	$(BIN)/uv venv -q --clear --python $(BIN)/python .venv-oldest
	$(BIN)/uv pip install -q --python .venv-oldest --resolution lowest-direct --compile-bytecode -e ".[test,spark]"
	.venv-oldest/bin/pytest -q -n 2 --dist loadfile $(ARGS)

clean:
	rm -rf .venv* .hypothesis .mypy_cache .pytest_cache .ruff_cache
	find . -name __pycache__ -prune -exec rm -r {} +

$(VENV)/ready: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -e .
	touch $@

$(VENV)/with-%: $(VENV)/ready
	$(BIN)/pip install -q -e ".[$*]"
	touch $@
