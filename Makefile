PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint histories bench

install: .venv/product

.venv/product: pyproject.toml constraints.txt
	@echo "Installing into .venv, which is needed only once"
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[notify]'
	@touch $@

.venv/tools: .venv/product
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@

demo: .venv/product
	@$(BIN)/emr-reconciler demo

test: .venv/tools
	$(BIN)/pytest --quiet --numprocesses auto --dist worksteal

lint: .venv/tools
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

histories: .venv/tools
	HISTORIES=10000 $(BIN)/pytest --quiet --numprocesses 2 -rP tests/faults/test_histories.py -k promises

bench: .venv/tools
	$(BIN)/python -m tests.benchmarks $(ONLY)
