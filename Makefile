PYTHON ?= python3
# Where `make run` listens, and anything else for `stepwire serve`: make run ARGS="--port 8001"
ARGS ?=

RUN := .venv
DEV := .venv-dev
BENCH := .venv-bench

.PHONY: run test check openapi benchmark

run: $(RUN)/installed
	$(RUN)/bin/stepwire serve $(ARGS)

test: $(DEV)/installed
	$(DEV)/bin/pytest -n 2 --dist loadfile $(ARGS)

check: $(DEV)/installed
	$(DEV)/bin/ruff format --check
	$(DEV)/bin/ruff check
	$(DEV)/bin/mypy
	$(DEV)/bin/lint-imports

openapi: $(DEV)/installed
	$(DEV)/bin/python -m stepwire_server.openapi > openapi/stepwire.json

# Aegra needs Python 3.12, so every side gets that: make benchmark PYTHON=python3.12
benchmark: $(BENCH)/installed
	$(BENCH)/bin/python -m benchmarks.engine
	$(BENCH)/bin/python -m benchmarks.service

$(RUN)/installed: pyproject.toml requirements/constraints.txt
	$(PYTHON) -m venv $(RUN)
	$(RUN)/bin/pip install --quiet --constraint requirements/constraints.txt --editable .
	touch $@

$(DEV)/installed: pyproject.toml requirements/constraints.txt requirements/dev.txt
	$(PYTHON) -m venv $(DEV)
	$(DEV)/bin/pip install --quiet --constraint requirements/constraints.txt --requirement requirements/dev.txt
	touch $@

$(BENCH)/installed: pyproject.toml requirements/benchmarks.txt
	$(PYTHON) -m venv $(BENCH)
	$(BENCH)/bin/pip install --quiet --requirement requirements/benchmarks.txt
	touch $@
