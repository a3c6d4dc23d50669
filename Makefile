# Each target sets up what it needs, in a virtual environment of its own. See docs/building.md.

PYTHON ?= python3
VENV = .venv
PYTEST_ARGS =

BIN = $(VENV)/bin
# The core is built by `make build`, which unlike pip can tell that nothing has changed.
INSTALL = FASTNMF_TARGETS=none "$(BIN)/python" -m pip install --quiet --editable
BUILD_IN_PLACE = "$(BIN)/python" setup.py --quiet build_ext --inplace -b build/in-place -t build/in-place
# The tests that need no extra.
CORE_TESTS = tests/core tests/problem tests/backends tests/initialization tests/solvers tests/decomposition \
	--ignore=tests/backends/test_dask.py
# The targets that this CPU cannot run. Their tiles are tested in baseline instructions.
EMULATED = $$("$(BIN)/python" -c 'from fastnmf._runtime import get_runnable_targets as get_targets; \
	print(",".join(f"emulated_{name}" for name in ("avx2", "avx512", "neon") if name not in get_targets()))')

.PHONY: build demo test test-core lint asan wheel-check clean
.NOTPARALLEL:

# The modules are copied again, so that none remains from older sources or other targets.
build: $(VENV)/installed
	@echo "Building the compiled core, if it is out of date."
	@rm -f fastnmf/_core_*.so
	@$(BUILD_IN_PLACE)

demo: build
	@"$(BIN)/fastnmf" demo

test: build $(VENV)/installed-test
	FASTNMF_TARGETS=$(EMULATED) $(BUILD_IN_PLACE)
	"$(BIN)/python" -m pytest $(PYTEST_ARGS)

# The base install, without any extra.
test-core: build $(VENV)/installed-test-core
	"$(BIN)/python" -m pytest $(CORE_TESTS) $(PYTEST_ARGS)

# cython-lint looks for pycodestyle on the PATH.
lint: build $(VENV)/installed-lint
	"$(BIN)/ruff" check .
	PATH="$(BIN):$$PATH" cython-lint fastnmf/_core.pyx $$(find fastnmf/_kernels -name '*.pxi')
	"$(BIN)/mypy"
	"$(BIN)/python" tools/check_stub.py
	"$(BIN)/lint-imports" --no-logo

asan: $(VENV)/installed-test
	tools/asan.sh "$(BIN)/python" $(CORE_TESTS) $(PYTEST_ARGS)

wheel-check:
	tools/check_wheel.sh "$(PYTHON)"

clean:
	rm -rf build dist wheelhouse fastnmf/_core_*.so

$(VENV)/installed: pyproject.toml
	@"$(PYTHON)" -c 'import sys; sys.version_info >= (3, 14) or \
		sys.exit("fastnmf needs Python 3.14 or later. Select one, as in: make PYTHON=python3.14")'
	test -x "$(BIN)/pip" || "$(PYTHON)" -m venv "$(VENV)"
	"$(BIN)/python" -c 'import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["build-system"]["requires"], \
		sep="\n")' > "$(VENV)/build-requirements.txt"
	"$(BIN)/python" -m pip install --quiet --requirement "$(VENV)/build-requirements.txt"
	$(INSTALL) .
	@touch "$@"

$(VENV)/installed-%: $(VENV)/installed
	$(INSTALL) ".[$*]"
	@touch "$@"
