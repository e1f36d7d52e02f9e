# make          build, and install into .venv
# make demo     train a small model in four processes, slow one, diagnose it, and serve it
# make check    the unit tests, and lint of what has changed
# make test     the tests and checks that CI runs
# make dist     a self-contained wheel, in dist/
# The other targets are in docs/architecture.md.

PYTHON ?= python3
JOBS ?= $(shell nproc)
SINCE ?= HEAD
ROUNDS ?= 1000
FUZZ_SECONDS ?= 600
FUZZ_TARGETS ?= journal run ingest event_file wandb import text
export LLVM_VERSION := 22
# With one name for the compiler, pip's builds find their objects in ccache.
export CXX := $(if $(filter default,$(origin CXX)),c++,$(CXX))
# uv leaves Python to compile a module when it is first imported. If the result could not be saved,
# every process that a test starts would compile PyTorch again.
unexport PYTHONDONTWRITEBYTECODE

VENV := .venv
BIN := $(VENV)/bin
COMPOSER := build/composer
FRAMEWORKS := build/frameworks
PEERS := build/peers
llvm_tool = $(shell command -v $(1)-$(LLVM_VERSION) || echo $(1))
CHECKED_BUILD := -G Ninja -DCMAKE_BUILD_TYPE=Debug -DSTEPWATCH_TESTS=ON --log-level=WARNING \
  -DPython_EXECUTABLE="$(CURDIR)/$(BIN)/python"
# Clang takes the C++ library of the GCC that builds everything else.
WITH_CLANG = -DCMAKE_CXX_COMPILER=$(call llvm_tool,clang++) \
  -DCMAKE_CXX_FLAGS=--gcc-install-dir=$(dir $(shell $(CXX) -print-libgcc-file-name))
ALREADY_BUILT := --assume-old=developer-build --assume-old=all
INSTALL := $(BIN)/uv pip install --quiet
CTEST := env -u STEPWATCH_STORE ctest -j $(JOBS) --output-on-failure --no-tests=error
PYTEST := $(BIN)/python -m pytest
LINT := $(BIN)/python scripts/lint.py build/sanitized --jobs $(JOBS)
STORE_SUITE := tests/stepwatch_tests --gtest_brief=1 --gtest_filter='Attempts*:CatchUp*:ClickHouse*:LongRun*:Sql*'
FEW_CASES := RC_PARAMS='seed=1 max_success=8 noshrink=1' $(BIN)/python

.PHONY: all demo dist check test test-cpp test-python test-composer test-sanitized lint \
  test-long test-clickhouse test-cluster test-installs test-torch test-frameworks test-gpu test-threads faults fuzz accuracy \
  bench bench-peers format clean main-tests other-checks \
  developer-build composer-build sanitized-build clang-headers
# Each recipe uses all cores by itself. Only `make test` runs two side by side.
ifneq ($(MAKECMDGOALS),main-tests other-checks)
.NOTPARALLEL:
endif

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

format: $(VENV)/.test all
	npm --prefix web run --silent format
	@$(call llvm_tool,clang-format) -i $$(find include src tests bench examples -name '*.cpp' -o -name '*.h')
	$(BIN)/ruff check --fix-only --quiet
	$(BIN)/ruff format --quiet

clean:
	rm -rf build $(VENV) web/node_modules

# Tests

check: developer-build clang-headers
	$(CTEST) --test-dir build/release --progress
	$(PYTEST) --quiet tests/python/unit
	$(LINT) --since $(SINCE)

test: developer-build
	@$(MAKE) --no-print-directory -j 2 main-tests other-checks
	@$(MAKE) $(ALREADY_BUILT) test-sanitized test-composer

main-tests:
	@$(MAKE) $(ALREADY_BUILT) test-cpp test-python

# The main tests spend much of their time waiting. Compiling and linting fill those gaps: at idle
# priority they give way at once whenever a test wants a core. Tests have deadlines, so none is
# run at that priority, or beside another suite.
other-checks:
	@chrt --idle 0 $(MAKE) $(ALREADY_BUILT) sanitized-build composer-build lint

test-cpp: developer-build
	$(CTEST) --test-dir build/release
	$(FEW_CASES) scripts/clickhouse_cluster.py build/release/$(STORE_SUITE)

test-python: developer-build dist
	$(PYTEST)

