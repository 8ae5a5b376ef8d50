PYTHON ?= python3
BIN := .venv/bin
# More test processes than cores, since many tests wait for servers.
JOBS ?= $(shell expr $$(getconf _NPROCESSORS_ONLN) + 3)
PARALLEL = --numprocesses $(JOBS) --maxprocesses 12 --shared-kafka

# Tests start hundreds of processes, which would each compile all that they import.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test quick lint stack bench accuracy faults generate

run: .venv/.plain
	$(BIN)/whyred demo

test: .venv/.dev
	$(BIN)/python -m tools.stack install
	$(BIN)/pytest $(PARALLEL)

quick: .venv/.dev
	$(BIN)/pytest -m "not slow and not long" --numprocesses auto

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

stack: .venv/.dev
	$(BIN)/python -m tools.stack up $(ARGS)

bench: .venv/.dev
	$(BIN)/python -m benchmarks.speed $(ARGS)

accuracy: .venv/.dev
	$(BIN)/python -m benchmarks.accuracy $(ARGS)

# With ARGS, only the fault tool runs.
faults: .venv/.dev
ifeq ($(ARGS),)
	$(BIN)/python -m tools.stack install
	$(BIN)/pytest -m long $(PARALLEL)
endif
	$(BIN)/python -m tools.faults $(ARGS)

generate: .venv/.dev
	$(BIN)/python -m tools.dashboards
	$(BIN)/python -m tools.metrics_page
	$(BIN)/python -m tools.reference

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.plain: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ .venv/.plain
