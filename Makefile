# `make run` and `make test` need only Python 3.11 or later. Both set up .venv first.
PYTHON ?= python3
SPEC ?= specs/quickstart.yaml
BIN := .venv/bin
SOURCE := specs store registry runners

.PHONY: run test test-long docs campaign lint install

run: install
	$(BIN)/dmreg run "$(SPEC)"

# One thread a test process: the processes already fill the cores.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder --durations 25

test: .venv/dev-installed
	$(PYTEST) -m "not long"

test-long: .venv/dev-installed
	$(PYTEST) -m long

docs: .venv/dev-installed
	$(BIN)/dmreg schema --markdown > docs/spec-reference.md
	$(BIN)/python -m typer dmreg.runners.cli.app utils docs --name dmreg > docs/commands.md
	$(BIN)/mkdocs build --strict

campaign: .venv/dev-installed
	OMP_NUM_THREADS=1 $(BIN)/python tests/support/campaign.py --kills 100

lint: .venv/dev-installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/basedpyright

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --disable-pip-version-check --constraint constraints.txt --editable .
	$(BIN)/python -m compileall -q $(SOURCE)
	touch $@

.venv/dev-installed: .venv/installed
	$(BIN)/pip install --disable-pip-version-check --constraint constraints.txt --editable '.[dev]'
	touch $@
