# `make run` and `make test` need only Python 3.11 or later. Both set up .venv first.
PYTHON ?= python3
SPEC ?= specs/quickstart.yaml
BIN := .venv/bin
SOURCE := specs store registry runners

.PHONY: run test test-long test-least test-newest-python docs campaign lint install

run: install
	$(BIN)/dmreg run "$(SPEC)"

# One thread a test process: the processes already fill the cores.
PYTEST_OPTIONS := --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder --durations 25
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest $(PYTEST_OPTIONS)

test: .venv/dev-installed
	$(PYTEST) -m "not long"

test-long: .venv/dev-installed
	$(PYTEST) -m long

# These two have an environment each. TESTS takes pytest's arguments.
LEAST_VENV ?= .venv-least
NEWEST_VENV ?= .venv-newest
TESTS ?= -m "not long"

# Arguments: the Python version that PYTHON must have, the environment's folder, and the constraints file.
define test-in-own-venv
	@$(PYTHON) --version | grep -qF 'Python $(1).' || { echo 'This needs Python $(1): make $@ PYTHON=python$(1)' >&2; exit 2; }
	$(PYTHON) -m venv "$(2)"
	"$(2)/bin/pip" install --disable-pip-version-check --constraint $(3) --editable '.[dev]'
	OMP_NUM_THREADS=1 "$(2)/bin/pytest" $(PYTEST_OPTIONS) $(TESTS)
endef

test-least:
	$(call test-in-own-venv,3.11,$(LEAST_VENV),constraints-least.txt)

test-newest-python:
	$(call test-in-own-venv,3.13,$(NEWEST_VENV),constraints.txt)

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
