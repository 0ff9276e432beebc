PYTHON ?= python3
# Arguments for `stepwire serve`, pytest or the service's benchmark: make run ARGS="--port 8001"
ARGS ?=

RUN := .venv
DEV := .venv-dev

.PHONY: run test test-oldest-langgraph coverage check openapi benchmark

run: $(RUN)/installed
	$(RUN)/bin/stepwire serve $(ARGS)

test: $(DEV)/installed
	$(DEV)/bin/pytest -n 2 --dist loadfile $(ARGS)

# The other end of the range is in `test`. The service's fixtures and warnings don't apply here.
test-oldest-langgraph: .venv-oldest-langgraph/installed
	PYTHONPATH=engine:app .venv-oldest-langgraph/bin/pytest --quiet --noconftest -W ignore \
		tests/ecosystem/test_features.py tests/ecosystem/test_habits.py

# A few seeds are enough to reach the engine's branches.
coverage: $(DEV)/installed
	STEPWIRE_SEEDS=0:60 $(DEV)/bin/pytest -n 2 --quiet tests/engine --cov

check: $(DEV)/installed
	$(DEV)/bin/ruff format --check
	$(DEV)/bin/ruff check
	$(DEV)/bin/mypy
	$(DEV)/bin/lint-imports

openapi: $(DEV)/installed
	$(DEV)/bin/python -m stepwire_server.openapi > openapi/stepwire.json

# Aegra needs Python 3.12, so every side gets that: make benchmark PYTHON=python3.12
benchmark: .venv-benchmarks/installed .venv-aegra/installed .venv-langgraph-dev/installed
	.venv-benchmarks/bin/python -m benchmarks.engine
	.venv-benchmarks/bin/python -m benchmarks.service $(ARGS)

$(RUN)/installed: pyproject.toml requirements/constraints.txt
	$(PYTHON) -m venv $(RUN)
	$(RUN)/bin/pip install --quiet --constraint requirements/constraints.txt --editable .
	touch $@

# The peers' requirements clash with ours and with each other's, so each has an environment.
.venv-%/installed: pyproject.toml requirements/%.txt requirements/constraints.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --requirement requirements/$*.txt
	touch $@
