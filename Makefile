PYTHON ?= python3
BIN := .venv/bin
FAULTS := tests/simulation $(addprefix tests/worker/test_,chaos.py faults.py late_labels.py security.py)
INSTALL := -m pip install --quiet --disable-pip-version-check

.PHONY: demo kernels test test-faults test-install test-lowest test-upgrade lint fuzz chaos bench accuracy kafka-up kafka-down

demo: .venv/installed
	mkdir -p build
	$(BIN)/python -c "import river.datasets as d, zipfile; print(end=next(zipfile.Path(d.ImageSegments().path).iterdir()).read_text())" > build/segments.csv
	$(BIN)/streamnb replay build/segments.csv --label category --model naive --model adaptive --report build/report.html
	@echo "The report is build/report.html"

# Compiling first spares each of the test processes from doing so.
kernels: .venv/installed-dev
	$(BIN)/python docker/compile_kernels.py

test: kernels
	$(BIN)/pytest --numprocesses 3 --dist worksteal \
	  $(addprefix --ignore=,$(FAULTS) tests/fuzz tests/project/test_install.py)

test-faults: kernels
	$(BIN)/pytest --numprocesses 3 --dist worksteal $(FAULTS)

# Each of these makes a clean environment, and compiles in it.
test-install: .venv/installed-dev
	$(BIN)/pytest --numprocesses 2 --dist worksteal tests/project/test_install.py

# The tests that lean hardest on the dependencies, with each at its lower bound in pyproject.toml.
test-lowest: build/lowest/installed
	NUMBA_CACHE_DIR=$(CURDIR)/build/lowest/kernels build/lowest/bin/pytest tests/replay \
	  tests/project/test_stored_formats.py tests/library/test_batches.py \
	  tests/worker/test_worker.py::test_reads_compressed_topics \
	  tests/worker/test_metrics.py::test_a_stuck_loop_fails_liveness

# Runs the first release's worker from this clone's history, which has its own kernels to compile.
test-upgrade: .venv/installed-dev
	$(BIN)/pytest tests/worker/upgrade.py

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

# Kernels that check every index are cached apart, so this compiles them again.
fuzz: .venv/installed-dev
	NUMBA_BOUNDSCHECK=1 $(BIN)/pytest --numprocesses 2 tests/fuzz

chaos: .venv/installed-dev
	$(BIN)/python -m tests.worker.chaos

# DATA names a folder of real streams. Without it the benchmarks use generated ones.
bench: build/bench/installed
	build/bench/bin/python -m benchmarks $(if $(DATA),--data $(DATA))

# The rivals' scores are kept in build/rivals.json. Delete it to measure them again.
accuracy: .venv/installed-accuracy
	$(BIN)/python -m benchmarks.accuracy --cache build/rivals.json $(if $(DATA),--data $(DATA))

kafka-up kafka-down:
	$(PYTHON) -m tests.support.broker $(subst kafka-,,$@)

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python $(INSTALL) --constraint constraints.txt --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/python $(INSTALL) --constraint constraints.txt --editable '.[dev]'
	touch $@

.venv/installed-accuracy: .venv/installed
	$(BIN)/python $(INSTALL) --constraint constraints.txt --editable '.[accuracy]'
	touch $@

# Quix Streams pins its own confluent-kafka, so the peers get an environment to themselves.
build/bench/installed: pyproject.toml
	$(PYTHON) -m venv build/bench
	build/bench/bin/python $(INSTALL) --editable '.[bench]'
	touch $@

build/lowest/installed: pyproject.toml
	$(PYTHON) -m venv --clear build/lowest
	sed -nE '/^dependencies/,/^bench/s/.*"([a-z0-9.-]+)>=([0-9.]+).*/\1==\2/p' $< > build/lowest/pins.txt
	build/lowest/bin/python $(INSTALL) --no-compile --constraint build/lowest/pins.txt --editable '.[dev]'
	touch $@
