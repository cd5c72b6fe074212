PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
KERNEL := $(wildcard mr_dask/kernel/*.pyx mr_dask/kernel/*.pxd mr_dask/kernel/*.h)
export PATH := $(abspath $(BIN)):$(PATH)

.PHONY: demo test lint format

# Counts the words of this project's own manual and source, in many small splits.
demo: $(INSTALLED)
	$(BIN)/mr-dask run wordcount --input 'docs/*.md' --input 'mr_dask/driver/*.py' \
		--block-size 8KiB --reducers 2 --output build/demo --overwrite
	@echo "The ten commonest words:"
	@$(BIN)/mr-dask cat build/demo | sort -k2,2nr | sed -n 1,10p

# By default, xdist leaves the files with the fewest tests to the end, and those are the slowest.
test: $(INSTALLED)
	$(BIN)/pytest -q -n 2 --dist loadfile --no-loadscope-reorder

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/cython-lint $(filter-out %.h,$(KERNEL))
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python .ci/import_circles.py

format: $(INSTALLED)
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

$(INSTALLED): pyproject.toml setup.py $(KERNEL)
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[test,lint]'
	touch $@
