# Each target makes the virtual environment, installs what it needs there, and builds in place.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
C_FILES = $(shell find src_c -name '*.[ch]')

.PHONY: demo test lint bench build clean

demo: $(VENV)/has-demo build
	$(BIN)/python -m examples.demo $(MNIST)

test: $(VENV)/has-test build
	$(BIN)/python -m pytest $(ARGS)

bench: $(VENV)/has-bench build
	$(BIN)/python -m bench $(ARGS)

lint: $(VENV)/has-lint $(VENV)/has-build
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	PATH="$(abspath $(BIN)):$$PATH" cython-lint $(shell find fastlik -name '*.pyx' -o -name '*.px[id]')
	$(BIN)/clang-format --dry-run --Werror $(C_FILES)
	CFLAGS=-Werror $(BIN)/python setup.py -q build_ext --build-temp build/lint --build-lib build/lint

build: $(VENV)/has-build
	$(BIN)/python setup.py -q build_ext --inplace

clean:
	rm -rf build fastlik/*.so

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q 'pip>=25.1'

# has-NAME marks that pyproject.toml's dependency group NAME is installed.
$(VENV)/has-%: pyproject.toml $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install -q --group $*
	touch $@

.DELETE_ON_ERROR:
