# make          build, and install into .venv
# make demo     train a small model in four processes, slow one, diagnose it, and serve it
# make test     all tests and checks
# make dist     a self-contained wheel, in dist/
# The other targets are in docs/architecture.md.

PYTHON ?= python3
JOBS ?= $(shell nproc)
ROUNDS ?= 1000
FUZZ_SECONDS ?= 300
FUZZ_TARGETS ?= journal run ingest event_file
export LLVM_VERSION := 22
# With one name for the compiler, pip's builds find their objects in ccache.
export CXX := $(if $(filter default,$(origin CXX)),c++,$(CXX))

VENV := .venv
BIN := $(VENV)/bin
NEWEST := build/newest-torch
PEERS := build/peers
CHECKED_BUILD := -G Ninja -DCMAKE_BUILD_TYPE=Debug -DSTEPWATCH_TESTS=ON -DSTEPWATCH_PYTHON=OFF --log-level=WARNING
PIP := $(BIN)/python -m pip --quiet --disable-pip-version-check
CTEST := ctest -j $(JOBS) --output-on-failure --no-tests=error
STORE_SUITE := tests/stepwatch_tests --gtest_brief=1 --gtest_filter='Attempts*:CatchUp*:ClickHouse*:LiveSpeed*:Sql*'
FEW_CASES := RC_PARAMS='seed=1 max_success=8 noshrink=1' $(BIN)/python
llvm_tool = $(shell command -v $(1)-$(LLVM_VERSION) || echo $(1))
CXX_SOURCES = $(shell find include src tests bench examples -name '*.cpp' -o -name '*.h')

.PHONY: all demo dist test test-cpp test-sanitized test-threads test-python test-newest-torch lint \
  faults fuzz bench bench-peers accuracy format clean developer-build
.NOTPARALLEL:

all: build/release/build.ninja
	@cmake --build build/release -j $(JOBS) --target stepwatch_program stepwatch-agent \
	  stepwatch_library python_recorder python_reader
	@cmake --install build/release >/dev/null

demo: all
	@$(BIN)/stepwatch demo $(DEMO_ARGS)

