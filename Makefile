# Needs Python, git and make. `make test-all` also needs npm and micromamba.
# With uv of your own, add UV=uv to any target.

PYTHON ?= python3
GOPPI_TOOLS ?= .tools
UV_VERSION := 0.14.0
OWN_UV := $(GOPPI_TOOLS)/uv-$(UV_VERSION)/bin/uv
UV ?= $(OWN_UV)
RUN := $(UV) run --frozen
# Where Python writes no bytecode by itself, every start would compile the source again.
COMPILE := $(RUN) --no-sync python -m compileall -q src

.PHONY: help uv install demo test lint format real-systems test-real test-all
.NOTPARALLEL:

help:
	@sed -n 's/^\([a-z-]*\):.*## /\1|/p' Makefile | awk -F '|' '{printf "make %-13s %s\n", $$1, $$2}'

install: uv ## Install goppi from the lock file; the command is .venv/bin/goppi
	$(UV) sync --frozen --no-dev --inexact
	@$(COMPILE)

demo: install ## Run the example suites on a simulated model, with no key or network
	@$(RUN) --no-sync python examples/demo.py

test: uv ## Run the tests that need no other program
	$(UV) sync --frozen --inexact
	@$(COMPILE)
	$(RUN) pytest -q -m "not real" -n logical --maxprocesses 8 --dist worksteal

lint: uv ## Check style, formatting, types and layers
	$(RUN) ruff check
	$(RUN) ruff format --check
	$(RUN) mypy
	$(RUN) lint-imports

format: uv ## Format the code and fix what ruff can
	$(RUN) ruff check --fix-only
	$(RUN) ruff format

real-systems: uv ## Install the real programs that tests run against, into .tools/
	GOPPI_TOOLS="$(GOPPI_TOOLS)" $(RUN) python scripts/install_real_systems.py

test-real: real-systems ## Run only the tests against those programs; a skipped one fails
	GOPPI_TOOLS="$(GOPPI_TOOLS)" $(RUN) pytest -q -m real -p support.forbid_skips -n 3 --dist worksteal --durations 10

test-all: test test-real ## Run every test

uv: $(filter $(OWN_UV),$(UV))

$(OWN_UV):
	$(PYTHON) -m venv "$(GOPPI_TOOLS)/uv-$(UV_VERSION)"
	"$(@D)/python" -m pip install --quiet --disable-pip-version-check uv==$(UV_VERSION)
