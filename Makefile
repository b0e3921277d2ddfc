PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo dev check test test-live lint schemas interface diagram system-packages

# A dated environment is the point of the example, and its files here are as new as the checkout.
demo: .venv/installed
	$(BIN)/relay run examples/wine/study --tasks examples/wine/tasks.toml --as-of 2019-06-01 \
	  --out "$$(mktemp -d wine-artifact-XXXX)"

dev: .venv/installed-dev

check: lint
	$(BIN)/pytest -q -n auto -m "not slow and not live"

# Compiled first: the tests start about a thousand processes, and Python may be set to keep no bytecode.
test: $(BIN)/pip
	@$(MAKE) --no-print-directory -j2 system-packages lint
	$(BIN)/python -m compileall -q relay bots
	$(BIN)/pytest -n $$(($$(nproc) + 1)) --dist loadgroup

test-live: system-packages .venv/installed-dev
	$(BIN)/pytest -m live

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

schemas: .venv/installed
	DESCRIBE_RECORDS=1 $(BIN)/python -m relay.operations.schemas schemas

interface: .venv/installed-dev
	PYTHONPATH=tests/support $(BIN)/python tests/test_frozen.py

diagram: .venv/installed
	@$(BIN)/python -c 'from relay.workflow import diagram; print(*diagram(), sep="\n")'

system-packages:
	@sh ops/system-packages.sh

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "ReproRelay needs Python 3.11 or later; set PYTHON.")'
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || sh ops/system-packages.sh python3-venv
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@ .venv/installed