test-composer: composer-build
	$(COMPOSER)/bin/python -m pytest -m 'composer or old_torch' \
	  $$(grep -lE 'mark\.(composer|old_torch)' tests/python/*.py)

test-sanitized: sanitized-build
	$(CTEST) --test-dir build/sanitized

lint: developer-build clang-headers
	$(LINT)

# Long suites. `make test` has a short case of each but the frameworks and the threads.

test-long: test-clickhouse test-cluster test-installs test-torch test-frameworks test-threads faults accuracy

test-clickhouse: developer-build sanitized-build
	@scripts/install-packages replicas
	$(FEW_CASES) scripts/chdb_server.py build/release/$(STORE_SUITE)
	$(FEW_CASES) scripts/clickhouse_cluster.py build/sanitized/$(STORE_SUITE)
	$(PYTEST) -m '' tests/python/test_clickhouse.py

# It needs root, for Slurm and for mounts.
test-cluster: developer-build
	@scripts/install-packages cluster
	$(PYTEST) -m '' tests/python/cluster

test-installs: developer-build dist
	$(PYTEST) -m '' tests/python/test_install.py

test-torch: developer-build composer-build
	$(PYTEST) -m '' tests/python/test_torch*.py tests/python/test_doctor.py
	$(COMPOSER)/bin/python -m pytest -m '' tests/python/test_torch*.py

test-frameworks: $(FRAMEWORKS)/.installed all
	@cmake --install build/release --prefix $(FRAMEWORKS) >/dev/null
	$(FRAMEWORKS)/bin/python -m pytest -m frameworks tests/python/test_large_frameworks.py

# For a machine with a GPU. It needs a wheel in dist/ and a Python with PyTorch, and builds nothing.
test-gpu:
	$(PYTHON) tests/gpu/run.py $(wildcard dist/*.whl)

# ThreadSanitizer cannot start where addresses are as random as recent kernels make them.
test-threads: build/threads/build.ninja developer-build
	cmake --build build/threads -j $(JOBS) --target stepwatch_program stepwatch-agent recorder_tests
	setarch -R build/threads/tests/recorder_tests --gtest_brief=1
	PROGRAM_UNDER_TEST="$(CURDIR)/build/threads/src/stepwatch" setarch -R $(PYTEST) tests/python/threads.py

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

accuracy: developer-build
	@$(BIN)/python bench/real_jobs.py
	@$(BIN)/python bench/silent_faults.py
	@build/release/bench/accuracy

# Benchmarks

bench: developer-build
	@$(BIN)/python bench/run.py build/release/bench

bench-peers: developer-build $(PEERS)/.installed
	cmake --install build/release --prefix $(PEERS) >/dev/null
	@$(PEERS)/bin/python bench/peers.py

# Builds and environments

developer-build: build/release/.developer all
	cmake --build build/release -j $(JOBS)

composer-build: $(COMPOSER)/.installed all
	@cmake --install build/release --prefix $(COMPOSER) >/dev/null

sanitized-build: build/sanitized/build.ninja
	cmake --build build/sanitized -j $(JOBS) --target stepwatch_tests -- --quiet

# clang-tidy reads the sanitized build's precompiled headers, which spares it most of its parsing.
clang-headers: build/sanitized/build.ninja
	@cmake --build build/sanitized -j $(JOBS) --target prepared \
	  src/CMakeFiles/stepwatch_base.dir/cmake_pch.hxx.pch tests/CMakeFiles/stepwatch_tests.dir/cmake_pch.hxx.pch

$(VENV)/.build: scripts/install-packages
	@scripts/install-packages build
	$(PYTHON) -m venv $(VENV)
	@touch $@

$(VENV)/.uv: $(VENV)/.build
	$(BIN)/python -m pip --quiet --disable-pip-version-check install uv
	@touch $@

$(VENV)/.dist: $(VENV)/.uv
	$(INSTALL) --python $(VENV) auditwheel patchelf
	@touch $@

$(VENV)/.test: $(VENV)/.uv requirements-test.txt
	@scripts/install-packages test
	@scripts/unpack-package prometheus $(VENV)/debian
	@scripts/unpack-package clickhouse-server $(VENV)/debian
	$(INSTALL) --python $(VENV) -r requirements-test.txt
	@touch $@

# Composer's PyTorch has no build for Python 3.14 or later. The link lets `cmake --install` find the
# older Python's folder under the name of the one that stepwatch was built with.
$(COMPOSER)/.installed: requirements-composer.txt | $(VENV)/.uv
	$(BIN)/uv venv --quiet --clear --no-project --python '>=3.10,<3.14' $(COMPOSER)
	ln -s $$(ls $(COMPOSER)/lib) $(COMPOSER)/lib/$$(basename $(VENV)/lib/python*)
	$(INSTALL) --python $(COMPOSER) -r $<
	@touch $@

$(FRAMEWORKS)/.installed: requirements-frameworks.txt | $(VENV)/.uv
	$(PYTHON) -m venv --without-pip $(FRAMEWORKS)
	$(INSTALL) --python $(FRAMEWORKS) -r $<
	@touch $@

$(PEERS)/.installed: bench/requirements-peers.txt | $(VENV)/.build
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/python -m pip --quiet install -r $<
	@touch $@

build/release/build.ninja: | $(VENV)/.build
	cmake -S . -B build/release -G Ninja -DCMAKE_INSTALL_PREFIX="$(CURDIR)/$(VENV)" -DCMAKE_INSTALL_LIBDIR=lib \
	  -DPython_EXECUTABLE="$(CURDIR)/$(BIN)/python" --log-level=WARNING \
	  -DSTEPWATCH_PYTHON_DIR="$$($(BIN)/python -c 'import sysconfig; print(sysconfig.get_path("platlib", vars={"platbase": "."}))')"

build/release/.developer: $(VENV)/.test | build/release/build.ninja
	cmake -B build/release -DSTEPWATCH_TESTS=ON -DSTEPWATCH_BENCHMARKS=ON --log-level=WARNING
	@touch $@

build/sanitized/build.ninja: | $(VENV)/.test
	cmake -B $(@D) $(CHECKED_BUILD) -DCMAKE_CXX_FLAGS_DEBUG=-g1 $(WITH_CLANG) \
	  -DSTEPWATCH_SANITIZE=address,undefined -DSTEPWATCH_BENCHMARKS=ON

build/threads/build.ninja: | $(VENV)/.test
	cmake -B $(@D) $(CHECKED_BUILD) -DCMAKE_CXX_FLAGS_DEBUG=-g1 -DSTEPWATCH_SANITIZE=thread

build/fuzz/build.ninja: | $(VENV)/.test
	cmake -B $(@D) $(CHECKED_BUILD) -DCMAKE_CXX_FLAGS_DEBUG='-g1 -O1' $(WITH_CLANG) \
	  -DSTEPWATCH_SANITIZE=fuzzer-no-link,address,undefined