dist: $(VENV)/.dist
	rm -rf dist build/plain-wheel
	$(BIN)/python -m pip --disable-pip-version-check wheel --no-deps --wheel-dir build/plain-wheel .
	PATH="$(CURDIR)/$(BIN):$$PATH" auditwheel repair --wheel-dir dist build/plain-wheel/*.whl

test: test-cpp test-python test-sanitized lint

test-cpp: developer-build
	env -u STEPWATCH_STORE $(CTEST) --test-dir build/release
	$(FEW_CASES) scripts/clickhouse_cluster.py build/release/$(STORE_SUITE)
	$(FEW_CASES) scripts/chdb_server.py build/release/$(STORE_SUITE)

test-sanitized: build/sanitized/build.ninja
	cmake --build build/sanitized -j $(JOBS) --target stepwatch_tests
	env -u STEPWATCH_STORE $(CTEST) --test-dir build/sanitized
	$(FEW_CASES) scripts/clickhouse_cluster.py build/sanitized/$(STORE_SUITE)

# ThreadSanitizer cannot start where addresses are as random as recent kernels make them.
test-threads: build/threads/build.ninja developer-build
	cmake --build build/threads -j $(JOBS) --target stepwatch_program stepwatch-agent recorder_tests
	setarch -R build/threads/tests/recorder_tests --gtest_brief=1
	PROGRAM_UNDER_TEST="$(CURDIR)/build/threads/src/stepwatch" setarch -R $(BIN)/python -m pytest tests/python/threads.py

test-python: developer-build dist
	$(BIN)/python -m pytest

test-newest-torch: all
	$(PYTHON) -m venv $(NEWEST)
	$(NEWEST)/bin/python -m pip --quiet install --upgrade torch numpy pytest pytest-timeout hypothesis
	cmake --install build/release --prefix $(NEWEST) >/dev/null
	$(NEWEST)/bin/python -m pytest tests/python/test_torch*.py

lint: developer-build
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	npm --prefix web run --silent lint
	@$(call llvm_tool,clang-format) --dry-run --Werror $(CXX_SOURCES)
	@printf '%s\n' $(filter-out examples/%,$(filter %.cpp,$(CXX_SOURCES))) | \
	  xargs -P $(JOBS) -n 1 $(call llvm_tool,clang-tidy) -p build/release --quiet

faults: all
	$(BIN)/python tests/faults/campaign.py --rounds $(ROUNDS)

fuzz: build/fuzz/build.ninja
	cmake --build build/fuzz -j $(JOBS) --target fuzzer
	for target in $(FUZZ_TARGETS); do \
	  mkdir -p build/fuzz/corpus/$$target; \
	  FUZZ_TARGET=$$target TMPDIR=/dev/shm build/fuzz/tests/fuzzer -max_total_time=$(FUZZ_SECONDS) -timeout=20 \
	    -verbosity=0 -print_final_stats=1 -artifact_prefix=tests/fuzz/inputs/$$target/ \
	    build/fuzz/corpus/$$target tests/fuzz/inputs/$$target || exit; \
	done

bench-peers: developer-build $(PEERS)/.installed
	cmake --install build/release --prefix $(PEERS) >/dev/null
	@$(PEERS)/bin/python bench/peers.py

bench: developer-build
	@$(BIN)/python bench/run.py build/release/bench

accuracy: developer-build
	@build/release/bench/accuracy

format: $(VENV)/.test all
	npm --prefix web run --silent format
	@$(call llvm_tool,clang-format) -i $(CXX_SOURCES)
	$(BIN)/ruff check --fix-only --quiet
	$(BIN)/ruff format --quiet

clean:
	rm -rf build $(VENV) web/node_modules

developer-build: build/release/.developer all
	cmake --build build/release -j $(JOBS)

$(VENV)/.build: scripts/install-packages
	@scripts/install-packages build
	$(PYTHON) -m venv $(VENV)
	@touch $@

$(VENV)/.dist: $(VENV)/.build
	$(PIP) install auditwheel patchelf
	@touch $@

$(VENV)/.test: $(VENV)/.build requirements-test.txt
	@scripts/install-packages test
	@scripts/unpack-package prometheus $(VENV)/debian
	@scripts/unpack-package clickhouse-server $(VENV)/debian
	$(PIP) install -r requirements-test.txt
	@touch $@

build/release/build.ninja: | $(VENV)/.build
	cmake -S . -B build/release -G Ninja -DCMAKE_INSTALL_PREFIX="$(CURDIR)/$(VENV)" -DCMAKE_INSTALL_LIBDIR=lib \
	  -DPython_EXECUTABLE="$(CURDIR)/$(BIN)/python" --log-level=WARNING \
	  -DSTEPWATCH_PYTHON_DIR="$$($(BIN)/python -c 'import sysconfig; print(sysconfig.get_path("platlib", vars={"platbase": "."}))')"

build/release/.developer: $(VENV)/.test | build/release/build.ninja
	cmake -B build/release -DSTEPWATCH_TESTS=ON -DSTEPWATCH_BENCHMARKS=ON --log-level=WARNING
	@touch $@

build/sanitized/build.ninja: | $(VENV)/.test
	cmake -B $(@D) $(CHECKED_BUILD) -DCMAKE_CXX_FLAGS_DEBUG=-g1 -DSTEPWATCH_SANITIZE=address,undefined

build/threads/build.ninja: | $(VENV)/.test
	cmake -B $(@D) $(CHECKED_BUILD) -DCMAKE_CXX_FLAGS_DEBUG=-g1 -DSTEPWATCH_SANITIZE=thread

build/fuzz/build.ninja: | $(VENV)/.test
	@scripts/install-packages fuzz
	cmake -B $(@D) $(CHECKED_BUILD) -DCMAKE_CXX_FLAGS_DEBUG='-g1 -O1' -DCMAKE_CXX_COMPILER=$(call llvm_tool,clang++) \
	  -DSTEPWATCH_SANITIZE=fuzzer-no-link,address,undefined

$(PEERS)/.installed: bench/requirements-peers.txt | $(VENV)/.build
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/python -m pip --quiet install -r $<
	@touch $@
