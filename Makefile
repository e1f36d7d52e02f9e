# make          build, and install into .venv
# make demo     train a small model in four processes, slow one, diagnose it, and serve it
# make test     all tests and checks
# make test-newest-torch   the PyTorch tests on its newest release, which Composer does not allow
# make bench    the benchmarks
# make accuracy precision and recall of the diagnosis on simulated jobs
# make format   rewrite the sources in the project's style

PYTHON ?= python3
JOBS ?= $(shell nproc)
export LLVM_VERSION := 22
export CCACHE_BASEDIR := $(CURDIR)

VENV := .venv
BIN := $(VENV)/bin
NEWEST := build/newest-torch
PIP := $(BIN)/python -m pip --quiet --disable-pip-version-check
CTEST := ctest -j $(JOBS) --output-on-failure --no-tests=error
STORE_SUITE := tests/stepwatch_tests --gtest_brief=1 --gtest_filter='Attempts*:CatchUp*:ClickHouse*:Sql*'
FEW_CASES := RC_PARAMS='seed=1 max_success=8 noshrink=1' $(BIN)/python
llvm_tool = $(shell command -v $(1)-$(LLVM_VERSION) || echo $(1))
CXX_SOURCES = $(shell find include src tests bench examples -name '*.cpp' -o -name '*.h')

.PHONY: all demo test test-cpp test-sanitized test-python test-newest-torch lint bench accuracy format clean developer-build
.NOTPARALLEL:

all: build/release/build.ninja
	@cmake --build build/release -j $(JOBS) --target stepwatch_program stepwatch-agent \
	  stepwatch_library python_recorder python_reader
	@cmake --install build/release >/dev/null

demo: all $(VENV)/.demo
	@$(BIN)/python examples/demo.py $(DEMO_ARGS)

test: test-cpp test-python test-sanitized lint

test-cpp: developer-build
	env -u STEPWATCH_STORE $(CTEST) --test-dir build/release
	$(FEW_CASES) scripts/clickhouse_cluster.py build/release/$(STORE_SUITE)
	$(FEW_CASES) scripts/chdb_server.py build/release/$(STORE_SUITE)

test-sanitized: build/sanitized/build.ninja
	cmake --build build/sanitized -j $(JOBS) --target stepwatch_tests
	env -u STEPWATCH_STORE $(CTEST) --test-dir build/sanitized
	$(FEW_CASES) scripts/clickhouse_cluster.py build/sanitized/$(STORE_SUITE)

test-python: developer-build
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

$(VENV)/.demo: $(VENV)/.build
	$(PIP) install numpy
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
	cmake -S . -B build/sanitized -G Ninja -DCMAKE_BUILD_TYPE=Debug -DCMAKE_CXX_FLAGS_DEBUG=-g1 \
	  -DSTEPWATCH_SANITIZE=address,undefined -DSTEPWATCH_TESTS=ON -DSTEPWATCH_PYTHON=OFF --log-level=WARNING
